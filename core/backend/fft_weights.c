/* Derives the FFT's error bounds and limits from a problem's weights. */
#include "backend/fft_weights.h"

#include "backend/accuracy.h"
#include "base/error.h"

conv_status convi_fft_measure_filters(const convi_problem *problem, convi_filter_norm *norms,
                                      convi_filter_norm *strictest)
{
    const bool is_integer = convi_is_integer(problem->out.type) || problem->feeds_integers;
    *strictest = (convi_filter_norm){0, is_integer ? CONVI_BOUND_INTEGER : CONVI_BOUND_WINDOW};
    for (ptrdiff_t k = 0; k < convi_distinct_filters(problem); k++) {
        const convi_filter_measures filter = convi_measure_filter(problem, k);
        if (!(filter.gain < CONVI_FFT_MAX_MAGNITUDE))
            return convi_fail(CONV_ERR_UNSUPPORTED,
                              "the fft algorithm does not apply: it needs weights that are "
                              "finite, and add up to less than 1e12");
        if (convi_is_f64(problem) && filter.gain > 0 && filter.gain < CONVI_FFT_MIN_MAGNITUDE)
            return convi_fail(CONV_ERR_UNSUPPORTED, "the fft algorithm does not apply: in f64 it "
                                                    "needs weights that add up to 1e-12 or more");
        norms[k].gain = (float)filter.gain;
        norms[k].bound = is_integer            ? CONVI_BOUND_INTEGER
                         : filter.has_negative ? CONVI_BOUND_WINDOW
                                               : CONVI_BOUND_OUTPUT;
        strictest->gain = fmaxf(strictest->gain, norms[k].gain);
        if (norms[k].bound == CONVI_BOUND_OUTPUT)
            strictest->bound = CONVI_BOUND_OUTPUT;
    }
    return CONV_OK;
}

bool convi_fft_filters_fit_f32(const convi_filter_norm *norms, ptrdiff_t count)
{
    for (ptrdiff_t k = 0; k < count; k++)
        if (!convi_fits_fft(norms[k].gain))
            return false;
    return true;
}

bool convi_fft_needs_no_check(const convi_problem *problem, convi_filter_norm strictest)
{
    const float largest = (float)convi_largest_magnitude(problem->in.type);
    const bool has_small_border =
        problem->border != CONV_BORDER_CONSTANT || fabs(problem->border_value) <= largest;
    return convi_is_integer(problem->in.type) && !convi_is_f64(problem) && has_small_border &&
           convi_limits_of(strictest, CONVI_FFT_ERROR_F32, largest).window_code == 0;
}

double convi_fft_separable_penalty(const convi_problem *problem, double tile_bytes)
{
    return problem->weights ? 1 : 2 * fmin(fmax(1, tile_bytes / 4e6), 1.5);
}
