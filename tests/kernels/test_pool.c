/* Checks the microkernels of core/kernels/pool, and those that pool or filter small planes. */
#include "trial.h"

ASSERT_MEMBERS(convi_pool_line_kernels, 2, 3);
ASSERT_MEMBERS(convi_pixel_kernel, 1, 4);
ASSERT_MEMBERS(convi_plane_kernel, 1, 5);

/* Sums are exact, but a mean may multiply by a reciprocal in two parts. */
static void tolerate_division(convi_reducer reducer)
{
    tolerate(0, convi_is_selection(reducer) ? 0 : FLT_EPSILON);
}

static double reduce(convi_reducer reducer, double a, double b)
{
    switch (reducer) {
    case CONVI_REDUCE_MAX:
        return a > b || isnan(a) ? a : b;
    case CONVI_REDUCE_MEAN:
        break;
    }
    return a + b;
}

/* The row after the last reducer is the compensated sum. */
#define CALL_REDUCER(member)                                                                       \
    (trial.row < CONVI_REDUCERS ? CALL(pool->reducers[trial.row].member)                           \
                                : CALL(pool->compensated_sum.member))

static void check_windows(void)
{
    convi_pool_windows w = {.runs = draw(1, 6), .rows = draw(1, 4), .stream = chance(20)};
    w.length = w.stream ? draw(200, 600) : chance(5) ? 2 * trial.lanes : any_count();
    w.columns = chance(60) ? w.rows : draw(1, 4);
    w.column_stride = chance(50) ? 1 : draw(2, 20);
    const ptrdiff_t width = span(w.columns, w.column_stride, w.length);
    w.row_stride = w.in_stride = width + draw(0, 3);
    w.out_stride = w.length + draw(0, 3);
    w.in = hard_fractions(span(w.runs + w.rows - 1, w.row_stride, width));
    w.out = output(CONV_F32, span(w.runs, w.out_stride, w.length));
    w.scale = chance(80) ? 1 : 0x1p-5f;
    w.divisor = (float)(w.rows * w.columns) * w.scale;
    CALL_REDUCER(windows)(&w);
    tolerate_division((convi_reducer)trial.row);
}

static void check_reduce_line(void)
{
    const ptrdiff_t count = any_count() + (chance(10) ? 4096 : 0);
    float *line = hard_fractions(count);
    line[draw(0, count - 1)] = 2; /* Makes the maximum unique. */
    result(CALL_REDUCER(reduce_line)(fraction(), line, count));
}

static void check_join(void)
{
    const ptrdiff_t count = any_count(), padded = count + trial.lanes;
    float *counts = output(CONV_F32, padded);
    for (ptrdiff_t x = 0; x < padded; x++)
        counts[x] = (float)draw(1, 9);
    const convi_pool_join j = {hard_fractions(padded),
                               hard_fractions(padded),
                               fractions(padded),
                               fractions(padded),
                               output(CONV_F32, padded),
                               counts,
                               (float)draw(1, 9),
                               count,
                               output(CONV_F32, count),
                               64,
                               chance(50)};
    CALL_REDUCER(join)(&j);
    discard(j.next_prefix + count, trial.lanes);
}

/* Each lane adds in the same order on every back end, so any floats give the same bits. */
static void check_scans(void)
{
    const ptrdiff_t count = 4 * trial.lanes * draw(1, 2), stride = count + draw(0, 3);
    const ptrdiff_t rows = draw(1, chance(10) ? 70 : 5);
    const float *first = any_floats(count);
    CALL_REDUCER(scan)(first, any_floats(span(rows, stride, count)), count, rows, stride);

    const ptrdiff_t size = trial.lanes * draw(1, 2), blocks = draw(1, 3);
    const ptrdiff_t taps = draw(1, chance(10) ? 70 : 9);
    float *items = any_floats((blocks + 1) * taps * size);
    CALL_REDUCER(van_herk)(items, size, taps, blocks, &(convi_prefetch){0});
}

static void check_carry_and_gather(void)
{
    const ptrdiff_t size = whole_vectors(any_count()), stride = size * draw(1, 3);
    const ptrdiff_t count = draw(1, 4);
    CALL(pool->carry)(any_floats(size), any_floats(size), size);
    CALL(pool->gather)(hard_fractions(span(count, stride, size)), size, stride, count);
}

