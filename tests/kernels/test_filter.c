/* Checks the microkernels of core/kernels/filter: lines, direct and row filters, missing data. */
#include "trial.h"

ASSERT_MEMBERS(convi_direct_kernel, 2, 4);
ASSERT_MEMBERS(convi_row_kernel, 1, 2);

static void check_line_conversions(void)
{
    const conv_type type = any_sample_type();
    const ptrdiff_t count = any_count(), stride = chance(50) ? 1 : draw(2, 5);
    const ptrdiff_t reach = span(count, stride, 1);
    CALL(line->load)(type, samples(type, reach), stride, count, output(CONV_F32, count));
    CALL(line->store)(any_floats(count), count, type, output(type, reach), stride);

    const conv_type integer = chance(40) ? CONV_U8 : chance(50) ? CONV_U16 : CONV_I16;
    const void *from = samples(integer, 4 * count);
    CALL(line->shuffle)(integer, from, count, output(integer, 4 * count));
    CALL(line->unshuffle)(integer, from, count, output(integer, 4 * count));

    const ptrdiff_t channels = draw(2, CONVI_MAX_INTERLEAVE), line_stride = count + draw(0, 3);
    const float *lines = hard_fractions(span(channels, line_stride, count));
    CALL(line->interleave)(lines, line_stride, channels, count, output(CONV_F32, channels * count));
}

static void check_line_arithmetic(void)
{
    const ptrdiff_t count = any_count();
    const float *from = any_floats(count);
    double *sums = output(CONV_F64, count);
    for (ptrdiff_t i = 0; i < count; i++)
        sums[i] = fraction();
    CALL(line->add)(from, count, any_floats(count));
    CALL(line->accumulate)(from, fraction() / 3.0, count, sums);
    CALL(line->unscale)(0.25F, count, any_floats(count));
    CALL(line->activate)(any_activation(), count, hard_fractions(count));
    CALL(line->emit)(from, count, fraction(), chance(50), output(CONV_F32, count), draw(0, 999));
}

/* A width with every remainder of a register tile. */
static ptrdiff_t any_width(int columns)
{
    return sweep(1, columns) + columns * draw(0, 1);
}

static void plain_direct(const convi_direct_kernel *kernel, const convi_direct_pass *p)
{
    const convi_unscaling *unscaling = p->unscaling;
    for (int i = 0; i < kernel->rows * kernel->filters; i++)
        for (ptrdiff_t x = 0; p->out[i] && x < p->width; x++) {
            const int row = i / kernel->filters, f = i % kernel->filters;
            const float *weight = p->weights + f;
            float sum = p->bias ? p->bias[f] : 0;
            for (ptrdiff_t c = 0; c < p->channels; c++)
                for (ptrdiff_t y = 0; y < p->kh; y++) {
                    const float *line = p->lines[c * (p->kh + kernel->rows - 1) + row + y] + x;
                    for (ptrdiff_t tap = 0; tap < p->kw; tap++, weight += kernel->filters)
                        sum += line[p->taps[tap] / (ptrdiff_t)sizeof(float)] * *weight;
                }
            if (unscaling)
                sum = convi_activate(unscaling->activation,
                                     sum / unscaling->scale + unscaling->bias[f]);
            put(p->type, p->out[i], x,
                p->has_activation ? convi_activate(p->activation, sum) : sum);
        }
}

