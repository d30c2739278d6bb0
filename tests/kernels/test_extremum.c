/* Checks the microkernels of the minimum and the maximum. */
#include "trial.h"

ASSERT_MEMBERS(convi_extremum_kernels, 4, 0);

static const conv_type TYPES[CONVI_EXTREMUM_SIZES] = {CONV_U8, CONV_U16, CONV_F32, CONV_F64};
enum { MAX_ROWS = 24, WIDEST_VECTOR = 64 };

static conv_type key_type(void)
{
    return TYPES[trial.row];
}

static ptrdiff_t key_bytes(void)
{
    return (ptrdiff_t)conv_type_size(key_type());
}

/* Keys are compared as bytes, since their bits may be any NaN's. */
static char *any_keys(ptrdiff_t bytes)
{
    char *keys = aligned_output(CONV_U8, bytes);
    for (ptrdiff_t i = 0; i < bytes; i++)
        keys[i] = (char)draw(0, UINT8_MAX);
    return keys;
}

static convi_extremum_coding any_coding(bool may_skip)
{
    convi_extremum_coding c = {.is_minimum = chance(50)};
    c.is_signed = key_type() != CONV_U8 && chance(50);
    c.skips_missing = may_skip && chance(30);
    put(key_type(), &c.marker, 0, draw(0, 3));
    put(key_type(), &c.substitute, 0, 4);
    return c;
}

/* Pairs of hard floats are doubles of any size, and NaN too. */
static const char *any_samples(ptrdiff_t bytes)
{
    const conv_type type = convi_is_integer(key_type()) ? key_type() : CONV_F32;
    return samples(type, bytes / (ptrdiff_t)conv_type_size(type));
}

static void point_at_samples(const char **rows, ptrdiff_t count, ptrdiff_t bytes)
{
    const char *first = any_samples(count * bytes);
    for (ptrdiff_t i = 0; i < count; i++)
        rows[i] = first + i * bytes;
}

static void check_vertical(void)
{
    const convi_extremum_coding coding = any_coding(true);
    const char *rows[MAX_ROWS];
    convi_extremum_vertical v = {.coding = &coding, .has_keys = chance(20), .rows = rows};
    v.taps = draw(1, 9);
    v.count = draw(1, MAX_ROWS + 1 - v.taps);
    v.bytes = key_bytes() * (chance(10) ? 2400 / key_bytes() : draw(1, 600 / key_bytes()));
    v.line_bytes = v.bytes + WIDEST_VECTOR;
    point_at_samples(rows, v.count + v.taps - 1, v.bytes);
    v.lines = output(CONV_U8, v.count * v.line_bytes);
    CALL(extremum[trial.row]->vertical)(&v);
}

static void check_combine(void)
{
    const ptrdiff_t bytes = (ptrdiff_t)draw(1, 4) * CONVI_EXTREMUM_GROUP_BYTES, count = draw(1, 9);
    ptrdiff_t terms[9];
    for (ptrdiff_t t = 0; t < count; t++)
        terms[t] = t == 0 && chance(30) ? 0 : bytes + key_bytes() * draw(0, 40);
    CALL(extremum[trial.row]->combine)
    (any_keys(2 * bytes + 40 * key_bytes()), terms, count, 0, bytes);
}

static convi_extremum_emit any_emit(const convi_extremum_coding *coding, ptrdiff_t *terms,
                                    int max_terms, ptrdiff_t bytes)
{
    convi_extremum_emit e = {.coding = coding, .terms = terms, .streams = chance(30)};
    e.term_count = draw(1, max_terms);
    for (ptrdiff_t t = 0; t < e.term_count; t++)
        terms[t] = t * key_bytes();
    e.count = draw(1, 7);
    e.bytes = bytes;
    e.line_bytes = e.bytes + 2 * WIDEST_VECTOR;
    e.out_stride_bytes = e.bytes + key_bytes() * draw(0, 3);
    e.out = output(key_type(), span(e.count, e.out_stride_bytes, e.bytes) / key_bytes());
    return e;
}

static void check_emit(void)
{
    const convi_extremum_coding coding = any_coding(true);
    ptrdiff_t terms[CONVI_MAX_EMITTED_TERMS];
    const ptrdiff_t bytes = key_bytes() * draw(1, 900 / key_bytes());
    convi_extremum_emit e = any_emit(&coding, terms, CONVI_MAX_EMITTED_TERMS, bytes);
    convi_byte_rows *optional[] = {&e.anchor, &e.residual};
    e.keys = any_keys(e.count * e.line_bytes);
    for (int i = 0; i < COUNT_OF(optional); i++)
        if (chance(30))
            *optional[i] = (convi_byte_rows){any_samples(e.count * e.bytes), e.bytes};
    CALL(extremum[trial.row]->emit)(&e);
    trial.active->fence();
}

