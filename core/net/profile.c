/* Times a program step by step. */
#include "net/pass.h"
#include "runtime/stream.h"

#include <time.h>

/* A GPU repeats each step, to share out the time that the host takes to see it end. */
enum { PASSES = 3, GPU_REPEATS = 16 };

static double seconds_since(const struct timespec *start)
{
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (double)(now.tv_sec - start->tv_sec) + 1e-9 * (double)(now.tv_nsec - start->tv_nsec);
}

static conv_status time_steps(convi_pass *pass, void *argument)
{
    (void)argument;
    const convi_program *p = pass->program;
    const int repeats = p->ctx->device->gpu ? GPU_REPEATS : 1;
    conv_status status = convi_queue_finish(p->ctx, pass->queue, CONV_OK);
    for (ptrdiff_t i = 0; i < p->steps.count && status == CONV_OK; i++) {
        convi_step *step = convi_step_at(p, i);
        if (!step->op)
            continue;
        struct timespec start;
        timespec_get(&start, TIME_UTC);
        for (int r = 0; r < repeats && status == CONV_OK; r++)
            status = convi_pass_step(pass, step, pass->queue);
        status = convi_queue_finish(p->ctx, pass->queue, status);
        step->seconds = fmin(step->seconds, fmax(seconds_since(&start), 0) / repeats);
    }
    return status;
}

conv_status convi_pass_profile(convi_pass *pass)
{
    const convi_program *p = pass->program;
    for (ptrdiff_t i = 0; i < p->steps.count; i++)
        convi_step_at(p, i)->seconds = INFINITY;
    conv_status status = CONV_OK;
    pass->waits = true;
    for (int i = 0; i < PASSES && status == CONV_OK; i++)
        status = convi_pass_around(pass, time_steps, NULL);

    for (ptrdiff_t i = 0; i < p->graph->nodes.count; i++)
        p->outcomes[i].seconds = 0;
    for (ptrdiff_t i = 0; i < p->steps.count && status == CONV_OK; i++) {
        const convi_step *step = convi_step_at(p, i);
        if (step->op && step->node)
            p->outcomes[step->node->index].seconds += step->seconds;
    }
    return status;
}
