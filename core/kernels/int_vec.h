/*
 * Vectors of integers, as wide as the instruction set's. They are GCC's vector types, so the C
 * operators work on them lane by lane, and a cast between two of them keeps the bits. What has no
 * operator is in each back end's int_ops.h, whose contracts are in backend_scalar/int_ops.h.
 */
#ifndef CONVI_KERNELS_INT_VEC_H
#define CONVI_KERNELS_INT_VEC_H

#include "kernels/isa.h"

/* The scalar back end has 16 bytes too, which the compiler maps to whatever the target has. */
#define VEC_BYTES (LANES > 4 ? 4 * LANES : 16)

typedef uint8_t u8vec __attribute__((vector_size(VEC_BYTES)));
typedef uint16_t u16vec __attribute__((vector_size(VEC_BYTES)));
typedef int16_t i16vec __attribute__((vector_size(VEC_BYTES)));
typedef uint32_t u32vec __attribute__((vector_size(VEC_BYTES)));
typedef int32_t i32vec __attribute__((vector_size(VEC_BYTES)));
typedef int64_t i64vec __attribute__((vector_size(VEC_BYTES)));

/* The part of a vector within which x86 shuffles bytes. */
enum { BLOCK_BYTES = 16 };
typedef uint8_t u8block __attribute__((vector_size(BLOCK_BYTES)));

/* These need no alignment. */
INLINE u8vec bytes_load(const void *from)
{
    u8vec bytes;
    __builtin_memcpy(&bytes, from, sizeof bytes);
    return bytes;
}

INLINE void bytes_store(void *to, u8vec bytes)
{
    __builtin_memcpy(to, &bytes, sizeof bytes);
}

#include "int_ops.h"

/* These move the first 0 to VEC_BYTES bytes, and touch no others. A load sets the rest to 0. */
#ifndef VEC_LOADS_ANY_LANES
INLINE u8vec bytes_load_part(const void *from, int count)
{
    u8vec bytes = {0};
    __builtin_memcpy(&bytes, from, (size_t)count);
    return bytes;
}

INLINE void bytes_store_part(void *to, u8vec bytes, int count)
{
    __builtin_memcpy(to, &bytes, (size_t)count);
}
#endif

#endif
