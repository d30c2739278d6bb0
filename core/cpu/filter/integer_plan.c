/* Configures the algorithms that filter in integer lanes: their tiles, borders and workspace. */
#include "cpu/filter/integer.h"
#include "cpu/pool/pool.h"

enum {
    PIECE_BYTES = sizeof(((convi_border_piece *)0)->indices),
    MAX_BORDER_BYTES = 4096,
    STAGED_SAMPLES = 512, /* The columns that are copied at a time. */
    ONE_PASS_TILE = 1 << 15,
    BAND_BYTES = 48 << 10, /* On Zen 5, wide frames are fastest in bands of a few rows. */
    BAND_MULTIPLE = 12,    /* Microkernels take 2, 4 or 6 rows at a time. */
    MAX_BAND = 72,
    TWO_PASS_TILE = 4096,
    /* On Zen 5, prefetching loses an eighth on frames in L3, and more than halves the time from
       DRAM. */
    MIN_PREFETCHED_BYTES = 4 << 20,
    STAGED_GROUPS = 3, /* A row of up to so many is copied whole, and not by its two ends. */
    ROW_OPERATIONS = 50
};

/* Cuts bytes [begin, end) of a row's border into pieces, and counts them. `pieces` may be NULL. */
static ptrdiff_t cut_border(const convi_integer_op *op, ptrdiff_t begin, ptrdiff_t end,
                            convi_border_piece *pieces)
{
    const convi_staging *s = &op->staging;
    const ptrdiff_t pixel = op->method.passes[0].filter.pixel_bytes;
    ptrdiff_t count = 0,
              x = -convi_div_up(convi_max(-begin, 0), pixel) + convi_max(begin, 0) / pixel;
    for (ptrdiff_t at = begin, byte = 0; at < end; count++) {
        convi_border_piece piece = {at, -1};
        ptrdiff_t sources[PIECE_BYTES], low = PTRDIFF_MAX, high = PTRDIFF_MIN, length = 0;
        for (; length < PIECE_BYTES && at < end; at++) {
            const ptrdiff_t source = convi_border_index(s->border, x, op->in.w) * pixel + byte;
            if (s->border != CONV_BORDER_CONSTANT &&
                convi_max(high, source) - convi_min(low, source) >= PIECE_BYTES)
                break;
            low = convi_min(low, source);
            high = convi_max(high, source);
            sources[length++] = source;
            x += ++byte == pixel;
            byte = byte == pixel ? 0 : byte;
        }
        if (s->border != CONV_BORDER_CONSTANT)
            piece.from = convi_min(low, s->row_bytes - PIECE_BYTES);
        for (ptrdiff_t i = 0; i < length && i < PIECE_BYTES; i++)
            piece.indices[i] = piece.from < 0 ? ((const uint8_t *)&s->constant)[i % 2]
                                              : (uint8_t)(sources[i] - piece.from);
        if (pieces)
            pieces[count] = piece;
    }
    return count;
}

static conv_status finish(void *self, const convi_problem *p)
{
    convi_integer_op *op = self;
    convi_staging *s = &op->staging;
    const ptrdiff_t end = op->width * convi_element_bytes(&p->in) + op->reach_bytes - op->pad_bytes;
    const ptrdiff_t sides[2][2] = {{-op->pad_bytes, 0}, {s->row_bytes, end}};
    s->piece_counts[0] = cut_border(op, sides[0][0], sides[0][1], NULL);
    s->piece_counts[1] = cut_border(op, sides[1][0], sides[1][1], NULL);
    convi_border_piece *pieces = convi_zone_allocate(
        &op->base.zone, s->piece_counts[0] + s->piece_counts[1], sizeof *pieces);
    for (int side = 0; side < 2 && pieces; pieces += s->piece_counts[side++]) {
        cut_border(op, sides[side][0], sides[side][1], pieces);
        s->pieces[side] = pieces;
    }
    for (int i = 0; i < op->method.pass_count; i++)
        convi_pack_integer_pass(&op->method, op->method.passes + i, &op->base.zone);
    return op->base.zone.status;
}