/* Computes each column's level on its own, in lines that hold the margins. */
static void emit_columns(convi_extremum_vertical v, const convi_extremum_levels *l,
                         convi_extremum_emit e, char *lines)
{
    ptrdiff_t terms[CONVI_PIPELINED_TAPS];
    const ptrdiff_t column_bytes = e.count * e.line_bytes;
    for (ptrdiff_t i = 0; i < e.term_count * column_bytes; i++)
        lines[i] = l->margin.bytes[i % key_bytes()];
    for (ptrdiff_t t = 0; t < e.term_count; t++) {
        const ptrdiff_t level = e.terms[t] / CONVI_PIPELINED_LEVEL_BYTES;
        const ptrdiff_t dropped = level == l->radius ? v.taps / 2 : level;
        convi_extremum_vertical column = v;
        column.rows += dropped;
        column.taps -= 2 * dropped;
        column.lines = lines + t * column_bytes + l->before_bytes;
        column.line_bytes = e.line_bytes;
        trial.active->extremum[trial.row]->vertical(&column);
        terms[t] = t * column_bytes + e.terms[t] % CONVI_PIPELINED_LEVEL_BYTES;
    }
    e.keys = lines;
    e.terms = terms;
    trial.active->extremum[trial.row]->emit(&e);
}

static void check_pipeline(void)
{
    const convi_extremum_coding coding = any_coding(false);
    ptrdiff_t terms[CONVI_PIPELINED_TAPS];
    const char *rows[MAX_ROWS];
    convi_extremum_levels l = {.radius = draw(1, CONVI_PIPELINED_TAPS / 2)};
    const ptrdiff_t bytes =
        WIDEST_VECTOR + key_bytes() * draw(0, chance(50) ? 80 : 3400 / key_bytes());
    convi_extremum_emit e = any_emit(&coding, terms, 2 * l.radius + 1, bytes);
    convi_extremum_vertical v = {.coding = &coding, .rows = rows, .count = e.count};
    v.taps = draw(1, 2 * l.radius + 1);
    const int span = draw(0, chance(70) ? 6 : CONVI_PIPELINED_SPAN_BYTES / key_bytes());
    const int before = draw(0, span);
    l.span_bytes = key_bytes() * span;
    l.before_bytes = key_bytes() * before;
    v.bytes = e.bytes + key_bytes() * draw(0, span - before);
    for (size_t i = 0; i < sizeof l.margin; i++)
        l.margin.bytes[i] =
            i < (size_t)key_bytes() ? (char)draw(0, UINT8_MAX) : l.margin.bytes[i - key_bytes()];
    for (ptrdiff_t t = 0; t < e.term_count; t++) {
        const ptrdiff_t dropped = draw(0, (int)(v.taps - 1) / 2);
        const ptrdiff_t level = 2 * dropped + 1 == v.taps ? l.radius : dropped;
        l.used |= 1U << level;
        terms[t] = level * CONVI_PIPELINED_LEVEL_BYTES + key_bytes() * draw(0, span);
    }
    if (chance(30))
        e.residual = (convi_byte_rows){any_samples(e.count * e.bytes), e.bytes};
    e.line_bytes += l.span_bytes;
    point_at_samples(rows, v.count + v.taps - 1, v.bytes);
    v.lines = scratch(CONV_U8, (ptrdiff_t)(l.radius + 2) * CONVI_PIPELINED_LEVEL_BYTES);
    char *columns = scratch(CONV_U8, e.term_count * e.count * e.line_bytes);
    if (trial.is_reference)
        emit_columns(v, &l, e, columns);
    else
        USE(trial.tested->extremum[trial.row]->pipeline)(&v, &l, &e);
    trial.active->fence();
}

TEST(kernels_extremum)
{
    if (!trials_begin())
        return;
    for (trial.row = 0; trial.row < CONVI_EXTREMUM_SIZES; trial.row++) {
        RUN(check_vertical);
        RUN(check_combine);
        RUN(check_emit);
        if (trial.tested->extremum[trial.row]->pipeline)
            RUN(check_pipeline);
        CHECK_CALLED(*trial.tested->extremum[trial.row]);
    }
}
