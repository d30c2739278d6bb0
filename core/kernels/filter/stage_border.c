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

INLINE void copy_border(const convi_staging *s, int side, const char *row, char *to)
{
    ROLLED_FOR (ptrdiff_t i = 0; i < s->piece_counts[side]; i++) {
        const convi_border_piece *piece = s->pieces[side] + i;
        u8block bytes, source_bytes;
        memcpy(&bytes, piece->indices, sizeof bytes);
        if (piece->from >= 0) {
            memcpy(&source_bytes, row + piece->from, sizeof source_bytes);
            bytes = u8block_shuffle(source_bytes, bytes);
        }
        memcpy(to + (piece->to - s->begin), &bytes, sizeof bytes);
    }
}

void ISA_NAME(stage_border)(const convi_staging *staging)
{
    const convi_staging s = *staging;
    const ptrdiff_t first = convi_max(s.begin, 0), count = convi_min(s.end, s.row_bytes) - first;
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
