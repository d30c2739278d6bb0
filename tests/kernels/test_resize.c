/* Checks the microkernels of core/kernels/resize. */
#include "trial.h"

ASSERT_MEMBERS(convi_resize_kernels, 5, 0);
ASSERT_MEMBERS(convi_permuting_kernel, 2, 3);

enum { MAX_TAPS = 2 * CONVI_RESIZE_BLOCK + 3, MAX_BUFFERS = 5 };

static int any_taps(void)
{
    return chance(70) ? draw(1, 4) : draw(1, MAX_TAPS);
}

/* The weights are small and whole, so that every sum is exact. */
static void check_vertical(bool converts_input)
{
    const conv_type type = any_sample_type();
    const char *rows[MAX_TAPS];
    float weights[MAX_TAPS];
    const convi_resize_vertical pass = {rows, weights, any_taps(), trial.lanes - 1 + any_count(),
                                        0};
    for (int t = 0; t < pass.taps; t++) {
        rows[t] = t >= MAX_BUFFERS ? rows[draw(0, t - 1)]
                  : converts_input ? samples(type, pass.count)
                                   : fractions(pass.count);
        weights[t] = (float)(converts_input ? draw(-3, 3) : draw(-300, 300));
    }
    if (converts_input)
        CALL(resize->sum_samples)(type, &pass, output(CONV_F32, pass.count));
    else
        CALL(resize->sum_floats)(type, &pass, output(type, pass.count));
}

static void check_sum_samples(void)
{
    check_vertical(true);
}

static void check_sum_floats(void)
{
    check_vertical(false);
}

static float sample_of(const convi_resize_horizontal *p, ptrdiff_t row, ptrdiff_t x)
{
    if (!p->rows[row][0] || !p->rows[row][1])
        return p->from[row * p->from_stride + x];
    const float *weights = p->row_weights[row];
    return weights[0] * p->rows[row][0][x] +
           (weights[1] != 0 ? weights[1] * p->rows[row][1][x] : 0);
}

/* Replaces each line by a blend of itself and the next. */
static void draw_blends(convi_resize_horizontal *p)
{
    for (int r = 0; r < CONVI_RESIZE_ROWS; r++)
        for (int t = 0; t < 2; t++) {
            p->rows[r][t] = p->from + (r + t) % CONVI_RESIZE_ROWS * p->from_stride;
            p->row_weights[r][t] = (float)draw(1 - t, 3);
        }
}

/* One output by the contract. A group of one pixel has one weight for all its channels. */
static float sum_of_taps(const convi_resize_horizontal *p, bool permutes, ptrdiff_t row,
                         ptrdiff_t group, ptrdiff_t lane)
{
    const ptrdiff_t first =
        p->offsets[group] + (permutes ? p->orders[group * trial.lanes + lane] : lane);
    float sum = 0;
    for (ptrdiff_t t = 0; t < p->taps; t++) {
        const ptrdiff_t tap = group * p->taps + t;
        const float weight = p->weights[permutes ? tap * trial.lanes + lane : tap];
        sum += weight != 0 ? weight * sample_of(p, row, first + t * p->channels) : 0;
    }
    return sum;
}

/* `kernel` is NULL for the microkernel by pixels. */
static void check_horizontal(const convi_permuting_kernel *kernel, bool blends)
{
    enum { MAX_GROUPS = 5, MAX_OFFSET = 9, MAX_LANES = 16 };
    const int lanes = trial.lanes, window = kernel ? kernel->vectors * lanes : 0;
    int32_t offsets[MAX_GROUPS] = {0}, orders[MAX_GROUPS * MAX_LANES] = {0};
    convi_resize_horizontal p = {.offsets = offsets, .orders = orders};
    const ptrdiff_t groups = draw(1, MAX_GROUPS);
    p.channels =
        window ? draw(1, convi_min(lanes / 2, window / kernel->taps)) : draw(1, 2 * lanes + 1);
    p.pixels = window ? draw(2, lanes / p.channels) : 1;
    p.taps = window ? kernel->taps * draw(1, blends ? 1 : 3) : any_taps();
    const ptrdiff_t group = p.pixels * p.channels;
    p.count = groups * group - draw(0, p.pixels - 1) * p.channels;
    const ptrdiff_t weight_count = groups * p.taps * (window ? lanes : 1);
    float *weights = fractions(weight_count);
    for (ptrdiff_t i = 0; i < weight_count; i++)
        weights[i] = chance(25) ? 0 : 640 * weights[i];
    for (ptrdiff_t i = 0; i < groups * lanes; i++) {
        offsets[i / lanes] = draw(0, MAX_OFFSET);
        orders[i] = window ? draw(0, window - (kernel->taps - 1) * p.channels - 1) : 0;
    }
    p.weights = weights;
    p.from_stride = MAX_OFFSET + p.taps * p.channels + 2 * lanes;
    p.type = blends ? CONV_F32 : any_sample_type();
    p.from = (p.type == CONV_F32 ? hard_fractions : fractions)(CONVI_RESIZE_ROWS * p.from_stride);
    p.to_stride_bytes = (p.count + 1) * (ptrdiff_t)conv_type_size(p.type);
    p.to = output(p.type, span(CONVI_RESIZE_ROWS, p.count + 1, p.count));
    p.ahead = &(convi_prefetch){0};
    if (blends)
        draw_blends(&p);
    if (!trial.is_reference && blends)
        USE(kernel->run_blending)(&p);
    else if (!trial.is_reference)
        (kernel ? USE(kernel->run) : USE(trial.tested->resize->by_pixels))(&p);
    for (ptrdiff_t row = 0; trial.is_reference && row < CONVI_RESIZE_ROWS; row++)
        for (ptrdiff_t i = 0; i < p.count; i++)
            put(p.type, p.to + row * p.to_stride_bytes, i,
                sum_of_taps(&p, kernel, row, i / group, i % group));
}

