/* Plans cl/strips.cl, for layers and for pooling. */
#include "backend/pooling.h"
#include "backend_opencl/algorithms.h"
#include "backend_opencl/runtime/op.h"
#include "backend_opencl/views.h"

enum { GROUP = 128, UNROLLED_TAPS = 16, MAX_TERMS = 512 };

static window_axis window_of(const convi_axis *a)
{
    return (window_axis){(int)a->taps, (int)a->stride, a->taps > 1 ? (int)a->dilation : 1};
}

static bool is_specialised(const conv_context *ctx, const convi_problem *p)
{
    return p->y.taps <= UNROLLED_TAPS && convi_cl_specialises(ctx, convi_cl_work(p));
}

static int rows_of(const conv_context *ctx, const convi_problem *p)
{
    return is_specialised(ctx, p) && p->y.stride == 1 ? 4 : 2;
}

static ptrdiff_t count_items(const conv_context *ctx, const convi_problem *p)
{
    return p->out.n * convi_div_up(p->out.h, rows_of(ctx, p)) * p->out.w *
           convi_div_up(p->out.c, 4);
}

static strips_job job_of(const conv_context *ctx, const convi_problem *p)
{
    const ptrdiff_t groups = p->kind == CONVI_POOLING ? p->in.c : p->groups;
    strips_job job = {{convi_cl_layer_forms(p), window_of(&p->y), window_of(&p->x)},
                      convi_cl_views(p),
                      (int)(p->in.c / groups),
                      (int)(p->out.c / groups),
                      (int)p->out.c,
                      (int)count_items(ctx, p),
                      divisor_of(convi_div_up(p->out.c, 4)),
                      divisor_of(p->out.w),
                      divisor_of(convi_div_up(p->out.h, rows_of(ctx, p)))};
    job.family.gathering = job.channels == 1 && job.filters == 1 ? SIDE_BY_SIDE
                           : job.filters % 4 == 0 || groups == 1 ? SHARED
                                                                 : SCATTERED;
    job.family.layer.in_quads &= job.family.gathering == SIDE_BY_SIDE;
    return job;
}

static double count_terms(const convi_problem *p)
{
    return convi_cl_work(p) / (double)convi_element_count(&p->out);
}

static bool applies(const conv_context *ctx, const convi_problem *p, const char **why)
{
    if (!convi_cl_fits_layers(p, why))
        return false;
    *why = "it is for short sums";
    return count_terms(p) <= MAX_TERMS && convi_plain_sum_suffices(p) &&
           count_items(ctx, p) < CONVI_CL_MOST && count_terms(p) * (double)p->out.c < CONVI_CL_MOST;
}

/* Work-items lie across the channels, so planes give each its own sector of memory. */
static double spread(const convi_layout *layout)
{
    return layout->c_stride == 1 || layout->c <= 4 ? 1 : 4;
}

static double cost(const conv_context *ctx, const convi_problem *p)
{
    const strips_family f = job_of(ctx, p).family;
    const double rows = rows_of(ctx, p);
    const double each = (f.layer.in_quads ? 14 : f.gathering == SHARED ? 11 : 28) * spread(&p->in);
    return convi_cl_seconds(ctx, (double)count_items(ctx, p),
                            120 + count_terms(p) * (12 + rows * each) +
                                rows * (f.layer.out_quads ? 15 : 80 * spread(&p->out)),
                            convi_problem_bytes(p));
}

static void pack(const convi_problem *p, const strips_job *job, float *packed)
{
    const ptrdiff_t step = 4 * (ptrdiff_t)job->quads.value;
    for (ptrdiff_t k = 0; k < p->out.c; k++) {
        float *next = packed + k;
        *next = p->epilogue.bias[k];
        for (ptrdiff_t c = 0; c < job->channels; c++)
            for (ptrdiff_t tap = 0; tap < p->y.taps * p->x.taps; tap++)
                *(next += step) = convi_weight(p, k, c, tap / p->x.taps, tap % p->x.taps);
    }
}

static conv_status prepare(const conv_context *ctx, const convi_problem *p, convi_op **op)
{
    const strips_job job = job_of(ctx, p);
    const int group = (int)convi_min(GROUP, convi_cl(ctx)->group);
    const convi_cl_recipe recipe = {{convi_cl_source_strips,
                                     group,
                                     {{"ROWS", rows_of(ctx, p)}},
                                     is_specialised(ctx, p) ? &job.family : NULL,
                                     sizeof job.family},
                                    "strips",
                                    &job,
                                    sizeof job,
                                    convi_div_up(job.items, group)};
    if (p->kind == CONVI_POOLING)
        return convi_cl_op_create(ctx, &recipe, NULL, 0, op);

    const size_t bytes = (1 + (size_t)convi_filter_taps(p)) * job.quads.value * 4 * sizeof(float);
    float *weights = convi_allocate_zeroed(ctx, bytes, 1);
    if (weights)
        pack(p, &job, weights);
    return convi_cl_op_create(ctx, &recipe, weights, bytes, op);
}

CONVI_ADAPT(convi_cl_strips, "strips", applies, cost, prepare, true);
CONVI_ADAPT(convi_cl_pool_strips, "pool-strips", applies, cost, prepare, false);
