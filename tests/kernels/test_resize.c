/* Checks the microkernels of core/kernels/resize. */
#include "trial.h"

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
    const convi_resize_vertical pass = {rows, weights, any_taps(), trial.lanes - 1 + any_count()};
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

/* One output by the contract. A group of one pixel has one weight for all its channels. */
static float sum_of_taps(const convi_resize_horizontal *p, bool permutes, ptrdiff_t row,
                         ptrdiff_t group, ptrdiff_t lane)
{
    const float *from = p->from + row * p->from_stride + p->offsets[group] +
                        (permutes ? p->orders[group * trial.lanes + lane] : lane);
    float sum = 0;
    for (ptrdiff_t t = 0; t < p->taps; t++) {
        const ptrdiff_t tap = group * p->taps + t;
        const float weight = p->weights[permutes ? tap * trial.lanes + lane : tap];
        sum += weight != 0 ? weight * from[t * p->channels] : 0;
    }
    return sum;
}

/* `trial.row` is the vectors in a window, or 0 for the microkernel by pixels. */
static void check_horizontal(void)
{
    enum { MAX_GROUPS = 5, MAX_OFFSET = 9, MAX_LANES = 16 };
    const int lanes = trial.lanes, window = trial.row * lanes;
    int32_t offsets[MAX_GROUPS], orders[MAX_GROUPS * MAX_LANES];
    convi_resize_horizontal p = {.offsets = offsets, .orders = orders};
    p.groups = draw(1, MAX_GROUPS);
    p.channels = window ? draw(1, lanes / 2) : draw(1, 2 * lanes + 1);
    p.pixels = window ? draw(2, lanes / p.channels) : 1;
    p.taps = window ? 2 * draw(1, 4) : any_taps();
    const ptrdiff_t group = p.pixels * p.channels, count = p.groups * group;
    const ptrdiff_t weight_count = p.groups * p.taps * (window ? lanes : 1);
    float *weights = fractions(weight_count);
    for (ptrdiff_t i = 0; i < weight_count; i++)
        weights[i] = chance(25) ? 0 : weights[i];
    for (ptrdiff_t i = 0; i < p.groups * lanes; i++) {
        offsets[i / lanes] = draw(0, MAX_OFFSET);
        orders[i] = window ? draw(0, window - p.channels - 1) : 0;
    }
    p.weights = weights;
    p.from_stride = MAX_OFFSET + p.taps * p.channels + 2 * lanes;
    p.to_stride = count + lanes;
    p.from = hard_fractions(CONVI_RESIZE_ROWS * p.from_stride);
    p.to = output(CONV_F32, CONVI_RESIZE_ROWS * p.to_stride);
    const convi_resize_kernels *kernels = trial.tested->resize;
    if (!trial.is_reference)
        (window ? USE(kernels->by_permutes[trial.row - 1]) : USE(kernels->by_pixels))(&p);
    for (ptrdiff_t row = 0; row < CONVI_RESIZE_ROWS; row++) {
        float *line = p.to + row * p.to_stride;
        for (ptrdiff_t i = 0; i < count; i++) /* Adding 0 hides the sign of a zero. */
            line[i] = 0 + (trial.is_reference ? sum_of_taps(&p, window, row, i / group, i % group)
                                              : line[i]);
        discard(line + count, lanes);
    }
}

TEST(kernels_resize)
{
    if (!trials_begin())
        return;
    RUN(check_sum_samples);
    RUN(check_sum_floats);
    for (trial.row = 0; trial.row <= (trial.lanes > 1 ? 2 : 0); trial.row++)
        RUN(check_horizontal);
    CHECK_CALLED(*trial.tested->resize);
}
