/* The matching microkernels of score.h, vectorised along the rows of a tile. */
#include "kernels/isa.h"

#include <math.h>
#include <string.h>

enum { BLOCK_VECTORS = DOUBLE_LANES < 4 ? 3 : 2, BLOCK = BLOCK_VECTORS * DOUBLE_LANES };

/* Runs `x` over the vectors of a row. The last one overlaps the one before it. */
#define FOR_EACH_VECTOR(x, columns)                                                                \
    for (ptrdiff_t next = 0, (x) = 0; next < (columns);                                            \
         next += LANES, (x) = next < (columns)-LANES ? next : (columns)-LANES)

INLINE float largest_lane(vec a)
{
    float lanes[LANES];
    vec_store(lanes, a);
    UNROLLED_FOR (int i = 1; i < LANES; i++)
        lanes[0] = lanes[i] > lanes[0] ? lanes[i] : lanes[0];
    return lanes[0];
}

INLINE convi_magnitudes centre_as(bool marks, convi_area area, const float *from, float pivot,
                                  float radius, float *to, float *clipped)
{
    const vec zero = vec_set(0);
    vec squares[2] = {zero, zero}, max_abs[2] = {zero, zero};
    for (ptrdiff_t y = 0; y < area.rows; y += 2)
        for (ptrdiff_t x = 0; x < area.columns; x += LANES)
            UNROLLED_FOR (int r = 0; r < 2; r++) {
                const ptrdiff_t at = (y + r) * area.stride + x;
                vec a = vec_sub(vec_load(from + at), vec_set(pivot));
                if (marks) {
                    const vec distance = vec_abs(a), limit = vec_set(radius);
                    vec_store(clipped + at, vec_if_less(distance, limit, zero, vec_set(1)));
                    a = vec_if_less(distance, limit, a, zero);
                }
                vec_store(to + at, a);
                squares[r] = vec_fma(a, a, squares[r]);
                max_abs[r] = vec_larger(max_abs[r], vec_abs(a));
            }
    return (convi_magnitudes){sum_of_lanes(vec_add(squares[0], squares[1])),
                              largest_lane(vec_larger(max_abs[0], max_abs[1]))};
}

static convi_magnitudes centre(convi_area area, const float *from, float pivot, float radius,
                               float *to, float *clipped)
{
    return clipped ? centre_as(true, area, from, pivot, radius, to, clipped)
                   : centre_as(false, area, from, pivot, radius, to, NULL);
}

static double rescale(convi_area area, float scale, float *samples)
{
    vec squares = vec_set(0);
    for (ptrdiff_t row = 0; row < area.rows * area.stride; row += area.stride)
        for (ptrdiff_t at = row; at < row + area.columns; at += LANES) {
            const vec a = vec_mul(vec_load(samples + at), vec_set(scale));
            vec_store(samples + at, a);
            squares = vec_fma(a, a, squares);
        }
    return sum_of_lanes(squares);
}

/* Moves the sums of each column down by a row. */
INLINE void slide(const float *enters, const float *leaves, ptrdiff_t count, double *sums,
                  double *squares)
{
    for (ptrdiff_t x = 0; x < count; x += DOUBLE_LANES) {
        const dvec a = dvec_load_f32(enters + x);
        const dvec b = leaves ? dvec_load_f32(leaves + x) : dvec_set(0);
        dvec_store(sums + x, dvec_load(sums + x) + (a - b));
        dvec_store(squares + x, dvec_fma(a - b, a + b, dvec_load(squares + x)));
    }
}

/* The sum of the `w` - 1 first columns, in every lane. */
INLINE dvec first_columns(const double *columns, ptrdiff_t w)
{
    dvec total = dvec_set(0);
    double rest = 0;
    ptrdiff_t x = 0;
    for (; x + DOUBLE_LANES < w; x += DOUBLE_LANES)
        total += dvec_load(columns + x);
    for (; x + 1 < w; x++)
        rest += columns[x];
    return dvec_last(dvec_running_sum(total)) + dvec_set(rest);
}

/* The next vector of sliding sums, by a prefix sum. `carry` is that of the previous window. */
INLINE dvec next_windows(const double *columns, ptrdiff_t w, dvec *carry)
{
    const dvec change = dvec_running_sum(dvec_load(columns + w - 1) - dvec_load(columns - 1));
    const dvec sums = *carry + change;
    *carry += dvec_last(change);
    return sums;
}

