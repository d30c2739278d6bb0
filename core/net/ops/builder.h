/*
 * The IR builder that operators are lowered with. An operator's lowering function reads its node,
 * emits the steps that compute the output, and returns that as a view. A step whose operands are
 * all constants is folded at once.
 *
 * Errors are sticky: after the first, calls emit nothing and return an empty view of rank 1. So a
 * function needs to test for failure only before it relies on a shape.
 */
#ifndef CONVI_NET_OPS_BUILDER_H
#define CONVI_NET_OPS_BUILDER_H

#include "base/error.h"
#include "net/graph/program.h"

typedef struct convi_builder {
    convi_program *program;
    const convi_node *node;
    convi_view *values; /* By their index in the graph. */
    conv_status status;
    double budget_used, budget; /* See convi_charge(). */
} convi_builder;

/* The empty view, which a function returns after a failure. */
convi_view convi_no_value(void);

/* Both record the first failure and return the empty view. The second also sets the message. */
convi_view convi_set_status(convi_builder *b, conv_status status);
#define convi_refuse(b, code, ...)                                                                 \
    convi_set_status(b, convi_failed(b) ? (b)->status : convi_fail(code, __VA_ARGS__))
#define convi_reject(b, ...) convi_refuse(b, CONV_ERR_ARGUMENT, __VA_ARGS__)
#define convi_unsupported(b, ...) convi_refuse(b, CONV_ERR_UNSUPPORTED, __VA_ARGS__)

static inline bool convi_failed(const convi_builder *b)
{
    return b->status != CONV_OK;
}

/* The node's inputs and attributes (attributes.c) */

bool convi_has_input(const convi_builder *b, ptrdiff_t index);
convi_view convi_input(const convi_builder *b, ptrdiff_t index);

int64_t convi_int(const convi_builder *b, const char *name, int64_t otherwise);
float convi_float(const convi_builder *b, const char *name, float otherwise);
/* Whether a string attribute is given and has this value. */
bool convi_attribute_equals(const convi_builder *b, const char *name, const char *text);

/* A list of numbers. Integers saturate at +-CONVI_MAX_EXTENT, which no valid size reaches. */
typedef struct convi_numbers {
    bool is_given;
    ptrdiff_t count;
    ptrdiff_t *ints;
    double *reals;
} convi_numbers;

/*
 * These three read an attribute, or else the input of that index unless it is 0. Later opsets moved
 * many attributes to inputs.
 */
convi_numbers convi_ints(convi_builder *b, const char *name, ptrdiff_t input);
convi_numbers convi_reals(convi_builder *b, const char *name, ptrdiff_t input);
double convi_scalar(convi_builder *b, const char *name, ptrdiff_t input, double otherwise);

/* An attribute as a constant. Its numbers make one of this rank, which is 0 or 1. */
convi_view convi_attribute_value(convi_builder *b, const conv_attribute *a, int rank);

/* Reads the elements of an i64 constant. `name` is for messages. */
convi_numbers convi_ints_of(convi_builder *b, convi_view view, const char *name);

/* Normalises an axis, of which a negative one counts from the end. Returns 0 on failure. */
int convi_axis_of(convi_builder *b, int64_t axis, int rank);
/* Reads distinct axes, by default the first `otherwise` ones, and returns their count. */
int convi_axes_of(convi_builder *b, convi_numbers numbers, int rank, int otherwise,
                  convi_axes *axes);
/* Reads distinct axes as a bit mask, which is 0 by default. */
unsigned convi_axis_bits(convi_builder *b, convi_numbers numbers, int rank);

/* Fails unless the value is a constant. `what` is for the message. */
bool convi_expect_constant(convi_builder *b, const convi_view *view, const char *what);

/* Values and steps (builder.c) */

/*
 * Charges work on constants to the planning budget, and fails once that is used up. A shape is only
 * a few numbers, so without a budget a small model could take hours or all memory to plan.
 */
bool convi_charge(convi_builder *b, double bytes);

/* Charges a loop over convi_view_at(), which costs as much per axis as filling 24 bytes. */
static inline bool convi_charge_traversal(convi_builder *b, const convi_view *view)
{
    return convi_charge(b, 24.0 * view->rank * (double)convi_view_count(view));
}

/* Returns zeroed memory that lasts as long as the program, or NULL. */
void *convi_builder_allocate(convi_builder *b, ptrdiff_t count, size_t item_bytes);

/* Fails if the sizes overflow. */
bool convi_expect_fit(convi_builder *b, const convi_view *shape);

/* Wraps a packed tensor, which must outlive the program, as a constant. */
convi_view convi_constant(convi_builder *b, const conv_tensor *tensor);
convi_view convi_constant_scalar(convi_builder *b, float value);

/*
 * Creates a dense buffer with its axes in the order of `layout`, or with channels last for NULL. A
 * constant that a node of type double produces also has storage for f64.
 */
convi_view convi_new_value(convi_builder *b, convi_view shape, const convi_view *layout,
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
/* Copies a value to a new buffer. `layout` is as for convi_new_value(). */
convi_view convi_copy_of(convi_builder *b, convi_view view, const convi_view *layout);
/* Returns an f32 value unchanged, converts u8, u16 and i16, and refuses i64. */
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
convi_view convi_resampled(convi_builder *b, convi_view x, int axis, const int32_t *indices,
                           ptrdiff_t count);
/* Returns a view if strides allow it, and otherwise a copy. The element counts must agree. */
convi_view convi_reshaped(convi_builder *b, convi_view x, convi_view shape);

/* Gives the views the shape that they all broadcast to. */
bool convi_broadcast(convi_builder *b, convi_view *views, int count);

/* Constant folding, and the elements of constants (fold.c) */

/* Evaluates a step whose operands are all constants, in the type of its output. */
conv_status convi_fold(const conv_context *ctx, const convi_step *step);

/*
 * Load and store the element of a constant that has this row-major index, in f64 if its buffer has
 * that too. Only the first takes i64.
 */
double convi_number_at(const convi_view *view, ptrdiff_t index);
void convi_store_real(const convi_view *view, ptrdiff_t index, double value);

static inline int64_t *convi_integer_at(const convi_view *view, ptrdiff_t index)
{
    return (int64_t *)view->buffer->host + convi_view_at(view, index);
}

#endif
