/* Times a program step by step. */
#include "base/platform.h"
#include "net/run/execute.h"
#include "runtime/stream.h"

/* A step's time is its best over RUNS. A GPU repeats it, to amortise the synchronisation. */
enum { RUNS = 3, GPU_REPEATS = 16 };

static conv_status time_steps(convi_execution *run, const void *argument)
{
    (void)argument;
    const convi_program *p = run->program;
    const int repeats = p->ctx->device->gpu ? GPU_REPEATS : 1;
    conv_status status = convi_queue_finish(p->ctx, run->queue, CONV_OK);
    for (ptrdiff_t i = 0; i < p->steps.count && status == CONV_OK; i++) {
        convi_step *step = convi_step_at(p, i);
        if (!step->op)
            continue;
        const int64_t start = convi_system_nanoseconds();
        for (int r = 0; r < repeats && status == CONV_OK; r++)
            status = convi_queue_step(run, step, run->queue);
        status = convi_queue_finish(p->ctx, run->queue, status);
        const double seconds = 1e-9 * (double)(convi_system_nanoseconds() - start);
        step->seconds = fmin(step->seconds, seconds / repeats);
    }
    return status;
}

conv_status convi_execute_profile(convi_execution *run)
{
    const convi_program *p = run->program;
    for (ptrdiff_t i = 0; i < p->steps.count; i++)
        convi_step_at(p, i)->seconds = INFINITY;
    conv_status status = CONV_OK;
    run->waits = true;
    for (int i = 0; i < RUNS && status == CONV_OK; i++)
        status = convi_execute_with(run, time_steps, NULL);

    for (ptrdiff_t i = 0; i < p->graph->nodes.count; i++)
        p->reports[i].seconds = 0;
    for (ptrdiff_t i = 0; i < p->steps.count && status == CONV_OK; i++) {
        const convi_step *step = convi_step_at(p, i);
        if (step->op && step->node)
            p->reports[step->node->index].seconds += step->seconds;
    }
    return status;
}