static void check_direct(void)
{
    enum { MAX_KW = 16, MAX_LINES = 64, MAX_OUTPUTS = 32 };
    const convi_direct_kernel *kernel = &trial.tested->direct[trial.row];
    const float *lines[MAX_LINES] = {NULL};
    ptrdiff_t taps[MAX_KW] = {0};
    char *out[MAX_OUTPUTS];
    convi_direct_pass p = {lines,
                           taps,
                           .channels = draw(1, 2),
                           .out = out,
                           .kh = convi_max(kernel->rows - 1, 1) + draw(0, 2),
                           .kw = kernel->kw ? kernel->kw : draw(1, chance(20) ? MAX_KW : 4),
                           .width = any_width(kernel->columns),
                           .type = any_sample_type()};
    const ptrdiff_t line_count = p.channels * (p.kh + kernel->rows - 1), dilation = draw(1, 3);
    const int outputs = kernel->rows * kernel->filters;
    REQUIRE(p.kw <= MAX_KW && line_count <= MAX_LINES && outputs <= MAX_OUTPUTS);
    for (ptrdiff_t i = 0; i < p.kw; i++)
        taps[i] = i * dilation * (ptrdiff_t)sizeof(float);
    const ptrdiff_t length = span(p.kw, dilation, convi_round_up(p.width, kernel->columns));
    p.saturates = p.type != CONV_F32 && chance(50);
    p.stream = p.type == CONV_F32 && chance(30);
    float *in =
        (p.saturates || p.type == CONV_F32 ? hard_fractions : fractions)(line_count * length);
    for (ptrdiff_t i = 0; convi_is_integer(p.type) && i < line_count * length; i++)
        in[i] *= p.type == CONV_U8 ? 256 : 65536;
    for (ptrdiff_t i = 0; i < line_count; i++)
        lines[i] = in + i * length;
    p.weights = fractions(p.channels * p.kh * p.kw * kernel->filters);
    p.ahead = (convi_prefetch){(const char *const *)lines, draw(0, 1), 0, sizeof(float)};

    /* With u16 samples so large, adding a fraction would round. */
    float *bias = fractions(kernel->filters);
    for (int f = 0; p.type == CONV_U16 && f < kernel->filters; f++)
        bias[f] *= 64;
    const convi_unscaling unscaling = {0.25f, bias, any_activation()};
    p.unscaling = chance(15) ? &unscaling : NULL;
    p.bias = !p.unscaling && chance(70) ? bias : NULL;
    p.has_activation = !p.unscaling && chance(30);
    p.activation = unscaling.activation;

    const ptrdiff_t stride = p.stream ? convi_round_up(p.width, 16) : p.width + draw(0, 3);
    char *rows = (p.stream ? aligned_output : output)(p.type, span(outputs, stride, p.width));
    for (int i = 0; i < outputs; i++)
        out[i] = chance(10) ? NULL : rows + i * stride * (ptrdiff_t)conv_type_size(p.type);
    const bool compensates = kernel->run_compensated && chance(50);
    if (trial.is_reference)
        plain_direct(kernel, &p);
    else
        (compensates ? USE(kernel->run_compensated) : USE(kernel->run))(&p);
}

static void check_row(void)
{
    const convi_row_kernel *kernel = &trial.tested->row[trial.row];
    convi_tap_group groups[48];
    const convi_row_filter filter = {groups, draw(1, chance(20) ? COUNT_OF(groups) : 6),
                                     chance(50)};
    int length = kernel->spacing % trial.lanes ? CONVI_MAX_SHIFTED_TAP_GROUP : CONVI_MAX_TAP_GROUP;
    ptrdiff_t last_tap = 0;
    for (convi_tap_group *g = groups; g < groups + filter.count; g++) {
        length = chance(30) ? draw(1, length) : length;
        *g = (convi_tap_group){draw(0, 40), length, {0}};
        for (int tap = 0; tap < length; tap++)
            g->weights[tap] = fraction();
        last_tap = convi_max(last_tap, g->offset + (length - 1) * kernel->spacing);
    }
    const ptrdiff_t width = any_width(kernel->columns);
    const ptrdiff_t padded = convi_round_up(width, kernel->columns);
    const float *from = hard_fractions(padded + last_tap + trial.lanes - 1);
    float *to = output(CONV_F32, padded);
    if (!trial.is_reference) {
        USE(kernel->run)(&filter, from, width, to, &(convi_prefetch){0});
        return;
    }
    for (ptrdiff_t x = 0; x < padded; x++) {
        to[x] = 0;
        for (const convi_tap_group *g = groups; g < groups + filter.count; g++)
            for (int tap = 0; tap < g->length; tap++)
                to[x] += from[x + g->offset + tap * kernel->spacing] * g->weights[tap];
    }
}

