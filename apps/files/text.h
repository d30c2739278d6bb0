/* Splits a text file into lines, without blank lines and comments. */
#ifndef CONV_APPS_TEXT_H
#define CONV_APPS_TEXT_H

#include <stdbool.h>
#include <stddef.h>

#define TEXT_BLANKS " \t"

typedef struct text_line {
    size_t number; /* In the file, from 1. */
    char *chars;   /* UTF-8, never blank, with no blanks at the end. */
} text_line;

typedef struct text_file {
    size_t line_count;
    text_line *lines;
    char *storage;
    size_t first_blank_line; /* Its number, or 0. A comment is not blank. */
} text_file;

/*
 * Takes UTF-8, or UTF-16 with a byte-order mark, with any line ends, of up to 64 MiB and 2^20 rows.
 * Leaves out blank lines, code fences and comments: from `#` or `//`, and lines that begin with
 * `%`. Call text_free() even after a failure.
 */
bool text_parse(const void *data, size_t size, text_file *out);
void text_free(text_file *content);

/* Fails if text_parse() would refuse this many bytes. */
bool text_check_size(size_t size);

/* A copy to be freed, with U+FFFD for each byte that is not UTF-8; NULL without the resources. */
char *text_as_utf8(const char *bytes);

/* Cuts the blanks off the end, in place. */
void text_trim_end(char *chars);

#endif
