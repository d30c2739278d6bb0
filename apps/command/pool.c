/* conv pool: average and maximum pooling of images. */
#include "alpha.h"
#include "global_pool.h"
#include "option_values.h"
#include "transform_files.h"

#include <limits.h>
#include <string.h>

typedef struct pool_settings {
    size_3d average, maximum, stride, dilation; /* The first three are 0 unless they are given. */
    pad_setting pad;
    bool ceil_mode, count_padding;
    result_settings output;
} pool_settings;

typedef struct pool_work {
    const pool_settings *settings;
    conv_pool_desc desc;
    transform files;
} pool_work;

static bool parse_window(const char *text, void *field)
{
    if (strcmp(text, "global") != 0)
        return parse_size_3d(text, field) || FAIL("%s, or global", failure_reason());
    *(size_3d *)field = (size_3d){CONV_POOL_GLOBAL, CONV_POOL_GLOBAL, CONV_POOL_GLOBAL, false};
    return true;
}

static bool check_usage(const pool_settings *settings)
{
    if (!settings->average.height == !settings->maximum.height)
        return FAIL("give either --avg or --max");
    return check_depth_has_volume(settings->average.names_depth || settings->maximum.names_depth ||
                                      settings->stride.names_depth ||
                                      settings->dilation.names_depth || settings->pad.names_depth,
                                  settings->output.volume);
}

static conv_pool_desc describe(const pool_settings *settings)
{
    const size_3d window = settings->maximum.height ? settings->maximum : settings->average;
    const size_3d usual_stride =
        window.height == CONV_POOL_GLOBAL ? (size_3d){1, 1, 1, false} : window;
    const size_3d stride = settings->stride.height ? settings->stride : usual_stride;
    conv_pool_desc desc = CONV_POOL_DESC_INIT;

    desc.pooling = settings->maximum.height ? CONV_POOL_MAX : CONV_POOL_AVERAGE;
    desc.height = window.height;
    desc.width = window.width;
    desc.window = window_of(stride, settings->dilation, settings->pad);
    desc.ceil_mode = settings->ceil_mode;
    desc.count_padding = settings->count_padding;
    if (settings->output.volume) {
        desc.volume = 1;
        desc.depth = window.depth;
        desc.depth_window = depth_window_of(stride, settings->dilation, settings->pad);
    }
    return desc;
}

static bool make_plan(conv_context *ctx, void *argument)
{
    pool_work *work = argument;
    transform *files = &work->files;
    const conv_tensor source = transform_view(files, files->input);
    const conv_tensor target = transform_view(files, files->output.target);

    work->desc.missing = files->missing;
    work->desc.missing_value_f64 = files->source.meta.nodata;
    return library_ok(
        conv_plan_create_pool(ctx, &work->desc, &source, &target, &files->options, &files->plan));
}

static bool plan_and_run(pool_work *work)
{
    transform *files = &work->files;
    const conv_tensor source = transform_view(files, files->input);
    const conv_tensor target = transform_view(files, files->output.target);
    conv_job job = CONV_JOB_INIT;

    return library_ok(conv_pool_desc_job(&work->desc, &source, &target, &job)) &&
           transform_run(files, job, make_plan, work);
}

static bool reduce_strips(transform *files, void *work)
{
    return global_pool_run(files, ((const pool_work *)work)->desc.pooling);
}

/* Plans a pooling of each row, for global_pool_run(). */
static bool pool_globally_in_strips(pool_work *work)
{
    transform *files = &work->files;
    const int64_t *whole = files->stream.reader->header.view.size;
    const int64_t channels = files->input.size[AXIS_C];
    const int64_t size[4] = {whole[AXIS_N], channels, 1, 1};
    const int64_t rows_size[4] = {1, channels, files->stream.height, 1};
    image rows = {0};

    files->output.change = change_by_pooling(&work->desc, &files->stream.reader->header.view);
    files->output.needs_floats = true;
    files->run_strips = reduce_strips;
    work->desc.height = 1;
    bool ok = result_allocate(&files->output, &files->source, size, 1, &files->common->reading) &&
              image_allocate(&rows, files->output.floats.view.type, rows_size, INT64_MAX);
    files->output.target = rows.view;
    ok = ok && plan_and_run(work);
    image_free(&rows);
    return ok;
}

