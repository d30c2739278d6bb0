/*
 * The intermediate representation: a graph specialised to the shapes of its inputs, as a list of
 * steps whose operands are views of buffers. net/passes builds it, and net/run executes it.
 */
#ifndef CONVI_NET_GRAPH_PROGRAM_H
#define CONVI_NET_GRAPH_PROGRAM_H

#include "net/graph/graph.h"
#include "runtime/scratch.h"

enum { CONVI_ARENA_ALIGNMENT = 256 }; /* The alignment of a GPU's own allocations. */

typedef enum convi_storage {
    CONVI_STORAGE_ARENA,
    CONVI_STORAGE_CONSTANT, /* Known while planning, as all i64 values are. */
    CONVI_STORAGE_EXTERNAL  /* An input in the caller's memory, which the CPU reads in place. */
} convi_storage;

/* The storage of a value. Until the memory planner runs, each element is written once in a run. */
typedef struct convi_buffer {
    convi_storage storage;
    conv_type type;
    ptrdiff_t count;
    void *host;       /* A constant's elements. */
    double *doubles;  /* Of a constant of ONNX's double: its elements before rounding to f32. */
    convi_address at; /* For a buffer in the arena, only the offset is set. */

    /* Set if a Pad with zeros made it, so that a convolution can read the unpadded image. */
    const struct convi_zero_padding *padded;

    /*
     * The live range, from convi_analyze_liveness(): `first` and `last` are indices of steps. An
     * input of the net is written by step -1, and an output lives to the last step.
     */
    ptrdiff_t readers, writers, first, last;
    struct convi_buffer *next_free; /* For the memory planner's free lists. */
} convi_buffer;

typedef struct convi_zero_padding {
    convi_view whole, image;
    ptrdiff_t top, left, bottom, right;
} convi_zero_padding;

typedef enum convi_step_kind {
    CONVI_STEP_REMOVED, /* It has no operands. */
    /* A convolution, a pooling or a resize, of N, C, H, W. A second input is its residual. */
    CONVI_STEP_LAYER,
    CONVI_STEP_ELEMENTWISE,
    CONVI_STEP_REDUCE, /* Along the axes where the output has size 1. */
    CONVI_STEP_RESAMPLE,
    CONVI_STEP_OUTPUT /* Runs nothing. Its input is an output of the net. */
} convi_step_kind;

typedef struct convi_net_layer {
    convi_problem problem; /* Its layouts and array pointers are set when the step is prepared. */
    /* The weights of each filter, then the biases; NULL without weights. The step owns them. */
    float *parameters;
} convi_net_layer;

/* One instruction of a program. */
typedef struct convi_step {
    convi_step_kind kind;
    const convi_node *node; /* NULL for a copy of one of the net's inputs or outputs. */
    convi_view *in, *out;   /* The operands. Each has the type of its buffer. */
    int input_count, output_count;
    union {
        convi_net_layer layer;
        struct {
            convi_function function;
            convi_activation activation;
        } elementwise;
        convi_reduction reduction;
        struct {
            int axis;
            const int32_t *indices;
        } resample;
    };

    /* Set when the step is prepared. */
    convi_op *op;
    convi_buffer *workspace;
    double seconds; /* Set by profiling. */
} convi_step;

typedef struct convi_input_binding {
    /* The tensor that was planned for. Only a static input has data: a copy. */
    conv_tensor planned;
    convi_view given;         /* Its sizes and strides. */
    convi_view view;          /* What the steps read. It has no buffer for a static input. */
    ptrdiff_t staging_offset; /* Of a GPU's input in host memory, in the staging buffer. */
} convi_input_binding;

typedef struct convi_node_report {
    const char *algorithm;
    double seconds;
} convi_node_report;

typedef struct convi_program {
    const conv_context *ctx;
    const convi_graph *graph;
    conv_net_options options; /* Its algorithm is NULL for the fastest. */
    convi_zone zone;
    convi_list steps, buffers;
    convi_input_binding *inputs;
    convi_step **outputs;
    convi_node_report *reports; /* One for each node. */
    double flops;
    ptrdiff_t scanned; /* See convi_may_scan(). */

    convi_scratch *arena;
    ptrdiff_t arena_bytes;

    /* The rest is for GPUs, where the f32 outputs lie packed, in order, in one buffer. */
    void *constants;
    ptrdiff_t staged_input_bytes; /* The staging buffer that the inputs in host memory need. */
    void *recording;
    bool is_queued; /* Whether a run may still be in progress. */
    struct convi_program *next_retired;
} convi_program;