static void check_transposes(void)
{
    const ptrdiff_t n = trial.lanes, count = n * draw(1, 3), stride = count + draw(0, 3);
    const float *lines = hard_fractions(span(n, stride, count));
    float *columns = output(CONV_F32, n * count), *back = output(CONV_F32, span(n, stride, count));
    if (!trial.is_reference) {
        CALL(pool->transpose_in)(lines, stride, count, columns);
        CALL(pool->transpose_out)(columns, count, back, stride);
        return;
    }
    for (ptrdiff_t i = 0; i < n * count; i++)
        back[i % n * stride + i / n] = columns[i] = lines[i % n * stride + i / n];
}

static int samples_per_vector(conv_type line)
{
    return trial.lanes * (int)(sizeof(float) / conv_type_size(line));
}

/* Up to over two groups of four vectors of a line's samples, and often less than one vector. */
static ptrdiff_t any_line_count(conv_type line)
{
    const int vector = samples_per_vector(line);
    return sweep(1, vector) + (chance(25) ? 0 : vector * draw(1, 9));
}

/* Pools the window of output row `y` into `line`. */
static void plain_vertical(const convi_pool_line_kernels *k, const convi_pool_vertical *v,
                           ptrdiff_t y, char *line)
{
    for (ptrdiff_t x = 0; x < v->count; x++) {
        double pooled = convi_line_identity(k->reducer, k->line);
        for (ptrdiff_t i = 0, at = v->top + y * v->stride; i < v->taps; i++, at += v->dilation)
            if (at >= 0 && at < v->height)
                pooled = reduce(k->reducer, pooled, get(k->in, v->in + at * v->in_stride_bytes, x));
        put(k->line, line, x, pooled * v->scale);
    }
}

static void check_vertical(void)
{
    const convi_pool_line_kernels *k = &trial.tested->pool_lines[trial.row];
    const bool is_dense = chance(60), sums = k->reducer == CONVI_REDUCE_MEAN;
    convi_pool_vertical v = {.height = draw(1, 9),
                             .top = draw(-3, 3),
                             .taps = draw(1, 5),
                             .stride = is_dense ? 1 : draw(1, 3),
                             .rows = draw(1, 5),
                             .dilation = is_dense ? 1 : draw(1, 2),
                             .prefetch_bytes = draw(0, 1),
                             .count = any_line_count(k->line)};
    v.shared_rows = is_dense ? draw(1, v.taps) : 1;
    v.scale = sums && k->in == CONV_F32 && chance(30) ? 0x1p-5f : 1;
    const ptrdiff_t in_stride = v.count + draw(0, 3), line_stride = v.count + draw(0, 3);
    v.in = samples(k->in, span(v.height, in_stride, v.count));
    v.in_stride_bytes = in_stride * (ptrdiff_t)conv_type_size(k->in);
    const ptrdiff_t padded = convi_max(v.count, samples_per_vector(k->line));
    v.lines = output(k->line, span(v.rows, line_stride, padded));
    v.line_bytes = line_stride * (ptrdiff_t)conv_type_size(k->line);
    if (is_dense && sums && convi_is_integer(k->in) && chance(50)) {
        char *above = output(k->line, padded);
        plain_vertical(k, &v, -1, above);
        v.above = above;
    }
    if (!trial.is_reference)
        USE(k->vertical)(&v);
    for (ptrdiff_t y = 0; trial.is_reference && y < v.rows; y++)
        plain_vertical(k, &v, y, v.lines + y * v.line_bytes);
}

/* Most windows are full, and those near the ends or in some rows count fewer samples. */
static convi_pool_divisors any_divisors(const convi_pool_horizontal *h, int full_rows)
{
    const ptrdiff_t padded = h->count + 2 * trial.lanes, area = h->term_count * full_rows;
    float *columns = output(CONV_F32, padded), *rows = output(CONV_F32, h->rows);
    const convi_pool_divisors d = {columns,
                                   rows,
                                   draw(0, 2),
                                   h->count - draw(0, 2),
                                   (float)full_rows,
                                   convi_inverse_of((double)area),
                                   convi_short_inverse_of(area)};
    for (ptrdiff_t x = 0; x < padded; x++)
        columns[x] = (float)(x >= d.full_begin && x < d.full_end ? h->term_count : draw(1, 5));
    for (ptrdiff_t y = 0; y < h->rows; y++)
        rows[y] = (float)(chance(70) ? full_rows : draw(1, 5));
    return d;
}

