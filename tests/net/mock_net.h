/* The mock GPU, with the operations of networks. */
#ifndef CONV_TESTS_MOCK_NET_H
#define CONV_TESTS_MOCK_NET_H

#include "mock_gpu.h"

/* Free it with mock_gpu_destroy(). Only one may exist at a time. */
conv_context *mock_net_gpu(void);

#endif
