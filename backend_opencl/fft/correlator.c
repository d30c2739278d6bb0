/* OpenCL's convi_fft_device: its limits and estimates, and the launches of a correlation. */
#include "backend_opencl/algorithms.h"
#include "backend_opencl/cl/fft.h"
#include "backend_opencl/runtime/op.h"
#include "backend_opencl/views.h"

enum {
    IN,
    OUT,
    RESIDUAL,
    FILTERS,
    TWIDDLES,
    SPECTRA,
    INPUTS,
    OUTPUTS,
    MAX_ABS,
    NEAR_ZERO,
    BUFFERS
};

typedef struct correlator {
    const conv_context *ctx;
    convi_fft_tiling tiling;
    fft_args whole;
    ptrdiff_t images;
    const convi_cl_kernel *rows_forward, *columns_forward, *columns_inverse, *rows_inverse;
    void *twiddles, *spectra;
} correlator;

/* The device may be small, so batches and spectra take only a share of its memory. */
static convi_fft_limits limits(const conv_context *ctx)
{
    const double largest = (double)convi_cl(ctx)->largest_buffer;
    const double memory = (double)convi_cl(ctx)->memory_bytes;
    return (convi_fft_limits){.min_aligned_height = 128,
                              .min_aligned_width = 128,
                              .max_batch_bytes = memory / 32,
                              .max_workspace_bytes = largest,
                              .max_spectra_bytes =
                                  fmin(fmin(largest, 4.0 * CONVI_CL_MAX_INDEX), memory / 8),
                              .max_small_planes = 256};
}

static bool fits_int32(const convi_problem *problem)
{
    return convi_cl_fits_planes(problem, 2 * CONVI_FFT_MAX_SIZE);
}

/* Instructions per point of a line: a load, a store, and log2(size) / 3 radix-8 stages. */
static double line_cost(int size)
{
    return 14 + 22 * ceil(log2(size) / 3);
}

static void estimate(const conv_context *ctx, const convi_problem *p, ptrdiff_t pairs,
                     convi_fft_tiling *t)
{
    const int group_points = convi_cl(ctx)->group * POINTS;
    if (t->y.size > group_points || t->x.size > group_points)
        return;
    const ptrdiff_t group_filters = p->out.c / p->groups;
    const double terms = t->terms, filters = (double)group_filters;
    const double points = (double)pairs * t->y.size * t->x.size;
    const double kept = (double)t->y.step / t->y.size; /* The share of rows that are outputs. */
    /* Too few columns in a work-group leave parts of sectors unused. */
    const double waste = 1 + 1.5 * t->y.size / group_points;
    const double instructions = (terms + filters * kept) * (line_cost(t->x.size) + 20) +
                                (terms + filters) * line_cost(t->y.size) * waste +
                                filters * terms * 8;
    const double bytes = 8 * (terms * 3 + filters * (3 * kept + (terms - 1) / 2)) * waste;
    const double launches = (double)convi_div_up(pairs, t->batch_pairs) *
                            (double)convi_div_up(group_filters, t->batch_filters) *
                            (terms > 1 ? 4 : 3);
    t->workspace_bytes = (size_t)(t->batch_pairs * (terms + t->batch_filters * kept) *
                                  (double)convi_fft_tile_bytes(t));
    t->seconds =
        launches * convi_cl_seconds(ctx, points / POINTS / launches, instructions * POINTS, 0) +
        convi_cl_seconds(ctx, 0, 0, points * bytes) / 2;
}

static fft_axis axis_of(const convi_fft_tile_axis *cut, const convi_axis *axis, ptrdiff_t outputs)
{
    return (fft_axis){(int)-axis->pad,     (int)outputs,   cut->step, 1,
                      cut->partition_size, cut->partitions};
}

