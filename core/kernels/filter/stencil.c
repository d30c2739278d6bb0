/*
 * The stencil microkernels. Each computes a column of vectors at a time, so that the taps that it
 * loads from one input row serve all the output rows that the row reaches.
 */
#include "base/arith.h"
#include "kernels/isa.h"

#ifdef STENCILS

/* The compile-time constants of one specialisation. */
typedef struct shape {
    int side;
    bool is_separable;
    int rows;
} shape;

/* A band's fields, in a copy that stores cannot alias, and its weights. */
typedef struct state {
    convi_stencil_band band;
    vec weights[CONVI_MAX_STENCIL_SIDE * CONVI_MAX_STENCIL_SIDE];
} state;

/* The taps of one edge, in registers. */
typedef struct edge {
    ptrdiff_t first[CONVI_MAX_STENCIL_SIDE];
    vec_order order[CONVI_MAX_STENCIL_SIDE];
    vec is_border[CONVI_MAX_STENCIL_SIDE];
} edge;

INLINE vec load_edge_tap(const float *row, const edge *e, int kx, float border_value)
{
    const vec samples = vec_permute(vec_load(row + e->first[kx]), e->order[kx]);
    return vec_if_less(vec_set(0), e->is_border[kx], vec_set(border_value), samples);
}

INLINE vec add_term(bool is_first, vec sum, vec samples, vec weight)
{
    return is_first ? vec_mul(samples, weight) : vec_fma(samples, weight, sum);
}

/* Adds the tap in column `kx` of input row `line` to the output rows that it reaches. */
INLINE void add_tap(shape s, const vec *weights, int line, int kx, vec samples, vec *acc)
{
    UNROLLED_FOR (int ky = 0; ky < s.side; ky++)
        if (line - ky >= 0 && line - ky < s.rows)
            acc[line - ky] = add_term(ky + kx == 0, acc[line - ky], samples,
                                      weights[s.is_separable ? ky : ky * s.side + kx]);
}

/* `e` is NULL for a column whose windows lie inside the rows. */
INLINE void filter_column(shape s, const state *st, ptrdiff_t x, const edge *e)
{
    const convi_stencil_band *b = &st->band;
    float *out = b->out + x;
    vec acc[CONVI_MAX_STENCIL_ROWS] = {0};
    UNROLLED_FOR (int line = 0; line < s.rows + s.side - 1; line++) {
        const float *row = e ? b->in[line] : opaque(b->in[line] + x - s.side / 2 * b->spacing);
        vec row_sum = vec_set(0);
        UNROLLED_FOR (int kx = 0; kx < s.side; kx++) {
            const vec samples =
                e ? load_edge_tap(row, e, kx, b->border_value) : vec_load(row + kx * b->spacing);
            if (s.is_separable)
                row_sum = add_term(kx == 0, row_sum, samples, st->weights[s.side + kx]);
            else
                add_tap(s, st->weights, line, kx, vec_keep(samples), acc);
        }
        if (s.is_separable)
            add_tap(s, st->weights, line, 0, row_sum, acc);
        const int done = line - (s.side - 1);
        if (done >= 0) {
            vec_store(out, acc[done]);
            if (done + 1 == b->rows)
                return;
            out += b->out_stride;
        }
    }
}

/* Columns may overlap, and then store equal values. All but the first and last few are aligned. */
INLINE void filter_band(shape s, const convi_stencil_band *band)
{
    state st;
    st.band = *band;
    const int weights = (s.is_separable ? 2 : s.side) * s.side;
    UNROLLED_FOR (int i = 0; i < weights; i++)
        st.weights[i] = vec_set(band->weights[i]);
    const ptrdiff_t halo = s.side / 2 * band->spacing, right = band->width - LANES;
    const ptrdiff_t skew = (ptrdiff_t)((uintptr_t)band->out % sizeof(vec) / sizeof(float));

    ROLLED_FOR (int is_right = 0; is_right < 2; is_right++) {
        const convi_edge_tap *taps = st.band.edges + is_right * s.side;
        edge e;
        UNROLLED_FOR (int kx = 0; kx < s.side; kx++) {
            e.first[kx] = taps[kx].first;
            e.order[kx] = vec_load_order(taps[kx].order);
            e.is_border[kx] = vec_load(taps[kx].is_border);
        }
        filter_column(s, &st, is_right * right, &e);
        ROLLED_FOR (ptrdiff_t x = LANES - skew; x < right && !is_right; x += LANES)
            filter_column(s, &st, convi_clamp(x, halo, right - halo), NULL);
    }
}

#define DEFINE(side, is_separable, rows)                                                           \
    static void run_##side##_##is_separable(const convi_stencil_band *band)                        \
    {                                                                                              \
        filter_band((shape){side, is_separable, rows}, band);                                      \
    }
STENCILS(DEFINE)

#define LIST(side, is_separable, rows) {run_##side##_##is_separable, side, is_separable, rows},
const convi_stencil_kernel ISA_NAME(stencil)[] = {STENCILS(LIST){NULL, 0, 0, 0}};

#else

const convi_stencil_kernel ISA_NAME(stencil)[] = {{NULL, 0, 0, 0}};

#endif
