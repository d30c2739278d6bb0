/* Creates and runs problems on volumes, and holds their outputs to the documented bounds. */
#include "volume.h"

#include "../library/problem.h"
#include "harness.h"
#include "reference.h"
#include "reference_volume.h"

#include <float.h>
#include <inttypes.h>

volume volume_create(rng *random, conv_type type, const int64_t size[5], unsigned layout)
{
    /* The slices are split off the channels of a planar layout, or else off the images. */
    const int split = layout & LAYOUT_INTERLEAVED ? 0 : 1;
    int64_t flat[4] = {size[0], size[1], size[3], size[4]};
    flat[split] *= size[2];
    volume v = {.slices = layout_create(random, type, flat, layout & ~(unsigned)LAYOUT_LOW_RANK)};
    const int64_t *stride = v.slices.view.stride;
    v.view = v.slices.view;
    v.view.rank = 5;
    for (int axis = 0; axis < 5; axis++) {
        v.view.size[axis] = size[axis];
        v.view.stride[axis] = stride[axis == 2 ? split : axis - (axis > 2)];
    }
    v.view.stride[split] *= size[2];
    return v;
}

volume_problem volume_problem_init(bool pools)
{
    volume_problem p = {.pools = pools, .desc = CONV_DESC_INIT, .pool = CONV_POOL_DESC_INIT};
    p.desc.volume = p.pool.volume = 1;
    return p;
}

void volume_problem_destroy(volume_problem *p)
{
    guarded_destroy(&p->input.slices);
    guarded_destroy(&p->output.slices);
    guarded_destroy(&p->residual.slices);
    for (int i = 0; i < VOLUME_CONSTANTS; i++)
        guarded_destroy(&p->constants[i].slices);
}

conv_tensor volume_add_constant(volume_problem *p, rng *random, int rank, const int64_t size[5],
                                double low, double high)
{
    volume *added = p->constants;
    while (added->slices.memory)
        added++;
    *added = volume_create(random, CONV_F32, size, layout_any(random));
    tensor_fill(&added->slices.view, random, low, high);
    return layout_with_rank(added->view, rank);
}

static reference_volume reference_of(const volume_problem *p)
{
    return (reference_volume){p->pools ? NULL : &p->desc, p->pools ? &p->pool : NULL,
                              &p->input.view};
}

bool volume_add_output(volume_problem *p, rng *random, conv_type type, unsigned layout)
{
    const reference_volume reference = reference_of(p);
    int64_t size[5], given[5] = {0};
    if (!reference_volume_size(&reference, size))
        return false;
    CHECK_OK(p->pools ? conv_pool_desc_output_size_3d(&p->pool, &p->input.view, given)
                      : conv_desc_output_size_3d(&p->desc, &p->input.view, given));
    for (int axis = 0; axis < 5; axis++)
        CHECK_EQUAL(given[axis], size[axis]);
    p->output = volume_create(random, type, size, layout);
    return true;
}

conv_status volume_run(conv_context *ctx, const volume_problem *p, size_t workspace_limit,
                       bool uses_buffers)
{
    enum { IN, OUT, RESIDUAL, TENSORS };
    const conv_tensor host[TENSORS] = {p->input.view, p->output.view, p->desc.residual};
    conv_tensor view[TENSORS] = {host[IN], host[OUT], host[RESIDUAL]};
    conv_buffer *buffers[TENSORS] = {NULL};
    guarded_poison(&p->output.slices);
    for (int t = 0; t < TENSORS && uses_buffers && host[t].rank; t++) {
        REQUIRE_OK(conv_buffer_create_like(
            ctx, CONV_BUFFER_DEVICE, host[t].size[4] % 2 ? CONV_ROWS_PITCHED : CONV_ROWS_PACKED,
            &host[t], &view[t], &buffers[t]));
        REQUIRE_OK(conv_copy(ctx, &host[t], &view[t], NULL));
    }
    conv_desc desc = p->desc;
    desc.residual = view[RESIDUAL];
    conv_plan_options options = CONV_PLAN_OPTIONS_INIT;
    options.workspace_limit = workspace_limit;
    conv_plan *plan;
    const conv_status status =
        p->pools ? conv_plan_create_pool(ctx, &p->pool, &view[IN], &view[OUT], &options, &plan)
                 : conv_plan_create(ctx, &desc, &view[IN], &view[OUT], &options, &plan);
    if (status == CONV_OK) {
        CHECK_THAT(conv_plan_workspace_size(plan), <=, workspace_limit);
        CHECK_OK(conv_plan_run_residual(plan, &view[IN], desc.residual.rank ? &desc.residual : NULL,
                                        &view[OUT], NULL));
        if (uses_buffers)
            CHECK_OK(conv_copy(ctx, &view[OUT], &host[OUT], NULL));
    }
    CHECK_OK(conv_stream_wait(ctx, NULL));
    conv_plan_destroy(plan);
    for (int t = 0; t < TENSORS; t++)
        conv_buffer_destroy(buffers[t]);
    return status;
}

