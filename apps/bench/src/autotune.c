#include "autotune.h"

#include "check.h"
#include "harness.h"

#include <stdio.h>
#include <stdlib.h>

bool attempt_repeat(const driver *d, attempt *a, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        if (!d->run(a))
            return false;
    }
    return problem_wait(a->problem);
}

void attempt_release(const driver *d, attempt *a)
{
    if (a->state && d->release)
        d->release(a);
    free(a->state); /* NOLINT(clang-analyzer-unix.Malloc): each candidate has its own state. */
    a->state = NULL;
}

/* Prepares a candidate, runs it once and checks the result. */
static verdict qualify(const driver *d, attempt *a)
{
    const problem *p = a->problem;
    a->border = p->work->border;
    a->flops = p->flops;
    a->bytes = (double)tensor_bytes(&p->input) + (double)tensor_bytes(&p->output) + p->weight_bytes;
    a->state = calloc(1, d->state_size);
    if (!a->state) {
        failure_set("no memory for the case");
        return VERDICT_FAILED;
    }
    if (!d->prepare(a) || !problem_spoil_output(p) || !attempt_repeat(d, a, 1) ||
        (d->deliver && !d->deliver(a)) || !problem_fetch_output(p))
        return VERDICT_FAILED;
    if (d->role == ROLE_CEILING || check_output(p, a->border, d->role == ROLE_PEER))
        return VERDICT_READY;
    failure_set("%s: %s", a->label, failure_reason());
    return VERDICT_WRONG;
}

double attempt_seconds(const driver *d, attempt *a)
{
    const double budget = a->problem->gpu ? 2e-3 : 20e-3;
    double least = INFINITY;
    /* Short runs go in batches, which hide the clock and the wait for a GPU. */
    int64_t runs = 1;
    for (double spent = 0; spent < budget;) {
        const double start = harness_seconds();
        if (!attempt_repeat(d, a, runs))
            return INFINITY;
        const double seconds = harness_seconds() - start;
        least = fmin(least, seconds / (double)runs);
        spent += seconds;
        runs = (int64_t)ceil(1e-3 / fmax(least, 1e-7));
    }
    return least;
}

verdict contest_hold(const driver *d, attempt *best)
{
    const attempt blank = *best;
    verdict last = VERDICT_FAILED;
    double best_seconds = 0; /* Measured only once there is a rival. */

    for (int candidate = 0; candidate < d->candidate_count; candidate++) {
        if (!d->applies(blank.problem->work, blank.threads, candidate))
            continue;
        attempt next = blank;
        next.candidate = candidate;
        last = qualify(d, &next);
        bool wins = last == VERDICT_READY;
        if (!wins && d->candidate_count > 1) /* Or a peer could be slow for a hidden reason. */
            fprintf(stderr, "conv-bench: %s: a candidate is out: %s\n", blank.problem->work->name,
                    failure_reason());
        if (wins && best->state) {
            if (best_seconds == 0)
                best_seconds = attempt_seconds(d, best);
            const double seconds = attempt_seconds(d, &next);
            wins = seconds < best_seconds;
            best_seconds = fmin(best_seconds, seconds);
        }
        attempt_release(d, wins ? best : &next);
        if (wins)
            *best = next;
    }
    return best->state ? VERDICT_READY : last;
}
