/*
 * The microkernel for a separable filter's horizontal pass. A load is reused for all the taps of a
 * group: the samples under tap 0 of one vector of outputs lie under tap 1 of the vector before it.
 */
#include "backend/accuracy.h"
#include "kernels/isa.h"

INLINE void add_tap_group(int length, int spacing, vec *acc, const real *from,
                          const convi_tap_group *group)
{
    const real *samples = opaque(from + group->offset);
    vec_factor weights[CONVI_MAX_TAP_GROUP];
    vec last = vec_set(0);
    UNROLLED_FOR (int tap = 0; tap < length; tap++)
        weights[tap] = vec_load_factor(group->weights + tap);
    UNROLLED_FOR (int i = 0; i < ROW_VECTORS + ((length - 1) * spacing + LANES - 1) / LANES; i++) {
        const vec x = vec_keep(vec_load(samples + i * LANES));
        UNROLLED_FOR (int tap = 0; tap < length; tap++) {
            const int v = i - (tap * spacing + LANES - 1) / LANES, shift = tap * spacing % LANES;
            if (v >= 0 && v < ROW_VECTORS)
                acc[v] =
                    vec_add_scaled(acc[v], shift ? vec_between(last, x, shift) : x, weights[tap]);
        }
        last = x;
    }
}

INLINE void filter_line(int spacing, bool compensates, const convi_row_filter *filter,
                        const real *from, ptrdiff_t width, real *to, convi_prefetch ahead)
{
    const convi_tap_group *const first = filter->tap_groups, *const end = first + filter->count;
    const int max_length = spacing % LANES ? CONVI_MAX_SHIFTED_TAP_GROUP : CONVI_MAX_TAP_GROUP;
    for (ptrdiff_t x = 0, done_bytes = ahead.start; x < width; x += ROW_VECTORS * LANES) {
        vec acc[ROW_VECTORS], totals[ROW_VECTORS];
        prefetch_up_to(&ahead, x + ROW_VECTORS * LANES, &done_bytes);
        UNROLLED_FOR (int v = 0; v < ROW_VECTORS; v++)
            acc[v] = totals[v] = vec_set(0);
        int until_carry = CONVI_COMPENSATED_RUN / max_length; /* In tap groups. */
        const convi_tap_group *group = first;
        UNROLLED_FOR (int length = max_length; length > 0; length--)
            for (; group < end && group->length == length; group++) {
                add_tap_group(length, spacing, acc, from + x, group);
                if (compensates && --until_carry == 0) {
                    UNROLLED_FOR (int v = 0; v < ROW_VECTORS; v++)
                        acc[v] = carry_into(totals + v, acc[v]);
                    until_carry = CONVI_COMPENSATED_RUN / max_length;
                }
            }
        UNROLLED_FOR (int v = 0; v < ROW_VECTORS * compensates; v++)
            acc[v] = vec_add(acc[v], totals[v]);
        store_vectors(REAL_TYPE, to + x, acc, ROW_VECTORS);
    }
}

#define SPACINGS REAL_CHOICE(ROW_SPACINGS, ROW_SPACINGS_F64)

#define DEFINE(spacing)                                                                            \
    static void run_##spacing(const convi_row_filter *filter, const real *from, ptrdiff_t width,   \
                              real *to, const convi_prefetch *ahead)                               \
    {                                                                                              \
        if (filter->compensates)                                                                   \
            filter_line(spacing, true, filter, from, width, to, *ahead);                           \
        else                                                                                       \
            filter_line(spacing, false, filter, from, width, to, *ahead);                          \
    }
SPACINGS(DEFINE)

#define LIST(spacing) {run_##spacing, (ROW_VECTORS * LANES), spacing},
const convi_row_kernel ISA_NAME(row)[] = {SPACINGS(LIST){NULL, 0, 0}};
