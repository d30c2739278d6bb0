/* The Gaussian and its derivatives, sampled as SciPy's gaussian_filter() samples them. */
#include <conv/filter.h>

#include "base/error.h"
#include "base/float_mode.h"
#include "base/input_limits.h"
#include "base/platform.h"

#include <inttypes.h>

enum { MAX_AXES = 3, RADIUS_IN_SIGMAS = 4 };

static conv_status check_gaussian(double sigma, int order)
{
    if (!(sigma >= 0 && sigma <= CONVI_MAX_SIGMA))
        return convi_fail(CONV_ERR_ARGUMENT, "sigma is %g; it must be 0 to %d", sigma,
                          CONVI_MAX_SIGMA);
    if (order < 0 || order > CONVI_MAX_DERIVATIVE)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "the order of the derivative is %d; it must be 0 to %d", order,
                          CONVI_MAX_DERIVATIVE);
    if (order > 0 && sigma == 0)
        return convi_fail(CONV_ERR_ARGUMENT, "a derivative of order %d needs a sigma above 0",
                          order);
    return CONV_OK;
}

/* He(u) / sigma^order, where He is the probabilists' Hermite polynomial of that order. */
static double derivative_factor(double u, double sigma, int order)
{
    double before = 0, value = 1;
    for (int n = 0; n < order; n++) {
        const double next = (u * value - n * before / sigma) / sigma;
        before = value;
        value = next;
    }
    return value;
}

static void sample_gaussian(double sigma, int order, int64_t radius, double *taps)
{
    const convi_float_mode mode = convi_float_mode_enter();
    double *centre = taps + radius, sum = 1;
    centre[0] = 1;
    for (int64_t x = radius; x > 0; x--) {
        const double u = sigma > 0 ? (double)x / sigma : INFINITY;
        centre[x] = exp(-u * u / 2);
        sum += 2 * centre[x];
    }
    for (int64_t x = 0; x <= radius; x++) {
        centre[x] /= sum;
        if (order > 0 && centre[x] > 0)
            centre[x] *= derivative_factor((double)x / sigma, sigma, order);
        centre[-x] = order % 2 && x > 0 ? -centre[x] : centre[x];
    }
    convi_float_mode_leave(mode);
}

conv_status conv_gaussian_taps(double sigma, int order, int64_t count, double *taps)
{
    if (!taps)
        return convi_fail_null("the array of taps");
    if (count < 1 || count % 2 == 0 || count > CONVI_MAX_TAPS)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "the number of taps is %" PRId64 "; it must be odd, and 1 to %d", count,
                          CONVI_MAX_TAPS);
    const conv_status status = check_gaussian(sigma, order);
    if (status == CONV_OK)
        sample_gaussian(sigma, order, count / 2, taps);
    return status;
}

/* The arrays end with the axis x. */
static conv_status filter(int axes, const double *sigma, const int *order, conv_border border,
                          const conv_tensor *input, const conv_tensor *output)
{
    int64_t count[MAX_AXES];
    size_t bytes = 0;
    for (int i = 0; i < axes; i++) {
        const conv_status status = check_gaussian(sigma[i], order[i]);
        if (status != CONV_OK)
            return status;
        count[i] = 2 * (int64_t)(RADIUS_IN_SIGMAS * sigma[i] + 0.5) + 1;
        bytes += (size_t)count[i] * sizeof(double);
    }
    double *storage = convi_system_allocate(NULL, bytes, sizeof(double)), *taps = storage;
    if (!storage)
        return convi_fail(CONV_ERR_MEMORY, "cannot allocate %zu bytes of host memory", bytes);

    conv_desc desc = CONV_DESC_INIT;
    conv_tensor *const factors[MAX_AXES] = {&desc.tube, &desc.column, &desc.row};
    for (int i = 0; i < axes; taps += count[i++]) {
        sample_gaussian(sigma[i], order[i], count[i] / 2, taps);
        *factors[MAX_AXES - axes + i] = conv_tensor_dense(taps, CONV_F64, 1, &count[i]);
    }
    desc.volume = axes == MAX_AXES;
    desc.padding = CONV_PAD_SAME;
    desc.border = border;
    const conv_status status = conv_convolve(&desc, input, output);
    convi_system_release(NULL, storage);
    return status;
}

conv_status conv_gaussian(double sigma_y, double sigma_x, int order_y, int order_x,
                          conv_border border, const conv_tensor *input, const conv_tensor *output)
{
    return filter(2, (const double[]){sigma_y, sigma_x}, (const int[]){order_y, order_x}, border,
                  input, output);
}

conv_status conv_gaussian_3d(const double sigma[3], const int order[3], conv_border border,
                             const conv_tensor *input, const conv_tensor *output)
{
    static const int SMOOTHING[MAX_AXES] = {0};
    return sigma ? filter(MAX_AXES, sigma, order ? order : SMOOTHING, border, input, output)
                 : convi_fail_null("the array of sigmas");
}
