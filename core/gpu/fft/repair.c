#include "gpu/fft/repair.h"

#include "backend/context.h"
#include "backend/fft_weights.h"
#include "base/arith.h"
#include "base/error.h"
#include "gpu/fft/line_points.h"
#include "gpu/fft/roots.h"

enum { MIN_SIZE = 64, MAX_SIZE = 1024 };
enum { MAX_ITEMS = 1 << 29 }; /* Of anything that the kernels count in an int. */

static const double COMPLEX_BYTES = 2 * sizeof(double), CODE_BYTES = sizeof(uint16_t);

static convi_repair_axis cut_into(const convi_axis *axis, ptrdiff_t outputs, int size,
                                  ptrdiff_t pieces)
{
    const ptrdiff_t taps = convi_div_up(axis->taps, pieces);
    const ptrdiff_t tiles = convi_div_up(outputs, size - (taps - 1) * axis->dilation);
    return (convi_repair_axis){.first = (int)-axis->pad,
                               .outputs = (int)outputs,
                               .taps = (int)axis->taps,
                               .dilation = (int)axis->dilation,
                               .size = size,
                               .step = (int)convi_div_up(outputs, tiles),
                               .tiles = (int)tiles,
                               .piece_taps = (int)taps,
                               .pieces = (int)convi_div_up(axis->taps, taps)};
}

/* With the number of pieces that takes the fewest transforms. */
static convi_repair_axis cut_axis(const convi_axis *axis, ptrdiff_t outputs, int size,
                                  int main_step)
{
    const ptrdiff_t fewest = convi_div_up(axis->taps, (size - 1) / axis->dilation + 1);
    convi_repair_axis best = cut_into(axis, outputs, size, fewest);
    for (ptrdiff_t pieces = fewest + 1; pieces <= 2 * fewest; pieces += 1 + fewest / 16) {
        const convi_repair_axis cut = cut_into(axis, outputs, size, pieces);
        if ((double)cut.tiles * (cut.pieces + 1) < (double)best.tiles * (best.pieces + 1))
            best = cut;
    }
    best.main_step = main_step;
    best.main_tiles = (int)convi_div_up(outputs, main_step);
    return best;
}

/*
 * The check reads a row of the image for each row of cells, so cells are tall. Yet their windows
 * share enough samples that noise seldom has none that is large, or none that is negative.
 */
static void size_cells(convi_repair_job *job)
{
    enum { SHARED_SAMPLES = 24 };
    job->x.cell = (job->x.taps + 1) / 2;
    const ptrdiff_t each_row = (job->x.taps - job->x.cell + 1) * (ptrdiff_t)job->channels;
    const ptrdiff_t rows = convi_max(convi_div_up(SHARED_SAMPLES, each_row), job->y.taps / 4);
    job->y.cell = (int)convi_max(job->y.taps - rows + 1, 1);
}

/* The runs of so many cells along a tile's axis, as count_blocks() counts them on the device. */
static double count_cells(const convi_repair_axis *axis, int run)
{
    const ptrdiff_t each_phase = convi_div_up(axis->step, axis->dilation);
    return (double)(convi_min(axis->dilation, axis->step) *
                    convi_div_up(each_phase, run * axis->cell));
}

/* Returns the offset of the next part, and moves `*end` past it. Both count in units. */
static int take(double *end, double bytes)
{
    const double offset = *end;
    *end += ceil(bytes / CONVI_REPAIR_UNIT);
    return (int)fmin(offset, MAX_ITEMS);
}

static void lay_out_slot(convi_repair_job *job, bool has_f64)
{
    const double outputs = (double)job->y.step * job->x.step;
    const double rows = job->y.step + (job->y.taps - 1.0) * job->y.dilation;
    double end = 1;
    job->planes =
        take(&end, has_f64 * (double)job->terms * job->y.size / 2 * job->x.size * COMPLEX_BYTES);
    job->row_codes = take(&end, rows * job->x.step * CODE_BYTES);
    job->codes = take(&end, outputs * CODE_BYTES);
    job->pending = take(&end, outputs * CODE_BYTES);
    job->slot_size = take(&end, 0);
}

static void lay_out_workspace(convi_repair_job *job, double pairs, double slots)
{
    double end = 1;
    job->peaks = take(&end, pairs * sizeof(float));
    job->near_zero = take(&end, pairs * sizeof(unsigned));
    job->records = take(&end, (double)job->tiles * sizeof(convi_tile_record));
    job->checked = take(&end, sizeof(unsigned));
    job->arrivals = take(&end, slots * sizeof(unsigned));
    job->cleared = job->list = take(&end, (double)job->tiles * sizeof(int));
    job->cursors = take(&end, 2 * slots * sizeof(convi_repair_cursor));
    job->scratch = take(&end, 0);
}