static void check_by_pixels(void)
{
    check_horizontal(NULL, false);
}

static void check_permuting(void)
{
    const convi_permuting_kernel *kernel = &trial.tested->resize->permuting[trial.row];
    check_horizontal(kernel, kernel->run_blending && chance(50));
}

/* One result in one row, by the contract. */
static float sum_of_block(const convi_resize_blocks *p, const char *row, ptrdiff_t index)
{
    const ptrdiff_t lanes = trial.lanes, block = index / p->results, group = block * 4 / lanes;
    const ptrdiff_t lane = block * 4 % lanes + index % p->results;
    int sum = 0;
    for (ptrdiff_t t = 0; t < 2 * (ptrdiff_t)p->pairs; t++) {
        const int16_t *tap = p->taps + (group * p->pairs + t / 2) * 4 * lanes + 2 * lane + t % 2;
        sum += (uint8_t)row[p->offsets[block] + tap[0] - INT16_MIN] * tap[2 * lanes];
    }
    return (float)sum / (1 << CONVI_RESIZE_WEIGHT_BITS);
}

static void check_by_blocks(void)
{
    enum { MAX_GROUPS = 5, MAX_LANES = 16, MAX_ROWS = 4, MAX_OFFSET = 40, BLOCK_BYTES = 16 };
    const ptrdiff_t lanes = trial.lanes;
    int32_t offsets[MAX_GROUPS * MAX_LANES / 4] = {0};
    int16_t taps[MAX_GROUPS * 8 * MAX_LANES] = {0};
    convi_resize_blocks p = {.groups = draw(1, MAX_GROUPS), .offsets = offsets, .taps = taps};
    p.pairs = draw(1, 2);
    p.results = draw(1, 4);
    for (ptrdiff_t i = 0; i < p.groups * lanes / 4; i++)
        offsets[i] = draw(0, MAX_OFFSET);
    for (ptrdiff_t i = 0; i < p.groups * p.pairs * 4 * lanes; i++)
        taps[i] = (int16_t)(i / (2 * lanes) % 2 ? 8 * draw(-4000, 4000)
                                                : INT16_MIN + draw(0, BLOCK_BYTES - 1));
    const char *rows[MAX_ROWS];
    float weights[MAX_ROWS];
    convi_resize_vertical vertical = {rows, weights, draw(1, 2 * (ptrdiff_t)p.pairs), 0, 0};
    vertical.ahead_bytes = draw(0, 1);
    for (int t = 0; t < vertical.taps; t++) {
        rows[t] = samples(CONV_U8, MAX_OFFSET + BLOCK_BYTES);
        weights[t] = (float)draw(-2, 2) / 2;
    }
    const ptrdiff_t count = p.groups * lanes / 4 * p.results, rest = lanes / 4 * (4 - p.results);
    float *line = output(CONV_F32, count + rest);
    if (!trial.is_reference)
        USE(trial.tested->resize->by_blocks)(&p, &vertical, line);
    for (ptrdiff_t i = 0; trial.is_reference && i < count; i++) {
        line[i] = 0;
        for (int t = 0; t < vertical.taps; t++)
            line[i] += weights[t] * sum_of_block(&p, rows[t], i);
    }
    discard(line + count, rest);
}

TEST(kernels_resize)
{
    if (!trials_begin())
        return;
    RUN(check_sum_samples);
    RUN(check_sum_floats);
    RUN(check_by_pixels);
    FOR_EACH_KERNEL (resize->permuting, run)
        RUN(check_permuting);
    if (trial.tested->resize->by_blocks)
        RUN(check_by_blocks);
}
