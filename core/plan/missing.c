/* Checks a description of missing data, and lowers it as backend/missing.h describes. */
#include "backend/missing.h"

#include "backend/accuracy.h"
#include "backend/context.h"
#include "base/arith.h"
#include "base/error.h"
#include "plan/problem.h"

static ptrdiff_t anchor_of(const convi_axis *a, bool keeps_size)
{
    return keeps_size && a->pad < convi_window_span(a) ? a->pad : convi_window_span(a) / 2;
}

static bool takes_missing_data(convi_kind kind)
{
    switch (kind) {
    case CONVI_CONVOLUTION:
    case CONVI_POOLING:
    case CONVI_RANK:
        return true;
    case CONVI_RESIZE:
    case CONVI_TRANSPOSED:
        break;
    }
    return false;
}

static conv_status check_kind(conv_missing missing, const convi_problem *p)
{
    if ((unsigned)missing > CONV_MISSING_ALPHA)
        return convi_fail(CONV_ERR_ARGUMENT, "the kind of missing data, %d, is unknown",
                          (int)missing);
    if (!takes_missing_data(p->kind) || p->epilogue.has_residual)
        return convi_fail(CONV_ERR_ARGUMENT, "missing data cannot go with a %s",
                          p->epilogue.has_residual ? "residual" : "transposed convolution");
    if (missing == CONV_MISSING_ALPHA && convi_is_max_pooling(p))
        return convi_fail(CONV_ERR_ARGUMENT, "a maximum cannot be weighted by alpha");
    if (missing == CONV_MISSING_ALPHA && p->in.c < 2)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "weighting by alpha needs at least 2 channels, but the input has 1");
    return CONV_OK;
}

conv_status convi_missing_read(conv_missing missing, double value, convi_problem *p)
{
    if (missing == CONV_MISSING_NONE)
        return CONV_OK;
    const bool keeps_depth = p->z.stride == 1 && p->out.d == p->in.d;
    const bool keeps_height = p->y.stride == 1 && p->out.h == p->in.h;
    const bool keeps_width = p->x.stride == 1 && p->out.w == p->in.w;
    const bool is_alpha = missing == CONV_MISSING_ALPHA;
    p->missing =
        (convi_missing){.method = is_alpha                  ? CONVI_MISSING_ALPHA
                                  : convi_is_max_pooling(p) ? CONVI_MISSING_MAXIMUM
                                                            : CONVI_MISSING_MEAN,
                        .value = is_alpha || missing == CONV_MISSING_NAN ? NAN
                                 : p->in.type == CONV_F64                ? value
                                                                         : (float)value,
                        .marker = missing == CONV_MISSING_VALUE ? value : NAN,
                        .has_anchor = !is_alpha && (convi_has_weights(p) ||
                                                    (keeps_depth && keeps_height && keeps_width)),
                        .anchor_z = anchor_of(&p->z, keeps_depth),
                        .anchor_y = anchor_of(&p->y, keeps_height),
                        .anchor_x = anchor_of(&p->x, keeps_width)};
    /* With one tap, alpha cancels, but for rounding errors. */
    if (is_alpha && p->z.taps == 1 && p->y.taps == 1 && p->x.taps == 1)
        p->missing.method = CONVI_MISSING_NONE;
    return check_kind(missing, p);
}

conv_status convi_missing_choose_method(convi_problem *p)
{
    if (p->missing.method == CONVI_MISSING_NONE)
        return CONV_OK;
    bool has_negative = false, has_positive = false;
    for (ptrdiff_t k = 0; k < convi_distinct_filters(p); k++) {
        const convi_filter_measures filter = convi_measure_filter(p, k);
        has_negative |= filter.has_negative;
        has_positive |= filter.has_positive;
    }
    const bool is_nonnegative = has_positive && !has_negative;
    if (p->missing.method != CONVI_MISSING_ALPHA)
        p->missing.method = is_nonnegative ? CONVI_MISSING_MEAN : CONVI_MISSING_PROPAGATE;
    else if (!is_nonnegative || p->groups != p->in.c || p->groups != p->out.c ||
             p->filter_stride != 0)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "weighting by alpha needs one kernel for all channels, "
                          "with some positive weights and no negative one");
    return CONV_OK;
}

