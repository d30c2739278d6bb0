/* The schemas of the supported ONNX operators, and their lowering functions. */
#ifndef CONVI_NET_OPS_OPERATORS_H
#define CONVI_NET_OPS_OPERATORS_H

#include "net/ops/builder.h"

#include <limits.h>

enum { CONVI_ANY_NUMBER = INT_MAX };

/* Lowers the builder's node, and returns its first output. */
typedef convi_view convi_lowering(convi_builder *b);

/* The rule that infers the element type of an operator's outputs. */
typedef enum convi_typing {
    CONVI_AS_FIRST_INPUT,
    CONVI_AS_ALL_INPUTS, /* Undeclared if they differ. */
    CONVI_AS_BRANCHES,   /* The same, but it skips the first input, which is a condition. */
    CONVI_AS_REAL,       /* As the first input, but integers of 8 or 16 bits become floats. */
    CONVI_AS_DECLARED,   /* By conv_net_declare_element(). */
    CONVI_AS_CAST,
    CONVI_AS_BOOL,
    CONVI_AS_INT64
} convi_typing;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): rows give their fields in order. */
typedef struct convi_operator {
    const char *name;
    convi_lowering *lower;
    /* The inputs after the first `data_inputs` are static: planning needs their elements. */
    int min_inputs, max_inputs, data_inputs;
    /*
     * The accepted attributes, as words of the form name:type or name=choice|choice, with a leading
     * ! if required. The types are i and f for one integer or float, I and F for a list, W for a
     * window of one or two sizes, and t for a tensor.
     */
    const char *attributes;
    int variant; /* A parameter for a lowering function that several operators share. */
    convi_typing typing;
    bool has_many_outputs, reads_only_shapes;
} convi_operator;

/* NULL if there is none of that name. */
const convi_operator *convi_operator_find(const char *name);

/* layers.c */
convi_lowering convi_op_conv, convi_op_conv_transpose, convi_op_pool, convi_op_global_pool,
    convi_op_reduce_mean, convi_op_gemm, convi_op_matmul;

/* arithmetic.c */
convi_lowering convi_op_function, convi_op_arithmetic, convi_op_relu, convi_op_leaky_relu,
    convi_op_prelu, convi_op_clip, convi_op_hard_sigmoid, convi_op_batch_norm, convi_op_softmax,
    convi_op_pow;

/* casts.c */
convi_lowering convi_op_cast;
/* Converts a value to the representation that net/graph/element.h gives its declared type. */
convi_view convi_as_declared(convi_builder *b, convi_view x, conv_element element);
/* Truncates, and wraps into the range of an integer type of 8 or 16 bits. */
convi_view convi_wrapped(convi_builder *b, convi_view x, conv_element element);

/* views.c */
convi_lowering convi_op_identity, convi_op_dropout, convi_op_constant, convi_op_constant_of_shape,
    convi_op_shape, convi_op_reshape, convi_op_flatten, convi_op_transpose, convi_op_squeeze,
    convi_op_unsqueeze, convi_op_depth_to_space, convi_op_slice, convi_op_split, convi_op_expand;

/* logic.c */
convi_lowering convi_op_range, convi_op_equal, convi_op_where;

/* copies.c */
convi_lowering convi_op_concat, convi_op_gather, convi_op_pad;
/* Adds copies of the scalar `fill` at both ends of an axis. */
convi_view convi_padded(convi_builder *b, convi_view x, int axis, ptrdiff_t before, ptrdiff_t after,
                        convi_view fill);

/* resize.c */
convi_lowering convi_op_resize;

#endif
