/* What the check and the repair in core/gpu/fft need from OpenCL. HAS_F64 is 0 or 1. */
#ifndef CONVI_REPAIR_TYPES_CL
#define CONVI_REPAIR_TYPES_CL

#include "complex.cl"
#include "gpu/fft/line_points.h"
#include "planes.cl"
#include "repair.h"

#define UNROLL_BY_8 _Pragma("unroll 8")

typedef struct repair_images {
    const traits *traits;
    const views *views;
    global const uchar *in;
    global uchar *out, *residual;
} repair_images;

INLINE void read_samples(const repair_images *images, int n, int c, int y, int x, int gap, int last,
                         float *to)
{
    const source s = source_of(images->traits, images->views, images->in, n, c);
    if (s.type == F32 && is_within(y, s.h) && x >= 0 && last >= 0 && last < s.w) {
        global const float *row = (global const float *)s.at + y * s.h_stride;
        UNROLL
        for (int i = 0; i < POINTS; i++)
            to[i] = row[min(x + i * gap, last) * s.w_stride];
    } else {
        UNROLL
        for (int i = 0; i < POINTS; i++)
            to[i] = sample_at(&s, column_of(&s, min(x + i * gap, last)), y);
    }
}

INLINE float read_output(const repair_images *images, int n, int k, int y, int x)
{
    const wide offset = sample_offset(images->traits->out, &images->views->out, n, k, y, x);
    return *(global const float *)(images->out + offset);
}

INLINE void write_outputs(const repair_images *images, int n, int k, int y, int x, int down,
                          int across, unsigned chosen, const float *sums)
{
    const traits *f = images->traits;
    const views *v = images->views;
    if (f->out.type == F32 && !f->has_residual && !f->has_activation) {
        global float *to =
            (global float *)(images->out + sample_offset(f->out, &v->out, n, k, y, x));
        const ptrdiff_t gap =
            (ptrdiff_t)down * v->out.h_stride + across * column_stride(f->out, &v->out);
        UNROLL
        for (int i = 0; i < POINTS; i++)
            if (chosen >> i & 1)
                to[i * gap] = sums[i];
        return;
    }
    UNROLL
    for (int i = 0; i < POINTS; i++)
        if (chosen >> i & 1)
            store_output(f, v,
                         epilogue_of(f, v, images->out, images->residual, n, k, y + i * down,
                                     x + i * across),
                         0, sums[i]);
}

#endif
