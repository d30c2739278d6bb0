/* Halves images by a 2x2 mean. That of integers is rounded half to even. */
#include "base/arith.h"
#include "kernels/isa.h"

#if LANES > 1

#include "kernels/filter/integer_epilogue.h"

typedef double f64vec __attribute__((vector_size(VEC_BYTES)));

typedef struct halving {
    u16vec sign_flip;
    vec_order left, right;
    u8block pairing;
    int sample_bytes;
    int channels;     /* Of integers: 1, 3, or 2 for either 2 or 4. */
    int vector_bytes; /* Of the whole pixels that one step makes. */
    float scale;
} halving;

INLINE u8vec load_pairs(const halving *h, const char *in)
{
    const u8vec samples = h->channels == 3 ? bytes_load_twelves(in) : bytes_load(in);
    return h->channels == 1 ? samples : u8vec_shuffle_blocks(samples, h->pairing);
}

INLINE u8vec means_of(const halving *h, const char *upper, const char *lower)
{
    const u8vec a = load_pairs(h, upper), b = load_pairs(h, lower);
    if (h->sample_bytes == 1)
        return (u8vec)shift_to_even(u8vec_add_adjacent(a) + u8vec_add_adjacent(b), (u16vec){0} + 4,
                                    (i16vec){0} + (1 << 13));
    const i32vec sums = i16vec_add_adjacent((i16vec)((u16vec)a ^ h->sign_flip)) +
                        i16vec_add_adjacent((i16vec)((u16vec)b ^ h->sign_flip));
    return (u8vec)shift_wide_to_even(sums + 2, (u32vec){0} + 4, (i32vec){0} + 2);
}

INLINE void halve_integers(const halving *h, const char *upper, const char *lower, char *out)
{
    const u8block closing_gaps = {0, 1, 2, 3, 4, 5, 8, 9, 10, 11, 12, 13};
    const u8vec first = means_of(h, upper, lower);
    const u8vec second = means_of(h, upper + h->vector_bytes, lower + h->vector_bytes);
    const u8vec means = narrowed_in_order(
        h->sample_bytes == 2
            ? (u8vec)((u16vec)i32vec_narrow_to_i16((i32vec)first, (i32vec)second) ^ h->sign_flip)
            : i16vec_narrow_to_u8((i16vec)first, (i16vec)second));
    if (h->channels == 3)
        bytes_store_twelves(out, u8vec_shuffle_blocks(means, closing_gaps));
    else
        bytes_store(out, means);
}

/* Only these two tell doubles from floats. Elsewhere a double is two lanes. */
INLINE vec sum_of(const halving *h, vec a, vec b)
{
    return h->sample_bytes == 8 ? (vec)((f64vec)a + (f64vec)b) : vec_add(a, b);
}

INLINE vec scaled(const halving *h, vec a, float factor)
{
    return h->sample_bytes == 8 ? (vec)((f64vec)a * (double)factor) : vec_mul(a, vec_set(factor));
}

INLINE vec column_sums(const halving *h, const char *upper, const char *lower)
{
    return sum_of(h, scaled(h, (vec)bytes_load(upper), h->scale),
                  scaled(h, (vec)bytes_load(lower), h->scale));
}

/* The second vector of a row ends with the last pixel, so it may overlap the first. */
INLINE vec real_means(const halving *h, const char *upper, const char *lower)
{
    const int second = 2 * h->vector_bytes - VEC_BYTES;
    const vec a = column_sums(h, upper, lower), b = column_sums(h, upper + second, lower + second);
    const vec sums = sum_of(h, vec_permute_two(a, b, h->left), vec_permute_two(a, b, h->right));
    return scaled(h, sums, 0.25f / h->scale);
}

/*
 * Makes `vector_bytes` of output from twice as many of two rows. Unless these end the row, it may
 * overwrite the next pixel.
 */
INLINE void halve_vector(const halving *h, const char *upper, const char *lower, char *out,
                         bool ends_row)
{
    if (h->sample_bytes < 4)
        halve_integers(h, upper, lower, out);
    else if (ends_row && h->vector_bytes < VEC_BYTES)
        vec_store_part((float *)out, real_means(h, upper, lower), h->vector_bytes / 4);
    else
        vec_store((float *)out, real_means(h, upper, lower));
}

