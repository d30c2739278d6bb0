/* Chooses the tiles of the check and the repair, and lays out their constants and workspace. */
#include "gpu/fft/repair.h"

#include "backend/fft_weights.h"
#include "base/arith.h"
#include "base/error.h"
#include "gpu/fft/line_points.h"

enum { MAX_ITEMS = 1 << 29 }; /* The limit on all that the kernels count in an int. */

static const double COMPLEX_BYTES = 2 * sizeof(double), CODE_BYTES = sizeof(uint16_t);

static convi_repair_axis cut_into(const convi_axis *axis, ptrdiff_t outputs, int size,
                                  ptrdiff_t partitions)
{
    const ptrdiff_t taps = convi_div_up(axis->taps, partitions);
    const ptrdiff_t tiles = convi_div_up(outputs, size - (taps - 1) * axis->dilation);
    return (convi_repair_axis){.first = (int)-axis->pad,
                               .outputs = (int)outputs,
                               .taps = (int)axis->taps,
                               .dilation = (int)axis->dilation,
                               .size = size,
                               .step = (int)convi_div_up(outputs, tiles),
                               .tiles = (int)tiles,
                               .partition_taps = (int)taps,
                               .partitions = (int)convi_div_up(axis->taps, taps)};
}

/* Picks the number of partitions that takes the fewest transforms. */
static convi_repair_axis cut_axis(const convi_axis *axis, ptrdiff_t outputs, int size,
                                  int main_step)
{
    const ptrdiff_t fewest = convi_div_up(axis->taps, (size - 1) / axis->dilation + 1);
    convi_repair_axis best = cut_into(axis, outputs, size, fewest);
    for (ptrdiff_t partitions = fewest + 1; partitions <= 2 * fewest;
         partitions += 1 + fewest / 16) {
        const convi_repair_axis cut = cut_into(axis, outputs, size, partitions);
        if ((double)cut.tiles * (cut.partitions + 1) < (double)best.tiles * (best.partitions + 1))
            best = cut;
    }
    best.main_step = main_step;
    best.main_tiles = (int)convi_div_up(outputs, main_step);
    return best;
}

/*
 * Sizes the check's cells. It reads an image row for each row of cells, so tall cells are cheap.
 * Yet a cell's windows must share enough samples that noise almost always has a large and a
 * negative one among them.
 */
static void size_cells(convi_repair_args *args)
{
    enum { SHARED_SAMPLES = 24, SCANNED_ROWS = 16 };
    args->x.cell = (args->x.taps + 1) / 2;
    const ptrdiff_t each_row = (args->x.taps - args->x.cell + 1) * (ptrdiff_t)args->channels;
    const ptrdiff_t rows = convi_max(convi_div_up(SHARED_SAMPLES, each_row), args->y.taps / 4);
    args->y.cell = (int)convi_max(args->y.taps - rows + 1, 1);
    if (args->has_holes) { /* A work-item may then read all the outputs of its cells. */
        args->x.cell = 1;
        args->y.cell = (int)convi_min(args->y.cell, SCANNED_ROWS);
    }
}

/* Counts the runs of `run` cells along a tile's axis, as count_blocks() does on the device. */
static double count_cells(const convi_repair_axis *axis, int run)
{
    const ptrdiff_t each_phase = convi_div_up(axis->step, axis->dilation);
    return (double)(convi_min(axis->dilation, axis->step) *
                    convi_div_up(each_phase, run * axis->cell));
}

/* Returns the offset of the next part, and moves `*end` past it. Both count in units. */
static int append(double *end, double bytes)
{
    const double offset = *end;
    *end += ceil(bytes / CONVI_REPAIR_UNIT);
    return (int)fmin(offset, MAX_ITEMS);
}

static void lay_out_slot(convi_repair_args *args, bool has_f64)
{
    const double outputs = (double)args->y.step * args->x.step;
    const double rows = args->y.step + (args->y.taps - 1.0) * args->y.dilation;
    double end = 1;
    args->planes = append(&end, has_f64 * (double)args->terms * args->y.size / 2 * args->x.size *
                                    COMPLEX_BYTES);
    args->row_codes = append(&end, rows * args->x.step * CODE_BYTES);
    args->codes = append(&end, outputs * CODE_BYTES);
    args->pending = append(&end, outputs * CODE_BYTES);
    args->slot_size = append(&end, 0);
}

