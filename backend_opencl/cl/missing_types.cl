/* What gpu/missing_kernels.h needs from OpenCL. A program is built for one METHOD and IN_TYPE. */
#include "wide.cl"

#include "gpu/missing_args.h"

INLINE float4 load_vector(global const uchar *in, int type, wide first)
{
    if (type == F32)
        return ((global const float4 *)in)[first >> 2];
    if (type == I16)
        return convert_float4(((global const short4 *)in)[first >> 2]);
    return type == U8 ? convert_float4(((global const uchar4 *)in)[first >> 2])
                      : convert_float4(((global const ushort4 *)in)[first >> 2]);
}

INLINE void load_rows(global const uchar *in, int type, wide first, wide stride, int rows,
                      int samples, real *to)
{
    type = IN_TYPE;
    UNROLL
    for (int r = 0; r < rows; r++, first += stride) {
        if (samples == 1) {
            to[r] = load(in, type, first);
            continue;
        }
        const float4 v = load_vector(in, type, first);
        const float pixel[] = {v.x, v.y, v.z, v.w};
        UNROLL
        for (int c = 0; c < samples; c++)
            to[c * CONVI_MISSING_BLOCK + r] = pixel[c];
    }
}

INLINE void store_pixel(global uchar *out, int type, wide first, int samples, const real *from)
{
    if (samples == 1)
        store(out, type, first, *from);
#ifndef REAL_IS_DOUBLE /* Only the fused kernels store whole pixels. */
    else if (type == F32)
        ((global float4 *)out)[first >> 2] = vload4(0, from);
    else if (type == U8)
        ((global uchar4 *)out)[first >> 2] = convert_uchar4_sat_rte(vload4(0, from));
    else if (type == I16)
        ((global short4 *)out)[first >> 2] = convert_short4_sat_rte(vload4(0, from));
    else
        ((global ushort4 *)out)[first >> 2] = convert_ushort4_sat_rte(vload4(0, from));
#endif
}
