/* Checks the microkernels of core/kernels/fft: the transforms, and the bands of magnitude. */
#include "trial.h"

#include <string.h>

ASSERT_MEMBERS(convi_fft_kernels, 2, 2);

enum { MAX_POINTS = 128, MAX_TILE = 48 * 48, TAPS = 3 };

/* Draws any radices that the kernels allow, and not only those that the planner would choose. */
static convi_fft_axis any_axis(int lanes, ptrdiff_t max_points)
{
    static const int RADICES[] = {4, 8, 3, 5};
    for (;;) {
        convi_fft_axis axis = {.points = 1, .passes = draw(1, 3)};
        for (int i = axis.passes - 1; i >= 0; i--) {
            const int radix = RADICES[draw(0, axis.points == 1 ? 1 : 3)];
            axis.pass[i] = (convi_fft_pass){radix, axis.points, NULL};
            axis.points *= radix;
        }
        if (axis.points % lanes == 0 && axis.points <= convi_min(max_points, MAX_POINTS))
            return axis;
    }
}

/* turns[b] is arg(c) / (2 pi) for block b, whose modulus is z^n - c. */
static void add_twiddles(conv_type type, double first_turns, convi_fft_axis *axis)
{
    double turns[MAX_POINTS] = {first_turns};
    for (int i = 0, blocks = 1; i < axis->passes; blocks *= axis->pass[i++].radix) {
        const int radix = axis->pass[i].radix;
        void *twiddles = output(type, 2 * blocks * (radix - 1));
        for (int b = blocks - 1; b >= 0; b--) {
            const double own = turns[b], angle = 2 * acos(-1) * own / radix;
            for (int r = 0; r < radix; r++)
                turns[b * radix + r] = (own - r) / radix;
            for (int r = 1; r < radix; r++) {
                put(type, twiddles, 2 * (b * (radix - 1) + r - 1), cos(angle * r));
                put(type, twiddles, 2 * (b * (radix - 1) + r - 1) + 1, sin(angle * r));
            }
        }
        axis->pass[i].twiddles = i == 0 && first_turns == 0 && axis->passes > 1 ? NULL : twiddles;
    }
}

/* Adds weight * tile[y + dy][x + dx], which is negacyclic in y and cyclic in x. */
static void add_tap(const convi_fft *fft, const float *tile, ptrdiff_t dy, ptrdiff_t dx,
                    double weight, ptrdiff_t columns, double *out)
{
    const ptrdiff_t height = 2 * fft->y.points, width = fft->x.points;
    for (ptrdiff_t y = 0; y < height; y++)
        for (ptrdiff_t x = 0; x < columns; x++)
            out[y * columns + x] += (y + dy < height ? weight : -weight) *
                                    tile[(y + dy) % height * width + (x + dx) % width];
}

/*
 * The order of a spectrum depends on the lanes, so this checks a whole correlation. Its kernel has
 * a few taps anywhere in the tile, which excite every frequency.
 */
static void check_correlation(void)
{
    const convi_fft_kernels *k = trial.row ? trial.tested->fft_f64 : trial.tested->fft;
    const conv_type type = trial.row ? CONV_F64 : CONV_F32;
    convi_fft fft = {k, .y = any_axis(k->lanes, MAX_POINTS)};
    fft.x = any_axis(k->lanes, MAX_TILE / fft.y.points);
    add_twiddles(type, 0.25, &fft.y);
    add_twiddles(type, 0, &fft.x);
    const ptrdiff_t height = 2 * fft.y.points, width = fft.x.points, size = k->element_bytes;
    const ptrdiff_t channels = draw(1, 2), columns = draw(1, width);
    fft.stride = width + draw(0, 9);
    fft.plane_elements = span(height, fft.stride, width);
    fft.spectrum_elements = height * width + draw(0, 9);
    fft.line_elements = 2 * k->lanes * width;

    const float *tiles = fractions(channels * height * width);
    void *plane = scratch(type, fft.plane_elements);
    void *work = chance(50) ? plane : scratch(type, fft.plane_elements);
    char *spectra = scratch(type, 2 * channels * fft.spectrum_elements);
    const convi_fft_product product = {spectra, spectra + channels * fft.spectrum_elements * size,
                                       channels, columns, .line = scratch(type, fft.line_elements)};
    double *out = memset(output(CONV_F64, height * columns), 0, height * columns * sizeof *out);
    for (ptrdiff_t c = 0; c < channels; c++) {
        const float *tile = tiles + c * height * width;
        memset(plane, 0, fft.plane_elements * size);
        for (int tap = 0; tap < TAPS; tap++) {
            const ptrdiff_t y = draw(0, height - 1), x = draw(0, width - 1),
                            at = y * fft.stride + x;
            const double weight = fraction();
            put(type, plane, at, get(type, plane, at) + weight);
            if (trial.is_reference)
                add_tap(&fft, tile, y, x, weight, columns, out);
        }
        if (trial.is_reference)
            continue;
        USE(k->forward)
        (&fft, plane, work, spectra + (channels + c) * fft.spectrum_elements * size, NULL);
        for (ptrdiff_t i = 0; i < height * width; i++)
            put(type, plane, i / width * fft.stride + i % width, tile[i]);
        USE(k->forward)
        (&fft, plane, work, spectra + c * fft.spectrum_elements * size,
         &(convi_fft_ahead){(uintptr_t)tile, width, width, height});
    }
    tolerate((trial.row ? CONVI_FFT_ERROR_F64 : CONVI_FFT_ERROR_F32) * TAPS * (double)channels, 0);
    if (trial.is_reference)
        return;
    USE(k->inverse)(&fft, &product, plane);
    for (ptrdiff_t i = 0; i < height * columns; i++)
        out[i] = get(type, plane, i / columns * fft.stride + i % columns) /
                 (double)(fft.y.points * width);
}

