/* Each image's results on standard output: CSV, plain text, or a line of JSON. */
#ifndef CONV_APPS_REPORT_H
#define CONV_APPS_REPORT_H

#include "command.h"

#include <math.h>

typedef enum report_format { REPORT_CSV, REPORT_TEXT, REPORT_JSON } report_format;

typedef struct report {
    report_format format;
    const char *name_column;           /* NULL if results have no names. */
    const char *const *number_columns; /* Ends with NULL. */

    const char *image;
    bool names_image, has_header, is_out_of_memory;
    struct cJSON *object, *results;
} report;

/* Rounds to a multiple of 1 / `parts`, and never returns -0. */
static inline double rounded(double value, double parts)
{
    return round(value * parts) / parts + 0.0;
}

/* Fails if this build cannot write the format. */
bool report_open(report *out);

/* Starts an image. Plain text names it only if it is one of many. */
void report_begin(report *out, const char *image_name, bool one_of_many);

/* A row of CSV, or one of JSON's "results". Plain text leaves it out. */
void report_result(report *out, const char *name, const double *numbers);

/* Lines of plain text, or JSON's "text". The last line has no line end. */
void report_text(report *out, const char *lines);

/* Ends the image, with its error or NULL, and flushes. Fails if the output is lost. */
bool report_end(report *out, const char *error);

/* Prints the CSV header, unless that has been done. */
void report_header(report *out);

#endif
