/*
 * Device code for CUDA and OpenCL: the three stages that convolve one band of a tile in f64, with
 * one filter. A band is the tile with all samples above some magnitude set to zero; cpu/fft/bands.c
 * describes the method.
 *
 * As in kernels/fft/fft.h, the top half of a tile is the real part of a complex plane, and the
 * bottom half its imaginary part. Row y is multiplied by exp(i pi y / height) on the way in (a
 * right-angle convolution), which lets a cyclic transform of half the height do the work.
 */
#ifndef CONVI_GPU_FFT_REPAIR_BANDS_H
#define CONVI_GPU_FFT_REPAIR_BANDS_H

#include "gpu/fft/repair_codes.h"
#include "gpu/fft/stockham.h"

#if HAS_F64

/* In complex points. */
INLINE int plane_points(const convi_repair_args *args)
{
    return args->y.size / 2 * args->x.size;
}

INLINE line line_along_row(const repair_run *run, LOCAL complex_real *exchange)
{
    return row_line(run->args->x.size, exchange, (GLOBAL const complex_real *)run->constants);
}

INLINE line line_down_column(const repair_run *run, LOCAL complex_real *exchange)
{
    return column_line(run->args->y.size / 2, exchange,
                       (GLOBAL const complex_real *)run->constants + run->args->x.size);
}

INLINE complex_real row_factor(const repair_run *run, int y)
{
    return (
        (GLOBAL const complex_real *)run->constants)[run->args->x.size + run->args->y.size / 2 + y];
}

INLINE complex_real conjugate(complex_real a)
{
    return COMPLEX(a.x, -a.y);
}

/* A work-group takes GROUP * POINTS points of a plane at a time: a strip of rows, or of columns. */
INLINE int count_strips(const convi_repair_args *args)
{
    return plane_points(args) / (GROUP * POINTS);
}

INLINE int row_of_strip(const convi_repair_args *args, int strip)
{
    const int lanes = args->x.size / POINTS;
    return strip * (GROUP / lanes) + ITEM / lanes;
}

/* The offset in a plane of this work-item's first point. The others follow at column_gap(). */
INLINE int column_of_strip(const convi_repair_args *args, const line *l, int strip)
{
    return strip * l->stride + ITEM % l->stride + l->lane * args->x.size;
}

INLINE int column_gap(const convi_repair_args *args)
{
    return plane_points(args) / POINTS;
}

typedef struct filter_term {
    int channel, partition_y, partition_x;
} filter_term;

INLINE filter_term term_of(const convi_repair_args *args, int index)
{
    const filter_term term = {index / args->x.partitions / args->y.partitions,
                              index / args->x.partitions % args->y.partitions,
                              index % args->x.partitions};
    return term;
}

/* The whole work-group must call this and the next. */
INLINE void transform_row(const repair_run *run, const line *l, int y, complex_real *v,
                          GLOBAL complex_real *plane)
{
    const complex_real factor = row_factor(run, y);
    UNROLL
    for (int i = 0; i < POINTS; i++)
        v[i] = multiply(v[i], factor);
    transform(v, l);
    UNROLL
    for (int i = 0; i < POINTS; i++)
        plane[y * l->size + l->lane + i * (l->size / POINTS)] = v[i];
}

INLINE void transform_column(const convi_repair_args *args, const line *l,
                             GLOBAL const complex_real *column, complex_real *v)
{
    UNROLL
    for (int i = 0; i < POINTS; i++)
        v[i] = column[i * column_gap(args)];
    transform(v, l);
}

/* Stored as [weights, signs][distinct filter][term][a plane]. */
INLINE GLOBAL complex_real *spectra_of(const repair_run *run, bool of_signs, int distinct)
{
    const convi_repair_args *args = run->args;
    return (GLOBAL complex_real *)run->spectra +
           (size_t)(of_signs * args->distinct_filters + distinct) * args->terms *
               plane_points(args);
}

/* The value at (y, x) of the plane that a term's spectrum is made from. */
INLINE double placed_weight(const repair_run *run, int filter, filter_term term, int y, int x)
{
    const convi_repair_args *args = run->args;
    const int down = y / args->y.dilation, across = x / args->x.dilation;
    if (y % args->y.dilation != 0 || down >= taps_in_partition(&args->y, term.partition_y) ||
        x % args->x.dilation != 0 || across >= taps_in_partition(&args->x, term.partition_x))
        return 0;
    const int row = term.channel * args->y.taps + term.partition_y * args->y.partition_taps + down;
    const real weight = weights_of(
        run, filter % args->distinct_filters)[(size_t)row * args->x.taps +
                                              term.partition_x * args->x.partition_taps + across];
    return (filter < args->distinct_filters ? weight : convi_sign_weight(weight, args->sign_base)) /
           plane_points(args);
}

/* Planning makes the spectra in two launches, with a work-group for each strip of each. */

