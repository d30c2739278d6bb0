#include "backend/fft_weights.h"

#include "base/error.h"

typedef struct weight_sums {
    double positive, negative; /* Of magnitudes. Both are NaN if a weight is. */
} weight_sums;

static weight_sums sum_weights(const float *weights, ptrdiff_t count)
{
    weight_sums sums = {0, 0};
    for (ptrdiff_t i = 0; i < count; i++) {
        const double weight = weights[i];
        sums.positive += (fabs(weight) + weight) / 2;
        sums.negative += (fabs(weight) - weight) / 2;
    }
    return sums;
}

static weight_sums sum_filter(const convi_problem *p, ptrdiff_t k)
{
    if (p->weights)
        return sum_weights(p->weights + k * p->filter_stride, (ptrdiff_t)convi_filter_taps(p));
    const weight_sums y = sum_weights(p->column, p->y.taps), x = sum_weights(p->row, p->x.taps);
    return (weight_sums){y.positive * x.positive + y.negative * x.negative,
                         y.positive * x.negative + y.negative * x.positive};
}

conv_status convi_fft_measure_filters(const convi_problem *problem, convi_filter_norm *norms,
                                      convi_filter_norm *strictest)
{
    const bool is_integer = problem->out.type != CONV_F32;
    *strictest = (convi_filter_norm){0, is_integer ? CONVI_BOUND_INTEGER : CONVI_BOUND_WINDOW};
    for (ptrdiff_t k = 0; k < convi_distinct_filters(problem); k++) {
        const weight_sums sums = sum_filter(problem, k);
        if (!(sums.positive + sums.negative < CONVI_FFT_MAX_MAGNITUDE))
            return convi_fail(CONV_ERR_UNSUPPORTED,
                              "the fft algorithm does not apply: it needs weights that are "
                              "finite, and add up to less than 1e12");
        norms[k].gain = (float)(sums.positive + sums.negative);
        norms[k].bound = is_integer          ? CONVI_BOUND_INTEGER
                         : sums.negative > 0 ? CONVI_BOUND_WINDOW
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
        if (!convi_fits_f32_fft(norms[k].gain))
            return false;
    return true;
}

bool convi_fft_needs_no_check(const convi_problem *problem, convi_filter_norm strictest)
{
    const float largest = problem->in.type == CONV_U8 ? UINT8_MAX : UINT16_MAX;
    const bool has_small_border =
        problem->border != CONV_BORDER_CONSTANT || fabsf(problem->border_value) <= largest;
    return problem->in.type != CONV_F32 && has_small_border &&
           convi_limits_of(strictest, CONVI_FFT_ERROR_F32, largest).window_code == 0;
}

double convi_fft_separable_penalty(const convi_problem *problem, double tile_bytes)
{
    return problem->weights ? 1 : 2 * fmax(1, tile_bytes / 4e6);
}
