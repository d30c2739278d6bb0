/* Checks the microkernels of boxes and of smooth filters. */
#include "trial.h"

enum { MAX_ROWS = 5, SLACK = (CONVI_BOX_GROUP + 1) * CONVI_LINE_FLOATS };

static void list_rows(conv_type type, ptrdiff_t rows, ptrdiff_t count, const char **list)
{
    const char *all = samples(type, rows * count);
    for (ptrdiff_t i = 0; i < rows; i++)
        list[i] = all + draw(0, rows - 1) * count * (ptrdiff_t)conv_type_size(type);
}

static int32_t *integers(ptrdiff_t count)
{
    int32_t *values = output(CONV_F32, count);
    for (ptrdiff_t i = 0; i < count; i++)
        values[i] = draw(-9999, 9999);
    return values;
}

static convi_box_columns any_columns(conv_type type, const char **entering, const char **leaving)
{
    convi_box_columns p = {draw(1, MAX_ROWS), trial.lanes - 1 + any_count(), entering,
                           .type = type};
    p.leaving_rows = p.rows + draw(-1, MAX_ROWS);
    p.leaving = chance(80) ? leaving : NULL;
    p.line_bytes = (p.count + draw(0, 3)) * (ptrdiff_t)sizeof(float);
    p.lines = output(CONV_F32, p.rows * p.line_bytes / (ptrdiff_t)sizeof(float));
    list_rows(type, p.rows, p.count, entering);
    list_rows(type, 2 * MAX_ROWS, p.count, leaving);
    return p;
}

static void check_block_columns(void)
{
    const char *entering[MAX_ROWS], *leaving[2 * MAX_ROWS];
    convi_box_columns p = any_columns(CONV_F32, entering, leaving);
    p.total_count = draw(1, 4);
    char *totals = (char *)fractions(p.total_count * p.line_bytes / (ptrdiff_t)sizeof(float));
    p.totals = totals;
    p.total = totals + draw(0, p.total_count - 1) * p.line_bytes;
    p.scale = chance(50) ? 1 : 0.25f;
    CALL(box->block_columns)(&p);
}

static void check_running_columns(void)
{
    const char *entering[MAX_ROWS], *leaving[2 * MAX_ROWS];
    const conv_type type = chance(40) ? CONV_U8 : chance(50) ? CONV_U16 : CONV_I16;
    convi_box_columns p = any_columns(type, entering, leaving);
    const int32_t *above = integers(p.count);
    int32_t *total = output(CONV_F32, p.count);
    p.above = (const char *)above;
    p.total = (char *)total;
    p.makes_floats = chance(50);
    if (!trial.is_reference)
        USE(trial.tested->box->running_columns)(&p);
    for (ptrdiff_t x = 0; trial.is_reference && x < p.count; x++) {
        total[x] = above[x];
        for (ptrdiff_t i = 0; i < p.rows; i++) {
            total[x] += (int32_t)get(type, entering[i], x);
            if (p.leaving && p.makes_floats)
                put(CONV_F32, p.lines + i * p.line_bytes, x, total[x]);
            else if (p.leaving)
                ((int32_t *)(p.lines + i * p.line_bytes))[x] = total[x];
            total[x] -= p.leaving ? (int32_t)get(type, leaving[i], x) : 0;
        }
    }
}

/* Sets all but the input. Divisors are small, so that a reciprocal errs only in the last bit. */
static convi_box_rows any_rows(void)
{
    convi_box_rows p = {draw(1, 3), any_count(), .scaling = (convi_box_scaling)draw(0, 3)};
    p.weight = p.scaling == CONVI_BOX_MEAN ? (double)draw(1, 40) : fraction();
    p.bias = fraction();
    float *counts = output(CONV_F32, p.count + SLACK);
    for (ptrdiff_t i = 0; i < p.count + SLACK; i++)
        counts[i] = (float)draw(1, 9);
    p.column_counts = p.row_counts = counts;
    p.type = any_sample_type();
    p.saturates = true;
    p.stream = chance(30);
    if (p.scaling == CONVI_BOX_PLAIN) { /* A level of the tree. */
        p.rows = 1;
        p.count = whole_vectors(p.count);
        p.type = CONV_F32;
    }
    const ptrdiff_t stride = p.count + draw(0, 3);
    p.out_stride_bytes = stride * (ptrdiff_t)conv_type_size(p.type);
    p.out = output(p.type, span(p.rows, stride, p.count));
    tolerate(0, 0x1p-23);
    return p;
}

