/*
 * Filters one line along its length. Here a load cannot feed several rows, so it feeds the taps
 * of a chain instead: what is tap 0 to one vector of outputs is tap 1 to the vector before it.
 */
#include "kernels/isa.h"

INLINE void add_chain(int length, int spacing, vec *sums, const float *from,
                      const convi_tap_chain *chain)
{
    const float *samples = opaque(from + chain->offset);
    vec weights[CONVI_MAX_CHAIN];
    UNROLLED_FOR (int tap = 0; tap < length; tap++)
        weights[tap] = vec_set(chain->weights[tap]);
    UNROLLED_FOR (int i = 0; i < ROW_VECTORS + (length - 1) * spacing; i++) {
        vec x = vec_load(samples + i * LANES);
        if (length > 1)
            x = vec_keep(x);
        UNROLLED_FOR (int tap = 0; tap < length; tap++) {
            const int v = i - tap * spacing;
            if (v >= 0 && v < ROW_VECTORS)
                sums[v] = vec_keep(vec_fma(x, weights[tap], sums[v]));
        }
    }
}

/* The chains come longest first. */
INLINE void filter_line(int spacing, const convi_row_filter *filter, const float *from,
                        ptrdiff_t width, float *to, const convi_prefetch *ahead)
{
    const convi_tap_chain *const first = filter->chains, *const end = first + filter->count;
    for (ptrdiff_t x = 0; x < width; x += ROW_VECTORS * LANES) {
        vec sums[ROW_VECTORS];
        prefetch_columns(ahead, x, ROW_VECTORS * LANES);
        UNROLLED_FOR (int v = 0; v < ROW_VECTORS; v++)
            sums[v] = vec_set(0);
        const convi_tap_chain *chain = first;
        UNROLLED_FOR (int length = CONVI_MAX_CHAIN; length > 0; length--)
            for (; chain < end && chain->length == length; chain++)
                add_chain(length, spacing, sums, from + x, chain);
        store_vectors(CONV_F32, to + x, sums, ROW_VECTORS);
    }
}

static void run(const convi_row_filter *filter, const float *from, ptrdiff_t width, float *to,
                const convi_prefetch *ahead)
{
    if (filter->spacing == 1)
        filter_line(1, filter, from, width, to, ahead);
    else
        filter_line(3, filter, from, width, to, ahead);
}

const convi_row_kernel ISA_NAME(row) = {run, ROW_VECTORS *LANES};
