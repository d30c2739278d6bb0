/*
 * Decomposes a footprint into steps. Its columns are taken from the smallest to the largest. The
 * maximum over a column extends that over the one before, if it contains it, so a disk costs about
 * its height and its width. A run of equal columns is reduced in levels, each of which widens the
 * one before by a factor of RADIX. A rectangle is one such run.
 */
#include "base/sort.h"
#include "cpu/rank/extremum.h"

/* Buffer 0 gathers the terms of the output. The others hold columns and levels, in turns. */
enum { RADIX = 4, NO_BUFFER = -1 };

typedef struct run {
    ptrdiff_t first, length, elements; /* Columns; and the elements in each. */
} run;

typedef struct builder {
    const convi_extremum_pass *pass;
    const convi_extremum_memory *memory;
    const uint8_t *footprint;
    bool is_rotated;
    /* NULL while they are only counted. */
    convi_extremum_step *steps;
    ptrdiff_t *terms;
    ptrdiff_t step_count, term_count;
    convi_extremum_step open; /* The step that takes the terms. */
    /* The output's terms so far, and the buffers that they lie in. */
    ptrdiff_t pending[CONVI_EXTREMUM_BUFFERS * CONVI_MAX_EMITTED_TERMS];
    int pending_count, last_buffer;
    unsigned pending_buffers;
    ptrdiff_t column; /* The latest, whose maximum lies in `column_buffer`. */
    int column_buffer;
} builder;

static ptrdiff_t column_elements(const builder *b)
{
    return b->footprint ? b->pass->taps[CONVI_Z] * b->pass->taps[CONVI_Y] : 1;
}

static bool has(const builder *b, ptrdiff_t element, ptrdiff_t column)
{
    const ptrdiff_t width = b->pass->taps[CONVI_X], index = element * width + column;
    return !b->footprint ||
           b->footprint[b->is_rotated ? column_elements(b) * width - 1 - index : index];
}

static bool contains(const builder *b, ptrdiff_t column, ptrdiff_t other)
{
    for (ptrdiff_t i = 0; i < column_elements(b); i++)
        if (has(b, i, other) && !has(b, i, column))
            return false;
    return true;
}

static ptrdiff_t buffer_offset(const builder *b, int buffer)
{
    return b->memory->buffers + buffer * b->memory->buffer_bytes;
}

/* The lines lie after the buffers, and their terms must come first. */
static void add_term(builder *b, ptrdiff_t offset)
{
    if (b->terms)
        b->terms[b->term_count] = offset;
    b->term_count++;
    b->open.term_count++;
    b->open.line_terms += offset >= b->memory->lines;
}

static void end_step(builder *b, int buffer)
{
    b->open.to = buffer_offset(b, buffer);
    if (b->steps)
        b->steps[b->step_count] = b->open;
    b->step_count++;
    b->open = (convi_extremum_step){.first_term = b->term_count};
}

/* Makes a step of the pending terms, and leaves its result in their place. */
static void gather_pending(builder *b)
{
    for (int in_lines = 1; in_lines >= 0; in_lines--)
        for (int i = 0; i < b->pending_count; i++)
            if ((b->pending[i] >= b->memory->lines) == in_lines)
                add_term(b, b->pending[i]);
    end_step(b, 0);
    b->pending[0] = buffer_offset(b, 0);
    b->pending_count = 1;
    b->pending_buffers = 0;
}

static void add_pending(builder *b, ptrdiff_t offset, int buffer)
{
    if (b->pending_count == CONVI_COUNT(b->pending))
        gather_pending(b);
    b->pending[b->pending_count++] = offset;
    b->pending_buffers |= buffer == NO_BUFFER ? 0 : 1U << buffer;
}

static int take_buffer(builder *b)
{
    do
        b->last_buffer = b->last_buffer % (CONVI_EXTREMUM_BUFFERS - 1) + 1;
    while (b->last_buffer == b->column_buffer);
    if (b->pending_buffers >> b->last_buffer & 1)
        gather_pending(b);
    return b->last_buffer;
}

static ptrdiff_t element_offset(const builder *b, ptrdiff_t element)
{
    const ptrdiff_t y = convi_take_index(&element, b->pass->taps[CONVI_Y]);
    return b->memory->lines + element * b->memory->slice_bytes + y * b->memory->line_bytes;
}

/* Returns the offset of the maximum over a run's column, and sets `buffer` to where it lies. */
static ptrdiff_t reduce_column(builder *b, const run *r, int *buffer)
{
    if (r->elements == 1) {
        ptrdiff_t element = 0;
        while (!has(b, element, r->first))
            element++;
        *buffer = NO_BUFFER;
        return element_offset(b, element);
    }
    const bool extends = b->column_buffer != NO_BUFFER && contains(b, r->first, b->column);
    if (!extends || !contains(b, b->column, r->first)) {
        const int to = take_buffer(b);
        for (ptrdiff_t i = 0; i < column_elements(b); i++)
            if (has(b, i, r->first) && !(extends && has(b, i, b->column)))
                add_term(b, element_offset(b, i));
        if (extends)
            add_term(b, buffer_offset(b, b->column_buffer));
        end_step(b, to);
        b->column = r->first;
        b->column_buffer = to;
    }
    *buffer = b->column_buffer;
    return buffer_offset(b, b->column_buffer);
}

