/* What every file of the OpenCL back end needs: the open device, its limits, memory and queues. */
#ifndef CONVI_CL_RUNTIME_RUNTIME_H
#define CONVI_CL_RUNTIME_RUNTIME_H

#include "backend/context.h"
#include "backend_opencl/runtime/program.h"
#include "base/arith.h"
#include "base/error.h"
#include "base/platform.h"

/* A context's device_state. Only what lies under a mutex changes. */
typedef struct convi_cl_state {
    cl_context context;
    cl_device_id device;
    cl_command_queue queue; /* The default one. */

    int group; /* The maximum work-group size: a power of two, 64 to 256. */
    int local_bytes;
    int units;
    bool has_f64;
    size_t largest_buffer, memory_bytes;
    double specialised_work; /* See convi_cl_specialises(). */

    convi_cl_cache programs;

    convi_mutex mutex; /* Guards the members below. */
    struct convi_cl_mapping *mappings;
    convi_cl_kernel copy, range, rescale, select; /* Made on first use. */
} convi_cl_state;

static inline convi_cl_state *convi_cl(const conv_context *ctx)
{
    return ctx->device_state;
}

static inline cl_command_queue convi_cl_queue(const conv_context *ctx, void *queue)
{
    return queue ? queue : convi_cl(ctx)->queue;
}

/* In memory.c. The first four are callbacks of convi_device and convi_gpu. */
conv_status convi_cl_allocate(const conv_context *ctx, conv_buffer_kind kind, size_t bytes,
                              void **memory);
void convi_cl_release(const conv_context *ctx, conv_buffer_kind kind, void *memory);
conv_status convi_cl_locate(const conv_context *ctx, const char *name, convi_access access,
                            ptrdiff_t begin, ptrdiff_t end, convi_address *address);
bool convi_cl_is_locked(const conv_context *ctx, const void *memory, size_t bytes);

/* Fails if the flags of a buffer forbid a kernel this access, whose result would be undefined. */
conv_status convi_cl_check_access(const char *name, cl_mem buffer, convi_access access);

/* In copy.c. The first two are callbacks of convi_gpu. */
conv_status convi_cl_copy(const conv_context *ctx, const convi_copy *copy, void *queue);
conv_status convi_cl_stretch(const conv_context *ctx, convi_map map, ptrdiff_t h, ptrdiff_t w,
                             convi_address scratch, void *queue);
/* Queues the zeroing of whole 32-bit words. */
conv_status convi_cl_clear(const conv_context *ctx, convi_address at, size_t bytes, void *queue);

/* In queues.c. */
extern const convi_gpu convi_cl_gpu;

#endif
