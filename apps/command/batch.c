#include "batch.h"

#include "destination.h"
#include "list.h"
#include "read_ahead.h"
#include "spared.h"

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

/* This and each run_ function fail only if the batch cannot go on. */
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

/* The picture is zeroed, unless it has been read ahead. */
static bool run_file(batch *run, const char *path, image *picture)
{
    bool ok = true;

    show_progress(run);
    if ((!destination_any_is_open() || spared_check_input(path)) &&
        (picture->view.rank > 0 || image_load(path, &run->given->common.reading, picture))) {
        notify_of_warning(path, picture);
        run->is_many |= picture->view.size[AXIS_N] > 1;
        for (int64_t page = 0; ok && page < picture->view.size[AXIS_N]; page++)
            ok = run_page(run, path, picture, page);
    } else {
        report_begin(run->out, path, run->is_many);
        ok = end_frame(run, false);
    }
    run->files_done++;
    return ok;
}

static bool spare_image(const char *path)
{
    return spared_add(path, "one of the images");
}

/* `spare` is for a list, in which a path may have come before its file. */
static bool run_files(batch *run, const char *const *paths, int count, bool spare)
{
    image pictures[MAX_READ_AHEAD];
    bool ok = true;

    read_ahead(paths, count, &run->given->common.reading, pictures);
    for (int i = 0; i < count; i++) {
        ok = ok && (!spare || spare_image(paths[i])) && run_file(run, paths[i], &pictures[i]);
        image_free(&pictures[i]);
    }
    return ok;
}

/* Without outputs nothing is noted, so an endless list takes no memory. */
static bool run_list(batch *run)
{
    list lines = {.preview = destination_any_is_open() ? spare_image : NULL};
    const char *paths[MAX_READ_AHEAD];
    int count;
    bool ok;

    do {
        ok = list_next(&lines, paths, read_ahead_room(), &count) &&
             run_files(run, paths, count, lines.preview != NULL);
    } while (ok && count > 0);
    list_free(&lines);
    return ok;
}

static bool is_list(const char *operand)
{
    return strcmp(operand, "-") == 0;
}

static bool run_operands(batch *run)
{
    char **next = run->given->operands, **end = next + run->given->operand_count;
    bool ok = true;

    while (ok && next < end) {
        const char *paths[MAX_READ_AHEAD];
        int count = 0;
        while (count < read_ahead_room() && next < end && !is_list(*next))
            paths[count++] = *next++;
        ok = count > 0 ? run_files(run, paths, count, false) : run_list(run);
        next += count == 0;
    }
    return ok;
}

bool batch_run(const arguments *given, batch_steps steps, void *work, report *out)
{
    batch run = {.given = given, .steps = steps, .work = work, .out = out};
    bool ok = report_open(out);

    for (int i = 0; ok && i < given->operand_count; i++) {
        run.has_list |= is_list(given->operands[i]);
        ok = spare_image(given->operands[i]);
    }
    run.is_many = run.has_list || given->operand_count > 1;
    ok = ok && run_operands(&run);
    if (ok && run.is_many) {
        report_header(out);
        if (run.failures > 0)
            return FAIL("%" PRId64 " of %" PRId64 " images failed", run.failures, run.frames);
    }
    return ok && run.failures == 0;
}
