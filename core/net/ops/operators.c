/* The table of ONNX operators, with one schema for each. */
#include "net/ops/operators.h"

#include "base/arith.h"

#include <conv/pool.h>

#include <string.h>

#define WINDOW "auto_pad=NOTSET|SAME_UPPER|SAME_LOWER|VALID dilations:I pads:I strides:I "
#define FILTERS WINDOW "kernel_shape:W group:i "
#define POOL WINDOW "!kernel_shape:W ceil_mode=0|1 "
#define BROADCAST "axis:i broadcast=0|1" /* Before opset 7. */
#define RESIZE                                                                                     \
    "mode=nearest|linear|cubic axes:I antialias=0|1 "                                              \
    "keep_aspect_ratio_policy=stretch|not_larger|not_smaller "                                     \
    "nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil "                                \
    "coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|"           \
    "align_corners|asymmetric|tf_half_pixel_for_nn|tf_crop_and_resize "                            \
    "cubic_coeff_a:f exclude_outside=0|1 extrapolation_value:f"

enum { ANY = CONVI_ANY_NUMBER };

static const convi_operator OPERATORS[] = {
    {"Add", convi_op_arithmetic, 2, 2, 2, BROADCAST, CONVI_ADD, .typing = CONVI_AS_ALL_INPUTS},
    {"AveragePool", convi_op_pool, 1, 1, 1, POOL "count_include_pad=0|1", CONV_POOL_AVERAGE,
     .typing = CONVI_AS_REAL},
    {"BatchNormalization", convi_op_batch_norm, 5, 5, 5,
     "epsilon:f momentum:f is_test=1 spatial=1 training_mode=0", .typing = CONVI_AS_REAL},
    {"Cast", convi_op_cast, 1, 1, 1,
     "!to=1|2|3|4|5|6|7|9|11 saturate=0|1 round_mode=up|down|nearest", .typing = CONVI_AS_CAST},
    {"Clip", convi_op_clip, 1, 3, 1, "min:f max:f"},
    {"Concat", convi_op_concat, 1, ANY, ANY, "!axis:i", .typing = CONVI_AS_ALL_INPUTS},
    {"Constant", convi_op_constant, 0, 0, 0,
     "value:t value_float:f value_floats:F value_int:i value_ints:I", .typing = CONVI_AS_DECLARED},
    {"ConstantOfShape", convi_op_constant_of_shape, 1, 1, 0, "value:t",
     .typing = CONVI_AS_DECLARED},
    {"Conv", convi_op_conv, 2, 3, 1, FILTERS, .typing = CONVI_AS_REAL},
    {"ConvTranspose", convi_op_conv_transpose, 2, 3, 1, FILTERS "output_padding:I output_shape:I",
     .typing = CONVI_AS_REAL},
    {"DepthToSpace", convi_op_depth_to_space, 1, 1, 1, "!blocksize:i mode=DCR|CRD"},
    {"Div", convi_op_arithmetic, 2, 2, 2, BROADCAST, CONVI_DIV, .typing = CONVI_AS_ALL_INPUTS},
    {"Dropout", convi_op_dropout, 1, 3, 2, "ratio:f seed:i is_test=1"},
    {"Equal", convi_op_equal, 2, 2, 2, .typing = CONVI_AS_BOOL},
    {"Exp", convi_op_function, 1, 1, 1, NULL, CONVI_EXP, .typing = CONVI_AS_REAL},
    {"Expand", convi_op_expand, 2, 2, 1},
    {"Flatten", convi_op_flatten, 1, 1, 1, "axis:i"},
    {"Floor", convi_op_function, 1, 1, 1, NULL, CONVI_FLOOR, .typing = CONVI_AS_REAL},
    {"Gather", convi_op_gather, 2, 2, 1, "axis:i"},
    {"Gemm", convi_op_gemm, 2, 3, 3, "alpha:f beta:f transA=0|1 transB=0|1 broadcast=0|1",
     .typing = CONVI_AS_REAL},
    {"GlobalAveragePool", convi_op_global_pool, 1, 1, 1, NULL, CONV_POOL_AVERAGE,
     .typing = CONVI_AS_REAL},
    {"GlobalMaxPool", convi_op_global_pool, 1, 1, 1, NULL, CONV_POOL_MAX},
    {"HardSigmoid", convi_op_hard_sigmoid, 1, 1, 1, "alpha:f beta:f", .typing = CONVI_AS_REAL},
    {"HardSwish", convi_op_function, 1, 1, 1, NULL, CONVI_HARD_SWISH, .typing = CONVI_AS_REAL},
    {"Identity", convi_op_identity, 1, 1, 1},
    {"LeakyRelu", convi_op_leaky_relu, 1, 1, 1, "alpha:f", .typing = CONVI_AS_REAL},
    {"MatMul", convi_op_matmul, 2, 2, 2, .typing = CONVI_AS_REAL},
    {"MaxPool", convi_op_pool, 1, 1, 1, POOL "storage_order=0|1", CONV_POOL_MAX},
    {"Mul", convi_op_arithmetic, 2, 2, 2, BROADCAST, CONVI_MUL, .typing = CONVI_AS_ALL_INPUTS},
    {"PRelu", convi_op_prelu, 2, 2, 2, .typing = CONVI_AS_REAL},
    {"Pad", convi_op_pad, 1, 4, 1, "mode=constant|reflect|edge|wrap pads:I value:f"},
    {"Pow", convi_op_pow, 2, 2, 1, .typing = CONVI_AS_REAL},
    {"Range", convi_op_range, 3, 3, 0},
    {"ReduceMean", convi_op_reduce_mean, 1, 2, 1, "axes:I keepdims=0|1 noop_with_empty_axes=0|1",
     .typing = CONVI_AS_REAL},
    {"Relu", convi_op_relu, 1, 1, 1},
    {"Reshape", convi_op_reshape, 1, 2, 1, "shape:I allowzero=0|1"},
    {"Resize", convi_op_resize, 1, 4, 1, RESIZE},
    {"Shape", convi_op_shape, 1, 1, 1, "start:i end:i", .reads_only_shapes = true,
     .typing = CONVI_AS_INT64},
    {"Sigmoid", convi_op_function, 1, 1, 1, NULL, CONVI_SIGMOID, .typing = CONVI_AS_REAL},
    {"Slice", convi_op_slice, 1, 5, 1, "starts:I ends:I axes:I"},
    {"Softmax", convi_op_softmax, 1, 1, 1, "axis:i", .typing = CONVI_AS_REAL},
    {"Split", convi_op_split, 1, 2, 1, "axis:i split:I num_outputs:i", .has_many_outputs = true},
    {"Sqrt", convi_op_function, 1, 1, 1, NULL, CONVI_SQRT, .typing = CONVI_AS_REAL},
    {"Squeeze", convi_op_squeeze, 1, 2, 1, "axes:I"},
    {"Sub", convi_op_arithmetic, 2, 2, 2, BROADCAST, CONVI_SUB, .typing = CONVI_AS_ALL_INPUTS},
    {"Sum", convi_op_arithmetic, 1, ANY, ANY, NULL, CONVI_ADD, .typing = CONVI_AS_ALL_INPUTS},
    {"Tanh", convi_op_function, 1, 1, 1, NULL, CONVI_TANH, .typing = CONVI_AS_REAL},
    {"Transpose", convi_op_transpose, 1, 1, 1, "perm:I"},
    {"Unsqueeze", convi_op_unsqueeze, 1, 2, 1, "axes:I"},
    {"Upsample", convi_op_resize, 1, 2, 1,
     "mode=nearest|linear|bilinear scales:F height_scale:f width_scale:f", .variant = 1},
    {"Where", convi_op_where, 3, 3, 3, .typing = CONVI_AS_BRANCHES},
};

const convi_operator *convi_operator_find(const char *name)
{
    for (int i = 0; i < CONVI_COUNT(OPERATORS); i++)
        if (strcmp(OPERATORS[i].name, name) == 0)
            return &OPERATORS[i];
    return NULL;
}
