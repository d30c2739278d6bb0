/* Integer operations for AVX2, and for AVX-512 too. backend_scalar/int_ops.h has their contracts.
 */
#ifndef CONVI_X86_INT_OPS_H
#define CONVI_X86_INT_OPS_H

INLINE u8vec u8vec_min(u8vec a, u8vec b)
{
    return (u8vec)MM(min_epu8)((ivec)a, (ivec)b);
}

INLINE u8vec u8vec_max(u8vec a, u8vec b)
{
    return (u8vec)MM(max_epu8)((ivec)a, (ivec)b);
}

INLINE u16vec u16vec_min(u16vec a, u16vec b)
{
    return (u16vec)MM(min_epu16)((ivec)a, (ivec)b);
}

INLINE u16vec u16vec_max(u16vec a, u16vec b)
{
    return (u16vec)MM(max_epu16)((ivec)a, (ivec)b);
}

INLINE i16vec i16vec_min(i16vec a, i16vec b)
{
    return (i16vec)MM(min_epi16)((ivec)a, (ivec)b);
}

INLINE i16vec i16vec_max(i16vec a, i16vec b)
{
    return (i16vec)MM(max_epi16)((ivec)a, (ivec)b);
}

INLINE i32vec i32vec_min(i32vec a, i32vec b)
{
    return (i32vec)MM(min_epi32)((ivec)a, (ivec)b);
}

INLINE i32vec i32vec_max(i32vec a, i32vec b)
{
    return (i32vec)MM(max_epi32)((ivec)a, (ivec)b);
}

#endif
