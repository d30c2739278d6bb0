/* conv filter: convolves or cross-correlates images with a kernel. */
#include "alpha.h"
#include "kernel.h"
#include "transform_files.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

typedef struct filter_settings {
    kernel_spec kernel;
    border_setting border;
    pad_setting pad;
    size_3d stride, dilation;
    int64_t groups;
    const char *bias;
    bool convolve, unit_sum;
    result_settings output;
} filter_settings;

typedef struct filter_work {
    const filter_settings *settings;
    kernel filter;
    conv_desc desc;
    transform files;
} filter_work;

static bool check_usage(const filter_settings *settings)
{
    if (!settings->kernel.text)
        return FAIL("--kernel is missing");
    if (!check_depth_has_volume(settings->kernel.size.names_depth || settings->stride.names_depth ||
                                    settings->dilation.names_depth || settings->pad.names_depth,
                                settings->output.volume))
        return false;
    if (settings->kernel.source == KERNEL_SOBEL_Z && !settings->output.volume)
        return FAIL("sobel-z runs along the depth, so it needs --volume");
    if (settings->unit_sum && compound_is_named(&settings->kernel))
        return FAIL("--unit-sum cannot go with %s, whose sum is fixed", settings->kernel.text);
    if (settings->bias && settings->kernel.source == KERNEL_GRADIENT)
        return FAIL("--bias cannot go with %s, which is a magnitude", settings->kernel.text);
    return !(settings->border.valid && settings->pad.given) ||
           FAIL("--border valid means no padding, so it cannot go with --pad");
}

static bool load_kernel(void *argument)
{
    filter_work *work = argument;
    const filter_settings *settings = work->settings;
    kernel *filter = &work->filter;
    const bool is_volume = settings->output.volume,
               is_padded = settings->pad.given || settings->border.valid;

    return (compound_is_named(&settings->kernel)
                ? compound_load(&settings->kernel, is_volume, is_padded, filter)
                : kernel_load(&settings->kernel, is_volume, filter)) &&
           (!settings->unit_sum || kernel_scale_to_unit_sum(filter)) &&
           (!settings->bias || kernel_load_bias(settings->bias, filter));
}

static conv_desc describe(const filter_settings *settings, const kernel *filter)
{
    const pad_setting pad = settings->pad;
    conv_desc desc = CONV_DESC_INIT;

    kernel_describe(filter, &desc);
    desc.groups = settings->groups;
    desc.flip = settings->convolve;
    desc.border = settings->border.border;
    desc.border_value_f64 = settings->border.value;
    desc.padding = pad.given || settings->border.valid ? CONV_PAD_EXPLICIT : CONV_PAD_SAME;
    desc.window = window_of(settings->stride, settings->dilation, pad);
    desc.volume = settings->output.volume;
    if (desc.volume)
        desc.depth_window = depth_window_of(settings->stride, settings->dilation, pad);
    return desc;
}

static operation_kind kind_of(const filter_work *work)
{
    const conv_tensor *weights = &work->desc.weights;
    const double channels = (double)work->files.source.view.size[AXIS_C];

    /* 4-D weights that cover all the channels treat alpha as one of them. */
    if (weights->rank >= 4)
        return (double)weights->size[1] * (double)work->desc.groups == channels
                   ? OPERATION_TAKES_ALPHA
                   : OPERATION_COPIES_ALPHA;
    return kernel_smooths(&work->filter) ? OPERATION_SMOOTHS : OPERATION_COPIES_ALPHA;
}

/* Shrinks a bias or a group count that was given for all the channels to the filtered ones. */
static void fit_to_channels(filter_work *work)
{
    conv_desc *desc = &work->desc;
    const int64_t all = work->files.source.view.size[AXIS_C], used = work->files.input.size[AXIS_C];

    if (desc->weights.rank < 4 && desc->bias.rank && desc->bias.size[0] == all)
        desc->bias.size[0] = used;
    if (desc->weights.rank < 4 && desc->groups == all)
        desc->groups = used;
}

