/* Checks the microkernels of core/kernels/match: comparison, resampling and scores. */
#include "trial.h"

static void check_compare(void)
{
    const ptrdiff_t count = any_count();
    const float *a = any_floats(count), *b = any_floats(count);
    const convi_moments moments = CALL(compare->moments)(a, fraction(), b, fraction(), count);
    result(moments.sum), result(moments.squares), result(moments.products);
    result(CALL(compare->distance)(a, b, count));
    result(CALL(compare->dot)(a, b, count));
}

/* Positions are multiples of 1/64, and so exact. Many lie outside the plane. */
static void check_warp(void)
{
    convi_mask_span spans[4];
    convi_warp w = {any_sample_type(), .h = draw(1, 20),         .w = draw(1, 20),
                    .spans = spans,    .span_count = draw(1, 4), .is_on_grid = chance(20)};
    const ptrdiff_t size = (ptrdiff_t)conv_type_size(w.type), stride = draw(1, 3);
    const ptrdiff_t row_stride = w.w * stride + draw(0, 3);
    const float max = convi_is_integer(w.type) ? (float)convi_traits(w.type).max : 1;
    w.plane = samples(w.type, span(w.h, row_stride, span(w.w, stride, 1)));
    w.row_stride_bytes = row_stride * size, w.column_stride_bytes = stride * size;
    w.y = draw(0, w.h), w.x = draw(0, w.w);
    w.cosine = w.is_on_grid ? (float)draw(-1, 1) : fraction();
    w.sine = w.is_on_grid ? (float)draw(-1, 1) : fraction();
    w.centre = max * fraction(), w.offset = fraction();
    w.radius = chance(50) ? INFINITY : max * fabsf(fraction());
    ptrdiff_t count = 0;
    for (int i = 0; i < w.span_count; count += spans[i++].length)
        spans[i] = (convi_mask_span){draw(-9, 9), draw(-20, 0), i ? draw(1, 150) : any_count()};
    CALL(resample->warp)(&w, output(CONV_F32, count));
    tolerate(8 * FLT_EPSILON * max, 0); /* Three interpolations of differences up to 2 * max. */
}

static void check_project_and_halve(void)
{
    const ptrdiff_t count = chance(5) ? CONVI_HALVE_BLOCK : any_count();
    const float *vectors = hard_fractions(3 * count), *rows[4];
    CALL(resample->project)(vectors, fractions(count), count, output(CONV_F64, 3));
    for (int i = 0; i < 4; i++)
        rows[i] = hard_fractions(2 * count + 2 + CONVI_HALVE_SLACK);
    CALL(resample->halve)(rows, count, output(CONV_F32, count));
}

/* These kernels take whole vectors. */
static void check_planes(void)
{
    const convi_area area = any_area(2 * draw(1, 2), 1, trial.lanes);
    const ptrdiff_t count = area_span(area);
    const float *from = hard_fractions(count), pivot = fraction(), radius = 1 + fraction();
    float *clipped = chance(50) ? output(CONV_F32, count) : NULL;
    const convi_magnitudes found =
        CALL(score->centre)(area, from, pivot, radius, output(CONV_F32, count), clipped);
    result(isfinite(found.squares) ? found.squares : NAN);
    result(isfinite(found.squares) ? found.max_abs : NAN);
    result(CALL(score->rescale)(area, chance(50) ? 0.25f : -8, hard_fractions(count)));
    CALL(score->add_squares)(area, from, fraction(), fractions(count));
    CALL(score->keep_best)(area, from, 7, hard_fractions(count), output(CONV_F32, count));
}

static void check_box_stats(void)
{
    const ptrdiff_t h = draw(1, 5), w = draw(1, 40);
    convi_area area = any_area(draw(1, 4), trial.lanes, 1);
    area.stride = whole_vectors(area.stride + w - 1);
    const float *from = fractions((area.rows + h - 1) * area.stride);
    float *variance = fractions(area.rows * area.stride);
    float *mean = chance(50) ? output(CONV_F32, area.rows * area.stride) : NULL;
    double *sums = scratch(CONV_F64, 2 * (area.stride + 2 * trial.lanes));
    CALL(score->box_stats)(area, from, h, w, sums, chance(50), variance, mean);
    for (ptrdiff_t y = 0; y < area.rows; y++) {
        const ptrdiff_t end = y * area.stride + area.columns;
        discard(variance + end, whole_vectors(area.columns) - area.columns);
        if (mean)
            discard(mean + end, whole_vectors(area.columns) - area.columns);
    }
    tolerate(4 * DBL_EPSILON, FLT_EPSILON); /* The sums are exact. */
}

static convi_window_stats any_stats(convi_area area, bool has_means)
{
    convi_window_stats w = {fractions(area_span(area)), .channels = draw(1, 3),
                            .plane_stride = area_span(area) + 3};
    w.shifts = fractions(w.channels);
    if (has_means)
        w.means = fractions(span(w.channels, w.plane_stride, area_span(area)));
    return w;
}

static convi_score_rows any_scores(convi_area area)
{
    const ptrdiff_t stride = area.columns + draw(0, 3);
    return (convi_score_rows){hard_fractions(span(area.rows, stride, area.columns)), stride};
}

