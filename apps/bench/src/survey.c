#include "survey.h"

#include "autotune.h"
#include "implementations.h"

#include <stdio.h>
#include <string.h>

enum { MOST_ENTRANTS = 32, ROUNDS = 3 };

/* With more taps, one run of an algorithm that is not meant for them takes many seconds. */
enum { MOST_FORCED_TAPS = 625 };

typedef struct entrant {
    const implementation *how;
    attempt attempt;
    double seconds;
} entrant;

/* The first entrant is conv with the algorithm of its choice. */
typedef struct race {
    const problem *problem;
    entrant entrants[MOST_ENTRANTS];
    int count;
} race;

static verdict enter(race *r, const implementation *how, const char *algorithm)
{
    if (r->count == MOST_ENTRANTS || !implementation_applies(how, r->problem->work, 1))
        return VERDICT_FAILED;
    entrant *e = &r->entrants[r->count];
    *e = (entrant){
        how,
        {.problem = r->problem, .backend = how->backend, .algorithm = algorithm, .threads = 1},
        INFINITY};
    const verdict result = contest_hold(how->driver, &e->attempt);
    r->count += result == VERDICT_READY;
    return result;
}

/* Those that take everything, slowly, are left out. Fails if one gives a wrong result. */
static bool enter_algorithms(race *r, const conv_context *ctx)
{
    const workload *w = r->problem->work;
    const char *chosen = strchr(r->entrants->attempt.label, ' ') + 1, *name;
    if (!is_pooling(w) && w->kh * w->kw > MOST_FORCED_TAPS)
        return true;
    for (int i = 0; (name = conv_context_algorithm(ctx, i)); i++)
        if (strcmp(name, chosen) != 0 && !strstr(name, "general") && !strstr(name, "texture") &&
            enter(r, r->entrants->how, name) == VERDICT_WRONG)
            return false;
    return true;
}

static void enter_peers(race *r)
{
    for (int i = 0; i < implementation_count; i++) {
        const implementation *peer = &implementations[i];
        if (peer->driver->role == ROLE_PEER && peer->on_gpu == r->entrants->how->on_gpu &&
            strcmp(peer->name, "opencv_umat") != 0)
            enter(r, peer, NULL);
    }
}

/* Interleaved, since a shared machine has slow phases. What is far behind is timed once. */
static void hold(race *r)
{
    for (int round = 0; round < ROUNDS; round++)
        for (entrant *e = r->entrants; e < r->entrants + r->count; e++)
            if (round == 0 || e->seconds < 5 * r->entrants->seconds)
                e->seconds = fmin(e->seconds, attempt_seconds(e->how->driver, &e->attempt));
}

static void print_fastest(const race *r, driver_role role)
{
    const entrant *best = NULL;
    for (const entrant *e = r->entrants; e < r->entrants + r->count; e++)
        if (e->how->driver->role == role && (!best || e->seconds < best->seconds))
            best = e;
    if (!best)
        printf("\t-\t-");
    else
        printf("\t%.2f\t%s %s", best->seconds / r->entrants->seconds, best->how->name,
               best->attempt.label);
}

static void print_result(const race *r)
{
    const entrant *ours = r->entrants;
    printf("%s\t%.2f\t%s\t%.0f\t%.1f", r->problem->work->name, ours->seconds * 1e6,
           ours->attempt.label, ours->attempt.flops / ours->seconds / 1e9,
           ours->attempt.bytes / ours->seconds / 1e9);
    print_fastest(r, ROLE_CONV);
    print_fastest(r, ROLE_PEER);
    putchar('\n');
    fflush(stdout);
}

static bool survey_row(const implementation *ours, const conv_context *ctx, const workload *w,
                       const settings *s)
{
    problem *p = problem_create(w, ours->on_gpu ? ours->backend : NULL, s);
    race r = {.problem = p};
    const bool ok =
        p && enter(&r, ours, s->algorithm) == VERDICT_READY && enter_algorithms(&r, ctx);
    if (ok) {
        enter_peers(&r);
        hold(&r);
        print_result(&r);
    } else {
        fprintf(stderr, "conv-bench: %s: %s\n", w->name, failure_reason());
    }
    for (int i = 0; i < r.count; i++)
        attempt_release(r.entrants[i].how->driver, &r.entrants[i].attempt);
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