static void describe_rows(convi_integer_op *op, const convi_problem *p)
{
    const ptrdiff_t bytes = convi_element_bytes(&p->in), pixel = convi_pixel_samples(p);
    const uint16_t constant = (uint16_t)convi_round_to(p->in.type, p->border_value);
    op->in = p->in;
    op->out = p->out;
    op->planes = p->in.c / pixel;
    op->width = p->out.w * pixel;
    op->group = convi_vector_bytes(op->base.kernels->lanes) / bytes;
    op->pad_top = p->y.pad;
    op->pad_bytes = p->x.pad * pixel * bytes;
    op->reach_bytes = (p->x.taps - 1) * pixel * bytes;
    op->inside_begin = p->x.pad * pixel;
    op->inside_end =
        op->width <= STAGED_GROUPS * op->group ? 0 : (p->in.w + p->x.pad - p->x.taps + 1) * pixel;
    op->prefetches = convi_problem_bytes(p) > MIN_PREFETCHED_BYTES;
    op->method.passes[0].filter.pixel_bytes = pixel * bytes;
    op->method.passes[1].filter.pixel_bytes = 0;
    op->staging = (convi_staging){.stride_bytes = p->in.h_stride * bytes,
                                  .height = p->in.h,
                                  .row_bytes = p->in.w * pixel * bytes,
                                  .border = p->border,
                                  .constant = (uint16_t)(bytes == 1 ? constant * 0x101 : constant)};
}

/* The last tile, and the last piece of one, also take a remainder of less than a group. */
static ptrdiff_t lay_out_memory(convi_integer_op *op, const convi_problem *p)
{
    const bool has_lines = op->method.pass_count == 2;
    op->tiles = convi_div_up(op->width, has_lines ? TWO_PASS_TILE : ONE_PASS_TILE);
    op->tile = convi_round_up(convi_div_up(op->width, op->tiles), op->group);
    op->tiles = convi_max(convi_div_up(op->width - op->group + 1, op->tile), 1);
    const ptrdiff_t cached_rows = BAND_BYTES / (op->tile * convi_element_bytes(&p->out));
    op->band = convi_max(convi_min(cached_rows, MAX_BAND), 2 * p->y.taps);
    op->band = convi_round_up(op->band, BAND_MULTIPLE);
    op->piece = convi_min(op->tile, STAGED_SAMPLES);

    const ptrdiff_t rows = op->band + p->y.taps - 1;
    const ptrdiff_t piece_bytes = (op->piece + op->group) * convi_element_bytes(&p->in);
    ptrdiff_t size = 0;
    op->staged_stride_bytes =
        convi_padded_stride(piece_bytes + op->reach_bytes + CONVI_CACHE_LINE, 1);
    op->lines_stride_bytes = convi_padded_stride(2 * (op->tile + op->group), 1);
    for (int i = 0; i < CONVI_COUNT(op->staged); i++)
        op->staged[i] = convi_reserve(&size, rows + 1, op->staged_stride_bytes, 1) +
                        2 * CONVI_CACHE_LINE - op->pad_bytes % CONVI_CACHE_LINE;
    op->lines = convi_reserve(&size, has_lines ? rows : 0, op->lines_stride_bytes, 1);
    op->narrow = convi_reserve(&size, op->width < op->group ? op->band : 0, op->group,
                               (size_t)convi_element_bytes(&p->out));
    return size;
}

static const char *why_not_layout(const conv_context *ctx, const convi_problem *p)
{
    if (!convi_channels_alike(p) || p->epilogue.has_residual || !convi_has_packed_rows(p))
        return "it needs packed rows, channels that are filtered alike, and no residual";
    return ctx->kernels->integer->stage ? NULL : "it needs vector instructions";
}

static const char *why_not_rows(const conv_context *ctx, const convi_problem *p)
{
    if (!convi_is_integer(p->in.type) || (p->in.type != CONV_U8 && p->out.type == CONV_U8))
        return "it needs an input of integers, and an output of at least their size";
    return why_not_layout(ctx, p);
}

static const char *why_not_window(const convi_problem *p)
{
    const ptrdiff_t pixel_bytes = convi_pixel_samples(p) * convi_element_bytes(&p->in);
    if (p->y.stride != 1 || p->x.stride != 1 || p->y.dilation != 1 || p->x.dilation != 1)
        return "it needs strides and dilations of 1, or a 2x2 mean with strides of 2";
    if (convi_max(p->y.taps, p->x.taps) > CONVI_MAX_INTEGER_SIDE ||
        (p->weights && p->y.taps * p->x.taps > CONVI_MAX_INTEGER_WEIGHTS))
        return "it takes at most 127 taps a side, and 320 weights";
    if (convi_max(convi_max(p->x.pad, p->x.taps), p->out.w - p->in.w) >
            MAX_BORDER_BYTES / pixel_bytes ||
        p->in.w * pixel_bytes < PIECE_BYTES)
        return "it needs rows of at least 16 bytes, and borders of at most 4096";
    if (p->border == CONV_BORDER_CONSTANT &&
        convi_round_to(p->in.type, p->border_value) != p->border_value)
        return "the border's value must be one of the input's type";
    return NULL;
}

