/* One run of a program: the inputs go in, the steps run, and something is taken out. */
#ifndef CONVI_NET_PASS_H
#define CONVI_NET_PASS_H

#include "net/program.h"

typedef struct convi_pass {
    convi_program *program;
    const conv_tensor *inputs; /* That the program serves. */
    void *queue;
    convi_address workspace; /* The caller's; without a base, the program's own arena. */
    /* Whether the host takes part, so that the pass must be complete on return. */
    bool waits;
    convi_address arena;
} convi_pass;

/* The rows that convi_pass_select() keeps, as conv_selection has them. */
typedef struct convi_kept_rows {
    convi_array rows, values;
    ptrdiff_t count, columns;
} convi_kept_rows;

conv_status convi_pass_run(convi_pass *pass, const conv_tensor *outputs);
conv_status convi_pass_select(convi_pass *pass, float threshold, convi_kept_rows *kept);
conv_status convi_pass_profile(convi_pass *pass);

/* For the three above: takes the arena, brings the inputs in, and calls `work`. */
typedef conv_status convi_pass_work(convi_pass *pass, void *argument);
conv_status convi_pass_around(convi_pass *pass, convi_pass_work *work, void *argument);

/* Queues all the steps, or one. */
conv_status convi_pass_steps(convi_pass *pass);
conv_status convi_pass_step(const convi_pass *pass, const convi_step *step, void *queue);

#endif