/* The arguments, with one tile in each plane as for the spectra. A run sets its own. */
static fft_args make_args(const convi_problem *p, const convi_fft_tiling *t)
{
    return (fft_args){{convi_cl_traits(p, 1), t->y.size, t->x.size},
                      convi_cl_views(p),
                      axis_of(&t->y, &p->y, p->out.h),
                      axis_of(&t->x, &p->x, p->out.w),
                      .groups = (int)p->groups,
                      .plane_pairs = 1,
                      .channels = (int)(p->in.c / p->groups),
                      .terms = t->terms,
                      .filter_stride = convi_distinct_filters(p) > 1};
}

static conv_status run_rows(const correlator *self, const convi_cl_kernel *kernel,
                            convi_cl_launch *launch, ptrdiff_t planes, int rows, void *queue)
{
    launch->groups = planes * convi_div_up(rows, kernel->group * POINTS / self->tiling.x.size);
    return convi_cl_run(self->ctx, kernel, launch, queue);
}

static conv_status run_columns(const correlator *self, const convi_cl_kernel *kernel,
                               convi_cl_launch *launch, ptrdiff_t planes, void *queue)
{
    launch->groups =
        planes * (self->tiling.x.size * self->tiling.y.size / (kernel->group * POINTS));
    return convi_cl_run(self->ctx, kernel, launch, queue);
}

static conv_status run_forward(const correlator *self, convi_cl_launch *launch,
                               const fft_args *args, ptrdiff_t pairs, void *queue)
{
    const conv_status status = run_rows(self, self->rows_forward, launch, pairs * args->terms,
                                        args->y.step + args->y.partition_size - 1, queue);
    if (status != CONV_OK || args->constants.is_fused)
        return status;
    return run_columns(self, self->columns_forward, launch, pairs * args->terms, queue);
}

/* Uses the generic program, since the filters have another layout than the images. */
static void make_spectra(convi_resources *owner, correlator self,
                         const convi_correlator_setup *setup)
{
    const convi_cl_build build = {convi_cl_source_fft, convi_cl(self.ctx)->group};
    self.rows_forward = convi_cl_own_kernel(owner, &build, "rows_forward");
    self.columns_forward = convi_cl_own_kernel(owner, &build, "columns_forward");
    const convi_cl_kernel *gains =
        setup->gains ? convi_cl_own_kernel(owner, &build, "gains") : NULL;

    void *queue = self.ctx->setup_queue;
    const ptrdiff_t count = setup->partitions->in.n;
    const fft_args args = make_args(setup->partitions, &setup->partition_tiling);
    convi_cl_launch launch = {
        &args,
        sizeof args,
        0,
        BUFFERS,
        {[IN] = {setup->weights}, [TWIDDLES] = {self.twiddles}, [INPUTS] = {self.spectra}}};
    if (owner->status == CONV_OK)
        owner->status = run_forward(&self, &launch, &args, count, queue);
    launch = (convi_cl_launch){&self.whole,
                               sizeof self.whole,
                               count / self.tiling.terms,
                               2,
                               {{self.spectra}, {setup->gains}}};
    if (owner->status == CONV_OK && gains)
        owner->status = convi_cl_run(self.ctx, gains, &launch, queue);
    if (owner->status == CONV_OK)
        owner->status = CONVI_CL(clFinish, queue);
}

