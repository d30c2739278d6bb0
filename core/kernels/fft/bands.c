/*
 * The microkernels of kernels/fft/bands.h. Most of the loops mix 16-bit codes with reals, and are
 * left to the compiler to vectorize.
 */
#include "base/arith.h"
#include "kernels/isa.h"

enum { ROWS = 4 }; /* Independent chains of comparisons. */

INLINE real reduce_max(const vec *parts)
{
    real lanes[LANES], largest = -INFINITY;
    vec_store(lanes, vec_max(vec_max(parts[0], parts[1]), vec_max(parts[2], parts[3])));
    for (int i = 0; i < LANES; i++)
        largest = lanes[i] > largest || isnan(lanes[i]) ? lanes[i] : largest;
    return largest;
}

static real peak(convi_area area, const real *plane)
{
    vec peaks[ROWS];
    UNROLLED_FOR (int r = 0; r < ROWS; r++)
        peaks[r] = vec_set(0);
    for (ptrdiff_t y = 0; y < area.rows; y += 2 * ROWS, plane += 2 * ROWS * area.stride)
        for (ptrdiff_t x = 0; x < area.columns; x += LANES)
            UNROLLED_FOR (int r = 0; r < ROWS; r++)
                peaks[r] = vec_max3(peaks[r], vec_abs(vec_load(plane + r * area.stride + x)),
                                    vec_abs(vec_load(plane + (r + ROWS) * area.stride + x)));
    return reduce_max(peaks);
}

INLINE vec copy_magnitude(const real *from, real *to)
{
    const vec samples = vec_load(from);
    vec_store(to, samples);
    return vec_abs(samples);
}

static real copy_with_peak(convi_area area, const real *from, ptrdiff_t stride, real *plane)
{
    const ptrdiff_t last = area.columns - LANES;
    vec peaks[ROWS];
    UNROLLED_FOR (int r = 0; r < ROWS; r++)
        peaks[r] = vec_set(0);
    for (ptrdiff_t y = 0; y < area.rows; y++, from += stride, plane += area.stride) {
        ptrdiff_t x = 0;
        for (; x + ROWS * LANES <= area.columns; x += ROWS * LANES)
            UNROLLED_FOR (int r = 0; r < ROWS; r++)
                peaks[r] =
                    vec_max(peaks[r], copy_magnitude(from + x + r * LANES, plane + x + r * LANES));
        UNROLLED_FOR (int r = 0; r < ROWS; r++) {
            const ptrdiff_t at = convi_min(x + r * LANES, last);
            if (x + r * LANES < area.columns)
                peaks[r] = vec_max(peaks[r], copy_magnitude(from + at, plane + at));
        }
    }
    return reduce_max(peaks);
}

static real minimum(convi_area area, const real *plane)
{
    if (area.columns < LANES) {
        real min = INFINITY;
        for (ptrdiff_t y = 0; y < area.rows; y++)
            for (ptrdiff_t x = 0; x < area.columns; x++)
                min = REAL_MATH(fmin)(min, plane[y * area.stride + x]);
        return min;
    }
    vec negated[ROWS];
    UNROLLED_FOR (int r = 0; r < ROWS; r++)
        negated[r] = vec_set(-INFINITY);
    for (ptrdiff_t y = 0; y < area.rows; y += ROWS)
        for (ptrdiff_t x = 0; x < area.columns; x += LANES)
            UNROLLED_FOR (int r = 0; r < ROWS; r++) {
                /* The last vectors and rows overlap those before them. */
                const ptrdiff_t at = convi_min(y + r, area.rows - 1) * area.stride +
                                     convi_min(x, area.columns - LANES);
                negated[r] = vec_larger(negated[r], vec_sub(vec_set(0), vec_load(plane + at)));
            }
    return -reduce_max(negated);
}

static bool any_below(const real *outputs, const real *mask, ptrdiff_t count, real min)
{
    int found = 0;
    for (ptrdiff_t x = 0; x < count; x++)
        found |= (mask[x] != 0) & (REAL_MATH(fabs)(outputs[x]) < min);
    return found;
}

INLINE uint16_t max_code(uint16_t a, uint16_t b)
{
    return a > b ? a : b;
}

INLINE uint16_t min_code(uint16_t a, uint16_t b)
{
    return a < b ? a : b;
}