static bool prepare_images(filter_work *work)
{
    const conv_desc *desc = &work->desc;
    transform *files = &work->files;
    const operation_kind kind = kind_of(work);
    int64_t size[5];

    files->weights_by_alpha = alpha_choose(&files->output, &files->source, kind);
    if (kind == OPERATION_TAKES_ALPHA && !files->output.settings.keep_alpha)
        files->input = files->source.view;
    else
        files->input = result_channels_to_process(&files->output, &files->source);
    fit_to_channels(work);
    const conv_tensor source = transform_view(files, files->input);
    if (!library_ok(
            (desc->volume ? conv_desc_output_size_3d : conv_desc_output_size)(desc, &source, size)))
        return FAIL_IN(files->path);

    files->output.change = change_by_filter(desc);
    files->output.change.weight_sum = kernel_sum(&work->filter);
    files->output.change.scales_offset = !(fabs(files->output.change.weight_sum - 1) < 1e-6);
    transform_fit_size(files, size);
    const bool border_is_in_range =
        desc->border_value_f64 >= traits_of(files->source.view.type)->min &&
        desc->border_value_f64 <= files->source.maxval;
    files->combination = work->filter.combination;
    if (!result_allocate(&files->output, &files->source, size,
                         border_is_in_range ? kernel_gain(&work->filter) : INFINITY,
                         &files->common->reading))
        return false;
    files->term.axes = files->output.floats.axes;
    return !compound_is_named(&work->settings->kernel) ||
           image_allocate(&files->term, files->output.target.type, size,
                          files->common->reading.max_pixels);
}

static conv_status create_plan(conv_context *ctx, filter_work *work, const kernel *filter,
                               conv_plan **plan)
{
    transform *files = &work->files;
    const conv_tensor source = transform_view(files, files->input);
    const conv_tensor target = transform_view(files, files->output.target);

    kernel_describe(filter, &work->desc);
    fit_to_channels(work);
    work->desc.missing = files->missing;
    work->desc.missing_value_f64 = files->source.meta.nodata;
    return conv_plan_create(ctx, &work->desc, &source, &target, &files->options, plan);
}

/* A forced algorithm may not take a separable kernel, so this retries with the outer product. */
static bool plan_term(conv_context *ctx, filter_work *work, const kernel *filter, conv_plan **plan)
{
    conv_status status = create_plan(ctx, work, filter, plan);

    if (status == CONV_ERR_UNSUPPORTED && filter->column.rank) {
        kernel whole = {.bias = filter->bias};
        if (kernel_expand(filter, &whole.weights))
            status = create_plan(ctx, work, &whole, plan);
        free(whole.weights.data);
    }
    return library_ok(status);
}

static bool make_plan(conv_context *ctx, void *argument)
{
    filter_work *work = argument;
    conv_plan **term_plan = work->files.term_plans;
    bool ok = plan_term(ctx, work, &work->filter, &work->files.plan);

    for (const kernel *term = work->filter.next; ok && term; term = term->next)
        ok = plan_term(ctx, work, term, term_plan++);
    kernel_describe(&work->filter, &work->desc);
    if (!ok && work->filter.next)
        transform_destroy_plans(&work->files);
    return ok;
}

static row_windows windows_of(const conv_desc *desc)
{
    const bool wraps = desc->border == CONV_BORDER_WRAP;

    return desc->volume
               ? slab_windows(filter_taps(desc, 2), desc->depth_window, desc->padding, wraps)
               : (row_windows){filter_taps(desc, 1), desc->window, desc->padding, wraps};
}

static bool filter_file(void *argument)
{
    filter_work *work = argument;
    const filter_settings *settings = work->settings;
    transform *files = &work->files;
    conv_job job = CONV_JOB_INIT;

    work->desc = describe(settings, &work->filter);
    files->output.keeps_flat =
        work->desc.weights.rank < 4 &&
        (settings->border.valid || settings->border.border != CONV_BORDER_CONSTANT);
    files->output.keeps_brightness = fabs(kernel_sum(&work->filter) - 1) < 0.01;
    files->output.needs_floats = compound_is_named(&settings->kernel);
    files->filter = &work->desc;
    if (!transform_read(files, windows_of(&work->desc)) || !prepare_images(work))
        return false;
    const conv_tensor source = transform_view(files, files->input);
    const conv_tensor target = transform_view(files, files->output.target);
    return library_ok(conv_desc_job(&work->desc, &source, &target, &job)) &&
           transform_run(files, job, make_plan, work);
}

static exit_status run_filter(const arguments *given)
{
    const filter_settings *settings = given->settings;
    filter_work work = {.settings = settings};

    if (!check_usage(settings))
        return EXIT_USAGE;
    const exit_status status = transform_all(
        given, &settings->output, (transform_steps){load_kernel, filter_file}, &work, &work.files);
    kernel_free(&work.filter);
    return status;
}

#define AT(field) offsetof(filter_settings, field)

