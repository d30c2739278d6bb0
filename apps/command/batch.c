#include "batch.h"

#include "destination.h"
#include "list.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

/* A list is taken to be this long, since it is read only as it comes. */
enum { GUESSED_LIST_LENGTH = 100 };

typedef struct batch {
    const arguments *given;
    batch_steps steps;
    void *work;
    report *out;
    bool has_list, is_many, is_prepared;
    int64_t files_done, frames, failures;
} batch;

/* This and the next three fail only if the batch cannot go on. */
static bool end_frame(batch *run, bool succeeded)
{
    run->frames++;
    run->failures += !succeeded;
    if (!succeeded && run->is_many)
        notify("%s", failure_reason());
    return report_end(run->out, succeeded ? NULL : failure_reason());
}

static bool run_page(batch *run, const char *path, const image *picture, int64_t page)
{
    const int64_t *size = picture->view.size;
    const conv_tensor whole = conv_tensor_slice(picture->view, AXIS_N, page, 1);
    char name[PATH_MAX + 32];
    const frame each = {.path = path,
                        .name = size[AXIS_N] > 1 ? name : path,
                        .colours =
                            conv_tensor_slice(whole, AXIS_C, 0, size[AXIS_C] - picture->has_alpha),
                        .maxval = picture->maxval,
                        .page = size[AXIS_N] > 1 ? page : -1,
                        .one_of_many = run->is_many};
    const double files = run->has_list ? GUESSED_LIST_LENGTH : run->given->operand_count;

    snprintf(name, sizeof name, "%s[%" PRId64 "]", path, page);
    if (!run->is_prepared && !run->steps.prepare(run->work, &each, files * (double)size[AXIS_N]))
        return false;
    run->is_prepared = true;
    report_begin(run->out, each.name, run->is_many);
    return end_frame(run, run->steps.process(run->work, &each, run->out) || FAIL_IN(each.name));
}

static void show_progress(const batch *run)
{
    if (run->has_list)
        progress_show("image %" PRId64, run->files_done + 1);
    else if (run->is_many)
        progress_show("image %" PRId64 " of %d", run->files_done + 1, run->given->operand_count);
}

static bool run_file(batch *run, const char *path)
{
    image picture = {0};
    bool ok = true;

    show_progress(run);
    if (destination_check_input(path) && image_load(path, &run->given->common.reading, &picture)) {
        if (*picture.warning)
            notify("%s: %s", path, picture.warning);
        run->is_many |= picture.view.size[AXIS_N] > 1;
        for (int64_t page = 0; ok && page < picture.view.size[AXIS_N]; page++)
            ok = run_page(run, path, &picture, page);
    } else {
        report_begin(run->out, path, run->is_many);
        ok = end_frame(run, false);
    }
    image_free(&picture);
    run->files_done++;
    return ok;
}

static bool spare_image(const char *path)
{
    return destination_spare(path, "one of the images");
}

/* Without outputs nothing is noted, so an endless list takes no memory. */
static bool run_list(batch *run)
{
    list paths = {.preview = destination_any_is_open() ? spare_image : NULL};
    const char *path;
    bool ok = list_next(&paths, &path);

    /* A path may have come before its file. */
    while (ok && path)
        ok = (!paths.preview || spare_image(path)) && run_file(run, path) &&
             list_next(&paths, &path);
    list_free(&paths);
    return ok;
}

bool batch_run(const arguments *given, batch_steps steps, void *work, report *out)
{
    batch run = {.given = given, .steps = steps, .work = work, .out = out};
    bool ok = report_open(out);

    for (int i = 0; ok && i < given->operand_count; i++) {
        run.has_list |= strcmp(given->operands[i], "-") == 0;
        ok = spare_image(given->operands[i]);
    }
    run.is_many = run.has_list || given->operand_count > 1;
    for (int i = 0; ok && i < given->operand_count; i++) {
        const char *operand = given->operands[i];
        ok = strcmp(operand, "-") == 0 ? run_list(&run) : run_file(&run, operand);
    }
    if (ok && run.is_many) {
        report_header(out);
        if (run.failures > 0)
            return FAIL("%" PRId64 " of %" PRId64 " images failed", run.failures, run.frames);
    }
    return ok && run.failures == 0;
}