static void box_stats(convi_area area, const float *from, ptrdiff_t h, ptrdiff_t w, double *scratch,
                      bool adds, float *variance, float *mean)
{
    const ptrdiff_t count = area.columns + w - 1, length = area.stride + 2 * LANES;
    double *sums = scratch + DOUBLE_LANES, *squares = sums + length;
    const dvec share = dvec_set(1 / ((double)h * (double)w));
    memset(scratch, 0, 2 * length * sizeof *scratch);
    for (ptrdiff_t y = 0; y < h; y++)
        slide(from + y * area.stride, NULL, count, sums, squares);

    for (ptrdiff_t y = 0, row = 0; y < area.rows; y++, row += area.stride) {
        if (y > 0)
            slide(from + row + (h - 1) * area.stride, from + row - area.stride, count, sums,
                  squares);
        dvec sum = first_columns(sums, w), square = first_columns(squares, w);
        for (ptrdiff_t x = 0; x < area.columns; x += DOUBLE_LANES) {
            const dvec average = next_windows(sums + x, w, &sum) * share;
            dvec window_variance =
                dvec_fma(next_windows(squares + x, w, &square), share, -average * average);
            if (adds)
                window_variance += dvec_load_f32(variance + row + x);
            dvec_store_f32(variance + row + x, window_variance);
            if (mean)
                dvec_store_f32(mean + row + x, average);
        }
    }
}

static void add_squares(convi_area area, const float *from, float factor, float *to)
{
    for (ptrdiff_t row = 0; row < area.rows * area.stride; row += area.stride)
        for (ptrdiff_t at = row; at < row + area.columns; at += LANES) {
            const vec a = vec_load(from + at);
            vec_store(to + at, vec_fma(vec_mul(a, vec_set(factor)), a, vec_load(to + at)));
        }
}

INLINE vec shifted_mean(const convi_window_stats *w, ptrdiff_t c, ptrdiff_t at, float origin)
{
    return vec_add(vec_load(w->means + c * w->plane_stride + at), vec_set(w->shifts[c] - origin));
}

/* The mean square of each window, after the shifts. */
INLINE vec mean_square(const convi_window_stats *w, ptrdiff_t at)
{
    vec total = vec_load(w->variance + at);
    for (ptrdiff_t c = 0; c < w->channels; c++) {
        const vec mean = shifted_mean(w, c, at, 0);
        total = vec_fma(mean, mean, total);
    }
    return total;
}

/* Zero only if all samples of all channels are equal. */
INLINE vec variance_across_channels(const convi_window_stats *w, ptrdiff_t at)
{
    vec total = vec_load(w->variance + at);
    for (ptrdiff_t c = 1; c < w->channels; c++) {
        const vec difference =
            vec_sub(shifted_mean(w, c, at, w->shifts[0]), vec_load(w->means + at));
        total = vec_fma(difference, difference, total);
    }
    return total;
}

INLINE bool make_weights_as(bool has_means, convi_area area, convi_window_stats w,
                            convi_weight_limits limits, float *weights)
{
    const vec zero = vec_set(0), floor = vec_set(limits.squares);
    vec has_nan = zero;
    for (ptrdiff_t row = 0; row < area.rows * area.stride; row += area.stride)
        FOR_EACH_VECTOR (x, area.columns) {
            const vec squares = has_means ? vec_if_less(vec_set(limits.variance),
                                                        variance_across_channels(&w, row + x),
                                                        mean_square(&w, row + x), zero)
                                          : vec_load(w.variance + row + x);
            vec_store(weights + row + x,
                      vec_if_less(floor, squares, vec_rsqrt(squares), vec_set(limits.otherwise)));
            has_nan = vec_larger(has_nan, vec_if_less(floor, squares, zero, vec_set(1)));
        }
    return isnan(limits.otherwise) && largest_lane(has_nan) > 0;
}

static bool make_weights(convi_area area, const convi_window_stats *windows,
                         const convi_weight_limits *limits, float *weights)
{
    return windows->means ? make_weights_as(true, area, *windows, *limits, weights)
                          : make_weights_as(false, area, *windows, *limits, weights);
}

