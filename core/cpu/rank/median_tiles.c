/* Cuts a median into tiles, copies each as keys with its border, and stores its outputs. */
#include "base/border.h"
#include "cpu/rank/median.h"

/* Smaller images are in the cache, and a 5x5 is a tenth slower with prefetching on Zen 5. */
enum { MIN_PREFETCHED_BYTES = 6 << 20 };

/* Copies `count` samples of any size. */
static void copy_samples(ptrdiff_t bytes, const char *from, ptrdiff_t from_stride, char *to,
                         ptrdiff_t to_stride, ptrdiff_t count)
{
#define COPY_EACH(size)                                                                            \
    _Pragma("GCC unroll 2") for (ptrdiff_t i = 0; i < count; i++)                                  \
        memcpy(to + i * to_stride, from + i * from_stride, size)
    if (bytes == 1)
        COPY_EACH(1);
    else if (bytes == 2)
        COPY_EACH(2);
    else if (bytes == 3)
        COPY_EACH(3);
    else if (bytes == 4)
        COPY_EACH(4);
    else if (bytes == 8)
        COPY_EACH(8);
    else
        COPY_EACH(bytes);
#undef COPY_EACH
}

/* A tile while it is loaded. Coordinates are those of its first key, and may be negative. */
typedef struct loader {
    const convi_median_op *op;
    const char *volume;
    char *keys, *gathered;
    ptrdiff_t z, y, x, rows, width;
    bool has_missing;
} loader;

/* Fills `count` pixels with the border's constant. */
static void load_constant(loader *l, char *to, ptrdiff_t count)
{
    const convi_median_op *op = l->op;
    const ptrdiff_t bytes = count * op->pixel_bytes, size = op->sample_bytes;
    int64_t key = 0;
    l->has_missing |= op->keys->encode(&op->coding, &op->border_sample, size, &key);
    if (key == 0)
        memset(to, 0, (size_t)bytes);
    else
        copy_samples(size, (const char *)&key, 0, to, size, bytes / size);
}

/* Loads `count` columns of the tile from `column` on, which show the image's from `source` on. */
static void load_columns(loader *l, ptrdiff_t column, ptrdiff_t source, ptrdiff_t count)
{
    const convi_median_op *op = l->op;
    const ptrdiff_t pixel = op->pixel_bytes, stride = op->x.in_stride;
    for (ptrdiff_t k = 0; k < op->z.taps; k++) {
        const ptrdiff_t z = convi_border_index(op->border, l->z + k, op->z.size);
        char *to = l->keys + k * op->line_bytes + column * pixel;
        for (ptrdiff_t i = 0; i < l->rows; i++, to += op->z.taps * op->line_bytes) {
            const ptrdiff_t y = convi_border_index(op->border, l->y + i, op->y.size);
            if (z < 0 || y < 0) {
                load_constant(l, to, count);
                continue;
            }
            const char *from =
                l->volume + z * op->z.in_stride + y * op->y.in_stride + source * stride;
            if (stride != pixel) {
                copy_samples(pixel, from, stride, l->gathered, pixel, count);
                from = l->gathered;
            }
            l->has_missing |= op->keys->encode(&op->coding, from, count * pixel, to);
        }
    }
}

/* Loads the columns in the image, and then the others, most of which are copies of those. */
static void load_tile(loader *l)
{
    const convi_median_op *op = l->op;
    const ptrdiff_t pixel = op->pixel_bytes, stride = op->line_bytes, lines = l->rows * op->z.taps;
    const ptrdiff_t begin = convi_max(l->x, 0), end = convi_min(l->x + l->width, op->x.size);
    load_columns(l, begin - l->x, begin, end - begin);
    for (ptrdiff_t x = l->x, count; x < l->x + l->width; x += count) {
        const ptrdiff_t source = convi_border_index(op->border, x, op->x.size);
        char *to = l->keys + (x - l->x) * pixel;
        count = 1;
        if (x == begin) {
            count = end - begin;
        } else if (source < 0) {
            count = (x < 0 ? 0 : l->x + l->width) - x;
            load_constant(l, to, count);
            copy_samples(count * pixel, to, 0, to + stride, stride, lines - 1);
        } else if (source >= begin && source < end) {
            copy_samples(pixel, l->keys + (source - l->x) * pixel, stride, to, stride, lines);
        } else {
            while (x + count != begin && x + count < l->x + l->width &&
                   convi_border_index(op->border, x + count, op->x.size) == source + count)
                count++;
            load_columns(l, x - l->x, source, count);
        }
    }
}

