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
    /*
     * SSD's error scale: the template's and the window's summed squares about the template's mean.
     */
    double spread;
    double template_norm; /* sum(abs(template)). Times `peak`, it is CCORR's error scale. */
    double peak;          /* The largest magnitude in the window. */
    bool is_blank;        /* For a normalised method: the window is flat or not finite. */
} reference_score;

/* The score of the unrotated window whose first pixel is (y, x). The frame is padded with zeros. */
reference_score reference_score_at(conv_method method, const conv_template *templ,
                                   const conv_tensor *frame, int64_t y, int64_t x);

/* The score at a pose, for which the frame is sampled bilinearly with its edges replicated. */
double reference_score_of_pose(conv_method method, const conv_template *templ,
                               const conv_tensor *frame, double cy, double cx, double degrees);

/* Returns the unrotated hits at whole pixels, after NMS. The caller frees them. */
conv_hit *reference_hits(const conv_template *templates, int64_t count,
                         const conv_matcher_options *options, const conv_tensor *frame,
                         int64_t *hit_count);

#endif
