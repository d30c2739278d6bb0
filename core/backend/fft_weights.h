/* What the FFT algorithms of all devices need to know of a problem's weights. */
#ifndef CONVI_BACKEND_FFT_WEIGHTS_H
#define CONVI_BACKEND_FFT_WEIGHTS_H

#include "backend/fft_error.h"
#include "backend/problem.h"

/*
 * Fills `norms`, one for each distinct filter, and `strictest`, which implies all their bounds.
 * Fails with CONV_ERR_UNSUPPORTED if the weights are not finite, or too large to transform.
 */
conv_status convi_fft_measure_filters(const convi_problem *problem, convi_filter_norm *norms,
                                      convi_filter_norm *strictest);

/* Whether transforms in f32 can hold the weights of all these filters. */
bool convi_fft_filters_fit_f32(const convi_filter_norm *norms, ptrdiff_t count);

/* Whether a transform in f32 meets the bound on any samples of the input's type. */
bool convi_fft_needs_no_check(const convi_problem *problem, convi_filter_norm strictest);

/*
 * The factor on an FFT's estimated time when it competes with other algorithms. The two passes of a
 * separable filter take the same time on any data and little memory, so the FFT must clearly win.
 * `tile_bytes` is the size of one tile.
 */
double convi_fft_separable_penalty(const convi_problem *problem, double tile_bytes);

#endif
