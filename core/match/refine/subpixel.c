/* Aligns upright candidates to a fraction of a pixel. They keep their scores and their order. */
#include "match/matcher.h"

static ptrdiff_t first_pixel(const convi_candidate *c, int axis, ptrdiff_t size)
{
    return (ptrdiff_t)(c->pose.at[axis] - (double)(size - 1) / 2);
}

static convi_image window_of(const convi_search *search, void *argument, ptrdiff_t index)
{
    const convi_candidate *c = (const convi_candidate *)argument + index;
    const convi_packed_template *templ = &search->matcher->templates[c->index];
    return convi_crop(&search->frame, first_pixel(c, CONVI_Y, templ->h) - 1,
                      first_pixel(c, CONVI_X, templ->w) - 1, templ->h + 2, templ->w + 2);
}

static void refine(const conv_matcher *matcher, void *argument, ptrdiff_t index,
                   const convi_image *window, float *samples)
{
    convi_candidate *c = (convi_candidate *)argument + index;
    const convi_alignment_model *model = &matcher->prepared[c->index].model;
    if (!model->jacobian)
        return;
    const double top = (double)window->top, bottom = top + (double)(window->layout.h - 1);
    const double left = (double)window->left, right = left + (double)(window->layout.w - 1);
    const convi_limits limits = {.low = {{top + model->cy, left + model->cx, 0}},
                                 .high = {{bottom - model->cy, right - model->cx, 0}},
                                 .tolerance = CONVI_POSE_TOLERANCE};
    const convi_sparse_template *sparse = model->sparse;
    convi_gather_window(matcher->ctx, sparse, window, first_pixel(c, CONVI_Y, sparse->dense.h),
                        first_pixel(c, CONVI_X, sparse->dense.w), samples);
    convi_sampler sampler = {
        matcher->ctx, model, window, samples,
        .range = convi_value_range_of(matcher->ctx, sparse, &sparse->dense, samples, 0)};
    convi_align(&sampler, &limits, &c->pose);
}

conv_status convi_refine_subpixel(convi_search *search)
{
    const conv_matcher *matcher = search->matcher;
    const convi_visit visit = {matcher->found.count, CONVI_ALIGN_SECONDS,
                               matcher->found.array.items, window_of, refine};
    return convi_visit_windows(search, &visit);
}
