/* Helpers of the workloads: retries after injected faults, hashing, and random inputs. */
#include "workload.h"

#include "alloc_faults.h"
#include "random.h"

#include <stdlib.h>
#include <string.h>

static _Thread_local void (*hook)(void);

void workload_set_hook(void (*check)(void))
{
    hook = check;
}

bool workload_retries(const char *file, int line, const char *source, conv_status status,
                      conv_status tolerated)
{
    if (hook)
        hook();
    const bool was_injected = alloc_faults_recover();
    const conv_status expected = was_injected          ? CONV_ERR_MEMORY
                                 : status == tolerated ? tolerated
                                                       : CONV_OK;
    if (status != expected)
        test_status(file, line, source, status, expected, "");
    if (status != CONV_OK && !*conv_last_error())
        test_fail(file, line, "%s left no message", source);
    if (status != expected)
        test_abandon();
    return was_injected;
}

uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * 0x100000001b3u + 1;
    return hash;
}

size_t packed_bytes(const conv_tensor *view)
{
    int64_t bytes = conv_type_size(view->type);
    for (int axis = 0; axis < view->rank; axis++)
        bytes *= view->size[axis];
    return (size_t)bytes;
}

conv_tensor workload_noise(conv_tensor view, uint64_t seed)
{
    rng random = {seed};
    const size_t bytes = packed_bytes(&view);
    REQUIRE(bytes > 0 && (view.data = malloc(bytes)));
    for (size_t i = 0; view.type == CONV_F32 && i < bytes / sizeof(float); i++)
        ((float *)view.data)[i] = (float)random_int(&random, -7, 8);
    for (size_t i = 0; view.type != CONV_F32 && i < bytes; i++)
        ((uint8_t *)view.data)[i] = (uint8_t)random_bits(&random);
    return view;
}

void workload_add_special_values(const conv_tensor *view)
{
    static const uint32_t bits[] = {0x7fc00000, 0x7f800000, 0x00012345};
    if (view->type == CONV_F32)
        memcpy(view->data, bits, sizeof bits);
}

conv_buffer *workload_upload(conv_context *ctx, bool on_device, conv_tensor *view)
{
    const conv_tensor host = *view;
    conv_buffer *buffer;
    if (!on_device)
        return NULL;
    TRY(conv_buffer_create_like(ctx, CONV_BUFFER_DEVICE, CONV_ROWS_PITCHED, &host, view, &buffer));
    TRY(conv_copy(ctx, &host, view, NULL));
    TRY(conv_stream_wait(ctx, NULL));
    return buffer;
}
