/*
 * Filters with symmetric taps. The two samples under a pair of equal weights are added before they
 * are multiplied, which halves the time where additions have execution units of their own. The
 * horizontal pass works on a transposed band, so that it is the vertical one and has aligned loads.
 */
#include "kernels/isa.h"

#ifdef SYMMETRIC_OUTPUTS

enum { OUTPUTS = SYMMETRIC_OUTPUTS };

/* The vectors at lines[i] + offset if there are lines, or else at at + i * offset. */
typedef struct cursor {
    bool has_lines;
    const float *const *lines;
    const float *at;
    ptrdiff_t offset;
} cursor;

INLINE cursor moved(cursor c, ptrdiff_t count)
{
    if (c.has_lines)
        c.lines += count;
    else
        c.at = opaque(c.at + count * c.offset);
    return c;
}

/* Loads a vector, and moves on by `direction`. */
INLINE vec next_vector(cursor *c, int direction)
{
    const vec loaded = vec_load(c->has_lines ? *c->lines + c->offset : c->at);
    *c = moved(*c, direction);
    return loaded;
}

/*
 * Computes OUTPUTS adjacent outputs, from the outermost pair of taps inwards. The samples under the
 * two taps are rings of registers, `low` and `high`, each of which needs one load for the next tap.
 */
INLINE void filter_pairs(bool negates, const convi_symmetric_taps *taps, cursor first, vec *acc)
{
    const float *weights = taps->weights, *const centre = weights + taps->radius;
    cursor up = first, down = moved(first, 2 * taps->radius + OUTPUTS - 1);
    vec low[OUTPUTS], high[OUTPUTS];
    UNROLLED_FOR (int i = 0; i < OUTPUTS; i++) {
        acc[i] = vec_set(0);
        low[i] = next_vector(&up, 1);
        high[OUTPUTS - 1 - i] = next_vector(&down, -1);
    }
    while (weights < centre) {
        UNROLLED_FOR (int turn = 0; turn < OUTPUTS; turn++) {
            if (weights >= centre)
                break;
            const vec weight = vec_set(*weights);
            UNROLLED_FOR (int i = 0; i < OUTPUTS; i++) {
                const vec a = low[(i + turn) % OUTPUTS], b = high[(i + OUTPUTS - turn) % OUTPUTS];
                acc[i] = vec_add_product(acc[i], negates ? vec_sub(a, b) : vec_add(a, b), weight);
            }
            low[turn] = next_vector(&up, 1);
            high[OUTPUTS - 1 - turn] = next_vector(&down, -1);
            weights = opaque(weights + 1);
        }
    }
    cursor middle = moved(first, taps->radius);
    UNROLLED_FOR (int i = 0; i < OUTPUTS; i++)
        acc[i] = vec_add_product(acc[i], next_vector(&middle, 1), vec_set(*centre));
}

INLINE void filter_outputs(const convi_symmetric_taps *taps, cursor first, float *to,
                           ptrdiff_t stride)
{
    vec acc[OUTPUTS];
    if (taps->negates)
        filter_pairs(true, taps, first, acc);
    else
        filter_pairs(false, taps, first, acc);
    UNROLLED_FOR (int i = 0; i < OUTPUTS; i++)
        vec_store(to + i * stride, acc[i]);
}

/* Each block is transposed one step late, when its stores have left the store buffer. */
static void vertical(const convi_symmetric_taps *taps, const float *const *lines, ptrdiff_t count,
                     float *columns)
{
    _Alignas(vec) float blocks[2][LANES * LANES];
    for (ptrdiff_t x = 0, turn = 0; x <= count; x += LANES, turn = !turn) {
        ROLLED_FOR (int y = 0; y < LANES && x < count; y += OUTPUTS)
            filter_outputs(taps, (cursor){true, lines + y, NULL, x}, blocks[turn] + y * LANES,
                           LANES);
        if (x > 0)
            vec_transpose(columns + (x - LANES) * LANES, LANES, blocks[!turn], LANES);
    }
}

static void horizontal(const convi_symmetric_taps *taps, float *columns, ptrdiff_t count,
                       ptrdiff_t spacing, float *rows, ptrdiff_t stride,
                       const convi_prefetch *ahead)
{
    const ptrdiff_t pixel = spacing * LANES;
    for (ptrdiff_t x = 0, done_bytes = ahead->start; x <= count; x += LANES) {
        ROLLED_FOR (ptrdiff_t c = 0; c < spacing; c++) {
            ROLLED_FOR (int i = 0; i < LANES && x < count; i += OUTPUTS) {
                float *first = columns + (x + i) * pixel + c * LANES;
                filter_outputs(taps, (cursor){false, NULL, first, pixel}, first, pixel);
            }
            const ptrdiff_t done = (x - LANES) * spacing + c * LANES;
            if (x > 0)
                vec_transpose(rows + done, stride, columns + done * LANES, LANES);
            prefetch_up_to(ahead, done + LANES, &done_bytes);
        }
    }
}

const convi_symmetric_kernels ISA_NAME(symmetric) = {vertical, horizontal};

#else

const convi_symmetric_kernels ISA_NAME(symmetric) = {NULL, NULL};

#endif
