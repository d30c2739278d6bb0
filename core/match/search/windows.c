/* Runs host work on windows of the frame, which it first downloads if they are on a GPU. */
#include "match/matcher.h"

enum {
    BATCH = 1024,
    /* Starting a copy on a GPU takes some microseconds, in which the link moves this much. */
    COPY_START_BYTES = 64 << 10,
    MAX_SCRATCH_BYTES = 32 << 20
};

typedef struct batch {
    const conv_matcher *matcher;
    const convi_visit *visit;
    ptrdiff_t first, stride;
} batch;

static void work(const void *argument, ptrdiff_t index, int worker)
{
    const batch *job = argument;
    const convi_image *windows = job->matcher->windows.items;
    float *samples = job->matcher->samples.items;
    job->visit->work(job->matcher, job->visit->argument, job->first + index, &windows[index],
                     samples + worker * job->stride);
}

static conv_status fetch(convi_search *search, convi_image *windows, ptrdiff_t count)
{
    convi_transfers *transfers = &search->matcher->transfers;
    for (ptrdiff_t i = 0; i < count; i++)
        search->fetch_cost += convi_packed_bytes(&windows[i].layout) + COPY_START_BYTES;
    if (search->fetch_cost < convi_packed_bytes(&search->frame.layout))
        return convi_fetch_images(transfers, windows, count, search->queue);

    const conv_status status = convi_fetch_images(transfers, &search->frame, 1, search->queue);
    for (convi_image *part = windows; part < windows + count; part++)
        *part = convi_crop(&search->frame, part->top, part->left, part->layout.h, part->layout.w);
    return status;
}

static conv_status run_batch(convi_search *search, const convi_visit *visit, ptrdiff_t first,
                             ptrdiff_t count)
{
    conv_matcher *matcher = search->matcher;
    const conv_context *ctx = matcher->ctx;
    conv_status status = convi_array_reserve(ctx, &matcher->windows, count, sizeof(convi_image));
    if (status != CONV_OK)
        return status;
    convi_image *windows = matcher->windows.items;
    double samples = 0;
    for (ptrdiff_t i = 0; i < count; i++) {
        windows[i] = visit->window(search, visit->argument, first + i);
        samples += (double)convi_element_count(&windows[i].layout);
    }
    if (windows->layout.memory != CONV_HOST)
        status = fetch(search, windows, count);

    const batch job = {matcher, visit, first,
                       convi_round_up(matcher->max_samples, CONVI_ALIGNMENT / sizeof(float))};
    const int workers = convi_workers_for(ctx, samples * visit->seconds_per_sample,
                                          job.stride * sizeof(float), MAX_SCRATCH_BYTES);
    if (status == CONV_OK)
        status = convi_array_reserve(ctx, &matcher->samples, workers * job.stride, sizeof(float));
    if (status == CONV_OK)
        convi_parallel_for(ctx, workers, count, work, &job);
    return status;
}

conv_status convi_visit_windows(convi_search *search, const convi_visit *visit)
{
    conv_status status = CONV_OK;
    for (ptrdiff_t first = 0; first < visit->count && status == CONV_OK; first += BATCH)
        status = run_batch(search, visit, first, convi_min(BATCH, visit->count - first));
    return status;
}
