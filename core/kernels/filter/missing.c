/* The vector forms of backend/missing_rule.h, specialized by method and sample type. */
#include "kernels/isa.h"

enum { GROUP = 4 };        /* Four vectors of reals make one of bytes. */
enum { OFFSET_MEAN = -1 }; /* The method of a mean whose rows have an offset. */

/* Copies of the arguments, so that the compiler keeps them in registers across stores. */
typedef struct row_state {
    vec_order alpha_order; /* Gives each lane its pixel's alpha. */
    vec is_alpha;          /* 1 in the lanes of the alpha channel, and 0 in the others. */
    convi_missing_row row;
    convi_missing_rule rule;
    const real *anchors;
    convi_missing_filter filter;
} row_state;

INLINE row_state begin_row(const convi_missing_rule *rule, const convi_missing_row *row)
{
    const int32_t last = (int32_t)row->pixel - 1; /* A divisor of the lanes is a power of two. */
    const int32_t alpha_lane = row->alpha == 0 ? last : -1;
    int32_t order[LANES];
    real is_alpha[LANES];
    for (int32_t i = 0; i < LANES; i++) {
        order[i] = i | last;
        is_alpha[i] = (i & last) == alpha_lane ? 1 : 0;
    }
    row_state s;
    s.alpha_order = vec_load_order(order);
    s.is_alpha = vec_load(is_alpha);
    s.row = *row;
    s.rule = *rule;
    return s;
}

INLINE bool any_nonzero(vec a)
{
    real lanes[LANES];
    int any = 0;
    vec_store(lanes, a);
    for (int i = 0; i < LANES; i++)
        any |= lanes[i] != 0;
    return any;
}

INLINE vec if_positive(vec a, vec yes, vec no)
{
    return vec_if_less(vec_set(0), a, yes, no);
}

/* `is_missing` is 1 where a sample was missing or transparent, and else 0. */
typedef struct split_parts {
    vec value, weight, is_missing;
} split_parts;

/* `staged` is the place of these samples in the staged row. */
INLINE split_parts split_vector(const row_state *s, int method, vec sample, const real *staged,
                                vec is_missing)
{
    const vec zero = vec_set(0), one = vec_set(1), radius = vec_set(s->rule.radius);
    if (method == CONVI_MISSING_ALPHA) {
        const vec alpha =
            vec_permute(s->row.alpha ? vec_load(staged + s->row.alpha) : sample, s->alpha_order);
        const vec colour = if_positive(s->is_alpha, one, sample);
        return (split_parts){if_positive(alpha, vec_mul(colour, alpha), zero), colour,
                             vec_if_less(vec_set(2 * s->rule.min_weight), alpha, is_missing, one)};
    }
    const vec distance = vec_abs(vec_sub(sample, vec_set(s->rule.centre)));
    const vec fill = method == CONVI_MISSING_PROPAGATE ? vec_set(s->rule.fill) : zero;
    sample = method == OFFSET_MEAN ? vec_add(sample, vec_set(s->row.offset)) : sample;
    return (split_parts){vec_if_less(radius, distance, sample, fill),
                         vec_if_less(radius, distance, one, zero),
                         vec_if_less(radius, distance, is_missing, one)};
}

/* Splits the part of the input from `begin` to before `end`, and updates `*found`. */
INLINE void split_run(conv_type type, const row_state *s, int method, bool bins,
                      convi_sample_row in, vec *found)
{
    const vec zero = vec_set(0), scale = vec_set(1 / (real)in.rows);
    for (ptrdiff_t x = in.begin; x < in.end;
         x += LANES, in.samples += LANES * conv_type_size(type)) {
        split_parts total = {zero, zero, zero};
        for (ptrdiff_t r = 0; r < (bins ? in.rows : 1); r++) {
            const char *from = in.samples + r * in.stride_bytes;
            prefetch_far((uintptr_t)from +
                         (bins ? in.rows * in.stride_bytes : CONVI_MISSING_PREFETCH_BYTES));
            const split_parts parts =
                split_vector(s, method, load_samples(type, from), in.staged + r * s->row.count + x,
                             total.is_missing);
            total =
                !bins ? parts
                      : (split_parts){vec_fma(parts.value, scale, total.value),
                                      vec_fma(parts.weight, scale, total.weight), parts.is_missing};
        }
        vec_store(s->row.values + x, total.value);
        if (convi_missing_has_weights(method))
            vec_store(s->row.weights + x, total.weight);
        *found = vec_larger(*found, total.is_missing);
    }
}

