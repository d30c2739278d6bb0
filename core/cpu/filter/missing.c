/*
 * Runs backend/missing.h tile by tile, so that the values and the weights stay in the cache. Tiles
 * do not depend on the number of threads. A tile filters its weights only if some output needs
 * them. Wide, smooth kernels need no tiles, and go to smooth.h.
 */
#include "backend/missing.h"

#include "backend/context.h"
#include "base/arith.h"
#include "base/border.h"
#include "cpu/cpu.h"
#include "cpu/filter/smooth.h"
#include "cpu/rows.h"

#include <stdatomic.h>

/*
 * Long rows matter more than the L2 cache: on Zen 5, a Gaussian of 17 taps takes a fifth less time
 * in tiles of 2048 x 128 samples than in tiles of 256 x 128.
 */
enum {
    ROW_SAMPLES = 2048,
    MIN_TILE_SAMPLES = 8 << 10,
    MIN_ROWS = 8,
    /* A side is this many times its halo, up to LONG_SIDE pixels, and from there on twice. */
    SIDE_TO_HALO = 8,
    VOLUME_SIDE_TO_HALO = 3, /* Along z and y, where longer sides would take too much memory. */
    LONG_SIDE = 512,
    LARGE_SPLIT_BYTES = 24 << 20, /* Beyond this, memory matters more than speed. */
    MAX_BINNED_ROWS = 8,          /* Their plain sum adds little to the rounding error. */
    GAP_ROWS = 16,
    MAX_GAP_ROW = 2 * ROW_SAMPLES,
    MAX_OFFSET_TAPS = 255, /* Their sum with the offsets is below 2^24, and so is exact. */
    MAX_INTERLEAVED = 64   /* Channels. */
};

/* Threads that share a shorter tile lose more by passing its rows between their caches. */
static const double MIN_SHARED_SECONDS = 300e-6;

typedef struct missing_op {
    convi_op op;
    const conv_context *ctx;
    /* For the work within a tile. It has several threads only if the tiles are few. */
    conv_context tile_ctx;
    convi_missing_job job;
    convi_row_reader reader;
    convi_missing_filter *filters;
    convi_op *ordinary;
    ptrdiff_t groups, tiles_deep, tiles_down, tiles_across, tile_count;
    ptrdiff_t worker_bytes;
    int workers, row_workers;
    real offset;         /* As in convi_missing_row. */
    bool rescales_edges; /* An average by alpha counts its padding, and corrects that. */
    bool streams;        /* The output is written with non-temporal stores. */
} missing_op;

typedef struct missing_run {
    const missing_op *self;
    const convi_operands *operands;
} missing_run;

typedef struct tile {
    const missing_op *self;
    const convi_operands *operands;
    ptrdiff_t n, c, z, y, x; /* Its first output. */
    /* The input slice that is being split: its offset in bytes, and whether it has no samples. */
    ptrdiff_t slice_offset;
    bool is_constant, is_absent;
    uintptr_t next_input; /* Where the worker's next tile is likely to begin reading. */
    real *split, *filtered;
    atomic_bool *needs_weights;
    atomic_bool *has_transparent; /* Among its inputs, and later among its outputs. */
} tile;

static void set_flag(atomic_bool *flag, bool condition)
{
    if (condition && !atomic_load_explicit(flag, memory_order_relaxed))
        atomic_store_explicit(flag, true, memory_order_relaxed);
}

/* A row of whole pixels if the layout is interleaved, and else of channel `c`. */
static convi_missing_row row_of(const convi_layout *l, real *values, ptrdiff_t c, ptrdiff_t y,
                                ptrdiff_t pixels)
{
    values += c * l->c_stride + y * l->h_stride;
    return (convi_missing_row){values, values + convi_missing_weights_at(l), pixels * l->w_stride,
                               l->w_stride, l->w_stride > 1 ? 0 : (l->c - 1 - c) * l->c_stride};
}

static void clear_absent(const convi_missing_rule *rule, const convi_missing_row *row,
                         ptrdiff_t begin, ptrdiff_t end)
{
    for (ptrdiff_t i = begin * row->pixel; i < end * row->pixel; i++) {
        row->values[i] = rule->fill;
        if (convi_missing_has_weights(rule->method))
            row->weights[i] = 0;
    }
}

