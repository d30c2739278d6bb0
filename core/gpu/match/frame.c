/* Queues the kernels that score one frame: bank by bank, region by region, and batch by batch. */
#include "base/arith.h"
#include "gpu/match/scorer.h"

typedef bool alike(const convi_gpu_template *a, const convi_gpu_template *b);

static bool same_size(const convi_gpu_template *a, const convi_gpu_template *b)
{
    return a->h == b->h && a->w == b->w;
}

static bool same_window(const convi_gpu_template *a, const convi_gpu_template *b)
{
    return a->window == b->window;
}

/* Moves on to the batch's next run of like templates whose maps reach into the region, if any. */
static bool next_run(convi_score_step *step, alike *are_alike)
{
    for (step->first += step->count; step->first < step->batch_end; step->first += step->count) {
        const convi_gpu_template *run = &step->scorer->templates[step->first];
        for (step->count = 1;
             step->first + step->count < step->batch_end && are_alike(run, run + step->count);)
            step->count++;
        step->clipped = convi_clip_region(step->region, run->rows, run->columns);
        if (step->clipped.rows > 0 && step->clipped.columns > 0)
            return true;
    }
    return false;
}

convi_map convi_step_scores(const convi_score_step *step, int k)
{
    if (!step->maps)
        return (convi_map){convi_step_plane(step, k), step->region.stride};
    convi_map map = step->maps[step->scorer->templates[k].index];
    map.at.offset += (step->region.top * map.stride + step->region.left) * (ptrdiff_t)sizeof(float);
    return map;
}

/* The pairs' largest magnitudes are the same for every batch, so they are cleared only here. */
static conv_status begin_region(const convi_score_step *step)
{
    const conv_context *ctx = step->scorer->ctx;
    const convi_region_scratch *at = &step->bank->scratch;
    conv_status status = CONV_OK;
    if (!step->bank->tiling.is_fused)
        status = ctx->device->fft->clear(ctx, convi_step_scratch(step, at->max_abs),
                                         at->tiles - at->max_abs, step->queue);
    if (status == CONV_OK && ctx->device->match->begin_region)
        status = ctx->device->match->begin_region(step);
    return status;
}

/* A window's moments are measured for its first template, and last into the later batches. */
static conv_status score_by_fft(convi_score_step step)
{
    const convi_device *device = step.scorer->ctx->device;
    const convi_template_bank *bank = step.bank;
    const convi_correlation correlation = {
        {step.frame, convi_step_plane(&step, step.first),
         .workspace = convi_step_scratch(&step, bank->scratch.tiles), .queue = step.queue},
        step.region.top,
        step.region.left,
        step.region.rows,
        step.region.columns,
        step.first - bank->first,
        step.count,
        .max_abs = convi_step_scratch(&step, bank->scratch.max_abs)};
    conv_status status = step.first == bank->first ? begin_region(&step) : CONV_OK;
    if (status == CONV_OK)
        status = device->fft->correlate(bank->correlator, &correlation);
    for (step.count = 0; status == CONV_OK && next_run(&step, same_window);) {
        if (step.scorer->templates[step.first].window == step.first)
            status = device->match->moments(&step);
        if (status == CONV_OK)
            status = device->match->score(&step);
    }
    return status;
}

static convi_search_args search_of(const convi_score_step *step, convi_search_args search)
{
    search.region = step->clipped;
    search.first = step->first;
    search.count = step->count;
    return search;
}

/* The winners among templates of one size build up over the batches, and are searched last. */
static conv_status search_winners(convi_score_step step, convi_search_args search)
{
    const convi_match_device *device = step.scorer->ctx->device->match;
    conv_status status = CONV_OK;
    for (step.count = 0; status == CONV_OK && next_run(&step, same_size);) {
        const convi_gpu_template *run = &step.scorer->templates[step.first];
        const bool is_last = step.first + step.count == step.scorer->problem.count ||
                             !same_size(run, run + step.count);
        search = search_of(&step, search);
        search.has_winners = step.first > 0 && same_size(run, run - 1);
        status = device->update_winners(&step, &search);
        search.has_winners = true;
        search.count = 1;
        if (status == CONV_OK && is_last)
            status = device->search(&step, &search);
    }
    return status;
}

static conv_status score_region(convi_score_step step, convi_search_args search)
{
    const convi_match_device *device = step.scorer->ctx->device->match;
    const convi_score_mode mode = step.scorer->problem.mode;
    const int end = step.bank->first + step.bank->count;
    conv_status status = CONV_OK;
    step.clipped = step.region;
    for (step.first = step.bank->first; step.first < end && status == CONV_OK;
         step.first = step.batch_end) {
        step.count = (int)convi_min(step.bank->batch, end - step.first);
        step.batch_first = step.first;
        step.batch_end = step.first + step.count;
        search = search_of(&step, search);
        status = step.scorer->uses_fft ? score_by_fft(step) : device->score(&step);
        if (status == CONV_OK && mode == CONVI_CANDIDATES)
            status = device->search(&step, &search);
        if (status == CONV_OK && mode == CONVI_BEST_CANDIDATES)
            status = search_winners(step, search);
    }
    return status;
}

conv_status convi_gpu_score_frame(convi_score_step step, convi_search_args search)
{
    conv_status status = CONV_OK;
    for (int i = 0; i < step.scorer->bank_count; i++) {
        const convi_template_bank *bank = step.bank = &step.scorer->banks[i];
        convi_region region = bank->region;
        for (ptrdiff_t top = 0; top < bank->rows; top += region.rows)
            for (ptrdiff_t left = 0; left < bank->columns && status == CONV_OK;
                 left += region.columns) {
                region.top = (int)top;
                region.left = (int)left;
                step.region = convi_clip_region(region, bank->rows, bank->columns);
                status = score_region(step, search);
            }
    }
    return status;
}
