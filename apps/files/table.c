/* Splits lines of text into cells, and detects the separator of each line. */
#include "files/table.h"

#include "files/failure.h"
#include "files/input.h"

#include <stdlib.h>
#include <string.h>

/* The separator is detected for each line, so that punctuation in a title cannot change it. */
static char find_separator(const char *line)
{
    bool quoted = false, tab = false, comma = false, comma_then_tab = false;

    for (const char *at = line + strspn(line, TEXT_BLANKS); *at; at++) {
        quoted ^= *at == '"';
        if (quoted)
            continue;
        if (*at == ';')
            return ';';
        tab |= *at == '\t';
        comma |= *at == ',';
        comma_then_tab |= *at == ',' && at[1] == '\t';
    }
    return tab && !comma_then_tab ? '\t' : comma ? ',' : ' ';
}

/* Removes the quotes of the cell at `cell`, in place. Returns what follows, or NULL if unclosed. */
static char *unquote(char *cell)
{
    char *to = cell;

    for (char *from = cell + 1; *from; *to++ = *from++) {
        if (*from == '"' && *++from != '"') {
            *to = '\0';
            return from;
        }
    }
    return NULL;
}

static bool split_row(char *at, table_row *row)
{
    const char separator[] = {row->separator, row->separator == ' ' ? '\t' : '\0', '\0'};
    const char *padding = row->separator == '\t' ? " " : TEXT_BLANKS;

    for (bool more = true; more;) {
        char *cell = at + strspn(at, padding);
        char *rest = *cell == '"' ? unquote(cell) : cell;
        if (!rest)
            return FAIL("line %zu: a quote is not closed", row->line);
        char *end = rest + strcspn(rest, separator);
        if (rest != cell && rest + strspn(rest, TEXT_BLANKS) < end)
            return FAIL("line %zu: text follows the quotes around '%.40s'", row->line, cell);
        more = *end != '\0';
        at = end + 1;
        *end = '\0';
        text_trim_end(cell);
        row->cells[row->cell_count++] = cell;
    }
    while (row->cell_count > 0 && !*row->cells[row->cell_count - 1])
        row->cell_count--;
    return true;
}

/* Counts the empty cells that start a row, up to `max`. */
static size_t leading_empty_cells(const table_row *row, size_t max)
{
    size_t count = 0;

    while (count < max && count < row->cell_count && !*row->cells[count])
        count++;
    return count;
}

static size_t max_cells(const text_file *content)
{
    size_t count = content->line_count;

    for (size_t i = 0; i < content->line_count; i++)
        for (const char *at = content->lines[i].chars; *at; at++)
            count += strchr(TEXT_BLANKS ",;", *at) != NULL;
    return count;
}

bool table_split(text_file content, table *out)
{
    *out = (table){.content = content};
    out->rows = calloc(content.line_count + 1, sizeof *out->rows);
    out->cell_storage = calloc(max_cells(&content) + 1, sizeof *out->cell_storage);
    if (!out->rows || !out->cell_storage)
        return FAIL("no memory for a table of %zu rows", content.line_count);

    char **unused = out->cell_storage;
    size_t margin = SIZE_MAX;
    for (size_t i = 0; i < content.line_count; i++) {
        const text_line line = content.lines[i];
        table_row row = {line.number, 0, unused, find_separator(line.chars)};
        if (i == 0 && strncmp(line.chars, "sep=", 4) == 0)
            continue;
        if (!split_row(line.chars, &row))
            return false;
        if (row.cell_count == 0) {
            out->first_empty_row = out->first_empty_row ? out->first_empty_row : line.number;
            continue;
        }
        out->rows[out->row_count++] = row;
        unused += row.cell_count;
        margin = leading_empty_cells(&row, margin);
    }
    for (size_t r = 0; r < out->row_count; r++) {
        out->rows[r].cells += margin;
        out->rows[r].cell_count -= margin;
    }
    return true;
}

bool table_parse(const void *data, size_t size, table *out)
{
    *out = (table){0};
    return text_parse(data, size, &out->content) && table_split(out->content, out);
}

bool table_load(const char *path, table *out)
{
    input file;

    *out = (table){0};
    const bool ok = input_close(&file, input_open(path, &file) && text_check_size(file.size) &&
                                           input_load(&file)) &&
                    table_parse(file.data, file.size, out);
    input_free(&file);
    return ok || FAIL_IN(path);
}

void table_free(table *cells)
{
    free(cells->rows);
    free(cells->cell_storage);
    text_free(&cells->content);
    *cells = (table){0};
}
