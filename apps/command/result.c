/* Chooses the output's type and axes, converts the filtered samples to it, and reports any loss. */
#include "result.h"

#include "files/output.h"
#include "option_values.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

bool parse_type(const char *text, void *field)
{
    static const conv_type types[] = {CONV_U8, CONV_U16, CONV_I16, CONV_F32, CONV_F64};
    int index;

    if (!parse_choice(text, "u8|u16|i16|f32|f64", &index))
        return false;
    *(type_setting *)field = (type_setting){true, types[index]};
    return true;
}

bool parse_quality(const char *text, void *field)
{
    return parse_integer(text, 1, 100, field);
}

static bool check_quality(const result *out)
{
    return !out->settings.quality || out->format->takes_quality ||
           FAIL("%s: %s is lossless, so it takes no --quality", out->path, out->format->name);
}

static bool check_type(const result *out)
{
    const type_setting asked = out->settings.type;

    return !asked.given || (out->format->types & TYPE_BIT(asked.type)) ||
           FAIL("%s: %s cannot hold --type %s; write .tif or .npy", out->path, out->format->name,
                type_name(asked.type));
}

exit_status result_open(const char *path, const result_settings *settings, result *out)
{
    *out = (result){.path = path, .settings = *settings};
    if (!format_of_output(path, &out->format) || !check_type(out) || !check_quality(out))
        return EXIT_USAGE;
    const bool ok = (format_check_built(out->format) && output_check(path)) || FAIL_IN(path);
    return ok ? EXIT_DONE : EXIT_FAILED;
}

conv_tensor result_channels_to_process(result *out, const image *source)
{
    out->drops_alpha = source->has_alpha && out->format->needs_colours;
    out->settings.keep_alpha &= source->has_alpha && !out->drops_alpha;
    const bool without_alpha = out->drops_alpha || out->settings.keep_alpha;
    return conv_tensor_slice(source->view, AXIS_C, 0, source->view.size[AXIS_C] - without_alpha);
}

static conv_type choose_type(const result *out, conv_type own)
{
    if (out->settings.type.given)
        return out->settings.type.type;
    if (out->format->is_array)
        return own == CONV_F64 ? CONV_F64 : CONV_F32;
    return out->format->types & TYPE_BIT(own) ? own : CONV_U8;
}

bool result_widens_to_floats(const result *out, conv_type source_type)
{
    return !type_is_float(source_type) &&
           (out->settings.stretch || type_is_float(choose_type(out, source_type)));
}

/* Where the format forces fewer bits on integers, they are scaled so that white stays white. */
static double depth_scale(const result *out)
{
    const bool is_forced = !out->settings.type.given && sample_bytes(out->source->view.type) == 2 &&
                           out->stored.view.type == CONV_U8;
    return is_forced ? (double)out->stored.maxval / out->source->maxval : 1;
}

/* The source's axes, or the nearest that can hold the result. */
static image_axes choose_axes(const image *source, image_axes layout, const int64_t size[4])
{
    const image_axes axes = source->axes != AXES_ANY ? source->axes : layout;
    const bool batch = size[AXIS_N] > 1, grey = size[AXIS_C] == 1;

    if (axes == AXES_NHW)
        return grey ? AXES_NHW : AXES_NCHW;
    if (batch && axes != AXES_NHWC)
        return AXES_NCHW;
    if (axes == AXES_ANY || axes == AXES_HW)
        return grey ? AXES_HW : AXES_HWC;
    return axes;
}

static bool allocate_stored(result *out, const int64_t size[4], const read_options *limits)
{
    const image *source = out->source;
    image *stored = &out->stored;
    const int64_t channels = size[AXIS_C] + out->settings.keep_alpha;
    const int64_t whole[4] = {size[AXIS_N], channels, size[AXIS_H], size[AXIS_W]};

    if (out->format->is_array)
        stored->axes = choose_axes(source, limits->layout, whole);
    if (!format_check_size(out->format, whole) ||
        !image_allocate(stored, choose_type(out, source->view.type), whole, limits->max_pixels))
        return false;
    stored->has_alpha = source->has_alpha && channels == source->view.size[AXIS_C];
    if (channels == source->view.size[AXIS_C])
        stored->meta = source->meta;
    out->shows_channel_as_alpha =
        out->format->max_channels == 4 && channels % 2 == 0 && !stored->has_alpha;
    if (out->format->holds_maxval && stored->view.type == source->view.type &&
        !out->settings.type.given && !out->settings.stretch)
        stored->maxval = source->maxval;
    return true;
}

