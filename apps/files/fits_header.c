/* Moves a FITS header's world coordinate system to the output's pixel grid. */
#include "files/fits_header.h"

#include "files/carry.h"
#include "files/parts.h"
#include "files/stack.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { VALUE_AT = KEYWORD_BYTES + 2 };

/*
 * Matches a keyword against a pattern in which # is a digit. An alternate WCS's letter may follow.
 */
static bool matches(const char *card, const char *pattern, int digits[2])
{
    int count = 0, i = 0;

    for (; pattern[i]; i++) {
        if (pattern[i] == '#' && isdigit((unsigned char)card[i]))
            digits[count++] = card[i] - '0';
        else if (pattern[i] != card[i] || pattern[i] == '#')
            return false;
    }
    i += count > 0 && isupper((unsigned char)card[i]);
    return i >= KEYWORD_BYTES || card[i] == ' ';
}

int card_axis(const char *card, const char *root)
{
    char pattern[KEYWORD_BYTES + 1];
    int digits[2] = {0};

    snprintf(pattern, sizeof pattern, "%s#", root);
    return matches(card, pattern, digits) ? digits[0] : 0;
}

double card_number(const char *card)
{
    char text[CARD_BYTES - VALUE_AT + 1] = "", *end;

    for (int i = VALUE_AT; i < CARD_BYTES; i++)
        text[i - VALUE_AT] = (char)(card[i] == 'D' ? 'E' : card[i]);
    const double value = strtod(text, &end);
    return card[KEYWORD_BYTES] == '=' && end != text ? value : NAN;
}

void card_write_number(FILE *file, const char *card, double value)
{
    const char *comment = memchr(card + VALUE_AT, '/', CARD_BYTES - VALUE_AT);
    char text[2 * CARD_BYTES];

    snprintf(text, sizeof text, "%.8s= %#20.16G %.*s", card, value,
             comment ? (int)(card + CARD_BYTES - comment) : 0, comment ? comment : "");
    fprintf(file, "%-80.80s", text);
}

const char *header_find(blob header, const char *card)
{
    for (size_t at = 0; at + CARD_BYTES <= header.size; at += CARD_BYTES)
        if (memcmp((const char *)header.data + at, card, KEYWORD_BYTES) == 0)
            return (const char *)header.data + at;
    return NULL;
}

int fits_find_depth(blob header, int64_t *size)
{
    for (char keyword[] = "NAXIS3  "; keyword[5] <= '9'; keyword[5]++) {
        const char *card = header_find(header, keyword);
        if (card && card_number(card) > 1 && card_number(card) <= INT32_MAX) {
            *size = (int64_t)card_number(card);
            return keyword[5] - '0';
        }
    }
    return 3;
}

/* A pixel_grid, with the number of the axis that its `z` applies to, or -1. */
typedef struct fits_grid {
    grid_axis y, x, z;
    int depth_axis;
} fits_grid;

static grid_axis axis_of(const fits_grid *grid, int axis)
{
    return axis == 1                  ? grid->x
           : axis == 2                ? grid->y
           : axis == grid->depth_axis ? grid->z
                                      : (grid_axis){0, 1};
}

/*
 * World coordinate i is CDELTi sum(PCi_j (p_j - CRPIXj)), or sum(CDi_j (p_j - CRPIXj)), for pixel
 * coordinates p from 1. SIP adds sum(A_m_n u^m v^n) to u = p_1 - CRPIX1, and likewise B to v. LTV
 * and LTM are IRAF's map from the detector's pixels.
 */
static double moved_value(const char *card, const fits_grid *grid, double value)
{
    int n[2] = {0};

    if (matches(card, "CRPIX#", n) || matches(card, "LTV#", n))
        return (value - 1 - axis_of(grid, n[0]).first) / axis_of(grid, n[0]).stride + 1;
    if (matches(card, "CDELT#", n))
        return value * axis_of(grid, n[0]).stride;
    if (matches(card, "CD#_#", n))
        return value * axis_of(grid, n[1]).stride;
    if (matches(card, "PC#_#", n) || matches(card, "PC0#_0#", n) || matches(card, "PC00#00#", n))
        return value * axis_of(grid, n[1]).stride / axis_of(grid, n[0]).stride;
    if (matches(card, "LTM#_#", n))
        return value / axis_of(grid, n[0]).stride;
    if (matches(card, "XPIXSZ", n) || matches(card, "YPIXSZ", n))
        return value * axis_of(grid, *card == 'X' ? 1 : 2).stride;
    if (matches(card, "A_#_#", n) || matches(card, "AP_#_#", n) || matches(card, "B_#_#", n) ||
        matches(card, "BP_#_#", n))
        return value * pow(grid->x.stride, n[0]) * pow(grid->y.stride, n[1]) /
               axis_of(grid, *card == 'A' ? 1 : 2).stride;
    return value;
}

/* Without a CD matrix, a CDELT that is absent is 1, and must now be written. */
static void add_missing_scales(blob header, const fits_grid *grid, FILE *file)
{
    for (int axis = 1; axis <= 2 || axis <= grid->depth_axis; axis++) {
        char reference[KEYWORD_BYTES + 1] = "CRPIX1  ", card[CARD_BYTES + 1];
        reference[5] = (char)('0' + axis);
        snprintf(card, sizeof card, "CDELT%c%74s", '0' + axis, "");
        if (axis_of(grid, axis).stride != 1 && header_find(header, reference) &&
            !header_find(header, card) && !header_find(header, "CD1_1   ") &&
            !header_find(header, "CD1_2   "))
            card_write_number(file, card, axis_of(grid, axis).stride);
    }
}

void fits_update(const image_change *change, image *out)
{
    const blob header = out->meta.parts[PART_FITS];
    const pixel_grid *given = &change->grid;
    const fits_grid grid = {given->y, given->x, given->z,
                            given->z.stride != 0 ? fits_find_depth(header, &(int64_t){0}) : -1};
    part_stream stream = {0};

    if (!header.data || !part_stream_open(&stream, out))
        return;
    for (size_t at = 0; at + CARD_BYTES <= header.size; at += CARD_BYTES) {
        const char *card = (const char *)header.data + at;
        const double value = card_number(card), moved = moved_value(card, &grid, value);
        if (change->changes_unit && memcmp(card, "BUNIT   ", KEYWORD_BYTES) == 0)
            part_list_as_lost(out, "BUNIT");
        else if (card_axis(card, "NAXIS") == grid.depth_axis)
            card_write_number(stream.file, card, (double)carry_depth(change, out));
        else if (isfinite(moved) && moved != value && !grid_is_unchanged(&change->grid))
            card_write_number(stream.file, card, moved);
        else
            fwrite(card, 1, CARD_BYTES, stream.file);
    }
    add_missing_scales(header, &grid, stream.file);
    part_stream_close(&stream, out, PART_FITS);
}