/* Whether split() can read the input's rows itself. Planar alpha has to be loaded beforehand. */
static bool has_packed_rows(const convi_missing_job *job)
{
    const ptrdiff_t pixel = job->split.w_stride;
    return job->in.w_stride == pixel && convi_is_vector_type(job->in.type) &&
           (pixel > 1 || job->rule.method != CONVI_MISSING_ALPHA);
}

/* Stages what split() cannot read in place of the `binned_rows` input rows from `y` on. */
static convi_sample_row load_rows(const tile *t, ptrdiff_t c, ptrdiff_t y, ptrdiff_t x,
                                  const convi_missing_row *row)
{
    const convi_missing_job *job = &t->self->job;
    const convi_layout *in = &job->in;
    const ptrdiff_t pixel = row->pixel, rows = job->binned_rows;
    const ptrdiff_t source =
        y + rows > in->h && rows > 1 ? -1 : convi_border_index(job->border, y, in->h);
    const ptrdiff_t pixels = convi_round_up(job->split.w, CONVI_MISSING_ROW_PIXELS);
    const ptrdiff_t stride_bytes = convi_byte_offset(in, 0, 0, 1, 0);
    char *from = source < 0 || t->is_constant
                     ? NULL
                     : convi_pointer(t->operands->in) + t->slice_offset +
                           convi_byte_offset(in, t->n, t->c + c, source, 0);
    ptrdiff_t begin = convi_round_up(convi_max(-x, 0), CONVI_MISSING_ROW_PIXELS);
    ptrdiff_t end = convi_clamp(in->w - x, 0, pixels) & -CONVI_MISSING_ROW_PIXELS;
    if (!from || begin >= end || !has_packed_rows(job))
        begin = end = 0;
    real *staged = row->values + (rows > 1 ? row->count : 0);
    for (ptrdiff_t r = 0; r < rows; r++) {
        const char *line = from ? from + r * stride_bytes : NULL;
        real *to = staged + r * row->count;
        if (begin > 0)
            convi_read_row(&t->self->reader, line, x, 1, begin, to);
        if (end < pixels)
            convi_read_row(&t->self->reader, line, x + end, 1, pixels - end, to + end * pixel);
    }
    return (convi_sample_row){staged,
                              in->type,
                              end > 0 ? from + convi_byte_offset(in, 0, 0, 0, x + begin) : NULL,
                              begin * pixel,
                              end * pixel,
                              rows,
                              stride_bytes};
}

/* Fills whole vectors with samples, so that what the workspace held before has no effect. */
static void split_row(const tile *t, ptrdiff_t index)
{
    const convi_missing_job *job = &t->self->job;
    const convi_layout *l = &job->split;
    const ptrdiff_t y = t->y * job->y.axis.stride - job->y.axis.pad + index * job->binned_rows;
    const ptrdiff_t x = t->x * job->x.axis.stride - job->x.axis.pad;
    const ptrdiff_t pixels = convi_round_up(l->w, CONVI_MISSING_ROW_PIXELS);
    const ptrdiff_t planes = l->w_stride > 1 ? 1 : l->c;
    const bool counts = !t->is_absent && y >= job->y.counted_begin && y < job->y.counted_end;
    const ptrdiff_t begin = counts ? convi_clamp(job->x.counted_begin - x, 0, l->w) : l->w;
    const ptrdiff_t end = convi_clamp(job->x.counted_end - x, begin, l->w);
    const bool has_alpha = job->rule.method == CONVI_MISSING_ALPHA;
    set_flag(t->needs_weights, (begin > 0 || end < l->w) && !t->self->rescales_edges);
    /* The last plane is loaded first, since the others may need its alpha. */
    const convi_missing_row last = row_of(l, t->split, planes - 1, index, pixels);
    const convi_sample_row last_input = load_rows(t, planes - 1, y, x, &last);
    for (ptrdiff_t c = 0; c < planes; c++) {
        convi_missing_row row = row_of(l, t->split, c, index, pixels);
        row.offset = t->self->offset;
        const convi_sample_row input =
            c < planes - 1 ? load_rows(t, c, y, x, &row) : (convi_sample_row){0};
        set_flag(has_alpha ? t->has_transparent : t->needs_weights,
                 convi_real_kernels(t->self->ctx->kernels)
                     ->missing->split(&job->rule, &row, c < planes - 1 ? &input : &last_input));
        clear_absent(&job->rule, &row, 0, begin);
        clear_absent(&job->rule, &row, end, l->w);
    }
}

