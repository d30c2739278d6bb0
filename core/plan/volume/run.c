/* Runs the tiles of a volume: on the CPU's threads, or one after another on a GPU's queue. */
#include "plan/volume/volume.h"

#include "base/arith.h"
#include "runtime/address.h"
#include "runtime/strided.h"

typedef struct volume_run {
    const convi_volume_op *self;
    const convi_operands *operands;
} volume_run;

static convi_address moved(convi_address at, ptrdiff_t bytes)
{
    return (convi_address){at.base, at.offset + bytes};
}

static ptrdiff_t offset_of(const convi_layout *l, ptrdiff_t n, ptrdiff_t c, ptrdiff_t z,
                           ptrdiff_t y)
{
    return convi_byte_offset(l, n, c, y, 0) + convi_slice_offset(l, z);
}

static conv_status stack_slices(const convi_volume_op *self, convi_copy copy, convi_address from,
                                convi_address to, void *queue)
{
    copy.from = moved(from, copy.from.offset);
    copy.to = moved(to, copy.to.offset);
    if (self->ctx->device->gpu)
        return convi_copy_queue(self->ctx, &copy, queue);
    convi_copy_on_host(&self->tile_ctx, &copy);
    return CONV_OK;
}

/* Tiles go along z first, so that each finds the slices that it shares with the last in the cache.
 */
static conv_status run_tile(const volume_run *run, ptrdiff_t index, int worker)
{
    const convi_volume_op *self = run->self;
    const convi_volume_tiling *tiling = &self->tiling;
    const convi_operands *given = run->operands;
    const ptrdiff_t z_index = convi_take_index(&index, tiling->z.pieces);
    const ptrdiff_t y_index = convi_take_index(&index, tiling->y.pieces);
    const ptrdiff_t c = convi_take_index(&index, self->in.c / tiling->channels) * tiling->channels;
    const convi_piece z = convi_cut_piece(&tiling->z, z_index);
    const convi_piece y = convi_cut_piece(&tiling->y, y_index);
    const convi_volume_steps *steps =
        &self->steps[convi_cut_class_of(&tiling->y, y_index) * convi_cut_classes(&tiling->z) +
                     convi_cut_class_of(&tiling->z, z_index)];

    const convi_address slab =
        moved(convi_address_align(self->ctx, given->workspace, CONVI_ALIGNMENT),
              worker * self->worker_bytes);
    const convi_address stack = moved(slab, self->slab_bytes);
    convi_operands operands = {
        .in = moved(given->in, offset_of(&self->in, index, c, z.in_first, y.in_first)),
        .out = slab,
        .workspace = moved(stack, self->stack_bytes),
        .queue = given->queue};
    conv_status status = CONV_OK;
    if (steps->depth) {
        status = steps->depth->run(steps->depth, &operands);
        operands.in = slab;
    }
    if (steps->stacks && status == CONV_OK) {
        status = stack_slices(self, steps->stack, operands.in, stack, given->queue);
        operands.in = stack;
    }
    operands.out = moved(given->out, offset_of(&self->out, index, c, z.out_first, y.out_first));
    operands.residual =
        moved(given->residual, offset_of(&self->residual, index, c, z.out_first, y.out_first));
    return status == CONV_OK ? steps->plane->run(steps->plane, &operands) : status;
}

static void run_task(const void *argument, ptrdiff_t index, int worker)
{
    (void)run_tile(argument, index, worker); /* No run on the CPU can fail. */
}

conv_status convi_volume_run(const convi_op *op, const convi_operands *operands)
{
    const volume_run run = {(const convi_volume_op *)op, operands};
    const convi_volume_op *self = run.self;
    if (self->workers > 1) {
        convi_parallel_for(self->ctx, self->workers, self->tiles, run_task, &run);
        return CONV_OK;
    }
    conv_status status = CONV_OK;
    for (ptrdiff_t index = 0; index < self->tiles && status == CONV_OK; index++)
        status = run_tile(&run, index, 0);
    return status;
}
