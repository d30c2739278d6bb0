/* Halves integer images by a 2x2 mean, which is rounded half to even. */
#include "base/arith.h"
#include "kernels/isa.h"

#if LANES > 1

#include "kernels/filter/integer_epilogue.h"

typedef struct halving {
    u16vec sign_flip;
    u8block pairing;
    int channels; /* 1, 3, or 2 for either 2 or 4. */
    bool is_words;
} halving;

/* The bytes of one vector's worth of whole pairs of pixels. */
INLINE int vector_bytes(const halving *h)
{
    return h->channels == 3 ? VEC_BYTES / 4 * 3 : VEC_BYTES;
}

INLINE u8vec load_pairs(const halving *h, const char *in)
{
    const u8vec samples = h->channels == 3 ? bytes_load_twelves(in) : bytes_load(in);
    return h->channels == 1 ? samples : u8vec_shuffle_blocks(samples, h->pairing);
}

INLINE u8vec means_of(const halving *h, const char *upper, const char *lower)
{
    const u8vec a = load_pairs(h, upper), b = load_pairs(h, lower);
    if (!h->is_words)
        return (u8vec)shift_to_even(u8vec_add_adjacent(a) + u8vec_add_adjacent(b), (u16vec){0} + 4,
                                    (i16vec){0} + (1 << 13));
    const i32vec sums = i16vec_add_adjacent((i16vec)((u16vec)a ^ h->sign_flip)) +
                        i16vec_add_adjacent((i16vec)((u16vec)b ^ h->sign_flip));
    return (u8vec)shift_wide_to_even(sums + 2, (u32vec){0} + 4, (i32vec){0} + 2);
}

/* Makes vector_bytes() of output from twice as many of two rows. */
INLINE void halve_vector(const halving *h, const char *upper, const char *lower, char *out)
{
    const u8block closing_gaps = {0, 1, 2, 3, 4, 5, 8, 9, 10, 11, 12, 13};
    const u8vec first = means_of(h, upper, lower);
    const u8vec second = means_of(h, upper + vector_bytes(h), lower + vector_bytes(h));
    const u8vec means = narrowed_in_order(
        h->is_words
            ? (u8vec)((u16vec)i32vec_narrow_to_i16((i32vec)first, (i32vec)second) ^ h->sign_flip)
            : i16vec_narrow_to_u8((i16vec)first, (i16vec)second));
    if (h->channels == 3)
        bytes_store_twelves(out, u8vec_shuffle_blocks(means, closing_gaps));
    else
        bytes_store(out, means);
}

/* A row that is shorter than a vector goes through the stack. */
INLINE void halve_short_row(const halving *h, const char *upper, const char *lower, char *out,
                            int bytes)
{
    const int whole = vector_bytes(h), first = 2 * bytes < whole ? 2 * bytes : whole;
    char rows[2][2 * VEC_BYTES], means[VEC_BYTES];
    UNROLLED_FOR (int r = 0; r < 2; r++) {
        const char *in = r == 0 ? upper : lower;
        bytes_store(rows[r], bytes_load_part(in, first));
        bytes_store(rows[r] + whole, bytes_load_part(in + first, 2 * bytes - first));
    }
    halve_vector(h, rows[0], rows[1], means);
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

INLINE void halve(bool is_words, int channels, const convi_halving *halving_of,
                  const convi_integer_tile *tile)
{
    const convi_integer_tile t = *tile;
    halving h = {(u16vec){0} + (uint16_t)(halving_of->is_signed ? 0 : 0x8000), .channels = channels,
                 .is_words = is_words};
    memcpy(&h.pairing, halving_of->pairing, sizeof h.pairing);
    const ptrdiff_t bytes = t.count * (is_words ? 2 : 1), last = bytes - vector_bytes(&h);
    for (ptrdiff_t y = 0; y < t.rows; y++) {
        const char *upper = t.in + 2 * y * t.in_stride_bytes, *lower = upper + t.in_stride_bytes;
        char *out = t.out + y * t.out_stride_bytes;
        if (last < 0) {
            halve_short_row(&h, upper, lower, out, (int)bytes);
            continue;
        }
        for (ptrdiff_t x = 0; x < last; x += vector_bytes(&h)) {
            if (t.in_ahead_bytes != 0)
                prefetch_rows(&t, upper + 2 * x, out + x);
            halve_vector(&h, upper + 2 * x, lower + 2 * x, out + x);
        }
        halve_vector(&h, upper + 2 * last, lower + 2 * last, out + last);
    }
}

void ISA_NAME(halve)(const convi_halving *h, const convi_integer_tile *tile)
{
    if (h->channels == 1)
        h->is_words ? halve(true, 1, h, tile) : halve(false, 1, h, tile);
    else if (h->channels == 3)
        h->is_words ? halve(true, 3, h, tile) : halve(false, 3, h, tile);
    else
        h->is_words ? halve(true, 2, h, tile) : halve(false, 2, h, tile);
}

#endif