static void add_run(builder *b, const run *r)
{
    const ptrdiff_t pixel = b->pass->pixel_bytes;
    int buffer;
    ptrdiff_t level = reduce_column(b, r, &buffer), width = 1;
    while (convi_div_up(r->length, width) > CONVI_MAX_EMITTED_TERMS) {
        /* Two levels of 3 take fewer loads than one of 4 and its sequel. */
        const int radix = r->length <= 3 * 3 * width ? 3 : RADIX;
        buffer = take_buffer(b);
        for (int i = 0; i < radix; i++)
            add_term(b, level + i * width * pixel);
        end_step(b, buffer);
        level = buffer_offset(b, buffer);
        width *= radix;
    }
    for (ptrdiff_t x = 0; x < r->length; x += width)
        add_pending(b, level + (r->first + convi_min(x, r->length - width)) * pixel, buffer);
}

static builder build(builder b, const run *runs, ptrdiff_t count)
{
    for (ptrdiff_t i = 0; i < count; i++)
        add_run(&b, &runs[i]);
    if (b.pending_count > CONVI_MAX_EMITTED_TERMS)
        gather_pending(&b);
    gather_pending(&b);
    return b;
}

static ptrdiff_t list_runs(const builder *b, run *runs)
{
    ptrdiff_t count = 0;
    if (!b->footprint) {
        runs[0] = (run){0, b->pass->taps[CONVI_X], 1};
        return 1;
    }
    for (ptrdiff_t x = 0; x < b->pass->taps[CONVI_X]; x++) {
        ptrdiff_t elements = 0;
        for (ptrdiff_t i = 0; i < column_elements(b); i++)
            elements += has(b, i, x);
        run *last = count > 0 ? &runs[count - 1] : NULL;
        if (last && last->first + last->length == x && last->elements == elements &&
            contains(b, x, last->first))
            last->length++;
        else if (elements > 0)
            runs[count++] = (run){x, 1, elements};
    }
    return count;
}

static bool has_fewer_elements(const void *a, const void *b)
{
    const run *x = a, *y = b;
    return x->elements != y->elements ? x->elements < y->elements : x->first < y->first;
}

enum { EMPTY_COLUMN = -1, OTHER_COLUMN = -2 };

/* Returns the level of a column that is one centred run (see convi_extremum_levels). */
CONVI_PLANNING static int level_of(const builder *b, ptrdiff_t column)
{
    const int height = (int)b->pass->taps[CONVI_Y];
    int top = 0;
    while (top < height && !has(b, top, column))
        top++;
    if (top == height)
        return EMPTY_COLUMN;
    for (int y = top; y < height; y++)
        if (has(b, y, column) != (y < height - top))
            return OTHER_COLUMN;
    return 2 * top + 1 == height ? convi_extremum_radius(b->pass) : top;
}

CONVI_PLANNING bool convi_extremum_has_levels(const convi_extremum_pass *pass,
                                              const uint8_t *footprint)
{
    const builder b = {pass, NULL, footprint};
    const ptrdiff_t *taps = pass->taps;
    if (taps[CONVI_Z] > 1 || convi_max(taps[CONVI_Y], taps[CONVI_X]) > CONVI_PIPELINED_TAPS ||
        (taps[CONVI_X] - 1) * pass->pixel_bytes > CONVI_PIPELINED_SPAN_BYTES)
        return false;
    if (!footprint) /* The separable passes are as fast for a line, or for a side of 6. */
        return convi_min(taps[CONVI_Y], taps[CONVI_X]) > 1 && convi_extremum_radius(pass) <= 2;
    for (ptrdiff_t x = 0; x < taps[CONVI_X]; x++)
        if (level_of(&b, x) == OTHER_COLUMN)
            return false;
    return true;
}

/* Each column is one term, in the lines of its level. */
CONVI_PLANNING static void list_levels(const builder *b, convi_extremum_pass *pass,
                                       convi_zone *zone)
{
    ptrdiff_t *terms = convi_zone_allocate(zone, pass->taps[CONVI_X], sizeof *terms);
    pass->terms = terms;
    pass->levels = (convi_extremum_levels){
        convi_extremum_radius(pass), .span_bytes = (pass->taps[CONVI_X] - 1) * pass->pixel_bytes,
        .margin = pass->margin};
    for (ptrdiff_t x = 0; terms && x < pass->taps[CONVI_X]; x++) {
        const ptrdiff_t level = level_of(b, x);
        if (level < 0)
            continue;
        pass->levels.used |= 1U << level;
        terms[pass->term_count++] = level * CONVI_PIPELINED_LEVEL_BYTES + x * pass->pixel_bytes;
    }
}

CONVI_PLANNING conv_status convi_extremum_decompose(convi_extremum_pass *pass,
                                                    const convi_extremum_memory *memory,
                                                    const uint8_t *footprint, bool is_rotated,
                                                    convi_zone *zone)
{
    builder b = {pass, memory, footprint, is_rotated, .column_buffer = NO_BUFFER};
    if (pass->is_pipelined) {
        list_levels(&b, pass, zone);
        return zone->status;
    }
    run *runs = convi_zone_allocate(zone, footprint ? pass->taps[CONVI_X] : 1, sizeof *runs);
    if (!runs)
        return zone->status;
    const ptrdiff_t count = list_runs(&b, runs);
    convi_sort(runs, count, sizeof *runs, has_fewer_elements);
    const builder counted = build(b, runs, count);
    pass->step_count = counted.step_count;
    pass->term_count = counted.term_count;
    pass->steps = b.steps = convi_zone_allocate(zone, counted.step_count, sizeof *b.steps);
    pass->terms = b.terms = convi_zone_allocate(zone, counted.term_count, sizeof *b.terms);
    if (b.steps && b.terms)
        build(b, runs, count);
    return zone->status;
}
