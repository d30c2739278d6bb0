/* Parses and checks a workload table. */
#include "workload.h"

#include "files/failure.h"
#include "files/table.h"
#include "operation.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Peers take sizes as int. Larger arrays fit no machine, and their byte counts could overflow. */
static const int64_t max_size = 1 << 30;
static const double max_elements = 0x1p40;

/* A row under its titles. */
typedef struct record {
    const table_row *titles, *row;
} record;

/* In the order of the enumerators, and of `interleaved`. */
static const char *const borders[] = {"zero", "replicate", "reflect", "reflect101", "wrap", NULL};
static const char *const types[] = {"f32", "u8", "u16", NULL};
static const char *const layouts[] = {"planar", "interleaved", NULL};

static const char *const columns[] = {
    "name", "family", "op",  "n_cpu",    "n_gpu",  "c",      "h",    "w",      "k", "kh",
    "kw",   "stride", "pad", "dilation", "groups", "border", "type", "layout", NULL};
enum { REQUIRED_COLUMNS = 15 };

/*
 * Columns that are ignored. Any other unknown title is an error, since a typo could change the
 * work.
 */
static const char *const remarks[] = {"comment", "comments", "description", "note",
                                      "notes",   "remark",   "remarks",     NULL};

/* Compares without case, and takes a space or a dash for an underscore: "N CPU" equals n_cpu. */
static bool equals_loosely(const char *typed, const char *word)
{
    for (; *typed && *word; typed++, word++)
        if (tolower((unsigned char)*typed) != *word && !(*word == '_' && strchr(" -", *typed)))
            return false;
    return !*typed && !*word;
}

/* Returns the index of `typed` among `words`, or -1. */
static int index_of(const char *typed, const char *const *words)
{
    for (int i = 0; words[i]; i++) {
        if (equals_loosely(typed, words[i]))
            return i;
    }
    return -1;
}

static bool find_word(const char *what, const char *word, const char *const *words, int *index)
{
    *index = index_of(word, words);
    if (*index >= 0)
        return true;
    failure_set("%s is '%s', not one of", what, word);
    for (int i = 0; words[i]; i++)
        failure_set("%s%s %s", failure_reason(), i ? "," : "", words[i]);
    return false;
}

static bool check_titles(const table_row *titles)
{
    bool seen[COUNT(columns)] = {false};
    for (size_t i = 0; i < titles->cell_count; i++) {
        int column;
        if (!*titles->cells[i] || index_of(titles->cells[i], remarks) >= 0)
            continue;
        if (!find_word("a column's title", titles->cells[i], columns, &column))
            return false;
        if (seen[column])
            return FAIL("there are two columns '%s'", columns[column]);
        seen[column] = true;
    }
    for (int column = 0; column < REQUIRED_COLUMNS; column++) {
        if (!seen[column])
            return FAIL("the column '%s' is missing", columns[column]);
    }
    return true;
}

/* Empty if the table has no such column, or the row ends before it. */
static const char *cell(record r, const char *title)
{
    for (size_t i = 0; i < r.row->cell_count; i++) {
        if (equals_loosely(r.titles->cells[i], title))
            return r.row->cells[i];
    }
    return "";
}

/* Spreadsheets write 3 as 3.0 or 3E+00. But 1.000 may be a thousand, and is refused. */
static bool read_size(record r, const char *title, int64_t min, int64_t *size)
{
    const char *digits = cell(r, title), *point = strchr(digits, '.');
    const bool may_group = point && strlen(point) == 4 && strspn(point + 1, "0123456789") == 3;
    char *end;
    const double value = strtod(digits, &end);

    *size = value >= (double)min && value <= (double)max_size ? (int64_t)value : min;
    return (end != digits && !*end && !may_group && !strpbrk(digits, "xX") &&
            (double)*size == value) ||
           FAIL("%s is '%s', not a whole number from %" PRId64 " to %" PRId64, title, digits, min,
                max_size);
}

/* An empty cell or a dash leaves `choice` as it is. */
static bool read_choice(record r, const char *title, const char *const *words, int *choice)
{
    const char *word = cell(r, title);
    return !*word || strcmp(word, "-") == 0 || find_word(title, word, words, choice);
}

static bool read_name(record r, workload *w)
{
    const char *name = cell(r, "name");
    if (!*name || strlen(name) >= sizeof w->name || strchr(name, '/'))
        return FAIL("the name '%s' must have 1 to %zu bytes, and no '/'", name, sizeof w->name - 1);
    memcpy(w->name, name, strlen(name) + 1);
    return true;
}

static bool read_sizes(record r, workload *w)
{
    return read_size(r, "n_cpu", 1, &w->n_cpu) && read_size(r, "n_gpu", 1, &w->n_gpu) &&
           read_size(r, "c", 1, &w->c) && read_size(r, "h", 1, &w->h) &&
           read_size(r, "w", 1, &w->w) && read_size(r, "k", 1, &w->k) &&
           read_size(r, "kh", 1, &w->kh) && read_size(r, "kw", 1, &w->kw) &&
           read_size(r, "stride", 1, &w->stride) && read_size(r, "dilation", 1, &w->dilation) &&
           read_size(r, "groups", 1, &w->groups);
}

