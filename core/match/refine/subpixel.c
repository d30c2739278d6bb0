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
    const convi_alignment_model *model = &matcher->prepared[hit->index].model;
    if (!model->jacobian)
        return;
    const double top = (double)window->top, bottom = top + (double)(window->layout.h - 1);
    const double left = (double)window->left, right = left + (double)(window->layout.w - 1);
    const convi_limits limits = {.low = {{top + model->cy, left + model->cx, 0}},
                                 .high = {{bottom - model->cy, right - model->cx, 0}},
                                 .tolerance = CONVI_POSE_TOLERANCE};
    convi_pose pose = {{hit->cy, hit->cx, 0}};
    const convi_sparse_template *sparse = model->sparse;
    convi_gather_window(matcher->ctx, sparse, window, (ptrdiff_t)hit->y, (ptrdiff_t)hit->x,
                        samples);
    convi_sampler sampler = {
        matcher->ctx, model, window, samples,
        .range = convi_value_range_of(matcher->ctx, sparse, &sparse->dense, samples, 0)};
    convi_align(&sampler, &limits, &pose);
    const double score = hit->score;
    *hit = convi_hit_at(matcher, (ptrdiff_t)hit->index, pose.at[CONVI_Y], pose.at[CONVI_X]);
    hit->score = score;
}

conv_status convi_refine_subpixel(convi_search *search)
{
    const conv_matcher *matcher = search->matcher;
    const convi_visit visit = {matcher->hit_count, CONVI_ALIGN_SECONDS, matcher->hits.items,
                               window_of, refine};
    return convi_visit_windows(search, &visit);
}
