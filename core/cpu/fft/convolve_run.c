/*
 * Runs the tiles. A sample that is wild, meaning huge or not finite, would spoil its whole tile.
 * So it is transformed as zero, and then added to just the outputs that it reaches.
 */
#include "base/arith.h"
#include "cpu/fft/convolve.h"

typedef struct fft_run {
    const convi_fft_op *op;
    const convi_operands *operands;
    float *workspace;
} fft_run;

typedef struct tile {
    const convi_fft_op *op;
    const convi_operands *operands;
    ptrdiff_t n, group, y, x; /* Its first output. */
    ptrdiff_t rows, columns;  /* Of outputs. */
    ptrdiff_t height, width;  /* Of the samples that they read. */
    float *planes, *spectra, *line;
    convi_fft_ahead ahead; /* The input of the tile that is likely to come next. */
} tile;

static bool is_wild(float sample)
{
    return !(fabsf(sample) < CONVI_FFT_SAMPLE_LIMIT);
}

static void read_row(const tile *t, ptrdiff_t c, ptrdiff_t y, float *line)
{
    const convi_problem *p = &t->op->problem;
    const convi_row_reader reader = convi_input_reader(t->op->ctx->kernels, p);
    const char *row = convi_input_row(p, t->operands, t->n, c, t->y * p->y.stride - p->y.pad + y);
    convi_read_row(&reader, row, t->x * p->x.stride - p->x.pad, 1, t->width, line);
}

/* Returns whether the channel may have wild samples here. */
static bool transform_channel(const tile *t, ptrdiff_t c, float *plane, float *spectrum)
{
    const convi_fft *fft = &t->op->fft;
    const convi_fft_kernels *kernels = t->op->ctx->kernels->fft;
    for (ptrdiff_t y = 0; y < t->height; y++)
        read_row(t, c, y, plane + y * fft->pitch);
    convi_fft_pad(fft, t->height, t->width, 0, plane);

    const bool wild =
        t->op->checks_samples &&
        kernels->exceeds(fft, plane, CONVI_FFT_SAMPLE_LIMIT * CONVI_FFT_SAMPLE_LIMIT / 2);
    for (ptrdiff_t y = 0; wild && y < t->height; y++)
        for (float *at = plane + y * fft->pitch, *end = at + t->width; at < end; at++)
            *at = is_wild(*at) ? 0 : *at;
    kernels->forward(fft, plane, plane, spectrum, NULL);
    return wild;
}

/* Adds a row's wild samples, under one row of a filter, to the sums of `columns` windows. */
static void add_wild_row(const tile *t, ptrdiff_t k, ptrdiff_t c, ptrdiff_t ky, ptrdiff_t first,
                         float *sums)
{
    const convi_problem *p = &t->op->problem;
    const ptrdiff_t reach = convi_window_span(&p->x) - 1, columns = t->width - reach;
    for (ptrdiff_t x = first; x < t->width; x++) {
        const float sample = t->line[x];
        if (!is_wild(sample))
            continue;
        /* Regions of NaN are common, and there each sample spoils only one more sum. */
        const bool follows = x >= p->x.dilation && isnan(t->line[x - p->x.dilation]);
        for (ptrdiff_t kx = 0; kx < (follows ? 1 : p->x.taps); kx++) {
            const ptrdiff_t at = x - kx * p->x.dilation;
            if (at >= 0 && at < columns)
                sums[at] += sample * convi_weight(p, k, c, ky, kx);
        }
    }
}

static void add_wild_samples(const tile *t, ptrdiff_t k, float *plane)
{
    const convi_fft_op *op = t->op;
    const convi_axis *axis = &op->problem.y;
    for (ptrdiff_t c = 0; c < op->channels; c++)
        for (ptrdiff_t y = 0; y < t->height; y++) {
            read_row(t, k / op->filters * op->channels + c, y, t->line);
            ptrdiff_t first = 0;
            while (first < t->width && !is_wild(t->line[first]))
                first++;
            for (ptrdiff_t ky = 0; first < t->width && ky < axis->taps; ky++) {
                const ptrdiff_t at = y - ky * axis->dilation;
                if (at >= 0 && at <= (t->rows - 1) * axis->stride)
                    add_wild_row(t, k, c, ky, first, plane + at * op->fft.pitch);
            }
        }
}