/* Fills in a plan whose axes are set. Returns its relative cost, or INFINITY if it does not fit. */
static double complete(const convi_problem *p, const convi_repair_device *device,
                       convi_repair_plan *plan)
{
    convi_repair_job *job = &plan->job;
    const double planes = (double)p->in.n * job->groups;
    const double tiles = planes * job->y.tiles * job->x.tiles;
    const double terms = (double)job->channels * job->y.pieces * job->x.pieces;
    const double points = job->y.size / 2.0 * job->x.size,
                 strips = points / (device->group * POINTS);
    const double check_parts = count_cells(&job->y, 1) * count_cells(&job->x, POINTS);
    const int kinds = !device->has_f64                                   ? 0
                      : p->in.type == CONV_F32 || isinf(p->border_value) ? 2
                                                                         : 1;
    const double spectra = kinds * (double)job->distinct_filters * terms;
    if (tiles * check_parts >= MAX_ITEMS || fmax(spectra, terms) * strips >= MAX_ITEMS ||
        spectra * points * COMPLEX_BYTES > (double)device->max_spectra_bytes)
        return INFINITY;
    job->tiles = (int)tiles;
    job->terms = (int)terms;
    job->check_parts = (int)check_parts;
    plan->spectra_bytes = (size_t)(spectra * points * COMPLEX_BYTES);
    plan->spectra_groups = (ptrdiff_t)(spectra * strips);

    lay_out_slot(job, device->has_f64);
    const double slot_bytes = (double)job->slot_size * CONVI_REPAIR_UNIT;
    const double budget = fmax((double)device->slot_budget, (double)plan->main_bytes);
    const double affordable =
        fmin(fmin(tiles, device->work_groups), fmax(floor(budget / slot_bytes), 1));
    /* Teams of a power of two share a tile's strips evenly. */
    const double parts = exp2(ceil(log2(device->work_groups / affordable)));
    const double wanted = device->busy_tiles > 1 || affordable == tiles
                              ? affordable
                              : fmax(floor(device->work_groups / parts), 1);
    lay_out_workspace(job, planes * ceil((double)job->y.main_tiles * job->x.main_tiles / 2),
                      wanted);
    const double header = (double)job->scratch * CONVI_REPAIR_UNIT;
    const double room =
        fmin((double)p->workspace_limit, (double)PTRDIFF_MAX / 2) - CONVI_ALIGNMENT - header;
    if (job->slot_size == MAX_ITEMS || room < fmax(slot_bytes, (double)plan->main_bytes))
        return INFINITY;
    job->slots = (int)fmin(wanted, floor(room / slot_bytes));
    plan->workspace_bytes =
        (size_t)(header + fmax(job->slots * slot_bytes, (double)plan->main_bytes));

    /* Smaller tiles are worth a little more work, since a hard spot then takes less to repair. */
    const double turns = tiles / fmin(job->slots, device->busy_tiles);
    return turns * (terms + 1) * pow(points, 1.15);
}

conv_status convi_repair_choose_tiles(const convi_problem *p, const convi_repair_device *device,
                                      convi_main_pass main_pass, convi_repair_plan *plan)
{
    const convi_repair_plan blank = {
        .has_residual = p->epilogue.has_residual,
        .main_bytes = main_pass.workspace_bytes,
        .job = {.groups = (int)p->groups,
                .channels = (int)(p->in.c / p->groups),
                .group_filters = (int)(p->out.c / p->groups),
                .distinct_filters = (int)convi_distinct_filters(p),
                .sign_base = convi_sign_base((float)convi_filter_taps(p))}};
    const ptrdiff_t largest = convi_min(MAX_SIZE, device->group * POINTS);
    double least = INFINITY;
    for (int height = MIN_SIZE; height <= convi_min(2 * largest, MAX_SIZE); height *= 2)
        for (int width = MIN_SIZE; width <= largest; width *= 2) {
            convi_repair_plan tried = blank;
            tried.job.y = cut_axis(&p->y, p->out.h, height, main_pass.step_y);
            tried.job.x = cut_axis(&p->x, p->out.w, width, main_pass.step_x);
            size_cells(&tried.job);
            const double cost = complete(p, device, &tried);
            if (cost < least) {
                least = cost;
                *plan = tried;
            }
        }
    return least < INFINITY ? CONV_OK
                            : convi_fail(CONV_ERR_UNSUPPORTED,
                                         "the fft algorithm does not apply: its spectra or "
                                         "its workspace would be too large");
}

