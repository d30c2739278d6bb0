/* Parses a matrix from a table or from brackets, and refuses anything ambiguous. */
#include "files/numbers.h"

#include "files/failure.h"
#include "files/table.h"

#include <ctype.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define OPENERS "[{"
#define CLOSERS "]}"

enum { MAX_NUMBER_CHARS = 128 };

/* The matrix that has been parsed so far. */
typedef struct grid {
    double *values;
    size_t count, capacity;
    size_t height, width, first_line;
    size_t ambiguous_title; /* The line of a title with as many cells as a row, or 0. */
    size_t blank_line;      /* One that may be an empty cell of a single column, or 0. */
    size_t labels;          /* The line of titles above a column of labels, or 0. */
} grid;

/* Copies a number in strtod()'s syntax. Word processors type U+2212 or U+2013 for '-'. */
static bool normalise(const char *from, size_t length, char to[MAX_NUMBER_CHARS])
{
    const char *end = from + length;

    if (length >= MAX_NUMBER_CHARS)
        return false;
    while (from < end) {
        const bool dash = end - from >= 3 &&
                          (!memcmp(from, "\xE2\x88\x92", 3) || !memcmp(from, "\xE2\x80\x93", 3));
        *to++ = (char)(dash ? '-' : *from == ',' ? '.' : *from);
        from += dash ? 3 : 1;
    }
    *to = '\0';
    return true;
}

static bool read_number(const char *chars, size_t length, double *value)
{
    char number[MAX_NUMBER_CHARS], *end;

    if (!normalise(chars, length, number) || strpbrk(number, "xX"))
        return false;
    *value = strtod(number, &end);
    if (end == number)
        return false;
    end += strspn(end, " ");
    if (*end == '/') {
        const char *divisor = end + 1;
        *value /= strtod(divisor, &end);
        if (end == divisor)
            return false;
    }
    return end[*end == 'f'] == '\0'; /* C's 0.5f */
}

static bool add_number(grid *rows, size_t line, const char *chars, size_t length)
{
    const int shown = length < 40 ? (int)length : 40;
    double value;

    if (length == 0)
        return FAIL("line %zu: a cell is empty; write 0 for zero", line);
    if (!read_number(chars, length, &value))
        return FAIL("line %zu: '%.*s' is not a number", line, shown, chars);
    if (!(fabs(value) <= FLT_MAX))
        return FAIL("line %zu: '%.*s' is not a finite f32 number", line, shown, chars);
    if (rows->count == rows->capacity) {
        rows->capacity = 2 * rows->capacity + 64;
        double *grown = realloc(rows->values, rows->capacity * sizeof *grown);
        if (!grown)
            return FAIL("no memory for %zu numbers", rows->capacity);
        rows->values = grown;
    }
    rows->values[rows->count++] = value;
    return true;
}

/* Does nothing if the row is empty. */
static bool end_row(grid *rows, size_t line)
{
    const size_t length = rows->count - rows->height * rows->width;

    if (length == 0)
        return true;
    if (rows->height++ == 0) {
        rows->width = length;
        rows->first_line = line;
    }
    return length == rows->width ||
           FAIL("line %zu has %zu number%s, but line %zu has %zu", line, length,
                length == 1 ? "" : "s", rows->first_line, rows->width);
}

/* Tables */

static bool starts_word(const char *chars)
{
    return isalpha((unsigned char)*chars) || (unsigned char)*chars >= 0x80;
}

/* A title is mostly words. A row of numbers with a typing error must not be taken for one. */
static bool is_title(const table_row *row, size_t width)
{
    size_t others = 0;
    bool has_word = false;
    double value;

    for (size_t i = 0; i < row->cell_count; i++) {
        const char *cell = row->cells[i];
        if (!read_number(cell, strlen(cell), &value)) {
            others++;
            has_word |= starts_word(cell) && (cell[1] != '\0' || width > 1);
        }
    }
    return has_word && 2 * others + (row->cell_count != width) > row->cell_count;
}

static bool is_digits(const char *chars)
{
    return *chars && chars[strspn(chars, DIGITS)] == '\0';
}

