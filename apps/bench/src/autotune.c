/* Prepares, checks and times each candidate of a driver, and keeps the fastest. */
#include "autotune.h"

#include "check.h"
#include "harness.h"

#include <stdio.h>
#include <stdlib.h>

bool trial_repeat(const driver *d, trial *a, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        if (!d->run(a))
            return false;
    }
    return problem_wait(a->problem);
}

void trial_release(const driver *d, trial *a)
{
    if (a->state && d->release)
        d->release(a);
    free(a->state); /* NOLINT(clang-analyzer-unix.Malloc): each candidate has its own state. */
    a->state = NULL;
}

/* Prepares a candidate, runs it once and checks the result. */
static trial_status prepare_and_check(const driver *d, trial *a)
{
    const problem *p = a->problem;
    a->border = p->work->border;
    a->flops = p->flops;
    a->bytes = (double)tensor_bytes(&p->input) + (double)tensor_bytes(&p->output) + p->weight_bytes;
    a->state = calloc(1, d->state_size);
    if (!a->state) {
        failure_set("no memory for the case");
        return TRIAL_FAILED;
    }
    if (!d->prepare(a) || !problem_poison_output(p) || !trial_repeat(d, a, 1) ||
        (d->fetch && !d->fetch(a)) || !problem_fetch_output(p))
        return TRIAL_FAILED;
    if (d->role == ROLE_BANDWIDTH || check_output(p, a->border, d->role == ROLE_PEER))
        return TRIAL_READY;
    failure_set("%s: %s", a->label, failure_reason());
    return TRIAL_WRONG;
}

double trial_seconds(const driver *d, trial *a)
{
    const double budget = a->problem->gpu ? 2e-3 : 20e-3;
    double min_seconds = INFINITY;
    /* Short runs go in batches, which hide the clock and the wait for a GPU. */
    int64_t runs = 1;
    for (double spent = 0; spent < budget;) {
        const double start = harness_seconds();
        if (!trial_repeat(d, a, runs))
            return INFINITY;
        const double seconds = harness_seconds() - start;
        min_seconds = fmin(min_seconds, seconds / (double)runs);
        spent += seconds;
        runs = (int64_t)ceil(1e-3 / fmax(min_seconds, 1e-7));
    }
    return min_seconds;
}

trial_status autotune(const driver *d, trial *best)
{
    const trial blank = *best;
    trial_status last = TRIAL_FAILED;
    double best_seconds = 0; /* Measured only once there is a second candidate. */

    for (int candidate = 0; candidate < d->candidate_count; candidate++) {
        if (!d->applies(blank.problem->work, blank.threads, candidate))
            continue;
        trial next = blank;
        next.candidate = candidate;
        last = prepare_and_check(d, &next);
        bool wins = last == TRIAL_READY;
        if (!wins && d->candidate_count > 1) /* Else a peer could be slow for a hidden reason. */
            fprintf(stderr, "conv-bench: %s: a candidate failed: %s\n", blank.problem->work->name,
                    failure_reason());
        if (wins && best->state) {
            if (best_seconds == 0)
                best_seconds = trial_seconds(d, best);
            const double seconds = trial_seconds(d, &next);
            wins = seconds < best_seconds;
            best_seconds = fmin(best_seconds, seconds);
        }
        trial_release(d, wins ? best : &next);
        if (wins)
            *best = next;
    }
    return best->state ? TRIAL_READY : last;
}
