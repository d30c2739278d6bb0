/*
 * Turns samples into unsigned keys of the same order, and back. Like the kernels that build on it,
 * this is both CUDA and OpenCL C. The includer defines BYTES and GROUP, and:
 * - `sample`, the unsigned type of BYTES, and `word`, which has at least 32 bits;
 * - float_difference(a, b), on the bits of floats of BYTES. It is never -0.
 */
#ifndef CONVI_GPU_RANK_KEYS_H
#define CONVI_GPU_RANK_KEYS_H

enum { IS_FLOAT = BYTES >= 4 };

#define TOP_KEY ((word)(sample)(-1))
#define SIGN_BIT (TOP_KEY / 2 + 1)
#define INFINITY_BITS (SIGN_BIT - ((word)1 << (8 * sizeof(word) - (BYTES == 8 ? 12 : 9))))

INLINE convi_index dot_point(convi_rank_point at, convi_rank_point by)
{
    return at.n * by.n + at.c * by.c + at.z * by.z + at.y * by.y + at.x * by.x;
}

/* -0 has the key of 0. */
INLINE word plain_key(const convi_rank_args *a, word bits)
{
    const word flipped = bits ^ (word)a->flip, magnitude = bits & ~SIGN_BIT;
    if (!IS_FLOAT)
        return flipped;
    const word key = flipped & SIGN_BIT ? SIGN_BIT - magnitude : SIGN_BIT + magnitude;
    return magnitude <= INFINITY_BITS ? key : a->nan_is_missing ? 0 : TOP_KEY;
}

INLINE word plain_bits(const convi_rank_args *a, word key)
{
    if (!IS_FLOAT)
        return key ^ (word)a->flip;
    const word upright = a->flip ? -key : key;
    return upright & SIGN_BIT ? upright - SIGN_BIT : -upright;
}

/* Gives missing samples the key 0. The integers below them move up to make room. */
INLINE word skipping_key(const convi_rank_args *a, word plain)
{
    const word missing = plain_key(a, a->missing_bits);
    return plain == missing ? 0 : plain + (!IS_FLOAT && plain < missing);
}

INLINE word key_of(const convi_rank_args *a, word bits)
{
    return a->skips_missing ? skipping_key(a, plain_key(a, bits)) : plain_key(a, bits);
}

INLINE int integer_of(const convi_rank_args *a, word bits)
{
    return a->is_signed ? (short)bits : (int)bits;
}

INLINE word difference(const convi_rank_args *a, word from, word less)
{
    if (IS_FLOAT)
        return float_difference(from, less);
    const int lowest = a->is_signed ? SHRT_MIN : 0;
    return min(max(integer_of(a, from) - integer_of(a, less), lowest), lowest + (int)TOP_KEY);
}

/* The output for a window's key, with the marks of missing data and a top-hat's subtraction. */
INLINE sample finish(const convi_rank_args *a, GLOBAL const sample *in,
                     GLOBAL const sample *residual, convi_rank_point at, word key)
{
    const word other = a->sign || a->marks_residual ? residual[dot_point(at, a->residual)] : 0;
    if ((a->nan_is_missing && key == 0) ||
        (a->marks_input && key_of(a, in[dot_point(at, a->in)]) == 0) ||
        (a->marks_residual && key_of(a, other) == 0))
        return a->marker_bits;
    if (!IS_FLOAT && a->skips_missing && key <= plain_key(a, a->missing_bits))
        key--;
    const word bits = plain_bits(a, key);
    if (!a->sign)
        return bits;
    const word hat =
        difference(a, a->sign > 0 ? bits : other, a->sign > 0 ? other : bits) & TOP_KEY;
    if (IS_FLOAT && a->skips_missing && plain_key(a, hat) == 0)
        return a->marker_bits;
    return a->skips_missing && hat == (word)a->marker_bits ? (word)a->substitute_bits : hat;
}

/* The input's index under a tap of an output, or -1 in a constant border. */
INLINE convi_index tap_index(const convi_rank_args *a, const convi_rank_axis *axis,
                             convi_index output, convi_index tap)
{
    return wide_border_index(a->border, output * axis->stride - axis->pad + tap * axis->dilation,
                             axis->inputs);
}

/* Any index may be -1. */
INLINE word load_key(const convi_rank_args *a, GLOBAL const sample *in, convi_rank_point at)
{
    return key_of(a, (at.z | at.y | at.x) < 0 ? (word)a->border_bits : in[dot_point(at, a->in)]);
}

#endif