/* Microkernels walk down the columns, so each store must fill a whole cache line. */
static bool should_stream(const convi_integer_op *op, const convi_problem *p)
{
    return op->method.pass_count == 1 &&
           convi_vector_bytes(op->base.kernels->lanes) == CONVI_CACHE_LINE &&
           convi_byte_offset(&p->out, 0, 0, 1, 0) % CONVI_CACHE_LINE == 0 &&
           convi_packed_bytes(&p->out) >= convi_cpu_tuning()->min_streamed_bytes;
}

static convi_estimate schedule(const conv_context *ctx, const convi_problem *p,
                               convi_integer_op *op)
{
    op->base = convi_cpu_op_of(ctx, sizeof *op, convi_integer_compute, finish);
    op->base.streams = should_stream(op, p);
    describe_rows(op, p);
    const ptrdiff_t worker_bytes = lay_out_memory(op, p), planes = p->out.n * op->planes;
    const double row =
        (double)convi_div_up(op->width, op->group) * op->method.operations + ROW_OPERATIONS;
    const double rows = (double)planes * ((double)p->out.h + (double)p->y.taps / 2 + 2);
    const convi_work work = {.seconds = convi_integer_seconds(rows * row),
                             .strips = planes * op->tiles,
                             .rows = p->out.h,
                             .halo = p->y.taps - 1,
                             .row_multiple = 4,
                             .worker_bytes = worker_bytes,
                             .adjacent_strips = op->tiles};
    return convi_cpu_schedule(&op->base, p, work);
}

static convi_estimate configure_exact(const conv_context *ctx, const convi_problem *p, void *config)
{
    convi_integer_op *op = config;
    const char *why_not = why_not_rows(ctx, p);
    if (!why_not && convi_is_halving(p))
        return convi_configure_halving(ctx, p, config);
    why_not = why_not ? why_not : why_not_window(p);
    if (why_not)
        return convi_decline(why_not);
    enum { MAX_BOX_SIDES = 16 }; /* On Zen 5, `box` wins from 9x9 on. */
    if (!p->is_forced && p->y.taps + p->x.taps > MAX_BOX_SIDES &&
        (p->kind == CONVI_POOLING || convi_is_box(p)))
        return convi_decline("running sums are faster");
    if (!convi_find_exact_method(ctx->kernels->integer, p, &op->method))
        return convi_decline("it needs weights that are small whole numbers over a divisor");
    return schedule(ctx, p, op);
}

static convi_estimate configure_fixed_point(const conv_context *ctx, const convi_problem *p,
                                            void *config)
{
    convi_integer_op *op = config;
    if (p->in.type != CONV_U8 || !convi_is_integer(p->out.type))
        return convi_decline("it needs an input of u8, and an output of integers");
    const char *why_not = why_not_rows(ctx, p);
    why_not = why_not ? why_not : why_not_window(p);
    if (why_not)
        return convi_decline(why_not);
    if (!p->is_forced && convi_find_exact_method(ctx->kernels->integer, p, &op->method))
        return convi_decline("the sums can be exact");
    if (!convi_find_fixed_point_method(ctx->kernels->integer, p, &op->method))
        return convi_decline("16-bit weights would not keep the error bound");
    return schedule(ctx, p, op);
}

static bool has_whole_windows(const convi_pool_axis *a, ptrdiff_t outputs)
{
    return convi_pool_count(a, 0) == a->axis.taps &&
           convi_pool_count(a, outputs - 1) == a->axis.taps;
}

/* An average whose divisor counts every tap is a box filter with a border of zeros. */
static convi_estimate configure_average(const conv_context *ctx, const convi_problem *p,
                                        void *config)
{
    if (p->pooling.reducer == CONVI_REDUCE_MEAN && convi_is_halving(p) && !why_not_layout(ctx, p))
        return convi_configure_halving(ctx, p, config);
    const convi_pool_axis y = convi_pool_y(p), x = convi_pool_x(p);
    if (p->pooling.reducer != CONVI_REDUCE_MEAN || !convi_is_integer(p->out.type) ||
        !has_whole_windows(&y, p->out.h) || !has_whole_windows(&x, p->out.w))
        return convi_decline("it needs a halving, or an average of integers that counts every tap");
    convi_problem box = *p;
    box.border = CONV_BORDER_CONSTANT;
    box.border_value = 0;
    return configure_exact(ctx, &box, config);
}

const convi_algorithm convi_cpu_integer = {"integer", CONVI_TYPES_WITHIN_F32, configure_exact,
                                           convi_cpu_prepare};
const convi_algorithm convi_cpu_fixed_point = {"fixed_point", CONVI_TYPES_WITHIN_F32,
                                               configure_fixed_point, convi_cpu_prepare};
const convi_algorithm convi_cpu_pool_integer = {"pool-integer", CONVI_SAMPLE_TYPES,
                                                configure_average, convi_cpu_prepare};
