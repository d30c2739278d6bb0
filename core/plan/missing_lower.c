/* Lowers a problem with missing data, as backend/missing.h describes. */
#include "backend/accuracy.h"
#include "backend/context.h"
#include "backend/missing.h"
#include "base/arith.h"
#include "base/error.h"

convi_missing_filter *convi_missing_filters(const conv_context *ctx, const convi_problem *p)
{
    convi_missing_filter *filters = convi_allocate(ctx, p->out.c, sizeof *filters);
    for (ptrdiff_t k = 0; filters && k < p->out.c; k++) {
        filters[k] = (convi_missing_filter){1, 0};
        if (convi_has_weights(p))
            filters[k] = (convi_missing_filter){k < convi_distinct_filters(p)
                                                    ? (real)convi_measure_filter(p, k).sum
                                                    : filters[0].sum,
                                                p->epilogue.bias[k]};
    }
    return filters;
}

/* The next value of a type beyond `value`, upwards if `direction` is 1 and downwards if -1. */
static real neighbour(conv_type type, real value, int direction)
{
    if (convi_is_integer(type))
        return value + (real)direction;
    /* Some processors take the subnormal neighbours of 0 for 0. */
    if (value == 0)
        return (real)(direction * (type == CONV_F64 ? DBL_MIN : FLT_MIN));
    const float far = (float)direction * INFINITY;
    return (real)(type == CONV_F64 ? nextafter(value, far) : nextafterf((float)value, far));
}

/* Keeps valid outputs off a marker that their type can hold. */
static void avoid_marker(conv_type type, convi_missing_rule *rule)
{
    const real marker = type == CONV_F32 ? (float)rule->marker : rule->marker;
    const convi_type_traits traits = convi_traits(type);
    const double largest = type == CONV_F64 ? DBL_MAX : FLT_MAX;
    const real min = (real)fmax(traits.min, -largest), max = (real)fmin(traits.max, largest);
    if (!(marker >= min && marker <= max) || (traits.is_integer && marker != trunc(marker)))
        return;
    const real below = neighbour(type, marker, -1), above = neighbour(type, marker, 1);
    if (marker == min) {
        rule->min = above;
    } else if (marker == max) {
        rule->max = below;
    } else {
        rule->pivot = marker;
        rule->below = below;
        rule->above = above;
    }
}

static convi_missing_rule make_rule(const convi_problem *p)
{
    /* Twice what an FFT may leave of a sum of zeros: 1e-12 * M * S. */
    static const real ROUNDING_ERROR = 2e-12f;
    const convi_missing *m = &p->missing;
    const convi_type_traits in = convi_traits(p->in.type), out = convi_traits(p->out.type);
    const real max_alpha = in.is_integer ? (real)in.max : UINT8_MAX;
    convi_missing_rule rule = {.method = m->method,
                               .centre = isnan(m->value) ? 0 : (real)m->value,
                               .radius = isnan(m->value) ? -1 : 0,
                               .fill = m->method == CONVI_MISSING_PROPAGATE ? NAN
                                       : m->method == CONVI_MISSING_MAXIMUM ? -INFINITY
                                                                            : 0,
                               .min_weight = ROUNDING_ERROR *
                                             (m->method == CONVI_MISSING_ALPHA ? max_alpha : 1),
                               .activation = p->epilogue.activation,
                               .has_activation = convi_has_activation(p),
                               .min = (real)out.min,
                               .max = (real)out.max,
                               .pivot = -INFINITY,
                               .below = -INFINITY,
                               .above = -INFINITY,
                               .marker = (real)m->marker};
    avoid_marker(p->out.type, &rule);
    if (out.is_integer) /* Vectors are converted to integers without a range check. */
        rule.marker = (real)convi_round_to(p->out.type, rule.marker);
    return rule;
}

/* Sets the strides of a layout of reals from its sizes. Returns false if it is too large. */
static bool lay_out(convi_layout *l, bool is_interleaved, ptrdiff_t binned_rows)
{
    const ptrdiff_t pixel = is_interleaved ? l->c : 1;
    const ptrdiff_t room = convi_round_up(l->w, CONVI_MISSING_ROW_PIXELS);
    const ptrdiff_t rows = binned_rows > 1 ? 1 + binned_rows : 1;
    const ptrdiff_t slices = convi_slices(l);
    if ((double)l->n * (double)l->c * (double)slices * (double)l->h * 2 * (double)rows *
            (double)room >
        (double)CONVI_MAX_EXTENT)
        return false;
    /* An odd number of cache lines, so that the rows of a window fall in different cache sets. */
    const ptrdiff_t row = rows * room * pixel | CONVI_MISSING_ROW_PIXELS;
    l->type = REAL_TYPE;
    l->w_stride = pixel;
    l->h_stride = row;
    l->d_stride = l->h * row;
    l->c_stride = is_interleaved ? 1 : slices * l->d_stride;
    l->n_stride = l->c / pixel * slices * l->d_stride;
    return true;
}

