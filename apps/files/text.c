/* Decodes UTF-8 or UTF-16 text into lines, and repairs invalid UTF-8. */
#include "files/text.h"

#include "files/failure.h"

#include <ctype.h>
#include <iconv.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_TEXT_BYTES = 64 << 20, MAX_LINES = 1 << 20 };

static bool starts_with(const char *chars, const char *prefix)
{
    return strncmp(chars, prefix, strlen(prefix)) == 0;
}

/* `chars` has room for twice the size, which is updated. */
static bool convert_utf16(const void *data, size_t *size, char *chars)
{
    char *from = (char *)(uintptr_t)data, *to = chars;
    size_t capacity = 2 * *size;

    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if (converter == (iconv_t)-1)
        return FAIL("this system cannot convert UTF-16; save the file as UTF-8");
    const size_t result = iconv(converter, &from, size, &to, &capacity);
    iconv_close(converter);
    *size = (size_t)(to - chars);
    return result != (size_t)-1 || FAIL("the UTF-16 text is damaged");
}

bool text_check_size(size_t size)
{
    return size <= MAX_TEXT_BYTES ||
           FAIL("%zu bytes are more than the limit of %d for text", size, MAX_TEXT_BYTES);
}

static bool decode(const void *data, size_t size, text_file *out)
{
    const bool utf16 = size >= 2 && (!memcmp(data, "\xFF\xFE", 2) || !memcmp(data, "\xFE\xFF", 2));

    if (!text_check_size(size))
        return false;
    out->storage = calloc((utf16 ? 2 * size : size) + 1, 1);
    if (!out->storage)
        return FAIL("no memory for %zu bytes of text", size);
    if (!utf16)
        memcpy(out->storage, data, size);
    else if (!convert_utf16(data, &size, out->storage))
        return false;
    return strlen(out->storage) == size ||
           FAIL("this is not plain text: byte %zu is zero", strlen(out->storage));
}

/* A spreadsheet's error value, such as #N/A, must not hide the rest of its row as a comment. */
static bool starts_comment(const char *chars)
{
    static const char *const failed_cells[] = {"#N/A",   "#DIV/0!", "#VALUE!", "#REF!",
                                               "#NAME?", "#NUM!",   "#NULL!"};
    if (*chars != '#')
        return starts_with(chars, "//");
    for (size_t i = 0; i < sizeof failed_cells / sizeof *failed_cells; i++)
        if (starts_with(chars, failed_cells[i]))
            return false;
    return true;
}

static void cut_comment(char *line)
{
    char *at = line + strspn(line, TEXT_BLANKS);

    if (*at != '%' && !starts_with(at, "```")) {
        for (bool quoted = false; *at; at++) {
            const bool starts_cell = at == line || strchr(TEXT_BLANKS ",;", at[-1]);
            if (!quoted && starts_cell && starts_comment(at))
                break;
            quoted ^= *at == '"';
        }
    }
    *at = '\0';
    text_trim_end(line);
}

/* Web pages align with no-break spaces. One that may group thousands, as in 1 200, is left. */
static void replace_no_break_spaces(char *line)
{
    char *to = line;

    for (const char *at = line; *at; to++) {
        const bool is_blank =
            starts_with(at, "\xC2\xA0") &&
            !(to > line && isdigit((unsigned char)to[-1]) && strspn(at + 2, "0123456789") == 3);
        *to = (char)(is_blank ? ' ' : *at);
        at += 1 + is_blank;
    }
    *to = '\0';
}

static bool append_line(text_file *out, text_line line)
{
    const size_t count = out->line_count;

    if (count == MAX_LINES)
        return FAIL("line %zu is past the limit of %d rows", line.number, MAX_LINES);
    if ((count & (count - 1)) == 0) {
        text_line *grown = realloc(out->lines, (2 * count + 1) * sizeof *grown);
        if (!grown)
            return FAIL("no memory for %zu lines", count);
        out->lines = grown;
    }
    out->lines[out->line_count++] = line;
    return true;
}

bool text_parse(const void *data, size_t size, text_file *out)
{
    *out = (text_file){0};
    if (!decode(data, size, out))
        return false;

    char *next = out->storage + (starts_with(out->storage, "\xEF\xBB\xBF") ? 3 : 0);
    for (size_t number = 1; *next; number++) {
        char *line = next, *end = line + strcspn(line, "\r\n");
        next = end + (starts_with(end, "\r\n") ? 2 : *end ? 1 : 0);
        *end = '\0';
        replace_no_break_spaces(line);
        if (!out->first_blank_line && line[strspn(line, TEXT_BLANKS)] == '\0')
            out->first_blank_line = number;
        cut_comment(line);
        if (*line && !append_line(out, (text_line){number, line}))
            return false;
    }
    return true;
}

void text_free(text_file *content)
{
    free(content->lines);
    free(content->storage);
    *content = (text_file){0};
}

char *text_as_utf8(const char *bytes)
{
    static const char replacement[3] = {'\xEF', '\xBF', '\xBD'};
    char *from = (char *)(uintptr_t)bytes;
    size_t left = strlen(bytes), length = 0;

    /* Only a conversion to UTF-16 is sure to refuse surrogates and what lies past U+10FFFF. */
    iconv_t converter = iconv_open("UTF-16LE", "UTF-8");
    if (converter == (iconv_t)-1)
        return NULL;
    char *valid = calloc(left + 1, sizeof replacement);
    while (valid && left > 0) {
        char ignored[256], *to = ignored;
        const char *start = from;
        size_t capacity = sizeof ignored;
        iconv(converter, &from, &left, &to, &capacity);
        memcpy(valid + length, start, (size_t)(from - start));
        length += (size_t)(from - start);
        if (from == start) {
            memcpy(valid + length, replacement, sizeof replacement);
            length += sizeof replacement;
            from++;
            left--;
        }
    }
    iconv_close(converter);
    return valid;
}

void text_trim_end(char *chars)
{
    size_t length = strlen(chars);

    while (length > 0 && strchr(TEXT_BLANKS, chars[length - 1]))
        length--;
    chars[length] = '\0';
}
