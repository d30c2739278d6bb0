/* One run of a program: binds or uploads the inputs, queues the steps, and fetches the results. */
#ifndef CONVI_NET_RUN_EXECUTE_H
#define CONVI_NET_RUN_EXECUTE_H

#include "net/graph/program.h"
#include "runtime/array.h"
#include "runtime/staging_buffer.h"

/* A net's memory for transfers. It outlives the programs, since page-locking is slow. */
typedef struct convi_net_transfers {
    convi_staging_buffer inputs, outputs;
    convi_block selected_rows; /* On the device, as convi_select leaves them. */
    ptrdiff_t selected_bytes;  /* Of the previous selection. */
} convi_net_transfers;

typedef struct convi_execution {
    convi_program *program;
    convi_net_transfers *transfers;
    const conv_tensor *inputs; /* They match the program. */
    void *queue;
    convi_address workspace; /* The caller's arena. With no base, the program's own is used. */
    /* Whether the run touches host memory, and so must be complete on return. */
    bool waits;
    convi_address arena;
} convi_execution;

/* The rows that convi_execute_select() keeps, as conv_selection has them. */
typedef struct convi_selected_rows {
    convi_array rows, values;
    ptrdiff_t count, columns;
} convi_selected_rows;

conv_status convi_execute(convi_execution *run, const conv_tensor *outputs);
conv_status convi_execute_select(convi_execution *run, float threshold, convi_selected_rows *kept);
conv_status convi_execute_profile(convi_execution *run);

/* What the three above share: it acquires the arena, loads the inputs, and calls `work`. */
typedef conv_status convi_execution_body(convi_execution *run, const void *argument);
conv_status convi_execute_with(convi_execution *run, convi_execution_body *work,
                               const void *argument);

/* Queues all the steps, or one. */
conv_status convi_queue_steps(convi_execution *run);
conv_status convi_queue_step(const convi_execution *run, const convi_step *step, void *queue);

#endif
