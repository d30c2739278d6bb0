/*
 * Splits a table, as people type or export it, into rows and cells.
 *
 * Cells are separated by semicolons, tabs, commas or spaces, and may be quoted as in CSV. Left out
 * are all that text_parse() leaves out, Excel's `sep=` line, rows of empty cells, empty cells at
 * the end of a row, and empty columns on the left. Titles and headers are rows like any other, and
 * rows may differ in length.
 */
#ifndef CONV_APPS_TABLE_H
#define CONV_APPS_TABLE_H

#include "files/text.h"

typedef struct table_row {
    size_t line;       /* In the file, from 1. */
    size_t cell_count; /* At least 1. */
    char **cells;      /* Without their quotes and the blanks around them. */
    char separator;    /* ';', '\t', ',' or ' '. */
} table_row;

typedef struct table {
    size_t row_count;
    table_row *rows;
    char **cell_storage;
    text_file content;
    size_t first_empty_row; /* The line of the first that has only empty cells, or 0. */
} table;

/* After any of these three, call table_free(), even if it failed; failure.h has the reason. */
bool table_load(const char *path, table *out);
bool table_parse(const void *data, size_t size, table *out);
bool table_split(text_file content, table *out); /* Takes over the text. */

void table_free(table *cells);

#endif
