/* Convolves each tile with one transform in reals if that meets the error bounds, or else in bands.
 */
#include "base/arith.h"
#include "cpu/fft/convolve.h"

static void *suballocate(char *memory, ptrdiff_t *used, ptrdiff_t count, ptrdiff_t element_bytes)
{
    char *buffer = memory ? memory + *used : NULL;
    *used += convi_round_up(count * element_bytes, CONVI_ALIGNMENT);
    return buffer;
}

ptrdiff_t convi_fft_tile_lay_out(convi_fft_tile *t, char *memory)
{
    const convi_fft *own = &t->op->fft, *f64 = &t->op->fft_f64;
    ptrdiff_t used = 0;
    t->line = suballocate(memory, &used, own->line_elements, sizeof(double));
    t->row = suballocate(memory, &used, own->stride, sizeof *t->row);
    t->planes = suballocate(memory, &used, t->op->planes * own->plane_elements, sizeof *t->planes);
    t->spectra =
        suballocate(memory, &used, t->op->channels * f64->spectrum_elements, sizeof(double));
    t->work = suballocate(memory, &used, convi_max(own->plane_elements, f64->plane_elements),
                          sizeof(double));
    t->codes = suballocate(memory, &used, own->plane_elements + CONVI_CODE_SLACK, sizeof *t->codes);
    return used;
}

void convi_fft_read_row(const convi_fft_tile *t, ptrdiff_t c, ptrdiff_t y, real *row)
{
    const convi_problem *p = &t->op->problem;
    const convi_kernels *kernels = t->op->base.kernels;
    if (t->corner) {
        kernels->line->load(p->in.type,
                            t->corner +
                                convi_byte_offset(&p->in, 0, t->group * t->op->channels + c, y, 0),
                            p->in.w_stride, t->width, row);
        return;
    }
    const convi_row_reader reader = convi_input_reader(kernels, p);
    const char *from = convi_input_row(p, t->operands, t->n, t->group * t->op->channels + c,
                                       t->y * p->y.stride - p->y.pad + y);
    convi_read_row(&reader, from, t->x * p->x.stride - p->x.pad, 1, t->width, row);
}

/* Loads a channel, padded with zeros. Returns max(abs(sample)), or 0 if nothing needs it. */
static real read_plane(const convi_fft_tile *t, ptrdiff_t c, real *plane)
{
    const convi_fft_op *op = t->op;
    const convi_layout *in = &op->problem.in;
    const convi_band_kernels *kernels = op->base.kernels->bands;
    const convi_area whole = {2 * op->fft.y.points, op->fft.x.points, op->fft.stride};
    if (t->corner && convi_has_float_rows(in) && t->width >= op->base.kernels->lanes) {
        const char *from = t->corner + convi_byte_offset(in, 0, t->group * op->channels + c, 0, 0);
        convi_fft_pad(&op->fft, t->height, t->width, 0, plane);
        return kernels->copy_with_peak((convi_area){t->height, t->width, whole.stride},
                                       (const real *)from, in->h_stride, plane);
    }
    for (ptrdiff_t y = 0; y < t->height; y++)
        convi_fft_read_row(t, c, y, plane + y * whole.stride);
    convi_fft_pad(&op->fft, t->height, t->width, 0, plane);
    return op->needs_no_check ? 0 : kernels->peak(whole, plane);
}

/*
 * Transforms the channels, with `plane` as scratch, and finds their largest magnitude.
 * Clears `*windows_reach` if some window's own largest magnitude may be too far below that. Returns
 * false, and stops, once it is clear that one band will not do.
 */
static bool transform_channels(const convi_fft_tile *t, real *plane, real *peak,
                               bool *windows_reach)
{
    const convi_fft_op *op = t->op;
    const convi_fft *fft = &op->fft;
    *peak = 0;
    for (ptrdiff_t c = 0; c < op->channels; c++) {
        const real own = read_plane(t, c, plane);
        if (!convi_fits_fft(own))
            return false;
        *peak = REAL_MATH(fmax)(*peak, own);
        const convi_error_limits limits = convi_limits_of(op->strictest, CONVI_FFT_ERROR, *peak);
        *windows_reach = c + 1 < op->channels || convi_windows_reach(t, limits.window_code);
        if (!*windows_reach && !t->operands->mask)
            return false;
        fft->kernels->forward(fft, plane, plane, (real *)t->spectra + c * fft->spectrum_elements,
                              NULL);
    }
    return true;
}

