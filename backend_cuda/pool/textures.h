/* Texture objects that each serve one run, and are destroyed once the GPU has done with them. */
#ifndef CONVI_CUDA_TEXTURES_H
#define CONVI_CUDA_TEXTURES_H

#include "backend_cuda/runtime/runtime.h"
#include "base/platform.h"

typedef struct convi_cuda_texture {
    cudaTextureObject_t object;
    cudaEvent_t done;
    struct convi_cuda_texture *next;
} convi_cuda_texture;

/* The textures of one operation. Several threads may use it at once. */
typedef struct convi_cuda_textures {
    const conv_context *ctx;
    convi_mutex mutex;
    convi_cuda_texture *oldest, *newest; /* A queue of textures that wait for their events. */
    convi_cuda_texture *kept;            /* Textures whose last use is unknown, as in a graph. */
} convi_cuda_textures;

void convi_cuda_textures_init(const conv_context *ctx, convi_cuda_textures *textures);

/* All the work that uses them must be complete. */
void convi_cuda_textures_release(convi_cuda_textures *textures);

/* Call the next two within convi_cuda_enter(): before and after queueing the texture's work. */
conv_status convi_cuda_texture_create(convi_cuda_textures *textures,
                                      const struct cudaResourceDesc *memory,
                                      convi_cuda_texture **made);
void convi_cuda_texture_retire(convi_cuda_textures *textures, convi_cuda_texture *texture,
                               cudaStream_t stream);

#endif
