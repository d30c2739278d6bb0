/* Reads an image whole or in strips, creates its plans, runs them and saves the result. */
#include "transform.h"

#include "alpha.h"
#include "explain.h"

#include <string.h>

exit_status transform_open(const char *source, const char *output, const result_settings *settings,
                           transform *files)
{
    files->path = source;
    files->options = (conv_plan_options)CONV_PLAN_OPTIONS_INIT;
    files->options.algorithm = files->common->algorithm;
    return result_open(output, settings, &files->output);
}

/* A compound kernel needs two images of floats, which should not have a large source's size. */
static bool load_source(transform *files, row_windows windows)
{
    const read_options *options = &files->common->reading;

    return image_load(files->path, options, &files->source) &&
           (!files->output.needs_floats ||
            strips_cut(options, windows, &files->output, &files->stream, &files->source));
}

bool transform_read(transform *files, row_windows windows)
{
    const read_options *options = &files->common->reading;

    if (!strips_open(files->path, options, windows, &files->output, &files->stream,
                     &files->source) ||
        (!files->stream.reader && !load_source(files, windows)))
        return false;
    notify_of_warning(files->path, &files->source);
    nodata_apply(&files->output.settings.nodata, &files->source);
    files->output.stack = (stack_axes){1, files->stream.height, files->stream.slice_pages};
    return !files->output.settings.volume || files->stream.reader ||
           stack_find_axes(&files->source, &files->output.stack) || FAIL_IN(files->path);
}

/* The pages of one slice, such as ImageJ's channels, become a batch. */
static conv_tensor volume_at(const transform *files, conv_tensor view, int64_t index)
{
    const stack_axes *stack = &files->output.stack;
    const int64_t pages = view.size[AXIS_N] / stack->outer;

    if (!files->output.settings.volume)
        return view;
    conv_tensor volume = conv_tensor_slice(view, AXIS_N, index * pages, stack->inner);
    volume.rank = 5;
    for (int axis = AXIS_H; axis <= AXIS_W; axis++) {
        volume.size[axis + 1] = view.size[axis];
        volume.stride[axis + 1] = view.stride[axis];
    }
    volume.size[AXIS_H] = pages / stack->inner;
    volume.stride[AXIS_H] = stack->inner * view.stride[AXIS_N];
    return volume;
}

conv_tensor transform_view(const transform *files, conv_tensor view)
{
    return volume_at(files, view, 0);
}

void transform_fit_size(transform *files, int64_t size[5])
{
    result *out = &files->output;
    const grid_axis z = out->change.grid.z;

    if (!out->settings.volume)
        return;
    if (size[AXIS_H] == out->stack.depth && z.first == 0 && z.stride == 1)
        out->change.grid.z.stride = 0;
    out->change.pages_per_depth = out->stack.outer * out->stack.inner;
    if (__builtin_mul_overflow(size[AXIS_H], out->change.pages_per_depth, &size[AXIS_N]))
        size[AXIS_N] = INT64_MAX; /* The limit on pixels refuses it. */
    size[AXIS_H] = size[AXIS_H + 1];
    size[AXIS_W] = size[AXIS_W + 1];
}

static bool run_plan(const transform *files, conv_plan *plan, conv_tensor source,
                     conv_tensor target)
{
    bool ok = true;

    for (int64_t i = 0; ok && i < files->output.stack.outer; i++) {
        const conv_tensor from = volume_at(files, source, i), to = volume_at(files, target, i);
        ok = library_ok(conv_plan_run(plan, &from, &to, NULL));
    }
    return ok;
}

/* Nodata takes precedence over alpha, as in GDAL. */
static conv_missing choose_missing(const transform *files)
{
    if (files->source.meta.has_nodata)
        return files->output.floats.storage ? CONV_MISSING_VALUE_TO_NAN : CONV_MISSING_VALUE;
    return files->weights_by_alpha && files->source.has_alpha ? CONV_MISSING_ALPHA
                                                              : CONV_MISSING_NONE;
}

/* Creates the plan on the previous file's context if possible, and otherwise opens a back end. */
static bool make_plan(transform *files, conv_job job, backend_preparer *prepare, void *work)
{
    files->missing = choose_missing(files);
    if (files->ctx && prepare(files->ctx, work))
        return true;
    conv_context_destroy(files->ctx);
    job.flops *= files->file_count;
    job.bytes *= files->file_count;
    return backend_open(files->common, job, prepare, work, &files->ctx);
}

