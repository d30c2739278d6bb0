/* Creates texture objects, and destroys each once an event shows that its kernel has finished. */
#include "backend_cuda/pool/textures.h"

void convi_cuda_textures_init(const conv_context *ctx, convi_cuda_textures *textures)
{
    *textures = (convi_cuda_textures){.ctx = ctx};
    convi_mutex_init(&textures->mutex);
}

/* Returns the next texture in the list. */
static convi_cuda_texture *destroy(const conv_context *ctx, convi_cuda_texture *texture,
                                   bool on_device)
{
    convi_cuda_texture *next = texture->next;
    if (on_device && cudaDestroyTextureObject(texture->object) != cudaSuccess)
        (void)cudaGetLastError();
    if (on_device && cudaEventDestroy(texture->done) != cudaSuccess)
        (void)cudaGetLastError();
    convi_free(ctx, texture);
    return next;
}

void convi_cuda_textures_release(convi_cuda_textures *textures)
{
    convi_cuda_scope scope;
    const bool on_device = convi_cuda_enter(textures->ctx, &scope) == CONV_OK;
    while (textures->oldest)
        textures->oldest = destroy(textures->ctx, textures->oldest, on_device);
    while (textures->kept)
        textures->kept = destroy(textures->ctx, textures->kept, on_device);
    if (on_device)
        convi_cuda_leave(&scope);
    convi_mutex_destroy(&textures->mutex);
}

static void destroy_finished(convi_cuda_textures *textures)
{
    convi_mutex_lock(&textures->mutex);
    while (textures->oldest && cudaEventQuery(textures->oldest->done) == cudaSuccess)
        textures->oldest = destroy(textures->ctx, textures->oldest, true);
    convi_mutex_unlock(&textures->mutex);
}

conv_status convi_cuda_texture_create(convi_cuda_textures *textures,
                                      const struct cudaResourceDesc *memory,
                                      convi_cuda_texture **made)
{
    const struct cudaTextureDesc exact_samples = {
        .addressMode = {cudaAddressModeClamp, cudaAddressModeClamp, cudaAddressModeClamp},
        .filterMode = cudaFilterModePoint,
        .readMode = cudaReadModeElementType};
    destroy_finished(textures);
    convi_cuda_texture *texture = convi_allocate_zeroed(textures->ctx, 1, sizeof *texture);
    if (!texture)
        return CONV_ERR_MEMORY;
    conv_status status =
        CONVI_CUDA_CALL(cudaEventCreateWithFlags(&texture->done, cudaEventDisableTiming));
    if (status == CONV_OK) {
        status = CONVI_CUDA_CALL(
            cudaCreateTextureObject(&texture->object, memory, &exact_samples, NULL));
        if (status != CONV_OK)
            (void)cudaEventDestroy(texture->done);
    }
    if (status == CONV_OK)
        *made = texture;
    else
        convi_free(textures->ctx, texture);
    return status;
}

void convi_cuda_texture_retire(convi_cuda_textures *textures, convi_cuda_texture *texture,
                               cudaStream_t stream)
{
    const convi_gpu *gpu = textures->ctx->device->gpu;
    const bool has_end = !gpu->is_capturing(textures->ctx, stream) &&
                         gpu->event_record(textures->ctx, texture->done, stream) == CONV_OK;
    convi_mutex_lock(&textures->mutex);
    if (has_end) {
        *(textures->oldest ? &textures->newest->next : &textures->oldest) = texture;
        textures->newest = texture;
    } else {
        texture->next = textures->kept;
        textures->kept = texture;
    }
    convi_mutex_unlock(&textures->mutex);
}
