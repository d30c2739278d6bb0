/* Chooses a sweep's kernel and tiles, and packs its weights. */
#include "cpu/filter/sweep.h"

#include "backend/accuracy.h"
#include "backend/context.h"
#include "base/arith.h"
#include "cpu/cpu.h"

#include <assert.h>
#include <stdlib.h>

enum {
    MAX_TAPS = 16384,        /* This bounds the lines of a ring. */
    MAX_WORKSPACE = 7 << 20, /* Per worker. */
    /* A column too tall for that may have this per tap: an FFT tile would be far more. */
    TALL_LINE_BYTES = 4096,
    MAX_BUNDLED_LINES = 2048, /* So many of the narrowest lines fit MAX_WORKSPACE. */
    LINE_FLOATS = CONVI_CACHE_LINE / sizeof(float),
    TASKS_PER_WORKER = 16 /* Evens out cores that are shared, or of different speeds. */
};

/* A row of interleaved pixels is a row of samples whose taps lie a pixel apart. */
static void fold_channels(convi_sweep *s)
{
    convi_problem *p = &s->problem;
    const ptrdiff_t reach = p->in.w + p->out.w + p->x.pad + convi_window_span(&p->x);
    if (!convi_is_interleaved(&p->in) || !convi_is_interleaved(&p->out) ||
        (p->epilogue.has_residual && !convi_is_interleaved(&p->epilogue.residual)) ||
        !convi_channels_alike(p) || reach > CONVI_MAX_EXTENT / p->in.c)
        return;

    s->reader.pixel = s->reader.step = p->in.c;
    convi_layout *layouts[] = {&p->in, &p->out, &p->epilogue.residual};
    for (int i = 0; i < CONVI_COUNT(layouts); i++) {
        layouts[i]->w *= s->reader.pixel;
        layouts[i]->w_stride = layouts[i]->c = 1;
        layouts[i]->c_stride = 0;
    }
    p->groups = 1;
}

static void split_into_phases(convi_sweep *s)
{
    const convi_axis *y = &s->problem.y, *x = &s->problem.x;
    const ptrdiff_t y_common = convi_gcd(y->stride, y->dilation);
    const ptrdiff_t x_common = convi_gcd(x->stride, x->dilation);
    s->row_phases = convi_min(y->dilation / y_common, s->problem.out.h);
    s->row_stride = y->stride / y_common;
    s->phases = convi_min(x->stride / x_common, x->taps);
    s->tap_stride = x->dilation / x_common * s->reader.pixel;
    s->halo = (x->taps - 1) / s->phases * s->tap_stride;
    s->overhang = s->halo + 2 * (s->reader.pixel - 1);
}

/* A carry takes seven instructions for each accumulator. */
static double carry_factor(const convi_sweep *s)
{
    return s->compensates ? 1 + 7.0 / CONVI_COMPENSATED_RUN : 1;
}

/* The time that a kernel would take, in multiply-adds of one lane. */
static double kernel_work(const convi_sweep *s, const convi_direct_kernel *k)
{
    const convi_problem *p = &s->problem;
    const double kh = (double)s->pass.kh, kw = (double)s->pass.kw;
    const double vectors = (double)k->columns / s->ctx->kernels->lanes;
    const double fmas = k->rows * k->filters * vectors * kh * kw;
    /* Two loads or two multiply-adds issue per cycle, and an unaligned load may count twice. */
    const double line_taps = (kh + k->rows - 1) * kw;
    const double loads = line_taps * vectors * 1.5 + k->rows * k->filters * kh * kw;
    const double loops = k->kw ? 0 : line_taps;
    const double block = (double)s->pass.channels * (fmax(fmas, loads) + loads / 8 + loops) + 40;

    const ptrdiff_t passes = convi_div_up(convi_div_up(p->out.h, s->row_phases), k->rows);
    return block * carry_factor(s) * s->ctx->kernels->lanes *
           (double)(p->out.n * s->row_phases * passes) *
           (double)convi_div_up(p->out.w, k->columns) *
           (double)(p->groups * convi_div_up(s->group_filters, k->filters));
}

