/*
 * Device code for CUDA and OpenCL: the three steps that convolve one band of a tile in f64, with
 * one filter. The bands are those that cpu/fft/bands.c describes.
 *
 * As in kernels/fft/fft.h, the top half of a tile is the real part of a complex plane, and the
 * bottom half its imaginary part. Row y is multiplied by exp(i pi y / height) on the way in, which
 * lets an ordinary cyclic transform of half the height do the work.
 */
#ifndef CONVI_GPU_FFT_REPAIR_BANDS_H
#define CONVI_GPU_FFT_REPAIR_BANDS_H

#include "gpu/fft/repair_codes.h"
#include "gpu/fft/stockham.h"

#if HAS_F64

/* In complex points. */
INLINE int plane_points(const convi_repair_args *job)
{
    return job->y.size / 2 * job->x.size;
}

INLINE line line_along_row(const repair_run *run, LOCAL complex_real *exchange)
{
    return row_line(run->job->x.size, exchange, (GLOBAL const complex_real *)run->constants);
}

INLINE line line_down_column(const repair_run *run, LOCAL complex_real *exchange)
{
    return column_line(run->job->y.size / 2, exchange,
                       (GLOBAL const complex_real *)run->constants + run->job->x.size);
}

INLINE complex_real row_factor(const repair_run *run, int y)
{
    return (
        (GLOBAL const complex_real *)run->constants)[run->job->x.size + run->job->y.size / 2 + y];
}

INLINE complex_real conjugate(complex_real a)
{
    return COMPLEX(a.x, -a.y);
}

/* A work-group takes GROUP * POINTS points of a plane at a time: a strip of rows, or of columns. */
INLINE int count_strips(const convi_repair_args *job)
{
    return plane_points(job) / (GROUP * POINTS);
}

INLINE int row_of_strip(const convi_repair_args *job, int strip)
{
    const int members = job->x.size / POINTS;
    return strip * (GROUP / members) + ITEM / members;
}

/* The offset in a plane of this work-item's first point. The others follow at column_gap(). */
INLINE int column_of_strip(const convi_repair_args *job, const line *l, int strip)
{
    return strip * l->step + ITEM % l->step + l->member * job->x.size;
}

INLINE int column_gap(const convi_repair_args *job)
{
    return plane_points(job) / POINTS;
}

typedef struct filter_term {
    int channel, piece_y, piece_x;
} filter_term;

INLINE filter_term term_of(const convi_repair_args *job, int index)
{
    const filter_term term = {index / job->x.pieces / job->y.pieces,
                              index / job->x.pieces % job->y.pieces, index % job->x.pieces};
    return term;
}

/* Called by the whole group. */
INLINE void transform_row(const repair_run *run, const line *l, int y, complex_real *v,
                          GLOBAL complex_real *plane)
{
    const complex_real factor = row_factor(run, y);
    UNROLL
    for (int i = 0; i < POINTS; i++)
        v[i] = times(v[i], factor);
    transform(v, l);
    UNROLL
    for (int i = 0; i < POINTS; i++)
        plane[y * l->size + l->member + i * (l->size / POINTS)] = v[i];
}

/* Likewise. */
INLINE void transform_column(const convi_repair_args *job, const line *l,
                             GLOBAL const complex_real *column, complex_real *v)
{
    UNROLL
    for (int i = 0; i < POINTS; i++)
        v[i] = column[i * column_gap(job)];
    transform(v, l);
}

/* Stored as [weights, signs][distinct filter][term][a plane]. */
INLINE GLOBAL complex_real *spectra_of(const repair_run *run, bool of_signs, int distinct)
{
    const convi_repair_args *job = run->job;
    return (GLOBAL complex_real *)run->spectra +
           (size_t)(of_signs * job->distinct_filters + distinct) * job->terms * plane_points(job);
}

/* What lies at (y, x) of the plane that a term's spectrum is made from. */
INLINE double placed_weight(const repair_run *run, int filter, filter_term term, int y, int x)
{
    const convi_repair_args *job = run->job;
    const int down = y / job->y.dilation, across = x / job->x.dilation;
    if (y % job->y.dilation != 0 || down >= taps_in_piece(&job->y, term.piece_y) ||
        x % job->x.dilation != 0 || across >= taps_in_piece(&job->x, term.piece_x))
        return 0;
    const int row = term.channel * job->y.taps + term.piece_y * job->y.piece_taps + down;
    const float weight =
        weights_of(run, filter % job->distinct_filters)[(size_t)row * job->x.taps +
                                                        term.piece_x * job->x.piece_taps + across];
    return (filter < job->distinct_filters ? weight : convi_sign_weight(weight, job->sign_base)) /
           plane_points(job);
}

