/* The table of ONNX operators, and their functions. */
#ifndef CONVI_NET_OPERATORS_H
#define CONVI_NET_OPERATORS_H

#include "net/builder.h"

#include <limits.h>

enum { CONVI_ANY_NUMBER = INT_MAX };

/* Returns the node's first output. */
typedef convi_view convi_lowering(convi_builder *b);

typedef struct convi_operator {
    const char *name;
    convi_lowering *lower;
    /* The inputs after the first `data_inputs` are settings: planning needs their elements. */
    int least_inputs, most_inputs, data_inputs;
    /*
     * Words of the form name:type or name=choice|choice, after a ! if required. The types are i
     * and f for one number, I and F for a list, W for a window of one or two sizes, t for a tensor.
     */
    const char *attributes;
    int variant; /* For a function that serves several rows. */
    bool has_many_outputs, reads_only_shapes;
} convi_operator;

/* NULL if there is none of that name. */
const convi_operator *convi_operator_find(const char *name);

/* op_layers.c */
convi_lowering convi_op_conv, convi_op_conv_transpose, convi_op_pool, convi_op_global_pool,
    convi_op_reduce_mean, convi_op_gemm, convi_op_matmul;

/* op_arithmetic.c */
convi_lowering convi_op_unary, convi_op_binary, convi_op_relu, convi_op_leaky_relu, convi_op_prelu,
    convi_op_clip, convi_op_hard_sigmoid, convi_op_batch_norm, convi_op_softmax, convi_op_cast,
    convi_op_pow;

/* op_views.c */
convi_lowering convi_op_identity, convi_op_dropout, convi_op_constant, convi_op_constant_of_shape,
    convi_op_shape, convi_op_reshape, convi_op_flatten, convi_op_transpose, convi_op_squeeze,
    convi_op_unsqueeze, convi_op_depth_to_space, convi_op_slice, convi_op_split;
convi_view convi_shape_from(convi_builder *b, convi_numbers sizes);

/* op_grids.c */
convi_lowering convi_op_expand, convi_op_range, convi_op_equal, convi_op_where;

/* op_copies.c */
convi_lowering convi_op_concat, convi_op_gather, convi_op_pad, convi_op_resize;

#endif
