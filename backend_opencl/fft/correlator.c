#include "backend_opencl/fft/correlator.h"

#include "backend_opencl/views.h"
#include "gpu/fft/roots.h"

enum { IN, OUT, RESIDUAL, FILTERS, ROOTS, SPECTRA, INPUTS, OUTPUTS, PEAKS, NEAR_ZERO, BUFFERS };

static conv_status upload_roots(convi_cl_correlator *self)
{
    const int height = self->tiling.y.size, width = self->tiling.x.size;
    const size_t bytes = 2 * sizeof(float) * (height + width);
    float *roots = convi_allocate_zeroed(self->ctx, bytes, 1);
    if (roots) {
        convi_fill_roots(width, sizeof *roots, roots);
        convi_fill_roots(height, sizeof *roots, roots + 2 * width);
    }
    return convi_cl_hand_over(self->ctx, roots, bytes, &self->roots);
}

static fft_axis axis_of(const convi_cl_tile_axis *cut, const convi_axis *axis, ptrdiff_t outputs)
{
    return (fft_axis){(int)-axis->pad, (int)outputs, cut->step,       0,
                      cut->piece,      cut->pieces,  (int)axis->taps, (int)axis->dilation};
}

static conv_status run_rows(const convi_cl_correlator *self, const convi_cl_kernel *kernel,
                            convi_cl_launch *launch, ptrdiff_t planes, int rows, void *queue)
{
    launch->groups = planes * convi_div_up(rows, kernel->group * POINTS / self->tiling.x.size);
    return convi_cl_run(self->ctx, kernel, launch, queue);
}

static conv_status run_columns(const convi_cl_correlator *self, const convi_cl_kernel *kernel,
                               convi_cl_launch *launch, ptrdiff_t planes, void *queue)
{
    launch->groups =
        planes * (self->tiling.x.size * self->tiling.y.size / (kernel->group * POINTS));
    return convi_cl_run(self->ctx, kernel, launch, queue);
}

static conv_status run_forward(const convi_cl_correlator *self, convi_cl_launch *launch,
                               ptrdiff_t pairs, void *queue)
{
    const fft_job *job = launch->job;
    const conv_status status = run_rows(self, &self->rows_forward, launch, pairs * job->terms,
                                        job->y.step + job->y.piece - 1, queue);
    if (status != CONV_OK || job->family.is_fused)
        return status;
    return run_columns(self, &self->columns_forward, launch, pairs * job->terms, queue);
}

static conv_status make_kernels(convi_cl_correlator *self, const fft_family *family)
{
    const convi_cl_build build = {convi_cl_source_fft, convi_cl(self->ctx)->group, .family = family,
                                  .family_bytes = sizeof *family};
    const struct {
        const char *name;
        convi_cl_kernel *kernel;
    } wanted[] = {{"rows_forward", &self->rows_forward},
                  {"columns_forward", &self->columns_forward},
                  {"columns_back", &self->columns_back},
                  {"rows_back", &self->rows_back}};
    conv_status status = CONV_OK;
    for (int i = 0; i < CONVI_COUNT(wanted) && status == CONV_OK; i++)
        status = convi_cl_kernel_create(self->ctx, &build, wanted[i].name, wanted[i].kernel);
    return status;
}

/* The filters as a batch of images, with their dilation written out as zeros. */
static conv_status upload_filters(const conv_context *ctx, const convi_problem *p, view *as_image,
                                  void **buffer)
{
    const ptrdiff_t h = convi_window_span(&p->y), w = convi_window_span(&p->x);
    const ptrdiff_t channels = p->in.c / p->groups, planes = convi_distinct_filters(p) * channels;
    const size_t bytes = planes * h * w * sizeof(float);
    float *dense = convi_allocate_zeroed(ctx, bytes, 1);
    for (ptrdiff_t plane = 0; dense && plane < planes; plane++)
        for (ptrdiff_t y = 0; y < p->y.taps; y++)
            for (ptrdiff_t x = 0; x < p->x.taps; x++)
                dense[(plane * h + y * p->y.dilation) * w + x * p->x.dilation] =
                    convi_weight(p, plane / channels, plane % channels, y, x);
    *as_image = (view){channels * h * w, h * w, (int)w, 1, (int)h, (int)w};
    return convi_cl_hand_over(ctx, dense, bytes, buffer);
}

/* Each filter is a pair of one tile with one output, whose terms are the pieces of its window. */
static conv_status make_spectra(convi_cl_correlator *self, const convi_problem *p)
{
    const conv_context *ctx = self->ctx;
    const ptrdiff_t filters = convi_distinct_filters(p);
    fft_job job = self->whole;
    job.family = (fft_family){{.pixel = 1}, job.family.height, job.family.width};
    job.views = (views){0};
    job.y.first = job.x.first = 0;
    job.y.step = job.x.step = job.y.tiles = job.x.tiles = job.groups = job.places = 1;

    convi_cl_correlator maker = {ctx, self->tiling};
    convi_cl_launch launch = {&job, sizeof job, 0, BUFFERS};
    conv_status status = upload_filters(ctx, p, &job.views.in, &launch.buffer[IN].base);
    if (status == CONV_OK)
        status = convi_cl_allocate(ctx, CONV_BUFFER_DEVICE,
                                   2 * sizeof(float) * filters * job.terms * job.family.height *
                                       job.family.width,
                                   &self->spectra);
    launch.buffer[ROOTS].base = self->roots;
    launch.buffer[INPUTS].base = self->spectra;
    if (status == CONV_OK)
        status = make_kernels(&maker, NULL);
    if (status == CONV_OK)
        status = run_forward(&maker, &launch, filters, convi_cl(ctx)->set_up);
    if (status == CONV_OK)
        status = CONVI_CL(clFinish, convi_cl(ctx)->set_up);
    convi_cl_correlator_release(&maker);
    convi_cl_free(launch.buffer[IN].base);
    return status;
}

