/* Rank filters and flat morphology in float64, written from conv/rank.h. Problems must be valid. */
#ifndef CONV_SUPPORT_REFERENCE_RANK_H
#define CONV_SUPPORT_REFERENCE_RANK_H

#include <conv/rank.h>

/*
 * Returns all the outputs, in the order N, C, D, H, W and exactly as the input's type holds them;
 * or NULL if there is no memory. The caller frees them.
 */
double *reference_rank(const conv_rank_desc *desc, const conv_tensor *input);

#endif
