/* conv_matcher_find() and conv_matcher_read(): they check, search, and make the conv_hits. */
#include "base/error.h"
#include "base/float_mode.h"
#include "match/matcher.h"
#include "runtime/capture.h"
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

static conv_status begin(convi_search *search, const conv_tensor *frame,
                         const conv_find_options *options)
{
    const conv_matcher *matcher = search->matcher;
    const conv_context *ctx = matcher->ctx;
    const bool has_region = options->top || options->left || options->height || options->width;

    conv_status status = convi_stream_queue(ctx, options->stream, &search->queue);
    if (status == CONV_OK)
        status = convi_frame_read(matcher, frame, &search->frame);
    if (status == CONV_OK && has_region)
        status = crop_to_region(options, &search->frame);
    if (status == CONV_OK)
        status = convi_check_fit(matcher, has_region ? "region" : "frame", &search->frame.layout,
                                 search->has_angles);
    for (ptrdiff_t i = 0; search->is_reading && i < matcher->count; i++)
        if (isnan(matcher->prepared[i].min_score))
            return convi_fail(CONV_ERR_ARGUMENT,
                              "template %td has no threshold, which reading needs", i);
    if (status == CONV_OK && convi_is_capturing(ctx, search->queue))
        return convi_fail(CONV_ERR_UNSUPPORTED, "a search cannot be captured in a graph");
    return status;
}

static conv_status make_hits(conv_matcher *matcher)
{
    const convi_candidate *found = matcher->found.items;
    const conv_status status =
        convi_array_reserve(matcher->ctx, &matcher->hits, matcher->found_count, sizeof(conv_hit));
    conv_hit *hits = matcher->hits.items;
    for (ptrdiff_t i = 0; i < matcher->found_count && status == CONV_OK; i++) {
        const convi_packed_template *templ = &matcher->templates[found[i].index];
        const double *at = found[i].pose.at;
        hits[matcher->hit_count++] =
            (conv_hit){.index = found[i].index,
                       .y = at[CONVI_Y] - (double)(templ->h - 1) / 2,
                       .x = at[CONVI_X] - (double)(templ->w - 1) / 2,
                       .cy = at[CONVI_Y],
                       .cx = at[CONVI_X],
                       .angle = at[CONVI_ANGLE],
                       .score = convi_signed_score(matcher->options.method, found[i].score),
                       .height = templ->h,
                       .width = templ->w};
    }
    return status;
}

static conv_status run(convi_search *search, const conv_find_options *options)
{
    conv_matcher *matcher = search->matcher;
    conv_status status = convi_search_frame(search);
    if (status == CONV_OK)
        status = make_hits(matcher);
    if (status == CONV_OK && search->is_reading)
        status = convi_order_lines(matcher);
    if (status == CONV_OK && search->is_reading && options->mark_unread)
        status = convi_mark_unread(search);
    /* So far, coordinates were the region's. */
    conv_hit *hits = matcher->hits.items;
    for (ptrdiff_t i = 0; i < matcher->hit_count; i++) {
        hits[i].y += (double)options->top;
        hits[i].cy += (double)options->top;
        hits[i].x += (double)options->left;
        hits[i].cx += (double)options->left;
    }
    return status;
}

static conv_status find_hits(conv_matcher *matcher, const conv_tensor *frame,
                             const conv_find_options *options, bool is_reading, size_t *count)
{
    if (count)
        *count = 0;
    if (!matcher)
        return convi_fail_null("the matcher");
    matcher->hit_count = matcher->found_count = 0;
    conv_find_options known = CONV_FIND_OPTIONS_INIT;
    convi_search search = {.matcher = matcher,
                           .is_reading = is_reading,
                           .has_angles = matcher->pose_search && !is_reading};
    conv_status status = convi_struct_read("conv_find_options", options, &known, sizeof known);
    if (status == CONV_OK)
        status = begin(&search, frame, &known);
    if (status != CONV_OK)
        return status;

    const convi_float_mode mode = convi_float_mode_enter();
    status = run(&search, &known);
    if (status != CONV_OK)
        matcher->hit_count = 0;
    convi_float_mode_leave(mode);
    if (count)
        *count = (size_t)matcher->hit_count;
    return status;
}

conv_status conv_matcher_find(conv_matcher *matcher, const conv_tensor *frame,
                              const conv_find_options *options, size_t *count)
{
    return find_hits(matcher, frame, options, false, count);
}

conv_status conv_matcher_read(conv_matcher *matcher, const conv_tensor *frame,
                              const conv_find_options *options, size_t *count)
{
    return find_hits(matcher, frame, options, true, count);
}
