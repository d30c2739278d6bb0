/* What conv filter and conv pool share: from the file IN, through one plan, to the file OUT. */
#ifndef CONV_APPS_TRANSFORM_H
#define CONV_APPS_TRANSFORM_H

#include "backend.h"
#include "result.h"

typedef struct transform {
    const common_settings *common;
    const char *path; /* Of the source. */
    image source;
    conv_tensor input; /* The channels of the source that the plan reads. */
    result output;
    conv_plan_options options;
    conv_context *ctx;
    conv_plan *plan;
} transform;

/* Checks the output, and reads nothing yet. Call transform_close() in any case. */
exit_status transform_open(const arguments *given, const result_settings *settings, transform *out);

bool transform_read(transform *files);

/* Has `prepare` make the `plan` on the back end that suits the job, runs it, and saves. */
bool transform_run(transform *files, conv_job job, backend_preparer *prepare, void *work);

void transform_close(transform *files);

#endif