/* The marker is NaN or 0 for floats, and 0 or 3 for integers. */
static convi_missing_rule any_rule(conv_type type)
{
    const bool is_integer = convi_is_integer(type), has_pivot = chance(50);
    convi_missing_rule rule = {draw(CONVI_MISSING_MEAN, CONVI_MISSING_MAXIMUM),
                               .min_weight = 1.0f / 64, .has_activation = chance(30),
                               .min = is_integer ? (float)!has_pivot : -INFINITY,
                               .max = (float)convi_traits(type).max};
    rule.activation = rule.has_activation ? any_activation() : convi_no_activation();
    rule.fill = rule.method == CONVI_MISSING_PROPAGATE ? NAN
                : rule.method == CONVI_MISSING_MAXIMUM ? -INFINITY
                                                       : 0;
    rule.marker = is_integer ? 3 * (float)has_pivot : has_pivot ? 0 : NAN;
    rule.centre = isnan(rule.marker) ? 0 : rule.marker;
    rule.radius = isnan(rule.marker) ? -1 : 0;
    rule.pivot = has_pivot && rule.method != CONVI_MISSING_ALPHA ? rule.marker : -INFINITY;
    rule.below = rule.pivot - (is_integer ? 1 : 0.25f);
    rule.above = rule.pivot + (is_integer ? 1 : 0.25f);
    return rule;
}

/* Rows with alpha hold whole pixels, or the alpha channel, or one colour. */
static convi_missing_row any_missing_row(const convi_missing_rule *rule, ptrdiff_t rows)
{
    convi_missing_row row = {.count = whole_vectors(any_count()), .pixel = 1};
    if (rule->method == CONVI_MISSING_ALPHA) {
        row.pixel = convi_min(1 << draw(0, 2), trial.lanes);
        row.alpha = row.pixel == 1 && chance(70) ? rows * row.count : 0;
    }
    return row;
}

static bool plain_split(const convi_missing_rule *rule, const convi_missing_row *row,
                        const convi_sample_row *in)
{
    bool found = false;
    for (ptrdiff_t x = 0; x < row->count; x++) {
        const bool is_staged = x < in->begin || x >= in->end;
        const ptrdiff_t last = x | (row->pixel - 1);
        convi_weighted total = {0, 0};
        for (ptrdiff_t r = 0; r < in->rows; r++) {
            const float *staged = in->staged + r * row->count;
            const char *own = in->samples + r * in->stride_bytes;
            const float sample = is_staged ? staged[x] : (float)get(in->type, own, x - in->begin);
            const float alpha = is_staged || row->alpha
                                    ? staged[row->alpha + last]
                                    : (float)get(in->type, own, last - in->begin);
            const bool has_alpha = rule->method == CONVI_MISSING_ALPHA;
            const convi_weighted part =
                has_alpha ? convi_alpha_split(sample, alpha, !row->alpha && x == last)
                          : convi_missing_split(rule, sample);
            found |= has_alpha ? !(alpha > 2 * rule->min_weight) : part.weight == 0;
            total.value += part.value / (float)in->rows;
            total.weight += part.weight / (float)in->rows;
        }
        row->values[x] = total.value;
        if (convi_missing_has_weights(rule->method))
            row->weights[x] = total.weight;
    }
    return found;
}

static void check_split(void)
{
    convi_sample_row in = {.type = any_sample_type()};
    const convi_missing_rule rule = any_rule(in.type);
    in.rows = convi_missing_has_weights(rule.method) ? 1 << draw(0, 2) : 1;
    convi_missing_row row = any_missing_row(&rule, in.rows);
    row.values = output(CONV_F32, row.count), row.weights = output(CONV_F32, row.count);
    in.begin = whole_vectors(draw(0, row.count / 3));
    in.end = whole_vectors(draw(in.begin, row.count));
    const ptrdiff_t stride = in.end - in.begin + draw(0, 3);
    in.stride_bytes = stride * (ptrdiff_t)conv_type_size(in.type);
    in.samples = samples(in.type, span(in.rows, stride, in.end - in.begin));
    in.staged = hard_fractions(row.alpha + in.rows * row.count);
    result((trial.is_reference ? plain_split : CALL(missing->split))(&rule, &row, &in));
}

