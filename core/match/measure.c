/* The exact scores of ZNCC, NCC, CCORR and SSD, and the table of measures. */
#include "base/error.h"
#include "match/matcher.h"

static conv_status prepare_zncc(const convi_packed_template *templ, ptrdiff_t index)
{
    if (templ->centred_energy != 0)
        return CONV_OK;
    return convi_fail(CONV_ERR_ARGUMENT,
                      "template %td is flat (every pixel is %g), so ZNCC has nothing to match",
                      index, templ->mean[0]);
}

static conv_status prepare_ncc(const convi_packed_template *templ, ptrdiff_t index)
{
    if (templ->energy != 0)
        return CONV_OK;
    return convi_fail(CONV_ERR_ARGUMENT, "template %td is all zero, so NCC has nothing to match",
                      index);
}

/* Within rounding of 1 or -1 is exactly that, so a perfect match passes a threshold of 1. */
static double normalise(double product, double squares, double template_squares)
{
    if (!(squares > 0) || !isfinite(squares) || template_squares == 0)
        return 0;
    const double score = product / sqrt(squares * template_squares);
    return fabs(score) > 1 - 1e-12 ? copysign(1, score) : score;
}

static convi_window_score finite_or_worst(double score)
{
    return (convi_window_score){.score = isfinite(score) ? score : -INFINITY};
}

static convi_window_score score_zncc(const convi_compare_kernels *kernels,
                                     const convi_sparse_template *sparse, const float *window)
{
    const convi_packed_template *templ = &sparse->dense;
    const ptrdiff_t pixels = templ->pixels;
    double product = 0, centred_energy = 0;
    /* The sums are about the window's first sample, so those of a flat window are exactly 0. */
    for (ptrdiff_t c = 0; c < sparse->channels; c++, window += pixels) {
        const convi_moments sums = kernels->moments(window, window[0], sparse->compact + c * pixels,
                                                    templ->mean[c], pixels);
        product += sums.products;
        centred_energy += sums.squares - sums.sum * sums.sum / (double)pixels;
    }
    return (convi_window_score){normalise(product, centred_energy, templ->centred_energy),
                                product / templ->centred_energy};
}

static convi_window_score score_ncc(const convi_compare_kernels *kernels,
                                    const convi_sparse_template *sparse, const float *window)
{
    const ptrdiff_t samples = convi_sparse_samples(sparse);
    if (convi_repeats(window, samples, 1)) /* It is flat. */
        return finite_or_worst(0);
    const convi_moments sums = kernels->moments(window, 0, sparse->compact, 0, samples);
    return finite_or_worst(normalise(sums.products, sums.squares, sparse->dense.energy));
}

static convi_window_score score_ccorr(const convi_compare_kernels *kernels,
                                      const convi_sparse_template *sparse, const float *window)
{
    return finite_or_worst(kernels->dot(window, sparse->compact, convi_sparse_samples(sparse)));
}

static convi_window_score score_ssd(const convi_compare_kernels *kernels,
                                    const convi_sparse_template *sparse, const float *window)
{
    return finite_or_worst(
        -kernels->distance(window, sparse->compact, convi_sparse_samples(sparse)));
}

const convi_measure convi_measures[] = {
    [CONV_ZNCC] = {0.8, prepare_zncc, score_zncc, convi_refine_by_alignment},
    [CONV_NCC] = {0.8, prepare_ncc, score_ncc, convi_refine_by_direct_search},
    [CONV_CCORR] = {NAN, NULL, score_ccorr, convi_refine_by_direct_search},
    [CONV_SSD] = {NAN, NULL, score_ssd, convi_refine_by_direct_search}};
