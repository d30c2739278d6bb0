/* Copies parts of an integer image with their borders, for microkernels that know none. */
#include "base/arith.h"
#include "base/border.h"
#include "kernels/int_vec.h"

#if LANES > 1

INLINE void copy_bytes(char *to, const char *from, ptrdiff_t count)
{
    if (count < VEC_BYTES) {
        bytes_store_part(to, bytes_load_part(from, (int)count), (int)count);
        return;
    }
    ROLLED_FOR (ptrdiff_t i = 0; i < count - VEC_BYTES; i += VEC_BYTES)
        bytes_store(to + i, bytes_load(from + opaque_index(i)));
    bytes_store(to + count - VEC_BYTES, bytes_load(from + count - VEC_BYTES));
}

INLINE void copy_piece(const convi_border_piece *piece, const char *row, char *to)
{
    u8block bytes, source_bytes;
    memcpy(&bytes, piece->indices, sizeof bytes);
    if (piece->from >= 0) {
        memcpy(&source_bytes, row + piece->from, sizeof source_bytes);
        bytes = u8block_shuffle(source_bytes, bytes);
    }
    memcpy(to, &bytes, sizeof bytes);
}

INLINE void copy_border(const convi_staging *s, int side, const char *row, char *to)
{
    ROLLED_FOR (ptrdiff_t i = 0; i < s->piece_counts[side]; i++)
        copy_piece(s->pieces[side] + i, row, to + (s->pieces[side][i].to - s->begin));
}

/* The usual case: rows of the image, one piece of the border, and one to two vectors beside it. */
INLINE void stage_one_side(const convi_staging *s, const convi_border_piece *piece, ptrdiff_t first,
                           ptrdiff_t count)
{
    const convi_border_piece p = *piece;
    const ptrdiff_t last = first + count - VEC_BYTES;
    const bool is_left = p.to < 0;
    for (ptrdiff_t i = 0; i < s->rows; i++) {
        const char *row = s->image + (s->top + i) * s->stride_bytes;
        char *to = s->to + i * s->to_stride_bytes;
        if (is_left)
            copy_piece(&p, row, to + (p.to - s->begin));
        bytes_store(to + (first - s->begin), bytes_load(row + first));
        bytes_store(to + (last - s->begin), bytes_load(row + last));
        if (!is_left)
            copy_piece(&p, row, to + (p.to - s->begin));
    }
}

void ISA_NAME(stage_border)(const convi_staging *staging)
{
    const convi_staging s = *staging;
    const ptrdiff_t first = convi_max(s.begin, 0), count = convi_min(s.end, s.row_bytes) - first;
    if (s.piece_counts[0] + s.piece_counts[1] == 1 && s.top >= 0 && s.top + s.rows <= s.height &&
        count >= VEC_BYTES && count - VEC_BYTES <= VEC_BYTES) {
        stage_one_side(&s, s.piece_counts[0] ? s.pieces[0] : s.pieces[1], first, count);
        return;
    }
    for (ptrdiff_t i = 0; i < s.rows; i++) {
        const ptrdiff_t y = convi_border_index(s.border, s.top + i, s.height);
        char *to = s.to + i * s.to_stride_bytes;
        if (y < 0) {
            ROLLED_FOR (ptrdiff_t x = 0; x < s.end - s.begin; x += VEC_BYTES)
                bytes_store(to + x, (u8vec)((u16vec){0} + s.constant));
            continue;
        }
        const char *row = s.image + y * s.stride_bytes;
        copy_border(&s, 0, row, to);
        if (count > 0)
            copy_bytes(to + (first - s.begin), row + first, count);
        copy_border(&s, 1, row, to);
    }
}

#endif
