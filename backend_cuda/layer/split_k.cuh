/*
 * Split-K: a GEMM whose K range is cut into slices. Each slice's partial sums go to the workspace,
 * and a second kernel adds them in a fixed order and applies the epilogue.
 */
#ifndef CONVI_CUDA_LAYER_SPLIT_K_CUH
#define CONVI_CUDA_LAYER_SPLIT_K_CUH

#include "backend_cuda/runtime/op.cuh"

namespace convi
{

/*
 * The problem that the first kernel solves. It has no epilogue, and a NULL bias. Its output is
 * channels-last, with a whole batch for each slice.
 */
convi_problem split_k_problem(const convi_problem &problem, ptrdiff_t splits);

/* The size of the workspace, as a double so that it cannot overflow in an estimate. */
double split_k_bytes(const convi_problem &problem, ptrdiff_t splits);

/* The time that the second kernel adds. */
double split_k_seconds(const convi_problem &problem, ptrdiff_t splits);

/* Appends the second kernel to `gemm`, which it takes over even on failure. */
conv_status split_k_prepare(const conv_context *ctx, const convi_problem &problem, ptrdiff_t splits,
                            convi_op *gemm, convi_op **op);

} // namespace convi

#endif
