#include "memory/staging.h"

#include "base/error.h"

conv_status convi_staged_create(const conv_context *ctx, const convi_problem *problem,
                                const char *algorithm, convi_op **op)
{
    (void)ctx, (void)problem, (void)algorithm;
    *op = NULL;
    return convi_fail(CONV_ERR_UNSUPPORTED, "a GPU takes only tensors in device memory");
}
