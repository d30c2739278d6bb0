/* Microkernels that convert, add and shuffle one line. The compiler vectorises the plain loops. */
#include "base/arith.h"
#include "base/layout.h"
#include "kernels/isa.h"

#include <string.h>

/* Four vectors of reals pack into one of bytes. */
enum { GROUP = 4, GROUP_SAMPLES = GROUP * LANES };

/* Needs count >= LANES. The first and last vectors overlap the others, whose stores are aligned. */
INLINE void load_packed(conv_type type, const char *from, ptrdiff_t count, real *to)
{
    const ptrdiff_t bytes = (ptrdiff_t)conv_type_size(type);
    ptrdiff_t x = (ptrdiff_t)(-(uintptr_t)to / sizeof(real) % LANES);
    vec_store(to, load_samples(type, from));
    for (; x + GROUP_SAMPLES <= count; x += GROUP_SAMPLES)
        UNROLLED_FOR (int i = 0; i < GROUP_SAMPLES; i += LANES)
            vec_store(to + x + i, load_samples(type, from + (x + i) * bytes));
    for (; x < count; x += LANES) {
        const ptrdiff_t at = x + LANES <= count ? x : count - LANES;
        vec_store(to + at, load_samples(type, from + at * bytes));
    }
}

INLINE void load_strided(conv_type type, const char *restrict from, ptrdiff_t stride,
                         ptrdiff_t count, real *restrict to)
{
    ROLLED_FOR (ptrdiff_t x = 0; x < count; x++)
        to[x] = convi_real_sample(type, from + x * stride * conv_type_size(type));
}

INLINE void load_as(conv_type type, const char *from, ptrdiff_t stride, ptrdiff_t count, real *to)
{
    if (stride == 1 && count >= LANES)
        load_packed(type, from, count, to);
    else if (stride == 2)
        load_strided(type, from, 2, count, to);
    else if (stride == 3)
        load_strided(type, from, 3, count, to);
    else if (stride == 4)
        load_strided(type, from, 4, count, to);
    else
        load_strided(type, from, stride, count, to);
}

#ifdef REAL_IS_DOUBLE

/* Other types pass through floats, which hold them exactly, this many at a time. */
enum { CHUNK = 256 };
extern const convi_line_kernels ISA_F32_NAME(line);

static void load_through_floats(conv_type type, const char *from, ptrdiff_t stride, ptrdiff_t count,
                                double *to)
{
    float floats[CHUNK];
    for (ptrdiff_t x = 0; x < count; x += CHUNK) {
        const ptrdiff_t samples = convi_min(CHUNK, count - x);
        ISA_F32_NAME(line).load(type, from + x * stride * conv_type_size(type), stride, samples,
                                floats);
        ROLLED_FOR (ptrdiff_t i = 0; i < samples; i++)
            to[x + i] = floats[i];
    }
}

/* Adding 1.5 * 2^52 leaves no bits for a fraction, so integers are rounded only once. */
static void store_through_floats(const double *from, ptrdiff_t count, conv_type type, char *to,
                                 ptrdiff_t stride)
{
    const double shift = convi_is_integer(type) ? 0x1.8p52 : 0;
    float floats[CHUNK];
    for (ptrdiff_t x = 0; x < count; x += CHUNK) {
        const ptrdiff_t samples = convi_min(CHUNK, count - x);
        ROLLED_FOR (ptrdiff_t i = 0; i < samples; i++)
            floats[i] = (float)(from[x + i] + shift - shift);
        ISA_F32_NAME(line).store(floats, samples, type, to + x * stride * conv_type_size(type),
                                 stride);
    }
}

#endif

static void load(conv_type type, const void *from, ptrdiff_t stride, ptrdiff_t count, void *to)
{
#ifdef REAL_IS_DOUBLE
    if (type != CONV_F64) {
        load_through_floats(type, from, stride, count, to);
        return;
    }
#endif
    DISPATCH_TYPE(type, load_as, from, stride, count, to);
}

INLINE void store_group(const real *from, int vectors, conv_type type, char *to)
{
    vec values[GROUP];
    UNROLLED_FOR (int i = 0; i < vectors; i++)
        values[i] = vec_saturate(type, vec_load(from + i * LANES));
    store_vectors(type, to, values, vectors);
}

/* Needs count >= LANES. The last vector overlaps the one before it. */
INLINE void store_packed(conv_type type, const real *from, ptrdiff_t count, char *to)
{
    const ptrdiff_t bytes = (ptrdiff_t)conv_type_size(type);
    ptrdiff_t x = 0;
    for (; x + GROUP_SAMPLES <= count; x += GROUP_SAMPLES)
        store_group(from + x, GROUP, type, to + x * bytes);
    for (; x < count; x += LANES) {
        const ptrdiff_t at = x + LANES <= count ? x : count - LANES;
        store_group(from + at, 1, type, to + at * bytes);
    }
}

INLINE void store_strided(conv_type type, const real *from, ptrdiff_t count, char *to,
                          ptrdiff_t stride)
{
    const ptrdiff_t bytes = (ptrdiff_t)conv_type_size(type);
    for (ptrdiff_t x = 0; x < count; x += LANES) {
        const ptrdiff_t samples = count - x < LANES ? count - x : LANES;
        _Alignas(vec) char converted[sizeof(vec)];
        if (samples == LANES) {
            store_group(from + x, 1, type, converted);
        } else {
            real padded[LANES] = {0};
            memcpy(padded, from + x, samples * sizeof *from);
            store_group(padded, 1, type, converted);
        }
        ROLLED_FOR (ptrdiff_t i = 0; i < samples; i++)
            memcpy(to + (x + i) * stride * bytes, converted + i * bytes, bytes);
    }
}

