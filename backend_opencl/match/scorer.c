/* The scorers "fft" and "direct": their costs, and their making. */
#include "backend_opencl/match/scorer.h"

#include "backend_opencl/algorithms.h"
#include "backend_opencl/runtime/op.h"

enum { SIZE_CLASSES = 28 }; /* Enough for any side below 2^31. */

static conv_status make_maps(convi_scorer *base, convi_address at, const convi_map *maps,
                             void *queue)
{
    return convi_cl_score_frame((convi_cl_scorer *)base, at, maps, queue);
}

/* A list that was too short grows, and the frame is scored again. */
static conv_status find_candidates(convi_scorer *base, convi_address at, void *queue,
                                   const convi_peak **found, ptrdiff_t *count)
{
    convi_cl_scorer *self = (convi_cl_scorer *)base;
    convi_cl_list *list = &self->list;
    for (;;) {
        conv_status status = convi_cl_list_begin(list, queue);
        if (status == CONV_OK)
            status = convi_cl_score_frame(self, at, NULL, queue);
        if (status == CONV_OK)
            status = convi_cl_list_collect(list, queue, found, count);
        if (status != CONV_OK || *found || *count > self->problem.capacity)
            return status;
        base->workspace_bytes -= convi_cl_list_bytes(list, list->room);
        status = convi_cl_list_reserve(list,
                                       *count + convi_min(*count, self->problem.capacity - *count));
        base->workspace_bytes += convi_cl_list_bytes(list, list->room);
        if (status != CONV_OK)
            return status;
    }
}

static void destroy(convi_scorer *base)
{
    convi_cl_scorer *self = (convi_cl_scorer *)base;
    for (int i = 0; i < self->stage_count; i++)
        convi_cl_stage_release(&self->stages[i]);
    convi_cl_kernel_release(&self->merge);
    convi_cl_kernel_release(&self->box);
    convi_cl_kernel_release(&self->score);
    convi_cl_list_release(&self->list);
    convi_cl_moments_release(self->ctx, &self->moments);
    convi_cl_templates_release(self->ctx, &self->set);
    convi_cl_free(self->memory);
    convi_free(self->ctx, self);
}

static double count_positions(const convi_score_problem *problem, const convi_packed_template *of)
{
    return (double)convi_cl_map_side(problem, problem->frame.h, of->h) *
           convi_cl_map_side(problem, problem->frame.w, of->w);
}

static conv_status make_kernels(convi_cl_scorer *self)
{
    enum { WORK_PER_POSITION = 16 };
    const conv_context *ctx = self->ctx;
    const convi_score_problem *problem = &self->problem;
    const double work =
        WORK_PER_POSITION * count_positions(problem, problem->templates) * (double)problem->count;
    convi_cl_build build = {convi_cl_source_score, convi_cl(ctx)->group,
                            .family = convi_cl_specialises(ctx, work) ? &self->family : NULL,
                            .family_bytes = sizeof self->family, .is_elastic = true};
    conv_status status = convi_cl_kernel_create(ctx, &build, "score", &self->score);
    if (status != CONV_OK || !self->family.has_moments)
        return status;
    status = convi_cl_kernel_create(ctx, &build, "merge", &self->merge);
    build.is_elastic = false;
    return status == CONV_OK ? convi_cl_kernel_create(ctx, &build, "box", &self->box) : status;
}

static conv_status prepare_parts(convi_cl_scorer *self)
{
    const conv_context *ctx = self->ctx;
    const convi_score_problem *problem = &self->problem;
    ptrdiff_t bytes = 0;
    conv_status status = convi_cl_templates_prepare(ctx, problem, &self->set);
    if (status == CONV_OK)
        status = make_kernels(self);
    if (status == CONV_OK && self->family.has_moments)
        status = convi_cl_moments_prepare(ctx, problem, &self->set, &self->moments);
    for (int i = 0; i < self->stage_count && status == CONV_OK; i++) {
        status = convi_cl_stage_prepare(ctx, problem, &self->set, &self->stages[i]);
        bytes = convi_max(bytes, self->stages[i].scratch.end);
    }
    if (status == CONV_OK && bytes > 0)
        status = convi_cl_allocate(ctx, CONV_BUFFER_DEVICE, bytes, &self->memory);
    self->base.workspace_bytes = bytes;
    if (status != CONV_OK || problem->mode == CONVI_MAPS)
        return status;
    status = convi_cl_list_prepare(ctx, problem, &self->set, &self->list);
    self->base.workspace_bytes += convi_cl_list_bytes(&self->list, self->list.room);
    return status;
}