static void check_horizontal(void)
{
    const convi_pool_line_kernels *k = &trial.tested->pool_lines[trial.row];
    const bool sums = k->reducer == CONVI_REDUCE_MEAN, divides = sums && chance(80);
    const ptrdiff_t size = (ptrdiff_t)conv_type_size(k->line), dilation = draw(1, 3);
    const char *terms[5];
    convi_pool_horizontal h = {terms,
                               draw(1, 5),
                               .stride = k->line == CONV_F32 ? draw(1, 2) : 1,
                               .rows = draw(1, 3),
                               .count = any_line_count(k->line),
                               .type = divides ? k->in : k->line,
                               .prefetch = chance(50)};
    const int full_rows = draw(1, 5);
    const ptrdiff_t length =
        span(h.term_count, dilation, h.count * h.stride) + h.stride * samples_per_vector(k->line);
    char *lines = samples(k->line, h.rows * length);
    for (ptrdiff_t i = 0; sums && convi_is_integer(k->in) && i < h.rows * length; i++)
        put(k->line, lines, i, draw(0, full_rows * (ptrdiff_t)convi_traits(k->in).max));
    for (ptrdiff_t i = 0; i < h.term_count; i++)
        terms[i] = lines + i * dilation * size;
    const convi_pool_divisors d = any_divisors(&h, full_rows);
    const ptrdiff_t out_stride = h.count + draw(0, 3);
    h.line_bytes = length * size, h.divisors = divides ? &d : NULL;
    h.out = output(h.type, span(h.rows, out_stride, h.count));
    h.out_stride_bytes = out_stride * (ptrdiff_t)conv_type_size(h.type);
    h.stream = h.type == CONV_F32 && chance(30);
    tolerate_division(k->reducer);
    if (!trial.is_reference)
        USE(k->horizontal)(&h);
    for (ptrdiff_t y = 0; trial.is_reference && y < h.rows; y++)
        for (ptrdiff_t x = 0; x < h.count; x++) {
            double pooled = convi_reducer_identity(k->reducer);
            for (ptrdiff_t i = 0; i < h.term_count; i++)
                pooled =
                    reduce(k->reducer, pooled, get(k->line, terms[i], y * length + x * h.stride));
            put(h.type, h.out, y * out_stride + x,
                divides ? pooled / (d.columns[x] * d.rows[y]) : pooled);
        }
}

/* An axis with any padding that leaves each window a sample. The divisor may count the padding. */
static convi_pool_axis any_axis(int taps, int stride, ptrdiff_t outputs, ptrdiff_t min_size)
{
    const ptrdiff_t pad = draw(0, taps - 1), reach = span(outputs, stride, taps) - pad;
    const ptrdiff_t size = convi_max(reach - draw(1 - stride, taps - 1), min_size);
    const bool counts_padding = chance(50);
    return (convi_pool_axis){{taps, stride, 1, pad},
                             size,
                             counts_padding ? -pad : 0,
                             size + (counts_padding ? draw(0, taps - 1) : 0)};
}

/* One channel of an image, with the axes of its windows. */
typedef struct plane {
    const float *in;
    convi_pool_axis y, x;
    ptrdiff_t row_stride, column_stride;
} plane;

/* Pools one window or, with `weights`, returns its weighted sum. */
static double plain_window(convi_reducer reducer, const plane *p, const float *weights, ptrdiff_t y,
                           ptrdiff_t x)
{
    const convi_axis *a = &p->y.axis, *b = &p->x.axis;
    double pooled = convi_reducer_identity(reducer);
    for (ptrdiff_t ky = 0, i = y * a->stride - a->pad; ky < a->taps; ky++, i++)
        for (ptrdiff_t kx = 0, j = x * b->stride - b->pad; kx < b->taps; kx++, j++)
            if (i >= 0 && i < p->y.size && j >= 0 && j < p->x.size)
                pooled = reduce(reducer, pooled,
                                p->in[i * p->row_stride + j * p->column_stride] *
                                    (weights ? weights[ky * b->taps + kx] : 1));
    if (weights || convi_is_selection(reducer))
        return pooled;
    return pooled / (double)(convi_pool_count(&p->y, y) * convi_pool_count(&p->x, x));
}

