/* The table of the layer microkernels, and the copies that change a tensor's layout. */
#include "kernels/layer/epilogue.h"

/* The last square block along each axis overlaps the one before it. */
static void transpose(const float *from, ptrdiff_t from_stride, ptrdiff_t rows, ptrdiff_t columns,
                      float *to, ptrdiff_t to_stride)
{
    if (rows >= LANES && columns >= LANES) {
        for (ptrdiff_t x = 0; x < columns; x += LANES)
            for (ptrdiff_t y = 0; y < rows; y += LANES) {
                const ptrdiff_t i = y + LANES <= rows ? y : rows - LANES;
                const ptrdiff_t j = x + LANES <= columns ? x : columns - LANES;
                vec_transpose(to + j * to_stride + i, to_stride, from + i * from_stride + j,
                              from_stride);
            }
    } else if (rows == to_stride && rows >= 2 && rows <= CONVI_MAX_INTERLEAVE) {
        ISA_NAME(line).interleave(from, from_stride, rows, columns, to);
    } else {
        for (ptrdiff_t x = 0; x < columns; x++)
            for (ptrdiff_t y = 0; y < rows; y++)
                to[x * to_stride + y] = from[y * from_stride + x];
    }
}

/* Loads floats that lie `stride` apart, a constant from 0 to 2. Reads nothing past the last. */
INLINE vec load_strided(int stride, const float *from, int part)
{
    if (stride == 0)
        return vec_set(*from);
    if (stride == 1 || LANES == 1)
        return load_lanes(from, part);
    const int floats = 2 * (part ? part : LANES) - 1;
    if (floats < LANES)
        return vec_evens(vec_load_part(from, floats), vec_set(0));
    return vec_evens(vec_load(from), vec_load_part(from + LANES, floats - LANES));
}

/* The last vector of a line overlaps the one before it. */
INLINE void gather_vectors(int stride, const float *from, ptrdiff_t line_stride, convi_lines to)
{
    const ptrdiff_t last = to.length - LANES;
    if (last < 0) {
        for (ptrdiff_t i = 0; i < to.count; i++)
            vec_store_part(to.first + i * to.stride,
                           load_strided(stride, from + i * line_stride, (int)to.length),
                           (int)to.length);
        return;
    }
    for (ptrdiff_t i = 0; i < to.count; i++) {
        const float *row = from + i * line_stride;
        float *line = to.first + i * to.stride;
        ROLLED_FOR (ptrdiff_t x = 0; x < last; x = opaque_index(x + LANES))
            vec_store(line + x,
                      stride == 2 ? vec_evens(vec_load(row + 2 * x), vec_load(row + 2 * x + LANES))
                                  : load_strided(stride, row + x * stride, 0));
        vec_store(line + last, load_strided(stride, row + last * stride, 0));
    }
}

static void gather(const float *from, ptrdiff_t line_stride, ptrdiff_t stride,
                   const convi_lines *to)
{
    if (stride == 0)
        gather_vectors(0, from, line_stride, *to);
    else if (stride == 1)
        gather_vectors(1, from, line_stride, *to);
    else if (stride == 2)
        gather_vectors(2, from, line_stride, *to);
    else
        for (ptrdiff_t i = 0; i < to->count; i++)
            ISA_NAME(line).load(CONV_F32, from + i * line_stride, stride, to->length,
                                to->first + i * to->stride);
}

const convi_layer_kernels ISA_NAME(layer) = {.gemm = ISA_NAME(gemm),
                                             .winograd = ISA_NAME(winograd),
                                             .depthwise = ISA_NAME(depthwise),
                                             .sliding = ISA_NAME(sliding),
                                             .transpose = transpose,
                                             .gather = gather};