/* Kernels write to the image itself where they can, and otherwise to a buffer. */
static void filter_tile(const convi_median_op *op, convi_median_tile *t, char *out, char *memory)
{
    const ptrdiff_t bytes = t->row_bytes, pixel = op->pixel_bytes;
    const bool is_packed = op->x.out_stride == pixel;
    const bool is_direct = is_packed && op->min_row_bytes > 0 && bytes >= op->min_row_bytes;
    t->out = is_direct ? out : memory + op->out_at;
    t->out_stride_bytes = is_direct ? op->y.out_stride : op->out_line_bytes;
    t->row_bytes = convi_max(bytes, op->min_row_bytes);
    op->filter(op, t, memory);
    if (is_direct)
        return;
    if (op->min_row_bytes == 0)
        op->keys->decode(t);
    if (is_packed)
        copy_samples(bytes, t->out, op->out_line_bytes, out, op->y.out_stride, t->rows);
    for (ptrdiff_t y = 0; !is_packed && y < t->rows; y++)
        copy_samples(pixel, t->out + y * op->out_line_bytes, pixel, out + y * op->y.out_stride,
                     op->x.out_stride, bytes / pixel);
}

/* Tiles follow each other across, and then down. */
static convi_median_place next_tile(const convi_median_op *op, convi_median_place at)
{
    if (++at.c < op->c.size)
        return at;
    at.c = 0;
    if ((at.x += op->tile_columns) < op->x.size)
        return at;
    at.x = 0;
    at.y += op->tile_rows;
    return at;
}

void convi_median_tiles(const convi_median_op *op, const convi_cpu_task *task,
                        convi_median_place at, ptrdiff_t count)
{
    const char *in = convi_pointer(task->operands->in);
    char *out = convi_pointer(task->operands->out);
    const ptrdiff_t anchor_line = op->y.pad * op->z.taps + op->z.pad;
    convi_median_tile t = {.keys = task->memory + op->keys_at,
                           .line_bytes = op->line_bytes,
                           .pixel_bytes = op->pixel_bytes,
                           .depth = op->z.taps,
                           .lines = convi_window_lines(op),
                           .columns = op->x.taps,
                           .anchor_bytes =
                               anchor_line * op->line_bytes + op->x.pad * op->pixel_bytes,
                           .coding = &op->coding,
                           .in_stride_bytes = op->y.in_stride};
    for (; count > 0; count--) {
        const ptrdiff_t columns = convi_min(op->tile_columns, op->x.size - at.x);
        t.rows = convi_min(op->tile_rows, op->y.size - at.y);
        t.row_bytes = columns * op->pixel_bytes;
        loader l = {op,
                    in + convi_median_in_offset(op, (convi_median_place){at.n, at.c}),
                    t.keys,
                    task->memory + op->gathered_at,
                    at.z - op->z.pad,
                    at.y - op->y.pad,
                    at.x - op->x.pad,
                    t.rows + op->y.taps - 1,
                    columns + op->x.taps - 1};
        load_tile(&l);
        t.has_missing = l.has_missing;
        char *to = out + convi_median_out_offset(op, at);
        at = next_tile(op, at);
        convi_median_place ahead = at; /* Its first rows have been read for the tile above it. */
        ahead.y = convi_min(at.y + op->y.taps - 1 - op->y.pad, op->y.size - 1);
        t.next_in = op->prefetches ? (uintptr_t)(in + convi_median_in_offset(op, ahead)) : 0;
        t.next_out = (uintptr_t)(at.y < op->y.size ? out + convi_median_out_offset(op, at) : to);
        filter_tile(op, &t, to, task->memory);
    }
}