/* Whether a filter's outputs meet the bound that is relative to each of them, if it applies. */
static bool outputs_are_accurate(const convi_fft_tile *t, ptrdiff_t k, real peak, const real *plane)
{
    const convi_filter_norm norm = t->op->norms[convi_fft_distinct_filter(t->op, k)];
    if (norm.bound != CONVI_BOUND_OUTPUT)
        return true;
    const real min = convi_limits_of(norm, CONVI_FFT_ERROR, peak).positive;
    return (plane[0] >= min && t->op->base.kernels->bands->minimum(t->windows, plane) >= min) ||
           convi_windows_hold_negatives(t);
}

/*
 * Whether the outputs that the caller's mask keeps prove their own accuracy. As abs(output) is at
 * most M * S, a large output shows that its window's M is close enough to the tile's peak.
 */
static bool masked_outputs_are_accurate(const convi_fft_tile *t, ptrdiff_t k, real peak,
                                        const real *plane)
{
    const convi_layout *in = &t->op->problem.in;
    const convi_kernels *kernels = t->op->base.kernels;
    const convi_filter_norm norm = t->op->norms[convi_fft_distinct_filter(t->op, k)];
    const real min =
        norm.gain * convi_code_ceiling(convi_limits_of(norm, CONVI_FFT_ERROR, peak).window_code);
    for (ptrdiff_t y = 0; t->operands->mask && y < t->rows; y++) {
        const char *mask =
            (const char *)t->operands->mask + convi_byte_offset(in, t->n, k, t->y + y, t->x);
        if (in->w_stride != 1)
            kernels->line->load(REAL_TYPE, mask, in->w_stride, t->columns, t->row);
        if (kernels->bands->any_below(plane + y * t->op->fft.stride,
                                      in->w_stride == 1 ? (const real *)mask : t->row, t->columns,
                                      min))
            return false;
    }
    return t->operands->mask != NULL;
}

/* The epilogue for `op->interleave` output channels, from `k` on. */
static void write_channels(const convi_fft_tile *t, ptrdiff_t k, real *planes)
{
    const convi_fft_op *op = t->op;
    const convi_problem *p = &op->problem;
    const convi_kernels *kernels = op->base.kernels;
    for (ptrdiff_t y = 0; y < t->rows; y++) {
        real *outputs = planes + y * p->y.stride * op->fft.stride;
        if (op->stores_directly) {
            char *out = convi_element_at(t->operands->out, &p->out, t->n, k, t->y + y, t->x);
            kernels->line->emit(outputs, t->columns, p->epilogue.bias[k], op->base.streams,
                                (real *)out, convi_byte_offset(&p->out, 0, 0, 2, 0));
            continue;
        }
        for (ptrdiff_t c = 0; c < op->interleave; c++) {
            real *line = outputs + c * op->fft.plane_elements;
            for (ptrdiff_t x = 1; p->x.stride > 1 && x < t->columns; x++)
                line[x] = line[x * p->x.stride];
            if (p->epilogue.bias[k + c] != 0)
                kernels->line->emit(line, t->columns, p->epilogue.bias[k + c], false, line, 0);
        }
        const convi_row_sums row = {outputs, op->fft.plane_elements, t->n,      k, t->y + y,
                                    t->x,    op->interleave,         t->columns};
        convi_write_row(kernels, p, t->operands, &row);
    }
}