INLINE bool finish_correlation_as(bool has_weights, bool checks_error, convi_area area,
                                  const float *correlation, const float *weights,
                                  convi_score_terms terms, convi_score_rows to)
{
    const vec zero = vec_set(0), one = vec_set(1);
    vec has_nan = zero;
    for (ptrdiff_t y = 0, row = 0; y < area.rows; y++, row += area.stride, to.at += to.stride)
        FOR_EACH_VECTOR (x, area.columns) {
            const vec weight = has_weights ? vec_load(weights + row + x) : vec_set(terms.gain);
            const vec sum = vec_add(vec_load(correlation + row + x), vec_set(terms.offset));
            vec score = vec_fma(sum, weight, zero); /* Never -0. */
            if (checks_error) {
                const vec error_bound = vec_mul(vec_mul(vec_abs(score), weight),
                                                vec_mul(weight, vec_set(terms.error_bound)));
                score = vec_if_less(one, error_bound, vec_set(NAN), score);
                has_nan = vec_if_less(one, error_bound, one, has_nan);
            }
            vec_store(to.at + x, has_weights ? vec_clamp(score, vec_set(-1), one) : score);
        }
    return largest_lane(has_nan) > 0;
}

static bool finish_correlation(convi_area area, const float *correlation, const float *weights,
                               const convi_score_terms *terms, convi_score_rows to)
{
    return !weights ? finish_correlation_as(false, false, area, correlation, NULL, *terms, to)
           : terms->error_bound > 0
               ? finish_correlation_as(true, true, area, correlation, weights, *terms, to)
               : finish_correlation_as(true, false, area, correlation, weights, *terms, to);
}

static bool finish_ssd(convi_area area, const float *correlation, const convi_window_stats *windows,
                       const convi_score_terms *terms, convi_score_rows to)
{
    const convi_window_stats w = *windows;
    const vec zero = vec_set(0), floor = vec_set(terms->floor), gain = vec_set(terms->gain);
    const vec own = vec_set(terms->sigma * terms->sigma);
    const vec twice = vec_set(2 * terms->sigma);
    vec has_nan = zero;
    for (ptrdiff_t y = 0, row = 0; y < area.rows; y++, row += area.stride, to.at += to.stride)
        FOR_EACH_VECTOR (x, area.columns) {
            const vec both = vec_add(mean_square(&w, row + x), own);
            const vec difference =
                vec_larger(vec_fnma(vec_load(correlation + row + x), twice, both), zero);
            vec_store(to.at + x, vec_if_less(both, floor, vec_set(NAN), vec_mul(difference, gain)));
            has_nan = vec_larger(has_nan, vec_if_less(both, floor, vec_set(1), zero));
        }
    return largest_lane(has_nan) > 0;
}

static float max_score(convi_area area, const float *scores)
{
    const vec lowest = vec_set(-INFINITY);
    vec best = lowest;
    for (ptrdiff_t y = 0; y < area.rows; y++, scores += area.stride)
        FOR_EACH_VECTOR (x, area.columns) {
            const vec score = vec_load(scores + x);
            best = vec_larger(best, vec_if_less(lowest, score, score, lowest));
        }
    return largest_lane(best);
}

static void keep_best(convi_area area, const float *scores, float index, float *best, float *owners)
{
    for (ptrdiff_t row = 0; row < area.rows * area.stride; row += area.stride)
        for (ptrdiff_t at = row; at < row + area.columns; at += LANES) {
            const vec score = vec_load(scores + at), held = vec_load(best + at);
            vec_store(best + at, vec_if_less(held, score, score, held));
            vec_store(owners + at, vec_if_less(held, score, vec_set(index), vec_load(owners + at)));
        }
}

static ptrdiff_t find_nan(const float *row, ptrdiff_t count)
{
    enum { CHUNK = 32 }; /* For the compiler to test in vectors. */
    ptrdiff_t x = 0;
    for (; x + CHUNK <= count; x += CHUNK) {
        int found = 0;
        ROLLED_FOR (int i = 0; i < CHUNK; i++)
            found |= isnan(row[x + i]);
        if (found)
            break;
    }
    while (x < count && !isnan(row[x]))
        x++;
    return x;
}

