/* Addresses on a context's device, whose memory may have handles, such as OpenCL's cl_mem, instead
 * of pointers. */
#ifndef CONVI_RUNTIME_ADDRESS_H
#define CONVI_RUNTIME_ADDRESS_H

#include "backend/context.h"

/* As convi_address_read(), and has the device check a handle for the access and the bytes. */
conv_status convi_tensor_locate(const conv_context *ctx, const char *name, convi_access access,
                                const conv_tensor *tensor, convi_address *address);

/* Likewise for the caller's workspace, of which a run uses `bytes`. */
conv_status convi_workspace_locate(const conv_context *ctx, const conv_run_options *options,
                                   size_t bytes, convi_address *address);

/* convi_overlap(), for addresses from the functions above. */
bool convi_share_memory(const conv_context *ctx, const convi_layout *a, convi_address a_at,
                        const convi_layout *b, convi_address b_at);

/* The first multiple of `alignment`, a power of two, at or after an address on the device. */
convi_address convi_address_align(const conv_context *ctx, convi_address at, size_t alignment);

#endif
