/* The mock GPU, with a scorer and stretching that run on the CPU. */
#ifndef CONV_TESTS_MOCK_SCORER_H
#define CONV_TESTS_MOCK_SCORER_H

#include "../memory/mock_gpu.h"

/* Free it with mock_gpu_destroy(). */
conv_context *mock_matching_gpu(size_t strip_bytes);

#endif