INLINE bool split_as(int method, bool bins, const row_state *s, convi_sample_row in)
{
    const ptrdiff_t stride_bytes = s->row.count * (ptrdiff_t)sizeof(real);
    const convi_sample_row head = {in.staged, REAL_TYPE, (char *)in.staged, 0,
                                   in.begin,  in.rows,   stride_bytes};
    const convi_sample_row tail = {in.staged,   REAL_TYPE,    (char *)(in.staged + in.end),
                                   in.end,      s->row.count, in.rows,
                                   stride_bytes};
    vec found = vec_set(0);
    DISPATCH_TYPE(in.type, split_run, s, method, bins, in, &found);
    split_run(REAL_TYPE, s, method, bins, head, &found);
    split_run(REAL_TYPE, s, method, bins, tail, &found);
    return any_nonzero(found);
}

static bool split(const convi_missing_rule *rule, const convi_missing_row *row,
                  const convi_sample_row *input)
{
    const row_state s = begin_row(rule, row);
    if (rule->method == CONVI_MISSING_ALPHA)
        return input->rows > 1 ? split_as(CONVI_MISSING_ALPHA, true, &s, *input)
                               : split_as(CONVI_MISSING_ALPHA, false, &s, *input);
    if (!REAL_IS_F64 && row->offset != 0)
        return input->rows > 1 ? split_as(OFFSET_MEAN, true, &s, *input)
                               : split_as(OFFSET_MEAN, false, &s, *input);
    if (rule->method == CONVI_MISSING_MEAN)
        return input->rows > 1 ? split_as(CONVI_MISSING_MEAN, true, &s, *input)
                               : split_as(CONVI_MISSING_MEAN, false, &s, *input);
    return split_as(CONVI_MISSING_PROPAGATE, false, &s, *input);
}

static bool has_transparent(const convi_missing_rule *rule, const convi_missing_row *row,
                            real threshold)
{
    const row_state s = begin_row(rule, row);
    vec found = vec_set(0);
    ptrdiff_t x = 0;
    for (; x + LANES <= row->count; x += LANES)
        found = vec_if_less(vec_set(threshold), vec_load(row->values + x), found, s.is_alpha);
    for (x += row->pixel - 1; x < row->count; x += row->pixel)
        if (!(row->values[x] > threshold))
            return true;
    return any_nonzero(found);
}

/* As convi_missing_mean(). For an integer type, the rule's range takes care of an overflow. */
INLINE vec mean_of(conv_type type, vec total, vec weight, convi_missing_filter filter)
{
    const vec gain = vec_div(vec_set(filter.sum), weight), bias = vec_set(filter.bias);
    if (convi_is_integer(type))
        return vec_fma(total, gain, bias);
    const vec limit = vec_larger(vec_abs(total), vec_set(REAL_MAX));
    return vec_add(vec_clamp(vec_mul(total, gain), vec_sub(vec_set(0), limit), limit), bias);
}

INLINE vec activate_within_range(const convi_missing_rule *rule, vec value)
{
    if (rule->has_activation)
        value = vec_activate(rule->activation, value);
    return vec_clamp(value, vec_set(rule->min), vec_set(rule->max));
}

/* An output is missing if `support` is not above `threshold`, or if it is NaN. */
INLINE vec finish(const convi_missing_rule *rule, conv_type type, vec value, vec threshold,
                  vec support)
{
    const vec below = vec_set(rule->below), above = vec_set(rule->above);
    value = activate_within_range(rule, value);
    /* An integer's range is finite, so one multiply-add can pass a NaN on to `support`. */
    support = convi_is_integer(type) ? vec_fma(value, vec_set(0), support)
                                     : vec_if_less(vec_set(-1), vec_abs(value), support, threshold);
    if (rule->pivot > -INFINITY)
        value = vec_if_less(value, vec_set(rule->pivot), vec_if_less(value, below, value, below),
                            vec_larger(value, above));
    return vec_if_less(threshold, support, value, vec_set(rule->marker));
}

