/*
 * The library's C headers, with C linkage. They have no guards for C++ of their own, so .cu and
 * .cuh files include them only through this one.
 */
#ifndef CONVI_CUDA_C_HEADERS_CUH
#define CONVI_CUDA_C_HEADERS_CUH

extern "C" {
#include "backend/accuracy.h"
#include "backend/algorithm.h"
#include "backend/pooling.h"
#include "backend/stretch.h"
#include "backend_cuda/algorithms.h"
#include "backend_cuda/layer/cublas.h"
#include "backend_cuda/pool/textures.h"
#include "backend_cuda/runtime/runtime.h"
#include "base/arith.h"
#include "base/border.h"
#include "base/error.h"
#include "base/layout.h"
#include "gpu/divisor.h"
#include "gpu/fft/repair.h"
#include "gpu/filter.h"
#include "gpu/match/device.h"
#include "gpu/missing.h"
#include "gpu/rank/plan.h"
#include "gpu/resize.h"
}

/* What is compiled for doubles (base/real.h) gets a namespace of its own. */
#ifdef REAL_IS_DOUBLE
#define convi convi_f64
#endif

namespace convi
{

#ifdef REAL_IS_DOUBLE
struct alignas(16) real4 {
    double x, y, z, w;
};
#else
using real4 = float4;
#endif

} // namespace convi

#endif