static const option_spec options[] = {
    {"kernel", "K", parse_kernel, AT(kernel), "a file, or one of those below"},
    {"convolve", NULL, parse_switch, AT(convolve), "flip the kernel (default: cross-correlate)"},
    {"border", "B", parse_border, AT(border), "what lies outside the image; see below"},
    {"pad", "T,L,B,R", parse_pad, AT(pad), "pad by this much (default: to keep the size)"},
    {"stride", "S", parse_size_3d, AT(stride), "the step between outputs, N or HxW"},
    {"dilation", "D", parse_size_3d, AT(dilation), "the step between a kernel's taps, N or HxW"},
    {"groups", "G", parse_count, AT(groups), "split the channels of a 4-D kernel"},
    {"bias", "FILE", parse_text, AT(bias), "a number to add to each output channel"},
    {"unit-sum", NULL, parse_switch, AT(unit_sum), "divide the kernel by its sum"},
    {"stretch", NULL, parse_switch, AT(output.stretch),
     "scale each channel to 0..1, or to its type's range"},
    {"type", "T", parse_type, AT(output.type), "the output's type: u8, u16, i16, f32 or f64"},
    {"keep-alpha", NULL, parse_switch, AT(output.keep_alpha), "copy alpha instead of filtering it"},
    {"plain-alpha", NULL, parse_switch, AT(output.plain_alpha), "treat alpha as one more channel"},
    {"nodata", "V", parse_nodata, AT(output.nodata), "missing samples: a number, nan or none"},
    {"out", "DIR", parse_text, AT(output.folder), "take many inputs, and write into this folder"},
    VOLUME_OPTION,
    FILE_OPTIONS,
    {0},
};

static filter_settings settings = {.border.border = CONV_BORDER_REFLECT101,
                                   .stride = {1, 1, 1, false},
                                   .dilation = {1, 1, 1, false},
                                   .groups = 1};

const command filter_command = {
    .name = "filter",
    .summary = "Filter an image with a kernel.",
    .usage = "(IN OUT | IN... --out DIR) --kernel K [OPTION...]",
    .details = "IN is PNG, JPEG, TIFF, WebP, FITS, BMP, PGM/PPM or .npy. OUT is .png, .jpg,\n"
               ".tif, .webp, .fits, .pgm, .ppm or .npy. An image keeps the input's type and\n"
               "metadata, and .npy is float32.\n"
               "\n"
               "Smoothing weights colour by alpha, and other kernels copy alpha. Samples with\n"
               "the file's nodata value are left out, and stay missing.\n"
               "\n"
               "Kernels:\n"
               "  FILE         a table of numbers, a grey image, or a .npy array: H x W\n"
               "               filters each channel alike, K x C x H x W mixes channels\n"
               "  gauss:SIGMA  radius ceil(4 SIGMA), sum 1; or gauss:SY,SX\n"
               "  box:N        N x N (or HxW), sum 1\n"
               "  log:SIGMA    the Laplacian of a Gaussian\n"
               "  dog:S1,S2    gauss:S1 less gauss:S2\n"
               "  unsharp:S,A  the image, plus A times its difference from gauss:S\n"
               "  gradient:S   the magnitude of a Gaussian's gradient\n"
               "  sobel-x      sobel-y      laplace      sharpen\n"
               "  -1  0  1     -1 -2 -1      0  1  0      0 -1  0\n"
               "  -2  0  2      0  0  0      1 -4  1     -1  5 -1\n"
               "  -1  0  1      1  2  1      0  1  0      0 -1  0\n"
               "\n"
               "With --volume, kernels have a depth: gauss:SZ,SY,SX, box:DxHxW, or an array of\n"
               "D x H x W. So have the named kernels, and strides and dilations of N or DxHxW.\n"
               "sobel-z is the difference along the depth.\n"
               "\n"
               "Borders, by what lies left of a b c d:\n"
               "  reflect101   d c b (default)     wrap         b c d\n"
               "  reflect      c b a               zero         0 0 0\n"
               "  replicate    a a a               constant:V   V V V\n"
               "  valid        nothing: the output is smaller\n"
               "\n"
               "Examples:\n"
               "  conv filter photo.jpg blurred.png --kernel gauss:2\n"
               "  conv filter scan.tif edges.png --kernel sobel-x --stretch\n"
               "  conv filter stack.tif smooth.tif --volume --kernel gauss:1,2,2\n",
    .options = options,
    .settings = &settings,
    .min_operands = 1,
    .max_operands = INT_MAX,
    .run = run_filter,
};
