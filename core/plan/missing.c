/* Checks a description of missing data, and chooses its method. */
#include "backend/accuracy.h"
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
