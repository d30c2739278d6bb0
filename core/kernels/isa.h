/* What each kernel's source starts from. CMake defines CONVI_ISA as the back end's name. */
#ifndef CONVI_ISA_H
#define CONVI_ISA_H

#include "kernels/kernels.h"

#include "tiles.h"
#include "vec.h"

#define ISA_PASTE(name, isa) convi_##name##_##isa
#define ISA_EXPAND(name, isa) ISA_PASTE(name, isa)
#define ISA_NAME(name) ISA_EXPAND(name, CONVI_ISA)

extern const convi_line_kernels ISA_NAME(line);
extern const convi_direct_kernel ISA_NAME(direct)[];
extern const convi_row_kernel ISA_NAME(row);

/* Stores `count` vectors, a constant, as packed samples. */
INLINE void store_vectors(conv_type type, void *to, const vec *values, int count)
{
    if (type == CONV_F32) {
        UNROLLED_FOR (int i = 0; i < count; i++)
            vec_store((float *)to + i * LANES, values[i]);
    } else if (type == CONV_U8) {
        UNROLLED_FOR (int i = 0; i < count; i += 4)
            vec_store_u8((uint8_t *)to + i * LANES, values + i, count - i < 4 ? count - i : 4);
    } else {
        UNROLLED_FOR (int i = 0; i < count; i += 2)
            vec_store_u16((uint16_t *)to + i * LANES, values + i, count - i < 2 ? count - i : 2);
    }
}

/* Asks for what columns x .. x + `columns` of the coming rows hold. */
INLINE void prefetch_columns(const convi_prefetch *ahead, ptrdiff_t x, int columns)
{
    const ptrdiff_t end = (x + columns) * ahead->column_bytes;
    for (ptrdiff_t at = x * ahead->column_bytes; at < end; at += CONVI_CACHE_LINE)
        for (ptrdiff_t i = 0; i < ahead->count; i++)
            prefetch_far((uintptr_t)ahead->rows[i] + at);
}

#endif
