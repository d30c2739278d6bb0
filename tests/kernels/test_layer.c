/* Checks the microkernels of core/kernels/layer: GEMM, depthwise filters and Winograd. */
#include "kernels/layer/layer.h"
#include "trial.h"

ASSERT_MEMBERS(convi_layer_kernels, 6, 0);
ASSERT_MEMBERS(convi_gemm_kernel, 3, 7);
ASSERT_MEMBERS(convi_depthwise_kernel, 1, 3);

/* A rectangle of output pixels. The check sets the strides of its input. */
typedef struct layer_output {
    convi_operand_strides y, x;
    convi_kernel_epilogue epilogue;
} layer_output;

/* The residual is absent, separate or in place. Half of the outputs have evenly spaced rows. */
static layer_output any_output(ptrdiff_t rows, ptrdiff_t columns, ptrdiff_t filters)
{
    const int gap = chance(50) ? 0 : draw(1, 5), residual = draw(0, 2);
    layer_output o = {.x.out = filters + draw(0, 3)};
    o.x.residual = residual == 1 ? filters + draw(0, 3) : o.x.out;
    o.y = (convi_operand_strides){0, columns * o.x.out + gap, columns * o.x.residual + gap};
    const ptrdiff_t count = span(rows, o.y.out, span(columns, o.x.out, filters));
    o.epilogue.out = residual == 2 ? hard_fractions(count) : output(CONV_F32, count);
    if (residual == 1)
        o.epilogue.residual =
            hard_fractions(span(rows, o.y.residual, span(columns, o.x.residual, filters)));
    if (residual == 2)
        o.epilogue.residual = o.epilogue.out;
    o.epilogue.activates = chance(50);
    o.epilogue.activation = any_activation();
    return o;
}

static void plain_epilogue(const layer_output *o, ptrdiff_t y, ptrdiff_t x, ptrdiff_t f, float sum)
{
    const convi_kernel_epilogue *e = &o->epilogue;
    if (e->residual)
        sum += e->residual[y * o->y.residual + x * o->x.residual + f];
    e->out[y * o->y.out + x * o->x.out + f] =
        e->activates ? convi_activate(e->activation, sum) : sum;
}

static void plain_gemm(const convi_gemm_pass *p, const convi_gemm_weights *w, ptrdiff_t first,
                       const layer_output *o)
{
    for (ptrdiff_t y = 0; y < p->rows; y++)
        for (ptrdiff_t x = 0; x < p->columns; x++) {
            const float *in = (const float *)p->in + y * p->y.in + x * p->x.in;
            float sums[64] = {0};
            REQUIRE(p->filters <= COUNT_OF(sums));
            for (const convi_segment *s = p->segments; s < p->segments + p->segment_count; s++) {
                in += s->gap;
                for (ptrdiff_t i = 0, k = first + s->first_weight; i < s->length; i++, k++, in++) {
                    const float *weights =
                        (const float *)w->first + k % w->channels * w->taps + k / w->channels;
                    for (ptrdiff_t f = 0; f < p->filters; f++)
                        sums[f] += *in * weights[f * w->filter_stride];
                }
            }
            for (ptrdiff_t f = 0; f < p->filters; f++)
                plain_epilogue(o, y, x, f, sums[f] + (p->bias ? p->bias[f] : 0));
        }
}