static conv_status prepare(const conv_context *ctx, const convi_score_problem *problem,
                           bool has_transforms, convi_scorer **made)
{
    convi_cl_scorer *self =
        convi_allocate_zeroed(ctx, 1, sizeof *self + SIZE_CLASSES * sizeof *self->stages);
    if (!self)
        return CONV_ERR_MEMORY;
    self->base = (convi_scorer){make_maps, find_candidates, destroy};
    self->ctx = ctx;
    self->problem = *problem;
    self->family = (score_family){type_code(problem->frame.type), (int)problem->frame.c,
                                  problem->method, has_transforms};
    for (int size = has_transforms ? 0 : -1, first = 0; first < problem->count; size++) {
        convi_cl_stage *stage = &self->stages[self->stage_count];
        convi_cl_stage_lay_out(ctx, problem, size, stage);
        stage->first = first;
        first += stage->count;
        self->stage_count += stage->count > 0;
    }
    const conv_status status = prepare_parts(self);
    if (status == CONV_OK)
        *made = &self->base;
    else
        destroy(&self->base);
    return status;
}

static conv_status fft_prepare(const conv_context *ctx, const convi_score_problem *problem,
                               convi_scorer **made)
{
    return prepare(ctx, problem, true, made);
}

static conv_status direct_prepare(const conv_context *ctx, const convi_score_problem *problem,
                                  convi_scorer **made)
{
    return prepare(ctx, problem, false, made);
}

static double fft_cost(const conv_context *ctx, const convi_score_problem *problem)
{
    enum { ITEM_INSTRUCTIONS = 35, SCORE_INSTRUCTIONS = 60 };
    double seconds = 0;
    convi_cl_stage stage;
    for (int size = 0, first = 0; first < problem->count; size++, first += stage.count) {
        convi_cl_stage_lay_out(ctx, problem, size, &stage);
        seconds += stage.tiling.seconds;
    }
    for (const convi_packed_template *of = problem->templates;
         of < problem->templates + problem->count; of++) {
        const double positions = count_positions(problem, of);
        const double steps = 1 + convi_cl_moment_planes(ctx, problem->method, of);
        if (of == problem->templates || convi_cl_compare_windows(of - 1, of) != 0)
            seconds += steps *
                       convi_cl_seconds(ctx, positions * (double)problem->frame.c,
                                        ITEM_INSTRUCTIONS *
                                            convi_cl_moment_items(ctx, problem->method, of) / steps,
                                        0);
        seconds += convi_cl_seconds(ctx, positions, SCORE_INSTRUCTIONS, 0);
    }
    return seconds;
}

static double direct_cost(const conv_context *ctx, const convi_score_problem *problem)
{
    const double instructions = convi_is_normalised(problem->method) ? 70 : 40;
    const double together = (double)convi_min(problem->count, CONVI_CL_BATCH);
    double seconds = 0;
    for (const convi_packed_template *of = problem->templates;
         of < problem->templates + problem->count; of++)
        seconds += convi_cl_seconds(ctx, count_positions(problem, of) * together,
                                    instructions * (double)(problem->frame.c * of->h * of->w), 0) /
                   together;
    return seconds;
}

static bool fft_applies(const conv_context *ctx, const convi_score_problem *problem,
                        const char **why)
{
    *why = "the frame's coordinates or the templates' spectra are too large";
    return isfinite(fft_cost(ctx, problem));
}

static bool direct_applies(const conv_context *ctx, const convi_score_problem *problem,
                           const char **why)
{
    (void)ctx, (void)problem, (void)why;
    return true;
}

CONVI_ADAPT_SCORER(fft_row, "fft", fft_applies, fft_cost, fft_prepare);
CONVI_ADAPT_SCORER(direct_row, "direct", direct_applies, direct_cost, direct_prepare);

const convi_score_algorithm *const convi_cl_scorers[] = {&fft_row, &direct_row, NULL};