/* Planning makes the spectra in two launches, with a work-group for each strip of each. */

INLINE void spectrum_rows(const repair_run *run, int work_group, LOCAL complex_real *exchange)
{
    const convi_repair_args *job = run->job;
    const line l = line_along_row(run, exchange);
    const int plane = work_group / count_strips(job), filter = plane / job->terms;
    const int y = row_of_strip(job, work_group % count_strips(job));
    const filter_term term = term_of(job, plane % job->terms);
    complex_real v[POINTS];
    for (int i = 0, x = l.member; i < POINTS; i++, x += l.size / POINTS)
        v[i] = COMPLEX(placed_weight(run, filter, term, y, x),
                       placed_weight(run, filter, term, y + job->y.size / 2, x));
    transform_row(run, &l, y, v, spectra_of(run, false, 0) + (size_t)plane * plane_points(job));
}

INLINE void spectrum_columns(const repair_run *run, int work_group, LOCAL complex_real *exchange)
{
    const convi_repair_args *job = run->job;
    const line l = line_down_column(run, exchange);
    GLOBAL complex_real *column = spectra_of(run, false, 0) +
                                  (size_t)(work_group / count_strips(job)) * plane_points(job) +
                                  column_of_strip(job, &l, work_group % count_strips(job));
    complex_real v[POINTS];
    transform_column(job, &l, column, v);
    UNROLL
    for (int i = 0; i < POINTS; i++)
        column[i * column_gap(job)] = conjugate(v[i]);
}

/* What a band makes of a sample. */
INLINE float in_band(const convi_repair_cursor *band, float sample)
{
    if (band->top == 0)
        return sample == (band->infinity == 1 ? INFINITY : -INFINITY) ? 1 : 0;
    return convi_magnitude_code(sample) <= band->top ? sample : 0;
}

INLINE void forward_rows(const repair_run *run, const repair_team *team, const repair_tile *tile,
                         const convi_repair_cursor *band, LOCAL complex_real *exchange)
{
    const convi_repair_args *job = run->job;
    const line l = line_along_row(run, exchange);
    const int strips = count_strips(job), half_height = job->y.size / 2;
    for (int item = team->part; item < job->terms * strips; item += team->parts) {
        const filter_term term = term_of(job, item / strips);
        const int height = reach(&job->y, tile->rows, taps_in_piece(&job->y, term.piece_y));
        const int width = reach(&job->x, tile->columns, taps_in_piece(&job->x, term.piece_x));
        const int y = row_of_strip(job, item % strips);
        float halves[2][POINTS];
        UNROLL
        for (int part = 0; part < 2; part++)
            tile_samples(run, tile, term.channel,
                         piece_start(&job->y, term.piece_y) +
                             min(y + part * half_height, height - 1),
                         piece_start(&job->x, term.piece_x), width, halves[part]);
        complex_real v[POINTS];
        UNROLL
        for (int i = 0; i < POINTS; i++) {
            const bool is_inside = l.member + i * (l.size / POINTS) < width;
            v[i] = COMPLEX(is_inside && y < height ? in_band(band, halves[0][i]) : 0,
                           is_inside && y + half_height < height ? in_band(band, halves[1][i]) : 0);
        }
        transform_row(run, &l, y, v,
                      IN_SLOT(complex_real, run, team, job->planes) +
                          (size_t)(item / strips) * plane_points(job));
    }
}

/* Leaves the sum over the terms in the first plane, transformed back down its columns. */
INLINE void multiply_columns(const repair_run *run, const repair_team *team,
                             const repair_tile *tile, const convi_repair_cursor *band,
                             LOCAL complex_real *exchange)
{
    const convi_repair_args *job = run->job;
    const line l = line_down_column(run, exchange);
    GLOBAL const complex_real *spectra =
        spectra_of(run, band->top == 0, distinct_filter(job, tile, band->filter));
    GLOBAL complex_real *planes = IN_SLOT(complex_real, run, team, job->planes);
    for (int strip = team->part; strip < count_strips(job); strip += team->parts) {
        const int first = column_of_strip(job, &l, strip);
        complex_real v[POINTS];
        /* The last term to be added is the first, so the sum can wait in the plane before. */
        for (int term = job->terms - 1; term >= 0; term--) {
            const size_t at = (size_t)term * plane_points(job) + first;
            transform_column(job, &l, planes + at, v);
            UNROLL
            for (int i = 0; i < POINTS; i++) {
                const size_t point = at + i * column_gap(job);
                v[i] = times(v[i], spectra[point]);
                if (term + 1 < job->terms)
                    v[i] = v[i] + planes[point + plane_points(job)];
                if (term > 0)
                    planes[point] = v[i];
            }
        }
        transform_back(v, &l);
        UNROLL
        for (int i = 0; i < POINTS; i++)
            planes[first + i * column_gap(job)] = v[i];
    }
}