/* Outside a table of semicolons, 1,250 may be either of two numbers. */
static bool may_group_thousands(const char *cell)
{
    cell += *cell == '-' || *cell == '+';
    const size_t whole = strspn(cell, DIGITS);
    return whole >= 1 && whole <= 3 && *cell != '0' && cell[whole] == ',' &&
           is_digits(cell + whole + 1) && strlen(cell + whole + 1) == 3;
}

static bool check_commas(const table_row *row, size_t i)
{
    const char *cell = row->cells[i];

    if (row->separator != ';' && may_group_thousands(cell))
        return FAIL("line %zu: the comma in '%s' may mark decimals or thousands; write a decimal "
                    "point, or separate the cells with semicolons",
                    row->line, cell);
    if (row->separator == ',' && i > 0 && cell[0] == '0' && is_digits(cell + 1))
        return FAIL("line %zu: '%.40s,%.40s' may be one number or two; write a decimal point, or "
                    "separate the cells with semicolons",
                    row->line, row->cells[i - 1], cell);
    return true;
}

/* Typed rows mix tabs with spaces, or end in MATLAB's semicolon, so a cell may hold several. */
static bool add_cell(grid *rows, const table_row *row, const char *cell)
{
    const bool typed = row->separator == '\t' || row->cell_count == 1;
    double value;

    if (!typed && row->separator == ';' && strpbrk(cell, TEXT_BLANKS) &&
        strchr("-" DIGITS, *cell) && !read_number(cell, strlen(cell), &value))
        return FAIL("line %zu: '%.40s' is not a number; if semicolons end the rows, put [ and ] "
                    "around them all",
                    row->line, cell);
    if (!typed || !*cell || read_number(cell, strlen(cell), &value))
        return add_number(rows, row->line, cell, strlen(cell));
    while (*(cell += strspn(cell, TEXT_BLANKS))) {
        const size_t length = strcspn(cell, TEXT_BLANKS);
        if (!add_number(rows, row->line, cell, length - (cell[length - 1] == ',')))
            return false;
        cell += length;
    }
    return true;
}

/* In a table with decimal commas, the point in 1.234 may separate thousands. */
static bool check_one_decimal_mark(const table_row *row, const table_row *end)
{
    const char *comma = NULL, *point = NULL;

    for (; row < end; row++) {
        for (size_t i = 0; i < row->cell_count && !strchr(row->cells[i], ' '); i++) {
            comma = strchr(row->cells[i], ',') ? row->cells[i] : comma;
            point = strchr(row->cells[i], '.') ? row->cells[i] : point;
            if (comma && point)
                return FAIL("line %zu: '%.40s' has a comma and '%.40s' has a point; use one "
                            "decimal mark, and none for thousands",
                            row->line, comma, point);
        }
    }
    return true;
}

/* 0,25 above 0,5 is more likely one column than two. */
static bool check_two_columns(const table_row *first, const table_row *end)
{
    bool has_fraction = false;

    for (const table_row *row = first; row < end; row++) {
        if (row->separator != ',' || row->cell_count != 2 || !is_digits(row->cells[1]) ||
            row->cells[1] != row->cells[0] + strlen(row->cells[0]) + 1 ||
            (strcmp(row->cells[0], "0") != 0 && strcmp(row->cells[0], "-0") != 0))
            return true;
        has_fraction |= strcmp(row->cells[1], "0") != 0 && strcmp(row->cells[1], "1") != 0;
    }
    return !has_fraction ||
           FAIL("line %zu: '%s,%.40s' may be one number or two; write a decimal point, or a space "
                "after the comma",
                first->line, first->cells[0], first->cells[1]);
}

/* pandas numbers the columns of a square kernel 0,1,2 in a row above it. */
static bool check_column_numbers(const table_row *first, const grid *rows)
{
    if (first->separator == ' ' || rows->width < 3 || rows->height != rows->width + 1 ||
        rows->values[rows->width] == (double)rows->width)
        return true;
    for (size_t i = 0; i < first->cell_count; i++)
        if (!is_digits(first->cells[i]) || rows->values[i] != (double)i)
            return true;
    return FAIL("line %zu may number the columns; delete it, or write its 0 as 0.0 to keep it",
                first->line);
}

static bool equals_count(const char *cell, size_t count)
{
    return is_digits(cell) && strtoull(cell, NULL, 10) == count;
}

static bool has_row_numbers(const table_row *first, const table_row *end, size_t from)
{
    for (const table_row *row = first; row < end; row++)
        if (!equals_count(row->cells[0], from++))
            return false;
    return true;
}