static bool allocate_stats(result *out, int64_t channels)
{
    out->stats = calloc((size_t)channels, sizeof *out->stats);
    for (int64_t c = 0; out->stats && c < channels; c++)
        out->stats[c] = (channel_stats){.range = {INFINITY, -INFINITY}, .source_value = NAN};
    return out->stats || FAIL("no memory for the ranges of %" PRId64 " channels", channels);
}

bool result_allocate(result *out, const image *source, const int64_t size[4], double gain,
                     const read_options *limits)
{
    out->source = out->change.source = source;
    out->change.changes_unit = out->settings.stretch;
    out->change.changes_range = out->settings.stretch || !(fabs(gain - 1) < 0.01);
    if (!allocate_stored(out, size, limits))
        return FAIL_IN(out->path);
    if (out->settings.stretch && !allocate_stats(out, size[AXIS_C]))
        return false;
    out->changes_nodata = nodata_fit(source, &out->stored);

    /* The library saturates without counting, so it writes integers only if nothing can clip. */
    const conv_type own = source->view.type, type = out->stored.view.type;
    const bool fits = type_is_float(type) ||
                      (source->maxval > 0 && gain * source->maxval < out->stored.maxval + 0.1 &&
                       traits_of(own)->min >= traits_of(type)->min);
    if (fits && !out->settings.stretch && !out->needs_floats && !out->changes_nodata &&
        depth_scale(out) == 1) {
        out->target = conv_tensor_slice(out->stored.view, AXIS_C, 0, size[AXIS_C]);
        return true;
    }
    out->floats.axes = out->stored.axes;
    const bool ok =
        image_allocate(&out->floats, own == CONV_F64 || type == CONV_F64 ? CONV_F64 : CONV_F32,
                       size, limits->max_pixels);
    out->target = out->floats.view;
    return ok;
}

/*
 * Whether a channel has a valid sample other than `value`. If that is NaN, the first sample sets
 * it.
 */
static bool channel_varies(const image *from, int64_t c, double *value)
{
    const conv_tensor *view = &from->view;

    for (int64_t n = 0; n < view->size[AXIS_N]; n++) {
        for (int64_t y = 0; y < view->size[AXIS_H]; y++) {
            const char *row = view_row(view, n, c, y);
            for (int64_t x = 0; x < view->size[AXIS_W]; x++) {
                const double sample = sample_get(row + x * view->stride[AXIS_W], view->type);
                if (sample == *value || nodata_is_missing(from, sample))
                    continue;
                if (!isnan(*value) || !isfinite(sample))
                    return true;
                *value = sample;
            }
        }
    }
    return false;
}

conv_tensor result_rows_of(const result *out, conv_tensor view, int64_t first, int64_t count)
{
    const int64_t pages = out->stack.inner;

    return out->settings.volume ? conv_tensor_slice(view, AXIS_N, first * pages, count * pages)
                                : conv_tensor_slice(view, AXIS_H, first, count);
}

int64_t result_count_rows(const result *out, const conv_tensor *view)
{
    return out->settings.volume ? view->size[AXIS_N] / out->stack.inner : view->size[AXIS_H];
}

void result_measure_rows(result *out, int64_t first, int64_t count)
{
    const conv_tensor rows = result_rows_of(out, out->floats.view, first, count);

    for (int64_t c = 0; c < rows.size[AXIS_C]; c++) {
        const conv_tensor channel = conv_tensor_slice(rows, AXIS_C, c, 1);
        const value_range range = pointwise_finite_range(&channel);
        channel_stats *stats = &out->stats[c];
        stats->range.min = fmin(stats->range.min, range.min);
        stats->range.max = fmax(stats->range.max, range.max);
        stats->source_varies = stats->source_varies || !out->keeps_flat ||
                               channel_varies(out->source, c, &stats->source_value);
    }
}

