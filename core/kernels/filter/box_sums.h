/* The box filter's sums of reals, which never subtract, and the epilogue of its horizontal pass. */
#ifndef CONVI_KERNELS_FILTER_BOX_SUMS_H
#define CONVI_KERNELS_FILTER_BOX_SUMS_H

#include "base/arith.h"
#include "kernels/isa.h"

enum { GROUP = CONVI_BOX_GROUP, GROUP_SAMPLES = GROUP * LANES };

/* Calls strip(vectors, pass, x) to cover a vertical pass. The last vector overlaps the others. */
#define FOR_EACH_STRIP(strip, pass, ...)                                                           \
    do {                                                                                           \
        ptrdiff_t x = 0;                                                                           \
        for (; x + GROUP_SAMPLES <= (pass)->count; x += GROUP_SAMPLES)                             \
            strip(__VA_ARGS__ GROUP, pass, x);                                                     \
        for (; x < (pass)->count; x += LANES)                                                      \
            strip(__VA_ARGS__ 1, pass, convi_min(x, (pass)->count - LANES));                       \
    } while (0)

INLINE void add_row(int vectors, const char *row, ptrdiff_t x, vec scale, vec *sums)
{
    UNROLLED_FOR (int v = 0; v < vectors; v++)
        sums[v] = vec_fma(vec_load((const real *)row + x + v * LANES), scale, sums[v]);
}

INLINE void store_row(int vectors, char *row, ptrdiff_t x, const vec *sums)
{
    UNROLLED_FOR (int v = 0; v < vectors; v++)
        vec_store((real *)row + x + v * LANES, sums[v]);
}

INLINE void clear(int vectors, vec *sums)
{
    UNROLLED_FOR (int v = 0; v < vectors; v++)
        sums[v] = vec_set(0);
}

/* Stores the suffix sums of the leaving rows, and then adds the prefix sums of the entering ones.
 */
INLINE void block_strip(int vectors, const convi_box_columns *p, ptrdiff_t x)
{
    const vec scale = vec_set(p->scale);
    vec sums[GROUP];
    clear(vectors, sums);
    if (p->leaving) {
        const char *total = p->totals;
        for (ptrdiff_t i = 0; i < p->total_count; i++, total += p->line_bytes)
            if (total != p->total)
                add_row(vectors, total, x, vec_set(1), sums);
        for (ptrdiff_t i = p->leaving_rows - 1; i >= p->rows - 1; i--)
            add_row(vectors, p->leaving[i], x, scale, sums);
        char *line = p->lines + (p->rows - 1) * p->line_bytes;
        for (ptrdiff_t i = p->rows - 2; i >= 0; i--, line -= p->line_bytes) {
            store_row(vectors, line, x, sums);
            add_row(vectors, p->leaving[i], x, scale, sums);
        }
        store_row(vectors, line, x, sums);
        clear(vectors, sums);
    }
    char *line = p->lines;
    for (ptrdiff_t i = 0; i < p->rows; i++, line += p->line_bytes) {
        add_row(vectors, p->entering[i], x, scale, sums);
        if (p->leaving)
            UNROLLED_FOR (int v = 0; v < vectors; v++) {
                real *at = (real *)line + x + v * LANES;
                vec_store(at, vec_add(vec_load(at), sums[v]));
            }
    }
    if (p->total_count > 1)
        store_row(vectors, p->total, x, sums);
}

static void block_columns(const convi_box_columns *given)
{
    const convi_box_columns p = *given; /* A copy that no store can alias. */
    FOR_EACH_STRIP(block_strip, &p, );
}

/* A range of one row's outputs, and the epilogue's constants. */
typedef struct row_writer {
    const convi_box_rows *pass;
    convi_box_scaling scaling;
    conv_type type;
    bool saturates, stream;
    real weight, bias;
    convi_inverse inverse;
    ptrdiff_t bytes, ahead_bytes;

    ptrdiff_t begin, end;
    char *out;
    uintptr_t ahead;
    real row_count;
    real *spare; /* Room for one group. */
} row_writer;

INLINE row_writer writer_of(const convi_box_rows *p, real *spare)
{
    return (row_writer){p,
                        p->scaling,
                        p->type,
                        p->saturates,
                        p->stream,
                        (real)p->weight,
                        (real)p->bias,
                        convi_inverse_of(p->scaling == CONVI_BOX_MEAN ? p->weight : 1),
                        (ptrdiff_t)conv_type_size(p->type),
                        p->ahead ? p->ahead_bytes : 0,
                        .spare = spare};
}

/* Moves to the next range of row `y`. Streamed rows have a first one that aligns the second. */
INLINE void start_range(row_writer *w, ptrdiff_t y, ptrdiff_t begin)
{
    const convi_box_rows *p = w->pass;
    w->out = p->out + y * p->out_stride_bytes;
    w->begin = begin;
    w->end = p->count;
    const ptrdiff_t unaligned_bytes = (ptrdiff_t)(-(uintptr_t)w->out % sizeof(vec));
    if (w->stream && begin == 0 && unaligned_bytes > 0)
        w->end = convi_min(unaligned_bytes / w->bytes, p->count);
    w->ahead = w->ahead_bytes ? (uintptr_t)p->ahead[y] : 0;
    w->row_count = w->scaling == CONVI_BOX_COUNTED ? ((const real *)p->row_counts)[y] : 0;
}