/* Without a header, pandas still numbers the rows. */
static bool check_row_numbers(const table_row *first, const table_row *end, const grid *rows)
{
    return first->separator == ' ' || rows->height < 3 || rows->width != rows->height + 1 ||
           !has_row_numbers(first, end, 0) ||
           FAIL("line %zu: the first column may number the rows; delete it, or write its 0 as 0.0 "
                "to keep it",
                first->line);
}

/* pandas and R leave the corner empty, above a column that numbers the rows from 0 or 1. */
static bool is_header_of_labelled_rows(const table_row *titles, const table_row *end)
{
    bool is_numbered = true;

    if (*titles->cells[0] || end - titles < 2)
        return false;
    for (const table_row *row = titles + 1; row < end; row++)
        if (row->cell_count != titles->cell_count)
            return false;
    for (size_t i = 1; i < titles->cell_count; i++)
        is_numbered &= equals_count(titles->cells[i], i - 1);
    return (is_numbered || is_title(titles, titles->cell_count)) &&
           (has_row_numbers(titles + 1, end, 0) || has_row_numbers(titles + 1, end, 1));
}

/* In a single column an empty cell is a whole line, which must not vanish as blank rows do. */
static bool check_single_column(const table *cells, size_t last_line, grid *rows)
{
    if (rows->width != 1)
        return true;
    if (rows->height > 1 && cells->content.first_blank_line < last_line)
        rows->blank_line = cells->content.first_blank_line;
    return !cells->first_empty_row || cells->first_empty_row > last_line ||
           add_number(rows, cells->first_empty_row, "", 0);
}

static bool has_number(const table_row *row)
{
    double value;

    for (size_t i = 0; i < row->cell_count; i++)
        if (read_number(row->cells[i], strlen(row->cells[i]), &value))
            return true;
    return false;
}

static bool read_table(table *cells, grid *rows)
{
    table_row *first = cells->rows, *end = first + cells->row_count;

    if (first < end && is_header_of_labelled_rows(first, end)) {
        rows->labels = first->line;
        for (table_row *row = ++first; row < end; row++) {
            row->cells++;
            row->cell_count--;
        }
    }
    for (; end - first > 1 && is_title(first, end[-1].cell_count); first++)
        if (first->cell_count == end[-1].cell_count ||
            (end[-1].cell_count == 1 && has_number(first)))
            rows->ambiguous_title = first->line;
    if (first == end)
        return true;
    for (const table_row *row = first; row < end; row++) {
        for (size_t i = 0; i < row->cell_count; i++)
            if (!check_commas(row, i) || !add_cell(rows, row, row->cells[i]))
                return false;
        if (!end_row(rows, row->line))
            return false;
    }
    return check_single_column(cells, end[-1].line, rows) && check_one_decimal_mark(first, end) &&
           (rows->labels || (check_two_columns(first, end) && check_column_numbers(first, rows) &&
                             check_row_numbers(first, end, rows)));
}

/* Brackets */

/* The array may be followed by a line such as `dtype=float32)`. */
static bool has_brackets(const text_file *content)
{
    const size_t count = content->line_count;

    if (count == 0)
        return false;
    const char *last = content->lines[count - 1].chars;
    if (count > 1 && !strpbrk(last, CLOSERS) && strchr(last, ')'))
        last = content->lines[count - 2].chars;
    return strpbrk(last, CLOSERS) || strpbrk(last, OPENERS);
}

/* Names and calls may stand around the brackets, but nothing that would change the numbers. */
static bool check_outside(const char *chars, size_t length, size_t line, bool is_title_line)
{
    const char *start = chars + strspn(chars, TEXT_BLANKS ",;");
    const bool starts_number = start < chars + length && strchr(DIGITS, *start);
    bool has_letter = false, has_operator = false;

    for (size_t i = 0; i < length; i++) {
        has_letter |= starts_word(chars + i);
        has_operator |= strchr("*/+-", chars[i]) != NULL;
    }
    has_operator |= *chars == '\'' || strncmp(chars, ".T", 2) == 0 || !strncmp(chars, ").T", 3);
    if (is_title_line ? has_letter : !has_operator && !starts_number)
        return true;
    return FAIL("line %zu: '%.*s' lies outside the brackets; write the final numbers, or use "
                "--unit-sum to scale them",
                line, length < 40 ? (int)length : 40, chars);
}