static void check_weights(void)
{
    const convi_area area = any_area(draw(1, 3), trial.lanes, 1);
    const convi_window_stats stats = any_stats(area, chance(50));
    const convi_weight_limits limits = {fabsf(fraction()), fraction(), chance(50) ? NAN : 0};
    for (ptrdiff_t i = 0, shift = draw(0, 2); i < area_span(area); i++)
        stats.variance[i] += (float)shift; /* So that some areas have no window below the limits. */
    result(CALL(score->make_weights)(area, &stats, &limits, output(CONV_F32, area_span(area))));
    tolerate(0, 4 * FLT_EPSILON); /* A reciprocal square root may be an estimate, refined. */
}

static void check_finish(void)
{
    const convi_area area = any_area(draw(1, 3), trial.lanes, 1);
    const float *correlation = fractions(area_span(area));
    const float *weights = chance(70) ? hard_fractions(area_span(area)) : NULL;
    const convi_score_terms terms = {fraction(), (float)draw(0, 2), fraction(), fabsf(fraction()),
                                     fraction()};
    const convi_window_stats stats = any_stats(area, true);
    result(CALL(score->finish_correlation)(area, correlation, weights, &terms, any_scores(area)));
    result(CALL(score->finish_ssd)(area, correlation, &stats, &terms, any_scores(area)));
}

static void check_scores(void)
{
    const convi_area area = any_area(draw(1, 3), trial.lanes, 1);
    const float *scores = any_floats(area_span(area)), *shares = fractions(area_span(area));
    result(CALL(score->max_score)(area, scores));
    result((double)CALL(score->find_nan)(scores, area_span(area)));
    CALL(score->fill_nan)(area, scores, shares, fraction(), any_scores(area));
    CALL(score->invalidate)(area, NAN, shares, fraction(), any_scores(area));
}

static void check_flat_columns(void)
{
    convi_flat_columns c = {.channels = draw(1, 3), .count = any_count(), .min_run = draw(1, 3)};
    c.plane_stride = c.count + draw(0, 3);
    const ptrdiff_t count = span(c.channels, c.plane_stride, c.count);
    float *rows = hard_fractions(2 * count);
    for (ptrdiff_t i = 0; i < 2 * count; i++)
        rows[i] = fabsf(rows[i]) < 0.9f ? 0 : rows[i];
    c.above = rows, c.row = rows + count;
    c.run_lengths = aligned_output(CONV_U8, c.count * (ptrdiff_t)sizeof(int32_t));
    for (ptrdiff_t x = 0; x < c.count; x++)
        c.run_lengths[x] = draw(0, 3);
    c.is_constant = output(CONV_U8, c.count), c.equals_next = output(CONV_U8, c.count - 1);
    CALL(score->find_flat_columns)(&c);
}

/* Blocks differ by instruction set, so only the first `count` windows are compared. */
static void check_sum_windows(void)
{
    convi_window_run run = {.count = sweep(1, 50), .h = draw(1, 4), .w = draw(1, 5)};
    const ptrdiff_t padded = convi_round_up(run.count, trial.active->score->block);
    const ptrdiff_t taps = run.h * run.w;
    run.stride = run.count + run.w + draw(0, 3);
    const ptrdiff_t used = span(run.h, run.stride, run.count + run.w - 1);
    const float *values = hard_fractions(used);
    float *padded_values = scratch(CONV_F32, used + padded - run.count);
    for (ptrdiff_t i = 0; i < used; i++)
        padded_values[i] = values[i];
    uint8_t *mask = output(CONV_U8, taps);
    for (ptrdiff_t i = 0; i < taps; i++)
        mask[i] = chance(60);
    mask[draw(0, taps - 1)] = 1;
    run.samples = padded_values, run.values = fractions(taps), run.mask = chance(50) ? mask : NULL;
    double *sums[4], *compared = output(CONV_F64, 4 * run.count);
    for (int i = 0; i < 4; i++)
        sums[i] = scratch(CONV_F64, padded);
    run.origins = sums[0], run.sums = sums[1], run.squares = sums[2], run.products = sums[3];
    CALL(score->sum_windows)(&run);
    for (ptrdiff_t i = 0; i < 4 * run.count; i++)
        compared[i] = sums[i % 4][i / 4];
}

TEST(kernels_match)
{
    if (!trials_begin())
        return;
    RUN(check_compare);
    RUN(check_warp);
    RUN(check_project_and_halve);
    RUN(check_planes);
    RUN(check_box_stats);
    RUN(check_weights);
    RUN(check_finish);
    RUN(check_scores);
    RUN(check_flat_columns);
    RUN(check_sum_windows);
    CHECK_CALLED(*trial.tested->compare);
    CHECK_CALLED(*trial.tested->resample);
    _Static_assert(sizeof(convi_score_kernels) - offsetof(convi_score_kernels, block) <=
                       sizeof(void *),
                   "every function comes before `block`");
    check_called("score", trial.tested->score, offsetof(convi_score_kernels, block));
}
