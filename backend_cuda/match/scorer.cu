/* CUDA's convi_match_device: its limits and estimates, and its form of the templates. */
#include "backend_cuda/match/kernels.cuh"

namespace convi::score
{
namespace
{

/* Times on an H100. Those of work are for one multiprocessor. */
constexpr double LAUNCH = 3e-6;
constexpr double DIRECT_SAMPLE = 0.11e-9, DIRECT_LATENCY = 70e-9; /* For each sample of a window. */
constexpr double MOMENTS_POSITION = 1e-9, MOMENTS_SPAN = 0.3e-9;

bool is_box(const convi_packed_template &given)
{
    return !given.mask && given.w <= MAX_BOX_WIDTH;
}

int partial_bytes(const conv_context *, conv_method, const convi_packed_template *given)
{
    return is_box(*given) ? 0 : PREFIX_BYTES;
}

double estimate(const conv_context *ctx, const convi_score_problem *problem, bool uses_fft)
{
    const double together = double(convi_min(problem->count, CONVI_MAX_BATCH));
    double seconds = uses_fft ? 0 : LAUNCH * double(convi_div_up(problem->count, CONVI_MAX_BATCH));
    for (ptrdiff_t k = 0; k < problem->count; k++) {
        const convi_packed_template *templ = &problem->templates[k];
        const double positions =
            convi_map_positions(problem, templ) / convi_cuda(ctx)->multiprocessors;
        const bool shares_moments =
            k > 0 && !templ->mask && templ[-1].h == templ->h && templ[-1].w == templ->w;
        const double spans = is_box(*templ) ? 0 : double(problem->frame.c * templ->h);
        if (uses_fft)
            seconds += (shares_moments ? 0 : 3 * LAUNCH) +
                       positions * (MOMENTS_POSITION + spans * MOMENTS_SPAN);
        else
            seconds += double(problem->frame.c * templ->pixels) *
                       (positions * DIRECT_SAMPLE + DIRECT_LATENCY / together);
    }
    return seconds;
}

/* Run-length codes the mask, and returns the number of spans. Only counts if `spans` is NULL. */
ptrdiff_t list_spans(const convi_packed_template &given, span *spans)
{
    ptrdiff_t count = 0;
    for (int y = 0; y < given.h; y++)
        for (int x = 0; x < given.w; x++) {
            const int first = x;
            while (x < given.w && (!given.mask || given.mask[y * given.w + x]))
                x++;
            if (x > first && spans)
                spans[count] = {y, first, x - first};
            count += x > first;
        }
    return count;
}

/* Likewise for all the distinct windows, one after another. */
ptrdiff_t list_all_spans(const convi_gpu_scorer &scorer, span *spans)
{
    ptrdiff_t count = 0;
    for (int k = 0; k < scorer.problem.count; k++)
        if (scorer.templates[k].window == k)
            count += list_spans(scorer.problem.templates[scorer.templates[k].index],
                                spans ? spans + count : nullptr);
    return count;
}

void *prepare(convi_resources *owner, const convi_gpu_scorer *scorer)
{
    const ptrdiff_t count = scorer->problem.count, span_count = list_all_spans(*scorer, nullptr);
    auto *listed = static_cast<span *>(convi_own_temporary(owner, span_count, sizeof(span)));
    if (listed)
        list_all_spans(*scorer, listed);
    auto *spans = static_cast<span *>(convi_own_upload(owner, listed, span_count * sizeof(span)));
    auto *host = static_cast<template_info *>(convi_own_host(owner, count, sizeof(template_info)));
    auto *state = static_cast<scorer_state *>(convi_own_host(owner, 1, sizeof(scorer_state)));
    if (!state)
        return nullptr;

    for (int k = 0; k < count; k++) {
        const convi_gpu_template &shared = scorer->templates[k];
        const convi_packed_template &given = scorer->problem.templates[shared.index];
        template_info &made = host[k];
        made = {shared, static_cast<float *>(scorer->values) + shared.first_value};
        made.spans = shared.window == k ? spans : host[k - 1].spans;
        made.span_count = shared.window == k ? list_spans(given, nullptr) : host[k - 1].span_count;
        spans += shared.window == k ? made.span_count : 0;
        made.exact_pixels = double(given.pixels);
        memcpy(made.exact_mean, given.mean, sizeof made.exact_mean);
        made.centred_energy = given.centred_energy;
        made.energy = given.energy;
    }
    *state = {host,
              static_cast<template_info *>(convi_own_upload(owner, host, count * sizeof *host))};
    return state;
}

conv_status begin_region(const convi_score_step *step)
{
    return step->bank->partial_bytes > 0 ? sum_rows(step) : CONV_OK;
}

conv_status measure_moments(const convi_score_step *step)
{
    const int index = step->scorer->templates[step->first].index;
    return is_box(step->scorer->problem.templates[index]) ? measure_boxes(step)
                                                          : measure_spans(step);
}

} // namespace
} // namespace convi::score

using namespace convi::score;

const convi_match_device convi_cuda_match = {/* tile_bytes */ 36000000,
                                             /* has_moment_halo */ false,
                                             /* max_moment_bytes */ INFINITY,
                                             partial_bytes,
                                             estimate,
                                             prepare,
                                             begin_region,
                                             measure_moments,
                                             score_step,
                                             search,
                                             update_winners};
