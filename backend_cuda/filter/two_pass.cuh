/*
 * Separable filters that are too long, or too widely dilated, for one kernel's tile. A vertical
 * pass writes an image of reals to the workspace, and a horizontal pass filters that.
 */
#ifndef CONVI_CUDA_FILTER_TWO_PASS_CUH
#define CONVI_CUDA_FILTER_TWO_PASS_CUH

#include "backend_cuda/runtime/op.cuh"

namespace convi
{

/* Returns SIZE_MAX if the size overflows. */
inline size_t two_pass_workspace(const convi_problem &problem)
{
    const ptrdiff_t rows = problem.out.n * problem.out.c * problem.out.h;
    if (problem.in.w > CONVI_MAX_EXTENT / rows)
        return SIZE_MAX;
    return size_t(rows * problem.in.w) * sizeof(real) + CONVI_ALIGNMENT;
}

/* The image between the passes: as tall as the output, and otherwise like the input. */
inline convi_layout middle_layout(const convi_problem &problem)
{
    const bool interleaved = convi_is_interleaved(&problem.in);
    convi_layout middle = problem.out;
    middle.type = REAL_TYPE;
    middle.w = problem.in.w;
    const ptrdiff_t pixel = interleaved ? middle.c : 1;
    middle.n_stride = middle.n > 1 ? middle.c * middle.h * middle.w : 0;
    middle.c_stride = middle.c == 1 ? 0 : interleaved ? 1 : middle.h * middle.w;
    middle.h_stride = middle.h > 1 ? middle.w * pixel : 0;
    middle.w_stride = middle.w > 1 ? pixel : 0;
    return middle;
}

/* `zeros` has one for each channel. */
inline conv_status prepare_passes(const conv_context *ctx, convi_problem whole, const real *zeros,
                                  convi_op **op)
{
    const convi_axis one_tap = {1, 1, 1, 0};
    const real one = 1;
    const convi_layout middle = middle_layout(whole);
    whole.needs_compensation = !convi_separable_sums_suffice(&whole);
    whole.workspace_limit = 0;

    convi_problem vertical = whole, horizontal = whole;
    vertical.out = horizontal.in = middle;
    vertical.x = horizontal.y = one_tap;
    vertical.row = horizontal.column = &one;
    double filtered_border = 0;
    for (ptrdiff_t tap = 0; tap < whole.y.taps; tap++)
        filtered_border += double(whole.column[tap]) * whole.border_value;
    horizontal.border_value = real(filtered_border);

    vertical.epilogue = {zeros, false, {}, convi_no_activation()};
    convi_op *first;
    const conv_status status = convi_op_create(ctx, &vertical, nullptr, &first);
    if (status != CONV_OK)
        return status;
    const auto make_second = [&](convi_op **second) {
        return convi_op_create(ctx, &horizontal, nullptr, second);
    };
    return prepare_two_stages(ctx, first, convi_element_count(&middle) * sizeof(real), make_second,
                              op);
}

/* Each factor of a blur is scaled to a gain of 1, so that both passes are blurs and stay finite. */
inline conv_status prepare_two_passes(const conv_context *ctx, convi_problem whole, convi_op **op)
{
    const ptrdiff_t height = whole.y.taps, width = whole.x.taps;
    real *column =
        static_cast<real *>(convi_allocate_zeroed(ctx, height + width + whole.out.c, sizeof(real)));
    if (!column)
        return CONV_ERR_MEMORY;
    real *row = column + height;
    const double gain = whole.is_blur ? convi_measure_reals(&whole, whole.column, height).gain : 1;
    for (ptrdiff_t y = 0; y < height; y++)
        column[y] = real(whole.column[y] / gain);
    for (ptrdiff_t x = 0; x < width; x++)
        row[x] = real(whole.row[x] * gain);
    whole.column = column;
    whole.row = row;
    const conv_status status = prepare_passes(ctx, whole, row + width, op);
    convi_free(ctx, column);
    return status;
}

} // namespace convi

#endif
