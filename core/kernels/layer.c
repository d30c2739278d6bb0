/* The table of the layer kernels, and the way between planes and pixels. */
#include "kernels/sink.h"

/* The last block each way overlaps the one before it. */
static void transpose(const float *from, ptrdiff_t from_step, ptrdiff_t rows, ptrdiff_t columns,
                      float *to, ptrdiff_t to_step)
{
    if (rows >= LANES && columns >= LANES) {
        for (ptrdiff_t y = 0; y < rows; y += LANES)
            for (ptrdiff_t x = 0; x < columns; x += LANES) {
                const ptrdiff_t i = y + LANES <= rows ? y : rows - LANES;
                const ptrdiff_t j = x + LANES <= columns ? x : columns - LANES;
                vec_transpose(to + j * to_step + i, to_step, from + i * from_step + j, from_step);
            }
    } else if (rows == to_step && rows >= 2 && rows <= CONVI_MAX_INTERLEAVE) {
        ISA_NAME(line).interleave(from, from_step, rows, columns, to);
    } else {
        for (ptrdiff_t x = 0; x < columns; x++)
            for (ptrdiff_t y = 0; y < rows; y++)
                to[x * to_step + y] = from[y * from_step + x];
    }
}

const convi_layer_kernels ISA_NAME(layer) = {.gemm = ISA_NAME(gemm),
                                             .panel = GEMM_VECTORS * LANES,
                                             .paired_panel = GEMM_PAIRED_VECTORS * LANES / 2,
                                             .winograd = ISA_NAME(winograd),
                                             .depthwise = ISA_NAME(depthwise),
                                             .sliding = ISA_NAME(sliding),
                                             .transpose = transpose};