static void check_pixels(void)
{
    const convi_pixel_kernel *k = &trial.tested->pool_pixels[trial.row];
    const ptrdiff_t rows = draw(1, CONVI_PIXEL_ROWS), width = draw(1, 9),
                    first = draw(0, width - 1);
    const ptrdiff_t channel = draw(0, 5);
    const ptrdiff_t channels = channel + sweep(k->min_channels, trial.lanes + 3);
    plane image = {NULL, any_axis(k->taps, k->stride, rows, 1),
                   any_axis(k->taps, k->stride, width, 1), 0, channels};
    image.row_stride = image.x.size * channels + draw(0, 3);
    const float *in = hard_fractions(span(image.y.size, image.row_stride, image.x.size * channels));
    const ptrdiff_t out_stride = width * channels + draw(0, 3), size = sizeof(float);
    float *out = output(CONV_F32, span(rows, out_stride, width * channels));
    convi_pixel_pass p = {(uintptr_t)in - (uintptr_t)(image.y.axis.pad * image.row_stride * size),
                          (char *)out,
                          image.row_stride * size,
                          out_stride * size,
                          channels,
                          image.x,
                          .valid_rows = ((1U << image.y.size) - 1) << image.y.axis.pad,
                          .is_single_row = rows == 1,
                          .has_full_rows = true,
                          .scale = chance(80) ? 1 : 0x1p-5f};
    for (int y = 0; y < CONVI_PIXEL_ROWS; y++) {
        p.row_counts[y] = (float)convi_pool_count(&image.y, convi_min(y, rows - 1));
        p.has_full_rows &= p.row_counts[y] == (float)k->taps;
    }
    tolerate_division(k->reducer);
    if (!trial.is_reference)
        USE(k->run)(&p, channel, first, width);
    for (ptrdiff_t c = channel;
         trial.is_reference && c < convi_min(channel + trial.lanes, channels); c++) {
        image.in = in + c;
        for (ptrdiff_t y = 0; y < rows; y++)
            for (ptrdiff_t x = first; x < width; x++)
                out[y * out_stride + x * channels + c] =
                    (float)plain_window(k->reducer, &image, NULL, y, x);
    }
}

static void check_planes(void)
{
    const convi_plane_kernel *k = &trial.tested->planes[trial.row];
    const bool filters = k->kind == CONVI_CONVOLUTION;
    convi_plane_pass p = {.planes = draw(1, 2),
                          .end_row = draw(1, 5),
                          .width = sweep(1, 4 * trial.lanes),
                          .activation = any_activation()};
    p.first_row = draw(0, p.end_row - 1);
    p.y = any_axis(k->taps, k->stride, p.end_row, 1);
    p.x = any_axis(k->taps, k->stride, p.width, k->min_width);
    p.in_stride = p.x.size + draw(0, 3), p.out_stride = p.width + draw(0, 3);
    p.in_plane_stride = span(p.y.size, p.in_stride, p.x.size);
    p.out_plane_stride = span(p.end_row, p.out_stride, p.width);
    p.in = hard_fractions(p.planes * p.in_plane_stride);
    p.out = output(CONV_F32, p.planes * p.out_plane_stride);
    p.weights = fractions(p.planes * (1 + k->taps * k->taps));
    p.scale = filters || chance(80) ? 1 : 0x1p-5f;
    p.has_activation = filters && chance(50);
    if (!filters)
        tolerate_division(k->reducer);
    if (!trial.is_reference)
        USE(k->run)(&p);
    for (ptrdiff_t i = 0; trial.is_reference && i < p.planes; i++) {
        const plane image = {p.in + i * p.in_plane_stride, p.y, p.x, p.in_stride, 1};
        const float *bias = p.weights + i * (1 + k->taps * k->taps);
        for (ptrdiff_t y = p.first_row; y < p.end_row; y++)
            for (ptrdiff_t x = 0; x < p.width; x++) {
                const float value =
                    (float)(filters ? *bias + plain_window(k->reducer, &image, bias + 1, y, x)
                                    : plain_window(k->reducer, &image, NULL, y, x));
                p.out[i * p.out_plane_stride + y * p.out_stride + x] =
                    p.has_activation ? convi_activate(p.activation, value) : value;
            }
    }
}

TEST(kernels_pool)
{
    if (!trials_begin())
        return;
    for (trial.row = 0; trial.row <= CONVI_REDUCERS; trial.row++) {
        RUN(check_join);
        RUN(check_scans);
    }
    for (trial.row = 0; trial.row < CONVI_REDUCERS; trial.row++) {
        run_trials("check_windows", check_windows, 4 * TRIALS);
        RUN(check_reduce_line);
    }
    RUN(check_carry_and_gather);
    RUN(check_transposes);
    CHECK_CALLED(*trial.tested->pool);
    FOR_EACH_KERNEL (pool_lines, vertical) {
        RUN(check_vertical);
        RUN(check_horizontal);
        CHECK_CALLED(trial.tested->pool_lines[trial.row].vertical);
        CHECK_CALLED(trial.tested->pool_lines[trial.row].horizontal);
    }
    FOR_EACH_KERNEL (pool_pixels, run) {
        RUN(check_pixels);
        CHECK_CALLED(trial.tested->pool_pixels[trial.row].run);
    }
    FOR_EACH_KERNEL (planes, run) {
        RUN(check_planes);
        CHECK_CALLED(trial.tested->planes[trial.row].run);
    }
}