/* Packs with the record's own function, and multiplies by up to three segments of the panel. */
static void check_gemm_record(const convi_gemm_kernel *kernel)
{
    REQUIRE(kernel->in_type == CONV_F32 && kernel->needs == trial.tested->needs);
    convi_gemm_weights w = {NULL, sweep(1, kernel->nr), 0, draw(1, 9), draw(1, 4)};
    w.channels += chance(10) ? 200 : 0;
    const ptrdiff_t depth = w.channels * w.taps, first = draw(0, depth / 2);
    const ptrdiff_t kc = draw((depth - first + 1) / 2, depth - first);
    w.filter_stride = depth + draw(0, 3);
    w.first = fractions(span(w.filters, w.filter_stride, depth));
    const ptrdiff_t panel_count =
        convi_round_up(kc, kernel->kr) * convi_round_up(w.filters, kernel->nr_unit);
    float *panel = scratch(CONV_F32, panel_count);
    CHECK(USE(kernel->pack)(&w, first, kc, panel) == panel + panel_count);

    convi_segment segments[3];
    convi_gemm_pass p = {.rows = draw(1, 3), .columns = draw(1, chance(30) ? 5 * kernel->mr : 9)};
    ptrdiff_t reach = 0;
    for (ptrdiff_t k = draw(0, kc / 4); k < kc && p.segment_count < 3; k += draw(0, 2)) {
        const convi_segment s = {draw(0, 5), draw(1, kc - k), k};
        segments[p.segment_count++] = s;
        k += s.length, p.depth += s.length, reach += s.gap + s.length;
    }
    layer_output o = any_output(p.rows, p.columns, w.filters);
    o.x.in = draw(1, reach);
    o.y.in = p.columns * o.x.in + (chance(70) ? 0 : draw(1, 5));
    p.in = hard_fractions(span(p.rows, o.y.in, span(p.columns, o.x.in, reach)));
    p.bias = chance(70) ? fractions(whole_vectors(w.filters)) : NULL;
    p.y = o.y, p.x = o.x, p.epilogue = o.epilogue;
    p.segments = segments, p.weights = panel, p.filters = w.filters;
    p.next_weights = (convi_prefetch_range){(uintptr_t)panel, draw(0, 4096), 0};
    if (trial.is_reference)
        plain_gemm(&p, &w, first, &o);
    else
        USE(kernel->run)(&p);
}

static void check_gemm(void)
{
    check_gemm_record(&trial.tested->layer->gemm[trial.row]);
}

static void check_narrow_gemm(void)
{
    check_gemm_record(trial.tested->layer->gemm[trial.row].narrow);
}

static float depthwise_sum(const convi_depthwise_kernel *kernel, const convi_depthwise_pass *p,
                           ptrdiff_t y, ptrdiff_t x, ptrdiff_t v, ptrdiff_t lane)
{
    const float *weights = p->weights + v * p->weights_stride + lane;
    float sum = *weights;
    for (const convi_tap_row *row = p->rows; row < p->rows + p->row_count; row++)
        for (ptrdiff_t c = 0; c < p->channels; c++)
            for (ptrdiff_t tap = 0, i = x * kernel->stride; tap < kernel->taps; tap++, i++) {
                if (row->missing >> y & 1 || i < row->begin || i >= row->end)
                    continue;
                const ptrdiff_t at = y * p->y.in + i * p->x.in + p->vectors[v].channel +
                                     p->lanes[(v * p->channels + c) * trial.lanes + lane];
                sum += *(const float *)(row->pixels + (uintptr_t)at * sizeof(float)) *
                       weights[row->weights + (c * kernel->taps + tap) * trial.lanes];
            }
    return sum;
}

