/* Nested loops over up to three arrays, of which the first has the finest steps. */
#ifndef CONVI_CL_JOB_LOOPS_H
#define CONVI_CL_JOB_LOOPS_H

#include "common.h"

enum { MAX_LOOPS = 9 }; /* A tensor's axes, and a copy's run of bytes. */

typedef struct loop {
    wide count, a_stride, b_stride, out_stride;
} loop;

typedef struct loop_nest {
    wide count; /* Of all of them together. */
    int rank;
    int along; /* The one whose position is wanted. */
    loop loop[MAX_LOOPS];
} loop_nest;

#ifdef __OPENCL_C_VERSION__

typedef struct place {
    wide a, b, out, position;
} place;

/* Unrolled, since an array that is indexed by a variable would be copied to private memory. */
INLINE place locate(const loop_nest *nest, wide index)
{
    place at = {0, 0, 0, 0};
    UNROLL
    for (int i = 0; i < MAX_LOOPS; i++) {
        if (i >= nest->rank)
            break;
        const wide position = take_wide(&index, nest->loop[i].count);
        at.a += position * nest->loop[i].a_stride;
        at.b += position * nest->loop[i].b_stride;
        at.out += position * nest->loop[i].out_stride;
        at.position = i == nest->along ? position : at.position;
    }
    return at;
}

#else

/* Zeroed, a nest is empty. */
static inline void add_loop(loop_nest *nest, loop added)
{
    nest->count = (nest->rank > 0 ? nest->count : 1) * added.count;
    nest->loop[nest->rank++] = added;
}

#endif

#endif
