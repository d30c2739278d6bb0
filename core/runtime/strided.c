#include "runtime/strided.h"

#include "base/arith.h"

#include <string.h>

enum {
    /* A host copy is cut into lines: blocks of its fastest axis that stay in the L1 cache. */
    LINE_RUNS = 256,
    LONG_RUN_BYTES = 4 << 10,
    TASK_BYTES = 128 << 10,
    SHORT_AXIS = 8,
    /* Starting a transfer takes a few microseconds, in which PCIe moves this much. */
    TRANSFER_BYTES = 64 << 10,
    FEW_TRANSFERS = 8,
    /* A copy engine takes as long for a shorter row as for one of this length. */
    TRANSFER_ROW_BYTES = 128,
    FEW_ROWS = 1024
};

static void insert_axis(convi_copy *copy, convi_copy_axis axis)
{
    if (axis.count == 1)
        return;
    if (axis.to_stride < 0) {
        copy->from.offset += (axis.count - 1) * axis.from_stride;
        copy->to.offset += (axis.count - 1) * axis.to_stride;
        axis = (convi_copy_axis){axis.count, -axis.from_stride, -axis.to_stride};
    }
    int i = copy->rank++;
    for (; i > 0 && copy->axis[i - 1].to_stride > axis.to_stride; i--)
        copy->axis[i] = copy->axis[i - 1];
    copy->axis[i] = axis;
}

static void merge_axes(convi_copy *copy)
{
    int rank = 0;
    for (int i = 0; i < copy->rank; i++) {
        const convi_copy_axis axis = copy->axis[i];
        convi_copy_axis *last = &copy->axis[convi_max(rank - 1, 0)];
        if (rank == 0 && axis.from_stride == copy->run_bytes && axis.to_stride == copy->run_bytes)
            copy->run_bytes *= axis.count;
        else if (rank > 0 && axis.from_stride == last->count * last->from_stride &&
                 axis.to_stride == last->count * last->to_stride)
            last->count *= axis.count;
        else
            copy->axis[rank++] = axis;
    }
    copy->rank = rank;
}

convi_copy convi_copy_simplified(const convi_copy *given)
{
    convi_copy copy = *given;
    copy.rank = 0;
    for (int i = 0; i < given->rank; i++)
        insert_axis(&copy, given->axis[i]);
    merge_axes(&copy);
    return copy;
}

convi_copy convi_copy_between(const convi_layout *from, convi_address from_at,
                              const convi_layout *to, convi_address to_at)
{
    const ptrdiff_t bytes = convi_element_bytes(to);
    const convi_copy copy = {
        .from = from_at,
        .to = to_at,
        .from_memory = from->memory,
        .to_memory = to->memory,
        .run_bytes = bytes,
        .rank = 5,
        .axis = {{to->w, from->w_stride * bytes, to->w_stride * bytes},
                 {to->h, from->h_stride * bytes, to->h_stride * bytes},
                 {convi_slices(to), from->d_stride * bytes, to->d_stride * bytes},
                 {to->c, from->c_stride * bytes, to->c_stride * bytes},
                 {to->n, from->n_stride * bytes, to->n_stride * bytes}}};
    return convi_copy_simplified(&copy);
}

/* The product of the axes' counts. */
static ptrdiff_t count_indices(const convi_copy *copy)
{
    ptrdiff_t count = 1;
    for (int i = 0; i < copy->rank; i++)
        count *= copy->axis[i].count;
    return count;
}

/* Moves two addresses to index `index` of the axes, of which the first varies fastest. */
static void advance(const convi_copy *copy, ptrdiff_t index, convi_address *from, convi_address *to)
{
    for (int i = 0; i < copy->rank; i++) {
        const convi_copy_axis *axis = &copy->axis[i];
        const ptrdiff_t coordinate = convi_take_index(&index, axis->count);
        from->offset += coordinate * axis->from_stride;
        to->offset += coordinate * axis->to_stride;
    }
}

static convi_copy_axis remove_axis(convi_copy *copy, int index)
{
    const convi_copy_axis axis = copy->axis[index];
    for (int i = index + 1; i < copy->rank; i++)
        copy->axis[i - 1] = copy->axis[i];
    copy->rank--;
    return axis;
}

typedef struct host_job {
    convi_copy outer;     /* The axes other than the line's. */
    convi_copy_axis line; /* Cut into `blocks` blocks of `block` runs. */
    ptrdiff_t block, blocks;
    /* A block is copied for each index of the next axis in turn, so transposing stays in cache. */
    ptrdiff_t across;
    ptrdiff_t lines, lines_per_task;
} host_job;

