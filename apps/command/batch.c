/* Runs conv match, conv digits or conv faces on every page of every input. */
#include "batch.h"

#include "destination.h"
#include "inputs.h"
#include "protected_paths.h"
#include "read_ahead.h"

#include <inttypes.h>
#include <limits.h>

typedef struct batch {
    const arguments *given;
    batch_steps steps;
    void *work;
    report *out;
    inputs images;
    bool is_many, is_prepared;
    int64_t frames, failures;
} batch;

/* Records a frame's outcome. Like the run_ functions, it fails only if the batch must stop. */
static bool end_frame(batch *run, bool succeeded)
{
    run->frames++;
    run->failures += !succeeded;
    if (!succeeded && run->is_many)
        notify_of_failure("%s", failure_reason());
    return report_end(run->out, succeeded ? NULL : failure_reason());
}

static bool run_page(batch *run, const char *path, const image *img, int64_t page)
{
    const int64_t *size = img->view.size;
    const conv_tensor whole = conv_tensor_slice(img->view, AXIS_N, page, 1);
    char name[PATH_MAX + 32];
    const frame each = {.path = path,
                        .name = size[AXIS_N] > 1 ? name : path,
                        .colours =
                            conv_tensor_slice(whole, AXIS_C, 0, size[AXIS_C] - img->has_alpha),
                        .maxval = img->maxval,
                        .page = size[AXIS_N] > 1 ? page : -1,
                        .one_of_many = run->is_many};
    const double files = inputs_expected(&run->images);

    snprintf(name, sizeof name, "%s[%" PRId64 "]", path, page);
    if (!run->is_prepared && !run->steps.prepare(run->work, &each, files * (double)size[AXIS_N]))
        return false;
    run->is_prepared = true;
    report_begin(run->out, each.name, run->is_many);
    return end_frame(run, run->steps.process(run->work, &each, run->out) || FAIL_IN(each.name));
}

/* `img` is already decoded if it was read ahead, and is zeroed otherwise. */
static bool run_file(batch *run, const char *path, image *img)
{
    bool ok = true;

    inputs_show_progress(&run->images);
    if (inputs_check(path) && (!destination_any_is_open() || protected_check_input(path)) &&
        (img->view.rank > 0 || image_load_within_f32(path, &run->given->common.reading, img))) {
        notify_of_warning(path, img);
        run->is_many |= img->view.size[AXIS_N] > 1;
        for (int64_t page = 0; ok && page < img->view.size[AXIS_N]; page++)
            ok = run_page(run, path, img, page);
    } else {
        report_begin(run->out, path, run->is_many);
        ok = end_frame(run, false);
    }
    run->images.files_done++;
    return ok;
}

static bool run_files(void *argument, const char *const *paths, int count)
{
    batch *run = argument;
    image images[MAX_READ_AHEAD];
    bool ok = true;

    read_ahead(paths, count, &run->given->common.reading, images);
    for (int i = 0; i < count; i++) {
        ok = ok && run_file(run, paths[i], &images[i]);
        image_free(&images[i]);
    }
    return ok;
}

bool batch_run(const arguments *given, batch_steps steps, void *work, report *out)
{
    batch run = {.given = given, .steps = steps, .work = work, .out = out};
    bool ok = report_open(out) && inputs_open(given, &run.images);

    run.is_many = run.images.is_many;
    run.images.has_outputs = destination_any_is_open();
    ok = ok && inputs_visit(&run.images, run_files, &run);
    inputs_close(&run.images);
    if (ok && run.is_many) {
        report_header(out);
        if (run.failures > 0)
            return FAIL("%" PRId64 " of %" PRId64 " images failed", run.failures, run.frames);
    }
    return ok && run.failures == 0;
}
