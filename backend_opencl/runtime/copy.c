/* Moving and rewriting memory: transfers, strided copies, clearing, and stretching a map. */
#include "backend_opencl/cl/copy.h"
#include "backend_opencl/runtime/runtime.h"

static conv_status transfer_run(const convi_copy *copy, cl_command_queue queue)
{
    if (copy->from_memory == CONV_HOST)
        return CONVI_CL(clEnqueueWriteBuffer, queue, copy->to.base, CL_FALSE, copy->to.offset,
                        copy->run_bytes, convi_pointer(copy->from), 0, NULL, NULL);
    return CONVI_CL(clEnqueueReadBuffer, queue, copy->from.base, CL_FALSE, copy->from.offset,
                    copy->run_bytes, convi_pointer(copy->to), 0, NULL, NULL);
}

/* The last row goes separately, since some drivers want the buffer to hold its whole stride. */
static conv_status transfer_rows(convi_copy copy, cl_command_queue queue)
{
    const convi_copy_axis rows = copy.axis[0];
    const bool uploads = copy.from_memory == CONV_HOST;
    const size_t origin[3] = {uploads ? copy.to.offset : copy.from.offset}, zero[3] = {0};
    const size_t region[3] = {copy.run_bytes, rows.count - 1, 1};
    const conv_status status =
        uploads ? CONVI_CL(clEnqueueWriteBufferRect, queue, copy.to.base, CL_FALSE, origin, zero,
                           region, rows.to_stride, 0, rows.from_stride, 0, convi_pointer(copy.from),
                           0, NULL, NULL)
                : CONVI_CL(clEnqueueReadBufferRect, queue, copy.from.base, CL_FALSE, origin, zero,
                           region, rows.from_stride, 0, rows.to_stride, 0, convi_pointer(copy.to),
                           0, NULL, NULL);
    copy.from.offset += (rows.count - 1) * rows.from_stride;
    copy.to.offset += (rows.count - 1) * rows.to_stride;
    return status == CONV_OK ? transfer_run(&copy, queue) : status;
}

/* The contiguous run becomes the innermost loop, in the widest unit that the alignment allows. */
static conv_status copy_strided(const conv_context *ctx, const convi_copy *copy, void *queue)
{
    convi_cl_kernel *kernel = &convi_cl(ctx)->copy;
    conv_status status =
        convi_cl_check_access("the source of a strided copy", copy->from.base, CONVI_READS);
    if (status == CONV_OK)
        status = convi_cl_check_access("the target of a strided copy", copy->to.base, CONVI_WRITES);
    if (status == CONV_OK)
        status = convi_cl_kernel_once(ctx, convi_cl_source_copy, "copy", kernel);
    if (status != CONV_OK)
        return status;
    ptrdiff_t bits = 4 | copy->run_bytes | copy->from.offset | copy->to.offset;
    for (int i = 0; i < copy->rank; i++)
        bits |= copy->axis[i].from_stride | copy->axis[i].to_stride;
    const ptrdiff_t unit = bits & -bits;

    copy_args args = {.unit = (int)unit};
    add_loop(&args.loops, (loop){copy->run_bytes / unit, {unit}, unit});
    for (const convi_copy_axis *axis = copy->axis; axis < copy->axis + copy->rank; axis++)
        add_loop(&args.loops, (loop){axis->count, {axis->from_stride}, axis->to_stride});
    const convi_cl_launch launch = {&args,
                                    sizeof args,
                                    convi_cl_groups(kernel->group, (ptrdiff_t)args.loops.count),
                                    2,
                                    {copy->from, copy->to}};
    return convi_cl_run(ctx, kernel, &launch, queue);
}

conv_status convi_cl_copy(const conv_context *ctx, const convi_copy *copy, void *queue)
{
    cl_command_queue own = convi_cl_queue(ctx, queue);
    if (copy->from_memory == copy->to_memory)
        return copy->rank > 0
                   ? copy_strided(ctx, copy, queue)
                   : CONVI_CL(clEnqueueCopyBuffer, own, copy->from.base, copy->to.base,
                              copy->from.offset, copy->to.offset, copy->run_bytes, 0, NULL, NULL);
    const bool has_rows = copy->rank > 0 && copy->axis[0].count > 1;
    const conv_status status = has_rows ? transfer_rows(*copy, own) : transfer_run(copy, own);
    /* A driver may hold work back until it is flushed, and transfers are meant to overlap. */
    return status == CONV_OK ? CONVI_CL(clFlush, own) : status;
}

conv_status convi_cl_clear(const conv_context *ctx, convi_address at, size_t bytes, void *queue)
{
    const cl_uint zero = 0;
    return CONVI_CL(clEnqueueFillBuffer, convi_cl_queue(ctx, queue), at.base, &zero, sizeof zero,
                    at.offset, bytes, 0, NULL, NULL);
}

conv_status convi_cl_stretch(const conv_context *ctx, convi_map map, ptrdiff_t h, ptrdiff_t w,
                             convi_address scratch, void *queue)
{
    enum { GROUPS_PER_UNIT = 8 };
    convi_cl_state *state = convi_cl(ctx);
    const stretch_args args = {map.stride, (int)h, (int)w};
    const convi_cl_launch launch = {
        &args, sizeof args, convi_min(h, state->units * GROUPS_PER_UNIT), 2, {map.at, scratch}};
    conv_status status = convi_cl_kernel_once(ctx, convi_cl_source_copy, "range", &state->range);
    if (status == CONV_OK)
        status = convi_cl_kernel_once(ctx, convi_cl_source_copy, "rescale", &state->rescale);
    if (status == CONV_OK)
        status = convi_cl_clear(ctx, scratch, CONVI_STRETCH_BYTES, queue);
    if (status == CONV_OK)
        status = convi_cl_run(ctx, &state->range, &launch, queue);
    return status == CONV_OK ? convi_cl_run(ctx, &state->rescale, &launch, queue) : status;
}
