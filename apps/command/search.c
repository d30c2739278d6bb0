/* Creates the matchers of conv match and conv digits, searches frames and reports the hits. */
#include "search.h"

#include "backend.h"
#include "explain.h"
#include "pointwise.h"

#include <inttypes.h>
#include <stdlib.h>

const char *const search_columns[] = {"x",  "y",     "width", "height", "cx",
                                      "cy", "angle", "score", NULL};

bool parse_candidates(const char *text, void *field)
{
    return parse_integer(text, 1, INT32_MAX, field);
}

static bool create_matcher(const search *work, conv_context *ctx, const conv_template *templates,
                           const conv_matcher_options *options, conv_matcher **matcher)
{
    return templates_library_ok(
        &work->set, conv_matcher_create(ctx, templates, work->set.count, options, matcher));
}

/* Reports a bad template at once. The real back end is not chosen until the first frame arrives. */
static bool check_templates(const search *work)
{
    conv_matcher_options upright = CONV_MATCHER_OPTIONS_INIT;
    conv_context *ctx = NULL;
    conv_matcher *matcher = NULL;

    upright.method = work->options.method;
    const bool ok = backend_open_for_checks("scalar", &ctx) &&
                    create_matcher(work, ctx, work->set.own, &upright, &matcher);
    conv_matcher_destroy(matcher);
    conv_context_destroy(ctx);
    return ok;
}

static bool is_normalised(conv_method method)
{
    return method == CONV_ZNCC || method == CONV_NCC;
}

static bool check_threshold(conv_method method, double threshold)
{
    if (is_normalised(method) && fabs(threshold) > 1)
        return FAIL("--min-score is %g, but scores lie from -1 to 1", threshold);
    return !(method == CONV_SSD && threshold < 0) ||
           FAIL("--max-score is %g, but ssd is never negative", threshold);
}

static bool set_thresholds(search *work)
{
    conv_matcher_options *options = &work->options;
    bool ok =
        templates_set_thresholds(&work->set, &work->settings->thresholds, &options->threshold) &&
        check_threshold(options->method, options->threshold);

    for (size_t i = 0; ok && i < work->set.count; i++)
        ok = check_threshold(options->method, work->set.own[i].threshold);
    return ok;
}

exit_status search_open(const common_settings *common, const search_settings *settings,
                        bool is_reading, search *out)
{
    *out = (search){.common = common,
                    .settings = settings,
                    .is_reading = is_reading,
                    .options = settings->matching};
    out->options.algorithm = common->algorithm;
    if (settings->masks.count > 1 && settings->masks.count != settings->templates.count) {
        failure_set("%zu --mask for %zu --template: give one for all, or one for each",
                    settings->masks.count, settings->templates.count);
        return EXIT_USAGE;
    }
    if (!templates_load(&settings->templates, &settings->masks, &common->reading, &out->set))
        return EXIT_FAILED;
    if (!set_thresholds(out))
        return EXIT_USAGE;
    if (!check_templates(out))
        return EXIT_FAILED;
    return settings->overlay ? overlay_open(settings->overlay, &out->overlays) : EXIT_DONE;
}

static bool create_own_matcher(conv_context *ctx, void *argument)
{
    search *work = argument;
    return create_matcher(work, ctx, work->set.own, &work->options, &work->own);
}

bool search_prepare(void *argument, const frame *first, double frame_count)
{
    search *work = argument;
    const double start = clock_seconds();
    const conv_tensor searched =
        work->set.channels == 1 ? conv_tensor_slice(first->colours, AXIS_C, 0, 1) : first->colours;
    conv_job job = CONV_JOB_INIT;

    if (!library_ok(conv_match_job(work->set.own, work->set.count, &searched, &job)))
        return FAIL_IN(first->name);
    job.flops *= frame_count;
    job.bytes *= frame_count;
    const bool ok = backend_open(work->common, job, create_own_matcher, work, &work->ctx);
    work->setup_seconds = clock_seconds() - start;
    return ok;
}

