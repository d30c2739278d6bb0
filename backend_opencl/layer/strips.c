/* The host side of cl/strips.cl, for layers and for pooling. */
#include "backend/pooling.h"
#include "backend_opencl/algorithms.h"
#include "backend_opencl/runtime/op.h"
#include "backend_opencl/views.h"

enum { GROUP = 128, UNROLLED_TAPS = 16, MAX_TERMS = 512 };

static window_axis window_of(const convi_axis *a)
{
    return (window_axis){(int)a->taps, (int)a->stride, a->taps > 1 ? (int)a->dilation : 1};
}

typedef struct shape {
    bool is_specialised;
    int rows; /* The outputs in a work-item's column. */
    strips_args args;
} shape;
CONVI_ASSERT_CONFIG_FITS(shape);

static strips_args args_of(const convi_problem *p, ptrdiff_t bands, ptrdiff_t items)
{
    strips_args args = {{convi_cl_layer_traits(p), window_of(&p->y), window_of(&p->x)},
                        convi_cl_views(p),
                        (int)(p->in.c / p->groups),
                        (int)(p->out.c / p->groups),
                        (int)p->out.c,
                        (int)items,
                        convi_make_divisor(convi_div_up(p->out.c, 4)),
                        convi_make_divisor(p->out.w),
                        convi_make_divisor(bands)};
    args.constants.channel_mode = args.channels == 1 && args.filters == 1   ? DEPTHWISE
                                  : args.filters % 4 == 0 || p->groups == 1 ? SAME_GROUP
                                                                            : MIXED_GROUPS;
    args.constants.layer.in_is_float4 &= args.constants.channel_mode == DEPTHWISE;
    return args;
}

/* Neighbouring work-items take adjacent channels, so access to planar images does not coalesce. */
static double scatter(const convi_layout *layout)
{
    return layout->c_stride == 1 || layout->c <= 4 ? 1 : 4;
}

static double cost(const conv_context *ctx, const convi_problem *p, const shape *s)
{
    const strips_constants f = s->args.constants;
    const double rows = s->rows;
    const double each = (f.layer.in_is_float4           ? 14
                         : f.channel_mode == SAME_GROUP ? 11
                                                        : 28) *
                        scatter(&p->in);
    return convi_cl_seconds(ctx, s->args.items,
                            120 + convi_filter_taps(p) * (12 + rows * each) +
                                rows * (f.layer.out_is_float4 ? 15 : 80 * scatter(&p->out)),
                            convi_problem_bytes(p));
}

static convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    const char *why_not = convi_cl_check_layer(p);
    if (why_not)
        return convi_decline(why_not);
    shape *s = config;
    s->is_specialised = p->y.taps <= UNROLLED_TAPS && convi_cl_specialises(ctx, convi_cl_work(p));
    s->rows = s->is_specialised && p->y.stride == 1 ? 4 : 2;
    const ptrdiff_t bands = convi_div_up(p->out.h, s->rows);
    const ptrdiff_t items = p->out.n * bands * p->out.w * convi_div_up(p->out.c, 4);
    const double terms = convi_filter_taps(p);
    if (terms > MAX_TERMS || !convi_plain_sum_suffices(p) || items >= CONVI_CL_MAX_INDEX ||
        terms * (double)p->out.c >= CONVI_CL_MAX_INDEX)
        return convi_decline("it is for short sums");
    s->args = args_of(p, bands, items);
    return convi_takes(cost(ctx, p, s));
}

static void pack(const convi_problem *p, const strips_args *args, float *packed)
{
    const ptrdiff_t stride = 4 * (ptrdiff_t)args->vectors.value;
    for (ptrdiff_t k = 0; k < p->out.c; k++) {
        float *next = packed + k;
        *next = p->epilogue.bias[k];
        for (ptrdiff_t c = 0; c < args->channels; c++)
            for (ptrdiff_t tap = 0; tap < p->y.taps * p->x.taps; tap++)
                *(next += stride) = convi_weight(p, k, c, tap / p->x.taps, tap % p->x.taps);
    }
}

static conv_status prepare(const conv_context *ctx, const convi_problem *p, const void *config,
                           convi_op **op)
{
    const shape *s = config;
    const strips_args args = s->args;
    const int group = (int)convi_min(GROUP, convi_cl(ctx)->group);
    const convi_cl_op_desc desc = {{convi_cl_source_strips,
                                    group,
                                    {{"ROWS", s->rows}},
                                    s->is_specialised ? &args.constants : NULL,
                                    sizeof args.constants},
                                   "strips",
                                   &args,
                                   sizeof args,
                                   convi_div_up(args.items, group)};
    if (!convi_has_weights(p))
        return convi_cl_op_create(ctx, &desc, NULL, 0, op);

    const size_t bytes =
        (1 + (size_t)convi_filter_taps(p)) * args.vectors.value * 4 * sizeof(float);
    float *weights = convi_allocate_zeroed(ctx, bytes, 1);
    if (weights)
        pack(p, &args, weights);
    return convi_cl_op_create(ctx, &desc, weights, bytes, op);
}

const convi_algorithm convi_cl_strips = {"strips", CONVI_TYPES_WITHIN_F32, configure, prepare,
                                         true};
const convi_algorithm convi_cl_pool_strips = {"pool-strips", CONVI_TYPES_WITHIN_F32, configure,
                                              prepare};