static void check_term_rows(void)
{
    convi_box_rows p = any_rows();
    const ptrdiff_t stride = p.count + draw(0, 3);
    const float *lines = hard_fractions(p.rows * stride + 2 * SLACK);
    p.line_bytes = stride * (ptrdiff_t)sizeof(float);
    p.term_count = draw(1, CONVI_BOX_MAX_TERMS);
    for (int i = 0; i < p.term_count; i++)
        p.terms[i] = (const char *)(lines + draw(0, SLACK));
    CALL(box->term_rows)(&p);
}

static const int32_t *channels_of(ptrdiff_t pixel)
{
    int32_t *channels = integers(trial.lanes);
    for (int i = 0; i < trial.lanes; i++)
        channels[i] = (int32_t)(i % pixel);
    return channels;
}

/* The reference adds each window up, and leaves the epilogue to the scalar table. */
static void check_running_rows(void)
{
    convi_box_rows p = any_rows();
    p.taps = draw(1, 40);
    p.pixel = draw(1, chance(70) ? 4 : trial.lanes);
    p.channels = channels_of(p.pixel);
    const ptrdiff_t stride = p.count + p.taps * p.pixel + SLACK;
    const int32_t *lines = integers(p.rows * stride) + p.pixel;
    float *sums = output(CONV_F32, p.rows * stride);
    for (ptrdiff_t at = 0; at < p.rows * stride; at++) {
        sums[at] = 0;
        for (ptrdiff_t i = 0; i < p.taps && at % stride < p.count; i++)
            sums[at] += (float)lines[at + i * p.pixel];
    }
    p.line_bytes = stride * (ptrdiff_t)sizeof(float);
    p.terms[0] = trial.is_reference ? (const char *)sums : (const char *)lines;
    p.term_count = 1;
    (trial.is_reference ? trial.active->box->term_rows : USE(trial.tested->box->running_rows))(&p);
}

static void check_border(void)
{
    const ptrdiff_t pixel = draw(1, chance(70) ? 4 : trial.lanes), pixels = draw(1, 40);
    const ptrdiff_t rows = draw(1, 3), words = pixels * pixel, stride = words + 2 * trial.lanes;
    const float *from = hard_fractions(rows * stride) + trial.lanes + words - pixel;
    float *to = output(CONV_F32, span(rows, stride, words));
    const convi_box_border p = {(const char *)from,  (char *)to, rows,
                                stride * sizeof *to, words,      pixel,
                                channels_of(pixel),  chance(60)};
    if (!trial.is_reference)
        USE(trial.tested->box->border)(&p);
    for (ptrdiff_t y = 0; trial.is_reference && y < rows; y++)
        for (ptrdiff_t x = 0; x < words; x++)
            to[y * stride + x] = from[y * stride + x % pixel - p.reverses * (x - x % pixel)];
}

static void check_band_product(void)
{
    const bool is_dense = chance(50);
    convi_band_product p = {.rows = is_dense ? sweep(2, 13) : CONVI_PRODUCT_ROWS * draw(1, 4)};
    p.terms = draw(1, chance(70) ? 20 : 100);
    p.width = trial.lanes * draw(1, 9);
    p.stride = p.width + draw(0, 3);
    p.weight_stride = is_dense ? p.terms : -1;
    p.first = is_dense ? -p.rows : draw(-20, 3);
    p.end = is_dense ? p.terms : p.first + draw(1, 100);
    p.accumulates = chance(50);
    p.weights = fractions(p.rows * (p.terms + 1)) + p.rows;
    p.in = hard_fractions(span(p.terms, p.stride, p.width));
    p.out = fractions(span(p.rows, p.stride, p.width));
    if (!trial.is_reference)
        USE(trial.tested->band_product)(&p);
    for (ptrdiff_t r = 0; trial.is_reference && r < p.rows; r++)
        for (ptrdiff_t x = 0; x < p.width; x++) {
            float sum = 0, *out = p.out + r * p.stride + x;
            for (ptrdiff_t j = convi_max(p.first + r, 0); j < convi_min(p.end + r, p.terms); j++)
                sum += p.weights[r * p.weight_stride + j] * p.in[j * p.stride + x];
            *out = p.accumulates ? *out + sum : sum;
        }
}

TEST(kernels_box)
{
    if (!trials_begin())
        return;
    RUN(check_block_columns);
    RUN(check_term_rows);
    RUN(check_band_product);
    if (trial.lanes > 1) {
        RUN(check_running_columns);
        RUN(check_running_rows);
        RUN(check_border);
    }
    CHECK_CALLED(*trial.tested->box);
    CHECK_CALLED(trial.tested->band_product);
}
