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

inline conv_status prepare_two_passes(const conv_context *ctx, convi_problem whole, convi_op **op)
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

    void *zeros = convi_allocate_zeroed(ctx, middle.c, sizeof(real));
    if (!zeros)
        return CONV_ERR_MEMORY;
    vertical.epilogue = {static_cast<real *>(zeros), false, {}, convi_no_activation()};
    convi_op *first;
    const conv_status status = convi_op_create(ctx, &vertical, nullptr, &first);
    convi_free(ctx, zeros);
    if (status != CONV_OK)
        return status;
    const auto make_second = [&](convi_op **second) {
        return convi_op_create(ctx, &horizontal, nullptr, second);
    };
    return prepare_two_stages(ctx, first, convi_element_count(&middle) * sizeof(real), make_second,
                              op);
}

} // namespace convi

#endif
