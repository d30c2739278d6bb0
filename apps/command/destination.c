/* Names and saves the files of --overlay and --maps. */
#include "destination.h"

#include "files/output.h"
#include "files/paths.h"
#include "protected_paths.h"

#include <inttypes.h>
#include <limits.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

typedef struct used_name {
    int64_t uses;
    char chars[];
} used_name;

static bool any_is_open;

bool destination_any_is_open(void)
{
    return any_is_open;
}

static bool open_folder(const char *preferred, const char *otherwise, destination *out)
{
    const bool is_built = format_of_output(preferred, &out->format) && out->format->encode;

    out->extension = is_built ? preferred : otherwise;
    return path_make_folder(out->path) && format_of_output(out->extension, &out->format);
}

exit_status destination_open(const char *path, const char *preferred, const char *otherwise,
                             destination *out)
{
    any_is_open = true;
    *out = (destination){.path = path, .extension = path_extension(path)};
    out->is_folder = !*out->extension || path_is_folder(path);
    if (!out->is_folder && !format_of_output(path, &out->format)) {
        failure_set("%s, and a new folder's in /", failure_reason());
        return EXIT_USAGE;
    }
    if (!protected_check_output(path))
        return EXIT_FAILED;
    const bool ok = out->is_folder ? open_folder(preferred, otherwise, out)
                                   : format_check_built(out->format) && output_check(path);
    return ok || FAIL_IN(path) ? EXIT_DONE : EXIT_FAILED;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const used_name *)a)->chars, ((const used_name *)b)->chars);
}

/* Counts one more use of a name, and returns the total; or 0 if memory runs out. */
static int64_t count_use(destination *to, const char *chars)
{
    used_name *name = calloc(1, sizeof *name + strlen(chars) + 1);

    if (!name)
        return 0;
    memcpy(name->chars, chars, strlen(chars) + 1);
    used_name *const *known = tsearch(name, &to->used, compare_names);
    const int64_t uses = known ? ++(*known)->uses : 0;
    if (uses != 1)
        free(name);
    return uses; /* NOLINT(clang-analyzer-unix.Malloc): the tree keeps a new name. */
}

/* A stem or suffix has no slash and is never a whole name, so it cannot leave the folder. */
static void print_name(const destination *to, const frame *source, const char *suffix, FILE *name)
{
    const char *stem = path_base(source->path);
    const int stem_length = (int)(path_extension(stem) - stem);

    if (to->is_folder)
        fprintf(name, "%s%s%.*s", to->path, *path_base(to->path) ? "/" : "", stem_length, stem);
    else
        fprintf(name, "%.*s", (int)(to->extension - to->path), to->path);
    if (!to->is_folder && source->one_of_many)
        fprintf(name, ".%.*s", stem_length, stem);
    if (source->page >= 0)
        fprintf(name, ".%" PRId64, source->page);
    if (suffix)
        fprintf(name, ".%s", suffix);
}

static bool choose_path(destination *to, const frame *source, const char *suffix, char *path,
                        size_t capacity)
{
    FILE *name = fmemopen(path, capacity, "w");
    int64_t uses = 0;

    if (name) {
        print_name(to, source, suffix, name);
        while (fflush(name) == 0 && (uses = count_use(to, path)) > 1)
            fprintf(name, "-%" PRId64, uses);
        fputs(to->extension, name);
    }
    return (name && fclose(name) == 0 && uses == 1) ||
           FAIL("%s: no room for an output's name", to->path);
}

bool destination_save(destination *to, const frame *source, const char *suffix, bool has_suffixes,
                      const image *img)
{
    char path[2 * PATH_MAX];

    if (!choose_path(to, source, has_suffixes || to->is_folder ? suffix : NULL, path, sizeof path))
        return false;
    if (paths_name_one_file(path, source->path))
        return FAIL("the output %s would replace this image", path);
    return protected_check_output(path) &&
           (format_check_size(to->format, img->view.size) || FAIL_IN(path)) &&
           image_save(path, to->format, img) && protect_output(path);
}

void destination_free(destination *to)
{
    while (to->used) {
        used_name *name = *(used_name **)to->used;
        tdelete(name, &to->used, compare_names);
        free(name);
    }
}