static int encode(const real *samples, ptrdiff_t count, uint16_t *codes)
{
    int signs = 0;
    for (ptrdiff_t x = 0; x < count; x++) {
        codes[x] = max_code(codes[x], (uint16_t)convi_magnitude_code(samples[x]));
        signs |= (samples[x] == INFINITY ? CONVI_PLUS_INFINITY : 0) |
                 (samples[x] == -INFINITY ? CONVI_MINUS_INFINITY : 0);
    }
    return signs;
}

static void mark_negative(const real *samples, ptrdiff_t count, uint16_t *codes)
{
    for (ptrdiff_t x = 0; x < count; x++)
        codes[x] |= samples[x] < 0;
}

static void max_shifted(uint16_t *codes, ptrdiff_t count, ptrdiff_t shift)
{
    _Static_assert(sizeof(vec) / 2 <= CONVI_CODE_SLACK, "a vector of codes fits the slack");
    const ptrdiff_t vector = LANES == 1 ? 1 : sizeof(vec) / 2;
    for (uint16_t *at = codes; at < codes + count; at += vector) {
        if (LANES == 1)
            *at = max_code(*at, at[shift]);
        else
            vec_store((real *)at, vec_max_u16(vec_load((const real *)at),
                                              vec_load((const real *)(at + shift))));
    }
}

static convi_code_range summarize(const uint16_t *codes, ptrdiff_t count)
{
    /* The minimum of code - 1 ignores zeros, which wrap around. */
    uint16_t min = UINT16_MAX, max = 0, below_min = UINT16_MAX, max_finite = 0, has_infinity = 0;
    for (ptrdiff_t x = 0; x < count; x++) {
        min = min_code(min, codes[x]);
        max = max_code(max, codes[x]);
        below_min = min_code(below_min, codes[x] - 1);
        max_finite = max_code(max_finite, (uint16_t)(codes[x] & -(codes[x] < CONVI_CODE_INFINITY)));
        has_infinity |= codes[x] == CONVI_CODE_INFINITY;
    }
    return (convi_code_range){min, max, below_min + 1, max_finite, has_infinity};
}

static void select_samples(real *samples, ptrdiff_t count, unsigned top)
{
    for (ptrdiff_t x = 0; x < count; x++)
        samples[x] = convi_magnitude_code(samples[x]) <= top ? samples[x] : 0;
}

static void indicate(real *samples, ptrdiff_t count, real value)
{
    for (ptrdiff_t x = 0; x < count; x++)
        samples[x] = samples[x] == value ? 1 : 0;
}

static void widen(const real *from, double scale, ptrdiff_t count, double *to)
{
    for (ptrdiff_t x = 0; x < count; x++)
        to[x] = from[x] * scale;
}

static void narrow(const double *from, double scale, ptrdiff_t count, real *to)
{
    for (ptrdiff_t x = 0; x < count; x++)
        to[x] = convi_narrow_scaled(from[x], scale);
}

static void clear(const uint16_t *codes, ptrdiff_t count, real *outputs)
{
    for (ptrdiff_t x = 0; x < count; x++)
        outputs[x] = codes[x] > CONVI_CODE_INFINITY ? NAN : 0;
}

static unsigned merge(const uint16_t *codes, const real *restrict results, ptrdiff_t count,
                      unsigned top, convi_error_limits limits, real *restrict outputs)
{
    int next = 0;
    for (ptrdiff_t x = 0; x < count; x++) {
        const int code = codes[x], is_in_band = code - 1u < top;
        const real result = convi_without_negative_noise(limits, results[x]), held = outputs[x];
        const int failed = code & -(is_in_band & !convi_is_accurate(limits, code, results[x]));
        outputs[x] = is_in_band ? result : held;
        next = failed > next ? failed : next;
    }
    return next;
}

static void add_infinities(const uint16_t *codes, const double *counts, ptrdiff_t count,
                           double base, real infinity, real *outputs)
{
    for (ptrdiff_t x = 0; x < count; x++) {
        const int signs = convi_counted_signs(counts[x], base) & -(codes[x] == CONVI_CODE_INFINITY);
        outputs[x] += (signs & 1 ? infinity : 0) + (signs & 2 ? -infinity : 0);
    }
}

const convi_band_kernels ISA_NAME(bands) = {
    peak,          copy_with_peak, minimum,   any_below,      encode,
    mark_negative, max_shifted,    summarize, select_samples, indicate,
    widen,         narrow,         clear,     merge,          add_infinities};
