/*
 * A driver that measures memory bandwidth: it copies between the row's input and output buffers,
 * over the length of the shorter one.
 */
#include "driver.h"

#include <stdio.h>
#include <string.h>

static bool applies(const workload *w, int threads, int candidate)
{
    (void)w, (void)candidate;
    return threads == 1;
}

static bool prepare(trial *a)
{
    const size_t input = tensor_bytes(&a->problem->input);
    const size_t output = tensor_bytes(&a->problem->output);
    size_t *count = a->state;
    *count = input < output ? input : output;
    a->flops = 0;
    a->bytes = 2 * (double)*count;
    snprintf(a->label, sizeof a->label, "%s of %zu bytes", a->problem->gpu ? "conv_copy" : "memcpy",
             *count);
    return true;
}

static bool run(trial *a)
{
    const problem *p = a->problem;
    const size_t count = *(const size_t *)a->state;
    if (!p->gpu) {
        memcpy(p->output.data, p->input.data, count);
        return true;
    }
    const conv_tensor from = tensor_as_bytes(&p->input, count);
    const conv_tensor to = tensor_as_bytes(&p->output, count);
    return conv_ok(conv_copy(p->gpu, &from, &to, p->stream));
}

const driver copy_driver = {.role = ROLE_BANDWIDTH,
                            .candidate_count = 1,
                            .state_size = sizeof(size_t),
                            .applies = applies,
                            .prepare = prepare,
                            .run = run};
