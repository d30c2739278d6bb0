/* OpenCL's convi_match_device: its limits and estimates, and the launches of its kernels. */
#include "backend_opencl/algorithms.h"
#include "backend_opencl/match/moments.h"
#include "backend_opencl/runtime/op.h"

_Static_assert((int)NCC == CONV_NCC && (int)CCORR == CONV_CCORR && (int)SSD == CONV_SSD,
               "the kernels number methods as the API does");

typedef struct scorer_state {
    score_constants constants;
    void *templates;
    convi_cl_moments moments;
    const convi_cl_kernel *merge, *box, *score, *search, *update_best_peaks, *update_winners;
} scorer_state;

static int partial_bytes(const conv_context *ctx, conv_method method,
                         const convi_packed_template *given)
{
    enum { MOMENTS_BYTES = 16 }; /* The struct of cl/moments.cl. */
    return MOMENTS_BYTES * convi_cl_moment_planes(ctx, method, given);
}

static double fft_seconds(const conv_context *ctx, const convi_score_problem *problem,
                          const convi_packed_template *templ)
{
    enum { ITEM_INSTRUCTIONS = 35, SCORE_INSTRUCTIONS = 60 };
    const double positions = convi_map_positions(problem, templ);
    const double scoring = convi_cl_seconds(ctx, positions, SCORE_INSTRUCTIONS, 0);
    if (templ > problem->templates && convi_compare_windows(templ - 1, templ) == 0)
        return scoring;
    const double steps = 1 + convi_cl_moment_planes(ctx, problem->method, templ);
    const double instructions =
        ITEM_INSTRUCTIONS * convi_cl_moment_items(ctx, problem->method, templ);
    return scoring + steps * convi_cl_seconds(ctx, positions * (double)problem->frame.c,
                                              instructions / steps, 0);
}

static double direct_seconds(const conv_context *ctx, const convi_score_problem *problem,
                             const convi_packed_template *templ)
{
    const double sample_instructions = convi_is_normalised(problem->method) ? 70 : 40;
    const double together = (double)convi_min(problem->count, CONVI_MAX_BATCH);
    return convi_cl_seconds(ctx, convi_map_positions(problem, templ) * together,
                            sample_instructions * (double)(problem->frame.c * templ->h * templ->w),
                            0) /
           together;
}

static double estimate(const conv_context *ctx, const convi_score_problem *problem, bool uses_fft)
{
    double seconds = 0;
    for (ptrdiff_t k = 0; k < problem->count; k++)
        seconds += (uses_fft ? fft_seconds : direct_seconds)(ctx, problem, &problem->templates[k]);
    return seconds;
}

static void *prepare(convi_resources *owner, const convi_gpu_scorer *scorer)
{
    enum { WORK_PER_POSITION = 16 }; /* In multiply-adds. */
    const conv_context *ctx = owner->ctx;
    const convi_score_problem *p = &scorer->problem;
    scorer_state *self = convi_own_host(owner, 1, sizeof *self);
    if (!self)
        return NULL;
    self->constants =
        (score_constants){type_code(p->frame.type), (int)p->frame.c, p->method, scorer->uses_fft};
    self->templates = convi_own_upload(owner, scorer->templates, p->count * sizeof(template_info));

    const double work = WORK_PER_POSITION * convi_map_positions(p, p->templates) * (double)p->count;
    convi_cl_build build = {convi_cl_source_score, convi_cl(ctx)->group,
                            .constants = convi_cl_specialises(ctx, work) ? &self->constants : NULL,
                            .constants_bytes = sizeof self->constants, .is_elastic = true};
    self->score = convi_cl_own_kernel(owner, &build, "score");
    if (scorer->uses_fft) {
        self->moments = convi_cl_moments_prepare(owner, scorer);
        self->merge = convi_cl_own_kernel(owner, &build, "merge");
        build.is_elastic = false;
        self->box = convi_cl_own_kernel(owner, &build, "box");
    }
    if (p->mode != CONVI_MAPS) {
        build = (convi_cl_build){convi_cl_source_search, convi_cl(ctx)->group, .is_elastic = true};
        self->search = convi_cl_own_kernel(owner, &build, "search");
        self->update_best_peaks = convi_cl_own_kernel(owner, &build, "update_best_peaks");
        self->update_winners = convi_cl_own_kernel(owner, &build, "update_winners");
    }
    return self;
}

static frame frame_of(const convi_score_step *step)
{
    const convi_layout *l = &step->scorer->problem.frame;
    return (frame){l->c_stride, l->h_stride, l->w_stride, (int)l->h, (int)l->w};
}