static void lay_out_workspace(convi_repair_args *args, double pairs, double slots)
{
    double end = 1;
    args->max_abs = append(&end, pairs * sizeof(float));
    args->near_zero = append(&end, pairs * sizeof(unsigned));
    args->records = append(&end, (double)args->tiles * sizeof(convi_tile_record));
    args->checked = append(&end, sizeof(unsigned));
    args->arrivals = append(&end, slots * sizeof(unsigned));
    args->cleared = args->list = append(&end, (double)args->tiles * sizeof(int));
    args->cursors = append(&end, 2 * slots * sizeof(convi_repair_cursor));
    args->scratch = append(&end, 0);
}

/* Fills in a plan whose axes are set. Returns its relative cost, or INFINITY if it does not fit. */
static double complete_plan(const convi_problem *p, const convi_repair_device *device,
                            convi_repair_plan *plan)
{
    convi_repair_args *args = &plan->args;
    const double planes = (double)p->in.n * args->groups;
    const double tiles = planes * args->y.tiles * args->x.tiles;
    const double terms = (double)args->channels * args->y.partitions * args->x.partitions;
    const double points = args->y.size / 2.0 * args->x.size,
                 strips = points / (device->group * POINTS);
    const double check_items =
        REAL_IS_F64 ? 1 : count_cells(&args->y, 1) * count_cells(&args->x, POINTS);
    /* Counting infinities takes the spectra of the weights' signs too. */
    const bool has_infinities = !convi_is_integer(p->in.type) || isinf(p->border_value);
    const int kinds = !device->has_f64 ? 0 : has_infinities ? 2 : 1;
    const double spectra = kinds * (double)args->distinct_filters * terms;
    if (tiles * check_items >= MAX_ITEMS || fmax(spectra, terms) * strips >= MAX_ITEMS ||
        spectra * points * COMPLEX_BYTES > (double)device->max_spectra_bytes)
        return INFINITY;
    args->tiles = (int)tiles;
    args->terms = (int)terms;
    args->check_items = (int)check_items;
    plan->spectra_bytes = (size_t)(spectra * points * COMPLEX_BYTES);
    plan->spectra_groups = (ptrdiff_t)(spectra * strips);

    lay_out_slot(args, device->has_f64);
    const double slot_bytes = (double)args->slot_size * CONVI_REPAIR_UNIT;
    const double budget = fmax((double)device->slot_budget, (double)plan->main_bytes);
    const double affordable =
        fmin(fmin(tiles, device->work_groups), fmax(floor(budget / slot_bytes), 1));
    /* Clusters of a power of two share a tile's strips evenly. */
    const double cluster_size = exp2(ceil(log2(device->work_groups / affordable)));
    const double wanted = device->busy_tiles > 1 || affordable == tiles
                              ? affordable
                              : fmax(floor(device->work_groups / cluster_size), 1);
    lay_out_workspace(args, planes * ceil((double)args->y.main_tiles * args->x.main_tiles / 2),
                      wanted);
    const double header = (double)args->scratch * CONVI_REPAIR_UNIT;
    const double room =
        fmin((double)p->workspace_limit, (double)PTRDIFF_MAX / 2) - CONVI_ALIGNMENT - header;
    if (args->slot_size == MAX_ITEMS || room < fmax(slot_bytes, (double)plan->main_bytes))
        return INFINITY;
    args->slots = (int)fmin(wanted, floor(room / slot_bytes));
    plan->workspace_bytes =
        (size_t)(header + fmax(args->slots * slot_bytes, (double)plan->main_bytes));

    /* The exponent favours small tiles, in which a local outlier takes less to repair. */
    const double waves = tiles / fmin(args->slots, device->busy_tiles);
    return waves * (terms + 1) * pow(points, 1.15);
}