/* A strip of the partition is one slice of one image, and its rows are tiles. */
static void filter_tiles(const void *self, convi_cpu_task task)
{
    const convi_median_op *op = self;
    convi_median_place at = {.n = task.strip, .y = task.first_row};
    at.z = convi_take_index(&at.n, op->z.size);
    at.c = convi_take_index(&at.y, op->c.size);
    at.x = convi_take_index(&at.y, convi_tiles_across(op)) * op->tile_columns;
    at.y *= op->tile_rows;
    convi_median_tiles(op, &task, at, task.end_row - task.first_row);
}

const char *convi_median_why_not(const convi_problem *p)
{
    /* Only a pooling has strides, dilations or two types, and none is a median. */
    return p->rank.operation == CONV_RANK_MEDIAN ? NULL : "it computes only the median";
}

static convi_sample_bits sample_of(conv_type type, double value)
{
    convi_sample_bits typed = {0}, sample;
    convi_store_sample(type, &typed, value);
    memcpy(&sample, &typed, sizeof sample);
    return sample;
}

/* The bits of a sample, with the sign extended unless it is a byte. */
static int64_t bits_of(conv_type type, double value)
{
    const convi_sample_bits sample = sample_of(type, value);
    const int64_t size = conv_type_size(type);
    return size == 1 ? sample.u8 : size == 2 ? sample.i16 : size == 4 ? sample.i32 : sample.i64;
}

static convi_key_coding coding_of(const convi_problem *p)
{
    const conv_type type = p->in.type;
    const convi_rank *rank = &p->rank;
    const double missing = rank->skips_missing ? rank->missing_value : NAN;
    convi_key_coding c = {rank->skips_missing, type == CONV_U16 ? INT16_MIN : 0};
    c.marker = bits_of(type, rank->skips_missing ? rank->marker : NAN);
    if (convi_is_integer(type))
        c.missing = bits_of(type, missing) ^ c.flip;
    else
        c.missing = (missing < 0 ? -1 : 1) * bits_of(type, fabs(missing));
    return c;
}

void convi_median_swap_axes(convi_median_axis *a, convi_median_axis *b)
{
    const convi_median_axis first = *a;
    *a = *b;
    *b = first;
}

CONVI_PLANNING void convi_median_init(convi_median_op *op, const conv_context *ctx,
                                      const convi_problem *p, size_t bytes, bool interleaves)
{
    const convi_layout *in = &p->in, *out = &p->out;
    const ptrdiff_t size = convi_element_bytes(in);
    const bool has_pixels = interleaves && in->c_stride == 1 && out->c_stride == 1;
#define AXIS(count, stride, ...) {count, in->stride * size, out->stride * size, __VA_ARGS__}
    *op = (convi_median_op){.base = convi_cpu_op_of(ctx, bytes, filter_tiles, NULL),
                            .keys = ctx->kernels->median->keys[__builtin_ctz((unsigned)size)],
                            .n = AXIS(in->n, n_stride, 1),
                            .c = AXIS(has_pixels ? 1 : in->c, c_stride, 1),
                            .z = AXIS(convi_slices(in), d_stride, p->z.taps, p->z.pad),
                            .y = AXIS(in->h, h_stride, p->y.taps, p->y.pad),
                            .x = AXIS(in->w, w_stride, p->x.taps, p->x.pad),
                            .sample_bytes = size,
                            .pixel_bytes = has_pixels ? in->c * size : size,
                            .count = p->rank.count,
                            .prefetches = convi_packed_bytes(in) > MIN_PREFETCHED_BYTES,
                            .border = p->border,
                            .coding = coding_of(p),
                            .border_sample = sample_of(in->type, p->rank.border_value)};
#undef AXIS
    /* Windows share work along y, so a filter along depth alone runs with depth as y. */
    if (op->y.taps == 1 && op->z.taps > 1)
        convi_median_swap_axes(&op->z, &op->y);
}

