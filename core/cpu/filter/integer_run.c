/* Runs the filters in integer lanes: stages the borders, and calls the microkernels. */
#include "cpu/filter/integer.h"

typedef struct task {
    const convi_integer_op *op;
    char *memory;
    convi_staging staging;
    ptrdiff_t in_bytes; /* Of a sample. */
    /* The tile's columns, of which [first_inside, end_inside) are read in place. */
    ptrdiff_t begin, first_inside, end_inside, end;
    bool streams; /* The columns that are read in place make non-temporal stores. */
} task;

/* Where the first pass writes its rows. `first` is the place of the tile's first column. */
typedef struct target {
    char *first;
    ptrdiff_t stride_bytes, sample_bytes;
} target;

/* Keeps the pieces of the borders that lie within the bytes to stage. */
static void select_pieces(convi_staging *s)
{
    for (int side = 0; side < 2; side++) {
        const convi_border_piece *pieces = s->pieces[side];
        ptrdiff_t first = 0, end = s->piece_counts[side];
        while (end > 0 && pieces[end - 1].to >= s->end)
            end--;
        while (first < end && pieces[first].to + (ptrdiff_t)sizeof pieces->indices <= s->begin)
            first++;
        s->pieces[side] = pieces + first;
        s->piece_counts[side] = end - first;
    }
}

/* Copies the windows of the first columns of [x, end) to one of two buffers, and describes them. */
static convi_integer_tile stage(const task *t, int buffer, ptrdiff_t top, ptrdiff_t rows,
                                ptrdiff_t x, ptrdiff_t end, target to)
{
    const convi_integer_op *op = t->op;
    const ptrdiff_t count = end - x < op->piece + op->group ? end - x : op->piece;
    if (count == 0)
        return (convi_integer_tile){0};
    convi_staging s = t->staging;
    s.to = t->memory + op->staged[buffer];
    s.top = top;
    s.rows = rows + op->method.passes[0].filter.height - 1;
    s.begin = x * t->in_bytes - op->pad_bytes;
    s.end = s.begin + count * t->in_bytes + op->reach_bytes;
    select_pieces(&s);
    op->base.kernels->integer->stage(&s);
    return (convi_integer_tile){s.to,
                                to.first + (x - t->begin) * to.sample_bytes,
                                s.to_stride_bytes,
                                to.stride_bytes,
                                rows,
                                convi_max(count, op->group)};
}

static void filter_staged(const task *t, ptrdiff_t top, ptrdiff_t rows, ptrdiff_t x, ptrdiff_t end,
                          target to)
{
    const convi_integer_pass *pass = t->op->method.passes;
    while (x < end) {
        const convi_integer_tile tile = stage(t, 0, top, rows, x, end, to);
        pass->kernel(&pass->filter, &tile);
        x += tile.count;
    }
}

/*
 * The two ends are staged before the middle is filtered. Their unaligned loads would otherwise wait
 * for those stores, and for all of the middle's before them.
 */
static void filter_inside(const task *t, ptrdiff_t top, ptrdiff_t rows, target to)
{
    const convi_integer_op *op = t->op;
    const convi_integer_pass *pass = op->method.passes;
    const ptrdiff_t stride = t->staging.stride_bytes, ahead = op->prefetches ? op->band : 0;
    const convi_integer_tile tile = {
        t->staging.image + top * stride + (t->first_inside * t->in_bytes - op->pad_bytes),
        to.first + (t->first_inside - t->begin) * to.sample_bytes,
        stride,
        to.stride_bytes,
        rows,
        t->end_inside - t->first_inside,
        ahead * stride,
        op->method.pass_count == 1 && !t->streams ? ahead * to.stride_bytes : 0,
        t->streams};
    const convi_integer_tile left = stage(t, 0, top, rows, t->begin, t->first_inside, to);
    const convi_integer_tile right = stage(t, 1, top, rows, t->end_inside, t->end, to);
    pass->kernel(&pass->filter, &tile);
    pass->kernel(&pass->filter, &left);
    pass->kernel(&pass->filter, &right);
    filter_staged(t, top, rows, t->begin + left.count, t->first_inside, to);
    filter_staged(t, top, rows, t->end_inside + right.count, t->end, to);
}

/* Runs the first pass on the windows that start at input row `top` and the rows after it. */
static void filter_rows(const task *t, ptrdiff_t top, ptrdiff_t rows, target to)
{
    const ptrdiff_t end_inside = t->staging.height - t->op->method.passes[0].filter.height + 1;
    const bool has_inside = t->first_inside < t->end_inside;
    for (ptrdiff_t count; rows > 0; top += count, rows -= count) {
        const bool is_inside = has_inside && top >= 0 && top < end_inside;
        count = convi_min(rows, is_inside ? end_inside - top : has_inside && top < 0 ? -top : rows);
        if (is_inside)
            filter_inside(t, top, count, to);
        else
            filter_staged(t, top, count, t->begin, t->end, to);
        to.first += count < rows ? count * to.stride_bytes : 0;
    }
}