/* With alpha, the weights are the plain colours, which only fully transparent outputs take. */
static void find_transparent_outputs(const tile *t, ptrdiff_t y)
{
    const missing_op *self = t->self;
    const convi_layout *l = &self->job.filtered;
    const convi_missing_row row = row_of(l, t->filtered, l->w_stride > 1 ? 0 : l->c - 1, y,
                                         convi_min(l->w, self->job.out.w - t->x));
    set_flag(t->needs_weights,
             !*t->needs_weights &&
                 convi_real_kernels(self->ctx->kernels)
                     ->missing->has_transparent(&self->job.rule, &row,
                                                self->job.rule.min_weight * self->filters->sum));
}

/* The anchors of a row of outputs. With a stride they are packed into `spare`. */
static const real *find_anchors(const tile *t, ptrdiff_t c, ptrdiff_t y, ptrdiff_t first,
                                ptrdiff_t pixels, real *spare)
{
    const convi_missing_job *job = &t->self->job;
    const ptrdiff_t stride = job->x.axis.stride, pixel = job->split.w_stride;
    /* If the number of channels changes, the first channel of the filter's group decides. */
    const ptrdiff_t groups = t->self->groups;
    c = job->in.c == job->out.c ? c : c / (job->out.c / groups) * (job->in.c / groups);
    const convi_missing_row row =
        row_of(&job->split, t->split, c, y * job->y.axis.stride + job->missing.anchor_y, 0);
    const bool has_weights = job->rule.method == CONVI_MISSING_MEAN && t->self->offset == 0;
    const real *anchors =
        (has_weights ? row.weights : row.values) + (first * stride + job->missing.anchor_x) * pixel;
    if (stride == 1)
        return anchors;
    const convi_row_reader reader = {convi_real_kernels(t->self->ctx->kernels)->line, REAL_TYPE,
                                     job->split.w, pixel, pixel};
    convi_read_row(&reader, (const char *)anchors, 0, stride, pixels, spare);
    return spare;
}

/* Divides pixel `x` of a row by the share of its window that counts. Returns false if that is 1. */
static bool rescale(const tile *t, const convi_missing_row *row, ptrdiff_t y, ptrdiff_t x)
{
    const convi_missing_job *job = &t->self->job;
    const real taps = (real)job->y.axis.taps * (real)job->x.axis.taps;
    const real count =
        (real)convi_pool_count(&job->y, t->y + y) * (real)convi_pool_count(&job->x, t->x + x);
    for (ptrdiff_t c = 0; count < taps && c < row->pixel; c++)
        row->values[x * row->pixel + c] *= taps / count;
    return count < taps;
}

/* Merges and stores `pixels` outputs of a row, from column `x` of the tile on. */
static void merge_pixels(const tile *t, ptrdiff_t c, ptrdiff_t y, ptrdiff_t x, ptrdiff_t pixels,
                         const real *anchors)
{
    const convi_missing_job *job = &t->self->job;
    const convi_kernels *kernels = convi_real_kernels(t->self->ctx->kernels);
    const convi_layout *out = &job->out;
    const ptrdiff_t pixel = job->filtered.w_stride;
    convi_missing_row row = row_of(&job->filtered, t->filtered + x * pixel, c, y, pixels);
    if (!*t->needs_weights || !convi_missing_has_weights(job->rule.method))
        row.weights = NULL;
    row.offset = t->self->offset;
    ptrdiff_t left = 0, right = t->self->rescales_edges && !row.weights ? pixels : 0;
    while (left < right && rescale(t, &row, y, left))
        left++;
    while (left < right && rescale(t, &row, y, right - 1))
        right--;
    char *to = convi_pointer(t->operands->out) + convi_slice_offset(out, t->z) +
               convi_byte_offset(out, t->n, t->c + c, t->y + y, t->x + x);
    const ptrdiff_t end = out->w_stride == pixel && convi_is_vector_type(out->type)
                              ? row.count & -CONVI_MISSING_ROW_PIXELS
                              : 0;
    const bool streams = t->self->streams && (uintptr_t)to % CONVI_CACHE_LINE == 0;
    /* Non-temporal stores need no prefetch, so the next tile's input gets it. */
    const uintptr_t prefetched = streams
                                     ? t->next_input + y * convi_byte_offset(&job->in, 0, 0, 1, 0)
                                     : (uintptr_t)to + CONVI_MISSING_PREFETCH_BYTES;
    kernels->missing->merge(&job->rule, &row, anchors, t->self->filters[t->c + c],
                            &(convi_sample_row){row.values, out->type, to, 0, end,
                                                .streams = streams, .prefetched = prefetched});
    if (end < row.count)
        kernels->line->store(row.values + end, row.count - end, out->type,
                             to + end * convi_element_bytes(out), pixel > 1 ? 1 : out->w_stride);
}