static conv_status run_merge(const convi_score_step *step, const merge_step *merge, bool is_box)
{
    const scorer_state *self = step->scorer->state;
    const convi_region_scratch *at = &step->bank->scratch;
    const template_info *templ = &step->scorer->templates[step->first];
    const convi_cl_kernel *kernel = is_box ? self->box : self->merge;
    const convi_region target = {step->clipped.top + templ->top,
                                 step->clipped.left + templ->left,
                                 step->clipped.rows + templ->h - merge->height,
                                 step->clipped.columns + templ->w - merge->width,
                                 step->bank->moment_stride,
                                 step->bank->moment_area};
    const ptrdiff_t across =
        is_box ? convi_div_up(target.columns, box_width(kernel->group, templ->w)) : target.stride;
    const ptrdiff_t down = convi_div_up(target.rows, is_box ? BOX_RUN : 1);
    const merge_args args = {
        self->constants,         frame_of(step), target, *merge, convi_make_divisor(across),
        convi_make_divisor(down)};
    const convi_cl_launch launch = {
        &args,
        sizeof args,
        convi_div_up(self->constants.channels * down * across, is_box ? 1 : kernel->group),
        5,
        {step->frame,
         {self->moments.items},
         convi_step_scratch(step, at->partials),
         convi_step_scratch(step, at->variances),
         convi_step_scratch(step, at->means)}};
    return convi_cl_run(step->scorer->ctx, kernel, &launch, step->queue);
}

static conv_status measure_moments(const convi_score_step *step)
{
    const scorer_state *self = step->scorer->state;
    const convi_cl_merges *merges = &self->moments.merges[step->first];
    conv_status status = CONV_OK;
    for (int i = 0; i < merges->count && status == CONV_OK; i++)
        status = run_merge(step, &merges->step[i], merges->is_box);
    return status;
}

static conv_status run_score(const convi_score_step *step, int first, int count)
{
    const scorer_state *self = step->scorer->state;
    const convi_template_bank *bank = step->bank;
    const convi_region *region = &step->clipped;
    const convi_map to = convi_step_scores(step, first);
    const ptrdiff_t bands = convi_div_up(region->rows, step->scorer->uses_fft ? SCORE_ROWS : 1);
    const ptrdiff_t tile_columns = convi_max(bank->tiling.x.step, 1);
    const score_args args = {
        self->constants,
        frame_of(step),
        to.stride,
        region->area,
        *region,
        first,
        convi_make_divisor(convi_div_up(bands * region->stride, self->score->group)),
        convi_make_divisor(region->stride),
        bank->moment_stride,
        bank->moment_area,
        convi_make_divisor(convi_max(bank->tiling.y.step, 1)),
        convi_make_divisor(tile_columns),
        (int)convi_div_up(step->region.columns, tile_columns)};
    const convi_cl_launch launch = {
        &args,
        sizeof args,
        (ptrdiff_t)args.blocks.value * count,
        9,
        {step->frame,
         {self->templates},
         {step->scorer->values},
         to.at,
         convi_step_plane(step, first),
         convi_step_scratch(step, bank->scratch.variances),
         convi_step_scratch(step, bank->scratch.means),
         {bank->gains, (ptrdiff_t)sizeof(float) * (first - bank->first)},
         convi_step_scratch(step, bank->scratch.max_abs)}};
    return convi_cl_run(step->scorer->ctx, self->score, &launch, step->queue);
}

/* Maps take a launch each, since each may lie in another buffer. */
static conv_status score(const convi_score_step *step)
{
    const int each = step->maps ? 1 : step->count;
    conv_status status = CONV_OK;
    for (int i = 0; i < step->count && status == CONV_OK; i += each)
        status = run_score(step, step->first + i, each);
    return status;
}

static conv_status run_search(const convi_score_step *step, const convi_cl_kernel *kernel,
                              search_args args, ptrdiff_t groups)
{
    const scorer_state *self = step->scorer->state;
    const convi_cl_launch launch = {&args,
                                    sizeof args,
                                    groups,
                                    4,
                                    {{self->templates},
                                     convi_step_plane(step, step->first),
                                     {step->list},
                                     convi_step_scratch(step, step->bank->scratch.winners)}};
    return convi_cl_run(step->scorer->ctx, kernel, &launch, step->queue);
}

static conv_status search(const convi_score_step *step, const convi_search_args *args)
{
    const scorer_state *self = step->scorer->state;
    const ptrdiff_t items =
        convi_div_up(args->region.rows, CONVI_SEARCH_ROWS) * args->region.stride;
    const ptrdiff_t blocks = convi_div_up(items, self->search->group);
    search_args pass = {*args, (int)blocks};
    conv_status status = run_search(step, self->search, pass, blocks * args->count);
    if (status != CONV_OK || args->best_peaks == 0)
        return status;
    pass.shared.is_second_pass = true;
    status = run_search(step, self->search, pass, blocks * args->count);
    if (status != CONV_OK)
        return status;
    return run_search(step, self->update_best_peaks, pass,
                      convi_div_up(args->best_peaks, self->update_best_peaks->group));
}

static conv_status update_winners(const convi_score_step *step, const convi_search_args *args)
{
    const convi_cl_kernel *kernel = ((const scorer_state *)step->scorer->state)->update_winners;
    return run_search(
        step, kernel, (search_args){*args},
        convi_div_up((ptrdiff_t)args->region.rows * args->region.stride, kernel->group));
}

const convi_match_device convi_cl_match = {
    .tile_bytes = 24000000,
    .has_moment_halo = true,
    .max_moment_bytes = INT32_MAX,
    .partial_bytes = partial_bytes,
    .estimate = estimate,
    .prepare = prepare,
    .moments = measure_moments,
    .score = score,
    .search = search,
    .update_winners = update_winners,
};
