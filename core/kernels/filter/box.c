/* The box filter's microkernels: those for reals, and its exact running sums in 32-bit integer
 * lanes. */
#include "kernels/filter/box_sums.h"

#if LANES > 1 && !defined(REAL_IS_DOUBLE)
#include "kernels/int_vec.h"

/* Sums are unsigned, so that those of stale or negative values may wrap around. */
INLINE u32vec load_widened(conv_type type, const char *row, ptrdiff_t x)
{
    switch (type) {
    case CONV_U8:
        return (u32vec)i32vec_load_u8((const uint8_t *)row + x);
    case CONV_U16:
        return (u32vec)i32vec_load_u16((const uint16_t *)row + x);
    case CONV_I16:
        return (u32vec)i32vec_load_i16((const int16_t *)row + x);
    case CONV_F32:
    case CONVI_TYPES_BEYOND_F32:
        break;
    }
    __builtin_unreachable();
}

INLINE u32vec load_sums(const char *line, ptrdiff_t x)
{
    return (u32vec)bytes_load(line + x * (ptrdiff_t)sizeof(int32_t));
}

INLINE void store_sums(char *line, ptrdiff_t x, u32vec sums)
{
    bytes_store(line + x * (ptrdiff_t)sizeof(int32_t), (u8vec)sums);
}

INLINE vec to_floats(u32vec sums)
{
    return __builtin_convertvector((i32vec)sums, vec);
}

INLINE void running_strip(conv_type type, int vectors, const convi_box_columns *p, ptrdiff_t x)
{
    u32vec sums[GROUP];
    UNROLLED_FOR (int v = 0; v < vectors; v++)
        sums[v] = load_sums(p->above, x + v * LANES);
    char *line = p->lines;
    ROLLED_FOR (ptrdiff_t i = 0; i < p->rows; i++, line += p->line_bytes) {
        const char *entering = p->entering[i];
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            sums[v] += load_widened(type, entering, x + v * LANES);
        if (!p->leaving)
            continue;
        const char *leaving = p->leaving[i];
        if (p->makes_floats)
            UNROLLED_FOR (int v = 0; v < vectors; v++)
                store_sums(line, x + v * LANES, (u32vec)to_floats(sums[v]));
        else
            UNROLLED_FOR (int v = 0; v < vectors; v++)
                store_sums(line, x + v * LANES, sums[v]);
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            sums[v] -= load_widened(type, leaving, x + v * LANES);
    }
    UNROLLED_FOR (int v = 0; v < vectors; v++)
        store_sums(p->total, x + v * LANES, sums[v]);
}

INLINE void running_columns_of(conv_type type, const convi_box_columns *p)
{
    FOR_EACH_STRIP(running_strip, p, type, );
}

static void running_columns(const convi_box_columns *given)
{
    const convi_box_columns p = *given; /* A copy that no store can alias. */
    DISPATCH_TYPE(p.type, running_columns_of, &p);
}

INLINE i32vec lane_numbers(void)
{
    static const int32_t NUMBERS[CONVI_LINE_FLOATS] = {0, 1, 2,  3,  4,  5,  6,  7,
                                                       8, 9, 10, 11, 12, 13, 14, 15};
    return (i32vec)bytes_load(NUMBERS);
}

INLINE vec_order order_of(i32vec lanes)
{
    int32_t stored[LANES];
    bytes_store(stored, (u8vec)lanes);
    return vec_load_order(stored);
}

INLINE u32vec permute(u32vec a, vec_order order)
{
    return (u32vec)vec_permute((vec)a, order);
}

enum { MAX_STEPS = LANES == 16 ? 4 : LANES == 8 ? 3 : 2 };

/* The constants of a prefix sum over lanes that are `pixel` apart. */
typedef struct scanner {
    int pixel, whole; /* `whole` is the number of lanes that whole pixels fill. */
    i32vec shifts[MAX_STEPS];
    /* These give each lane the last one of its channel, from one and from two vectors before. */
    vec_order carry, double_carry;
    vec_order to_end; /* Moves the whole pixels to the end of the vector. */
} scanner;