/* Writes output channel `k` and the rest of its bundle. */
static void write_bundle(const tile *t, ptrdiff_t k)
{
    const convi_fft_op *op = t->op;
    const convi_problem *p = &op->problem;
    const convi_kernels *kernels = op->ctx->kernels;
    for (ptrdiff_t y = 0; y < t->rows; y++) {
        float *sums = t->planes + y * p->y.stride * op->fft.pitch;
        if (op->stores_directly) {
            char *out = convi_pointer(t->operands->out) +
                        convi_byte_offset(&p->out, t->n, k, t->y + y, t->x);
            kernels->fft->emit(sums, t->columns, p->bias[k], op->streams, (float *)out,
                               convi_byte_offset(&p->out, 0, 0, 2, 0));
            continue;
        }
        for (ptrdiff_t c = 0; c < op->bundle; c++) {
            float *line = sums + c * op->fft.plane_floats;
            for (ptrdiff_t x = 1; p->x.stride > 1 && x < t->columns; x++)
                line[x] = line[x * p->x.stride];
            if (p->bias[k + c] != 0)
                kernels->fft->emit(line, t->columns, p->bias[k + c], false, line, 0);
        }
        const convi_row_sums row = {sums, op->fft.plane_floats, t->n,      k, t->y + y,
                                    t->x, op->bundle,           t->columns};
        convi_write_row(kernels, p, t->operands, &row);
    }
}

static void filter_group(const tile *t, ptrdiff_t group)
{
    const convi_fft_op *op = t->op;
    const convi_problem *p = &op->problem;
    const convi_fft *fft = &op->fft;
    const ptrdiff_t first = group * op->filters;
    const ptrdiff_t filter_floats =
        p->weights && p->filter_step ? op->channels * fft->spectrum_floats : 0;

    convi_fft_ahead ahead = t->ahead;
    ahead.rows = convi_div_up(ahead.rows, op->filters);

    bool wild = false;
    for (ptrdiff_t c = 0; c < op->channels; c++)
        wild |= transform_channel(t, group * op->channels + c,
                                  t->planes + first % op->bundle * fft->plane_floats,
                                  t->spectra + c * fft->spectrum_floats);
    for (ptrdiff_t k = first; k < first + op->filters; k++) {
        float *plane = t->planes + k % op->bundle * fft->plane_floats;
        const convi_fft_product product = {t->spectra,   op->spectra + k * filter_floats,
                                           op->channels, (t->columns - 1) * p->x.stride + 1,
                                           t->line,      ahead};
        ahead.at += ahead.rows * ahead.pitch;
        op->ctx->kernels->fft->inverse(fft, &product, plane);
        if (wild)
            add_wild_samples(t, k, plane);
        if ((k + 1) % op->bundle == 0)
            write_bundle(t, k + 1 - op->bundle);
    }
}

static ptrdiff_t groups_per_task(const convi_fft_op *op)
{
    return op->bundle > 1 ? op->problem.groups : 1;
}

ptrdiff_t convi_fft_task_count(const convi_fft_op *op)
{
    return op->problem.in.n * op->problem.groups / groups_per_task(op) * op->tiling.down *
           op->tiling.across;
}

static tile place(const fft_run *run, ptrdiff_t index)
{
    const convi_fft_op *op = run->op;
    const convi_problem *p = &op->problem;
    const ptrdiff_t groups = groups_per_task(op);

    index = convi_tile_of_task(index, convi_fft_task_count(op), op->workers);
    tile t = {.op = op, .operands = run->operands};
    t.x = convi_take_index(&index, op->tiling.across) * op->tiling.columns;
    t.y = convi_take_index(&index, op->tiling.down) * op->tiling.rows;
    t.group = convi_take_index(&index, p->groups / groups);
    t.n = index;
    t.rows = convi_min(op->tiling.rows, p->out.h - t.y);
    t.columns = convi_min(op->tiling.columns, p->out.w - t.x);
    t.height = (t.rows - 1) * p->y.stride + convi_window_span(&p->y);
    t.width = (t.columns - 1) * p->x.stride + convi_window_span(&p->x);
    return t;
}

static void run_tile(const void *argument, ptrdiff_t index, int worker)
{
    const fft_run *run = argument;
    const convi_fft_op *op = run->op;
    const convi_problem *p = &op->problem;
    tile t = place(run, index);
    if (index + op->workers < convi_fft_task_count(op)) {
        const tile next = place(run, index + op->workers);
        const char *pixels = convi_pointer(run->operands->in) +
                             convi_byte_offset(&p->in, next.n, next.group * op->channels, 0, 0);
        t.ahead = convi_fft_rows_ahead(&p->in, pixels, next.y * p->y.stride - p->y.pad,
                                       next.x * p->x.stride - p->x.pad, next.height, next.width);
    }
    t.planes = run->workspace + worker * op->worker_floats;
    t.spectra = t.planes + op->bundle * op->fft.plane_floats;
    t.line = t.spectra + op->channels * op->fft.spectrum_floats;

    for (ptrdiff_t group = t.group; group < t.group + groups_per_task(op); group++)
        filter_group(&t, group);
    if (op->streams)
        op->ctx->kernels->fence();
}

conv_status convi_fft_run(const convi_op *base, const convi_operands *operands)
{
    const convi_fft_op *op = (const convi_fft_op *)base;
    const fft_run run = {op, operands, (float *)convi_aligned_workspace(operands)};
    convi_parallel_for(op->ctx, op->workers, convi_fft_task_count(op), run_tile, &run);
    return CONV_OK;
}