static void merge_row(const tile *t, ptrdiff_t y)
{
    enum { CHUNK = CONVI_MISSING_ROW_PIXELS * MAX_INTERLEAVED };
    const convi_missing_job *job = &t->self->job;
    const convi_layout *l = &job->filtered;
    const ptrdiff_t pixels = convi_min(l->w, job->out.w - t->x), rows = l->w_stride > 1 ? 1 : l->c;
    const bool has_anchors = job->missing.has_anchor && *t->needs_weights;
    const ptrdiff_t chunk = has_anchors && job->x.axis.stride > 1
                                ? MAX_INTERLEAVED / l->w_stride * CONVI_MISSING_ROW_PIXELS
                                : pixels;
    real spare[CHUNK];
    for (ptrdiff_t c = 0; c < rows; c++)
        for (ptrdiff_t x = 0; x < pixels; x += chunk) {
            const ptrdiff_t count = convi_min(chunk, pixels - x);
            merge_pixels(t, c, y, x, count,
                         has_anchors ? find_anchors(t, c, y, x, count, spare) : NULL);
        }
}

typedef struct row_pass {
    const tile *t;
    void (*process)(const tile *t, ptrdiff_t row);
    ptrdiff_t rows;
} row_pass;

/* A volume's tile, narrowed to one slice of its input or of its output. */
static tile slice_of(const tile *t, bool is_input, ptrdiff_t index)
{
    const convi_missing_job *job = &t->self->job;
    const convi_pool_axis *axis = &job->z;
    tile slice = *t;
    if (!is_input) {
        slice.z += index;
        slice.filtered += index * job->filtered.d_stride;
        slice.split += (index * axis->axis.stride + job->missing.anchor_z) * job->split.d_stride;
        return slice;
    }
    const ptrdiff_t z = t->z * axis->axis.stride - axis->axis.pad + index;
    const ptrdiff_t source = convi_border_index(job->border, z, axis->size);
    slice.split += index * job->split.d_stride;
    slice.slice_offset = convi_slice_offset(&job->in, source);
    slice.is_constant = source < 0;
    slice.is_absent = z < axis->counted_begin || z >= axis->counted_end;
    return slice;
}

static void run_band(const void *argument, ptrdiff_t band, int worker)
{
    const row_pass *pass = argument;
    const ptrdiff_t rows = convi_div_up(pass->rows, pass->t->self->row_workers);
    (void)worker;
    const convi_missing_job *job = &pass->t->self->job;
    const bool is_input = pass->process == split_row;
    const ptrdiff_t slices =
        is_input ? job->split.d : convi_min(job->filtered.d, job->out.d - pass->t->z);
    for (ptrdiff_t z = 0; z < convi_max(slices, 1); z++) {
        const tile slice = slices > 0 ? slice_of(pass->t, is_input, z) : *pass->t;
        for (ptrdiff_t y = band * rows; y < convi_min((band + 1) * rows, pass->rows); y++)
            pass->process(&slice, y);
    }
    if (pass->t->self->streams && pass->process == merge_row)
        pass->t->self->ctx->kernels->fence();
}

/* Each thread takes adjacent rows, as it does when it filters them. */
static void run_rows(row_pass pass)
{
    const missing_op *self = pass.t->self;
    convi_parallel_for(&self->tile_ctx, self->row_workers, self->row_workers, run_band, &pass);
}

