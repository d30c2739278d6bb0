/* Runs conv filter, pool or rank on one file, or on many with --out DIR. */
#include "transform_files.h"

#include "inputs.h"
#include "protected_paths.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

typedef struct folder_run {
    const result_settings *settings;
    transform_steps steps;
    void *work;
    transform *files;
    inputs images;
    int64_t failures;
} folder_run;

static bool can_write(const char *path)
{
    const image_format *format;
    return format_of_output(path, &format) && format->encode;
}

/* An output has its input's name, with .tif or .npy if conv cannot write the input's format. */
static bool name_output(const char *folder, const char *source, char *path, size_t capacity)
{
    const char *name = path_base(source), *own = path_extension(name);
    const char *extension = can_write(name) ? own : can_write("a.tif") ? ".tif" : ".npy";
    const int length = snprintf(path, capacity, "%s%s%.*s%s", folder, *path_base(folder) ? "/" : "",
                                (int)(own - name), name, extension);

    return (size_t)length < capacity || FAIL("%s: no room for an output's name", folder);
}

static bool process_file(folder_run *run, const char *source)
{
    char output[2 * PATH_MAX];

    if (!inputs_check(source) || !protected_check_input(source) ||
        !name_output(run->settings->folder, source, output, sizeof output) ||
        !protected_check_output(output))
        return false;
    const bool ok = transform_open(source, output, run->settings, run->files) == EXIT_DONE &&
                    run->steps.process(run->work) && protect_output(output);
    transform_close(run->files);
    return ok;
}

static bool process_files(void *argument, const char *const *paths, int count)
{
    folder_run *run = argument;

    for (int i = 0; i < count; i++, run->images.files_done++) {
        inputs_show_progress(&run->images);
        if (process_file(run, paths[i]))
            continue;
        if (!run->images.is_many)
            return false;
        notify_of_failure("%s", failure_reason());
        run->failures++;
    }
    return true;
}

static exit_status fill_folder(const arguments *given, folder_run *run)
{
    const char *folder = run->settings->folder;
    bool ok = (!run->steps.start || run->steps.start(run->work)) &&
              (path_make_folder(folder) || FAIL_IN(folder)) && inputs_open(given, &run->images);

    run->images.has_outputs = true;
    run->files->file_count = inputs_expected(&run->images);
    ok = ok && inputs_visit(&run->images, process_files, run) &&
         (run->failures == 0 ||
          FAIL("%" PRId64 " of %" PRId64 " images failed", run->failures, run->images.files_done));
    progress_hide();
    inputs_close(&run->images);
    return ok ? EXIT_DONE : EXIT_FAILED;
}

static bool check_usage(const arguments *given, const result_settings *settings)
{
    if (settings->keep_alpha && settings->plain_alpha)
        return FAIL("--keep-alpha cannot go with --plain-alpha");
    if (settings->folder)
        return true;
    if (given->operand_count > 2)
        return FAIL("unexpected argument '%s'; several inputs need --out DIR", given->operands[2]);
    return given->operand_count == 2 || FAIL("too few arguments: give IN OUT, or IN... --out DIR");
}

exit_status transform_all(const arguments *given, const result_settings *settings,
                          transform_steps steps, void *work, transform *files)
{
    common_settings common = given->common;
    exit_status status;

    if (!check_usage(given, settings))
        return EXIT_USAGE;
    common.reading.is_volume = settings->volume;
    if (settings->volume && common.reading.layout == AXES_ANY)
        common.reading.layout = AXES_NHW;
    *files = (transform){.common = &common, .file_count = 1};
    if (settings->folder) {
        status = fill_folder(
            given,
            &(folder_run){.settings = settings, .steps = steps, .work = work, .files = files});
    } else {
        status = transform_open(given->operands[0], given->operands[1], settings, files);
        if (status == EXIT_DONE && !((!steps.start || steps.start(work)) && steps.process(work)))
            status = EXIT_FAILED;
        transform_close(files);
    }
    conv_context_destroy(files->ctx);
    files->common = NULL;
    return status;
}