/* In [1,5 2,5] the commas may mark decimals. */
static bool check_bare_commas(const char *chars, size_t line)
{
    bool has_bare_comma = false, has_bare_blank = false;

    for (const char *at = chars; *at; at++) {
        if (!isdigit((unsigned char)*at))
            continue;
        const size_t blanks = strspn(at + 1, TEXT_BLANKS);
        has_bare_comma |= at[1] == ',' && isdigit((unsigned char)at[2]);
        has_bare_blank |=
            blanks > 0 && (isdigit((unsigned char)at[1 + blanks]) || at[1 + blanks] == '-');
    }
    return !(has_bare_comma && has_bare_blank) ||
           FAIL(
               "line %zu: a comma may mark decimals or separate numbers; write a decimal point, or "
               "a space after each comma",
               line);
}

/* Inside one pair of brackets, a line or a semicolon ends a row. Inside two, a bracket does. */
static bool read_bracketed_line(const char *at, size_t line, int *depth, grid *rows)
{
    for (bool ok = true; ok;) {
        size_t length = 1;
        if (*at == '\0')
            return *depth > 1 || end_row(rows, line);
        if (strchr(OPENERS, *at)) {
            ok = ++*depth <= 2 || FAIL("line %zu: a table has two levels of brackets at most; "
                                       "save 4-D weights as .npy",
                                       line);
        } else if (strchr(CLOSERS, *at)) {
            ok = --*depth >= 0 ? end_row(rows, line)
                               : FAIL("line %zu: '%c' closes nothing", line, *at);
        } else if (*depth == 0) {
            length = strcspn(at, OPENERS CLOSERS);
            ok = check_outside(at, length, line, false);
        } else if (*at == ';') {
            ok = end_row(rows, line);
        } else if (*at == ',') {
            const char next = at[1 + strspn(at + 1, TEXT_BLANKS)];
            ok = next != ',' || add_number(rows, line, at, 0);
        } else if (!strchr(TEXT_BLANKS, *at)) {
            length = strcspn(at, TEXT_BLANKS ",;" OPENERS CLOSERS);
            ok = add_number(rows, line, at, length);
        }
        at += length;
    }
    return false;
}

static bool read_brackets(const text_file *content, grid *rows)
{
    size_t line = 0;
    int depth = 0;

    for (size_t i = 0; i < content->line_count; i++) {
        const char *at = content->lines[i].chars, *equals = strchr(at, '=');
        const bool before = depth == 0 && rows->count == 0;
        line = content->lines[i].number;
        if (before && !strpbrk(at, OPENERS CLOSERS)) {
            if (!check_outside(at, strlen(at), line, true))
                return false;
            continue;
        }
        if (before && equals && strpbrk(equals, OPENERS))
            at = equals + 1; /* Past `float kernel[3][3] =`. */
        if (!check_bare_commas(at, line) || !read_bracketed_line(at, line, &depth, rows))
            return false;
    }
    return depth == 0 || FAIL("line %zu: a bracket is still open at the end", line);
}

bool numbers_parse(const void *data, size_t size, image *out)
{
    table cells = {0};
    grid rows = {0};
    bool ok = text_parse(data, size, &cells.content);

    if (ok && has_brackets(&cells.content))
        ok = read_brackets(&cells.content, &rows);
    else if (ok)
        ok = table_split(cells.content, &cells) && read_table(&cells, &rows);
    table_free(&cells);
    *out = (image){.storage = rows.values};
    out->view = conv_tensor_dense(rows.values, CONV_F64, 2,
                                  (const int64_t[]){(int64_t)rows.height, (int64_t)rows.width});
    if (rows.ambiguous_title)
        snprintf(out->warning, sizeof out->warning, "line %zu was taken for a title",
                 rows.ambiguous_title);
    else if (rows.labels)
        snprintf(out->warning, sizeof out->warning,
                 "line %zu and the first column were taken for labels", rows.labels);
    if (rows.blank_line)
        image_warn(out, "line %zu is blank, and was skipped; write 0 for zero", rows.blank_line);
    return ok && (rows.count > 0 || FAIL("the file holds no numbers"));
}
