/* Aligns upright candidates to a fraction of a pixel. They keep their scores and their order. */
#include "match/matcher.h"

static const double TOLERANCE = 0.01; /* In pixels. */

static convi_image window_of(const convi_search *search, void *argument, ptrdiff_t index)
{
    const convi_candidate *c = (const convi_candidate *)argument + index;
    const convi_packed_template *templ = &search->matcher->templates[c->index];
    return convi_crop(&search->frame, convi_first_pixel(&c->pose, CONVI_Y, templ->h) - 1,
                      convi_first_pixel(&c->pose, CONVI_X, templ->w) - 1, templ->h + 2,
                      templ->w + 2);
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
                                 .tolerance = TOLERANCE};
    convi_sampler sampler = {matcher->ctx, model, window, samples,
                             convi_value_range_of(matcher->ctx, model->sparse, model->sparse,
                                                  window, &c->pose, 0, samples)};
    convi_align(&sampler, &limits, &c->pose);
}

conv_status convi_refine_subpixel(convi_search *search)
{
    const conv_matcher *matcher = search->matcher;
    const convi_visit visit = {matcher->found_count, CONVI_ALIGN_SECONDS, matcher->found.items,
                               window_of, refine};
    return convi_visit_windows(search, &visit);
}