/* A row of integers that is shorter than a vector goes through the stack. */
INLINE void halve_short_row(const halving *h, const char *upper, const char *lower, char *out,
                            int bytes)
{
    const int whole = h->vector_bytes, first = 2 * bytes < whole ? 2 * bytes : whole;
    char rows[2][2 * VEC_BYTES], means[VEC_BYTES];
    UNROLLED_FOR (int r = 0; r < 2; r++) {
        const char *in = r == 0 ? upper : lower;
        bytes_store(rows[r], bytes_load_part(in, first));
        bytes_store(rows[r] + whole, bytes_load_part(in + first, 2 * bytes - first));
    }
    halve_integers(h, rows[0], rows[1], means);
    bytes_store_part(out, bytes_load(means), bytes);
}

INLINE void prefetch_rows(const convi_integer_tile *t, const char *in, const char *out)
{
    const uintptr_t ahead = (uintptr_t)in + (uintptr_t)t->in_ahead_bytes;
    UNROLLED_FOR (int i = 0; i < 2 * VEC_BYTES; i += CONVI_CACHE_LINE) {
        prefetch_far(ahead + i);
        prefetch_far(ahead + i + (uintptr_t)t->in_stride_bytes);
    }
    prefetch_far((uintptr_t)out + (uintptr_t)t->out_ahead_bytes);
}

/* Finds the left (0) or the right (1) pixel of each output in the vectors of real_means(). */
INLINE vec_order order_of(const halving *h, const convi_halving *given, int side)
{
    const int pixel_lanes = given->channels * h->sample_bytes / 4;
    const i32vec lanes = i32vec_load_u8(given->pairing) + side * pixel_lanes;
    int32_t order[LANES];
    const int overlap = 2 * (VEC_BYTES - h->vector_bytes) / 4;
    bytes_store(order, (u8vec)((lanes + ((lanes >= LANES) & overlap)) & (2 * LANES - 1)));
    return vec_load_order(order);
}

INLINE void halve(int sample_bytes, int channels, const convi_halving *given,
                  const convi_integer_tile *tile)
{
    const convi_integer_tile t = *tile;
    halving h = {.sign_flip = (u16vec){0} + (uint16_t)(given->type == CONV_I16 ? 0 : 0x8000),
                 .sample_bytes = sample_bytes,
                 .channels = channels,
                 .vector_bytes = channels == 3 ? VEC_BYTES / 4 * 3 : VEC_BYTES,
                 .scale = given->scale};
    memcpy(&h.pairing, given->pairing, sizeof h.pairing);
    if (sample_bytes >= 4) {
        h.vector_bytes = VEC_BYTES - VEC_BYTES % (channels * sample_bytes);
        h.left = order_of(&h, given, 0);
        h.right = order_of(&h, given, 1);
    }
    const ptrdiff_t bytes = t.count * sample_bytes, last = bytes - h.vector_bytes;
    for (ptrdiff_t y = 0; y < t.rows; y++) {
        const char *upper = t.in + 2 * y * t.in_stride_bytes, *lower = upper + t.in_stride_bytes;
        char *out = t.out + y * t.out_stride_bytes;
        if (sample_bytes < 4 && last < 0) {
            halve_short_row(&h, upper, lower, out, (int)bytes);
            continue;
        }
        for (ptrdiff_t x = 0; x < last; x += h.vector_bytes) {
            if (sample_bytes < 4 && t.in_ahead_bytes != 0)
                prefetch_rows(&t, upper + 2 * x, out + x);
            halve_vector(&h, upper + 2 * x, lower + 2 * x, out + x, false);
        }
        halve_vector(&h, upper + 2 * last, lower + 2 * last, out + last, true);
    }
}

void ISA_NAME(halve)(const convi_halving *h, const convi_integer_tile *tile)
{
    const int bytes = (int)conv_type_size(h->type);
    if (bytes >= 4)
        bytes == 8 ? halve(8, h->channels, h, tile) : halve(4, h->channels, h, tile);
    else if (h->channels == 1)
        bytes == 2 ? halve(2, 1, h, tile) : halve(1, 1, h, tile);
    else if (h->channels == 3)
        bytes == 2 ? halve(2, 3, h, tile) : halve(1, 3, h, tile);
    else
        bytes == 2 ? halve(2, 2, h, tile) : halve(1, 2, h, tile);
}

#endif
