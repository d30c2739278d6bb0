/*
 * A graph planned for inputs of one size: a list of steps on views of buffers. It is made in four
 * passes: lower, rewrite, prepare, and place in the arena.
 */
#ifndef CONVI_NET_GRAPH_PROGRAM_H
#define CONVI_NET_GRAPH_PROGRAM_H

#include "net/graph/graph.h"
#include "runtime/block.h"
#include "runtime/scratch.h"

enum { CONVI_ARENA_ALIGNMENT = 256 }; /* As a GPU's own allocations have. */

typedef enum convi_storage {
    CONVI_STORAGE_ARENA,
    CONVI_STORAGE_CONSTANT, /* Known while planning, as all i64 values are. */
    CONVI_STORAGE_EXTERNAL  /* An input that the CPU reads where it lies. */
} convi_storage;

/* Until the last rewrite, each element is written once in a pass. */
typedef struct convi_buffer {
    convi_storage storage;
    conv_type type;
    ptrdiff_t count;
    void *host;       /* A constant's elements. */
    double *doubles;  /* Those of a constant of doubles, before they were rounded to f32. */
    convi_address at; /* In the arena, only the offset. */

    /* If it is an image in a border of zeros: the two of them, and the border. */
    const struct convi_zero_padding *padded;

    /* Set by convi_analyze_liveness(). Steps go by their index. An input is written by step -1, and
     * an output lasts to the end. */
    ptrdiff_t readers, writers, first, last;
    struct convi_buffer *next_free; /* While the arena is laid out. */
} convi_buffer;

typedef struct convi_zero_padding {
    convi_view whole, image;
    ptrdiff_t top, left, bottom, right;
} convi_zero_padding;

typedef enum convi_step_kind {
    CONVI_STEP_REMOVED,
    CONVI_STEP_LAYER, /* A convolution or a pooling, on views of N, C, H, W. */
    CONVI_STEP_ELEMENTWISE,
    CONVI_STEP_REDUCE, /* Along the axes where `out` has size 1. */
    CONVI_STEP_RESAMPLE,
    CONVI_STEP_OUTPUT /* Runs nothing: `in` is what the caller gets. */
} convi_step_kind;

typedef struct convi_step {
    convi_step_kind kind;
    const convi_node *node;    /* NULL for a copy on the way in or out. */
    convi_view in, other, out; /* Without a buffer where there is none. */

    convi_function function;
    float low, high; /* The clamp of a layer, too. */
    convi_reduction reduction;
    int axis;
    const convi_blend *blends;
    /* A layer. `arrays` is its weights, for each filter, and then its bias; the step owns it. */
    convi_problem problem;
    float *arrays;

    convi_op *op;
    convi_buffer *workspace;
    double seconds;
} convi_step;

typedef struct convi_input_binding {
    conv_tensor planned; /* The input that was planned for. Only a setting has data: a copy. */
    convi_view given;    /* Its sizes and steps. */
    convi_view view;     /* Where the steps find it; no buffer for a setting. */
    ptrdiff_t inbound;   /* Where it passes through a GPU's page-locked memory. */
} convi_input_binding;

typedef struct convi_node_report {
    const char *algorithm;
    double seconds;
} convi_node_report;

/*
 * What a GPU's inputs and results pass through. It outlasts the programs of a net, since to
 * page-lock memory takes longer than a pass.
 */
typedef struct convi_docks {
    convi_block inbound, outbound; /* Page-locked. */
    convi_block kept_rows;         /* On the device. */
    ptrdiff_t kept_bytes;          /* By the last selection. */
} convi_docks;

typedef struct convi_program {
    const conv_context *ctx;
    const convi_graph *graph;
    conv_net_options options; /* Its algorithm is NULL for the fastest. */
    convi_zone zone;
    convi_list steps, buffers;
    convi_input_binding *inputs;
    convi_step **outputs;
    convi_node_report *reports; /* Of each node. */
    double flops;
    ptrdiff_t scanned; /* See convi_may_scan(). */

    convi_scratch *arena;
    ptrdiff_t arena_bytes;

    /* The rest is a GPU's. Its f32 outputs lie packed, one after the other, in one buffer. */
    convi_block constants;
    convi_docks *docks;
    void *recording;
    bool is_queued; /* Whether a pass may still be running. */
    struct convi_program *next_retired;
} convi_program;

/* Counts the readers and writers of each buffer, and finds the first and last step that use it. */
void convi_analyze_liveness(convi_program *program);

/* NULL on failure. */
convi_buffer *convi_program_add_buffer(convi_program *program, convi_storage storage,
                                       conv_type type, ptrdiff_t count);

/* Prepares a step that is no layer and no output. */
conv_status convi_step_prepare(const conv_context *ctx, const convi_net_device *device,
                               const convi_step *step, convi_op **op);

/* Frees the step's arrays, and makes it CONVI_STEP_REMOVED. */
void convi_step_remove(const conv_context *ctx, convi_step *step);

/* `arena` matters only for a buffer that lies in it. */
convi_address convi_buffer_address(const convi_buffer *buffer, convi_address arena);
convi_address convi_view_address(const convi_view *view, convi_address arena);

static inline convi_step *convi_step_at(const convi_program *program, ptrdiff_t index)
{
    return convi_list_at(&program->steps, index);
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

static inline bool convi_step_convolves(const convi_step *step)
{
    return step->kind == CONVI_STEP_LAYER && step->problem.kind != CONVI_POOLING;
}

static inline float *convi_step_bias(const convi_step *step)
{
    return step->arrays + step->out.size[1] * step->problem.filter_stride;
}

/* The layer that alone reads all of this layer's output, as its input; or NULL. Needs a survey. */
static inline convi_step *convi_next_layer(const convi_program *program, const convi_step *step)
{
    if (step->other.buffer || !convi_covers_buffer(&step->out) || step->out.buffer->readers != 1)
        return NULL;
    convi_step *next = convi_step_at(program, step->out.buffer->last);
    return next->kind == CONVI_STEP_LAYER && convi_view_equal(&next->in, &step->out) ? next : NULL;
}

static inline bool convi_step_clamps(const convi_step *step)
{
    return step->low > -INFINITY || step->high < INFINITY;
}

#endif