static convi_pool_axis counted_axis(const convi_problem *p, convi_pool_axis axis)
{
    const bool all = convi_has_weights(p) || p->pooling.has_border; /* A border holds samples. */
    if (all || convi_is_max_pooling(p)) {
        axis.counted_begin = all ? -axis.axis.pad : 0;
        axis.counted_end = all ? PTRDIFF_MAX / 2 : axis.size;
    }
    return axis;
}

/* The ordinary problem has reals as outputs, but its sums must be as accurate as the caller's need.
 */
static bool needs_compensation(const convi_problem *problem)
{
    convi_problem p = *problem;
    convi_measure_sums(&p);
    return convi_is_integer(p.out.type) && convi_has_weights(&p) &&
           !(p.weights ? convi_plain_sum_suffices(&p) : convi_separable_sums_suffice(&p));
}

/* A huge dilation or padding could ask for any amount of memory, however small the images are. */
static bool is_mostly_border(const convi_missing_job *job)
{
    const convi_layout *l = &job->split;
    const double images =
        (double)convi_element_count(&job->in) + (double)convi_element_count(&job->out);
    const double planes = (double)l->n * (double)l->c * (double)convi_slices(l);
    return planes * (double)l->h * (double)l->w > fmax(32 * images, 0x1p26);
}

conv_status convi_missing_lower(const convi_problem *p, convi_missing_tile tile,
                                convi_missing_job *job, convi_problem *ordinary)
{
    *job = (convi_missing_job){
        .rule = make_rule(p),
        .in = p->in,
        .out = p->out,
        .split = {.memory = p->in.memory,
                  .n = tile.images,
                  .c = tile.channels,
                  .d = tile.slices > 0 ? convi_input_span(&p->z, tile.slices) : 0,
                  .h =
                      ((tile.rows - 1) * p->y.stride + convi_window_span(&p->y)) / tile.binned_rows,
                  .w = (tile.columns - 1) * p->x.stride + convi_window_span(&p->x)},
        .filtered = {.memory = p->in.memory,
                     .n = tile.images,
                     .c = tile.channels == p->in.c ? p->out.c : 1,
                     .d = tile.slices,
                     .h = tile.rows,
                     .w = tile.columns},
        .z = counted_axis(p, convi_pool_z(p)),
        .y = counted_axis(p, convi_pool_y(p)),
        .x = counted_axis(p, convi_pool_x(p)),
        .border = p->border,
        .border_value = (real)p->border_value,
        .missing = p->missing,
        .binned_rows = tile.binned_rows};
    if (is_mostly_border(job))
        return convi_fail(
            CONV_ERR_UNSUPPORTED,
            "a window of %tdx%td is too large for missing data or alpha in an image of %tdx%td",
            convi_window_span(&p->y), convi_window_span(&p->x), p->in.h, p->in.w);
    if (!lay_out(&job->split, tile.is_interleaved, tile.binned_rows) ||
        !lay_out(&job->filtered, tile.is_interleaved, 1))
        return convi_fail(CONV_ERR_MEMORY, "no memory can hold a padded input of " CONVI_SIZES,
                          CONVI_SIZES_OF(&job->split));

    *ordinary = *p;
    ordinary->in = convi_without_unused_strides(job->split);
    ordinary->out = convi_without_unused_strides(job->filtered);
    ordinary->groups = convi_min(p->groups, tile.channels);
    ordinary->y.taps /= tile.binned_rows;
    ordinary->y.stride /= tile.binned_rows;
    ordinary->z.pad = ordinary->y.pad = ordinary->x.pad = 0;
    ordinary->pooling.pad_back = ordinary->pooling.pad_bottom = ordinary->pooling.pad_right = 0;
    ordinary->pooling.has_border = false;
    ordinary->border = CONV_BORDER_CONSTANT;
    ordinary->border_value = 0;
    ordinary->epilogue.activation = convi_no_activation();
    ordinary->needs_compensation = needs_compensation(p);
    ordinary->missing = (convi_missing){0};
    return CONV_OK;
}

conv_status convi_missing_prepare(const conv_context *ctx, const convi_missing_job *job,
                                  const convi_problem *ordinary, const char *algorithm,
                                  convi_op **op)
{
    convi_problem p = *ordinary;
    const size_t own = (size_t)convi_missing_bytes(job, &job->split) +
                       (size_t)convi_missing_bytes(job, &job->filtered) + CONVI_MISSING_SLACK;
    if (own > p.workspace_limit)
        return convi_fail(CONV_ERR_UNSUPPORTED,
                          "missing data needs a workspace of %zu bytes, but the limit is %zu", own,
                          p.workspace_limit);
    p.workspace_limit -= own;

    real *zeros = convi_allocate_zeroed(ctx, p.out.c, sizeof *zeros);
    if (!zeros)
        return CONV_ERR_MEMORY;
    p.epilogue.bias = convi_has_weights(&p) ? zeros : NULL;
    const conv_status status = convi_op_create(ctx, &p, algorithm, op);
    convi_free(ctx, zeros);
    return status;
}
