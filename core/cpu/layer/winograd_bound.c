/*
 * Decides which outputs of a Winograd tile meet conv's error bound of 1e-4 * M * S, where M is the
 * largest magnitude in the output's own window and S = sum(abs(weights)).
 *
 * With Y = A' [sum over channels of (G w G') * (B' d B)] A, the error comes mostly from the sum
 * over channels. It is estimated by the usual probabilistic model, in which roundings are
 * independent, as if all the channels of a pixel had its largest magnitude.
 */
#include "cpu/layer/winograd.h"

#include <float.h>
#include <string.h>

enum {
    SIDE = CONVI_WINOGRAD_MAX_SIDE,
    MAX_M = CONVI_WINOGRAD_MAX_M,
    MAX_NR = CONVI_WINOGRAD_MAX_NR
};

static const double TOLERANCE = 1e-4;
/* Five standard deviations of one rounding, relative to the rounded value. */
static const double ROUNDING = 5 * 0.43 * 0x1p-24;
/*
 * The share of sum(abs(weights)) that a partial sum is assumed to reach. It is below 1 because the
 * signs of bounded samples cannot match those of the weights in all points at once.
 */
static const float ALIGNMENT = 1.0f / 3;
/* The roundings in the three transforms, each relative to a whole sum. */
static const float TRANSFORM_ROUNDINGS = 8;
/* No value in the transforms exceeds this many times the largest sample times max(S, 1). */
static const double MAX_GROWTH = 1024;
/* Below this magnitude, products in the transform domain may underflow. */
static const float MIN_SAMPLE = 1e-25f;

bool convi_has_nonnegative_filter(const convi_problem *p)
{
    const ptrdiff_t count = p->in.c * CONVI_WINOGRAD_TAPS;
    for (ptrdiff_t k = 0; k < p->out.c; k++) {
        const float *weights = p->weights + k * p->filter_stride;
        bool has_positive = false;
        ptrdiff_t i = 0;
        for (; i < count && weights[i] >= 0; i++)
            has_positive |= weights[i] > 0;
        if (i == count && has_positive)
            return true;
    }
    return false;
}

/*
 * For one point of each filter of a panel, the sum of the squares of all the values that are
 * rounded, given inputs of magnitude 1 and weights that are multiplied by `scale`. The square of a
 * partial sum has a term each for inputs that are equal, random, and aligned with the weights. A
 * run of n equal weights may round the same way every time, so it counts n * n times.
 */
static void rounded_squares(const float *weights, ptrdiff_t channels, ptrdiff_t width,
                            const float *scale, float *squares)
{
    float all[MAX_NR] = {0};
    for (ptrdiff_t first = 0; first < channels; first += CONVI_GEMM_MAX_KC) {
        float equal[MAX_NR] = {0}, random[MAX_NR] = {0}, aligned[MAX_NR] = {0};
        float count[MAX_NR] = {0}, square[MAX_NR] = {0};
        for (ptrdiff_t c = first; c < convi_min(first + CONVI_GEMM_MAX_KC, channels); c++) {
            const float *row = weights + c * width, *previous = c > first ? row - width : row;
            for (ptrdiff_t f = 0; f < width; f++) {
                const float weight = row[f] * scale[f];
                const float repeats = row[f] == previous[f] ? 1.0f : 0.0f;
                const float rounds = row[f] != 0 ? 1.0f : 0.0f;
                count[f] = rounds * (1 + repeats * (count[f] + 1));
                equal[f] += weight;
                random[f] += weight * weight;
                aligned[f] += ALIGNMENT * fabsf(weight);
                square[f] = equal[f] * equal[f] + random[f] + aligned[f] * aligned[f];
                all[f] += count[f] * square[f];
            }
        }
        for (ptrdiff_t f = 0; f < width; f++)
            all[f] += TRANSFORM_ROUNDINGS * square[f];
    }
    memcpy(squares, all, sizeof all);
}

/* Along one axis: (A'[output][point] * B'[point][pixel]) squared. */
static float gain(int m, int output, int point, int pixel)
{
    static const float a[2][MAX_M][SIDE] = {
        {{1, 1, 1, 0}, {0, 1, -1, 1}},
        {{1, 1, 1, 1, 1, 0}, {0, 1, -1, 2, -2, 0}, {0, 1, 1, 4, 4, 0}, {0, 1, -1, 8, -8, 1}}};
    static const float b[2][SIDE][SIDE] = {
        {{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, -1, 0, 1}},
        {{4, 0, -5, 0, 1, 0},
         {0, -4, -4, 1, 1, 0},
         {0, 4, -4, -1, 1, 0},
         {0, -2, -1, 2, 1, 0},
         {0, 2, -1, -2, 1, 0},
         {0, 4, 0, -5, 0, 1}}};
    const float factor = a[m / 4][output][point] * b[m / 4][point][pixel];
    return factor * factor;
}

/* Adds up the variances of a line of points, which lie `stride` apart. */
static void propagate(int m, int output, int pixel, float (*points)[MAX_NR], int stride, float *sum)
{
    float all[MAX_NR] = {0};
    for (int point = 0; point < m + 2; point++) {
        const float factor = gain(m, output, point, pixel);
        for (int f = 0; factor != 0 && f < MAX_NR; f++)
            all[f] += factor * points[point * stride][f];
    }
    memcpy(sum, all, sizeof all);
}

