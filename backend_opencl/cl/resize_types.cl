/* What gpu/resize_kernels.h needs from OpenCL. */
#include "common.cl"

#include "gpu/resize_args.h"

typedef float precise;
#define PRECISE_MAX FLT_MAX
#define load_precise load
#define store_precise store

#define WITH_TYPE(type, function, p, at, a, b, c)                                                  \
    switch (type) {                                                                                \
    case F32:                                                                                      \
        function(F32, p, at, a, b, c);                                                             \
        break;                                                                                     \
    case U8:                                                                                       \
        function(U8, p, at, a, b, c);                                                              \
        break;                                                                                     \
    case U16:                                                                                      \
        function(U16, p, at, a, b, c);                                                             \
        break;                                                                                     \
    case I16:                                                                                      \
        function(I16, p, at, a, b, c);                                                             \
    }
