/* Moves upright hits by less than a pixel. They keep their scores, and so their order. */
#include "match/matcher.h"

static convi_image window_of(const convi_search *search, void *argument, ptrdiff_t index)
{
    const conv_hit *hit = (const conv_hit *)argument + index;
    return convi_crop(&search->frame, (ptrdiff_t)hit->y - 1, (ptrdiff_t)hit->x - 1,
                      (ptrdiff_t)hit->height + 2, (ptrdiff_t)hit->width + 2);
}

static void refine(const conv_matcher *matcher, void *argument, ptrdiff_t index,
                   const convi_image *window, float *samples)
{
    conv_hit *hit = (conv_hit *)argument + index;
    const convi_guide *guide = &matcher->targets[hit->index].guide;
    if (!guide->slopes)
        return;
    const double top = (double)window->top, bottom = top + (double)(window->layout.h - 1);
    const double left = (double)window->left, right = left + (double)(window->layout.w - 1);
    const convi_limits limits = {.low = {{top + guide->cy, left + guide->cx, 0}},
                                 .high = {{bottom - guide->cy, right - guide->cx, 0}},
                                 .tolerance = CONVI_POSE_TOLERANCE};
    convi_pose pose = {{hit->cy, hit->cx, 0}};
    const convi_stencil *stencil = guide->stencil;
    convi_stencil_cut(matcher->ctx, stencil, window, (ptrdiff_t)hit->y, (ptrdiff_t)hit->x, samples);
    convi_sampler sampler = {
        matcher->ctx, guide, window, samples,
        .range = convi_value_range_of(matcher->ctx, stencil, &stencil->templ, samples, 0)};
    convi_align(&sampler, &limits, &pose);
    const double score = hit->score;
    *hit = convi_hit_at(matcher, (ptrdiff_t)hit->index, pose.at[CONVI_Y], pose.at[CONVI_X]);
    hit->score = score;
}

conv_status convi_refine_upright(convi_search *search)
{
    const conv_matcher *matcher = search->matcher;
    const convi_visit visit = {matcher->hit_count, CONVI_ALIGN_SECONDS, matcher->hits.items,
                               window_of, refine};
    return convi_visit_windows(search, &visit);
}