static void choose_kernel(convi_sweep *s)
{
    double least = INFINITY;
    for (const convi_direct_kernel *k = s->ctx->kernels->direct; k->run; k++) {
        const bool fits = (k->kw == 0 || k->kw == s->pass.kw) &&
                          (k->run_compensated || !s->compensates) &&
                          (k->rows == 1 || (s->row_stride == 1 && s->pass.kh >= k->rows - 1));
        if (fits && kernel_work(s, k) < least) {
            least = kernel_work(s, k);
            s->kernel = k;
        }
    }
    assert(s->kernel && s->kernel->columns > 0); /* Each table has a kernel that fits anything. */
}

static bool channels_adjoin(const convi_layout *layout)
{
    return layout->c > 1 && convi_abs(layout->c_stride) < convi_abs(layout->w_stride);
}

static void bundle_groups(convi_sweep *s)
{
    const convi_problem *p = &s->problem;
    s->bundle = 1;
    if (channels_adjoin(&p->in) || channels_adjoin(&p->out))
        for (ptrdiff_t groups = 2; groups <= LINE_FLOATS; groups++)
            if (p->groups % groups == 0 && groups * s->pass.channels <= LINE_FLOATS &&
                groups * s->pass.channels * p->y.taps <= MAX_BUNDLED_LINES)
                s->bundle = groups;
    s->channels = s->bundle * s->pass.channels;
    s->filters = s->bundle * s->group_filters;
}

/* An odd number of cache lines, so that lines that are read together fall in different sets. */
static ptrdiff_t pitch_for(ptrdiff_t floats)
{
    return convi_round_up(floats, LINE_FLOATS) | LINE_FLOATS;
}

/* Appends an array to the workspace. A size past every limit only needs to stay past them. */
static ptrdiff_t reserve(convi_sweep_memory *memory, ptrdiff_t lines, ptrdiff_t count,
                         size_t item_bytes)
{
    const ptrdiff_t at = memory->size;
    const double bytes = fmin((double)lines * (double)count * (double)item_bytes,
                              (double)MAX_TAPS * TALL_LINE_BYTES);
    memory->size += convi_round_up((ptrdiff_t)bytes, CONVI_ALIGNMENT);
    return at;
}

static void lay_out_memory(convi_sweep *s, ptrdiff_t tile)
{
    /* Each segment begins on a cache line, and kernels read on to the end of their block. */
    const ptrdiff_t slack = CONVI_SWEEP_SEGMENTS * (s->block + LINE_FLOATS);
    const ptrdiff_t lines = convi_min(s->channels, MAX_WORKSPACE / s->depth + 1) * s->depth;
    s->tile = tile;
    s->phase_stride = pitch_for(tile + slack + CONVI_SWEEP_SEGMENTS * s->overhang);
    s->line_stride = pitch_for(s->phases * s->phase_stride);
    s->sums_stride = pitch_for(tile + slack);
    s->ring_stride = s->separable ? s->sums_stride : s->line_stride;

    convi_sweep_memory m = {0};
    m.ring = reserve(&m, lines / s->depth * s->ring_lines, s->ring_stride, sizeof(float));
    m.loaded = reserve(&m, s->separable, s->line_stride, sizeof(float));
    m.sums = reserve(&m, s->stores_directly ? 0 : s->kernel->rows * s->filters, s->sums_stride,
                     sizeof(float));
    m.lines = reserve(&m, lines, CONVI_SWEEP_SEGMENTS, sizeof(void *));
    m.ahead = reserve(&m, lines, 1, sizeof(void *));
    s->memory = m;
}

/*
 * Half of L2, which has a megabyte beside AVX-512. Memory likes long rows: tiles that fit L1 are a
 * fifth slower on Zen 3 and Zen 4.
 */
static double cached_bytes(const convi_kernels *kernels)
{
    return kernels->lanes >= 16 ? 512 << 10 : 256 << 10;
}