static void store(const void *from, ptrdiff_t count, conv_type type, void *to, ptrdiff_t stride)
{
#ifdef REAL_IS_DOUBLE
    if (type != CONV_F64) {
        store_through_floats(from, count, type, to, stride);
        return;
    }
#endif
    if (stride == 1 && count >= LANES)
        DISPATCH_TYPE(type, store_packed, from, count, to);
    else
        DISPATCH_TYPE(type, store_strided, from, count, to, stride);
}

INLINE void interleave_by(const real *restrict from, ptrdiff_t line_stride, int channels,
                          ptrdiff_t count, real *restrict to)
{
    ROLLED_FOR (ptrdiff_t x = 0; x < count; x++)
        UNROLLED_FOR (int c = 0; c < channels; c++)
            to[x * channels + c] = from[c * line_stride + x];
}

static void interleave(const real *from, ptrdiff_t line_stride, ptrdiff_t channels, ptrdiff_t count,
                       real *to)
{
    if (channels == 2)
        interleave_by(from, line_stride, 2, count, to);
    else if (channels == 3)
        interleave_by(from, line_stride, 3, count, to);
    else
        interleave_by(from, line_stride, 4, count, to);
}

static void add(const real *restrict from, ptrdiff_t count, real *restrict to)
{
    ROLLED_FOR (ptrdiff_t x = 0; x < count; x++)
        to[x] += from[x];
}

static void accumulate(const real *restrict from, double weight, ptrdiff_t count,
                       double *restrict to)
{
    ROLLED_FOR (ptrdiff_t x = 0; x < count; x++)
        to[x] += weight * from[x];
}

static void activate(convi_activation activation, ptrdiff_t count, real *values)
{
    ROLLED_FOR (ptrdiff_t x = 0; x < count; x++)
        values[x] = convi_activate(activation, values[x]);
}

INLINE void shuffle_as(ptrdiff_t bytes, bool inverse, const char *restrict from, ptrdiff_t count,
                       char *restrict to)
{
    ROLLED_FOR (ptrdiff_t x = 0; x < count; x++)
        UNROLLED_FOR (int i = 0; i < 4; i++) {
            const ptrdiff_t planar = (i * count + x) * bytes, interleaved = (4 * x + i) * bytes;
            memcpy(to + (inverse ? planar : interleaved), from + (inverse ? interleaved : planar),
                   bytes);
        }
}

/* Only the size of a sample matters. */
INLINE void shuffle_by_size(conv_type type, bool inverse, const char *restrict from,
                            ptrdiff_t count, char *restrict to)
{
    const ptrdiff_t bytes = (ptrdiff_t)conv_type_size(type);
    if (bytes == 1)
        shuffle_as(1, inverse, from, count, to);
    else if (bytes == 2)
        shuffle_as(2, inverse, from, count, to);
    else
        shuffle_as(4, inverse, from, count, to);
}

static void shuffle(conv_type type, const void *restrict from, ptrdiff_t count, void *restrict to)
{
    shuffle_by_size(type, false, from, count, to);
}

static void unshuffle(conv_type type, const void *restrict from, ptrdiff_t count, void *restrict to)
{
    shuffle_by_size(type, true, from, count, to);
}

static void emit(const real *from, ptrdiff_t count, real bias, bool stream, real *to,
                 ptrdiff_t ahead)
{
    ptrdiff_t x = 0;
    if (stream) { /* Only whole cache lines gain from it. */
        for (; x < count && (uintptr_t)(to + x) % CONVI_CACHE_LINE != 0; x++)
            to[x] = from[x] + bias;
        for (; x + CONVI_LINE_REALS <= count; x += CONVI_LINE_REALS)
            UNROLLED_FOR (int i = 0; i < CONVI_LINE_REALS; i += LANES)
                vec_stream(to + x + i, vec_add(vec_load(from + x + i), vec_set(bias)));
    }
    for (; x + LANES <= count; x += LANES) {
        prefetch_far((uintptr_t)(to + x) + ahead);
        vec_store(to + x, vec_add(vec_load(from + x), vec_set(bias)));
    }
    if (LANES > 1 && x < count) {
        const int left = (int)(count - x);
        prefetch_far((uintptr_t)(to + count - 1) + ahead);
        vec_store_part(to + x, vec_add(vec_load_part(from + x, left), vec_set(bias)), left);
    }
}

INLINE vec unscaled(vec sum, real scale)
{
    const vec quotient = vec_mul(sum, vec_set(1 / scale));
    return vec_if_less(vec_abs(sum), vec_set(REAL_MAX * scale * CONVI_SATURATION),
                       vec_clamp(quotient, vec_set(-REAL_MAX), vec_set(REAL_MAX)), quotient);
}

static void unscale(real scale, ptrdiff_t count, real *sums)
{
    ptrdiff_t x = 0;
    for (; x + LANES <= count; x += LANES)
        vec_store(sums + x, unscaled(vec_load(sums + x), scale));
    if (LANES > 1 && x < count) {
        const int left = (int)(count - x);
        vec_store_part(sums + x, unscaled(vec_load_part(sums + x, left), scale), left);
    }
}

const convi_line_kernels ISA_NAME(line) = {load,
                                           store,
                                           interleave,
                                           add,
                                           accumulate,
                                           activate,
                                           REAL_IS_F64 ? NULL : shuffle,
                                           REAL_IS_F64 ? NULL : unshuffle,
                                           emit,
                                           unscale};
