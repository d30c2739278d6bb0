/* The templates of a matching problem on the device. */
#ifndef CONVI_CL_MATCH_PATTERNS_H
#define CONVI_CL_MATCH_PATTERNS_H

#include "backend_opencl/cl/score.h"
#include "backend_opencl/runtime/runtime.h"

/* Starts as zeros, and may be released in any state. */
typedef struct convi_cl_templates {
    /* Templates of one size class, then of one size, then with one mask are neighbours. */
    template_info *host;
    void *device, *values;
} convi_cl_templates;

conv_status convi_cl_templates_prepare(const conv_context *ctx, const convi_score_problem *problem,
                                       convi_cl_templates *set);
void convi_cl_templates_release(const conv_context *ctx, convi_cl_templates *set);

/* Templates of one class are near enough in size to share the frame's transforms. */
int convi_cl_size_class(const convi_packed_template *given);

/* The order above; 0 if the two cover the same pixels. */
int convi_cl_compare_windows(const convi_packed_template *a, const convi_packed_template *b);

/* The positions along one side of a map. */
static inline int convi_cl_map_side(const convi_score_problem *problem, ptrdiff_t frame_side,
                                    ptrdiff_t side)
{
    return (int)(problem->same_size ? frame_side : frame_side - side + 1);
}

#endif