/* The widest tiles whose lines stay in the cache, and whose workspace is within the limits. */
static void choose_tile(convi_sweep *s)
{
    const convi_problem *p = &s->problem;
    const ptrdiff_t unit =
        s->kernel->columns / convi_gcd(s->kernel->columns, LINE_FLOATS) * LINE_FLOATS;
    const double lines =
        (double)s->channels * (double)s->ring_lines * (double)(s->separable ? 1 : s->phases) +
        (s->stores_directly ? 0 : (double)(s->kernel->rows * s->filters));
    const double cached = cached_bytes(s->ctx->kernels) / (lines * sizeof(float));
    const ptrdiff_t widest =
        convi_max(convi_max((ptrdiff_t)cached, 4 * unit), s->separable ? 0 : s->halo);
    const size_t limit = p->workspace_limit < MAX_WORKSPACE ? p->workspace_limit : MAX_WORKSPACE;

    assert(widest > 0);
    const ptrdiff_t tiles = convi_div_up(p->out.w, widest);
    assert(tiles > 0);
    ptrdiff_t tile = convi_round_up(convi_div_up(p->out.w, tiles), unit);
    for (;; tile = convi_round_up(tile / 2, unit)) {
        lay_out_memory(s, tile);
        if (tile == unit || (size_t)s->memory.size + CONVI_ALIGNMENT <= limit)
            break;
    }
    s->tiles = convi_div_up(p->out.w, s->tile);
}

/*
 * Whether the rows of a pass would crowd one set of the first-level cache. Copying them is then
 * faster: by 40% for 7x7 on rows of 5120 floats, on Zen 3.
 */
static bool rows_collide(const convi_sweep *s)
{
    enum { WAY_FLOATS = 4096 / sizeof(float), WAYS = 8 };
    const convi_layout *in = &s->problem.in;
    const ptrdiff_t planes = in->c_stride % WAY_FLOATS == 0 ? s->pass.channels : 1;
    return !s->separable && in->h_stride % WAY_FLOATS == 0 && planes * s->depth > WAYS;
}

/* Fills in all that does not depend on the threads or the values of the weights. */
static void design(convi_sweep *s, const conv_context *ctx, const convi_problem *problem,
                   bool separable)
{
    *s = (convi_sweep){.ctx = ctx,
                       .problem = *problem,
                       .reader = convi_input_reader(ctx->kernels, problem),
                       .separable = separable,
                       .compensates = separable ? !convi_separable_sums_suffice(problem)
                                                : !convi_plain_sum_suffices(problem)};
    const convi_problem *p = &s->problem;
    fold_channels(s);
    split_into_phases(s);
    s->pass.channels = p->in.c / p->groups;
    s->group_filters = p->out.c / p->groups;
    s->pass.kh = p->y.taps;
    s->pass.kw = separable ? 1 : p->x.taps;
    choose_kernel(s);
    bundle_groups(s);
    s->depth = p->y.taps + s->kernel->rows - 1;
    s->keeps_image = separable && p->y.taps > p->in.h;
    s->ring_lines = s->keeps_image ? p->in.h + 1 : s->depth;
    s->block = convi_max(s->kernel->columns, separable ? ctx->kernels->row->columns : 0);
    s->reads_in_place = convi_has_float_rows(&p->in) && p->x.stride == 1 && !rows_collide(s);
    s->stores_directly = (p->out.w_stride == 1 || p->out.w == 1) && !p->epilogue.has_residual;
    choose_tile(s);
}

bool convi_sweep_applies(const conv_context *ctx, const convi_problem *problem, bool separable,
                         const char **why)
{
    const double taps = separable ? (double)convi_max(problem->y.taps, problem->x.taps)
                                  : convi_filter_taps(problem);
    *why = "it adds at most 16384 taps in a row";
    if (taps > MAX_TAPS)
        return false;

    *why = "the rows that it keeps would not fit its workspace";
    if ((double)convi_window_span(&problem->x) * sizeof(float) > MAX_WORKSPACE)
        return false;
    convi_sweep s;
    design(&s, ctx, problem, separable);
    return s.memory.size < convi_max(MAX_WORKSPACE, separable ? s.pass.kh * TALL_LINE_BYTES : 0);
}

/* Past a picture's few channels, the samples of a row are moved nearly one at a time. */
static double scattered_work(const convi_sweep *s, const convi_layout *layout)
{
    return convi_abs(layout->w_stride) > CONVI_MAX_INTERLEAVE ? 2.5 * s->ctx->kernels->lanes : 0;
}