INLINE vec merge_alpha(const row_state *s, conv_type type, ptrdiff_t x)
{
    const convi_missing_row *row = &s->row;
    const vec value = vec_load(row->values + x);
    const vec alpha = vec_permute(vec_load(row->values + row->alpha + x), s->alpha_order);
    vec total = value, weight = if_positive(s->is_alpha, vec_set(s->filter.sum), alpha);
    if (row->weights) {
        const vec visible = vec_set(s->rule.min_weight * s->filter.sum);
        const vec count = vec_permute(vec_load(row->weights + row->alpha + x), s->alpha_order);
        const vec plain = if_positive(s->is_alpha, value, vec_load(row->weights + x));
        total = vec_if_less(visible, alpha, value, plain);
        weight = vec_if_less(visible, alpha, if_positive(s->is_alpha, count, alpha), count);
    }
    return activate_within_range(&s->rule, mean_of(type, total, weight, s->filter));
}

INLINE vec merge_vector(const row_state *s, int method, conv_type type, ptrdiff_t x)
{
    if (method == CONVI_MISSING_ALPHA)
        return merge_alpha(s, type, x);
    const vec value = vec_load(s->row.values + x);
    if (method != CONVI_MISSING_PROPAGATE) {
        const vec rounder = vec_set(0x1p23f), unit = vec_set(1.0f / CONVI_MISSING_COUNT_UNIT);
        const vec weight = method == OFFSET_MEAN ? vec_sub(vec_fma(value, unit, rounder), rounder)
                                                 : vec_load(s->row.weights + x);
        return finish(&s->rule, type, mean_of(type, value, weight, s->filter),
                      vec_set(s->rule.min_weight * s->filter.sum),
                      s->anchors ? vec_mul(weight, vec_load(s->anchors + x)) : weight);
    }
    const vec lowest = vec_set(-INFINITY);
    vec support = s->anchors ? vec_load(s->anchors + x) : vec_set(0);
    if (s->rule.method == CONVI_MISSING_MAXIMUM)
        support = vec_if_less(lowest, value, support, lowest);
    return finish(&s->rule, type, vec_add(value, vec_set(s->filter.bias)), lowest, support);
}

INLINE void merge_run(conv_type type, const row_state *s, int method, convi_sample_row out)
{
    const ptrdiff_t bytes = (ptrdiff_t)conv_type_size(type);
    ptrdiff_t x = out.begin;
    for (; convi_is_integer(type) && x + GROUP * LANES <= out.end; x += GROUP * LANES) {
        vec outputs[GROUP];
        UNROLLED_FOR (int i = 0; i < GROUP; i++)
            outputs[i] = merge_vector(s, method, type, x + i * LANES);
        prefetch_far(out.prefetched + x * bytes);
        store_vectors(type, out.samples + x * bytes, outputs, GROUP);
    }
    for (; x < out.end; x += LANES) {
        const vec output = merge_vector(s, method, type, x);
        prefetch_far(out.prefetched + x * bytes);
        if (type == REAL_TYPE && out.streams)
            vec_stream((real *)out.samples + x, output);
        else
            store_vectors(type, out.samples + x * bytes, &output, 1);
    }
}

INLINE void merge_as(int method, const row_state *s, convi_sample_row out)
{
    DISPATCH_TYPE(out.type, merge_run, s, method, out);
    merge_run(REAL_TYPE, s, method,
              (convi_sample_row){.samples = (char *)out.staged,
                                 out.end,
                                 s->row.count,
                                 .prefetched = (uintptr_t)out.staged});
}

static void merge(const convi_missing_rule *rule, const convi_missing_row *row, const real *anchors,
                  convi_missing_filter filter, const convi_sample_row *output)
{
    row_state s = begin_row(rule, row);
    s.anchors = anchors;
    s.filter = filter;
    if (rule->method == CONVI_MISSING_ALPHA)
        merge_as(CONVI_MISSING_ALPHA, &s, *output);
    else if (row->weights && !REAL_IS_F64 && row->offset != 0)
        merge_as(OFFSET_MEAN, &s, *output);
    else if (row->weights)
        merge_as(CONVI_MISSING_MEAN, &s, *output);
    else
        merge_as(CONVI_MISSING_PROPAGATE, &s, *output);
}

const convi_missing_kernels ISA_NAME(missing) = {split, has_transparent, merge};
