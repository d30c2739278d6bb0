/* Copies the caller's weights and bias into packed reals, in cross-correlation's order. */
#include "backend/context.h"
#include "base/arith.h"
#include "base/error.h"
#include "plan/problem.h"

/* Transposed weights are [c][k] within each group. Returns a plane's index in the order [k][c]. */
static ptrdiff_t transposed_plane(const convi_layout *weights, ptrdiff_t groups, ptrdiff_t plane)
{
    const ptrdiff_t channels = weights->n / groups, within = plane % (channels * weights->c);
    return plane - within + within % weights->c * channels + within / weights->c;
}

/* Copies a plane of weights into reals. `number` counts the planes, for a message. */
static conv_status pack_plane(const convi_problem *p, const char *name, const convi_layout *l,
                              const char *plane, ptrdiff_t number, bool flip, void *packed)
{
    const ptrdiff_t taps = l->h * l->w, x_bytes = convi_byte_offset(l, 0, 0, 0, 1);
    for (ptrdiff_t y = 0; y < l->h; y++) {
        const char *row = plane + convi_byte_offset(l, 0, 0, y, 0);
        for (ptrdiff_t x = 0, tap = y * l->w; x < l->w; x++, tap++) {
            const double value = convi_sample_f64(l->type, row + x * x_bytes);
            if (!isfinite(convi_round_real(p, value)))
                return convi_fail(CONV_ERR_ARGUMENT, "element %td of %s is %g; it must be finite%s",
                                  number * taps + tap, name, value,
                                  isfinite(value) ? " in f32" : "");
            convi_set_real(p, packed, flip ? taps - 1 - tap : tap, value);
        }
    }
    return CONV_OK;
}

/* `transposed_groups` is 0 unless these are the filters of a transposed convolution. */
static conv_status pack(const convi_problem *p, const char *name, const conv_tensor *tensor,
                        bool flip, ptrdiff_t transposed_groups, char *packed)
{
    const convi_layout l = p->in.d > 0 ? convi_volume_of(tensor) : convi_layout_of(tensor);
    convi_address address;
    conv_status status = convi_address_read(name, tensor, &address);

    const ptrdiff_t plane_bytes = l.h * l.w * convi_real_bytes(p), depth = convi_slices(&l);
    const ptrdiff_t channels = p->in.c / p->groups;
    for (ptrdiff_t pair = 0, n = 0, c = 0; n < l.n && status == CONV_OK; pair++) {
        ptrdiff_t first = transposed_groups ? transposed_plane(&l, transposed_groups, pair) : pair;
        if (depth > 1) /* A volume's filter is packed as [kd][c]. */
            first += first / channels * channels * (depth - 1);
        for (ptrdiff_t z = 0; z < depth && status == CONV_OK; z++) {
            const char *plane = convi_element_at(address, &l, n, c, 0, 0);
            status =
                pack_plane(p, name, &l, plane + convi_slice_offset(&l, z), pair * depth + z, flip,
                           packed + (first + (flip ? depth - 1 - z : z) * channels) * plane_bytes);
        }
        if (++c == l.c) /* Dividing would take most of the time of a 1x1 layer's plan. */
            c = 0, n++;
    }
    return status;
}

static int largest_exponent(const convi_problem *p, const void *reals, ptrdiff_t count)
{
    double largest = 0;
    int exponent;
    for (ptrdiff_t i = 0; i < count; i++)
        largest = fabs(convi_real(p, reals, i)) > largest ? fabs(convi_real(p, reals, i)) : largest;
    frexp(largest, &exponent);
    return exponent;
}

/*
 * Moves a power of two between a column and a row of very unlike sizes, so that the first pass
 * neither overflows nor underflows where the kernel as a whole would not.
 */
static void balance_factors(const convi_problem *p, void *column, void *row)
{
    enum { MAX_SHIFT = 8 };
    const int shift =
        (largest_exponent(p, column, p->y.taps) - largest_exponent(p, row, p->x.taps)) / 2;
    if (convi_abs(shift) <= MAX_SHIFT)
        return;
    for (ptrdiff_t y = 0; y < p->y.taps; y++)
        convi_set_real(p, column, y, ldexp(convi_real(p, column, y), -shift));
    for (ptrdiff_t x = 0; x < p->x.taps; x++)
        convi_set_real(p, row, x, ldexp(convi_real(p, row, x), shift));
}

conv_status convi_problem_load_weights(const conv_context *ctx, const conv_desc *desc,
                                       convi_problem *problem, void **storage)
{
    const int64_t rank = desc->weights.rank;
    const ptrdiff_t tube = desc->tube.rank != 0 ? problem->z.taps : 0;
    const ptrdiff_t filter = rank == 0 ? problem->y.taps + problem->x.taps + tube
                                       : (ptrdiff_t)convi_filter_taps(problem);
    const ptrdiff_t count = rank >= 4 ? problem->out.c * filter : filter;
    const ptrdiff_t bytes = convi_real_bytes(problem);
    char *packed = *storage = convi_allocate_zeroed(ctx, count + problem->out.c, bytes);
    if (!packed)
        return CONV_ERR_MEMORY;

    conv_status status;
    if (rank == 0) {
        problem->any_column = packed;
        problem->any_row = packed + problem->y.taps * bytes;
        status = pack(problem, "the column", &desc->column, desc->flip, 0, packed);
        if (status == CONV_OK)
            status = pack(problem, "the row", &desc->row, desc->flip, 0,
                          packed + problem->y.taps * bytes);
        if (status == CONV_OK)
            balance_factors(problem, packed, packed + problem->y.taps * bytes);
        if (status == CONV_OK && tube > 0) {
            char *reals = packed + (filter - tube) * bytes;
            problem->any_tube = reals;
            status = pack(problem, "the tube", &desc->tube, desc->flip, 0, reals);
        }
    } else {
        status = pack(problem, "the weights tensor", &desc->weights, desc->flip,
                      desc->transposed && rank >= 4 ? problem->groups : 0, packed);
        problem->any_weights = packed;
        problem->filter_stride =
            status == CONV_OK && convi_reals_repeat(problem, packed, count, filter) ? 0 : filter;
    }
    char *bias = packed + count * bytes;
    problem->epilogue.any_bias = bias;
    if (status == CONV_OK && desc->bias.rank != 0)
        status = pack(problem, "the bias", &desc->bias, false, 0, bias);
    return status == CONV_OK ? convi_missing_choose_method(problem) : status;
}