static void check_depthwise(void)
{
    const convi_depthwise_kernel *kernel = &trial.tested->layer->depthwise[trial.row];
    const int n = trial.lanes, channels = kernel->permutes ? draw(1, 3) : 1;
    const int reach = n > 1 ? n : channels, depth = reach + draw(0, 5);
    convi_tap_row rows[3];
    convi_filter_vector vectors[2];
    convi_depthwise_pass p = {rows,
                              vectors,
                              .row_count = draw(1, 3),
                              .vector_count = draw(1, 2),
                              .channels = channels,
                              .height = draw(1, 2),
                              .width = sweep(1, 32)};
    ptrdiff_t filters = 0;
    for (int v = 0; v < p.vector_count; filters += vectors[v++].filters)
        vectors[v] = (convi_filter_vector){draw(0, depth - reach), filters,
                                           kernel->permutes ? draw(1, n) : n};
    int32_t *lanes = scratch(CONV_F32, p.vector_count * channels * n);
    for (int i = 0; i < p.vector_count * channels * n; i++)
        lanes[i] = n == 1 ? i % channels : kernel->permutes ? draw(0, n - 1) : i % n;
    p.weights_stride = (1 + p.row_count * channels * kernel->taps) * n;
    p.weights = fractions(p.vector_count * p.weights_stride);

    const ptrdiff_t pixels = span(p.width, kernel->stride, kernel->taps);
    const layer_output o = any_output(p.height, p.width, filters);
    p.lanes = lanes, p.y = o.y, p.x = o.x, p.epilogue = o.epilogue;
    p.x.in = depth, p.y.in = draw(1, pixels) * depth;
    for (int r = 0; r < p.row_count; r++) {
        const ptrdiff_t begin = draw(0, convi_min(CONVI_MAX_LEFT_PAD, pixels - 1));
        const ptrdiff_t end = convi_max(pixels - draw(0, 3), begin + 1);
        const float *in = hard_fractions(span(p.height, p.y.in, (end - begin) * depth));
        rows[r] = (convi_tap_row){(uintptr_t)in - (uintptr_t)(begin * depth) * sizeof *in, begin,
                                  end, (1 + r * channels * kernel->taps) * n,
                                  chance(20) ? (unsigned)draw(1, 3) : 0};
    }
    if (!trial.is_reference) {
        USE(kernel->run)(&p);
        return;
    }
    for (ptrdiff_t y = 0; y < p.height; y++)
        for (ptrdiff_t x = 0; x < p.width; x++)
            for (ptrdiff_t v = 0; v < p.vector_count; v++)
                for (ptrdiff_t i = 0; i < vectors[v].filters; i++)
                    plain_epilogue(&o, y, x, vectors[v].filter + i,
                                   depthwise_sum(kernel, &p, y, x, v, i));
}

static void check_sliding(void)
{
    const int n = trial.lanes;
    convi_sliding_pass p = {.rows = draw(1, 7),
                            .columns = draw(1, chance(10) ? 70 : 12),
                            .channels = sweep(1, 2 * n + 1),
                            .stride = draw(1, 2),
                            .top = chance(50),
                            .left = chance(50),
                            .bottom = chance(50),
                            .right = chance(50),
                            .short_runs = chance(50)};
    const ptrdiff_t height = span(p.rows, p.stride, 3) - !p.top - !p.bottom;
    const ptrdiff_t width = span(p.columns, p.stride, 3) - !p.left - !p.right;
    layer_output o = any_output(p.rows, p.columns, p.channels);
    o.epilogue.residual = NULL;
    p.y = o.y, p.x = o.x, p.epilogue = o.epilogue;
    p.x.in = p.channels + draw(0, 3), p.y.in = width * p.x.in + draw(0, 3);
    const float *in = hard_fractions(span(height, p.y.in, span(width, p.x.in, p.channels)));
    p.in = (uintptr_t)in - (uintptr_t)(!p.top * p.y.in + !p.left * p.x.in) * sizeof *in;

    const float *weights = fractions(10 * p.channels); /* [channels][bias, 9 taps] */
    float *packed = scratch(CONV_F32, 10 * whole_vectors(p.channels));
    for (ptrdiff_t i = 0; i < 10 * whole_vectors(p.channels); i++) {
        const ptrdiff_t c = convi_max(convi_min(i / n / 10 * n, p.channels - n), 0) + i % n;
        packed[i] = c < p.channels ? weights[10 * c + i / n % 10] : 0;
    }
    p.weights = packed;
    if (!trial.is_reference) {
        CALL(layer->sliding)(&p);
        return;
    }
    for (ptrdiff_t y = 0; y < p.rows; y++)
        for (ptrdiff_t x = 0; x < p.columns; x++)
            for (ptrdiff_t c = 0; c < p.channels; c++) {
                float sum = weights[10 * c];
                for (int tap = 0; tap < 9; tap++) {
                    const ptrdiff_t i = y * p.stride + tap / 3 - !p.top;
                    const ptrdiff_t j = x * p.stride + tap % 3 - !p.left;
                    if (i >= 0 && i < height && j >= 0 && j < width)
                        sum += in[i * p.y.in + j * p.x.in + c] * weights[10 * c + 1 + tap];
                }
                plain_epilogue(&o, y, x, c, sum);
            }
}