/* The channels up to an alpha that other bands follow. */
static conv_tensor up_to_inner_alpha(const transform *files, conv_tensor view)
{
    return conv_tensor_slice(view, AXIS_C, 0, files->source.meta.inner_alpha + 1);
}

/* The library takes alpha last. If other bands follow it, those up to it are filtered again. */
static bool make_alpha_plan(transform *files, backend_preparer *prepare, void *work)
{
    const conv_tensor channels = files->input, target = files->output.target;
    conv_plan *const plan = files->plan;

    if (!files->weights_by_alpha || files->source.has_alpha || files->source.meta.has_nodata)
        return true;
    files->plan = NULL;
    files->missing = CONV_MISSING_ALPHA;
    files->input = up_to_inner_alpha(files, channels);
    files->output.target = up_to_inner_alpha(files, target);
    const bool ok = prepare(files->ctx, work);
    files->alpha_plan = files->plan;
    files->plan = plan;
    files->input = channels;
    files->output.target = target;
    return ok;
}

/* A magnitude of one term is its hypotenuse with 0. */
static bool add_terms(transform *files)
{
    const conv_tensor *target = &files->output.target, *term = &files->term.view;

    if (files->combination == HYPOTENUSE && !files->term_plans[0]) {
        memset(term->data, 0, view_bytes(term));
        compound_combine(HYPOTENUSE, term, target);
    }
    for (int i = 0; i < MAX_TERMS - 1 && files->term_plans[i]; i++) {
        if (!run_plan(files, files->term_plans[i], files->input, *term))
            return false;
        compound_combine(files->combination, term, target);
    }
    return true;
}

void transform_destroy_plans(transform *files)
{
    conv_plan **plans[] = {&files->plan, &files->alpha_plan, &files->conversion, files->term_plans,
                           files->term_plans + 1};

    _Static_assert(MAX_TERMS == 3, "each term's plan must be listed");
    for (size_t i = 0; i < sizeof plans / sizeof *plans; i++) {
        conv_plan_destroy(*plans[i]);
        *plans[i] = NULL;
    }
}

bool transform_apply(transform *files)
{
    const double start = clock_seconds();

    files->input.data = files->source.view.data;
    const conv_tensor *unconverted = &files->unconverted.view, *target = &files->output.target;
    bool ok =
        run_plan(files, files->plan, files->input, files->conversion ? *unconverted : *target) &&
        add_terms(files);
    if (ok && files->conversion)
        ok = library_ok(conv_plan_run(files->conversion, unconverted, target, NULL));
    if (ok && files->alpha_plan)
        ok = run_plan(files, files->alpha_plan, up_to_inner_alpha(files, files->input),
                      up_to_inner_alpha(files, files->output.target));
    files->run_seconds += clock_seconds() - start;
    return ok && (!files->filter || alpha_copy(&files->output, files->filter));
}

static bool apply_to_strip(void *files, strip_rows rows)
{
    (void)rows;
    return transform_apply(files);
}

static bool run_strips(transform *files, void *work)
{
    return files->run_strips
               ? files->run_strips(files, work)
               : strips_run(&files->stream, &files->source, &files->output, apply_to_strip, files);
}

bool transform_run(transform *files, conv_job job, backend_preparer *prepare, void *work)
{
    const double start = clock_seconds();
    const bool is_streamed = files->stream.reader != NULL;
    const double runs =
        is_streamed ? strips_count(&files->stream) * (files->output.settings.stretch ? 2 : 1)
                    : (double)files->output.stack.outer;

    job.flops *= runs;
    job.bytes *= runs;
    if (!make_plan(files, job, prepare, work) || !make_alpha_plan(files, prepare, work))
        return false;
    const double planned = clock_seconds();
    files->run_seconds = 0;
    if (!(is_streamed ? run_strips(files, work) : transform_apply(files)))
        return false;
    if (files->common->explain && is_streamed)
        explain_strips(files->stream.height, files->output.settings.volume ? "slices" : "rows");
    if (files->common->explain)
        explain_run(files->ctx, conv_plan_algorithm(files->plan),
                    conv_plan_workspace_size(files->plan), planned - start, files->run_seconds);
    return is_streamed || result_save(&files->output);
}

void transform_close(transform *files)
{
    transform_destroy_plans(files);
    image_free(&files->unconverted);
    image_free(&files->term);
    files->run_strips = NULL;
    result_free(&files->output);
    image_free(&files->source);
    strips_close(&files->stream);
}
