/* A subcommand is one file that defines a `command`, and a row in main.c's table. */
#ifndef CONV_APPS_COMMAND_H
#define CONV_APPS_COMMAND_H

#include "files/codecs.h"
#include "files/failure.h"

typedef enum exit_status { EXIT_DONE = 0, EXIT_FAILED = 1, EXIT_USAGE = 2 } exit_status;

/* Stores an option's value in `field`, or fails with what was expected. */
typedef bool value_parser(const char *text, void *field);

typedef struct option_spec {
    const char *name;
    const char *value; /* Its name in the help; NULL for a switch. */
    value_parser *parse;
    size_t offset; /* Of the field, in the subcommand's settings. */
    const char *help;
} option_spec;

/* The options that every subcommand takes. */
typedef struct common_settings {
    const char *backend, *algorithm; /* NULL for auto. */
    int device, threads;
    bool explain, quiet, help;
    read_options reading;
} common_settings;

typedef struct arguments {
    common_settings common;
    const void *settings;
    int operand_count;
    char **operands;
} arguments;

typedef struct command {
    const char *name, *summary, *usage;
    const char *details;        /* The end of the help, with an example. */
    const option_spec *options; /* Ends with an entry that has no name. */
    void *settings;             /* Holds the defaults, and receives the options. */
    int min_operands, max_operands;
    /* Unless this returns EXIT_DONE, main() prints failure_reason(). */
    exit_status (*run)(const arguments *given);
} command;

extern const command digits_command, faces_command, filter_command, info_command, match_command,
    pool_command, rank_command, run_command;

/* `argv` starts at the subcommand's name. A failure is a usage error. */
bool options_parse(const command *chosen, int argc, char **argv, arguments *given);
void options_print_help(const command *chosen);

/* Suppresses all messages but those of failures. */
void messages_set_quiet(bool quiet);

/* Each prints a line on standard error. */
PRINTF_LIKE(1, 2) void notify(const char *format, ...);
PRINTF_LIKE(1, 2) void notify_of_failure(const char *format, ...);

/* Prints the decoder's warning about a file, if it has one. */
void notify_of_warning(const char *path, const image *img);

/*
 * Allows progress to be shown, if standard error is a terminal. With the timer, the time so far
 * appears whenever nothing has been printed for a second.
 */
void progress_begin(bool with_timer);
void progress_end(void);

/* Adds a percentage to the timer's line. */
void progress_set_fraction(double done);

/* Shows a short line at once, until it is hidden or there is a message. */
PRINTF_LIKE(1, 2) void progress_show(const char *format, ...);
void progress_hide(void);

#endif
