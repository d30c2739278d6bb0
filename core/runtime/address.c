#include "runtime/address.h"

#include "base/arith.h"
#include "base/error.h"

static bool has_handles(const conv_context *ctx, conv_memory memory)
{
    return memory == CONV_DEVICE && ctx->device->gpu && ctx->device->gpu->locate;
}

conv_status convi_tensor_locate(const conv_context *ctx, const char *name, convi_access access,
                                const conv_tensor *tensor, convi_address *address)
{
    const conv_status status = convi_address_read(name, tensor, address);
    if (status != CONV_OK || !has_handles(ctx, tensor->memory))
        return status;
    ptrdiff_t begin = 0, end = (ptrdiff_t)conv_type_size(tensor->type);
    for (int axis = 0; axis < tensor->rank; axis++) {
        const ptrdiff_t reach = (ptrdiff_t)((tensor->size[axis] - 1) * tensor->stride[axis]);
        begin += convi_min(reach, 0);
        end += convi_max(reach, 0);
    }
    return ctx->device->gpu->locate(ctx, name, access, begin, end, address);
}

conv_status convi_workspace_locate(const conv_context *ctx, const conv_run_options *options,
                                   size_t bytes, convi_address *address)
{
    if (options->workspace_size < bytes)
        return convi_fail(CONV_ERR_ARGUMENT, "the workspace has %zu bytes, but the run needs %zu",
                          options->workspace_size, bytes);
    *address = (convi_address){options->workspace, (ptrdiff_t)options->workspace_offset};
    if (!has_handles(ctx, CONV_DEVICE))
        return CONV_OK;
    return ctx->device->gpu->locate(ctx, "the workspace", CONVI_READS_AND_WRITES, 0,
                                    (ptrdiff_t)bytes, address);
}

bool convi_share_memory(const conv_context *ctx, const convi_layout *a, convi_address a_at,
                        const convi_layout *b, convi_address b_at)
{
    if (has_handles(ctx, a->memory) && a_at.base != b_at.base)
        return false;
    return convi_overlap(a, a_at, b, b_at);
}

convi_address convi_address_align(const conv_context *ctx, convi_address at, size_t alignment)
{
    const uintptr_t base = has_handles(ctx, CONV_DEVICE) ? 0 : (uintptr_t)at.base;
    at.offset += (ptrdiff_t)(-(base + (uintptr_t)at.offset) & (alignment - 1));
    return at;
}
