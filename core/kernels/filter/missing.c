/* The vector forms of backend/missing_rule.h. */
#include "kernels/isa.h"

enum { GROUP = 4 }; /* Four vectors make one of bytes. */
enum { PREFETCH_BYTES = 2048 };

/* Finds each lane's alpha within a vector of the alpha channel's row. */
typedef struct alpha_lanes {
    vec_order order;
    vec is_alpha; /* 1 or 0. */
} alpha_lanes;

INLINE alpha_lanes find_alpha_lanes(const convi_missing_row *row)
{
    const int32_t last = (int32_t)row->pixel - 1; /* A divisor of the lanes is a power of two. */
    int32_t order[LANES];
    float is_alpha[LANES];
    for (int32_t i = 0; i < LANES; i++) {
        order[i] = i | last;
        is_alpha[i] = (float)(row->alpha == 0 && order[i] == i);
    }
    return (alpha_lanes){vec_load_order(order), vec_load(is_alpha)};
}

INLINE vec if_positive(vec a, vec yes, vec no)
{
    return vec_if_less(vec_set(0), a, yes, no);
}

/* The rule and the row are copies, so that the compiler keeps them in registers. */
typedef struct row_state {
    alpha_lanes lanes;
    convi_missing_row row;
    const float *anchors;
    convi_missing_rule rule;
    convi_missing_filter filter;
} row_state;

INLINE row_state begin_row(const convi_missing_rule *rule, const convi_missing_row *row, int method)
{
    row_state s;
    s.rule = *rule;
    s.row = *row;
    if (method == CONVI_MISSING_ALPHA)
        s.lanes = find_alpha_lanes(row);
    return s;
}

/* Sets the lanes of `found` to 1 where it meets a missing sample. */
INLINE vec split_run(const row_state *s, int method, conv_type type, const char *from,
                     ptrdiff_t begin, ptrdiff_t end, vec found)
{
    const ptrdiff_t bytes = (ptrdiff_t)conv_type_size(type);
    const vec zero = vec_set(0), one = vec_set(1), radius = vec_set(s->rule.radius);
    for (ptrdiff_t x = begin; x < end; x += LANES, from += LANES * bytes) {
        const vec sample = load_samples(type, from);
        prefetch_far((uintptr_t)from + PREFETCH_BYTES);
        if (method == CONVI_MISSING_ALPHA) {
            const vec alpha = vec_permute(
                s->row.alpha ? vec_load(s->row.values + s->row.alpha + x) : sample, s->lanes.order);
            const vec colour = if_positive(s->lanes.is_alpha, one, sample);
            vec_store(s->row.values + x, if_positive(alpha, vec_mul(colour, alpha), zero));
            vec_store(s->row.weights + x, colour);
            found = vec_if_less(vec_set(2 * s->rule.min_weight), alpha, found, one);
        } else {
            const vec distance = vec_abs(vec_sub(sample, vec_set(s->rule.centre)));
            vec_store(s->row.values + x,
                      vec_if_less(radius, distance, sample, vec_set(s->rule.fill)));
            if (method == CONVI_MISSING_MEAN)
                vec_store(s->row.weights + x, vec_if_less(radius, distance, one, zero));
            found = vec_if_less(radius, distance, found, one);
        }
    }
    return found;
}

INLINE bool split_as(int method, const convi_missing_rule *rule, const convi_missing_row *row,
                     const convi_packed_run *in)
{
    const row_state s = begin_row(rule, row, method);
    vec found = split_run(&s, method, CONV_F32, (char *)row->values, 0, in->begin, vec_set(0));
    if (in->type == CONV_F32)
        found = split_run(&s, method, CONV_F32, in->samples, in->begin, in->end, found);
    else if (in->type == CONV_U8)
        found = split_run(&s, method, CONV_U8, in->samples, in->begin, in->end, found);
    else
        found = split_run(&s, method, CONV_U16, in->samples, in->begin, in->end, found);
    found = split_run(&s, method, CONV_F32, (char *)(row->values + in->end), in->end, row->count,
                      found);
    return sum_of_lanes(found) > 0;
}

static bool split(const convi_missing_rule *rule, const convi_missing_row *row,
                  const convi_packed_run *input)
{
    if (rule->method == CONVI_MISSING_ALPHA)
        return split_as(CONVI_MISSING_ALPHA, rule, row, input);
    return rule->method == CONVI_MISSING_MEAN ? split_as(CONVI_MISSING_MEAN, rule, row, input)
                                              : split_as(CONVI_MISSING_PROPAGATE, rule, row, input);
}

/* For an integer type, the rule's clamp takes care of an overflow. */
INLINE vec mean_of(conv_type type, vec total, vec weight, convi_missing_filter filter)
{
    const vec sum = vec_set(filter.sum), bias = vec_set(filter.bias), mean = vec_div(total, weight);
    if (type != CONV_F32)
        return vec_add(vec_mul(mean, sum), bias);
    const vec high = vec_larger(vec_abs(total), vec_set(FLT_MAX)), low = vec_sub(vec_set(0), high);
    return vec_add(vec_clamp(vec_mul(vec_clamp(mean, low, high), sum), low, high), bias);
}

