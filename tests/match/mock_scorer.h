/* The mock GPU, taught to score and to stretch. */
#ifndef CONV_TESTS_MOCK_SCORER_H
#define CONV_TESTS_MOCK_SCORER_H

#include "../memory/mock_gpu.h"

/* mock_gpu_destroy() takes it. */
conv_context *mock_matching_gpu(size_t strip_bytes);

#endif