static void check_has_transparent(void)
{
    const convi_missing_rule rule = {.method = CONVI_MISSING_ALPHA};
    convi_missing_row row = {.pixel = convi_min(1 << draw(0, 2), trial.lanes)};
    row.count = convi_round_up(any_count(), row.pixel);
    row.values = hard_fractions(whole_vectors(row.count));
    bool found = false;
    for (ptrdiff_t x = row.pixel - 1; x < row.count; x += row.pixel)
        found |= !(row.values[x] > -1);
    result(trial.is_reference ? found : CALL(missing->has_transparent)(&rule, &row, -1));
}

static void plain_merge(const convi_missing_rule *rule, const convi_missing_row *row,
                        const float *anchors, convi_missing_filter filter,
                        const convi_sample_row *out)
{
    for (ptrdiff_t x = 0; x < row->count; x++) {
        const ptrdiff_t a = row->alpha + (x | (row->pixel - 1));
        const convi_weighted own = {row->values[x], row->weights ? row->weights[x] : filter.sum};
        const convi_weighted alpha = {row->values[a], row->weights ? row->weights[a] : filter.sum};
        const bool has_anchor = !anchors || anchors[x] > 0;
        float merged = rule->marker;
        if (rule->method == CONVI_MISSING_ALPHA)
            merged = convi_alpha_merge(rule, own, alpha, x == a, filter);
        else if (has_anchor && row->weights && own.weight > rule->min_weight * filter.sum)
            merged = convi_missing_finish(rule, convi_missing_mean(own.value, own.weight, filter));
        else if (has_anchor && !row->weights && own.value != rule->fill)
            merged = convi_missing_finish(rule, own.value + filter.bias);
        if (x < out->end)
            put(out->type, out->samples, x, merged);
        else
            out->staged[x] = merged;
    }
}

/* Every divisor is a power of two, so the results are exact. */
static void check_merge(void)
{
    convi_sample_row out = {.type = any_sample_type()};
    const convi_missing_rule rule = any_rule(out.type);
    const bool has_alpha = rule.method == CONVI_MISSING_ALPHA;
    convi_missing_row row = any_missing_row(&rule, 1);
    const ptrdiff_t count = row.alpha + row.count;
    row.values = has_alpha ? fractions(count) : hard_fractions(count);
    if (has_alpha ? chance(50) : rule.method == CONVI_MISSING_MEAN)
        row.weights = output(CONV_F32, count);
    float *anchors = !has_alpha && chance(50) ? output(CONV_F32, count) : NULL;
    for (ptrdiff_t x = 0; x < count; x++) {
        row.values[x] *= convi_is_integer(out.type) ? 256 : 1;
        if (has_alpha && x >= row.alpha && x % row.pixel == row.pixel - 1)
            row.values[x] = row.weights && chance(20) ? 0 : 1 / (float)(1 << draw(0, 3));
        if (row.weights)
            row.weights[x] = !has_alpha && chance(20) ? 0 : 1 / (float)(1 << draw(0, 3));
        if (anchors)
            anchors[x] = chance(20) ? rule.fill : 1;
    }
    out.end = whole_vectors(draw(row.count / 2, row.count));
    out.streams = out.type == CONV_F32 && chance(30);
    out.samples = (out.streams ? aligned_output : output)(out.type, out.end);
    out.staged = output(CONV_F32, row.count);
    const convi_missing_filter filter = {chance(50) ? 1 : 2, fraction()};
    (trial.is_reference ? plain_merge : CALL(missing->merge))(&rule, &row, anchors, filter, &out);
}

TEST(kernels_filter)
{
    if (!trials_begin())
        return;
    RUN(check_line_conversions);
    RUN(check_line_arithmetic);
    CHECK_CALLED(*trial.tested->line);
    FOR_EACH_KERNEL (direct, run) {
        RUN(check_direct);
        CHECK_CALLED(trial.tested->direct[trial.row].run);
        CHECK_CALLED(trial.tested->direct[trial.row].run_compensated);
    }
    FOR_EACH_KERNEL (row, run) {
        RUN(check_row);
        CHECK_CALLED(trial.tested->row[trial.row].run);
    }
    run_trials("check_split", check_split, 4 * TRIALS);
    run_trials("check_merge", check_merge, 4 * TRIALS);
    RUN(check_has_transparent);
    CHECK_CALLED(*trial.tested->missing);
    CHECK_CALLED(trial.tested->fence);
}