/* The bounds of docs/convolution.md. Each tap may also underflow. */
static double tolerance_of(const volume_problem *p, const reference_voxel *r, bool has_missing)
{
    const conv_type type = p->output.view.type;
    const bool is_f64 = type == CONV_F64 || (p->input.view.type == CONV_F64 && type != CONV_F32);
    const double rounding = (is_f64 ? 0x1p-52 : 0x1p-23) * (r->addend + fabs(r->value)) +
                            (r->scale > 0 || r->value != 0 ? 1e4 * FLT_MIN : 0);
    if (!is_float_type(type))
        return 0.05 + 2e-6 * r->scale + rounding;
    const double bound = (is_f64 ? 1e-12 : 1e-4) * r->scale;
    return rounding + (r->has_negative || has_missing
                           ? bound
                           : fmin(bound, 1e-3 * r->products + 1e-12 * r->scale));
}

/* A plan may add up taps that meet the same infinity, which then gives an infinity for NaN. */
static bool may_fold(const volume_problem *p)
{
    const conv_desc *d = &p->desc;
    const conv_tensor *const factors[] = {&d->tube, &d->column, &d->row};
    const int64_t dilation[] = {d->depth_window.dilation, d->window.dilation_y,
                                d->window.dilation_x};
    bool is_wider = false;
    for (int a = 0; a < 3 && !p->pools && d->border != CONV_BORDER_CONSTANT; a++) {
        const int64_t taps =
            d->weights.rank ? d->weights.size[d->weights.rank - 3 + a] : factors[a]->size[0];
        is_wider |= (taps - 1) * dilation[a] >= p->input.view.size[2 + a];
    }
    return is_wider;
}

static bool agrees(const volume_problem *p, const reference_voxel *r, double actual)
{
    const conv_type type = p->output.view.type;
    const conv_missing missing = p->pools ? p->pool.missing : p->desc.missing;
    const double given = p->pools ? p->pool.missing_value : p->desc.missing_value;
    const double marker = missing == CONV_MISSING_VALUE ? given : NAN;
    if (r->is_missing || !isfinite(r->value)) {
        const double exact = reference_round(type, r->is_missing ? marker : r->value);
        const bool is_limit = actual == reference_round(type, p->desc.clamp_min) ||
                              actual == reference_round(type, p->desc.clamp_max);
        return actual == exact || (isnan(actual) && isnan(exact)) ||
               (isnan(r->value) && !r->is_missing && is_limit && may_fold(p));
    }
    /* A valid output steps off the marker. */
    const bool steps = !is_float_type(type) && fabs(actual - marker) == 1;
    const double tolerance = tolerance_of(p, r, missing != CONV_MISSING_NONE);
    return actual != marker && actual >= reference_round(type, r->value - tolerance) - steps &&
           actual <= reference_round(type, r->value + tolerance) + steps;
}

void volume_check(const volume_problem *p, rng *random, int64_t count)
{
    const reference_volume reference = reference_of(p);
    const conv_tensor *out = &p->output.view;
    const int64_t total = out->size[0] * out->size[1] * out->size[2] * out->size[3] * out->size[4];
    for (int64_t i = 0; i < total && i < count; i++) {
        int64_t at[5];
        for (int64_t axis = 4, rest = i; axis >= 0; rest /= out->size[axis--]) {
            const int64_t size = out->size[axis];
            /* A sample favours the edges. */
            at[axis] = total <= count              ? rest % size
                       : random_chance(random, 20) ? random_int(random, 0, 1) * (size - 1)
                                                   : random_int(random, 0, size - 1);
        }
        const reference_voxel r = reference_volume_at(&reference, out->size, at);
        const double actual = reference_volume_load(out, at);
        /* Partial sums may overflow where M * S does, unless the filter is a blur. */
        if (agrees(p, &r, actual) || (r.scale > 1.0001 * FLT_MAX && !r.is_missing))
            continue;
        FAIL("output (%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64
             ") is %.9g, not %.9g%s; M * S is %g",
             at[0], at[1], at[2], at[3], at[4], actual, r.value, r.is_missing ? " (missing)" : "",
             r.scale);
        break;
    }
    guarded copy = guarded_copy(&p->output.slices);
    guarded_erase_view(&copy);
    CHECK(guarded_is_untouched(&copy));
    guarded_destroy(&copy);
}
