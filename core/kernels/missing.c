/* The vector forms of plan/missing_rule.h. */
#include "kernels/isa.h"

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

static bool split_alpha(const convi_missing_rule *rule, convi_missing_row row)
{
    const alpha_lanes lanes = find_alpha_lanes(&row);
    const vec zero = vec_set(0), one = vec_set(1), visible = vec_set(2 * rule->min_weight);
    vec found = zero;
    for (ptrdiff_t x = 0; x < row.count; x += LANES) {
        const vec alpha = vec_permute(vec_load(row.values + row.alpha + x), lanes.order);
        const vec colour = if_positive(lanes.is_alpha, one, vec_load(row.values + x));
        vec_store(row.values + x, if_positive(alpha, vec_mul(colour, alpha), zero));
        vec_store(row.weights + x, colour);
        found = vec_if_less(visible, alpha, found, one);
    }
    return sum_of_lanes(found) > 0;
}

INLINE bool split_samples(const convi_missing_rule *rule, convi_missing_row row, bool has_weights)
{
    const vec centre = vec_set(rule->centre), radius = vec_set(rule->radius);
    const vec fill = vec_set(rule->fill), zero = vec_set(0), one = vec_set(1);
    vec found = zero;
    for (ptrdiff_t x = 0; x < row.count; x += LANES) {
        const vec sample = vec_load(row.values + x), distance = vec_abs(vec_sub(sample, centre));
        vec_store(row.values + x, vec_if_less(radius, distance, sample, fill));
        if (has_weights)
            vec_store(row.weights + x, vec_if_less(radius, distance, one, zero));
        found = vec_if_less(radius, distance, found, one);
    }
    return sum_of_lanes(found) > 0;
}

static bool split(const convi_missing_rule *rule, const convi_missing_row *row)
{
    if (rule->method == CONVI_MISSING_ALPHA)
        return split_alpha(rule, *row);
    return rule->method == CONVI_MISSING_MEAN ? split_samples(rule, *row, true)
                                              : split_samples(rule, *row, false);
}

INLINE vec mean_of(vec total, vec weight, convi_missing_filter filter)
{
    const vec limit = vec_larger(vec_abs(total), vec_set(FLT_MAX));
    const vec mean = vec_mul(vec_div(total, weight), vec_set(filter.sum));
    return vec_add(vec_clamp(mean, vec_sub(vec_set(0), limit), limit), vec_set(filter.bias));
}

/* The two sides of the pivot are two clamps. */
INLINE vec finish(const convi_missing_rule *rule, vec value)
{
    const vec pivot = vec_set(rule->pivot);
    value = vec_clamp(value, vec_set(rule->low), vec_set(rule->high));
    const vec under = vec_if_less(value, vec_set(rule->below), value, vec_set(rule->below));
    const vec over = vec_if_less(value, vec_set(rule->above), vec_set(rule->above), value);
    return vec_if_less(vec_set(-1), vec_abs(value), vec_if_less(value, pivot, under, over),
                       vec_set(rule->marker));
}

/* The rule and the row are copies, so that the compiler keeps them in registers. */
static void merge_alpha(convi_missing_rule rule, convi_missing_row row, convi_missing_filter filter)
{
    const alpha_lanes lanes = find_alpha_lanes(&row);
    const vec visible = vec_set(row.weights ? rule.min_weight * filter.sum : -1);
    const vec low = vec_set(rule.low), high = vec_set(rule.high);
    for (ptrdiff_t x = 0; x < row.count; x += LANES) {
        const vec value = vec_load(row.values + x);
        const vec alpha = vec_permute(vec_load(row.values + row.alpha + x), lanes.order);
        vec plain = value, count = vec_set(filter.sum);
        if (row.weights) {
            plain = if_positive(lanes.is_alpha, value, vec_load(row.weights + x));
            count = vec_permute(vec_load(row.weights + row.alpha + x), lanes.order);
        }
        const vec total = vec_if_less(visible, alpha, value, plain);
        const vec weight =
            vec_if_less(visible, alpha, if_positive(lanes.is_alpha, count, alpha), count);
        vec_store(row.values + x, vec_clamp(mean_of(total, weight, filter), low, high));
    }
}

static void merge_means(convi_missing_rule rule, convi_missing_row row, const float *anchors,
                        convi_missing_filter filter)
{
    const vec min_weight = vec_set(rule.min_weight * filter.sum);
    for (ptrdiff_t x = 0; x < row.count; x += LANES) {
        const vec weight = vec_load(row.weights + x);
        const vec output = finish(&rule, mean_of(vec_load(row.values + x), weight, filter));
        const vec support = anchors ? vec_mul(weight, vec_load(anchors + x)) : weight;
        vec_store(row.values + x, vec_if_less(min_weight, support, output, vec_set(rule.marker)));
    }
}

static void merge_values(convi_missing_rule rule, convi_missing_row row, const float *anchors,
                         float bias)
{
    const vec lowest = vec_set(-INFINITY), marker = vec_set(rule.marker);
    for (ptrdiff_t x = 0; x < row.count; x += LANES) {
        const vec value = vec_load(row.values + x);
        vec output = finish(&rule, vec_add(value, vec_set(bias)));
        if (rule.method == CONVI_MISSING_MAXIMUM)
            output = vec_if_less(lowest, value, output, marker);
        if (anchors)
            output = vec_if_less(lowest, vec_load(anchors + x), output, marker);
        vec_store(row.values + x, output);
    }
}

static void merge(const convi_missing_rule *rule, const convi_missing_row *row,
                  const float *anchors, convi_missing_filter filter)
{
    if (rule->method == CONVI_MISSING_ALPHA)
        merge_alpha(*rule, *row, filter);
    else if (row->weights)
        merge_means(*rule, *row, anchors, filter);
    else
        merge_values(*rule, *row, anchors, filter.bias);
}

const convi_missing_kernels ISA_NAME(missing) = {split, merge};
