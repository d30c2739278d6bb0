/* How the integer microkernels find and load a group of samples. */
#ifndef CONVI_KERNELS_FILTER_INTEGER_GROUPS_H
#define CONVI_KERNELS_FILTER_INTEGER_GROUPS_H

#include "base/arith.h"
#include "kernels/int_vec.h"

typedef enum source { BYTES, WORDS, LINES } source;

/* gcc would otherwise load again for each half of an unpack, which doubles the unaligned loads. */
INLINE u8vec load_once(const char *from)
{
    return (u8vec)vec_keep((vec)bytes_load(from));
}

INLINE int group_of(source from)
{
    return from == WORDS ? VEC_BYTES / 2 : VEC_BYTES;
}

/* The first input of the group that is `x` samples into a tile. */
INLINE const char *group_input(source from, const convi_integer_tile *t, ptrdiff_t x)
{
    return t->in +
           (from == LINES ? x : convi_min(x, t->count - group_of(from))) * (from == BYTES ? 1 : 2);
}

INLINE char *group_output(source from, const convi_integer_tile *t, ptrdiff_t x, ptrdiff_t bytes)
{
    return t->out + convi_min(x, t->count - group_of(from)) * bytes;
}

#endif