static ptrdiff_t even_part(ptrdiff_t size, ptrdiff_t max)
{
    return convi_div_up(size, convi_div_up(size, convi_max(max, 1)));
}

CONVI_PLANNING void convi_median_set_tile(convi_median_op *op, ptrdiff_t rows, ptrdiff_t columns,
                                          ptrdiff_t unit)
{
    op->tile_rows =
        convi_min(convi_round_up(even_part(op->y.size, rows), CONVI_MAX_NETWORK_ROWS), op->y.size);
    op->tile_columns = convi_min(convi_round_up(even_part(op->x.size, columns), unit), op->x.size);
}

CONVI_PLANNING void convi_median_set_network_tile(convi_median_op *op)
{
    enum { TILE_ROW_BYTES = 2048 }; /* The best for 5x5 on large frames, on Zen 5. */
    const ptrdiff_t unit = op->min_row_bytes / convi_gcd(op->min_row_bytes, op->pixel_bytes);
    const ptrdiff_t columns = convi_max(TILE_ROW_BYTES / op->pixel_bytes, op->x.taps + 8);
    convi_median_set_tile(op, CONVI_MAX_BAND_ROWS, columns, unit <= columns ? unit : 1);
}

CONVI_PLANNING ptrdiff_t convi_window_edge(const convi_median_op *op, const uint8_t *footprint)
{
    if (!footprint)
        return op->z.taps * op->x.taps;
    ptrdiff_t count = 0;
    const ptrdiff_t width = op->x.taps;
    for (ptrdiff_t row = 0; row < convi_window_lines(op); row++, footprint += width) {
        const bool is_first = row % op->y.taps == 0;
        for (ptrdiff_t x = 0; x < width; x++)
            count += footprint[x] && (is_first || !footprint[x - width]);
    }
    return count;
}

CONVI_PLANNING convi_estimate convi_median_schedule(convi_median_op *op, const convi_problem *p,
                                                    double cycles)
{
    const ptrdiff_t pixel = op->pixel_bytes, width = convi_tile_width(op);
    const ptrdiff_t lines = convi_tile_lines(op) + CONVI_MAX_NETWORK_ROWS * op->z.taps;
    if ((double)lines * (double)width * (double)pixel >= CONVI_MAX_WORKER_BYTES)
        return convi_decline("its tile would need too much memory");
    op->line_bytes = convi_padded_stride(width * pixel + CONVI_NETWORK_BYTES, 1);
    op->out_line_bytes = convi_padded_stride(op->tile_columns * pixel + CONVI_NETWORK_BYTES, 1);
    ptrdiff_t bytes = op->worker_bytes;
    /* The keys under the outputs are aligned, and so are the stores that put them there. */
    op->keys_at = convi_reserve(&bytes, lines + 1, op->line_bytes, 1) +
                  (-op->x.pad * pixel & (CONVI_CACHE_LINE - 1));
    op->out_at = convi_reserve(&bytes, op->tile_rows, op->out_line_bytes, 1);
    op->gathered_at = convi_reserve(&bytes, 1, width, (size_t)pixel);
    if (bytes >= CONVI_MAX_WORKER_BYTES)
        return convi_decline("its tile would need too much memory");

    const double per_line = 15, per_vector = 1.5, per_strided = 1.2;
    const double vectors = (double)(width * pixel) / op->base.kernels->median->vector_bytes;
    const double strided = (op->x.in_stride != pixel) + (op->x.out_stride != pixel);
    cycles += (double)convi_tile_lines(op) *
              (per_line + per_vector * vectors + per_strided * strided * (double)width);
    convi_work work = {.strips = op->n.size * op->z.size, .worker_bytes = bytes};
    work.rows = op->c.size * convi_tiles_across(op) * convi_div_up(op->y.size, op->tile_rows);
    const double outputs = (double)(op->c.size * op->x.size * op->y.size * work.strips);
    work.seconds = CONVI_CYCLES(cycles) * outputs / (double)(op->tile_rows * op->tile_columns);
    return convi_cpu_schedule(&op->base, p, work);
}
