/*
 * The memory planner: gives each buffer an offset in the arena, so that buffers with disjoint live
 * ranges share memory. On a GPU it also uploads the constants.
 */
#include "base/arith.h"
#include "base/error.h"
#include "base/sort.h"
#include "gpu/resources.h"
#include "net/passes/passes.h"

#include <string.h>

static const ptrdiff_t MAX_BYTES = PTRDIFF_MAX / 2;

static ptrdiff_t aligned_bytes(const convi_buffer *buffer)
{
    return convi_round_up(convi_buffer_bytes(buffer), CONVI_ARENA_ALIGNMENT);
}

static bool is_used(const convi_buffer *buffer, convi_storage storage)
{
    return buffer->storage == storage && buffer->readers + buffer->writers > 0;
}

/* Drops the removed steps from the list, so that a run does not iterate over them. */
static void compact_steps(convi_program *p)
{
    const ptrdiff_t count = p->steps.count;
    p->steps.count = 0;
    for (ptrdiff_t i = 0; i < count; i++)
        if (convi_step_at(p, i)->kind != CONVI_STEP_REMOVED)
            p->steps.items[p->steps.count++] = p->steps.items[i];
}

/* A layer whose residual is dead afterwards writes its output there, and so touches less memory. */
static void overwrite_residuals(convi_program *p)
{
    for (ptrdiff_t i = 0; i < p->steps.count; i++) {
        const convi_step *step = convi_step_at(p, i);
        if (!convi_step_has_residual(step))
            continue;
        convi_buffer *residual = step->in[1].buffer, *out = step->out->buffer;
        if (residual->last != i || residual == step->in[0].buffer ||
            !convi_covers_buffer(&step->in[1]) || !convi_covers_buffer(step->out) ||
            !convi_view_same_strides(&step->in[1], step->out) || !convi_may_scan(p, out->last - i))
            continue;
        residual->last = out->last;
        for (ptrdiff_t j = i; j <= out->last; j++) {
            convi_step *user = convi_step_at(p, j);
            for (int k = 0; k < convi_operand_count(user); k++)
                if (convi_operand(user, k)->buffer == out)
                    convi_operand(user, k)->buffer = residual;
        }
    }
}

/* Equal sizes go by first use, so that a sequence of such buffers needs only two offsets. */
static bool is_larger(const void *a, const void *b)
{
    const convi_buffer *x = *(convi_buffer *const *)a, *y = *(convi_buffer *const *)b;
    return aligned_bytes(x) != aligned_bytes(y) ? aligned_bytes(x) > aligned_bytes(y)
                                                : x->first < y->first;
}

/*
 * Greedy by size: allocates the lowest offset that is free during the buffer's live range, and
 * inserts the buffer into `placed`, which is sorted by offset.
 */
static void first_fit(convi_buffer *buffer, convi_buffer **placed, ptrdiff_t count)
{
    ptrdiff_t offset = 0;
    for (ptrdiff_t i = 0; i < count; i++) {
        const convi_buffer *other = placed[i];
        if (other->first <= buffer->last && buffer->first <= other->last &&
            other->at.offset < offset + aligned_bytes(buffer))
            offset = convi_max(offset, other->at.offset + aligned_bytes(other));
    }
    buffer->at.offset = offset;
    for (; count > 0 && placed[count - 1]->at.offset > offset; count--)
        placed[count] = placed[count - 1];
    placed[count] = buffer;
}

static bool starts_earlier(const void *a, const void *b)
{
    return (*(convi_buffer *const *)a)->first < (*(convi_buffer *const *)b)->first;
}

static bool ends_earlier(const void *a, const void *b)
{
    return (*(convi_buffer *const *)a)->last < (*(convi_buffer *const *)b)->last;
}

/* The size class of a buffer: the ceiling of log2 of its size. */
static int size_class(const convi_buffer *buffer)
{
    return 64 -
           __builtin_clzll((uint64_t)convi_max(aligned_bytes(buffer), CONVI_ARENA_ALIGNMENT) - 1);
}

/*
 * Linear scan, which is less compact than first_fit() but takes O(n log n). Each buffer reuses the
 * memory of a dead one of its size class, or else grows the arena from `end`. Returns the new end.
 * `by_end` is scratch space for `count` pointers.
 */