static void *prepare_correlator(convi_resources *owner, const convi_correlator_setup *setup)
{
    enum { WORK_PER_POINT = 16 }; /* A point takes about as long as so many multiply-adds. */
    const convi_problem *p = setup->problem;
    const convi_fft_tiling *t = &setup->tiling;
    const size_t twiddle_bytes = 2 * sizeof(float) * (t->y.size + t->x.size);
    float *twiddles = convi_own_temporary(owner, twiddle_bytes, 1);
    correlator *self = convi_own_host(owner, 1, sizeof *self);
    if (!self)
        return NULL;
    convi_fill_twiddles(t->x.size, sizeof *twiddles, twiddles);
    convi_fill_twiddles(t->y.size, sizeof *twiddles, twiddles + 2 * t->x.size);
    *self = (correlator){owner->ctx,
                         *t,
                         make_args(p, t),
                         p->out.n,
                         .twiddles = convi_own_upload(owner, twiddles, twiddle_bytes),
                         .spectra = setup->spectra};
    make_spectra(owner, *self, setup);

    const bool is_specialised = convi_cl_specialises(
        self->ctx, WORK_PER_POINT * (double)convi_element_count(&p->out) * t->terms);
    fft_constants *constants = &self->whole.constants;
    constants->is_fused = is_specialised && t->terms == 1;
    constants->has_max_abs = setup->tracking != CONVI_TRACK_NOTHING;
    constants->has_near_zero = setup->tracking == CONVI_TRACK_NEAR_ZERO;
    constants->is_centred = setup->tracking == CONVI_TRACK_CENTRED;
    const convi_cl_build build = {convi_cl_source_fft, convi_cl(self->ctx)->group,
                                  .constants = is_specialised ? constants : NULL,
                                  .constants_bytes = sizeof *constants};
    self->rows_forward = convi_cl_own_kernel(owner, &build, "rows_forward");
    self->columns_forward = convi_cl_own_kernel(owner, &build, "columns_forward");
    self->columns_inverse = convi_cl_own_kernel(owner, &build, "columns_inverse");
    self->rows_inverse = convi_cl_own_kernel(owner, &build, "rows_inverse");
    return self;
}

/* A batch of pairs is transformed once, and then multiplied by the filters in rounds. */
static conv_status run_batch(const correlator *self, convi_cl_launch *launch, fft_args *args,
                             ptrdiff_t pairs, void *queue)
{
    conv_status status = run_forward(self, launch, args, pairs, queue);
    for (args->first_filter = 0; args->first_filter < args->group_filters && status == CONV_OK;
         args->first_filter += args->filters) {
        args->filters =
            (int)convi_min(self->tiling.batch_filters, args->group_filters - args->first_filter);
        status = run_columns(self, self->columns_inverse, launch, pairs, queue);
        if (status == CONV_OK)
            status = run_rows(self, self->rows_inverse, launch, pairs * args->filters, args->y.step,
                              queue);
    }
    return status;
}

static conv_status correlate(const void *prepared, const convi_correlation *run)
{
    const correlator *self = prepared;
    const convi_fft_tiling *t = &self->tiling;
    const convi_operands *at = &run->operands;
    fft_args args = self->whole;
    args.y.first += run->top;
    args.x.first += run->left;
    args.y.outputs = run->rows;
    args.x.outputs = run->columns;
    args.y.tiles = (int)convi_div_up(run->rows, t->y.step);
    args.x.tiles = (int)convi_div_up(run->columns, t->x.step);
    args.plane_pairs = (int)convi_div_up((ptrdiff_t)args.y.tiles * args.x.tiles, 2);
    args.group_filters = run->filters;
    const ptrdiff_t pairs = self->images * args.groups * args.plane_pairs;
    const ptrdiff_t term_bytes = t->terms * (ptrdiff_t)convi_fft_tile_bytes(t);
    convi_cl_launch launch = {
        &args,
        sizeof args,
        0,
        BUFFERS,
        {[IN] = at->in,
         [OUT] = at->out,
         [RESIDUAL] = at->residual,
         [FILTERS] = run->output_terms,
         [TWIDDLES] = {self->twiddles},
         [SPECTRA] = {self->spectra, run->first_filter * term_bytes},
         [INPUTS] = at->workspace,
         [OUTPUTS] = {at->workspace.base, at->workspace.offset + t->batch_pairs * term_bytes},
         [MAX_ABS] = run->max_abs,
         [NEAR_ZERO] = run->near_zero}};
    conv_status status = CONV_OK;
    for (; args.first_pair < pairs && status == CONV_OK; args.first_pair += t->batch_pairs)
        status = run_batch(self, &launch, &args, convi_min(t->batch_pairs, pairs - args.first_pair),
                           at->queue);
    return status;
}

const convi_fft_device convi_cl_fft = {
    .clear = convi_cl_clear,
    .limits = limits,
    .fits_int32 = fits_int32,
    .estimate = estimate,
    .prepare_correlator = prepare_correlator,
    .correlate = correlate,
    .repairer = &(const convi_repairer){convi_cl_prepare_repair, convi_cl_repair},
};
