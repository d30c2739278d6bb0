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
    return conv_type_size(key_type());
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
    return samples(type, bytes / conv_type_size(type));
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
                                    int max_terms, ptrdiff_t min_bytes)
{
    convi_extremum_emit e = {.coding = coding, .terms = terms, .streams = chance(30)};
    e.term_count = draw(1, max_terms);
    for (ptrdiff_t t = 0; t < e.term_count; t++)
        terms[t] = t * key_bytes();
    e.count = draw(2, 7);
    e.bytes = min_bytes + key_bytes() * draw(1, 900 / key_bytes());
    e.line_bytes = e.bytes + 2 * WIDEST_VECTOR;
    e.out_stride_bytes = e.bytes + key_bytes() * draw(0, 3);
    e.out = output(key_type(), span(e.count, e.out_stride_bytes, e.bytes) / key_bytes());
    return e;
}

static void check_emit(void)
{
    const convi_extremum_coding coding = any_coding(true);
    ptrdiff_t terms[CONVI_MAX_EMITTED_TERMS];
    convi_extremum_emit e = any_emit(&coding, terms, CONVI_MAX_EMITTED_TERMS, 0);
    convi_byte_rows *optional[] = {&e.anchor, &e.residual};
    e.keys = any_keys(e.count * e.line_bytes);
    for (int i = 0; i < COUNT_OF(optional); i++)
        if (chance(30))
            *optional[i] = (convi_byte_rows){any_samples(e.count * e.bytes), e.bytes};
    CALL(extremum[trial.row]->emit)(&e);
    trial.active->fence();
}

static void check_pipeline(void)
{
    const convi_extremum_coding coding = any_coding(false);
    ptrdiff_t terms[CONVI_PIPELINED_TAPS];
    const char *rows[MAX_ROWS];
    convi_extremum_emit e = any_emit(&coding, terms, CONVI_PIPELINED_TAPS, WIDEST_VECTOR);
    convi_extremum_vertical v = {&coding, false,
                                 rows,    draw(2, CONVI_PIPELINED_TAPS),
                                 e.count, e.bytes + terms[e.term_count - 1],
                                 NULL,    e.line_bytes};
    point_at_samples(rows, v.count + v.taps - 1, v.bytes);
    e.keys = v.lines = scratch(CONV_U8, (e.count + CONVI_PIPELINED_LINES) * e.line_bytes);
    if (trial.is_reference) {
        trial.active->extremum[trial.row]->vertical(&v);
        trial.active->extremum[trial.row]->emit(&e);
    } else {
        USE(trial.tested->extremum[trial.row]->pipeline)(&v, &e);
    }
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
