/* Checks the microkernels of core/kernels/resize. */
#include "trial.h"

ASSERT_MEMBERS(convi_resize_kernels, 4, 0);
ASSERT_MEMBERS(convi_permuting_kernel, 1, 3);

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

/* `kernel` is NULL for the microkernel by pixels. */
static void check_horizontal(const convi_permuting_kernel *kernel)
{
    enum { MAX_GROUPS = 5, MAX_OFFSET = 9, MAX_LANES = 16 };
    const int lanes = trial.lanes, window = kernel ? kernel->vectors * lanes : 0;
    int32_t offsets[MAX_GROUPS] = {0}, orders[MAX_GROUPS * MAX_LANES] = {0};
    convi_resize_horizontal p = {.offsets = offsets, .orders = orders};
    const ptrdiff_t groups = draw(1, MAX_GROUPS);
    p.channels =
        window ? draw(1, convi_min(lanes / 2, window / kernel->taps)) : draw(1, 2 * lanes + 1);
    p.pixels = window ? draw(2, lanes / p.channels) : 1;
    p.taps = window ? kernel->taps * draw(1, 3) : any_taps();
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
    p.type = any_sample_type();
    p.from = (p.type == CONV_F32 ? hard_fractions : fractions)(CONVI_RESIZE_ROWS * p.from_stride);
    p.to_stride_bytes = (p.count + 1) * conv_type_size(p.type);
    p.to = output(p.type, span(CONVI_RESIZE_ROWS, p.count + 1, p.count));
    p.ahead = &(convi_prefetch){0};
    if (!trial.is_reference)
        (kernel ? USE(kernel->run) : USE(trial.tested->resize->by_pixels))(&p);
    for (ptrdiff_t row = 0; trial.is_reference && row < CONVI_RESIZE_ROWS; row++)
        for (ptrdiff_t i = 0; i < p.count; i++)
            put(p.type, p.to + row * p.to_stride_bytes, i,
                sum_of_taps(&p, kernel, row, i / group, i % group));
}

static void check_by_pixels(void)
{
    check_horizontal(NULL);
}

static void check_permuting(void)
{
    check_horizontal(&trial.tested->resize->permuting[trial.row]);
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
}
