/* The scorers "fft" and "direct" of a GPU: their estimates, their making, and their list. */
#include "gpu/match/scorer.h"

#include "base/arith.h"
#include "base/error.h"
#include "runtime/block.h"

#include <string.h>

enum {
    FIRST_CAPACITY = 16384, /* Of the list, in peaks. */
    FIRST_DOWNLOAD = 1024   /* The peaks that come back before their number is known. */
};

_Static_assert(sizeof(convi_gpu_peak) == sizeof(convi_peak), "the list goes to core as it is");

typedef struct scorer {
    convi_gpu_scorer shared;
    convi_resources resources;
    size_t scratch_bytes;
    convi_search_args search;
    convi_block list, list_copy; /* On the device, and page-locked. */
} scorer;

typedef struct scorer_config {
    bool uses_fft;
    convi_fft_tiling tilings[CONVI_SIZE_CLASSES]; /* Only with FFTs. */
} scorer_config;

CONVI_ASSERT_CONFIG_FITS(scorer_config);

static size_t list_bytes(const scorer *self, ptrdiff_t peaks)
{
    return sizeof(convi_peak_buffer) + self->search.best_peaks * sizeof(convi_best_peak) +
           peaks * sizeof(convi_peak);
}

/* The host's copy has room to add the best peaks to the others. */
static conv_status reserve_list(scorer *self, ptrdiff_t capacity)
{
    const conv_context *ctx = self->shared.ctx;
    if (capacity >= convi_min(INT32_MAX, PTRDIFF_MAX / 2 / sizeof(convi_peak)))
        return convi_fail(CONV_ERR_MEMORY, "no list can hold %td candidates", capacity);
    conv_status status =
        convi_block_reserve(ctx, &self->list, CONV_BUFFER_DEVICE, list_bytes(self, capacity));
    if (status == CONV_OK)
        status = convi_block_reserve(ctx, &self->list_copy, CONV_BUFFER_PAGE_LOCKED,
                                     list_bytes(self, capacity + self->search.best_peaks));
    if (status == CONV_OK)
        self->search.capacity = (int)capacity;
    self->shared.base.workspace_bytes = self->scratch_bytes + self->list.bytes;
    return status;
}

static conv_status download_list(const scorer *self, ptrdiff_t peaks, void *queue)
{
    const conv_context *ctx = self->shared.ctx;
    const convi_copy copy = {.from = {self->list.memory},
                             .to = {self->list_copy.memory},
                             .from_memory = CONV_DEVICE,
                             .to_memory = CONV_HOST,
                             .run_bytes = (ptrdiff_t)list_bytes(self, peaks)};
    const conv_status status = ctx->device->gpu->copy(ctx, &copy, queue);
    return status == CONV_OK ? ctx->device->gpu->queue_wait(ctx, queue) : status;
}

/* Searches a frame with a list of this capacity. Downloads its start, and counts all the peaks. */
static conv_status search_frame(scorer *self, convi_address frame, void *queue, ptrdiff_t capacity,
                                ptrdiff_t *count)
{
    const conv_context *ctx = self->shared.ctx;
    conv_status status = reserve_list(self, capacity);
    const convi_score_step step = {&self->shared, frame, NULL, self->list.memory, queue};
    if (status == CONV_OK)
        status =
            ctx->device->fft->clear(ctx, (convi_address){step.list}, list_bytes(self, 0), queue);
    if (status == CONV_OK)
        status = convi_gpu_score_frame(step, self->search);
    if (status == CONV_OK)
        status = download_list(self, convi_min(capacity, FIRST_DOWNLOAD), queue);
    const convi_peak_buffer *list = self->list_copy.memory;
    *count = status == CONV_OK ? (ptrdiff_t)fmin(list->count, INT32_MAX) : 0;
    return status;
}

/* A list that was too short grows, and the frame is scored again. */
static conv_status find_candidates(convi_scorer *base, convi_address frame, void *queue,
                                   const convi_peak **found, ptrdiff_t *count)
{
    scorer *self = (scorer *)base;
    const ptrdiff_t limit = self->shared.problem.capacity;
    conv_status status = search_frame(self, frame, queue, self->search.capacity, count);
    while (*count > self->search.capacity && *count <= limit)
        status =
            search_frame(self, frame, queue, *count + convi_min(*count, limit - *count), count);
    *found = NULL;
    if (status != CONV_OK || *count > limit)
        return status;
    if (*count > FIRST_DOWNLOAD)
        status = download_list(self, *count, queue);

    convi_best_peak *best = (convi_best_peak *)((convi_peak_buffer *)self->list_copy.memory + 1);
    convi_peak *peaks = (convi_peak *)(best + self->search.best_peaks);
    for (int k = 0; k < self->search.best_peaks; k++)
        if (best[k].has_peak)
            memcpy(&peaks[(*count)++], &best[k].peak, sizeof *peaks);
    *found = peaks;
    return status;
}

