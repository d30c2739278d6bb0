/* What gpu/missing_kernels.h needs from OpenCL. A program is built for one input type, IN_TYPE. */
#include "wide.cl"

#include "gpu/missing_args.h"

#define TYPED
typedef uchar sample_type;

INLINE float load_input(global const uchar *in, wide i)
{
    return load(in, IN_TYPE, i);
}

INLINE void store_outputs(global uchar *out, int type, wide first, wide stride, int count,
                          const float *values)
{
    UNROLL
    for (int r = 0; r < CONVI_MISSING_BLOCK; r++)
        if (r < count)
            store(out, type, first + r * stride, values[r]);
}
