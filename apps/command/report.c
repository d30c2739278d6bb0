/* Formats results as CSV, plain text or JSON. */
#include "report.h"

#include "files/text.h"

#if CONV_HAS_JSON
#include <cjson/cJSON.h>
#endif

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#if CONV_HAS_JSON

static void json_add_text(report *out, cJSON *object, const char *key, const char *bytes)
{
    char *valid = text_as_utf8(bytes);

    out->is_out_of_memory |= !valid || !cJSON_AddStringToObject(object, key, valid);
    free(valid);
}

static cJSON *json_results(report *out)
{
    if (!out->results)
        out->results = cJSON_AddArrayToObject(out->object, "results");
    out->is_out_of_memory |= !out->results;
    return out->results;
}

static void json_add_field(report *out, const char *key, const char *bytes)
{
    if (!out->object)
        out->object = cJSON_CreateObject();
    json_add_text(out, out->object, key, bytes);
}

static void json_add_result(report *out, const char *name, const double *numbers)
{
    cJSON *result = cJSON_CreateObject();

    if (out->name_column)
        json_add_text(out, result, out->name_column, name);
    for (int i = 0; out->number_columns[i]; i++)
        out->is_out_of_memory |=
            !cJSON_AddNumberToObject(result, out->number_columns[i], numbers[i]);
    if (!cJSON_AddItemToArray(json_results(out), result)) {
        cJSON_Delete(result);
        out->is_out_of_memory = true;
    }
}

static void json_print(report *out, const char *error)
{
    if (error)
        json_add_field(out, "error", error);
    else
        json_results(out);

    char *line = out->is_out_of_memory ? NULL : cJSON_PrintUnformatted(out->object);
    if (line)
        puts(line);
    out->is_out_of_memory = !line;
    cJSON_free(line);
    cJSON_Delete(out->object);
    out->object = out->results = NULL;
}

#else

/* report_open() refuses JSON. */
#define json_add_field(out, key, bytes) abort()
#define json_add_result(out, name, numbers) abort()
#define json_print(out, error) abort()

#endif

/*
 * Quotes a cell if needed. A leading apostrophe stops a spreadsheet from running it as a formula.
 */
static void csv_print_text(const char *cell)
{
    const char first = cell[strspn(cell, " ")];
    const bool like_formula = first && strchr("=+-@\t\r\n", first);

    if (!like_formula && !strpbrk(cell, "\",;\t\r\n ")) {
        fputs(cell, stdout);
        return;
    }
    fputs(like_formula ? "\"'" : "\"", stdout);
    for (; *cell; cell++) {
        if (*cell == '"')
            putchar('"');
        putchar(*cell);
    }
    putchar('"');
}

static void csv_print_result(report *out, const char *name, const double *numbers)
{
    report_header(out);
    csv_print_text(out->image);
    if (out->name_column) {
        putchar(',');
        csv_print_text(name);
    }
    for (int i = 0; out->number_columns[i]; i++)
        printf(",%.15g", numbers[i]);
    putchar('\n');
}

static void plain_print(const report *out, const char *lines)
{
    while (*lines) {
        const size_t length = strcspn(lines, "\n");
        if (out->names_image)
            printf("%s\t", out->image);
        fwrite(lines, 1, length, stdout);
        putchar('\n');
        lines += length + (lines[length] == '\n');
    }
}

bool report_open(report *out)
{
    return out->format != REPORT_JSON || CONV_HAS_JSON ||
           FAIL("--json needs cJSON, and this conv was built without it");
}

void report_header(report *out)
{
    if (out->format != REPORT_CSV || out->has_header)
        return;
    out->has_header = true;
    progress_hide();
    fputs("image", stdout);
    if (out->name_column)
        printf(",%s", out->name_column);
    for (int i = 0; out->number_columns[i]; i++)
        printf(",%s", out->number_columns[i]);
    putchar('\n');
}

void report_begin(report *out, const char *image_name, bool one_of_many)
{
    out->image = image_name;
    out->names_image = one_of_many;
    if (out->format == REPORT_JSON)
        json_add_field(out, "image", image_name);
}

void report_result(report *out, const char *name, const double *numbers)
{
    progress_hide();
    if (out->format == REPORT_JSON)
        json_add_result(out, name, numbers);
    else if (out->format == REPORT_CSV)
        csv_print_result(out, name, numbers);
}

void report_text(report *out, const char *lines)
{
    progress_hide();
    if (out->format == REPORT_JSON)
        json_add_field(out, "text", lines);
    else if (out->format == REPORT_TEXT)
        plain_print(out, lines);
}

bool report_end(report *out, const char *error)
{
    progress_hide();
    if (out->format == REPORT_JSON)
        json_print(out, error);
    else if (!error)
        report_header(out);
    if (out->is_out_of_memory)
        return FAIL("%s: no memory for the JSON text", out->image);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return true;
    clearerr(stdout);
    return FAIL("standard output: %s", strerror(errno));
}