static bool pool_file(void *argument)
{
    static const conv_window plain = CONV_WINDOW_INIT;
    pool_work *work = argument;
    const conv_pool_desc *desc = &work->desc;
    transform *files = &work->files;
    int64_t size[5];

    work->desc = describe(work->settings);
    const bool is_global = desc->height == CONV_POOL_GLOBAL;
    const bool by_rows =
        is_global && !desc->volume && memcmp(&desc->window, &plain, sizeof plain) == 0;
    const int64_t taps = by_rows ? 1 : is_global ? 0 : desc->volume ? desc->depth : desc->height;
    if (!transform_read(files, desc->volume
                                   ? slab_windows(taps, desc->depth_window, desc->padding, false)
                                   : (row_windows){taps, desc->window, desc->padding, false}))
        return false;
    files->weights_by_alpha =
        alpha_choose(&files->output, &files->source,
                     desc->pooling == CONV_POOL_MAX ? OPERATION_TAKES_ALPHA : OPERATION_SMOOTHS);
    files->input = result_channels_to_process(&files->output, &files->source);
    if (by_rows && files->stream.reader)
        return pool_globally_in_strips(work);
    const conv_tensor source = transform_view(files, files->input);
    if (!library_ok((desc->volume ? conv_pool_desc_output_size_3d
                                  : conv_pool_desc_output_size)(desc, &source, size)))
        return FAIL_IN(files->path);
    files->output.change = change_by_pooling(desc, &source);
    transform_fit_size(files, size);
    return result_allocate(&files->output, &files->source, size, 1, &files->common->reading) &&
           plan_and_run(work);
}

static exit_status run_pool(const arguments *given)
{
    const pool_settings *settings = given->settings;
    pool_work work = {.settings = settings};

    if (!check_usage(settings))
        return EXIT_USAGE;
    return transform_all(given, &settings->output, (transform_steps){NULL, pool_file}, &work,
                         &work.files);
}

#define AT(field) offsetof(pool_settings, field)

static const option_spec options[] = {
    {"avg", "K", parse_window, AT(average), "average windows of N, HxW or global"},
    {"max", "K", parse_window, AT(maximum), "or take their maximum"},
    {"stride", "S", parse_size_3d, AT(stride), "the step between windows (default: K)"},
    {"pad", "P", parse_pad, AT(pad), "pad all sides by P, or each by T,L,B,R"},
    {"dilation", "D", parse_size_3d, AT(dilation), "the step between a window's taps, N or HxW"},
    {"ceil", NULL, parse_switch, AT(ceil_mode), "keep a last window that sticks out"},
    {"count-pad", NULL, parse_switch, AT(count_padding), "count padding in averages, as zeros"},
    {"type", "T", parse_type, AT(output.type), "the output's type: u8, u16, i16, f32 or f64"},
    {"plain-alpha", NULL, parse_switch, AT(output.plain_alpha), "treat alpha as one more channel"},
    {"nodata", "V", parse_nodata, AT(output.nodata), "missing samples: a number, nan or none"},
    {"out", "DIR", parse_text, AT(output.folder), "take many inputs, and write into this folder"},
    VOLUME_OPTION,
    FILE_OPTIONS,
    {0},
};

static pool_settings settings = {.dilation = {1, 1, 1, false}};

const command pool_command = {
    .name = "pool",
    .summary = "Take the average or the maximum of each window of an image.",
    .usage = "(IN OUT | IN... --out DIR) (--avg K | --max K) [OPTION...]",
    .details = "IN and OUT are as for conv filter. An average weights colour by alpha. Padding\n"
               "never wins a maximum, and every window must hold a pixel of the image.\n"
               "With --volume, N is a cube, and windows and steps may be DxHxW.\n"
               "\n"
               "Examples:\n"
               "  conv pool photo.jpg half.png --avg 2\n"
               "  conv pool scan.tif smooth.tif --avg 31 --stride 1 --pad 15\n"
               "  conv pool maps.npy peaks.npy --max global\n"
               "  conv pool stack.tif small.tif --volume --avg 2x4x4\n",
    .options = options,
    .settings = &settings,
    .min_operands = 1,
    .max_operands = INT_MAX,
    .run = run_pool,
};
