/*
 * The sliding-window microkernel for 3x3 depthwise layers. One vector of filters, with its nine
 * weights in registers, slides along several rows at once. Each column of inputs is loaded once for
 * the three outputs that use it.
 */
#include "base/arith.h"
#include "kernels/layer/epilogue.h"

enum { MAX_ROWS = 4, SHORT_RUN = 10 };

/* The compile-time constants of one instantiation. */
typedef struct shape {
    int rows, stride;
    bool narrow; /* The channels do not fill a vector. */
} shape;

typedef struct window {
    uintptr_t in;
    float *out;
    bool top, bottom;  /* Whether the first and the last row of inputs exist. */
    const float *bias; /* It stays in memory, since AVX2 has no register to spare. */
    vec weights[3][3];
    vec acc[3][MAX_ROWS]; /* Indexed by the column of taps that each takes next. */
} window;

/* Multiplies one column of inputs by the tap columns `first` to `last`, and advances. */
INLINE void add_column(shape s, const convi_sliding_pass *pass, window *k, int first, int last)
{
    const int last_row = (s.rows - 1) * s.stride + 2;
    const float *pixel = (const float *)k->in;
    UNROLLED_FOR (int row = 0; row <= last_row; row++) {
        if (__builtin_expect(row == 0 ? k->top : row < last_row || k->bottom, 1)) {
            const vec x = s.narrow ? vec_load_part(pixel, (int)pass->channels) : vec_load(pixel);
            if (SLIDING_PREFETCH_BYTES > 0)
                prefetch_near((uintptr_t)pixel + SLIDING_PREFETCH_BYTES);
            UNROLLED_FOR (int y = 0; y < s.rows; y++) {
                const int ky = row - y * s.stride;
                UNROLLED_FOR (int kx = last; kx >= first; kx -= s.stride)
                    if (ky >= 0 && ky < 3)
                        k->acc[kx][y] = vec_add_product(k->acc[kx][y], x, k->weights[ky][kx]);
            }
        }
        pixel = opaque((const float *)((uintptr_t)pixel + pass->y.in * sizeof(float)));
    }
    k->in += pass->x.in * sizeof(float);
}

INLINE void store_column(shape s, const convi_sliding_pass *pass, window *k)
{
    UNROLLED_FOR (int y = 0; y < s.rows; y++)
        k->acc[2][y] = vec_add(k->acc[2][y], vec_load(k->bias));
    activate(&pass->epilogue, k->acc[2], s.rows);
    ptrdiff_t at = 0;
    UNROLLED_FOR (int y = 0; y < s.rows; y++, at += pass->y.out)
        if (s.narrow)
            vec_store_part(k->out + at, k->acc[2][y], (int)pass->channels);
        else
            vec_store(k->out + at, k->acc[2][y]);
}

INLINE void shift_accumulators(shape s, window *k)
{
    UNROLLED_FOR (int y = 0; y < s.rows; y++) {
        k->acc[2][y] = k->acc[1][y];
        k->acc[1][y] = k->acc[0][y];
        k->acc[0][y] = vec_set(0);
    }
}

/* Computes vector `v` of the output columns [x, end), in the rows from `y` on. */
INLINE void slide(shape s, const convi_sliding_pass *pass, ptrdiff_t v, ptrdiff_t y, ptrdiff_t x,
                  ptrdiff_t end)
{
    const float *weights = pass->weights + v * 10 * LANES;
    const ptrdiff_t channel = s.narrow ? 0 : convi_min(v * LANES, pass->channels - LANES);
    window k = {.in = pass->in +
                      ((y * pass->y.in + x * pass->x.in) * s.stride + channel) * sizeof(float),
                .out = pass->epilogue.out + y * pass->y.out + x * pass->x.out + channel,
                .top = y > 0 || pass->top,
                .bottom = y + s.rows < pass->rows || pass->bottom,
                .bias = weights};
    UNROLLED_FOR (int i = 0; i < 9; i++)
        k.weights[i / 3][i % 3] = vec_load(weights + (1 + i) * LANES);

    shift_accumulators(s, &k);
    if (x > 0 || pass->left)
        add_column(s, pass, &k, 0, 0);
    else
        k.in += pass->x.in * sizeof(float);
    if (s.stride == 1) {
        shift_accumulators(s, &k);
        add_column(s, pass, &k, 0, 1);
    }
    for (;; k.out += pass->x.out) {
        if (s.stride == 2) {
            shift_accumulators(s, &k);
            add_column(s, pass, &k, 1, 1);
        }
        shift_accumulators(s, &k);
        if (++x == end)
            break;
        add_column(s, pass, &k, 0, 2);
        store_column(s, pass, &k);
    }
    if (end < pass->columns || pass->right)
        add_column(s, pass, &k, 2, 2);
    store_column(s, pass, &k);
}

INLINE void slide_rows(shape s, const convi_sliding_pass *given, ptrdiff_t y)
{
    const convi_sliding_pass pass = *given; /* A copy that no store can alias. */
    const int max_width = pass.short_runs ? SHORT_RUN : SLIDING_COLUMNS;
    const int runs = ((int)pass.columns + max_width - 1) / max_width;
    const int width = ((int)pass.columns + runs - 1) / runs;
    for (ptrdiff_t x = 0; x < pass.columns; x += width)
        for (ptrdiff_t v = 0; v * LANES < pass.channels; v++)
            slide(s, &pass, v, y, x, convi_min(x + width, pass.columns));
}

#define DEFINE(rows, stride, narrow)                                                               \
    static void rows_##rows##_##stride##_##narrow(const convi_sliding_pass *pass, ptrdiff_t y)     \
    {                                                                                              \
        if ((rows) <= SLIDING_ROWS && (LANES > 1 || !(narrow)))                                    \
            slide_rows((shape){rows, stride, narrow}, pass, y);                                    \
    }
#define LIST(rows, stride, narrow) rows_##rows##_##stride##_##narrow,
#define SHAPES(X, stride) X(1, stride, 1) X(1, stride, 0) X(2, stride, 0) X(4, stride, 0)
SHAPES(DEFINE, 1)
SHAPES(DEFINE, 2)

void ISA_NAME(sliding)(const convi_sliding_pass *pass)
{
    static void (*const kernels[][4])(const convi_sliding_pass *, ptrdiff_t) = {{SHAPES(LIST, 1)},
                                                                                {SHAPES(LIST, 2)}};
    const bool narrow = pass->channels < LANES;
    ptrdiff_t y = 0;
    for (int rows = (int)convi_min(SLIDING_ROWS, narrow ? 1 : MAX_ROWS); rows > 0; rows /= 2)
        for (; y + rows <= pass->rows; y += rows)
            kernels[pass->stride - 1][narrow ? 0 : 1 + rows / 2](pass, y);
}
