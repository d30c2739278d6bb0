/* The product of a band matrix and a panel, in register tiles. */
#include "base/arith.h"
#include "kernels/isa.h"

enum { ROWS = CONVI_PRODUCT_ROWS, VECTORS = LANES == 16 ? 4 : LANES == 8 ? 3 : LANES == 4 ? 2 : 1 };
enum { RUN = 32 }; /* Terms are summed in runs of about this length, to limit rounding errors. */

typedef struct tile {
    int rows, vectors;
    vec sums[ROWS][VECTORS];
} tile;

/* Adds a term to the rows from `low` up to `high`. */
INLINE void add_term(tile *t, const float *in, const float *weights, ptrdiff_t weight_stride,
                     ptrdiff_t low, ptrdiff_t high)
{
    vec samples[VECTORS];
    UNROLLED_FOR (int v = 0; v < t->vectors; v++)
        samples[v] = vec_load(in + v * LANES);
    UNROLLED_FOR (int r = 0; r < t->rows; r++)
        if (r >= low && r < high) {
            const vec weight = vec_set(weights[r * weight_stride]);
            UNROLLED_FOR (int v = 0; v < t->vectors; v++)
                t->sums[r][v] = vec_fma(samples[v], weight, t->sums[r][v]);
        }
}

/* Sums the terms from `j` to `stop` for the tile at `row` and column `x`. */
INLINE void sum_run(int rows, int vectors, const convi_band_product *p, ptrdiff_t row, ptrdiff_t x,
                    ptrdiff_t j, ptrdiff_t stop, bool accumulates)
{
    const float *weights = p->weights + row * p->weight_stride;
    const float *in = p->in + x;
    const ptrdiff_t first = p->first + row, end = p->end + row;
    tile t = {rows, vectors};
    if (rows == ROWS)
        ROLLED_FOR (; j < convi_min(first + ROWS - 1, stop); j++)
            add_term(&t, in + j * p->stride, weights + j, p->weight_stride, j - end + 1,
                     j - first + 1);
    ROLLED_FOR (const ptrdiff_t common = convi_min(end, stop); j < common; j++)
        add_term(&t, in + j * p->stride, weights + j, p->weight_stride, 0, rows);
    if (rows == ROWS)
        ROLLED_FOR (; j < stop; j++)
            add_term(&t, in + j * p->stride, weights + j, p->weight_stride, j - end + 1, rows);

    float *out = p->out + row * p->stride + x;
    UNROLLED_FOR (int r = 0; r < rows; r++)
        UNROLLED_FOR (int v = 0; v < vectors; v++) {
            float *at = out + r * p->stride + v * LANES;
            vec_store(at, accumulates ? vec_add(vec_load(at), t.sums[r][v]) : t.sums[r][v]);
        }
}

INLINE void sum_columns(int vectors, const convi_band_product *p, ptrdiff_t x)
{
    for (ptrdiff_t row = 0, rows; row < p->rows; row += rows) {
        /* The last rows are split so that no tile has only one. */
        const ptrdiff_t left = p->rows - row;
        rows = left == ROWS + 1 || left == ROWS + 2 ? 3 : convi_min(left, ROWS);
        ptrdiff_t j = convi_max(p->first + row, 0);
        const ptrdiff_t last = convi_min(p->end + row + rows - 1, p->terms);
        for (bool accumulates = p->accumulates; j < last || !accumulates; accumulates = true) {
            const ptrdiff_t stop = last - j > RUN * 4 / 3 ? j + RUN : last;
            if (rows == ROWS)
                sum_run(ROWS, vectors, p, row, x, j, stop, accumulates);
            else if (rows == 3)
                sum_run(3, vectors, p, row, x, j, stop, accumulates);
            else
                sum_run(2, vectors, p, row, x, j, stop, accumulates);
            j = stop;
        }
    }
}

void ISA_NAME(band_product)(const convi_band_product *given)
{
    const convi_band_product p = *given; /* A copy that no store can alias. */
    for (ptrdiff_t x = 0, vectors; x < p.width; x += vectors * LANES) {
        const ptrdiff_t left = (p.width - x) / LANES;
        vectors = VECTORS > 2 && left == VECTORS + 1 ? 2
                  : left < VECTORS                   ? convi_min(left, 2)
                                                     : VECTORS;
        if (vectors == VECTORS)
            sum_columns(VECTORS, &p, x);
        else if (VECTORS > 2 && vectors == 2)
            sum_columns(2, &p, x);
        else
            sum_columns(1, &p, x);
    }
}