static double seconds(const convi_sweep *s)
{
    const convi_problem *p = &s->problem;
    const double rows = (double)(p->in.n * p->in.c) * (double)p->out.h *
                        (double)convi_min(s->row_stride, p->y.taps);
    const double loaded = rows * (double)s->phases * (double)(p->out.w + s->tiles * s->halo);
    const double filtered = s->separable ? rows * (double)p->out.w : 0;
    const double row_taps = (double)p->x.taps + 0.5 * fmin((double)p->x.taps, 8) + 4;
    const double work = kernel_work(s, s->kernel) + filtered * row_taps * carry_factor(s) +
                        (s->reads_in_place ? 0 : 3 * loaded) +
                        (s->stores_directly ? 0 : 8 * (double)convi_element_count(&p->out));
    const double scattered = scattered_work(s, &p->in) * loaded +
                             scattered_work(s, &p->out) * (double)convi_element_count(&p->out);
    /* On small maps, most of the time goes to starting rows and to their last, partial blocks. */
    const double ends =
        p->out.w % s->kernel->columns ? (double)(p->out.n * p->out.c * p->out.h) : 0;
    const double starts = 20e-9 * (rows * (double)s->tiles + ends);
    return starts + convi_cpu_seconds(s->ctx->kernels, work + scattered);
}

double convi_sweep_cost(const conv_context *ctx, const convi_problem *problem, bool separable)
{
    convi_sweep s;
    design(&s, ctx, problem, separable);
    return seconds(&s);
}

/*
 * Cuts the rows into bands, so that the workers get equal numbers of tasks. Each band loads its
 * first lines anew, which limits how many are worth having.
 */
static void share_out(convi_sweep *s)
{
    const convi_problem *p = &s->problem;
    const size_t each = (size_t)s->memory.size, limit = p->workspace_limit;
    s->workers = convi_workers_for(s->ctx, seconds(s), each,
                                   limit > CONVI_ALIGNMENT ? limit - CONVI_ALIGNMENT : 0);
    s->op.workspace_bytes = s->workers * each + CONVI_ALIGNMENT;

    const ptrdiff_t rows = convi_div_up(p->out.h, s->row_phases);
    const ptrdiff_t tasks = convi_sweep_tasks_per_band(s), enough = s->workers * TASKS_PER_WORKER;
    ptrdiff_t bands = 1;
    if (s->workers > 1 && tasks < enough) {
        const ptrdiff_t even = s->workers / convi_gcd(s->workers, tasks);
        const ptrdiff_t worthwhile = rows / ((s->separable ? 16 : 8) * s->depth);
        bands = convi_max(convi_min(enough / tasks, worthwhile) / even, 1) * even;
    }
    s->band = convi_round_up(convi_div_up(rows, bands), s->kernel->rows);
    s->bands = convi_div_up(rows, s->band);
}

static ptrdiff_t tap_offset(const convi_sweep *s, ptrdiff_t kx)
{
    return kx % s->phases * s->phase_stride + kx / s->phases * s->tap_stride;
}

static int longer_first(const void *a, const void *b)
{
    const convi_tap_chain *first = a, *second = b;
    if (first->length != second->length)
        return second->length - first->length;
    return first->offset < second->offset ? -1 : 1;
}

/*
 * Links the taps that lie `spacing` samples apart, and returns the number of chains. Without
 * `chains` it only counts them.
 */
static ptrdiff_t link_taps(const convi_sweep *s, int spacing, convi_tap_chain *chains)
{
    const ptrdiff_t taps = s->problem.x.taps;
    const int longest =
        spacing % s->ctx->kernels->lanes ? CONVI_MAX_SHIFTED_CHAIN : CONVI_MAX_CHAIN;
    const ptrdiff_t apart =
        spacing % s->tap_stride ? taps : convi_min(spacing / s->tap_stride * s->phases, taps);
    ptrdiff_t count = 0;
    for (ptrdiff_t first = 0; first < apart; first++) {
        ptrdiff_t left = convi_div_up(taps - first, apart), kx = first;
        for (ptrdiff_t pieces = convi_div_up(left, longest); pieces > 0; pieces--, count++) {
            convi_tap_chain chain = {.offset = tap_offset(s, kx), .length = (int)(left / pieces)};
            for (int i = 0; i < chain.length; i++, left--, kx += apart)
                chain.weights[i] = s->problem.row[kx] * s->row_scale;
            if (chains)
                chains[count] = chain;
        }
    }
    return count;
}

