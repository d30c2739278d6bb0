/*
 * Template matching in float64, written from its definition and sharing no code with the library.
 * It checks nothing, and every tensor is in host memory.
 */
#ifndef CONV_SUPPORT_REFERENCE_MATCH_H
#define CONV_SUPPORT_REFERENCE_MATCH_H

#include <conv/match.h>

#include <stdbool.h>

typedef struct reference_score {
    double value;
    /* What errors scale with, for SSD: both sides' summed squares about the template's mean. */
    double spread;
    double template_norm; /* Likewise for CCORR: times the frame's largest value, or `peak`. */
    double peak;          /* The largest magnitude in the window. */
    bool is_blank;        /* For a normalised method: the window is flat or not finite. */
} reference_score;

/* Of the upright window whose first pixel is y, x. Zeros lie around the frame. */
reference_score reference_score_at(conv_method method, const conv_template *part,
                                   const conv_tensor *frame, int64_t y, int64_t x);

/* Of the frame sampled bilinearly at a pose, with its edges repeated. */
double reference_score_of_pose(conv_method method, const conv_template *part,
                               const conv_tensor *frame, double cy, double cx, double degrees);

/* The upright hits at whole pixels, for the caller to free. */
conv_hit *reference_hits(const conv_template *parts, int64_t count,
                         const conv_matcher_options *options, const conv_tensor *frame,
                         int64_t *hit_count);

#endif
