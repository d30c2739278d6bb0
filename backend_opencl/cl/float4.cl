/* Loads and stores four adjacent channels of a pixel as a float4. */
#ifndef CONVI_FLOAT4_CL
#define CONVI_FLOAT4_CL

#include "common.cl"
#include "layer.h"

INLINE bool is_aligned(global const uchar *at)
{
    return ((size_t)at & 15) == 0;
}

INLINE float4 load_vector(global const uchar *at, int offset)
{
    return *(global const float4 *)((global const float *)at + offset);
}

INLINE float4 gather(global const uchar *at, int type, int4 offsets)
{
    return (float4)(load(at, type, offsets.x), load(at, type, offsets.y), load(at, type, offsets.z),
                    load(at, type, offsets.w));
}

typedef struct float4_epilogue {
    global uchar *out;
    global const uchar *residual;
    bool has_vectors;
} float4_epilogue;

INLINE float4_epilogue float4_epilogue_of(const layer_traits *f, global uchar *out,
                                          global const uchar *residual)
{
    const float4_epilogue made = {
        out, residual,
        f->out_is_float4 && is_aligned(out) &&
            (!f->traits.has_residual || (f->residual_is_float4 && is_aligned(residual)))};
    return made;
}

/* The offsets of a pixel in the output and in the residual. */
INLINE int2 pixel_offsets(const views *v, int n, int y, int x)
{
    return (int2)(n * (int)v->out.n_stride + y * v->out.h_stride + x * v->out.w_stride,
                  n * (int)v->residual.n_stride + y * v->residual.h_stride +
                      x * v->residual.w_stride);
}

/* Applies the epilogue to at most `count` channels from `k` on, and stores them. */
INLINE void store_float4(const traits *f, const views *v, const float4_epilogue *to, int2 pixel,
                         int k, int count, float4 values)
{
    if (to->has_vectors) {
        if (f->has_residual)
            values += load_vector(to->residual, pixel.y + k);
        if (f->has_activation)
            values = (float4)(convi_activate(v->activation, values.x),
                              convi_activate(v->activation, values.y),
                              convi_activate(v->activation, values.z),
                              convi_activate(v->activation, values.w));
        *(global float4 *)((global float *)to->out + pixel.x + k) = values;
        return;
    }
    ROLLED
    for (int i = k; i < k + min(count, 4); i++, values = values.yzwx) {
        float value = values.x;
        if (f->has_residual)
            value += load(to->residual, f->residual.type, pixel.y + i * (int)v->residual.c_stride);
        store(to->out, f->out.type, pixel.x + i * (int)v->out.c_stride,
              convi_activate(v->activation, value));
    }
}

#endif