INLINE void spectrum_rows(const repair_run *run, int work_group, LOCAL complex_real *exchange)
{
    const convi_repair_args *args = run->args;
    const line l = line_along_row(run, exchange);
    const int plane = work_group / count_strips(args), filter = plane / args->terms;
    const int y = row_of_strip(args, work_group % count_strips(args));
    const filter_term term = term_of(args, plane % args->terms);
    complex_real v[POINTS];
    for (int i = 0, x = l.lane; i < POINTS; i++, x += l.size / POINTS)
        v[i] = COMPLEX(placed_weight(run, filter, term, y, x),
                       placed_weight(run, filter, term, y + args->y.size / 2, x));
    transform_row(run, &l, y, v, spectra_of(run, false, 0) + (size_t)plane * plane_points(args));
}

INLINE void spectrum_columns(const repair_run *run, int work_group, LOCAL complex_real *exchange)
{
    const convi_repair_args *args = run->args;
    const line l = line_down_column(run, exchange);
    GLOBAL complex_real *column = spectra_of(run, false, 0) +
                                  (size_t)(work_group / count_strips(args)) * plane_points(args) +
                                  column_of_strip(args, &l, work_group % count_strips(args));
    complex_real v[POINTS];
    transform_column(args, &l, column, v);
    UNROLL
    for (int i = 0; i < POINTS; i++)
        column[i * column_gap(args)] = conjugate(v[i]);
}

/* The sample as the band sees it: 0 above the band, or the indicator of the counted infinity. */
INLINE real in_band(const convi_repair_cursor *band, real sample)
{
    if (band->top == 0)
        return sample == (band->infinity == 1 ? INFINITY : -INFINITY) ? 1 : 0;
    return convi_magnitude_code(sample) <= band->top ? sample : 0;
}

/* A power of two that brings a band of doubles into the range of a transform. */
INLINE double band_scale(const convi_repair_cursor *band)
{
    if (!REAL_IS_F64 || band->top == 0)
        return 1;
    return convi_code_ceiling(band->top) > 1 ? 0x1p-500 : 0x1p500;
}

INLINE void forward_rows(const repair_run *run, const repair_cluster *cluster,
                         const repair_tile *tile, const convi_repair_cursor *band,
                         LOCAL complex_real *exchange)
{
    const convi_repair_args *args = run->args;
    const line l = line_along_row(run, exchange);
    const int strips = count_strips(args), half_height = args->y.size / 2;
    for (int item = cluster->rank; item < args->terms * strips; item += cluster->size) {
        const filter_term term = term_of(args, item / strips);
        const int height =
            input_extent(&args->y, tile->rows, taps_in_partition(&args->y, term.partition_y));
        const int width =
            input_extent(&args->x, tile->columns, taps_in_partition(&args->x, term.partition_x));
        const int y = row_of_strip(args, item % strips);
        real halves[2][POINTS];
        UNROLL
        for (int half_index = 0; half_index < 2; half_index++)
            tile_samples(run, tile, term.channel,
                         partition_start(&args->y, term.partition_y) +
                             min(y + half_index * half_height, height - 1),
                         partition_start(&args->x, term.partition_x), width, halves[half_index]);
        complex_real v[POINTS];
        UNROLL
        for (int i = 0; i < POINTS; i++) {
            const bool is_inside = l.lane + i * (l.size / POINTS) < width;
            v[i] = COMPLEX(is_inside && y < height ? in_band(band, halves[0][i]) : 0,
                           is_inside && y + half_height < height ? in_band(band, halves[1][i]) : 0);
            v[i] = v[i] * band_scale(band);
        }
        transform_row(run, &l, y, v,
                      IN_SLOT(complex_real, run, cluster, args->planes) +
                          (size_t)(item / strips) * plane_points(args));
    }
}

/* Leaves the sum over the terms in the first plane, transformed back down its columns. */
INLINE void multiply_columns(const repair_run *run, const repair_cluster *cluster,
                             const repair_tile *tile, const convi_repair_cursor *band,
                             LOCAL complex_real *exchange)
{
    const convi_repair_args *args = run->args;
    const line l = line_down_column(run, exchange);
    GLOBAL const complex_real *spectra =
        spectra_of(run, band->top == 0, distinct_filter(args, tile, band->filter));
    GLOBAL complex_real *planes = IN_SLOT(complex_real, run, cluster, args->planes);
    for (int strip = cluster->rank; strip < count_strips(args); strip += cluster->size) {
        const int first = column_of_strip(args, &l, strip);
        complex_real v[POINTS];
        /* The last term to be added is the first, so the sum can wait in the plane before. */
        for (int term = args->terms - 1; term >= 0; term--) {
            const size_t at = (size_t)term * plane_points(args) + first;
            transform_column(args, &l, planes + at, v);
            UNROLL
            for (int i = 0; i < POINTS; i++) {
                const size_t point = at + i * column_gap(args);
                v[i] = multiply(v[i], spectra[point]);
                if (term + 1 < args->terms)
                    v[i] = v[i] + planes[point + plane_points(args)];
                if (term > 0)
                    planes[point] = v[i];
            }
        }
        inverse_transform(v, &l);
        UNROLL
        for (int i = 0; i < POINTS; i++)
            planes[first + i * column_gap(args)] = v[i];
    }
}