conv_status REAL_NAME(convi_repair_choose_tiles)(const convi_problem *p,
                                                 const convi_repair_device *device,
                                                 const convi_fft_tiling *main_pass,
                                                 convi_repair_plan *plan)
{
    const convi_repair_plan blank = {
        .main_bytes = main_pass->workspace_bytes,
        .args = {.groups = (int)p->groups,
                 .channels = (int)(p->in.c / p->groups),
                 .group_filters = (int)(p->out.c / p->groups),
                 .distinct_filters = (int)convi_distinct_filters(p),
                 .has_holes = p->missing.has_anchor,
                 .sign_base = (float)convi_sign_base((real)convi_filter_taps(p))}};
    const ptrdiff_t largest = convi_min(CONVI_FFT_MAX_SIZE, device->group * POINTS);
    double min_cost = INFINITY;
    for (int height = CONVI_FFT_MIN_SIZE; height <= convi_min(2 * largest, CONVI_FFT_MAX_SIZE);
         height *= 2)
        for (int width = CONVI_FFT_MIN_SIZE; width <= largest; width *= 2) {
            convi_repair_plan tried = blank;
            tried.args.y = cut_axis(&p->y, p->out.h, height, main_pass->y.step);
            tried.args.x = cut_axis(&p->x, p->out.w, width, main_pass->x.step);
            size_cells(&tried.args);
            const double cost = complete_plan(p, device, &tried);
            if (cost < min_cost) {
                min_cost = cost;
                *plan = tried;
            }
        }
    return min_cost < INFINITY ? CONV_OK
                               : convi_fail(CONV_ERR_UNSUPPORTED,
                                            "the fft algorithm does not apply: its spectra or "
                                            "its workspace would be too large");
}

/* Returns their size in bytes. */
static size_t lay_out_constants(const convi_problem *p, convi_repair_args *args)
{
    double end = 0;
    append(&end, (args->x.size + args->y.size) * COMPLEX_BYTES);
    args->output_terms = append(&end, (double)p->out.c * sizeof(convi_output_terms));
    args->norms = append(&end, (double)args->distinct_filters * sizeof(convi_filter_norm));
    args->weights = append(&end, args->distinct_filters * convi_filter_taps(p) * sizeof(real));
    return (size_t)fmin(end * CONVI_REPAIR_UNIT, (double)PTRDIFF_MAX);
}

static void fill_twiddles(const convi_repair_args *args, double *twiddles)
{
    const int half = args->y.size / 2;
    convi_fill_twiddles(args->x.size, sizeof *twiddles, twiddles);
    convi_fill_twiddles(half, sizeof *twiddles, twiddles + 2 * args->x.size);
    double *factors = twiddles + 2 * (args->x.size + half);
    for (int y = 0; y < half; y++) {
        *factors++ = cos(acos(-1) * y / args->y.size);
        *factors++ = sin(acos(-1) * y / args->y.size);
    }
}

static conv_status fill_constants(const convi_problem *p, convi_repair_plan *plan, char *constants)
{
    convi_repair_args *args = &plan->args;
    convi_filter_norm *norms = (void *)(constants + (size_t)args->norms * CONVI_REPAIR_UNIT);
    convi_output_terms *terms =
        (void *)(constants + (size_t)args->output_terms * CONVI_REPAIR_UNIT);
    real *weights = (void *)(constants + (size_t)args->weights * CONVI_REPAIR_UNIT);
    const conv_status status = convi_fft_measure_filters(p, norms, &args->strictest);
    if (status != CONV_OK)
        return status;
    args->repairs_all = REAL_IS_F64 || !convi_fft_filters_fit_f32(norms, args->distinct_filters);
    plan->needs_no_check = convi_fft_needs_no_check(p, args->strictest);

    fill_twiddles(args, (void *)constants);
    for (ptrdiff_t k = 0; k < p->out.c; k++)
        terms[k] = (convi_output_terms){
            p->epilogue.bias[k],
            convi_limits_of(norms[k % args->distinct_filters], CONVI_FFT_ERROR, 1).positive};
    for (ptrdiff_t plane = 0; plane < convi_weight_planes(p); plane++)
        for (ptrdiff_t y = 0; y < p->y.taps; y++)
            for (ptrdiff_t x = 0; x < p->x.taps; x++)
                *weights++ = convi_weight(p, plane / args->channels, plane % args->channels, y, x);
    return CONV_OK;
}

void REAL_NAME(convi_repair_upload)(convi_resources *owner, const convi_problem *problem,
                                    convi_repair_plan *plan)
{
    const size_t bytes = lay_out_constants(problem, &plan->args);
    char *constants = convi_own_temporary(owner, bytes, 1);
    if (constants)
        owner->status = fill_constants(problem, plan, constants);
    plan->constants = convi_own_upload(owner, constants, bytes);
    if (plan->needs_no_check) {
        plan->args.scratch = 0;
        plan->workspace_bytes = plan->main_bytes;
    } else {
        plan->spectra = convi_own_device(owner, plan->spectra_bytes);
    }
}