static void lay_out_constants(const convi_problem *p, convi_repair_plan *plan)
{
    convi_repair_job *job = &plan->job;
    double end = 0;
    take(&end, (job->x.size + job->y.size) * COMPLEX_BYTES);
    job->output_terms = take(&end, (double)p->out.c * sizeof(convi_output_terms));
    job->norms = take(&end, (double)job->distinct_filters * sizeof(convi_filter_norm));
    job->weights = take(&end, job->distinct_filters * convi_filter_taps(p) * sizeof(float));
    plan->constant_bytes = (size_t)fmin(end * CONVI_REPAIR_UNIT, (double)PTRDIFF_MAX);
}

static void fill_roots(const convi_repair_job *job, double *roots)
{
    const int half = job->y.size / 2;
    convi_fill_roots(job->x.size, sizeof *roots, roots);
    convi_fill_roots(half, sizeof *roots, roots + 2 * job->x.size);
    double *factors = roots + 2 * (job->x.size + half);
    for (int y = 0; y < half; y++) {
        *factors++ = cos(acos(-1) * y / job->y.size);
        *factors++ = sin(acos(-1) * y / job->y.size);
    }
}

static conv_status fill_constants(const convi_problem *p, convi_repair_plan *plan, char *constants)
{
    convi_repair_job *job = &plan->job;
    convi_filter_norm *norms = (void *)(constants + (size_t)job->norms * CONVI_REPAIR_UNIT);
    convi_output_terms *terms = (void *)(constants + (size_t)job->output_terms * CONVI_REPAIR_UNIT);
    float *weights = (void *)(constants + (size_t)job->weights * CONVI_REPAIR_UNIT);
    const conv_status status = convi_fft_measure_filters(p, norms, &job->strictest);
    if (status != CONV_OK)
        return status;
    job->repairs_all = !convi_fft_filters_fit_f32(norms, job->distinct_filters);
    plan->needs_no_check = convi_fft_needs_no_check(p, job->strictest);

    fill_roots(job, (void *)constants);
    for (ptrdiff_t k = 0; k < p->out.c; k++)
        terms[k] = (convi_output_terms){
            p->epilogue.bias[k],
            convi_limits_of(norms[k % job->distinct_filters], CONVI_FFT_ERROR_F32, 1).positive};
    for (ptrdiff_t plane = 0; plane < (ptrdiff_t)job->distinct_filters * job->channels; plane++)
        for (ptrdiff_t y = 0; y < p->y.taps; y++)
            for (ptrdiff_t x = 0; x < p->x.taps; x++)
                *weights++ = convi_weight(p, plane / job->channels, plane % job->channels, y, x);
    return CONV_OK;
}

convi_problem convi_main_problem(const convi_problem *problem)
{
    convi_problem main_problem = *problem;
    main_problem.workspace_limit -= problem->workspace_limit / 16; /* For the lists of tiles. */
    return main_problem;
}

conv_status convi_repair_make_constants(const conv_context *ctx, const convi_problem *problem,
                                        convi_repair_plan *plan, void **constants)
{
    *constants = NULL;
    lay_out_constants(problem, plan);
    char *memory = convi_allocate_zeroed(ctx, plan->constant_bytes, 1);
    const conv_status status = memory ? fill_constants(problem, plan, memory) : CONV_ERR_MEMORY;
    if (status != CONV_OK) {
        convi_free(ctx, memory);
        return status;
    }
    if (plan->needs_no_check) {
        plan->job.scratch = 0;
        plan->workspace_bytes = plan->main_bytes;
        plan->spectra_bytes = 0;
    }
    *constants = memory;
    return CONV_OK;
}

convi_repair_job convi_repair_job_for(const convi_repair_plan *plan, const convi_operands *operands)
{
    const convi_address out = operands->out, residual = operands->residual;
    convi_repair_job job = plan->job;
    job.repairs_all |= plan->has_residual && (uintptr_t)residual.base + residual.offset ==
                                                 (uintptr_t)out.base + out.offset;
    job.repairs_all &= !plan->needs_no_check;
    return job;
}

double convi_gpu_fft_penalty(const convi_problem *problem)
{
    /* Small windows stay with the direct sums, which are exact on integers, if those will do. */
    const bool is_small = problem->y.taps * problem->x.taps <= CONVI_GPU_SMALL_TAPS;
    return (is_small ? 4 : 1) * convi_fft_separable_penalty(problem, 0);
}