static tile tile_at(const missing_run *run, ptrdiff_t index)
{
    const missing_op *self = run->self;
    tile t = {self, run->operands};
    t.x = convi_take_index(&index, self->tiles_across) * self->job.filtered.w;
    t.y = convi_take_index(&index, self->tiles_down) * self->job.filtered.h;
    t.z = convi_take_index(&index, self->tiles_deep) * self->job.filtered.d;
    t.c = convi_take_index(&index, self->job.in.c / self->job.split.c);
    t.n = index;
    return t;
}

static void run_tile(const void *argument, ptrdiff_t index, int worker)
{
    const missing_run *run = argument;
    const missing_op *self = run->self;
    const convi_missing_job *job = &self->job;
    char *split = convi_aligned_workspace(run->operands) + worker * self->worker_bytes;
    char *filtered = split + convi_missing_bytes(job, &job->split);
    atomic_bool needs_weights = false, has_transparent = false;
    tile t = tile_at(run, index);
    const tile next = tile_at(run, convi_min(index + self->workers, self->tile_count - 1));
    t.next_input = (uintptr_t)convi_pointer(run->operands->in) +
                   convi_byte_offset(&job->in, next.n, next.c, next.y * job->y.axis.stride,
                                     next.x * job->x.axis.stride);
    t.split = (real *)split;
    t.filtered = (real *)filtered;
    t.needs_weights = &needs_weights;
    t.has_transparent = &has_transparent;

    run_rows((row_pass){&t, split_row, job->split.h});
    convi_operands operands = {.in = {split},
                               .out = {filtered},
                               .workspace = {filtered, convi_missing_bytes(job, &job->filtered)}};
    /* The mask spares an FFT the f64 pass that the windows of zeros within a hole would need. */
    if (needs_weights && job->rule.method == CONVI_MISSING_MEAN && job->missing.has_anchor &&
        job->in.c == job->out.c && job->y.axis.stride == 1 && job->x.axis.stride == 1)
        operands.mask = find_anchors(&t, 0, 0, 0, 0, NULL);
    const ptrdiff_t rows = convi_min(job->filtered.h, job->out.h - t.y);
    (void)self->ordinary->run(self->ordinary, &operands); /* No run on the CPU can fail. */
    if (has_transparent)
        run_rows((row_pass){&t, find_transparent_outputs, rows});
    if (needs_weights && convi_missing_has_weights(job->rule.method) && self->offset == 0) {
        operands.in.base = t.split + convi_missing_weights_at(&job->split);
        operands.out.base = t.filtered + convi_missing_weights_at(&job->filtered);
        (void)self->ordinary->run(self->ordinary, &operands);
    }
    run_rows((row_pass){&t, merge_row, rows});
}

static conv_status run(const convi_op *op, const convi_operands *operands)
{
    const missing_run argument = {(const missing_op *)op, operands};
    const missing_op *self = argument.self;
    convi_parallel_for(self->ctx, self->workers, self->tile_count, run_tile, &argument);
    return CONV_OK;
}

static void destroy(convi_op *op)
{
    missing_op *self = (missing_op *)op;
    convi_op_destroy(self->ordinary);
    convi_free(self->ctx, self->filters);
    convi_free(self->ctx, self);
}

/* The outputs along one side of equal tiles, each of which reads about `inputs` pixels or more. */
static ptrdiff_t choose_side(const convi_axis *a, ptrdiff_t outputs, ptrdiff_t inputs, int halos)
{
    const ptrdiff_t halo = convi_max(convi_window_span(a) - a->stride, 0);
    const ptrdiff_t side = convi_max(convi_min(halos * halo, LONG_SIDE), 2 * halo);
    const ptrdiff_t wanted = convi_div_up(convi_max(side, inputs), a->stride);
    return convi_div_up(outputs, convi_max((outputs + wanted / 2) / wanted, 1));
}

/* For reals it is a power of two, so that no mean of finite samples can round to infinity. */
static ptrdiff_t choose_binned_rows(const convi_problem *p)
{
    const bool is_inside = p->y.pad == 0 && (p->out.h - 1) * p->y.stride + p->y.taps <= p->in.h;
    if (p->kind != CONVI_POOLING || convi_is_max_pooling(p) || p->y.dilation > 1 || !is_inside ||
        p->in.d > 0)
        return 1;
    ptrdiff_t rows = MAX_BINNED_ROWS;
    while (p->y.taps % rows != 0 || p->y.stride % rows != 0)
        rows = convi_is_integer(p->in.type) ? rows - 1 : rows / 2;
    /* A single channel has a 2x2 microkernel, which saves more. */
    return rows == 2 && !convi_is_interleaved(&p->in) && convi_is_integer(p->in.type) ? 1 : rows;
}