/* Takes the spacing with the least work, where an unaligned load counts as two shifts. */
static void chain_taps(convi_sweep *s, convi_tap_chain *chains)
{
    ptrdiff_t least = PTRDIFF_MAX;
    for (const convi_row_kernel *k = s->ctx->kernels->row; k->run; k++) {
        const ptrdiff_t loads = link_taps(s, k->spacing, NULL);
        const ptrdiff_t shifts =
            k->spacing % s->ctx->kernels->lanes ? s->problem.x.taps - loads : 0;
        if (2 * loads + shifts < least) {
            least = 2 * loads + shifts;
            s->row_kernel = k;
        }
    }
    s->row_filter =
        (convi_row_filter){chains, link_taps(s, s->row_kernel->spacing, chains), s->compensates};
    qsort(chains, s->row_filter.count, sizeof *chains, longer_first);
}

/* Filters that only fill up a block keep their weights of zero; their outputs are dropped. */
static void pack_weights(const convi_sweep *s, float *weights, float *bias)
{
    const convi_problem *p = &s->problem;
    const ptrdiff_t group_filters = s->group_filters, block_filters = s->kernel->filters;
    for (ptrdiff_t k = 0; k < p->out.c; k++) {
        const ptrdiff_t f = k % group_filters;
        const ptrdiff_t block = k / group_filters * s->group_blocks + f / block_filters;
        float *to = weights + block * s->block_weights + f % block_filters;
        bias[block * block_filters + f % block_filters] = p->epilogue.bias[k];
        for (ptrdiff_t c = 0; c < s->pass.channels; c++)
            for (ptrdiff_t y = 0; y < s->pass.kh; y++)
                for (ptrdiff_t x = 0; x < s->pass.kw; x++, to += block_filters)
                    *to = s->separable ? p->column[y] / s->row_scale : convi_weight(p, k, c, y, x);
    }
}

static void scale_weights(convi_sweep *s, ptrdiff_t count, float *scaled)
{
    s->scale = convi_filter_scale(&s->problem);
    s->scaled_weights = s->scale < 1 ? scaled : NULL;
    for (ptrdiff_t i = 0; i < count; i++)
        scaled[i] = s->pass.weights[i] * s->scale;
}

static double magnitude(const float *values, ptrdiff_t count)
{
    double sum = 0;
    for (ptrdiff_t i = 0; i < count; i++)
        sum += fabsf(values[i]);
    return sum;
}

static bool block_rows_alias(const convi_sweep *s)
{
    const ptrdiff_t filters = convi_min(s->kernel->filters, s->group_filters);
    const uintptr_t row = s->out_row_bytes, filter = s->out_filter_bytes;
    for (ptrdiff_t i = 1; i < s->kernel->rows * filters; i++)
        if (convi_streams_alias(convi_cpu_tuning(), i / filters * row + i % filters * filter))
            return true;
    return false;
}

/*
 * Streaming stores pay only where every row of a block fills whole cache lines. Rows that alias do
 * no harm in a separable filter, which reads no memory while it stores.
 */
static bool should_stream(const convi_sweep *s)
{
    const convi_layout *out = &s->problem.out;
    const bool stalls = !s->separable && block_rows_alias(s);
    return out->type == CONV_F32 && s->kernel->columns % LINE_FLOATS == 0 &&
           out->h_stride % LINE_FLOATS == 0 &&
           (s->filters == 1 || out->c_stride % LINE_FLOATS == 0) &&
           convi_packed_bytes(out) >= convi_cpu_tuning()->min_streamed_bytes && !stalls;
}