INLINE void scale_group(const row_writer *w, ptrdiff_t x, vec *sums)
{
    if (w->scaling == CONVI_BOX_MEAN)
        UNROLLED_FOR (int v = 0; v < GROUP; v++)
            sums[v] = REAL_IS_F64 ? vec_div(sums[v], vec_set(w->weight))
                                  : divide_by(sums[v], w->weight, w->inverse);
    else if (w->scaling == CONVI_BOX_WEIGHTED)
        UNROLLED_FOR (int v = 0; v < GROUP; v++)
            sums[v] = vec_fma(sums[v], vec_set(w->weight), vec_set(w->bias));
    else if (w->scaling == CONVI_BOX_COUNTED)
        UNROLLED_FOR (int v = 0; v < GROUP; v++)
            sums[v] =
                sums[v] / vec_mul(vec_load((const real *)w->pass->column_counts + x + v * LANES),
                                  vec_set(w->row_count));
}

INLINE void store_samples(conv_type type, bool saturates, char *to, vec *values)
{
    if (saturates)
        UNROLLED_FOR (int v = 0; v < GROUP; v++)
            values[v] = vec_saturate(type, values[v]);
    store_vectors(type, to, values, GROUP);
}

/* A last, partial group is left in the spare room, for finish_range(). */
INLINE void write_group(const row_writer *w, ptrdiff_t x, vec *sums)
{
    for (ptrdiff_t i = 0; i < GROUP_SAMPLES * w->ahead_bytes; i += CONVI_CACHE_LINE)
        prefetch_far(w->ahead + x * w->ahead_bytes + i);
    scale_group(w, x, sums);
    const bool is_whole = x + GROUP_SAMPLES <= w->end;
    char *out = w->out + x * w->bytes, *to = is_whole && !w->stream ? out : (char *)w->spare;
    DISPATCH_TYPE(w->type, store_samples, w->saturates, to, sums);
    if (w->stream && is_whole)
        ROLLED_FOR (ptrdiff_t i = 0; i < GROUP_SAMPLES * w->bytes; i += sizeof(vec))
            vec_stream((real *)(out + i), vec_load((const real *)(to + i)));
}

INLINE void finish_range(const row_writer *w)
{
    const ptrdiff_t rest = (ptrdiff_t)((size_t)(w->end - w->begin) % GROUP_SAMPLES);
    if (rest > 0)
        memcpy(w->out + (w->end - rest) * w->bytes, w->spare, rest * w->bytes);
}

INLINE void sum_terms(const convi_box_rows *p, int term_count, ptrdiff_t offset_bytes, vec *sums)
{
    UNROLLED_FOR (int v = 0; v < GROUP; v++)
        sums[v] = vec_load((const real *)(p->terms[0] + offset_bytes) + v * LANES);
    ROLLED_FOR (int i = 1; i < term_count; i++) {
        const real *term = (const real *)opaque((const void *)(p->terms[i] + offset_bytes));
        UNROLLED_FOR (int v = 0; v < GROUP; v++)
            sums[v] = vec_add(sums[v], vec_load(term + v * LANES));
    }
}

/* One line of whole groups with no epilogue, as the tree's lower levels are. */
INLINE void sum_level(const convi_box_rows *p, int term_count)
{
    const real *terms[CONVI_BOX_MAX_TERMS] = {NULL};
    UNROLLED_FOR (int i = 0; i < term_count; i++)
        terms[i] = (const real *)p->terms[i];
    real *out = (real *)p->out;
    ROLLED_FOR (ptrdiff_t x = 0, count = p->count; x < count; x += LANES) {
        vec sum = vec_load(terms[0] + x);
        UNROLLED_FOR (int i = 1; i < term_count; i++)
            sum = vec_add(sum, vec_load(terms[i] + x));
        vec_store(out + x, sum);
    }
}

static void term_rows(const convi_box_rows *p)
{
    if (LANES > 1 && p->scaling == CONVI_BOX_PLAIN && p->type == REAL_TYPE && p->rows == 1 &&
        p->count % LANES == 0)
        UNROLLED_FOR (int count = 3; count <= 6; count++)
            if (p->term_count == count) {
                sum_level(p, count);
                return;
            }
    _Alignas(CONVI_CACHE_LINE) real spare[GROUP_SAMPLES];
    row_writer w = writer_of(p, spare);
    const int term_count = p->term_count;
    for (ptrdiff_t y = 0; y < p->rows; y++)
        for (ptrdiff_t begin = 0; begin < p->count; begin = w.end) {
            const ptrdiff_t line = y * p->line_bytes;
            start_range(&w, y, begin);
            for (ptrdiff_t x = begin; x < w.end; x += GROUP_SAMPLES) {
                vec sums[GROUP];
                sum_terms(p, term_count, line + x * (ptrdiff_t)sizeof(real), sums);
                write_group(&w, x, sums);
            }
            finish_range(&w);
        }
}

#endif
