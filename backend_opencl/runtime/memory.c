/* Buffers: the library's own, page-locked ones, and the checks of a caller's. */
#include "backend_opencl/runtime/runtime.h"

/* Page-locked memory is a buffer in the host's memory that stays mapped. */
typedef struct convi_cl_mapping {
    struct convi_cl_mapping *next;
    cl_mem buffer;
    char *memory;
    size_t bytes;
} mapping;

static conv_status make_buffer(const conv_context *ctx, cl_mem_flags flags, size_t bytes,
                               cl_mem *buffer)
{
    const convi_cl_state *state = convi_cl(ctx);
    *buffer = NULL;
    if (bytes > state->largest_buffer)
        return convi_fail(
            CONV_ERR_MEMORY,
            "cannot allocate %zu bytes: the OpenCL device's limit for a buffer is %zu", bytes,
            state->largest_buffer);
    conv_status status;
    CONVI_CL_MAKE(status, *buffer, clCreateBuffer, state->context, flags, bytes, NULL);
    return status == CONV_OK
               ? CONV_OK
               : convi_fail(status, "cannot allocate %zu bytes: %s", bytes, conv_last_error());
}

static conv_status allocate_locked(const conv_context *ctx, size_t bytes, void **memory)
{
    convi_cl_state *state = convi_cl(ctx);
    mapping *made = convi_allocate_zeroed(ctx, 1, sizeof *made);
    if (!made)
        return CONV_ERR_MEMORY;
    conv_status status = make_buffer(ctx, CL_MEM_ALLOC_HOST_PTR, bytes, &made->buffer);
    if (status == CONV_OK)
        CONVI_CL_MAKE(status, made->memory, clEnqueueMapBuffer, ctx->setup_queue, made->buffer,
                      CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, bytes, 0, NULL, NULL);
    if (status != CONV_OK) {
        CONVI_CL_QUIETLY(clReleaseMemObject, made->buffer);
        convi_free(ctx, made);
        return status;
    }
    made->bytes = bytes;
    convi_mutex_lock(&state->mutex);
    made->next = state->mappings;
    state->mappings = made;
    convi_mutex_unlock(&state->mutex);
    *memory = made->memory;
    return CONV_OK;
}

static void release_locked(const conv_context *ctx, void *memory)
{
    convi_cl_state *state = convi_cl(ctx);
    convi_mutex_lock(&state->mutex);
    mapping **place = &state->mappings;
    while ((*place)->memory != memory)
        place = &(*place)->next;
    mapping *found = *place;
    *place = found->next;
    convi_mutex_unlock(&state->mutex);

    if (convi_cl_is_alive())
        (void)convi_cl_api.clEnqueueUnmapMemObject(ctx->setup_queue, found->buffer, memory, 0, NULL,
                                                   NULL);
    CONVI_CL_QUIETLY(clFinish, ctx->setup_queue);
    CONVI_CL_QUIETLY(clReleaseMemObject, found->buffer);
    convi_free(ctx, found);
}

conv_status convi_cl_allocate(const conv_context *ctx, conv_buffer_kind kind, size_t bytes,
                              void **memory)
{
    if (kind == CONV_BUFFER_PAGE_LOCKED)
        return allocate_locked(ctx, bytes, memory);
    cl_mem buffer;
    const conv_status status = make_buffer(ctx, CL_MEM_READ_WRITE, bytes, &buffer);
    if (status == CONV_OK)
        *memory = buffer;
    return status;
}

void convi_cl_release(const conv_context *ctx, conv_buffer_kind kind, void *memory)
{
    if (kind == CONV_BUFFER_PAGE_LOCKED)
        release_locked(ctx, memory);
    else
        CONVI_CL_QUIETLY(clReleaseMemObject, memory);
}

bool convi_cl_is_locked(const conv_context *ctx, const void *memory, size_t bytes)
{
    convi_cl_state *state = convi_cl(ctx);
    bool is_locked = false;
    convi_mutex_lock(&state->mutex);
    for (const mapping *each = state->mappings; each && !is_locked; each = each->next)
        is_locked = bytes <= each->bytes &&
                    (uintptr_t)memory - (uintptr_t)each->memory <= each->bytes - bytes;
    convi_mutex_unlock(&state->mutex);
    return is_locked;
}

conv_status convi_cl_check_access(const char *name, cl_mem buffer, convi_access access)
{
    cl_mem_flags flags = 0;
    const conv_status status =
        CONVI_CL(clGetMemObjectInfo, buffer, CL_MEM_FLAGS, sizeof flags, &flags, NULL);
    if (status != CONV_OK)
        return status;
    if ((access & CONVI_READS) && (flags & CL_MEM_WRITE_ONLY))
        return convi_fail(CONV_ERR_ARGUMENT,
                          "a kernel reads %s, but its cl_mem is CL_MEM_WRITE_ONLY", name);
    if ((access & CONVI_WRITES) && (flags & CL_MEM_READ_ONLY))
        return convi_fail(CONV_ERR_ARGUMENT,
                          "a kernel writes %s, but its cl_mem is CL_MEM_READ_ONLY", name);
    return CONV_OK;
}

/* A sub-buffer is replaced by its parent, so that an overlap with another of its parts shows. */
conv_status convi_cl_locate(const conv_context *ctx, const char *name, convi_access access,
                            ptrdiff_t begin, ptrdiff_t end, convi_address *address)
{
    cl_context context = NULL;
    cl_mem_object_type type = 0;
    cl_mem parent = NULL;
    size_t bytes = 0, origin = 0;
    conv_status status = CONV_OK;
    CONVI_CL_READ(status, clGetMemObjectInfo, address->base, CL_MEM_CONTEXT, context);
    CONVI_CL_READ(status, clGetMemObjectInfo, address->base, CL_MEM_TYPE, type);
    CONVI_CL_READ(status, clGetMemObjectInfo, address->base, CL_MEM_SIZE, bytes);
    CONVI_CL_READ(status, clGetMemObjectInfo, address->base, CL_MEM_ASSOCIATED_MEMOBJECT, parent);
    CONVI_CL_READ(status, clGetMemObjectInfo, address->base, CL_MEM_OFFSET, origin);
    if (status != CONV_OK)
        return convi_fail(status, "cannot use the cl_mem of %s: %s", name, conv_last_error());
    if (context != convi_cl(ctx)->context)
        return convi_fail(CONV_ERR_ARGUMENT, "the cl_mem of %s belongs to another OpenCL context",
                          name);
    if (type != CL_MEM_OBJECT_BUFFER)
        return convi_fail(CONV_ERR_ARGUMENT, "the cl_mem of %s is an image, not a buffer", name);
    if (address->offset < -begin || address->offset > (ptrdiff_t)bytes - end)
        return convi_fail(
            CONV_ERR_ARGUMENT, "%s reaches from byte %.0f to %.0f of a cl_mem that has %zu", name,
            (double)address->offset + (double)begin, (double)address->offset + (double)end, bytes);
    status = convi_cl_check_access(name, address->base, access);
    if (parent)
        *address = (convi_address){parent, address->offset + (ptrdiff_t)origin};
    return status;
}