static inline void copy_runs(char *to, const char *from, convi_copy_axis line, size_t run_bytes)
{
    for (ptrdiff_t i = 0; i < line.count; i++)
        memcpy(to + i * line.to_stride, from + i * line.from_stride, run_bytes);
}

static void copy_line(char *to, const char *from, convi_copy_axis line, ptrdiff_t run_bytes)
{
    if (line.from_stride == run_bytes && line.to_stride == run_bytes)
        memcpy(to, from, line.count * run_bytes);
    else if (run_bytes == 1) /* With a constant size, memcpy() is a plain move. */
        copy_runs(to, from, line, 1);
    else if (run_bytes == 2)
        copy_runs(to, from, line, 2);
    else if (run_bytes == 3)
        copy_runs(to, from, line, 3);
    else if (run_bytes == 4)
        copy_runs(to, from, line, 4);
    else
        copy_runs(to, from, line, run_bytes);
}

static void copy_lines(const void *argument, ptrdiff_t task, int worker)
{
    (void)worker;
    const host_job *job = argument;
    const ptrdiff_t end = convi_min((task + 1) * job->lines_per_task, job->lines);
    for (ptrdiff_t i = task * job->lines_per_task; i < end; i++) {
        const ptrdiff_t first = i / job->across % job->blocks * job->block;
        const ptrdiff_t outer = i / job->across / job->blocks * job->across + i % job->across;
        convi_address from = job->outer.from, to = job->outer.to;
        advance(&job->outer, outer, &from, &to);
        convi_copy_axis line = job->line;
        line.count = convi_min(job->block, line.count - first);
        copy_line(convi_pointer(to) + first * line.to_stride,
                  convi_pointer(from) + first * line.from_stride, line, job->outer.run_bytes);
    }
}

void convi_copy_on_host(const conv_context *ctx, const convi_copy *copy)
{
    host_job job = {.outer = *copy, .across = 1};
    if (copy->rank == 0 || copy->run_bytes >= LONG_RUN_BYTES) {
        job.line = (convi_copy_axis){copy->run_bytes, 1, 1};
        job.outer.run_bytes = 1;
        job.block = TASK_BYTES;
    } else {
        job.line = remove_axis(&job.outer, copy->rank > 1 && copy->axis[0].count < SHORT_AXIS);
        job.block = convi_min(LINE_RUNS, TASK_BYTES / copy->run_bytes);
        job.across = job.outer.rank > 0 ? job.outer.axis[0].count : 1;
    }
    job.block = convi_min(job.block, job.line.count);
    job.blocks = convi_div_up(job.line.count, job.block);
    job.lines = job.blocks * count_indices(&job.outer);
    job.lines_per_task = TASK_BYTES / (job.block * job.outer.run_bytes);

    const ptrdiff_t tasks = convi_div_up(job.lines, job.lines_per_task);
    convi_parallel_for(ctx, (int)convi_min(ctx->threads, tasks), tasks, copy_lines, &job);
}

/* Returns the first 2-D transfer of a copy, along its longest suitable axis. The axes that are left
 * in `outer` repeat that transfer. */
static convi_copy split_transfers(convi_copy *outer)
{
    int best = -1;
    for (int i = 0; i < outer->rank; i++) {
        const convi_copy_axis *axis = &outer->axis[i];
        if (convi_min(axis->from_stride, axis->to_stride) >= outer->run_bytes &&
            (best < 0 || axis->count > outer->axis[best].count))
            best = i;
    }
    convi_copy transfer = *outer;
    transfer.rank = 0;
    if (best >= 0)
        transfer.axis[transfer.rank++] = remove_axis(outer, best);
    return transfer;
}

bool convi_copy_is_direct(const convi_copy *copy)
{
    convi_copy outer = *copy;
    const convi_copy transfer = split_transfers(&outer);
    return (count_indices(&outer) <= FEW_TRANSFERS ||
            count_indices(&transfer) * copy->run_bytes >= TRANSFER_BYTES) &&
           (count_indices(copy) <= FEW_ROWS || copy->run_bytes >= TRANSFER_ROW_BYTES);
}

conv_status convi_copy_queue(const conv_context *ctx, const convi_copy *copy, void *queue)
{
    const convi_gpu *gpu = ctx->device->gpu;
    if (copy->from_memory == copy->to_memory)
        return gpu->copy(ctx, copy, queue);

    convi_copy outer = *copy;
    const convi_copy first = split_transfers(&outer);
    const ptrdiff_t count = count_indices(&outer);
    conv_status status = CONV_OK;
    for (ptrdiff_t i = 0; i < count && status == CONV_OK; i++) {
        convi_copy transfer = first;
        advance(&outer, i, &transfer.from, &transfer.to);
        status = gpu->copy(ctx, &transfer, queue);
    }
    return status;
}
