/*
 * Filters one line along its length. Here a load cannot feed several rows, so it feeds the taps
 * of a chain instead: what is tap 0 to one vector of outputs is tap 1 to the vector before it.
 */
#include "kernels/isa.h"

INLINE void add_chain(int length, int halves, vec *sums, const float *from,
                      const convi_tap_chain *chain)
{
    const float *samples = opaque(from + chain->offset);
    vec_factor weights[CONVI_MAX_CHAIN];
    vec last = vec_set(0);
    UNROLLED_FOR (int tap = 0; tap < length; tap++)
        weights[tap] = vec_load_factor(chain->weights + tap);
    UNROLLED_FOR (int i = 0; i < ROW_VECTORS + ((length - 1) * halves + 1) / 2; i++) {
        const vec x = vec_load(samples + i * LANES);
        UNROLLED_FOR (int tap = 0; tap < length; tap++) {
            const int v = i - (tap * halves + 1) / 2;
            if (v >= 0 && v < ROW_VECTORS)
                sums[v] = vec_add_scaled(sums[v], tap * halves % 2 ? vec_between(last, x) : x,
                                         weights[tap]);
        }
        last = x;
    }
}

INLINE void filter_line(int halves, const convi_row_filter *filter, const float *from,
                        ptrdiff_t width, float *to)
{
    const convi_tap_chain *const first = filter->chains, *const end = first + filter->count;
    const int longest = halves % 2 ? CONVI_MAX_HALF_CHAIN : CONVI_MAX_CHAIN;
    for (ptrdiff_t x = 0; x < width; x += ROW_VECTORS * LANES) {
        vec sums[ROW_VECTORS];
        UNROLLED_FOR (int v = 0; v < ROW_VECTORS; v++)
            sums[v] = vec_set(0);
        const convi_tap_chain *chain = first;
        UNROLLED_FOR (int length = longest; length > 0; length--)
            for (; chain < end && chain->length == length; chain++)
                add_chain(length, halves, sums, from + x, chain);
        store_vectors(CONV_F32, to + x, sums, ROW_VECTORS);
    }
}

static void run(const convi_row_filter *filter, const float *from, ptrdiff_t width, float *to)
{
    if (filter->halves == 1)
        filter_line(1, filter, from, width, to);
    else if (filter->halves == 2)
        filter_line(2, filter, from, width, to);
    else if (filter->halves == 3)
        filter_line(3, filter, from, width, to);
    else
        filter_line(6, filter, from, width, to);
}

const convi_row_kernel ISA_NAME(row) = {run, (ROW_VECTORS * LANES)};
