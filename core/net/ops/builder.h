/*
 * What an operator's function works with. It reads its node, and returns its output as a view,
 * after adding whichever steps compute it. A step whose operands are constants runs at once.
 *
 * The first failure sticks: later calls add nothing, and give an empty view of rank 1. So a
 * function tests for it only before it relies on a shape.
 */
#ifndef CONVI_NET_OPS_BUILDER_H
#define CONVI_NET_OPS_BUILDER_H

#include "base/error.h"
#include "net/ops/fold.h"

typedef struct convi_builder {
    convi_program *program;
    const convi_node *node;
    convi_view *values; /* By their index in the graph. */
    conv_status status;
    double budget_used, budget; /* See convi_charge(). */
} convi_builder;

/* These two return the empty view. The second takes a status whose message is set, or CONV_OK. */
__attribute__((format(printf, 2, 3))) convi_view convi_reject(convi_builder *b, const char *format,
                                                              ...);
convi_view convi_set_status(convi_builder *b, conv_status status);

static inline bool convi_failed(const convi_builder *b)
{
    return b->status != CONV_OK;
}

/* The node (read.c) */

bool convi_has_input(const convi_builder *b, ptrdiff_t index);
convi_view convi_input(const convi_builder *b, ptrdiff_t index);

int64_t convi_int(const convi_builder *b, const char *name, int64_t otherwise);
float convi_float(const convi_builder *b, const char *name, float otherwise);
/* Whether a text attribute is given, and is this. */
bool convi_attribute_equals(const convi_builder *b, const char *name, const char *text);

/* Integers are held within CONVI_MAX_EXTENT of 0, where no size reaches. */
typedef struct convi_numbers {
    bool is_given;
    ptrdiff_t count;
    ptrdiff_t *ints;
    float *floats;
} convi_numbers;

/* An attribute, or else an input unless `input` is 0: later opsets moved many there. */
convi_numbers convi_ints(convi_builder *b, const char *name, ptrdiff_t input);
convi_numbers convi_floats(convi_builder *b, const char *name, ptrdiff_t input);
/* Likewise, one number. */
float convi_scalar(convi_builder *b, const char *name, ptrdiff_t input, float otherwise);

/* The elements of a value. `name` is for the message. */
convi_numbers convi_ints_of(convi_builder *b, convi_view view, const char *name);

/* Counts a negative axis from the end. Gives 0 on failure. */
int convi_axis_of(convi_builder *b, int64_t axis, int rank);
/* The numbers as distinct axes; if they are not given, the first `otherwise` axes. Counts them. */
int convi_axes_of(convi_builder *b, convi_numbers numbers, int rank, int otherwise,
                  convi_axes *axes);
/* Likewise, as a bit for each axis. */
unsigned convi_axis_bits(convi_builder *b, convi_numbers numbers, int rank);

/* Fails unless the value is a constant. `what` is for the message. */
bool convi_expect_constant(convi_builder *b, const convi_view *view, const char *what);

/* Values and steps (builder.c) */

/*
 * Precedes work on constants, and fails once its bytes pass the allowance. Sizes are only numbers,
 * so without this a few nodes could keep planning busy for hours, or fill the memory.
 */
bool convi_charge(convi_builder *b, double bytes);

/* For a walk by convi_view_at(), which takes as long for each axis as filling so many bytes. */
static inline bool convi_charge_traversal(convi_builder *b, const convi_view *view)
{
    return convi_charge(b, 24.0 * view->rank * (double)convi_view_count(view));
}

/* Zeroed memory that lasts as long as the program; NULL on failure. */
void *convi_builder_allocate(convi_builder *b, ptrdiff_t count, size_t item_bytes);

/* Fails if the sizes overflow. */
bool convi_expect_fit(convi_builder *b, const convi_view *shape);

/* A view of a packed tensor that outlasts the program. */
convi_view convi_constant(convi_builder *b, const conv_tensor *tensor);
convi_view convi_constant_scalar(convi_builder *b, float value);

/* A new buffer for a shape, with its axes in the order of `model`; of channels last for NULL.
 * A constant that a node of doubles makes has room for them. */
convi_view convi_new_value(convi_builder *b, convi_view shape, const convi_view *model,
                           conv_type type, bool is_constant);

/* A step with one output. It points at the caller's views until convi_emit() copies them. */
static inline convi_step convi_step_of(convi_step_kind kind, convi_view *in, int input_count,
                                       convi_view *out)
{
    return (convi_step){
        .kind = kind, .in = in, .out = out, .input_count = input_count, .output_count = 1};
}

/*
 * Folds the step if its outputs are constants, and otherwise appends a copy of it to the program.
 * Takes over a layer's parameters. Returns the step's last operand, which is normally its output.
 */
convi_view convi_emit(convi_builder *b, convi_step step);

void convi_copy_into(convi_builder *b, convi_view from, convi_view to);
/* A copy with its axes in the order of `model`, as for convi_new_value(). */
convi_view convi_copy_of(convi_builder *b, convi_view view, const convi_view *model);
/* The value itself if it is f32. Those of u8 and u16 are converted; i64 is refused. */
convi_view convi_as_f32(convi_builder *b, convi_view view);

/*
 * Applies an elementwise function to as many inputs as its arity, which it converts and broadcasts
 * in place. Arithmetic on two i64 values gives i64, and all else gives f32.
 */
convi_view convi_apply(convi_builder *b, convi_function function, convi_view *in);
convi_view convi_unary(convi_builder *b, convi_function function, convi_view x);
convi_view convi_binary(convi_builder *b, convi_function function, convi_view x, convi_view y);
convi_view convi_activated(convi_builder *b, convi_view x, convi_activation activation);

/* Reduces the axes whose bits are set to size 1. CONVI_REDUCTION_DOT takes two inputs. */
convi_view convi_reduced(convi_builder *b, convi_reduction reduction, const convi_view *inputs,
                         unsigned axes);
convi_view convi_resampled(convi_builder *b, convi_view x, int axis, const convi_blend *blends,
                           ptrdiff_t count);
/* Copies only if no view can do it. The shape has as many elements as the value. */
convi_view convi_reshaped(convi_builder *b, convi_view x, convi_view shape);

/* Gives the views the shape that they all broadcast to. */
bool convi_broadcast(convi_builder *b, convi_view *views, int count);

#endif