/* A clamp costs as much as two taps, so it guards the conversion only where sums can be huge. */
static void set_up_stores(convi_sweep *s)
{
    const convi_problem *p = &s->problem;
    convi_direct_pass *pass = &s->pass;
    if (!s->stores_directly) {
        pass->type = CONV_F32;
        s->out_filter_bytes = s->sums_stride * (ptrdiff_t)sizeof(float);
        s->out_row_bytes = s->filters * s->out_filter_bytes;
        return;
    }
    s->out_filter_bytes = convi_byte_offset(&p->out, 0, 1, 0, 0);
    s->out_row_bytes = convi_byte_offset(&p->out, 0, 0, convi_min(s->row_phases, p->out.h - 1), 0);
    pass->type = p->out.type;
    pass->stream = should_stream(s);
    pass->clamp = convi_has_activation(p);
    pass->low = p->epilogue.activation.min;
    pass->high = p->epilogue.activation.max;
    if (p->out.type == CONV_F32)
        return;

    const double gain = magnitude(pass->weights, p->groups * s->group_blocks * s->block_weights) *
                        (s->separable ? magnitude(p->row, p->x.taps) : 1);
    const double sample = p->in.type == CONV_F32 ? INFINITY : UINT16_MAX + fabsf(p->border_value);
    pass->clamp |= !(gain * sample + magnitude(p->epilogue.bias, p->out.c) < 0x1p30);
    pass->high = fminf(pass->high, UINT16_MAX);
}

/* Prefetching pays for an input that is not in the cache, and whose rows are read densely. */
static ptrdiff_t prefetch_stride(const convi_problem *p)
{
    const double step = (double)convi_byte_offset(&p->in, 0, 0, 0, 1) * (double)p->x.stride;
    return step > 0 && step <= CONVI_CACHE_LINE && convi_packed_bytes(&p->in) > 1 << 20
               ? (ptrdiff_t)step
               : 0;
}

static void destroy(convi_op *op)
{
    convi_sweep *s = (convi_sweep *)op;
    convi_free(s->ctx, s->pass.weights);
    convi_free(s->ctx, s->pass.taps);
    convi_free(s->ctx, s->row_filter.chains);
    convi_free(s->ctx, s);
}

conv_status convi_sweep_prepare(const conv_context *ctx, const convi_problem *problem,
                                bool separable, convi_op **op)
{
    convi_sweep *s = convi_allocate(ctx, 1, sizeof *s);
    if (!s)
        return CONV_ERR_MEMORY;
    design(s, ctx, problem, separable);
    s->op = (convi_op){.run = convi_sweep_run, .destroy = destroy};
    share_out(s);

    const convi_problem *p = &s->problem;
    s->group_blocks = convi_div_up(s->group_filters, s->kernel->filters);
    s->block_weights = s->pass.channels * s->pass.kh * s->pass.kw * s->kernel->filters;
    const ptrdiff_t blocks = p->groups * s->group_blocks;
    float *weights = convi_allocate_zeroed(
        ctx, blocks, (2 * s->block_weights + s->kernel->filters) * sizeof(float));
    ptrdiff_t *taps = convi_allocate(ctx, s->pass.kw, sizeof *taps);
    convi_tap_chain *chains = convi_allocate(ctx, separable ? p->x.taps : 0, sizeof *chains);
    s->pass.weights = weights;
    s->pass.taps = taps;
    s->row_filter.chains = chains;
    if (!weights || !taps || !chains) {
        destroy(&s->op);
        return CONV_ERR_MEMORY;
    }

    float *bias = weights + blocks * s->block_weights;
    s->pass.bias = magnitude(p->epilogue.bias, p->out.c) > 0 ? bias : NULL;
    s->row_scale = separable ? convi_overflow_scale(p, p->row, p->x.taps) : 1;
    pack_weights(s, weights, bias);
    scale_weights(s, blocks * s->block_weights, bias + blocks * s->kernel->filters);
    for (ptrdiff_t kx = 0; kx < s->pass.kw; kx++)
        taps[kx] = tap_offset(s, kx) * (ptrdiff_t)sizeof(float);
    if (separable)
        chain_taps(s, chains);
    set_up_stores(s);
    s->prefetch_stride = prefetch_stride(p);
    *op = &s->op;
    return CONV_OK;
}
