/* The steps that conv filter, pool and rank share: read IN, run a plan, and write OUT. */
#ifndef CONV_APPS_TRANSFORM_H
#define CONV_APPS_TRANSFORM_H

#include "backend.h"
#include "compound.h"
#include "strips.h"

#include <conv/convolution.h>

typedef struct transform {
    const common_settings *common;
    const char *path; /* The source's path. */
    image source;     /* The whole image, or one strip of it. */
    strips stream;
    const conv_desc *filter; /* The geometry for copying alpha. NULL for pooling. */
    conv_tensor input;       /* The channels of the source that the plan reads. */
    result output;
    conv_plan_options options;
    bool weights_by_alpha;
    conv_missing missing; /* What `prepare` must put in the plan's descriptor. */
    double file_count;    /* About how many files will share the context. */
    conv_context *ctx;
    conv_plan *plan;
    conv_plan *alpha_plan; /* For the channels up to an alpha that is not the last; or NULL. */
    /* For a plan that keeps the type where the target has another: its output, and what converts
     * that. */
    image unconverted;
    conv_plan *conversion;
    /* The terms of a compound kernel after `plan`'s. Each is computed into `term`, in turn. */
    conv_plan *term_plans[MAX_TERMS - 1];
    image term;
    combination combination;
    /* If set, takes the place of strips_run(). */
    bool (*run_strips)(struct transform *files, void *work);
    double run_seconds; /* Spent in the plan. */
} transform;

/* Checks the output, and reads nothing yet. Call transform_close() in any case. */
exit_status transform_open(const char *source, const char *output, const result_settings *settings,
                           transform *files);

/* Reads the source, or prepares to read it in strips. */
bool transform_read(transform *files, row_windows windows);

/*
 * A view of the source or of the output, as plans take it. With --volume it gets rank 5, and covers
 * the first of the `output.stack.outer` volumes. transform_apply() runs the plans on each in turn.
 */
conv_tensor transform_view(const transform *files, conv_tensor view);

/* Turns the sizes that the library gives for such a view's output, 4 or 5, into an image's four. */
void transform_fit_size(transform *files, int64_t size[5]);

/* Calls `prepare` to create `plan` on the back end that suits the job, runs it, and saves. */
bool transform_run(transform *files, conv_job job, backend_preparer *prepare, void *work);

/* Runs the plans once, on the source or on the strip of it that is in memory. */
bool transform_apply(transform *files);

void transform_destroy_plans(transform *files);

/* Keeps the context for the next file. */
void transform_close(transform *files);

#endif
