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

INLINE u8vec u8vec_average(u8vec a, u8vec b)
{
    return (u8vec)vrhaddq_u8((uint8x16_t)a, (uint8x16_t)b);
}

INLINE u16vec u16vec_average(u16vec a, u16vec b)
{
    return (u16vec)vrhaddq_u16((uint16x8_t)a, (uint16x8_t)b);
}

INLINE void u8vec_widen(i16vec halves[2], u8vec a)
{
    halves[0] = (i16vec)vmovl_u8(vget_low_u8((uint8x16_t)a));
    halves[1] = (i16vec)vmovl_u8(vget_high_u8((uint8x16_t)a));
}

INLINE void u8vec_add_widening(i16vec sums[2], u8vec a, u8vec b)
{
    sums[0] = (i16vec)vaddl_u8(vget_low_u8((uint8x16_t)a), vget_low_u8((uint8x16_t)b));
    sums[1] = (i16vec)vaddl_u8(vget_high_u8((uint8x16_t)a), vget_high_u8((uint8x16_t)b));
}

/* In C, so that constant weights become widening additions and shifts. */
INLINE void u8vec_add_products(i16vec sums[2], u8vec a, u8vec b, i16vec weights)
{
    i16vec x[2], y[2];
    u8vec_widen(x, a);
    u8vec_widen(y, b);
    UNROLLED_FOR (int h = 0; h < 2; h++)
        sums[h] = (i16vec)((u16vec)sums[h] + (u16vec)x[h] * (uint16_t)weights[0] +
                           (u16vec)y[h] * (uint16_t)weights[1]);
}

INLINE void i16vec_add_products(i32vec sums[2], i16vec a, i16vec b, i16vec weights)
{
    const int16x4_t w = vget_low_s16((int16x8_t)weights);
    const int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    const int32x4_t low = vmlal_lane_s16((int32x4_t)sums[0], vget_low_s16(x), w, 0);
    const int32x4_t high = vmlal_lane_s16((int32x4_t)sums[1], vget_high_s16(x), w, 0);
    sums[0] = (i32vec)vmlal_lane_s16(low, vget_low_s16(y), w, 1);
    sums[1] = (i32vec)vmlal_lane_s16(high, vget_high_s16(y), w, 1);
}

INLINE u8vec i16vec_narrow_to_u8(i16vec first, i16vec second)
{
    return (u8vec)vcombine_u8(vqmovun_s16((int16x8_t)first), vqmovun_s16((int16x8_t)second));
}

INLINE u16vec i32vec_narrow_to_u16(i32vec first, i32vec second)
{
    return (u16vec)vcombine_u16(vqmovun_s32((int32x4_t)first), vqmovun_s32((int32x4_t)second));
}

INLINE i16vec i32vec_narrow_to_i16(i32vec first, i32vec second)
{
    return (i16vec)vcombine_s16(vqmovn_s32((int32x4_t)first), vqmovn_s32((int32x4_t)second));
}

INLINE u8vec halves_in_order(u8vec first, u8vec second, int index)
{
    return index == 0 ? first : second;
}

INLINE u8vec narrowed_in_order(u8vec narrowed)
{
    return narrowed;
}

INLINE i16vec i16vec_multiply_high(i16vec a, i16vec b)
{
    return (i16vec)vqdmulhq_s16((int16x8_t)a, (int16x8_t)b) >> 1;
}

INLINE i16vec i16vec_multiply_q15(i16vec a, i16vec b)
{
    return (i16vec)vqrdmulhq_s16((int16x8_t)a, (int16x8_t)b);
}

INLINE u8vec u8vec_decrement_if_clear(u8vec a, u8vec bit)
{
    return a + (u8vec)vtstq_u8(~(uint8x16_t)a, (uint8x16_t)bit);
}

INLINE u16vec u16vec_decrement_if_clear(u16vec a, u16vec bit)
{
    return a + (u16vec)vtstq_u16(~(uint16x8_t)a, (uint16x8_t)bit);
}

INLINE u32vec u32vec_decrement_if_set(u32vec a, u32vec bit)
{
    return a + (u32vec)vtstq_u32((uint32x4_t)a, (uint32x4_t)bit);
}

INLINE i16vec u8vec_add_adjacent(u8vec a)
{
    return (i16vec)vpaddlq_u8((uint8x16_t)a);
}

INLINE i32vec i16vec_add_adjacent(i16vec a)
{
    return (i32vec)vpaddlq_s16((int16x8_t)a);
}

INLINE i32vec i16vec_add_adjacent_products(i16vec a, i16vec b)
{
    const int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    const int32x4x2_t products = vuzpq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)),
                                           vmull_s16(vget_high_s16(x), vget_high_s16(y)));
    return (i32vec)vaddq_s32(products.val[0], products.val[1]);
}

INLINE u8block u8block_shuffle(u8block block, u8block indices)
{
#ifdef __aarch64__
    return (u8block)vqtbl1q_u8((uint8x16_t)block, (uint8x16_t)indices);
#else
    const uint8x8x2_t table = {{vget_low_u8((uint8x16_t)block), vget_high_u8((uint8x16_t)block)}};
    return (u8block)vcombine_u8(vtbl2_u8(table, vget_low_u8((uint8x16_t)indices)),
                                vtbl2_u8(table, vget_high_u8((uint8x16_t)indices)));
#endif
}

INLINE u8vec u8vec_shuffle_blocks(u8vec a, u8block indices)
{
    return u8block_shuffle(a, indices);
}

INLINE u8vec u8vec_shuffle_each_block(u8vec a, u8vec indices)
{
    return u8block_shuffle(a, indices);
}

INLINE u8vec bytes_load_blocks(const char *from, const int32_t *offsets)
{
    return bytes_load(from + offsets[0]);
}

INLINE u8vec bytes_load_twelves(const void *from)
{
    uint32_t last;
    memcpy(&last, (const char *)from + 8, sizeof last);
    return (u8vec)vcombine_u8(vld1_u8(from), vreinterpret_u8_u32(vdup_n_u32(last)));
}

INLINE void bytes_store_twelves(void *to, u8vec bytes)
{
    const uint32_t last = ((u32vec)bytes)[2];
    vst1_u8(to, vget_low_u8((uint8x16_t)bytes));
    memcpy((char *)to + 8, &last, sizeof last);
}

#endif