/* The stretched value of a constant channel: 0, except that visible alpha becomes opaque. */
static double stretched_flat(double value, double top, bool is_alpha)
{
    return is_alpha && value > 0 ? top : 0;
}

/* Maps a channel's finite values onto 0..top. */
static linear_map stretch_map(const channel_stats *stats, double top, bool is_alpha)
{
    const double min = stats->range.min, max = stats->range.max;

    /* An FFT leaves rounding noise on a constant channel, which must not be stretched. */
    if (!stats->source_varies && !isnan(stats->source_value))
        return (linear_map){.scale = 0, .base = stretched_flat(stats->source_value, top, is_alpha)};
    if (min < max)
        return (linear_map){.origin = min, .scale = top / 2 / (max / 2 - min / 2)};
    const double value = min == max ? min : 0;
    return (linear_map){.origin = value, .scale = 1, .base = stretched_flat(value, top, is_alpha)};
}

static void map_channels(const conv_tensor *from, int64_t first, int64_t count, linear_map map,
                         const image *to, clip_stats *lost)
{
    const conv_tensor source = conv_tensor_slice(*from, AXIS_C, first, count);
    const conv_tensor target = conv_tensor_slice(to->view, AXIS_C, first, count);

    clip_stats_add(lost, pointwise_map(&source, map, &target, to->maxval));
}

static void convert(const result *out, clip_stats *lost)
{
    const image *stored = &out->stored;
    const conv_tensor *floats = &out->floats.view;
    const int64_t last = stored->view.size[AXIS_C] - 1;
    const double top = stored->maxval ? stored->maxval : 1;
    const linear_map unchanged = {.scale = 1};

    if (out->settings.stretch) {
        for (int64_t c = 0; c < floats->size[AXIS_C]; c++)
            map_channels(floats, c, 1,
                         stretch_map(&out->stats[c], top, stored->has_alpha && c == last), stored,
                         lost);
    } else if (out->floats.storage) {
        map_channels(floats, 0, floats->size[AXIS_C], (linear_map){.scale = depth_scale(out)},
                     stored, lost);
    }
    if (out->floats.storage && stored->meta.has_nodata) {
        nodata_mark(floats, stored);
        lost->nan_count = 0;
    }
    if (out->alpha.view.rank > 0) {
        /* Opaque stays opaque in another type. */
        const double own_top = out->source->maxval ? out->source->maxval : 1;
        const bool rescale = stored->maxval || out->settings.stretch;
        const int64_t channel = out->settings.keep_alpha ? last : out->source->meta.inner_alpha;
        const conv_tensor to = conv_tensor_slice(stored->view, AXIS_C, channel, 1);
        const linear_map map = rescale ? (linear_map){.scale = top / own_top} : unchanged;
        clip_stats_add(lost, pointwise_map(&out->alpha.view, map, &to, stored->maxval));
    }
}

/* Whether to advise --stretch. It would shift colours, and greys that the kernel preserves. */
static bool stretch_helps(const result *out)
{
    return out->stored.view.size[AXIS_C] - out->stored.has_alpha == 1 &&
           !(out->keeps_brightness && out->source->maxval == out->stored.maxval);
}

static void report_lost_metadata(const result *out)
{
    const metadata *meta = &out->stored.meta;
    const char *format = out->format->name, *lost = meta->parts[PART_OTHER].data;

    notify_of_warning(out->path, &out->stored);
    if (lost)
        notify("%s: metadata that was not carried to %s: %s", out->path, format, lost);
    if (meta->has_nodata && !isnan(meta->nodata) && !out->format->holds_nodata &&
        !out->settings.nodata.given && !out->settings.strip)
        notify("%s: %s cannot mark %g as nodata; .tif does", out->path, format, meta->nodata);
}