static void check_extremes(void)
{
    const convi_area whole = any_area(8 * draw(1, 2), 1, trial.lanes);
    float *plane = hard_fractions(area_span(whole));
    plane[draw(0, area_span(whole) - 1)] = -2; /* Makes the extreme unique. */
    result(CALL(bands->peak)(whole, plane));

    const convi_area wide = any_area(draw(1, 3), trial.lanes, 1);
    const ptrdiff_t stride = wide.columns + draw(0, 3);
    const float *from = any_floats(span(wide.rows, stride, wide.columns));
    result(CALL(bands->copy_with_peak)(wide, from, stride, output(CONV_F32, area_span(wide))));

    const convi_area any = any_area(draw(1, 9), 1, 1);
    plane = fractions(area_span(any));
    plane[draw(0, area_span(any) - 1)] = chance(80) ? -2 : -INFINITY;
    result(CALL(bands->minimum)(any, plane));
}

/* The magnitude codes of random floats. */
static uint16_t *any_codes(ptrdiff_t count)
{
    const float *values = any_floats(count);
    uint16_t *codes = output(CONV_U16, count);
    for (ptrdiff_t i = 0; i < count; i++)
        codes[i] = (uint16_t)convi_magnitude_code(values[i]);
    return codes;
}

static void check_codes(void)
{
    const ptrdiff_t count = any_count(), shift = draw(1, 40);
    const float *values = any_floats(count);
    uint16_t *codes = any_codes(count);
    const convi_code_range range = CALL(bands->summarize)(codes, count);
    memcpy(output(CONV_U16, sizeof range / sizeof *codes), &range, sizeof range);
    result(CALL(bands->encode)(values, count, codes));

    uint16_t *signs = memset(output(CONV_U16, count), 0, count * sizeof *signs);
    CALL(bands->mark_negative)(values, count, signs);

    codes = any_codes(count + shift + CONVI_CODE_SLACK);
    CALL(bands->max_shifted)(codes, count, shift);
    memset(codes + count, 0, CONVI_CODE_SLACK * sizeof *codes);
}

static void check_band_inputs(void)
{
    const ptrdiff_t count = any_count();
    const float *outputs = hard_fractions(count), *mask = fractions(count);
    result(CALL(bands->any_below)(outputs, mask, count, (float)draw(0, 2) / 64));
    CALL(bands->select)(any_floats(count), count, convi_magnitude_code((float)draw(0, 300)));
    CALL(bands->indicate)(hard_fractions(count), count, chance(50) ? INFINITY : fraction());

    double *wide = output(CONV_F64, count);
    CALL(bands->widen)(any_floats(count), 4, count, wide);
    for (ptrdiff_t i = 0; i < count; i++) /* On either side of CONVI_SATURATION. */
        wide[i] *= 1 + draw(0, 9) * 1e-5;
    CALL(bands->narrow)(wide, 1, count, output(CONV_F32, count));
}

static void check_band_outputs(void)
{
    const ptrdiff_t count = any_count();
    const uint16_t *codes = any_codes(count);
    CALL(bands->clear)(codes, count, output(CONV_F32, count));

    const convi_error_limits limits = {convi_magnitude_code(fraction()),
                                       convi_magnitude_code((float)draw(0, 99)), -0.25f, 0.5f};
    const unsigned top = convi_magnitude_code((float)draw(1, 999));
    const float *results = fractions(count);
    result(CALL(bands->merge)(codes, results, count, top, limits, output(CONV_F32, count)));

    double *counts = output(CONV_F64, count);
    for (ptrdiff_t i = 0; i < count; i++)
        counts[i] = draw(0, 2) + 16 * draw(0, 2) + fraction() / 16.0;
    CALL(bands->add_infinities)(codes, counts, count, 16, -INFINITY, hard_fractions(count));
}

TEST(kernels_fft)
{
    if (!trials_begin())
        return;
    for (trial.row = 0; trial.row < 2; trial.row++) {
        const convi_fft_kernels *fft = trial.row ? trial.tested->fft_f64 : trial.tested->fft;
        run_trials("check_correlation", check_correlation, TRIALS / 2);
        CHECK_CALLED(fft->forward);
        CHECK_CALLED(fft->inverse);
    }
    RUN(check_extremes);
    RUN(check_codes);
    RUN(check_band_inputs);
    RUN(check_band_outputs);
    CHECK_CALLED(*trial.tested->bands);
}
