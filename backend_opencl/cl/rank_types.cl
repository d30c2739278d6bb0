/* What the kernels in gpu/rank need from OpenCL. */
#include "wide.cl"

#include "gpu/rank/rank_args.h"

#if BYTES == 1
typedef uchar sample;
#elif BYTES == 2
typedef ushort sample;
#else
typedef uint sample;
#endif
typedef uint word;

#define AWAIT_INPUT()
#define take_digit fast_divmod

INLINE word lanes_min(word a, word b)
{
    return BYTES < 4 ? as_uint(min(as_ushort2(a), as_ushort2(b))) : min(a, b);
}

INLINE word lanes_max(word a, word b)
{
    return BYTES < 4 ? as_uint(max(as_ushort2(a), as_ushort2(b))) : max(a, b);
}

INLINE word float_difference(word a, word b)
{
    return as_uint(as_float(a) - as_float(b) + 0.0f);
}

INLINE void store_converted(const convi_rank_args *a, global sample *out, wide index, sample bits)
{
    const float integer = a->is_signed ? (short)bits : (int)bits;
    store((global uchar *)out, a->out_type, index, BYTES < 4 ? integer : as_float((uint)bits));
}
