/*
 * Runs the real command, through the shell, in a scratch folder that is also the tests' working
 * folder. The command is the `conv` beside this program, or CONV_TEST_COMMAND. In a cross build it
 * runs under the build's emulator, or CONV_TEST_EMULATOR, which may be empty.
 */
#ifndef CONV_TESTS_COMMAND_H
#define CONV_TESTS_COMMAND_H

#include "files/failure.h"
#undef FAIL /* The harness has its own. */
#include "harness.h"

/* A string literal that may hold zeros, as a pointer and a size. */
#define BYTES(literal) literal, sizeof(literal) - 1

/* Runs a line of shell, in which `conv` is the command, and gives its exit status. */
int shell(const char *format, ...) TEST_PRINTF(1);

/* What the last line printed. */
const char *last_output(void);
const char *last_messages(void);

/* Checks the status of the last line, and that its messages hold the text; none at all for NULL. */
bool ended_with(int status, const char *message);

/* Writes a fixture for the case's commands. */
void write_file(const char *name, const void *data, size_t size);
void write_text(const char *name, const char *text);

/* A .npy file with the given header fields, such as "<f4", "False" and "2, 3". */
void write_npy(const char *name, const char *dtype, const char *fortran_order, const char *shape,
               const void *data, size_t size);

/* Reads a float32 .npy file, until the next call. Without one, fails the case and gives rank 0. */
conv_tensor read_npy(const char *name);

/* Checks a float32 .npy file against a shape and values, such as "2 2" and "1 2 3 4". */
bool npy_holds(const char *name, const char *shape, const char *values);

/* Checks that the command reads an image as the given shape and values. */
bool decodes_to(const char *name, const char *shape, const char *values);

/* Checks that `conv filter INPUT old.npy OPTIONS` fails so, and leaves old.npy as it was. */
bool is_refused(const char *input, const char *options, int status, const char *message);

/* Whether the build has a library; if not, skips the case. */
bool needs(bool present, const char *library);

#endif