static convi_missing_tile choose_tile(const conv_context *ctx, const convi_problem *p)
{
    const bool alike = p->kind == CONVI_POOLING || convi_channels_alike(p);
    const bool has_alpha = p->missing.method == CONVI_MISSING_ALPHA;
    convi_missing_tile t = {.images = 1, .binned_rows = choose_binned_rows(p)};
    t.is_interleaved = alike && convi_is_interleaved(&p->in) && convi_is_interleaved(&p->out) &&
                       (has_alpha ? convi_real_kernels(ctx->kernels)->lanes % p->in.c == 0
                                  : p->in.c <= MAX_INTERLEAVED);
    t.channels = alike && !has_alpha && !t.is_interleaved ? 1 : p->in.c;

    t.columns = choose_side(&p->x, p->out.w, convi_div_up(ROW_SAMPLES, t.channels), SIDE_TO_HALO);
    if (t.columns > CONVI_MISSING_ROW_PIXELS)
        t.columns = convi_min(convi_round_up(t.columns, CONVI_MISSING_ROW_PIXELS), p->out.w);
    const ptrdiff_t rows = MIN_TILE_SAMPLES / t.channels / t.columns / p->x.stride;
    t.rows = choose_side(&p->y, p->out.h, convi_max(rows, MIN_ROWS) * t.binned_rows,
                         p->in.d > 0 ? VOLUME_SIDE_TO_HALO : SIDE_TO_HALO);
    if (p->in.d > 0)
        t.slices =
            choose_side(&p->z, p->out.d, convi_max(rows / t.rows, MIN_ROWS), VOLUME_SIDE_TO_HALO);
    return t;
}

/* Averages of integers can mostly do without pooling the weights. */
static void avoid_weights(missing_op *self)
{
    const convi_missing_job *job = &self->job;
    const real taps = (real)job->y.axis.taps * (real)job->x.axis.taps;
    self->rescales_edges = job->rule.method == CONVI_MISSING_ALPHA && job->split.w_stride > 1;
    if (job->rule.method != CONVI_MISSING_MEAN || job->in.type != CONV_U8 ||
        !convi_is_integer(job->out.type) || taps > MAX_OFFSET_TAPS)
        return;
    self->offset = CONVI_MISSING_COUNT_UNIT * taps - 128;
    for (ptrdiff_t k = 0; k < job->out.c; k++)
        self->filters[k] = (convi_missing_filter){taps, -self->offset};
}

/* The halos of tiles make them slow and large for a wide window. `seconds` is their time. */
static conv_status try_smooth(const missing_op *self, const convi_problem *p,
                              const convi_problem *ordinary, const char *algorithm, double seconds,
                              convi_op **op)
{
#if REAL_IS_F64
    (void)self, (void)p, (void)ordinary, (void)algorithm, (void)seconds, (void)op;
    return CONV_ERR_UNSUPPORTED;
#else
    if (p->kind != CONVI_CONVOLUTION || p->in.d > 0 ||
        (algorithm && strcmp(algorithm, convi_cpu_smooth.name) != 0))
        return CONV_ERR_UNSUPPORTED;
    convi_problem whole = *p;
    whole.is_forced = algorithm != NULL;
    const bool is_large = convi_missing_bytes(&self->job, &self->job.split) > LARGE_SPLIT_BYTES;
    return convi_cpu_smooth_missing(self->ctx, &whole, &self->job.rule, ordinary,
                                    algorithm || is_large ? INFINITY : seconds, op);
#endif
}