/*
 * An output is written once, since its residual may lie in its place. Until then it is pending:
 * with its window's code or, for infinities, CONVI_CODE_INFINITY plus the signs of their products.
 * These two return what stays pending, or 0 with the output in `*sum`.
 */

INLINE unsigned accept_sum(convi_error_limits limits, unsigned top, unsigned code, double result,
                           float *sum)
{
    const float narrow = convi_narrow(result);
    *sum = convi_without_negative_noise(limits, narrow);
    /* Among denormal numbers, the limits can exceed the top itself. */
    return code == top || (code < top && convi_is_accurate(limits, code, narrow)) ? 0 : code;
}

INLINE unsigned accept_count(const convi_repair_args *job, const convi_repair_cursor *band,
                             bool is_last, unsigned code, double count, float *sum)
{
    const unsigned found = convi_counted_signs(count, job->sign_base);
    code |= band->infinity == 1 ? found : (found >> 1) | (found & 1) << 1;
    *sum = (code & 3) == 1 ? INFINITY : (code & 3) == 2 ? -INFINITY : NAN;
    return is_last ? 0 : code;
}

/* What it takes to finish the rows of a band. */
typedef struct band_outputs {
    const convi_repair_cursor *band;
    convi_error_limits limits;
    bool is_last_count;
    GLOBAL const unsigned short *before;
    GLOBAL unsigned short *pending;
} band_outputs;

/* Takes this work-item's results in row `y`. Returns the highest finite code that stays pending. */
INLINE unsigned finish_row(const repair_run *run, const repair_tile *tile, const band_outputs *to,
                           int y, const double *results)
{
    const convi_repair_args *job = run->job;
    const int members = job->x.size / POINTS, x = ITEM & (members - 1), at = y * job->x.step + x;
    output_places accepted = {y, x, 0, members, 0};
    unsigned codes[POINTS], next = 0;
    float sums[POINTS];
    if (y >= tile->rows)
        return 0;
    UNROLL
    for (int i = 0; i < POINTS; i++)
        codes[i] = x + i * members < tile->columns ? to->before[at + i * members] : 0;
    UNROLL
    for (int i = 0; i < POINTS; i++) {
        unsigned left =
            to->band->top > 0
                ? accept_sum(to->limits, to->band->top, codes[i], results[i], &sums[i])
                : accept_count(job, to->band, to->is_last_count, codes[i], results[i], &sums[i]);
        left = codes[i] != 0 ? left : 0;
        accepted.chosen |= (codes[i] != 0 && left == 0) << i;
        next = max(next, left < CONVI_CODE_INFINITY ? left : 0u);
        if (x + i * members < tile->columns)
            to->pending[at + i * members] = (unsigned short)left;
    }
    write_sums(run, tile, to->band->filter, accepted, sums);
    return next;
}

INLINE void back_rows(const repair_run *run, const repair_team *team, const repair_tile *tile,
                      const convi_repair_cursor *band, LOCAL complex_real *exchange)
{
    const convi_repair_args *job = run->job;
    const line l = line_along_row(run, exchange);
    const convi_filter_norm norm =
        IN_CONSTANTS(convi_filter_norm, run, norms)[distinct_filter(job, tile, band->filter)];
    const band_outputs to = {
        band, convi_limits_of(norm, CONVI_FFT_ERROR_F64, convi_code_ceiling(band->top)),
        read_word(&record_of(run, tile)->infinities) < 2 * band->infinity,
        IN_SLOT(unsigned short, run, team, band->is_first_band ? job->codes : job->pending),
        IN_SLOT(unsigned short, run, team, job->pending)};
    GLOBAL const complex_real *plane = IN_SLOT(complex_real, run, team, job->planes);
    unsigned next = 0;
    for (int strip = team->part; strip < count_strips(job); strip += team->parts) {
        const int y = row_of_strip(job, strip);
        const complex_real factor = conjugate(row_factor(run, y));
        complex_real v[POINTS];
        UNROLL
        for (int i = 0; i < POINTS; i++)
            v[i] = times(plane[y * l.size + l.member + i * (l.size / POINTS)], factor);
        transform_back(v, &l);
        UNROLL
        for (int part = 0; part < 2; part++) {
            double results[POINTS];
            UNROLL
            for (int i = 0; i < POINTS; i++)
                results[i] = part ? v[i].y : v[i].x;
            next = max(next, finish_row(run, tile, &to, y + part * (job->y.size / 2), results));
        }
    }
    if (next > 0)
        ATOMIC_MAX(IN_SLOT(unsigned, run, team, 0), next);
}

#endif

#endif
