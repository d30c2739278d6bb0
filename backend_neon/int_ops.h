/* Integer operations for NEON. backend_scalar/int_ops.h has their contracts. */
#ifndef CONVI_INT_OPS_H
#define CONVI_INT_OPS_H

INLINE u8vec u8vec_min(u8vec a, u8vec b)
{
    return (u8vec)vminq_u8((uint8x16_t)a, (uint8x16_t)b);
}

INLINE u8vec u8vec_max(u8vec a, u8vec b)
{
    return (u8vec)vmaxq_u8((uint8x16_t)a, (uint8x16_t)b);
}

INLINE u16vec u16vec_min(u16vec a, u16vec b)
{
    return (u16vec)vminq_u16((uint16x8_t)a, (uint16x8_t)b);
}

INLINE u16vec u16vec_max(u16vec a, u16vec b)
{
    return (u16vec)vmaxq_u16((uint16x8_t)a, (uint16x8_t)b);
}

INLINE i16vec i16vec_min(i16vec a, i16vec b)
{
    return (i16vec)vminq_s16((int16x8_t)a, (int16x8_t)b);
}

INLINE i16vec i16vec_max(i16vec a, i16vec b)
{
    return (i16vec)vmaxq_s16((int16x8_t)a, (int16x8_t)b);
}

INLINE i32vec i32vec_min(i32vec a, i32vec b)
{
    return (i32vec)vminq_s32((int32x4_t)a, (int32x4_t)b);
}

INLINE i32vec i32vec_max(i32vec a, i32vec b)
{
    return (i32vec)vmaxq_s32((int32x4_t)a, (int32x4_t)b);
}

INLINE i64vec i64vec_min(i64vec a, i64vec b)
{
    return (i64vec)vbslq_s64((uint64x2_t)(a < b), (int64x2_t)a, (int64x2_t)b);
}

INLINE i64vec i64vec_max(i64vec a, i64vec b)
{
    return (i64vec)vbslq_s64((uint64x2_t)(a < b), (int64x2_t)b, (int64x2_t)a);
}

INLINE uint32_t u16vec_bits_at_most(u16vec a, u16vec b)
{
    const uint16x8_t bits = (uint16x8_t)((u16vec)(a <= b) & (u16vec){1, 2, 4, 8, 16, 32, 64, 128});
#ifdef __aarch64__
    return vaddvq_u16(bits);
#else
    const uint16x4_t folded = vadd_u16(vget_low_u16(bits), vget_high_u16(bits));
    return vget_lane_u32(vreinterpret_u32_u64(vpaddl_u32(vpaddl_u16(folded))), 0);
#endif
}

INLINE u16vec u16vec_load_u8(const uint8_t *from)
{
    return (u16vec)vmovl_u8(vld1_u8(from));
}

INLINE i32vec i32vec_load_u8(const uint8_t *from)
{
    uint32_t bytes;
    memcpy(&bytes, from, sizeof bytes);
    return (i32vec)vmovl_u16(vget_low_u16(vmovl_u8(vreinterpret_u8_u32(vdup_n_u32(bytes)))));
}

INLINE i32vec i32vec_load_u16(const uint16_t *from)
{
    return (i32vec)vmovl_u16(vld1_u16(from));
}

INLINE i32vec i32vec_load_i16(const int16_t *from)
{
    return (i32vec)vmovl_s16(vld1_s16(from));
}

/* A table look-up gives 0 for a byte index past its end. */
INLINE i32vec i32vec_permute(i32vec a, i32vec lanes)
{
    return (i32vec)vec_permute((vec)a, (vec_order)((u32vec)lanes * 0x04040404 + 0x03020100));
}

#endif