static void report_losses(const result *out, const clip_stats *lost)
{
    const conv_tensor *view = &out->stored.view;
    const conv_type own = out->source->view.type;
    const value_range range = lost->range;
    const int32_t bottom = traits_of(view->type)->min;
    const char *path = out->path, *format = out->format->name;

    if (!out->settings.type.given && !out->format->is_array && view->type != own)
        notify("%s: %s cannot hold %s, so samples were %s to %s; .tif or .npy keeps them", path,
               format, type_name(own),
               out->settings.stretch   ? "stretched"
               : depth_scale(out) != 1 ? "scaled"
                                       : "rounded",
               type_name(view->type));
    if (lost->clipped > 0)
        notify("%s: %" PRId64 " of %zu samples were clipped to %" PRId32 "..%" PRId32
               " (they reach %g); "
               "%s--type f32 in .tif or .npy keeps them",
               path, lost->clipped, view_bytes(view) / sample_bytes(view->type), bottom,
               out->stored.maxval,
               bottom - range.min > range.max - out->stored.maxval ? range.min : range.max,
               stretch_helps(out) ? "--stretch fits them in, and " : "");
    if (out->changes_nodata)
        notify("%s: %s cannot hold the nodata value %g, so missing samples are %g", path,
               type_name(view->type), out->source->meta.nodata, out->stored.meta.nodata);
    if (lost->nan_count > 0)
        notify("%s: %" PRId64 " NaN samples became 0; --type f32 in .tif or .npy keeps them", path,
               lost->nan_count);
    if (out->drops_alpha)
        notify("%s: %s has no alpha, so it was dropped; .png or .tif keeps it", path, format);
    if (out->shows_channel_as_alpha)
        notify("%s: %s shows the last of these %" PRId64
               " channels as alpha; .tif or .npy does not",
               path, format, view->size[AXIS_C]);
    if (out->stored.has_alpha && !out->format->is_array && out->settings.plain_alpha &&
        !out->has_visible_pixel)
        notify("%s: the filtered alpha is 0 everywhere; --keep-alpha copies the input's", path);
    report_lost_metadata(out);
    if (out->format->is_lossy && !out->settings.quality)
        notify("%s: %s is lossy; .png or .tif keeps every sample", path, format);
}

void result_convert_rows(result *out, int64_t first, int64_t count)
{
    result rows = *out;
    conv_tensor *const views[] = {&rows.stored.view, &rows.floats.view, &rows.alpha.view};

    for (size_t i = 0; i < sizeof views / sizeof *views; i++)
        if (views[i]->rank > 0)
            *views[i] = result_rows_of(out, *views[i], first, count);
    clip_stats lost = {0};
    convert(&rows, &lost);
    clip_stats_add(&out->lost, lost);
    if (out->stored.has_alpha && out->settings.plain_alpha && !out->has_visible_pixel)
        out->has_visible_pixel =
            channel_varies(&rows.stored, image_alpha_channel(&rows.stored), &(double){0});
    rows.stored.view.data = view_row(&rows.stored.view, 0, 0, 0);
    rows.stored.view.offset = 0;
    carry_convert_samples(&out->change, out->format, &rows.stored);
}

void result_report(const result *out, const image *written)
{
    result whole = *out;

    whole.stored = *written;
    report_losses(&whole, &out->lost);
}

bool result_save(result *out)
{
    if (out->settings.stretch)
        result_measure_rows(out, 0, result_count_rows(out, &out->stored.view));
    result_convert_rows(out, 0, result_count_rows(out, &out->stored.view));
    image_free(&out->floats);
    carry_metadata(&out->change, out->format, out->settings.strip, &out->stored);
    out->stored.quality = (int)out->settings.quality;
    if (!image_save(out->path, out->format, &out->stored))
        return false;
    report_losses(out, &out->lost);
    return true;
}

void result_free(result *out)
{
    image_free(&out->stored);
    image_free(&out->alpha);
    free(out->stats);
    out->stats = NULL;
    image_free(&out->floats);
}