/* `*op` becomes either `self` or an operation that does without it. */
static conv_status prepare(missing_op *self, const convi_problem *p, const char *algorithm,
                           convi_op **op)
{
    const conv_context *ctx = self->ctx;
    const convi_missing_job *job = &self->job;
    convi_problem ordinary;
    conv_status status = convi_missing_lower(p, choose_tile(ctx, p), &self->job, &ordinary);
    if (status != CONV_OK)
        return status;
    self->reader = convi_input_reader(convi_real_kernels(ctx->kernels), p);
    self->reader.pixel = job->split.w_stride;
    self->groups = p->groups;
    self->tiles_down = convi_div_up(p->out.h, job->filtered.h);
    self->tiles_across = convi_div_up(p->out.w, job->filtered.w);
    self->tiles_deep = convi_div_up(convi_slices(&p->out), convi_slices(&job->filtered));
    self->tile_count = p->in.n * (p->in.c / job->split.c) * self->tiles_deep * self->tiles_down *
                       self->tiles_across;

    const ptrdiff_t bytes =
        convi_missing_bytes(job, &job->split) + convi_missing_bytes(job, &job->filtered);
    const double moving = (double)bytes / CONVI_CPU_BYTES_PER_SECOND;
    const double seconds = moving + (p->in.d > 0 ? moving : convi_min_cost(ctx, &ordinary));
    status = try_smooth(self, p, &ordinary, algorithm, seconds * (double)self->tile_count, op);
    if (status != CONV_ERR_UNSUPPORTED)
        return status;
    const bool tiles_in_parallel = self->tile_count >= 2 * (ptrdiff_t)ctx->threads ||
                                   self->tile_count == ctx->threads || seconds < MIN_SHARED_SECONDS;
    self->tile_ctx.threads = tiles_in_parallel ? 1 : ctx->threads;
    status = convi_missing_prepare(&self->tile_ctx, job, &ordinary, algorithm, &self->ordinary);
    if (status != CONV_OK)
        return status;

    self->worker_bytes =
        bytes + convi_round_up((ptrdiff_t)self->ordinary->workspace_bytes, CONVI_ALIGNMENT);
    /* Kernels prefetch some rows past their input, which must not reach the next thread's tile. */
    const ptrdiff_t gap =
        convi_min(job->split.h_stride, MAX_GAP_ROW) * GAP_ROWS * (ptrdiff_t)sizeof(real);
    if (ctx->threads > 1 && (size_t)(self->worker_bytes + gap) < p->workspace_limit / 2)
        self->worker_bytes += gap;
    self->row_workers = convi_workers_for(&self->tile_ctx, moving / 4, 0, 0);
    self->workers = tiles_in_parallel ? convi_workers_for(ctx, seconds * (double)self->tile_count,
                                                          (size_t)self->worker_bytes,
                                                          p->workspace_limit - CONVI_ALIGNMENT)
                                      : 1;
    self->op.workspace_bytes = (size_t)self->workers * (size_t)self->worker_bytes + CONVI_ALIGNMENT;
    self->streams = p->out.type == REAL_TYPE &&
                    convi_packed_bytes(&p->out) >= convi_cpu_tuning()->min_streamed_bytes;
    self->op.algorithm = self->ordinary->algorithm;
    self->filters = convi_missing_filters(ctx, p);
    if (!self->filters)
        return CONV_ERR_MEMORY;
    if (p->kind == CONVI_POOLING && convi_is_integer(p->in.type) && p->in.d == 0)
        avoid_weights(self);
    *op = &self->op;
    return CONV_OK;
}

conv_status REAL_NAME(convi_cpu_missing)(const conv_context *ctx, const convi_problem *problem,
                                         const char *algorithm, convi_op **op)
{
    if (!algorithm && problem->missing.method == CONVI_MISSING_MAXIMUM &&
        !problem->pooling.has_border && convi_is_integer(problem->in.type)) {
        const convi_problem rank = convi_pooling_as_rank(problem);
        const conv_status tried = convi_op_create(ctx, &rank, convi_cpu_rank_extremum.name, op);
        if (tried == CONV_OK)
            (*op)->algorithm = convi_cpu_pool_extremum.name;
        if (tried != CONV_ERR_UNSUPPORTED)
            return tried;
    }
    missing_op *self = convi_allocate(ctx, 1, sizeof *self);
    if (!self)
        return CONV_ERR_MEMORY;
    *self = (missing_op){.op = {.run = run, .destroy = destroy}, .ctx = ctx, .tile_ctx = *ctx};
    const conv_status status = prepare(self, problem, algorithm, op);
    if (status != CONV_OK || *op != &self->op)
        destroy(&self->op);
    return status;
}
