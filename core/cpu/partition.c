/* Reserves a worker's arrays, and chooses the number of workers and bands. */
#include "cpu/partition.h"

enum { MIN_HALOS_PER_BAND = 8 };

ptrdiff_t convi_reserve(ptrdiff_t *size_bytes, ptrdiff_t rows, ptrdiff_t count, size_t item_bytes)
{
    const ptrdiff_t offset = *size_bytes;
    const double bytes = (double)rows * (double)count * (double)item_bytes;
    *size_bytes +=
        convi_round_up(bytes < CONVI_MAX_WORKER_BYTES ? (ptrdiff_t)bytes : CONVI_MAX_WORKER_BYTES,
                       CONVI_ALIGNMENT);
    return offset;
}

/* The rows that the busiest worker computes. */
static double makespan(const convi_work *work, int workers, ptrdiff_t bands)
{
    return (double)convi_div_up(bands * work->strips, workers) *
           (double)(convi_div_up(work->rows, bands) + work->halo);
}

/* Gives all workers the same number of tasks, unless the halos would cost more than that gains. */
static ptrdiff_t count_bands(const convi_work *work, int workers)
{
    const ptrdiff_t wanted =
        workers * (work->tasks_per_worker ? work->tasks_per_worker : CONVI_TASKS_PER_WORKER);
    if (workers == 1 || work->strips >= wanted)
        return 1;
    const ptrdiff_t balanced = workers / convi_gcd(workers, work->strips);
    const ptrdiff_t bands = convi_min(convi_div_up(wanted, work->strips),
                                      work->rows / convi_max(MIN_HALOS_PER_BAND * work->halo, 1));
    if (bands >= balanced)
        return bands / balanced * balanced;
    const ptrdiff_t fewer = convi_max(bands, convi_max(workers / work->strips, 1));
    return makespan(work, workers, fewer) < makespan(work, workers, balanced) ? fewer : balanced;
}

convi_partition convi_partition_work(const conv_context *ctx, const convi_work *work,
                                     size_t workspace_limit)
{
    const size_t each = (size_t)work->worker_bytes, slack = each ? CONVI_ALIGNMENT : 0;
    const int workers = convi_workers_for(ctx, work->seconds, each,
                                          workspace_limit > slack ? workspace_limit - slack : 0);
    convi_partition p = {work->rows, convi_max(work->adjacent_strips, 1), work->worker_bytes};
    p.band = convi_round_up(convi_div_up(work->rows, count_bands(work, workers)),
                            convi_max(work->row_multiple, 1));
    p.bands = convi_div_up(work->rows, p.band);
    p.tasks = work->strips * p.bands;
    p.workers = (int)convi_min(workers, p.tasks);
    return p;
}
