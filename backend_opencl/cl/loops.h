/* A loop nest over several inputs and one output, as convi_loops. The first loop is innermost. */
#ifndef CONVI_CL_ARGS_LOOPS_H
#define CONVI_CL_ARGS_LOOPS_H

#include "common.h"

enum { MAX_LOOPS = 9 };       /* The axes of a tensor, and the contiguous bytes of a copy. */
enum { MAX_LOOP_INPUTS = 3 }; /* CONVI_MAX_INPUTS */

typedef struct loop {
    wide count, in_stride[MAX_LOOP_INPUTS], out_stride;
} loop;

typedef struct loop_nest {
    wide count; /* The iterations of the whole nest. */
    int rank;
    int table_loop; /* The loop whose index locate() reports. */
    loop loop[MAX_LOOPS];
} loop_nest;

#ifdef __OPENCL_C_VERSION__

typedef struct loop_offsets {
    wide in[MAX_LOOP_INPUTS], out, table_index;
} loop_offsets;

/* Unrolled, since an array that is indexed by a variable would be copied to private memory. */
INLINE loop_offsets locate(const loop_nest *nest, wide index)
{
    loop_offsets at = {{0, 0, 0}, 0, 0};
    UNROLL
    for (int i = 0; i < MAX_LOOPS; i++) {
        if (i >= nest->rank)
            break;
        const wide position = divmod_wide(&index, nest->loop[i].count);
        UNROLL
        for (int input = 0; input < MAX_LOOP_INPUTS; input++)
            at.in[input] += position * nest->loop[i].in_stride[input];
        at.out += position * nest->loop[i].out_stride;
        at.table_index = i == nest->table_loop ? position : at.table_index;
    }
    return at;
}

#else

/* Appends an outer loop. A zeroed nest is empty. */
static inline void add_loop(loop_nest *nest, loop added)
{
    nest->count = (nest->rank > 0 ? nest->count : 1) * added.count;
    nest->loop[nest->rank++] = added;
}

#endif

#endif
