/* conv_matcher_find() and conv_matcher_read(): their checks, and the order of their steps. */
#include "base/error.h"
#include "base/float_mode.h"
#include "match/matcher.h"
#include "runtime/stream.h"

#include <inttypes.h>

static conv_status crop_to_region(const conv_find_options *region, convi_image *frame)
{
    const ptrdiff_t h = frame->layout.h, w = frame->layout.w;
    if (region->top < 0 || region->left < 0 || region->height < 1 || region->width < 1 ||
        region->height > h - region->top || region->width > w - region->left)
        return convi_fail(
            CONV_ERR_ARGUMENT,
            "the region at x %" PRId64 ", y %" PRId64 ", %" PRId64 " wide and %" PRId64
            " high, %s the frame, which is %td wide and %td high",
            region->left, region->top, region->width, region->height,
            region->height < 1 || region->width < 1 ? "holds none of" : "leaves", w, h);
    *frame = convi_crop(frame, (ptrdiff_t)region->top, (ptrdiff_t)region->left,
                        (ptrdiff_t)region->height, (ptrdiff_t)region->width);
    frame->top = frame->left = 0;
    return CONV_OK;
}

static bool searches_angles(const convi_search *search)
{
    return search->matcher->pose_search && !search->is_reading;
}

static conv_status begin(convi_search *search, const conv_tensor *frame,
                         const conv_find_options *options)
{
    const conv_matcher *matcher = search->matcher;
    const conv_context *ctx = matcher->ctx;
    const bool has_region = options->top || options->left || options->height || options->width;
    search->marks_unread = search->is_reading && options->mark_unread != 0;
    conv_status status = convi_stream_queue(ctx, options->stream, &search->queue);
    if (status == CONV_OK)
        status = convi_frame_read(matcher, frame, &search->frame);
    if (status == CONV_OK && has_region)
        status = crop_to_region(options, &search->frame);
    if (status == CONV_OK)
        status = convi_check_fit(matcher, has_region ? "region" : "frame", &search->frame.layout,
                                 searches_angles(search));
    for (ptrdiff_t i = 0; search->is_reading && i < matcher->count; i++)
        if (isnan(matcher->prepared[i].min_score))
            return convi_fail(CONV_ERR_ARGUMENT,
                              "template %td has no threshold, which reading needs", i);
    if (status != CONV_OK || !ctx->device->gpu)
        return status;
    if (ctx->device->gpu->is_capturing(ctx, search->queue))
        return convi_fail(CONV_ERR_UNSUPPORTED, "a search cannot be captured in a graph");
    return CONV_OK;
}

static conv_status run(convi_search *search)
{
    conv_matcher *matcher = search->matcher;
    if (searches_angles(search))
        return convi_search_turned(search);
    conv_status status = convi_search_upright(search);
    if (status == CONV_OK && matcher->options.subpixel)
        status = convi_refine_subpixel(search);
    if (status == CONV_OK && search->is_reading)
        status = convi_order_lines(matcher);
    if (status == CONV_OK && search->marks_unread)
        status = convi_mark_unread(search);
    return status;
}

static void publish(conv_matcher *matcher, const conv_find_options *options)
{
    conv_hit *hits = matcher->hits.items;
    for (ptrdiff_t i = 0; i < matcher->hit_count; i++) {
        hits[i].y += (double)options->top;
        hits[i].cy += (double)options->top;
        hits[i].x += (double)options->left;
        hits[i].cx += (double)options->left;
        hits[i].score = convi_signed_score(matcher->options.method, hits[i].score);
    }
}

static conv_status search_frame(conv_matcher *matcher, const conv_tensor *frame,
                                const conv_find_options *options, bool is_reading, size_t *count)
{
    if (count)
        *count = 0;
    if (!matcher)
        return convi_fail_null("the matcher");
    matcher->hit_count = 0;
    conv_find_options known = CONV_FIND_OPTIONS_INIT;
    convi_search search = {.matcher = matcher, .is_reading = is_reading};
    conv_status status = convi_struct_read("conv_find_options", options, &known, sizeof known);
    if (status == CONV_OK)
        status = begin(&search, frame, &known);
    if (status != CONV_OK)
        return status;

    const convi_float_mode mode = convi_float_mode_enter();
    status = run(&search);
    if (status == CONV_OK)
        publish(matcher, &known);
    else
        matcher->hit_count = 0;
    convi_float_mode_leave(mode);
    if (count)
        *count = (size_t)matcher->hit_count;
    return status;
}

conv_status conv_matcher_find(conv_matcher *matcher, const conv_tensor *frame,
                              const conv_find_options *options, size_t *count)
{
    return search_frame(matcher, frame, options, false, count);
}

conv_status conv_matcher_read(conv_matcher *matcher, const conv_tensor *frame,
                              const conv_find_options *options, size_t *count)
{
    return search_frame(matcher, frame, options, true, count);
}
