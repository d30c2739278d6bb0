/* Inputs on which a transform or a running sum would leak errors from one window into another. */
#ifndef CONV_TESTS_HARD_DATA_H
#define CONV_TESTS_HARD_DATA_H

#include "problem.h"

/*
 * Fills a view with a random background (noise, an offset, zeros, or a wide range), and adds
 * outliers and rectangles of fill values, which may be NaN or infinite.
 */
void tensor_fill_hard(const conv_tensor *view, rng *random);

/* Makes the weights positive, and lets them fall by up to 1e7 towards a window's corners. */
void problem_make_blur(const problem *p, rng *random);

#endif