/* Tightens the bound so that it holds for the panel that starts at filter `k`. */
static void bound_panel(const convi_winograd_layer *w, ptrdiff_t k, ptrdiff_t filters,
                        convi_winograd_bound *bound)
{
    const convi_problem *p = &w->layer.problem;
    const ptrdiff_t width = convi_round_up(filters, w->gemm->nr_unit);
    float scale[MAX_NR] = {0}, squares[SIDE * SIDE][MAX_NR] = {{0}};
    for (ptrdiff_t f = 0; f < filters; f++) {
        const double sum =
            convi_l1_norm(p->weights + (k + f) * p->filter_stride, p->in.c * CONVI_WINOGRAD_TAPS);
        scale[f] = (float)(1 / fmax(sum, FLT_MIN));
        bound->max_sample = fminf(bound->max_sample, (float)(FLT_MAX / MAX_GROWTH / fmax(sum, 1)));
    }
    for (int point = 0; point < w->points; point++)
        rounded_squares(w->weights + (k * w->points + point * width) * p->in.c, p->in.c, width,
                        scale, squares[point]);

    /* `y` and `x` each count the pairs of an output and a pixel along their axis. */
    const int m = w->m, side = m + 2;
    const float unit = (float)(ROUNDING / TOLERANCE * ROUNDING / TOLERANCE);
    for (int y = 0; y < m * side; y++) {
        float columns[SIDE][MAX_NR] = {{0}}, variance[MAX_NR];
        for (int point = 0; point < side; point++)
            propagate(m, y / side, y % side, squares + point, side, columns[point]);
        for (int x = 0; x < m * side; x++) {
            float *max_variance =
                &bound->sensitivity[y % side * side + x % side][y / side * m + x / side];
            propagate(m, x / side, x % side, columns, 1, variance);
            for (ptrdiff_t f = 0; f < filters; f++)
                *max_variance =
                    unit * variance[f] > *max_variance ? unit * variance[f] : *max_variance;
        }
    }
}

convi_winograd_bound convi_winograd_bound_of(const convi_winograd_layer *w)
{
    const convi_problem *p = &w->layer.problem;
    const ptrdiff_t nr = w->gemm->nr;
    convi_winograd_bound bound = {.max_sample = 0};
    if (convi_has_nonnegative_filter(p))
        return bound;
    bound.max_sample = FLT_MAX;
    for (ptrdiff_t k = 0; k < p->out.c; k += nr)
        bound_panel(w, k, convi_min(nr, p->out.c - k), &bound);
    for (int i = 0; i < w->m * w->m; i++) {
        float *quadrant = &bound.quadrant_sensitivity[i / w->m / 2 * 2 + i % w->m / 2];
        float sum = 0;
        for (int pixel = 0; pixel < w->points; pixel++)
            sum += bound.sensitivity[pixel][i];
        *quadrant = fmaxf(*quadrant, sum);
    }
    return bound;
}

/* `min_square` is the lower limit of (window / tile)^2. */
static bool is_accurate(const convi_winograd_bound *bound, float min_square, float window,
                        float tile)
{
    const float ratio = window / tile;
    return tile <= bound->max_sample && ratio * ratio > min_square && window >= MIN_SAMPLE;
}

static float max_of_three(const float *values, int stride)
{
    const float pair = values[0] > values[stride] ? values[0] : values[stride];
    return pair > values[2 * stride] ? pair : values[2 * stride];
}

static convi_winograd_masks classify_each(const convi_winograd_layer *w, const float *const *pixels,
                                          float tile, unsigned wanted)
{
    const int m = w->m, side = m + 2;
    float magnitudes[SIDE * SIDE], rows[SIDE * MAX_M] = {0};
    w->transforms->magnitudes(pixels, w->layer.problem.in.c, magnitudes);
    for (int y = 0; y < side; y++)
        for (int x = 0; x < m; x++)
            rows[y * m + x] = max_of_three(magnitudes + y * side + x, 1);

    float min_squares[MAX_M * MAX_M] = {0}; /* Relative to the tile's largest magnitude. */
    for (int pixel = 0; pixel < w->points; pixel++) {
        const float relative = magnitudes[pixel] / tile;
        for (int i = 0; i < MAX_M * MAX_M; i++)
            min_squares[i] += w->bound->sensitivity[pixel][i] * relative * relative;
    }

    convi_winograd_masks masks = {0};
    for (int i = 0; i < m * m; i++) {
        const float window = max_of_three(rows + i, m);
        masks.zero |= (unsigned)(window == 0) << i;
        masks.transformed |= (unsigned)is_accurate(w->bound, min_squares[i], window, tile) << i;
    }
    masks.zero &= wanted;
    masks.transformed &= wanted;
    masks.direct = wanted & ~(masks.zero | masks.transformed);
    /* A few more direct sums take less time than the tile's products. */
    if (masks.direct && __builtin_popcount(masks.transformed) * CONVI_WINOGRAD_TAPS <= w->points) {
        masks.direct |= masks.transformed;
        masks.transformed = 0;
    }
    return masks;
}

convi_winograd_masks convi_winograd_classify(const convi_winograd_layer *w,
                                             const float *const *pixels,
                                             const convi_tile_magnitudes *magnitudes,
                                             unsigned wanted)
{
    static const int first_output[CONVI_WINOGRAD_MAX_QUADRANTS] = {0, 2, 2 * MAX_M, 2 * MAX_M + 2};
    if (magnitudes->tile == 0)
        return (convi_winograd_masks){.zero = wanted};
    for (int quadrant = 0; quadrant < w->m * w->m / 4; quadrant++)
        if ((wanted >> first_output[quadrant] & 1) &&
            !is_accurate(w->bound, w->bound->quadrant_sensitivity[quadrant],
                         magnitudes->quadrants[quadrant], magnitudes->tile))
            return classify_each(w, pixels, magnitudes->tile, wanted);
    return (convi_winograd_masks){.transformed = wanted};
}
