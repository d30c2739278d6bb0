/* Selects one of the device's scorers, and caches the prepared scorer. */
#include "base/error.h"
#include "match/matcher.h"
#include "plan/cheapest.h"
#include "runtime/capture.h"

#include <string.h>

const convi_score_algorithm *convi_scorer_named(const conv_context *ctx, const char *name)
{
    const convi_score_algorithm *const *row = ctx->device->scorers;
    while (*row && strcmp((*row)->name, name) != 0)
        row++;
    return *row;
}

conv_status convi_scoring_name(const conv_context *ctx, const char **name)
{
    const convi_score_algorithm *const *table = ctx->device->scorers;
    if (!table)
        return convi_fail(CONV_ERR_UNSUPPORTED, "the %s back end cannot match", ctx->backend);
    const convi_score_algorithm *named = *name ? convi_scorer_named(ctx, *name) : NULL;
    if (named || !*name || strcmp(*name, "auto") == 0) {
        *name = named ? named->name : NULL;
        return CONV_OK;
    }
    convi_set_message("the %s back end has no matching algorithm '%s'; it has", ctx->backend,
                      *name);
    for (int row = 0; table[row]; row++)
        convi_set_message("%s%s %s", conv_last_error(), row > 0 ? "," : "", table[row]->name);
    return CONV_ERR_UNSUPPORTED;
}

typedef struct request {
    const conv_context *ctx;
    convi_scoring *scoring;
} request;

static const char *row_name(const void *argument, int row)
{
    const convi_score_algorithm *algorithm = ((const request *)argument)->ctx->device->scorers[row];
    return algorithm ? algorithm->name : NULL;
}

static convi_estimate configure_row(const void *argument, int row, void *config)
{
    const request *r = argument;
    return r->ctx->device->scorers[row]->configure(r->ctx, &r->scoring->problem, config);
}

static conv_status prepare_row(const void *argument, int row, const void *config)
{
    const request *r = argument;
    const convi_score_algorithm *algorithm = r->ctx->device->scorers[row];
    convi_scorer *scorer;
    const conv_status status = algorithm->prepare(r->ctx, &r->scoring->problem, config, &scorer);
    r->scoring->scorer = status == CONV_OK ? scorer : NULL;
    r->scoring->algorithm = algorithm->name;
    return status;
}

/* Unless an algorithm is named, the convolution scorer is preferred wherever it applies. */
static conv_status create_scorer(const request *r, const char *name)
{
    convi_scoring *s = r->scoring;
    s->algorithm = convi_score_by_convolution.name;
    const conv_status status =
        name ? CONV_ERR_UNSUPPORTED
             : convi_scorer_create(r->ctx, &convi_score_by_convolution, &s->problem, &s->scorer);
    if (status != CONV_ERR_UNSUPPORTED)
        return status;
    return convi_select_row(&(convi_row_table){row_name, configure_row, prepare_row, r}, name);
}

void convi_scoring_release(conv_matcher *matcher, convi_scoring *scoring)
{
    if (!scoring->scorer)
        return;
    if (matcher->is_busy)
        (void)convi_scratch_wait(matcher->ctx, matcher->scratch);
    matcher->is_busy = false;
    scoring->scorer->destroy(scoring->scorer);
    scoring->scorer = NULL;
}

static bool is_prepared_for(const convi_scoring *scoring, const convi_score_problem *problem)
{
    return scoring && scoring->scorer && scoring->problem.same_size == problem->same_size &&
           convi_same_arrangement(&scoring->problem.frame, &problem->frame);
}

conv_status convi_scoring_prepare(conv_matcher *matcher, convi_scoring *scoring,
                                  const convi_score_problem *problem)
{
    if (!is_prepared_for(scoring, problem)) {
        convi_scoring_release(matcher, scoring);
        scoring->problem = *problem;
        const conv_status status =
            create_scorer(&(request){matcher->ctx, scoring}, matcher->options.algorithm);
        if (status != CONV_OK)
            return status;
    }
    matcher->algorithm = scoring->algorithm;
    matcher->workspace_bytes = scoring->scorer->workspace_bytes;
    return CONV_OK;
}

static void destroy_captured(const conv_context *ctx, void *owned)
{
    const convi_scoring *scoring = owned;
    if (scoring->scorer)
        scoring->scorer->destroy(scoring->scorer);
    convi_free(ctx, scoring);
}

/* A scorer that a graph already uses must not replace any of its memory. */
static bool is_reusable_by_graph(const convi_scoring *scoring, const convi_score_problem *problem,
                                 const convi_map *maps)
{
    return is_prepared_for(scoring, problem) &&
           (scoring->algorithm != convi_score_by_convolution.name ||
            convi_ccorr_is_planned_for(scoring->scorer, maps));
}

conv_status convi_scoring_for_graph(conv_matcher *matcher, void *queue,
                                    const convi_score_problem *problem, const convi_map *maps,
                                    convi_scoring **scoring)
{
    const conv_context *ctx = matcher->ctx;
    convi_capture *capture = convi_capture_find(ctx, matcher->captures, queue);
    if (!capture || !is_reusable_by_graph(capture->owned, problem, maps)) {
        const conv_status status = convi_capture_add(ctx, &matcher->captures, queue);
        if (status != CONV_OK)
            return status;
        capture = matcher->captures;
    }
    if (!is_prepared_for(capture->owned, problem)) {
        if (capture->owned) /* It belonged to a graph that has been destroyed. */
            destroy_captured(ctx, capture->owned);
        capture->owned = convi_allocate_zeroed(ctx, 1, sizeof **scoring);
    }
    *scoring = capture->owned;
    return *scoring ? convi_scoring_prepare(matcher, *scoring, problem) : CONV_ERR_MEMORY;
}

void convi_scoring_release_graphs(conv_matcher *matcher)
{
    convi_captures_destroy(matcher->ctx, matcher->captures, destroy_captured);
}

conv_status convi_report_overflow(const conv_matcher *matcher)
{
    double min_score = NAN;
    for (ptrdiff_t i = 0; i < matcher->count; i++)
        min_score = fmin(min_score, matcher->prepared[i].min_score);
    const ptrdiff_t limit = (ptrdiff_t)matcher->options.max_candidates;
    if (isnan(min_score))
        return convi_fail(CONV_ERR_LIMIT,
                          "there are more than %td candidates; raise max_candidates", limit);
    return convi_fail(CONV_ERR_LIMIT,
                      "more than %td places are candidates at the threshold of %g; make it "
                      "stricter, or raise max_candidates",
                      limit, convi_signed_score(matcher->options.method, min_score));
}