/*
 * An output is written once, since its residual may lie in its place. Until then it is pending:
 * with its window's code or, for infinities, CONVI_CODE_INFINITY plus the signs of their products.
 * These two return what stays pending, or 0 with the output in `*sum`.
 */

INLINE unsigned accept_sum(convi_error_limits limits, const convi_repair_cursor *band,
                           unsigned code, double result, real *sum)
{
    const unsigned top = band->top;
    const real narrow = convi_narrow_scaled(result, 1 / band_scale(band));
    *sum = convi_without_negative_noise(limits, narrow);
    /* Among denormal numbers, the limits can exceed the top itself. */
    return code == top || (code < top && convi_is_accurate(limits, code, narrow)) ? 0 : code;
}

INLINE unsigned accept_count(const convi_repair_args *args, const convi_repair_cursor *band,
                             bool is_last, unsigned code, double count, real *sum)
{
    const unsigned found = convi_counted_signs(count, args->sign_base);
    code |= band->infinity == 1 ? found : (found >> 1) | (found & 1) << 1;
    *sum = (code & 3) == 1 ? INFINITY : (code & 3) == 2 ? -INFINITY : NAN;
    return is_last ? 0 : code;
}

/* What finish_row() needs for all the rows of a band. */
typedef struct band_outputs {
    const convi_repair_cursor *band;
    convi_error_limits limits;
    bool is_last_count;
    GLOBAL const unsigned short *before;
    GLOBAL unsigned short *pending;
} band_outputs;

/*
 * Writes this work-item's accurate results in row `y`, and returns the highest finite code that
 * stays pending.
 */
INLINE unsigned finish_row(const repair_run *run, const repair_tile *tile, const band_outputs *to,
                           int y, const double *results)
{
    const convi_repair_args *args = run->args;
    const int lanes = args->x.size / POINTS, x = ITEM & (lanes - 1), at = y * args->x.step + x;
    output_positions accepted = {y, x, 0, lanes, 0};
    unsigned codes[POINTS], next = 0;
    real sums[POINTS];
    if (y >= tile->rows)
        return 0;
    UNROLL
    for (int i = 0; i < POINTS; i++)
        codes[i] = x + i * lanes < tile->columns ? to->before[at + i * lanes] : 0;
    UNROLL
    for (int i = 0; i < POINTS; i++) {
        unsigned left =
            to->band->top > 0
                ? accept_sum(to->limits, to->band, codes[i], results[i], &sums[i])
                : accept_count(args, to->band, to->is_last_count, codes[i], results[i], &sums[i]);
        left = codes[i] != 0 ? left : 0;
        accepted.chosen |= (codes[i] != 0 && left == 0) << i;
        next = max(next, left < CONVI_CODE_INFINITY ? left : 0u);
        if (x + i * lanes < tile->columns)
            to->pending[at + i * lanes] = (unsigned short)left;
    }
    write_sums(run, tile, to->band->filter, accepted, sums);
    return next;
}

INLINE void inverse_rows(const repair_run *run, const repair_cluster *cluster,
                         const repair_tile *tile, const convi_repair_cursor *band,
                         LOCAL complex_real *exchange)
{
    const convi_repair_args *args = run->args;
    const line l = line_along_row(run, exchange);
    const convi_filter_norm norm =
        IN_CONSTANTS(convi_filter_norm, run, norms)[distinct_filter(args, tile, band->filter)];
    const band_outputs to = {
        band, convi_limits_of(norm, CONVI_FFT_ERROR_F64, convi_code_ceiling(band->top)),
        read_word(&record_of(run, tile)->infinities) < 2 * band->infinity,
        IN_SLOT(unsigned short, run, cluster, band->is_first_band ? args->codes : args->pending),
        IN_SLOT(unsigned short, run, cluster, args->pending)};
    GLOBAL const complex_real *plane = IN_SLOT(complex_real, run, cluster, args->planes);
    unsigned next = 0;
    for (int strip = cluster->rank; strip < count_strips(args); strip += cluster->size) {
        const int y = row_of_strip(args, strip);
        const complex_real factor = conjugate(row_factor(run, y));
        complex_real v[POINTS];
        UNROLL
        for (int i = 0; i < POINTS; i++)
            v[i] = multiply(plane[y * l.size + l.lane + i * (l.size / POINTS)], factor);
        inverse_transform(v, &l);
        UNROLL
        for (int half_index = 0; half_index < 2; half_index++) {
            double results[POINTS];
            UNROLL
            for (int i = 0; i < POINTS; i++)
                results[i] = half_index ? v[i].y : v[i].x;
            next =
                max(next, finish_row(run, tile, &to, y + half_index * (args->y.size / 2), results));
        }
    }
    if (next > 0)
        ATOMIC_MAX(IN_SLOT(unsigned, run, cluster, 0), next);
}

#endif

#endif
