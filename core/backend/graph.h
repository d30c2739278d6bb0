/*
 * The operations that a device provides, besides convolution and pooling, to run networks. Core
 * owns the graph, its optimisation, the arena and the transfers.
 */
#ifndef CONVI_BACKEND_GRAPH_H
#define CONVI_BACKEND_GRAPH_H

#include "backend/algorithm.h"
#include "backend/functions.h"

/* Strides are in elements. Those of inputs may be negative or zero, as for an absent input. */
typedef struct convi_loop {
    ptrdiff_t count, in_stride[CONVI_MAX_INPUTS], out_stride;
} convi_loop;

/* A loop nest of at least one loop. The first is innermost, and has the smallest output stride. */
typedef struct convi_loops {
    int rank;
    convi_loop loop[CONV_MAX_RANK];
} convi_loops;

/* out = activation(function(inputs)), in f32. CONVI_COPY makes it a strided copy. */
typedef struct convi_elementwise {
    convi_loops loops;
    convi_function function;
    convi_activation activation;
    conv_type type; /* Of the first input. It is f32 unless the function is CONVI_COPY. */
} convi_elementwise;

/* For each output of the `kept` loops, reduces over the `reduced` loops in a fixed order. */
typedef struct convi_reduce {
    convi_loops kept, reduced;
    convi_reduction reduction;
} convi_reduce;

/* A copy in which one loop reads through a table: an axis of a gather, a padding or a resize. */
typedef struct convi_resample {
    convi_loops loops;
    int table_loop;
    ptrdiff_t index_stride; /* Of the input, for a table's index. Its stride in `loops` is 0. */
    /* One for each index of that loop, in host memory that lasts only while the op is prepared. */
    const int32_t *indices;
} convi_resample;

/*
 * Stream compaction: keeps the rows of a packed f32 table whose first value is at least the
 * threshold. It writes their count to `kept` as a uint32_t, followed by the rows in any order, each
 * after its uint32_t index.
 */
typedef struct convi_select {
    convi_address table, kept;
    ptrdiff_t rows, columns;
    float threshold;
} convi_select;

enum { CONVI_MAX_FUSED_LAYERS = 16 };

typedef conv_status convi_queue_work(void *argument, void *queue);

/* As in convi_device, a callback that fails sets the message and stores no handle. */
typedef struct convi_net_device {
    conv_status (*elementwise)(const conv_context *ctx, const convi_elementwise *e, convi_op **op);
    conv_status (*reduce)(const conv_context *ctx, const convi_reduce *r, convi_op **op);
    conv_status (*resample)(const conv_context *ctx, const convi_resample *r, convi_op **op);

    /* Needed on a GPU only. */
    conv_status (*select)(const conv_context *ctx, const convi_select *s, void *queue);

    /*
     * Optional: depth-first fusion, which runs consecutive layers as one operation and never stores
     * the values between them. Each layer is the only consumer of the one before, and only the last
     * may have a residual. fusable_layers() returns how many layers, from the first, are worth
     * fusing, or if forced how many can be; 0 means none.
     */
    int (*fusable_layers)(const convi_problem *const *layers, int count, bool is_forced);
    conv_status (*depth_first)(const conv_context *ctx, const convi_problem *const *layers,
                               int count, convi_op **op);

    /* Optional. Records what `work` queues, without running it, to be replayed on any queue. */
    conv_status (*record)(const conv_context *ctx, convi_queue_work *work, void *argument,
                          void **recording);
    conv_status (*replay)(const conv_context *ctx, void *recording, void *queue);
    void (*destroy_recording)(const conv_context *ctx, void *recording);
} convi_net_device;

static inline convi_address convi_input_address(const convi_operands *operands, int index)
{
    return index == 0 ? operands->in : operands->more_in[index - 1];
}

static inline ptrdiff_t convi_loops_count(const convi_loops *loops)
{
    ptrdiff_t count = 1;
    for (int i = 0; i < loops->rank; i++)
        count *= loops->loop[i].count;
    return count;
}

/* Whether consecutive terms of an output are adjacent in memory, so that a GPU's loads coalesce. */
static inline bool convi_reduce_is_contiguous(const convi_reduce *r)
{
    return r->reduced.loop[0].in_stride[0] == 1 && r->reduced.loop[0].in_stride[1] <= 1;
}

#endif