static conv_status make_maps(convi_scorer *base, convi_address frame, const convi_map *maps,
                             void *queue)
{
    const scorer *self = (scorer *)base;
    return convi_gpu_score_frame((convi_score_step){&self->shared, frame, maps, NULL, queue},
                                 self->search);
}

static void destroy(convi_scorer *base)
{
    scorer *self = (scorer *)base;
    convi_block_release(self->shared.ctx, &self->list);
    convi_block_release(self->shared.ctx, &self->list_copy);
    convi_resources_release(self->resources);
}

/* Returns the bytes of scratch memory, which the banks use in turn. */
static size_t prepare_banks(convi_resources *owner, convi_gpu_scorer *self,
                            const scorer_config *config)
{
    ptrdiff_t bytes = 0;
    self->banks =
        convi_own_host(owner, self->uses_fft ? CONVI_SIZE_CLASSES : 1, sizeof *self->banks);
    for (int size = self->uses_fft ? 0 : -1, first = 0; self->banks && first < self->problem.count;
         size++) {
        convi_template_bank bank = convi_bank_gather(self->ctx, &self->problem, size);
        if (bank.count == 0)
            continue;
        bank.first = first;
        first += bank.count;
        if (self->uses_fft)
            bank.tiling = config->tilings[size];
        convi_bank_lay_out(self->ctx, &self->problem, self->uses_fft, &bank);
        if (self->uses_fft)
            convi_bank_prepare(owner, self, &bank);
        bytes = convi_max(bytes, bank.scratch.end);
        self->banks[self->bank_count++] = bank;
    }
    return bytes;
}

static conv_status prepare(const conv_context *ctx, const convi_score_problem *problem,
                           const void *config, convi_scorer **made)
{
    const scorer_config *chosen = config;
    convi_resources owner = {ctx};
    scorer *self = convi_own_host(&owner, 1, sizeof *self);
    if (!self)
        return owner.status;
    convi_gpu_scorer *shared = &self->shared;
    *shared =
        (convi_gpu_scorer){{make_maps, find_candidates, destroy}, ctx, *problem, chosen->uses_fft};
    convi_gpu_templates_prepare(&owner, shared);
    if (owner.status == CONV_OK)
        shared->state = ctx->device->match->prepare(&owner, shared);
    shared->base.workspace_bytes = self->scratch_bytes = prepare_banks(&owner, shared, chosen);
    shared->scratch = convi_own_device(&owner, self->scratch_bytes);
    if (convi_resources_finish(&owner) != CONV_OK)
        return owner.status;
    self->resources = owner;

    self->search.sign = problem->method == CONV_SSD ? -1 : 1;
    for (ptrdiff_t k = 0; k < problem->count; k++)
        if (isnan(problem->templates[k].threshold))
            self->search.best_peaks = (int)problem->count;
    const conv_status status =
        problem->mode == CONVI_MAPS
            ? CONV_OK
            : reserve_list(self, convi_min(problem->capacity, FIRST_CAPACITY));
    if (status == CONV_OK)
        *made = &shared->base;
    else
        destroy(&shared->base);
    return status;
}

static convi_estimate configure_fft(const conv_context *ctx, const convi_score_problem *problem,
                                    void *config)
{
    scorer_config *chosen = config;
    chosen->uses_fft = true;
    double seconds = ctx->device->match->estimate(ctx, problem, true);
    for (int size = 0, first = 0; first < problem->count; size++) {
        convi_template_bank bank = convi_bank_gather(ctx, problem, size);
        if (bank.count > 0 && !(convi_bank_choose_tiling(ctx, problem, &bank) &&
                                convi_bank_lay_out(ctx, problem, true, &bank)))
            return convi_decline("the frame's coordinates or the templates' spectra are too large");
        chosen->tilings[size] = bank.tiling;
        seconds += bank.tiling.seconds;
        first += bank.count;
    }
    return convi_takes(seconds);
}

static convi_estimate configure_direct(const conv_context *ctx, const convi_score_problem *problem,
                                       void *config)
{
    ((scorer_config *)config)->uses_fft = false;
    return convi_takes(ctx->device->match->estimate(ctx, problem, false));
}

static const convi_score_algorithm fft = {"fft", configure_fft, prepare};
static const convi_score_algorithm direct = {"direct", configure_direct, prepare};

const convi_score_algorithm *const convi_gpu_scorers[] = {&fft, &direct, NULL};