static ptrdiff_t linear_scan(convi_buffer **buffers, convi_buffer **by_end, ptrdiff_t count,
                             ptrdiff_t end)
{
    convi_buffer *free_lists[64] = {NULL};
    memcpy(by_end, buffers, count * sizeof *buffers);
    convi_sort(buffers, count, sizeof *buffers, starts_earlier);
    convi_sort(by_end, count, sizeof *buffers, ends_earlier);
    for (convi_buffer **next = buffers; next < buffers + count && end <= MAX_BYTES; next++) {
        for (; (*by_end)->last < (*next)->first; by_end++) {
            (*by_end)->next_free = free_lists[size_class(*by_end)];
            free_lists[size_class(*by_end)] = *by_end;
        }
        convi_buffer **dead = &free_lists[size_class(*next)];
        (*next)->at.offset = *dead ? (*dead)->at.offset : end;
        if (*dead)
            *dead = (*dead)->next_free;
        else
            end += (ptrdiff_t)1 << size_class(*next);
    }
    return end;
}

static conv_status allocate_arena(convi_program *p)
{
    /* First fit is quadratic, so only this many of the largest buffers use it. */
    enum { MAX_FITTED = 4096 };
    convi_buffer **buffers =
        convi_zone_allocate_zeroed(&p->zone, p->buffers.count, 2 * sizeof *buffers);
    if (!buffers)
        return CONV_ERR_MEMORY;
    ptrdiff_t count = 0, fitted = 0, end = 0;
    for (ptrdiff_t i = 0; i < p->buffers.count; i++)
        if (is_used(p->buffers.items[i], CONVI_STORAGE_ARENA))
            buffers[count++] = p->buffers.items[i];
    convi_sort(buffers, count, sizeof *buffers, is_larger);
    for (; fitted < convi_min(count, MAX_FITTED) && end <= MAX_BYTES; fitted++) {
        first_fit(buffers[fitted], buffers + count, fitted);
        end = convi_max(end, buffers[fitted]->at.offset + aligned_bytes(buffers[fitted]));
    }
    end = linear_scan(buffers + fitted, buffers + count, count - fitted, end);
    if (end > MAX_BYTES)
        return convi_fail(CONV_ERR_MEMORY, "the size of the net's arena overflows");
    p->arena_bytes = end + CONVI_ARENA_ALIGNMENT;
    return convi_scratch_create(p->ctx, (size_t)p->arena_bytes, &p->arena);
}

static bool needs_upload(const convi_buffer *buffer)
{
    return is_used(buffer, CONVI_STORAGE_CONSTANT) && buffer->type != CONV_I64;
}

/* Uploads all the constants that steps read, in one transfer. */
static conv_status upload_constants(convi_program *p)
{
    ptrdiff_t bytes = 0;
    for (ptrdiff_t i = 0; i < p->buffers.count; i++)
        bytes += needs_upload(p->buffers.items[i]) ? aligned_bytes(p->buffers.items[i]) : 0;
    if (bytes == 0)
        return CONV_OK;
    char *packed = convi_allocate_zeroed(p->ctx, bytes, 1);
    if (!packed)
        return CONV_ERR_MEMORY;
    for (ptrdiff_t i = 0, offset = 0; i < p->buffers.count; i++) {
        convi_buffer *buffer = p->buffers.items[i];
        if (needs_upload(buffer)) {
            buffer->at.offset = offset;
            memcpy(packed + offset, buffer->host, convi_buffer_bytes(buffer));
            offset += aligned_bytes(buffer);
        }
    }
    const conv_status status = convi_gpu_upload(p->ctx, packed, bytes, &p->constants);
    convi_free(p->ctx, packed);
    for (ptrdiff_t i = 0; i < p->buffers.count; i++)
        if (needs_upload(p->buffers.items[i]))
            ((convi_buffer *)p->buffers.items[i])->at.base = p->constants;
    return status;
}

static void lay_out_staged_inputs(convi_program *p)
{
    for (convi_input_binding *in = p->inputs; in < p->inputs + p->graph->inputs.count; in++)
        if (in->view.buffer && in->planned.memory == CONV_HOST) {
            in->staging_offset = p->staged_input_bytes;
            p->staged_input_bytes += aligned_bytes(in->view.buffer);
        }
}

conv_status convi_plan_memory(convi_program *program)
{
    compact_steps(program);
    convi_analyze_liveness(program);
    overwrite_residuals(program);
    convi_analyze_liveness(program);
    const conv_status status = allocate_arena(program);
    if (status != CONV_OK || !program->ctx->device->gpu)
        return status;
    lay_out_staged_inputs(program);
    return upload_constants(program);
}