/* An output is missing if `support` is not above `threshold`, or if it is NaN. */
INLINE vec finish(const convi_missing_rule *rule, vec value, vec threshold, vec support)
{
    const vec below = vec_set(rule->below), above = vec_set(rule->above);
    support = vec_if_less(vec_set(-1), vec_abs(value), support, threshold);
    value = vec_clamp(value, vec_set(rule->low), vec_set(rule->high));
    if (rule->pivot > -INFINITY)
        value = vec_if_less(value, vec_set(rule->pivot), vec_if_less(value, below, value, below),
                            vec_larger(value, above));
    return vec_if_less(threshold, support, value, vec_set(rule->marker));
}

INLINE vec merge_alpha(const row_state *s, conv_type type, ptrdiff_t x)
{
    const convi_missing_row *row = &s->row;
    const vec value = vec_load(row->values + x);
    const vec alpha = vec_permute(vec_load(row->values + row->alpha + x), s->lanes.order);
    vec total = value, weight = if_positive(s->lanes.is_alpha, vec_set(s->filter.sum), alpha);
    if (row->weights) {
        const vec visible = vec_set(s->rule.min_weight * s->filter.sum);
        const vec count = vec_permute(vec_load(row->weights + row->alpha + x), s->lanes.order);
        const vec plain = if_positive(s->lanes.is_alpha, value, vec_load(row->weights + x));
        total = vec_if_less(visible, alpha, value, plain);
        weight = vec_if_less(visible, alpha, if_positive(s->lanes.is_alpha, count, alpha), count);
    }
    return vec_clamp(mean_of(type, total, weight, s->filter), vec_set(s->rule.low),
                     vec_set(s->rule.high));
}

INLINE vec merge_vector(const row_state *s, int method, conv_type type, ptrdiff_t x)
{
    if (method == CONVI_MISSING_ALPHA)
        return merge_alpha(s, type, x);
    const vec value = vec_load(s->row.values + x);
    if (method == CONVI_MISSING_MEAN) {
        const vec weight = vec_load(s->row.weights + x);
        return finish(&s->rule, mean_of(type, value, weight, s->filter),
                      vec_set(s->rule.min_weight * s->filter.sum),
                      s->anchors ? vec_mul(weight, vec_load(s->anchors + x)) : weight);
    }
    const vec lowest = vec_set(-INFINITY);
    vec support = s->anchors ? vec_load(s->anchors + x) : vec_set(0);
    if (s->rule.method == CONVI_MISSING_MAXIMUM)
        support = vec_if_less(lowest, value, support, lowest);
    return finish(&s->rule, vec_add(value, vec_set(s->filter.bias)), lowest, support);
}

INLINE void merge_run(const row_state *s, int method, conv_type type, char *to, ptrdiff_t x,
                      ptrdiff_t end)
{
    const ptrdiff_t bytes = (ptrdiff_t)conv_type_size(type);
    for (; type != CONV_F32 && x + GROUP * LANES <= end; x += GROUP * LANES) {
        vec outputs[GROUP];
        UNROLLED_FOR (int i = 0; i < GROUP; i++)
            outputs[i] = merge_vector(s, method, type, x + i * LANES);
        store_vectors(type, to + x * bytes, outputs, GROUP);
    }
    for (; x < end; x += LANES) {
        const vec output = merge_vector(s, method, type, x);
        prefetch_far((uintptr_t)(to + x * bytes) + PREFETCH_BYTES);
        store_vectors(type, to + x * bytes, &output, 1);
    }
}

INLINE void merge_as(int method, const convi_missing_rule *rule, const convi_missing_row *row,
                     const float *anchors, convi_missing_filter filter, convi_packed_run out)
{
    row_state s = begin_row(rule, row, method);
    s.anchors = anchors;
    s.filter = filter;
    if (out.type == CONV_F32)
        merge_run(&s, method, CONV_F32, out.samples, 0, out.end);
    else if (out.type == CONV_U8)
        merge_run(&s, method, CONV_U8, out.samples, 0, out.end);
    else
        merge_run(&s, method, CONV_U16, out.samples, 0, out.end);
    merge_run(&s, method, CONV_F32, (char *)s.row.values, out.end, s.row.count);
}

static void merge(const convi_missing_rule *rule, const convi_missing_row *row,
                  const float *anchors, convi_missing_filter filter, const convi_packed_run *output)
{
    if (rule->method == CONVI_MISSING_ALPHA)
        merge_as(CONVI_MISSING_ALPHA, rule, row, anchors, filter, *output);
    else if (row->weights)
        merge_as(CONVI_MISSING_MEAN, rule, row, anchors, filter, *output);
    else
        merge_as(CONVI_MISSING_PROPAGATE, rule, row, anchors, filter, *output);
}

const convi_missing_kernels ISA_NAME(missing) = {split, merge};
