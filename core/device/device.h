/* The seam between core and a kind of device. Every callback that fails sets the message. */
#ifndef CONVI_DEVICE_H
#define CONVI_DEVICE_H

#include "plan/algorithm.h"

#include <conv/buffer.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct convi_device {
    /* Succeeds only with at least one device. */
    conv_status (*count)(int *count);
    conv_status (*describe)(int index, conv_device_info *info);
    /* Sets ctx->device_state. An index of -1 leaves the choice to the back end. */
    conv_status (*open)(conv_context *ctx, int index);
    void (*close)(conv_context *ctx);

    conv_status (*allocate)(const conv_context *ctx, conv_buffer_kind kind, size_t bytes,
                            void **memory);
    void (*release)(const conv_context *ctx, conv_buffer_kind kind, void *memory);

    /* Where the tensors that algorithms see lie. */
    conv_memory memory;
    /* Ends with NULL. The last row takes every problem, and needs no workspace. */
    const convi_algorithm *const *algorithms;
} convi_device;

#ifdef __cplusplus
}
#endif

#endif
