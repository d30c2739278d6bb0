#include "transform.h"

#include "explain.h"

exit_status transform_open(const arguments *given, const result_settings *settings, transform *out)
{
    *out = (transform){
        .common = &given->common, .path = given->operands[0], .options = CONV_PLAN_OPTIONS_INIT};
    out->options.algorithm = given->common.algorithm;
    return result_open(given->operands[1], settings, &out->output);
}

bool transform_read(transform *files)
{
    if (!image_load(files->path, &files->common->reading, &files->source))
        return false;
    notify_of_warning(files->path, &files->source);
    return true;
}

bool transform_run(transform *files, conv_job job, backend_preparer *prepare, void *work)
{
    const double start = clock_seconds();

    if (!backend_open(files->common, job, prepare, work, &files->ctx))
        return false;
    const double planned = clock_seconds();
    if (!library_ok(conv_plan_run(files->plan, &files->input, &files->output.target, NULL)))
        return false;
    if (files->common->explain)
        explain_run(files->ctx, conv_plan_algorithm(files->plan),
                    conv_plan_workspace_size(files->plan), planned - start,
                    clock_seconds() - planned);
    return result_save(&files->output);
}

void transform_close(transform *files)
{
    conv_plan_destroy(files->plan);
    conv_context_destroy(files->ctx);
    result_free(&files->output);
    image_free(&files->source);
}