static bool read_window(record r, workload *w)
{
    const int64_t down = (w->kh - 1) * w->dilation, across = (w->kw - 1) * w->dilation;
    int64_t pad = 0;
    const bool same = equals_loosely(cell(r, "pad"), "same");
    if (!same && !read_size(r, "pad", 0, &pad))
        return false;
    w->window = (conv_window){w->stride,
                              w->stride,
                              w->dilation,
                              w->dilation,
                              same ? down - down / 2 : pad,
                              same ? across - across / 2 : pad,
                              same ? down / 2 : pad,
                              same ? across / 2 : pad};
    return true;
}

static bool read_format(record r, workload *w)
{
    int border = CONV_BORDER_CONSTANT, type = w->op->type;
    int layout = w->op->interleaved || equals_loosely(cell(r, "family"), "layer");
    if (!read_choice(r, "border", borders, &border) || !read_choice(r, "type", types, &type) ||
        !read_choice(r, "layout", layouts, &layout))
        return false;
    w->border = (conv_border)border;
    w->type = (conv_type)type;
    w->interleaved = layout;
    return true;
}

static bool count_windows(const workload *w, int64_t padded, int64_t taps, int64_t *windows)
{
    const int64_t span = (taps - 1) * w->dilation + 1;
    *windows = (padded - span) / w->stride + 1;
    return span <= padded ||
           FAIL("the kernel spans %" PRId64 " pixels, but the padded image only %" PRId64, span,
                padded);
}

static bool check_elements(const char *what, int64_t a, int64_t b, int64_t c, int64_t d)
{
    const double elements = (double)a * (double)b * (double)c * (double)d;
    return elements <= max_elements || FAIL("the %s would have %g elements", what, elements);
}

static bool check_shape(workload *w)
{
    if (w->c % w->groups != 0 || w->k % w->groups != 0)
        return FAIL("groups (%" PRId64 ") must divide c (%" PRId64 ") and k (%" PRId64 ")",
                    w->groups, w->c, w->k);
    const bool one_kernel = w->op->kind == OP_FILTER || w->op->kind == OP_GAUSSIAN;
    if (is_pooling(w) && (w->k != w->c || w->border != CONV_BORDER_CONSTANT))
        return FAIL("%s needs k (%" PRId64 ") to equal c (%" PRId64 "), and takes no border",
                    w->op->name, w->k, w->c);
    if (one_kernel && (w->k != w->c || w->groups != w->c))
        return FAIL("%s filters each channel alike, so k (%" PRId64 ") and groups (%" PRId64
                    ") must equal c (%" PRId64 ")",
                    w->op->name, w->k, w->groups, w->c);

    const int64_t batch = w->n_cpu > w->n_gpu ? w->n_cpu : w->n_gpu;
    return count_windows(w, w->window.pad_top + w->h + w->window.pad_bottom, w->kh, &w->out_h) &&
           count_windows(w, w->window.pad_left + w->w + w->window.pad_right, w->kw, &w->out_w) &&
           check_elements("input", batch, w->c, w->h, w->w) &&
           check_elements("output", batch, w->k, w->out_h, w->out_w) &&
           check_elements("weights", w->k, w->c / w->groups, w->kh, w->kw);
}

static bool append_row(record r, workload_list *list)
{
    if (r.row->cell_count > r.titles->cell_count || r.row->cell_count < REQUIRED_COLUMNS)
        return FAIL("there are %zu cells under %zu titles", r.row->cell_count,
                    r.titles->cell_count);

    workload *w = &list->rows[list->count];
    w->op = operation_find(cell(r, "op"));
    if (!w->op || !read_name(r, w) || !read_sizes(r, w) || !read_window(r, w) ||
        !read_format(r, w) || !check_shape(w))
        return false;
    for (size_t i = 0; i < list->count; i++) {
        if (strcmp(list->rows[i].name, w->name) == 0)
            return FAIL("an earlier row is also named '%s'", w->name);
    }
    list->count++;
    return true;
}

/* Returns the first row with three known titles; or else row 0, for the error message. */
static size_t find_titles(const table *t)
{
    for (size_t i = 0; i < t->row_count; i++) {
        int known = 0;
        for (size_t at = 0; at < t->rows[i].cell_count; at++)
            known += index_of(t->rows[i].cells[at], columns) >= 0;
        if (known >= 3)
            return i;
    }
    return 0;
}

static bool read_rows(const table *t, const char *source, workload_list *list)
{
    const size_t first = find_titles(t);

    if (t->row_count < first + 2)
        return FAIL("%s: a table needs a line of titles and at least one row", source);
    list->rows = calloc(t->row_count, sizeof *list->rows);
    if (!list->rows)
        return FAIL("%s: no memory for %zu rows", source, t->row_count);

    for (size_t i = first; i < t->row_count; i++) {
        const record r = {&t->rows[first], &t->rows[i]};
        if (!(i == first ? check_titles(r.titles) : append_row(r, list)))
            return FAIL("%s: line %zu: %s", source, r.row->line, failure_reason());
    }
    return true;
}

bool workloads_read(const char *path, workload_list *list)
{
    table t;
    const bool loaded =
        path ? table_load(path, &t) : table_parse(builtin_workloads, strlen(builtin_workloads), &t);
    const bool ok = loaded && read_rows(&t, path ? path : "workloads.tsv", list);
    table_free(&t);
    return ok;
}