INLINE scanner scanner_of(const convi_box_rows *p)
{
    const int pixel = (int)p->pixel, spare = pixel - 1 - p->channels[LANES - 1];
    const i32vec carry = (i32vec)bytes_load(p->channels) + (LANES - pixel);
    scanner s = {pixel, spare ? LANES + spare - pixel : LANES, .carry = order_of(carry)};
    s.double_carry = order_of((i32vec)permute((u32vec)carry, s.carry));
    s.to_end = order_of(lane_numbers() - (LANES - s.whole));
    UNROLLED_FOR (int i = 0; i < MAX_STEPS; i++)
        s.shifts[i] = lane_numbers() - (pixel << i);
    return s;
}

/* The Hillis-Steele scan, within each vector. */
INLINE void scan(const scanner *s, int vectors, u32vec *sums)
{
    UNROLLED_FOR (int i = 0; i < MAX_STEPS; i++) {
        if (s->pixel << i >= LANES)
            break;
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            sums[v] += (u32vec)i32vec_permute((i32vec)sums[v], s->shifts[i]);
    }
}

/* Returns a vector whose last pixel is the sum of the window that starts at `line`. */
INLINE u32vec sum_window(const scanner *s, const char *line, ptrdiff_t samples)
{
    u32vec sums = {0};
    ptrdiff_t x = 0;
    ROLLED_FOR (; x + s->whole < samples; x += s->whole)
        sums += load_sums(line, x);
    sums += load_sums(line, x) & (u32vec)(lane_numbers() < (int32_t)(samples - x));
    scan(s, 1, &sums);
    return permute(sums, s->to_end);
}

INLINE void scan_differences(const scanner *s, const char *entering, const char *leaving,
                             ptrdiff_t x, u32vec *sums)
{
    UNROLLED_FOR (int v = 0; v < GROUP; v++)
        sums[v] = load_sums(entering, x + v * LANES) - load_sums(leaving, x + v * LANES);
    scan(s, GROUP, sums);
}

/* Each sum is that of the pixel before, plus the sample that enters, less the one that leaves. */
static void running_rows(const convi_box_rows *p)
{
    _Alignas(CONVI_CACHE_LINE) float spare[GROUP_SAMPLES];
    row_writer w = writer_of(p, spare);
    const scanner s = scanner_of(p);
    const ptrdiff_t window = p->taps * s.pixel, bytes = sizeof(int32_t);
    for (ptrdiff_t y = 0; y < p->rows; y++)
        for (ptrdiff_t begin = 0; begin < p->count; begin = w.end) {
            const char *leaving = p->terms[0] + y * p->line_bytes - s.pixel * bytes;
            const char *entering = leaving + window * bytes;
            u32vec before = sum_window(&s, leaving + begin * bytes, window);
            start_range(&w, y, begin);
            for (ptrdiff_t x = begin; x < w.end; x += GROUP_SAMPLES) {
                u32vec sums[GROUP];
                vec floats[GROUP];
                scan_differences(&s, entering, leaving, x, sums);
                /* A carry skips every second vector, which halves the chain of dependencies. */
                UNROLLED_FOR (int v = 0; v < GROUP; v += 2) {
                    const u32vec second = sums[v + 1] + permute(sums[v], s.carry);
                    floats[v] = to_floats(sums[v] + permute(before, s.carry));
                    before = (u32vec)vec_keep((vec)second) + permute(before, s.double_carry);
                    floats[v + 1] = to_floats(before);
                }
                write_group(&w, x, floats);
            }
            finish_range(&w);
        }
}

static void border(const convi_box_border *given)
{
    const convi_box_border p = *given;
    const int pixel = (int)p.pixel, whole = LANES / pixel * pixel;
    const i32vec channels = (i32vec)bytes_load(p.channels);
    const vec_order order =
        order_of(p.reverses ? whole - pixel - lane_numbers() + 2 * channels : channels);
    for (ptrdiff_t y = 0; y < p.rows; y++) {
        const float *from = (const float *)(p.from + y * p.line_bytes);
        float *to = (float *)(p.to + y * p.line_bytes);
        for (ptrdiff_t x = 0; x < p.words; x += whole) {
            const vec pixels =
                vec_permute(vec_load(p.reverses ? from + pixel - whole - x : from), order);
            if (x + LANES <= p.words)
                vec_store(to + x, pixels);
            else
                vec_store_part(to + x, pixels, (int)(p.words - x));
        }
    }
}

const convi_box_kernels ISA_NAME(box) = {block_columns, term_rows, running_columns, running_rows,
                                         border};
#else
const convi_box_kernels ISA_NAME(box) = {block_columns, term_rows};
#endif