/* Counts the readers and writers of each buffer, and finds the first and last step that use it. */
void convi_analyze_liveness(convi_program *program);

/* Returns NULL on failure. */
convi_buffer *convi_program_add_buffer(convi_program *program, convi_storage storage,
                                       conv_type type, ptrdiff_t count);

/* Appends a copy of the step and of its operands. On success it owns a layer's parameters. */
conv_status convi_program_add_step(convi_program *program, const convi_step *step);

/* Creates the device's operation for an elementwise, reducing or resampling step. */
conv_status convi_step_prepare(const conv_context *ctx, const convi_net_device *device,
                               const convi_step *step, convi_op **op);

/* Frees a layer's parameters, and makes the step CONVI_STEP_REMOVED. */
void convi_step_remove(const conv_context *ctx, convi_step *step);

/* `arena` is the base for the buffers that lie in it, and is ignored for the others. */
convi_address convi_buffer_address(const convi_buffer *buffer, convi_address arena);
convi_address convi_view_address(const convi_view *view, convi_address arena);
convi_operands convi_step_operands(const convi_step *step, convi_address arena, void *queue);

static inline convi_step *convi_step_at(const convi_program *program, ptrdiff_t index)
{
    return program->steps.items[index];
}

/* A step's operands are its inputs followed by its outputs. */
static inline int convi_operand_count(const convi_step *step)
{
    return step->input_count + step->output_count;
}

static inline convi_view *convi_operand(const convi_step *step, int index)
{
    return index < step->input_count ? &step->in[index] : &step->out[index - step->input_count];
}

static inline ptrdiff_t convi_buffer_bytes(const convi_buffer *buffer)
{
    return buffer->count * (ptrdiff_t)conv_type_size(buffer->type);
}

static inline bool convi_is_constant(const convi_view *view)
{
    return view->buffer->storage == CONVI_STORAGE_CONSTANT;
}

/* Whether a view holds each element of a buffer in the arena once, with no gaps or reversals. */
static inline bool convi_covers_buffer(const convi_view *view)
{
    const convi_view packed = convi_view_packed_like(*view, view);
    return view->buffer->storage == CONVI_STORAGE_ARENA && convi_view_equal(view, &packed) &&
           convi_view_count(view) == view->buffer->count;
}

/* Whether it is one of the four functions that integers and a layer's parameters also have. */
static inline bool convi_is_arithmetic(convi_function function)
{
    return function == CONVI_ADD || function == CONVI_SUB || function == CONVI_MUL ||
           function == CONVI_DIV;
}

/* Whether the step copies, and perhaps converts, with no activation. */
static inline bool convi_step_copies(const convi_step *step)
{
    return step->kind == CONVI_STEP_ELEMENTWISE && step->elementwise.function == CONVI_COPY &&
           convi_is_identity(step->elementwise.activation);
}

static inline bool convi_step_has_residual(const convi_step *step)
{
    return step->kind == CONVI_STEP_LAYER && step->input_count > 1;
}

static inline float *convi_step_bias(const convi_step *step)
{
    return step->layer.parameters + step->out->size[1] * step->layer.problem.filter_stride;
}

/*
 * Returns the layer that is the only consumer of this layer's output and takes all of it as its
 * input. Returns NULL if there is none, or if this layer has a residual. Needs liveness.
 */
static inline convi_step *convi_next_layer(const convi_program *program, const convi_step *step)
{
    if (convi_step_has_residual(step) || !convi_covers_buffer(step->out) ||
        step->out->buffer->readers != 1)
        return NULL;
    convi_step *next = convi_step_at(program, step->out->buffer->last);
    return next->kind == CONVI_STEP_LAYER && convi_view_equal(next->in, step->out) ? next : NULL;
}

#endif