/* Filters `rows` more rows into the lines, after the `kept` that they hold, and then the columns.
 */
static void filter_in_two_passes(const task *t, ptrdiff_t top, ptrdiff_t rows, bool is_first,
                                 target to)
{
    const convi_integer_op *op = t->op;
    const convi_integer_pass *pass = op->method.passes + 1;
    const ptrdiff_t halo = pass->filter.height - 1, kept = is_first ? 0 : halo;
    const ptrdiff_t stride = op->lines_stride_bytes;
    char *lines = t->memory + op->lines;
    memcpy(lines, lines + op->band * stride, kept * stride);
    filter_rows(t, top + kept, rows + halo - kept, (target){lines + kept * stride, stride, 2});
    const convi_integer_tile tile = {lines,  to.first,
                                     stride, to.stride_bytes,
                                     rows,   convi_max(t->end - t->begin, op->group),
                                     0,      op->prefetches ? op->band * to.stride_bytes : 0};
    pass->kernel(&pass->filter, &tile);
}

/* All parts but the last are whole groups, and the last is at least one. */
static void split_tile(task *t, ptrdiff_t tile)
{
    const convi_integer_op *op = t->op;
    const ptrdiff_t groups = -op->group; /* A mask, since a group is a power of two. */
    t->begin = tile * op->tile;
    t->end = tile == op->tiles - 1 ? op->width : t->begin + op->tile;
    t->first_inside = convi_max(t->begin, (op->inside_begin + op->group - 1) & groups);
    t->end_inside =
        op->inside_end >= t->end ? t->end : convi_min(op->inside_end, t->end - op->group) & groups;
    if (t->end_inside - t->first_inside < op->group)
        t->first_inside = t->end_inside = t->begin;
}

/* Narrows the middle to whole groups that start on a cache line of the output, if any are left. */
static bool align_middle(task *t, const char *row, ptrdiff_t out_bytes)
{
    const ptrdiff_t group = t->op->group;
    const uintptr_t start = (uintptr_t)row + (uintptr_t)(t->first_inside * out_bytes);
    const ptrdiff_t skipped = (ptrdiff_t)(-start % CONVI_CACHE_LINE) / out_bytes;
    const bool needs_left = skipped > 0 && t->first_inside == t->begin; /* Of at least a group. */
    const ptrdiff_t first = t->first_inside + skipped + (needs_left ? group : 0);
    const ptrdiff_t count = (convi_min(t->end_inside, t->end - group) - first) / group * group;
    if (count < group)
        return false;
    t->first_inside = first;
    t->end_inside = first + count;
    return true;
}

void convi_integer_compute(const void *self, convi_cpu_task work)
{
    const convi_integer_op *op = self;
    const ptrdiff_t tile = convi_take_index(&work.strip, op->tiles);
    const ptrdiff_t c = convi_take_index(&work.strip, op->planes), n = work.strip;
    const ptrdiff_t out_bytes = convi_element_bytes(&op->out);
    task t = {op, work.memory, op->staging, convi_element_bytes(&op->in)};
    t.staging.image = convi_element_at(work.operands->in, &op->in, n, c, 0, 0);
    t.staging.to_stride_bytes = op->staged_stride_bytes;
    split_tile(&t, tile);
    t.streams =
        op->base.streams &&
        align_middle(&t, convi_element_at(work.operands->out, &op->out, n, c, 0, 0), out_bytes);

    const bool is_narrow = op->width < op->group;
    const target narrow = {work.memory + op->narrow, op->group * out_bytes, out_bytes};
    for (ptrdiff_t y = work.first_row; y < work.end_row; y += op->band) {
        const ptrdiff_t rows = convi_min(op->band, work.end_row - y);
        char *row = convi_element_at(work.operands->out, &op->out, n, c, y, 0);
        const target out = {row + t.begin * out_bytes, op->out.h_stride * out_bytes, out_bytes};
        if (op->method.pass_count == 2)
            filter_in_two_passes(&t, y - op->pad_top, rows, y == work.first_row,
                                 is_narrow ? narrow : out);
        else
            filter_rows(&t, y - op->pad_top, rows, is_narrow ? narrow : out);
        if (is_narrow)
            op->base.kernels->integer->stage(
                &(convi_staging){narrow.first, narrow.stride_bytes, rows, op->width * out_bytes,
                                 .rows = rows, .end = op->width * out_bytes, .to = out.first,
                                 .to_stride_bytes = out.stride_bytes});
    }
}