static void check_winograd_input(void)
{
    const int side = 2 * trial.row + 4, count = side * side;
    const ptrdiff_t channels = sweep(trial.lanes, 3 * trial.lanes), stride = channels + draw(0, 3);
    float *in = hard_fractions(count * channels);
    const float *pixels[CONVI_WINOGRAD_MAX_SIDE * CONVI_WINOGRAD_MAX_SIDE];
    for (int i = 0; i < count; i++)
        pixels[i] = in + test_shuffled(i, count) * channels;
    in[draw(0, count * channels - 1)] = -2; /* Makes the largest magnitude unique. */

    convi_tile_magnitudes found;
    float *points = output(CONV_F32, span(count, stride, channels));
    CALL(layer->winograd[trial.row].input)(pixels, channels, points, stride, &found);
    result(isfinite(found.tile) ? found.tile : NAN);
    for (int i = 0; i < CONVI_WINOGRAD_MAX_QUADRANTS; i++)
        result(isfinite(found.tile) ? found.quadrants[i] : NAN);
    CALL(layer->winograd[trial.row].magnitudes)(pixels, channels, output(CONV_F32, count));
    float *taps = output(CONV_F32, span(9, stride, channels));
    CALL(layer->winograd[trial.row].copy_window)(pixels, channels, taps, stride);
}

static void check_winograd_output(void)
{
    const int m = 2 * trial.row + 2;
    const ptrdiff_t filters = sweep(1, 3 * trial.lanes), padded = whole_vectors(filters);
    const ptrdiff_t stride = padded + draw(0, 3);
    const float *points = hard_fractions(span((m + 2) * (m + 2), stride, padded));
    const layer_output o = any_output(m, m, filters), pixel = any_output(1, 1, filters);
    const int all = (1 << m * m) - 1, mask = chance(50) ? all : draw(1, all);
    const convi_winograd_epilogue to = {o.epilogue, fractions(padded), (unsigned)mask, o.y.out,
                                        o.x.out,    o.y.residual,      o.x.residual};
    CALL(layer->winograd[trial.row].output)(points, stride, filters, &to);
    CALL(layer->winograd[trial.row].store)(points, to.bias, filters, &pixel.epilogue);
}

static void check_transpose(void)
{
    const ptrdiff_t rows = draw(1, chance(30) ? 4 : 3 * trial.lanes), columns = sweep(1, 50);
    const ptrdiff_t from_stride = columns + draw(0, 3), to_stride = rows + draw(0, 1);
    const float *from = hard_fractions(span(rows, from_stride, columns));
    float *to = output(CONV_F32, span(columns, to_stride, rows));
    CALL(layer->transpose)(from, from_stride, rows, columns, to, to_stride);
}

static void check_gather(void)
{
    const ptrdiff_t count = draw(1, 3), length = sweep(1, 3 * trial.lanes), stride = draw(0, 4);
    const ptrdiff_t line_stride = draw(0, 50), to_stride = length + draw(0, 3);
    const float *from = hard_fractions(span(count, line_stride, span(length, stride, 1)));
    float *to = output(CONV_F32, span(count, to_stride, length));
    CALL(layer->gather)(from, line_stride, stride, &(convi_lines){to, count, length, to_stride});
}

TEST(kernels_layer)
{
    if (!trials_begin())
        return;
    const convi_layer_kernels *layer = trial.tested->layer;
    FOR_EACH_KERNEL (layer->gemm, run) {
        RUN(check_gemm);
        if (layer->gemm[trial.row].narrow)
            RUN(check_narrow_gemm);
        for (const convi_gemm_kernel *k = &layer->gemm[trial.row]; k; k = k->narrow) {
            CHECK_CALLED(k->pack);
            CHECK_CALLED(k->run);
        }
    }
    FOR_EACH_KERNEL (layer->depthwise, run) {
        RUN(check_depthwise);
        CHECK_CALLED(layer->depthwise[trial.row].run);
    }
    for (trial.row = 0; trial.row < CONVI_WINOGRAD_MAX_M / 2; trial.row++) {
        RUN(check_winograd_input);
        RUN(check_winograd_output);
        CHECK_CALLED(layer->winograd[trial.row]);
    }
    RUN(check_sliding);
    RUN(check_transpose);
    RUN(check_gather);
    CHECK_CALLED(layer->sliding);
    CHECK_CALLED(layer->transpose);
    CHECK_CALLED(layer->gather);
}