/* If one of the frame and the templates is grey and the other RGB, the RGB one becomes luma. */
static bool reconcile_channels(search *work, const frame *each)
{
    const int64_t channels = each->colours.size[AXIS_C], wanted = work->set.channels;

    work->matcher = work->own;
    work->searched = each->colours;
    if (channels == wanted)
        return true;
    if (channels * wanted != 3)
        return FAIL("the image has %" PRId64 " channels and the template %s has %" PRId64
                    "; only grey and RGB can be mixed",
                    channels, work->set.files.paths[0], wanted);
    if (channels == 3) {
        const bool ok = pointwise_luma(&each->colours, &work->luma);
        work->searched = work->luma.view;
        return ok;
    }
    if (!work->grey) {
        notify("%s is grey, so colour templates are matched as luma", each->name);
        if (!create_matcher(work, work->ctx, work->set.grey, &work->options, &work->grey))
            return false;
    }
    work->matcher = work->grey;
    return true;
}

static void compare_ranges(search *work, const frame *each)
{
    for (size_t i = 0; !work->warned_of_ranges && i < work->set.count; i++) {
        const int32_t own = work->set.items[i].img.maxval;
        work->warned_of_ranges = own > 0 && each->maxval > 0 && own != each->maxval;
        if (work->warned_of_ranges)
            notify("white is %" PRId32 " in %s and %" PRId32 " in %s, and ssd compares samples as "
                   "they are; zncc does not mind",
                   each->maxval, each->name, own, work->set.files.paths[i]);
    }
}

bool search_frame(search *work, const frame *each)
{
    const region roi = work->settings->roi;
    const conv_find_options where = {.struct_size = sizeof where,
                                     .top = roi.top,
                                     .left = roi.left,
                                     .height = roi.height,
                                     .width = roi.width,
                                     .mark_unread = 1};
    const double start = clock_seconds();
    size_t count;

    if (work->options.method == CONV_SSD)
        compare_ranges(work, each);
    if (!reconcile_channels(work, each))
        return false;
    const conv_status status = (work->is_reading ? conv_matcher_read : conv_matcher_find)(
        work->matcher, &work->searched, &where, &count);
    work->run_seconds += clock_seconds() - start;
    if (!templates_library_ok(&work->set, status))
        return false;

    free(work->hits);
    work->hits = calloc(count + 1, sizeof *work->hits);
    work->hit_count = conv_matcher_hits(work->matcher, work->hits, sizeof *work->hits, count);
    return work->hits || FAIL("no memory for %zu hits", count);
}

const char *search_name(const search *work, const conv_hit *hit)
{
    return hit->index == CONV_UNREAD ? "?" : work->set.items[hit->index].name;
}

static overlay_box box_of_hit(const void *argument, size_t index)
{
    const search *work = argument;
    const conv_hit *hit = &work->hits[index];
    overlay_box box = {.cy = hit->cy,
                       .cx = hit->cx,
                       .height = (double)hit->height,
                       .width = (double)hit->width,
                       .angle = hit->angle,
                       .kind = work->is_reading ? hit->line : hit->index};

    snprintf(box.above, sizeof box.above, "%s", search_name(work, hit));
    if (work->is_reading) /* Only two digits fit under a small symbol. */
        snprintf(box.below, sizeof box.below, "%.0f", fmin(100 * hit->score, 99));
    else if (is_normalised(work->options.method))
        snprintf(box.below, sizeof box.below, "%.2f", hit->score);
    else
        snprintf(box.below, sizeof box.below, "%.4g", hit->score);
    return box;
}

bool search_report(search *work, const frame *each, report *out)
{
    for (const conv_hit *hit = work->hits; hit < work->hits + work->hit_count; hit++) {
        const double numbers[] = {rounded(hit->x, 1e3),
                                  rounded(hit->y, 1e3),
                                  (double)hit->width,
                                  (double)hit->height,
                                  rounded(hit->cx, 1e3),
                                  rounded(hit->cy, 1e3),
                                  rounded(hit->angle, 1e3),
                                  is_normalised(work->options.method) ? rounded(hit->score, 1e6)
                                                                      : hit->score};
        report_result(out, search_name(work, hit), numbers);
    }
    return !work->settings->overlay ||
           overlay_save(&work->overlays, each, box_of_hit, work, work->hit_count);
}

void search_close(search *work)
{
    if (work->common->explain && work->hits && work->matcher)
        explain_run(work->ctx, conv_matcher_algorithm(work->matcher),
                    conv_matcher_workspace_size(work->matcher), work->setup_seconds,
                    work->run_seconds);
    conv_matcher_destroy(work->own);
    conv_matcher_destroy(work->grey);
    conv_context_destroy(work->ctx);
    destination_free(&work->overlays);
    templates_free(&work->set);
    image_free(&work->luma);
    free(work->hits);
}