conv_status convi_cl_correlator_prepare(const conv_context *ctx, const convi_problem *p,
                                        const convi_cl_tiling *tiling, convi_cl_peaks peaks,
                                        convi_cl_correlator *self)
{
    /* A point of a tile takes about as long as so many multiply-adds. */
    const bool is_specialised =
        convi_cl_specialises(ctx, 16 * (double)convi_element_count(&p->out) * tiling->terms);
    self->ctx = ctx;
    self->tiling = *tiling;
    self->whole =
        (fft_job){{convi_cl_forms(p, 1), tiling->y.size, tiling->x.size,
                   is_specialised && tiling->terms == 1, peaks != CONVI_CL_NO_PEAKS,
                   peaks == CONVI_CL_PEAKS_AND_NEAR_ZERO, peaks == CONVI_CL_RELATIVE_PEAKS},
                  convi_cl_views(p),
                  axis_of(&tiling->y, &p->y, p->out.h),
                  axis_of(&tiling->x, &p->x, p->out.w),
                  .groups = (int)p->groups,
                  .channels = (int)(p->in.c / p->groups),
                  .terms = tiling->terms,
                  .group_filters = (int)(p->out.c / p->groups),
                  .filter_stride = convi_distinct_filters(p) > 1};
    conv_status status = upload_roots(self);
    if (status == CONV_OK)
        status = make_spectra(self, p);
    if (status == CONV_OK)
        status = make_kernels(self, is_specialised ? &self->whole.family : NULL);
    return status;
}

void convi_cl_correlator_release(convi_cl_correlator *self)
{
    convi_cl_kernel_release(&self->rows_forward);
    convi_cl_kernel_release(&self->columns_forward);
    convi_cl_kernel_release(&self->columns_back);
    convi_cl_kernel_release(&self->rows_back);
    convi_cl_free(self->roots);
    convi_cl_free(self->spectra);
}

conv_status convi_cl_correlator_gains(const convi_cl_correlator *self, int filters, void **gains)
{
    const conv_context *ctx = self->ctx;
    const convi_cl_build build = {convi_cl_source_fft, convi_cl(ctx)->group};
    convi_cl_kernel kernel = {0};
    conv_status status = convi_cl_allocate(ctx, CONV_BUFFER_DEVICE, filters * sizeof(float), gains);
    const convi_cl_launch launch = {
        &self->whole, sizeof self->whole, filters, 2, {{self->spectra}, {*gains}}};
    if (status == CONV_OK)
        status = convi_cl_kernel_create(ctx, &build, "gains", &kernel);
    if (status == CONV_OK)
        status = convi_cl_run(ctx, &kernel, &launch, convi_cl(ctx)->set_up);
    if (status == CONV_OK)
        status = CONVI_CL(clFinish, convi_cl(ctx)->set_up);
    convi_cl_kernel_release(&kernel);
    return status;
}

/* A batch of pairs is transformed once, and then meets the filters in rounds. */
static conv_status run_batch(const convi_cl_correlator *self, convi_cl_launch *launch, fft_job *job,
                             ptrdiff_t pairs, void *queue)
{
    conv_status status = run_forward(self, launch, pairs, queue);
    for (job->first_filter = 0; job->first_filter < job->group_filters && status == CONV_OK;
         job->first_filter += job->filters) {
        job->filters =
            (int)convi_min(self->tiling.batch_filters, job->group_filters - job->first_filter);
        status = run_columns(self, &self->columns_back, launch, pairs, queue);
        if (status == CONV_OK)
            status =
                run_rows(self, &self->rows_back, launch, pairs * job->filters, job->y.step, queue);
    }
    return status;
}

conv_status convi_cl_correlate(const convi_cl_correlator *self, convi_cl_correlation work)
{
    const convi_cl_tiling *tiling = &self->tiling;
    const convi_operands *at = &work.operands;
    fft_job *job = &work.job;
    job->y.tiles = (int)convi_div_up(job->y.outputs, job->y.step);
    job->x.tiles = (int)convi_div_up(job->x.outputs, job->x.step);
    job->places = (int)convi_div_up((ptrdiff_t)job->y.tiles * job->x.tiles, 2);
    const ptrdiff_t pairs = work.images * job->groups * job->places;
    const ptrdiff_t spectrum = (ptrdiff_t)tiling->input_bytes / tiling->batch_pairs;
    convi_cl_launch launch = {
        job,
        sizeof *job,
        0,
        BUFFERS,
        {[IN] = at->in,
         [OUT] = at->out,
         [RESIDUAL] = at->residual,
         [FILTERS] = work.filters,
         [ROOTS] = {self->roots},
         [SPECTRA] = {self->spectra, work.first_spectrum * spectrum},
         [INPUTS] = at->workspace,
         [OUTPUTS] = {at->workspace.base, at->workspace.offset + (ptrdiff_t)tiling->input_bytes},
         [PEAKS] = work.peaks,
         [NEAR_ZERO] = work.near_zero}};
    conv_status status = CONV_OK;
    for (job->first_pair = 0; job->first_pair < pairs && status == CONV_OK;
         job->first_pair += tiling->batch_pairs)
        status = run_batch(self, &launch, job,
                           convi_min(tiling->batch_pairs, pairs - job->first_pair), at->queue);
    return status;
}
