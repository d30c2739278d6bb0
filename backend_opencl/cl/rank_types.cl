/* What the kernels in gpu/rank need from OpenCL. */
#include "wide.cl"

#include "gpu/rank/rank_args.h"

#if BYTES == 1
typedef uchar sample;
#elif BYTES == 2
typedef ushort sample;
#elif BYTES == 4
typedef uint sample;
#else
typedef ulong sample;
#endif

#if BYTES < 8
typedef uint word;
#define AS_FLOATING as_float
#define AS_WORD as_uint
#else
typedef ulong word;
#define AS_FLOATING as_double
#define AS_WORD as_ulong
#endif

#if SIZE == 2 /* CONVI_RANK_SPILLED */
#define SLOT global
#define OWN_SLOT (AT(uchar, workspace) + (size_t)get_group_id(0) * args.slot_bytes)
#undef SYNC
#define SYNC() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#else
#define SLOT local
#define OWN_SLOT tile
#endif

/* PoCL 3.1 miscompiles the loops of accumulate_masks() if they are inlined. */
#define OUT_OF_LINE static __attribute__((noinline))
#define AWAIT_INPUT()
#define take_digit fast_divmod

INLINE word lanes_min(word a, word b)
{
    return BYTES < 4 ? as_uint(min(as_ushort2((uint)a), as_ushort2((uint)b))) : min(a, b);
}

INLINE word lanes_max(word a, word b)
{
    return BYTES < 4 ? as_uint(max(as_ushort2((uint)a), as_ushort2((uint)b))) : max(a, b);
}

INLINE word float_difference(word a, word b)
{
    return AS_WORD(AS_FLOATING(a) - AS_FLOATING(b) + 0.0f);
}

INLINE void store_converted(const convi_rank_args *a, global sample *out, wide index, sample bits)
{
    const float integer = a->is_signed ? (short)bits : (int)bits;
    store((global uchar *)out, a->out_type, index, BYTES < 4 ? integer : AS_FLOATING((word)bits));
}
