/*
 * Implements --survey, which shows where conv loses to a peer or picks a slower algorithm than it
 * has.
 */
#include "survey.h"

#include "autotune.h"
#include "implementations.h"

#include <stdio.h>
#include <string.h>

enum { MAX_ENTRIES = 32, ROUNDS = 3 };

/* With more taps, one run of an algorithm that is not meant for them takes many seconds. */
enum { MAX_FORCED_TAPS = 625 };

typedef struct entry {
    const implementation *impl;
    trial trial;
    double seconds;
} entry;

/* The trials that are compared on one row. The first is conv with the algorithm of its choice. */
typedef struct comparison {
    const problem *problem;
    entry entries[MAX_ENTRIES];
    int count;
} comparison;

static trial_status add_entry(comparison *r, const implementation *impl, const char *algorithm)
{
    if (r->count == MAX_ENTRIES || !implementation_applies(impl, r->problem->work, 1))
        return TRIAL_FAILED;
    entry *e = &r->entries[r->count];
    *e = (entry){
        impl,
        {.problem = r->problem, .backend = impl->backend, .algorithm = algorithm, .threads = 1},
        INFINITY};
    const trial_status result = autotune(impl->driver, &e->trial);
    r->count += result == TRIAL_READY;
    return result;
}

/* Adds conv's other algorithms, except the slow fallbacks. Fails if one gives a wrong result. */
static bool add_algorithms(comparison *r, const conv_context *ctx)
{
    const workload *w = r->problem->work;
    const char *chosen = strchr(r->entries->trial.label, ' ') + 1, *name;
    if (!is_pooling(w) && w->kh * w->kw > MAX_FORCED_TAPS)
        return true;
    for (int i = 0; (name = conv_context_algorithm(ctx, i)); i++)
        if (strcmp(name, chosen) != 0 && !strstr(name, "general") && !strstr(name, "texture") &&
            add_entry(r, r->entries->impl, name) == TRIAL_WRONG)
            return false;
    return true;
}

static void add_peers(comparison *r)
{
    for (int i = 0; i < implementation_count; i++) {
        const implementation *peer = &implementations[i];
        if (peer->driver->role == ROLE_PEER && peer->on_gpu == r->entries->impl->on_gpu &&
            strcmp(peer->name, "opencv_umat") != 0)
            add_entry(r, peer, NULL);
    }
}

/*
 * Times the entries in interleaved rounds, since a shared machine has slow phases. One that is over
 * five times slower than conv's choice is timed once.
 */
static void time_entries(comparison *r)
{
    for (int round = 0; round < ROUNDS; round++)
        for (entry *e = r->entries; e < r->entries + r->count; e++)
            if (round == 0 || e->seconds < 5 * r->entries->seconds)
                e->seconds = fmin(e->seconds, trial_seconds(e->impl->driver, &e->trial));
}

static void print_fastest(const comparison *r, driver_role role)
{
    const entry *best = NULL;
    for (const entry *e = r->entries; e < r->entries + r->count; e++)
        if (e->impl->driver->role == role && (!best || e->seconds < best->seconds))
            best = e;
    if (!best)
        printf("\t-\t-");
    else
        printf("\t%.2f\t%s %s", best->seconds / r->entries->seconds, best->impl->name,
               best->trial.label);
}

static void print_result(const comparison *r)
{
    const entry *ours = r->entries;
    printf("%s\t%.2f\t%s\t%.0f\t%.1f", r->problem->work->name, ours->seconds * 1e6,
           ours->trial.label, ours->trial.flops / ours->seconds / 1e9,
           ours->trial.bytes / ours->seconds / 1e9);
    print_fastest(r, ROLE_CONV);
    print_fastest(r, ROLE_PEER);
    putchar('\n');
    fflush(stdout);
}

static bool survey_row(const implementation *ours, const conv_context *ctx, const workload *w,
                       const settings *s)
{
    problem *p = problem_create(w, ours->on_gpu ? ours->backend : NULL, s);
    comparison r = {.problem = p};
    const bool ok =
        p && add_entry(&r, ours, s->algorithm) == TRIAL_READY && add_algorithms(&r, ctx);
    if (ok) {
        add_peers(&r);
        time_entries(&r);
        print_result(&r);
    } else {
        fprintf(stderr, "conv-bench: %s: %s\n", w->name, failure_reason());
    }
    for (int i = 0; i < r.count; i++)
        trial_release(r.entries[i].impl->driver, &r.entries[i].trial);
    problem_destroy(p);
    return ok;
}

bool survey_run(const workload_list *list, const settings *s)
{
    const implementation *ours = NULL;
    for (int i = 0; i < implementation_count; i++)
        if (implementations[i].driver->role == ROLE_CONV &&
            strcmp(implementations[i].backend, s->survey) == 0)
            ours = &implementations[i];
    if (!ours)
        return FAIL("there is no back end '%s' to survey", s->survey);

    conv_context_options options = CONV_CONTEXT_OPTIONS_INIT;
    conv_context *ctx;
    options.backend = ours->backend;
    if (!conv_ok(conv_context_create(&options, &ctx)))
        return false;
    puts("name\tus\talgorithm\tGFLOP/s\tGB/s\tforced_ratio\tforced\tpeer_ratio\tpeer");
    size_t failures = 0;
    for (size_t i = 0; i < list->count; i++)
        failures += !survey_row(ours, ctx, &list->rows[i], s);
    conv_context_destroy(ctx);
    return failures == 0 || FAIL("conv failed or was wrong in %zu rows", failures);
}