convi_missing_filter *convi_missing_filters(const conv_context *ctx, const convi_problem *p)
{
    convi_missing_filter *filters = convi_allocate(ctx, p->out.c, sizeof *filters);
    for (ptrdiff_t k = 0; filters && k < p->out.c; k++) {
        filters[k] = (convi_missing_filter){1, 0};
        if (convi_has_weights(p))
            filters[k] = (convi_missing_filter){k < convi_distinct_filters(p)
                                                    ? (float)convi_measure_filter(p, k).sum
                                                    : filters[0].sum,
                                                p->epilogue.bias[k]};
    }
    return filters;
}

/* Keeps valid outputs off a marker that their type can hold. */
static void avoid_marker(conv_type type, convi_missing_rule *rule)
{
    const float marker = rule->marker;
    const convi_type_traits traits = convi_traits(type);
    const bool is_float = !traits.is_integer;
    const float min = (float)fmax(traits.min, -FLT_MAX), max = (float)fmin(traits.max, FLT_MAX);
    if (!(marker >= min && marker <= max) || (!is_float && marker != truncf(marker)))
        return;
    /* Some processors take the subnormal neighbours of 0 for 0. */
    const float below = !is_float ? marker - 1 : marker == 0 ? -FLT_MIN : nextafterf(marker, min);
    const float above = !is_float ? marker + 1 : marker == 0 ? FLT_MIN : nextafterf(marker, max);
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
    static const float ROUNDING_ERROR = 2e-12f;
    const convi_missing *m = &p->missing;
    const convi_type_traits in = convi_traits(p->in.type), out = convi_traits(p->out.type);
    const float max_alpha = in.is_integer ? (float)in.max : UINT8_MAX;
    convi_missing_rule rule = {.method = m->method,
                               .centre = isnan(m->value) ? 0 : (float)m->value,
                               .radius = isnan(m->value) ? -1 : 0,
                               .fill = m->method == CONVI_MISSING_PROPAGATE ? NAN
                                       : m->method == CONVI_MISSING_MAXIMUM ? -INFINITY
                                                                            : 0,
                               .min_weight = ROUNDING_ERROR *
                                             (m->method == CONVI_MISSING_ALPHA ? max_alpha : 1),
                               .activation = p->epilogue.activation,
                               .has_activation = convi_has_activation(p),
                               .min = (float)out.min,
                               .max = (float)out.max,
                               .pivot = -INFINITY,
                               .below = -INFINITY,
                               .above = -INFINITY,
                               .marker = (float)m->marker};
    avoid_marker(p->out.type, &rule);
    if (out.is_integer) /* Vectors are converted to integers without a range check. */
        rule.marker = (float)convi_round_to(p->out.type, rule.marker);
    return rule;
}

/* Sets the strides of a layout of floats from its sizes. Returns false if it is too large. */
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
    l->type = CONV_F32;
    l->w_stride = pixel;
    l->h_stride = row;
    l->d_stride = l->h * row;
    l->c_stride = is_interleaved ? 1 : slices * l->d_stride;
    l->n_stride = l->c / pixel * slices * l->d_stride;
    return true;
}

static convi_pool_axis counted_axis(const convi_problem *p, convi_pool_axis axis)
{
    if (convi_has_weights(p) || convi_is_max_pooling(p)) {
        const bool all = convi_has_weights(p); /* A filter's border holds samples. */
        axis.counted_begin = all ? -axis.axis.pad : 0;
        axis.counted_end = all ? PTRDIFF_MAX / 2 : axis.size;
    }
    return axis;
}

/* The ordinary problem has f32 outputs, but its sums must be as accurate as the caller's need. */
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
        .border_value = (float)p->border_value,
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

    float *zeros = convi_allocate_zeroed(ctx, p.out.c, sizeof *zeros);
    if (!zeros)
        return CONV_ERR_MEMORY;
    p.epilogue.bias = convi_has_weights(&p) ? zeros : NULL;
    const conv_status status = convi_op_create(ctx, &p, algorithm, op);
    convi_free(ctx, zeros);
    return status;
}
