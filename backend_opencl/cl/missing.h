#ifndef CONVI_CL_JOB_MISSING_H
#define CONVI_CL_JOB_MISSING_H

#include "backend/missing_rule.h"
#include "wide.h"

/* As convi_missing_job. The merging kernel's weights are a convi_missing_filter for each channel.
 */
typedef struct missing_job {
    wide_view in, out, split, filtered;
    wide_axis y, x;
    wide anchor_y, anchor_x, groups, count;
    convi_missing_rule rule;
    int in_type, out_type, border, has_anchor;
    float border_value;
} missing_job;

#endif