static void fill_nan(convi_area area, const float *from, const float *clipped_share, float limit,
                     convi_score_rows to)
{
    for (ptrdiff_t y = 0, row = 0; y < area.rows; y++, row += area.stride, to.at += to.stride)
        FOR_EACH_VECTOR (x, area.columns) {
            const vec held = vec_load(to.at + x);
            const vec offered = vec_if_less(vec_load(clipped_share + row + x), vec_set(limit),
                                            vec_load(from + row + x), held);
            const vec is_number = vec_clamp(held, vec_set(0), vec_set(0)); /* 0, or NaN. */
            vec_store(to.at + x, vec_if_less(is_number, vec_set(1), held, offered));
        }
}

static void invalidate(convi_area area, float score, const float *clipped_share, float limit,
                       convi_score_rows to)
{
    for (ptrdiff_t y = 0, row = 0; y < area.rows; y++, row += area.stride, to.at += to.stride)
        FOR_EACH_VECTOR (x, area.columns)
            vec_store(to.at + x, vec_if_less(vec_load(clipped_share + row + x), vec_set(limit),
                                             vec_load(to.at + x), vec_set(score)));
}

static void find_flat_columns(const convi_flat_columns *rows)
{
    const convi_flat_columns r = *rows;
    int32_t *restrict run_lengths = r.run_lengths;
    uint8_t *restrict is_constant = r.is_constant, *restrict equals_next = r.equals_next;
    for (ptrdiff_t at = 0; at < r.channels * r.plane_stride; at += r.plane_stride)
        for (ptrdiff_t x = 0; x < r.count; x++)
            run_lengths[x] &= -(int32_t)(r.row[at + x] == r.above[at + x]);
    for (ptrdiff_t x = 0; x < r.count; x++)
        is_constant[x] = ++run_lengths[x] >= r.min_run;
    for (ptrdiff_t x = 0; x < r.count - 1; x++)
        equals_next[x] = is_constant[x + 1];
    for (ptrdiff_t at = 0; at < r.channels * r.plane_stride; at += r.plane_stride)
        for (ptrdiff_t x = 0; x < r.count - 1; x++)
            equals_next[x] &= r.row[at + x] == r.row[at + x + 1];
}

INLINE void sum_block(const convi_window_run *run, ptrdiff_t first_tap, ptrdiff_t x)
{
    const float *samples = run->samples + x, *values = run->values;
    const uint8_t *mask = run->mask;
    dvec origin[BLOCK_VECTORS], sum[BLOCK_VECTORS], square[BLOCK_VECTORS], product[BLOCK_VECTORS];
    UNROLLED_FOR (int v = 0; v < BLOCK_VECTORS; v++) {
        origin[v] = dvec_load_f32(samples + first_tap + v * DOUBLE_LANES);
        sum[v] = square[v] = product[v] = dvec_set(0);
    }
    for (ptrdiff_t y = 0, tap = 0; y < run->h; y++, samples += run->stride)
        for (ptrdiff_t kx = 0; kx < run->w; kx++, tap++) {
            if (mask && !mask[tap])
                continue;
            const dvec value = dvec_set(values[tap]);
            UNROLLED_FOR (int v = 0; v < BLOCK_VECTORS; v++) {
                const dvec a = dvec_load_f32(samples + kx + v * DOUBLE_LANES) - origin[v];
                sum[v] += a;
                square[v] = dvec_fma(a, a, square[v]);
                product[v] = dvec_fma(a, value, product[v]);
            }
        }
    UNROLLED_FOR (int v = 0; v < BLOCK_VECTORS; v++) {
        dvec_store(run->origins + x + v * DOUBLE_LANES, origin[v]);
        dvec_store(run->sums + x + v * DOUBLE_LANES, sum[v]);
        dvec_store(run->squares + x + v * DOUBLE_LANES, square[v]);
        dvec_store(run->products + x + v * DOUBLE_LANES, product[v]);
    }
}

static void sum_windows(const convi_window_run *run)
{
    ptrdiff_t first = 0;
    while (run->mask && !run->mask[first])
        first++;
    const ptrdiff_t first_tap = first / run->w * run->stride + first % run->w;
    for (ptrdiff_t x = 0; x < run->count; x += BLOCK)
        sum_block(run, first_tap, x);
}

const convi_score_kernels ISA_NAME(score) = {
    centre,    rescale,   box_stats, add_squares, make_weights, finish_correlation, finish_ssd,
    max_score, keep_best, find_nan,  fill_nan,    invalidate,   find_flat_columns,  sum_windows,
    BLOCK};
