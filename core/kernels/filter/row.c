/*
 * Filters one line along its length. Here a load cannot feed several rows, so it feeds the taps
 * of a chain instead: what is tap 0 to one vector of outputs is tap 1 to the vector before it.
 */
#include "backend/accuracy.h"
#include "kernels/isa.h"

INLINE void add_chain(int length, int spacing, vec *sums, const float *from,
                      const convi_tap_chain *chain)
{
    const float *samples = opaque(from + chain->offset);
    vec_factor weights[CONVI_MAX_CHAIN];
    vec last = vec_set(0);
    UNROLLED_FOR (int tap = 0; tap < length; tap++)
        weights[tap] = vec_load_factor(chain->weights + tap);
    UNROLLED_FOR (int i = 0; i < ROW_VECTORS + ((length - 1) * spacing + LANES - 1) / LANES; i++) {
        const vec x = vec_keep(vec_load(samples + i * LANES));
        UNROLLED_FOR (int tap = 0; tap < length; tap++) {
            const int v = i - (tap * spacing + LANES - 1) / LANES, shift = tap * spacing % LANES;
            if (v >= 0 && v < ROW_VECTORS)
                sums[v] =
                    vec_add_scaled(sums[v], shift ? vec_between(last, x, shift) : x, weights[tap]);
        }
        last = x;
    }
}

INLINE void filter_line(int spacing, bool compensates, const convi_row_filter *filter,
                        const float *from, ptrdiff_t width, float *to, convi_prefetch ahead)
{
    const convi_tap_chain *const first = filter->chains, *const end = first + filter->count;
    const int longest = spacing % LANES ? CONVI_MAX_SHIFTED_CHAIN : CONVI_MAX_CHAIN;
    for (ptrdiff_t x = 0, asked = ahead.start; x < width; x += ROW_VECTORS * LANES) {
        vec sums[ROW_VECTORS], totals[ROW_VECTORS];
        prefetch_up_to(&ahead, x + ROW_VECTORS * LANES, &asked);
        UNROLLED_FOR (int v = 0; v < ROW_VECTORS; v++)
            sums[v] = totals[v] = vec_set(0);
        int room = CONVI_COMPENSATED_RUN / longest; /* Chains before the next carry. */
        const convi_tap_chain *chain = first;
        UNROLLED_FOR (int length = longest; length > 0; length--)
            for (; chain < end && chain->length == length; chain++) {
                add_chain(length, spacing, sums, from + x, chain);
                if (compensates && --room == 0) {
                    UNROLLED_FOR (int v = 0; v < ROW_VECTORS; v++)
                        sums[v] = carry_into(totals + v, sums[v]);
                    room = CONVI_COMPENSATED_RUN / longest;
                }
            }
        UNROLLED_FOR (int v = 0; v < ROW_VECTORS * compensates; v++)
            sums[v] = vec_add(sums[v], totals[v]);
        store_vectors(CONV_F32, to + x, sums, ROW_VECTORS);
    }
}

#define DEFINE(spacing)                                                                            \
    static void run_##spacing(const convi_row_filter *filter, const float *from, ptrdiff_t width,  \
                              float *to, const convi_prefetch *ahead)                              \
    {                                                                                              \
        if (filter->compensates)                                                                   \
            filter_line(spacing, true, filter, from, width, to, *ahead);                           \
        else                                                                                       \
            filter_line(spacing, false, filter, from, width, to, *ahead);                          \
    }
ROW_SPACINGS(DEFINE)

#define LIST(spacing) {run_##spacing, (ROW_VECTORS * LANES), spacing},
const convi_row_kernel ISA_NAME(row)[] = {ROW_SPACINGS(LIST){NULL, 0, 0}};