/* Computes the group's filters in turn. Returns the first that missed its bound, or the end. */
static ptrdiff_t filter_whole(const convi_fft_tile *t, real peak, bool windows_reach)
{
    const convi_fft_op *op = t->op;
    const convi_fft *fft = &op->fft;
    convi_fft_ahead ahead = t->ahead;
    ahead.rows = convi_div_up(ahead.rows, op->filters);
    ptrdiff_t k = t->group * op->filters;
    for (; k < (t->group + 1) * op->filters; k++) {
        real *plane = t->planes + k % op->interleave * fft->plane_elements;
        const convi_fft_product product = {
            t->spectra,   convi_fft_spectra_of(op, CONVI_WEIGHTS_REAL, k, NULL),
            op->channels, t->windows.columns,
            t->line,      ahead};
        ahead.at += ahead.rows * ahead.stride_bytes;
        fft->kernels->inverse(fft, &product, plane);
        if (!(windows_reach && outputs_are_accurate(t, k, peak, plane)) &&
            !masked_outputs_are_accurate(t, k, peak, plane))
            break;
        if ((k + 1) % op->interleave == 0)
            write_channels(t, k + 1 - op->interleave, t->planes);
    }
    return k;
}

static void filter_group(const convi_fft_tile *t)
{
    const convi_fft_op *op = t->op;
    const ptrdiff_t first = t->group * op->filters, end = first + op->filters;
    const ptrdiff_t plane = op->fft.plane_elements;
    real peak;
    bool windows_reach = false;
    const bool tries_whole =
        op->fits_reals &&
        transform_channels(t, t->planes + first % op->interleave * plane, &peak, &windows_reach);
    for (ptrdiff_t k = tries_whole ? filter_whole(t, peak, windows_reach) : first; k < end;
         k += op->planes) {
        const ptrdiff_t count = convi_min(op->planes, end - k), in_pixel = k % op->interleave;
        convi_fft_by_bands(t, k, count, tries_whole, t->planes + in_pixel * plane);
        for (ptrdiff_t i = 0; i + op->interleave <= in_pixel + count; i += op->interleave)
            write_channels(t, k - in_pixel + i, t->planes + i * plane);
    }
}

static convi_fft_tile tile_of_task(const convi_fft_op *op, const convi_operands *operands,
                                   ptrdiff_t index)
{
    const convi_problem *p = &op->problem;
    index = convi_tile_of_task(index, op->base.partition.tasks, op->base.partition.workers);
    convi_fft_tile t = {.op = op, .operands = operands};
    t.x = convi_take_index(&index, op->tiling.across) * op->tiling.columns;
    t.y = convi_take_index(&index, op->tiling.down) * op->tiling.rows;
    t.group = convi_take_index(&index, p->groups / op->task_groups);
    t.n = index;
    t.rows = convi_min(op->tiling.rows, p->out.h - t.y);
    t.columns = convi_min(op->tiling.columns, p->out.w - t.x);
    t.height = convi_input_span(&p->y, t.rows);
    t.width = convi_input_span(&p->x, t.columns);
    t.windows = (convi_area){(t.rows - 1) * p->y.stride + 1, (t.columns - 1) * p->x.stride + 1,
                             op->fft.stride};
    const ptrdiff_t top = t.y * p->y.stride - p->y.pad, left = t.x * p->x.stride - p->x.pad;
    if (top >= 0 && left >= 0 && top + t.height <= p->in.h && left + t.width <= p->in.w)
        t.corner = convi_element_at(operands->in, &p->in, t.n, 0, top, left);
    return t;
}

void convi_fft_compute(const void *self, convi_cpu_task task)
{
    const convi_fft_op *op = self;
    const convi_problem *p = &op->problem;
    const convi_operands *operands = task.operands;
    const ptrdiff_t next_task = task.strip + op->base.partition.workers;
    convi_fft_tile t = tile_of_task(op, operands, task.strip);
    if (next_task < op->base.partition.tasks) {
        const convi_fft_tile next = tile_of_task(op, operands, next_task);
        const char *pixels =
            convi_element_at(operands->in, &p->in, next.n, next.group * op->channels, 0, 0);
        t.ahead = convi_fft_rows_ahead(&p->in, pixels, next.y * p->y.stride - p->y.pad,
                                       next.x * p->x.stride - p->x.pad, next.height, next.width);
    }
    convi_fft_tile_lay_out(&t, task.memory);

    for (const ptrdiff_t end = t.group + op->task_groups; t.group < end; t.group++)
        filter_group(&t);
}
