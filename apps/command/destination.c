#include "destination.h"

#include "files/output.h"
#include "files/paths.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct used_name {
    int64_t uses;
    char chars[];
} used_name;

bool folder_make(const char *path)
{
    if (!path_is_folder(path) && mkdir(path, 0777) != 0)
        return FAIL("cannot make this folder: %s", strerror(errno));
    return access(path, W_OK | X_OK) == 0 ||
           FAIL("cannot write in this folder: %s", strerror(errno));
}

typedef struct spared_file {
    dev_t device;
    ino_t inode;
    struct timespec written; /* With the size, tells a new file from a deleted one's inode. */
    off_t size;
    const char *role;
} spared_file;

static const char output_role[] = "another output";
static void *spared_files; /* A tree of tsearch(). */
static bool any_is_open;

static int compare_files(const void *first, const void *second)
{
    const spared_file *a = first, *b = second;
    return a->device != b->device ? (a->device > b->device) - (a->device < b->device)
                                  : (a->inode > b->inode) - (a->inode < b->inode);
}

static bool identify(const char *path, spared_file *file)
{
    struct stat status;

    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    file->device = status.st_dev;
    file->inode = status.st_ino;
    file->written = status.st_mtim;
    file->size = status.st_size;
    return true;
}

static spared_file *find_spared(const spared_file *file)
{
    spared_file *const *known = tfind(file, &spared_files, compare_files);
    return known ? *known : NULL;
}

static bool is_unchanged(const spared_file *a, const spared_file *b)
{
    return a->size == b->size && a->written.tv_sec == b->written.tv_sec &&
           a->written.tv_nsec == b->written.tv_nsec;
}

bool destination_spare(const char *path, const char *role)
{
    spared_file file = {.role = role};

    if (!identify(path, &file))
        return true;
    spared_file *known = find_spared(&file);
    if (known) {
        if (role == output_role || !is_unchanged(known, &file))
            *known = file;
        return true;
    }
    spared_file *kept = malloc(sizeof file);
    if (kept && tsearch(memcpy(kept, &file, sizeof file), &spared_files, compare_files))
        return true; /* NOLINT(clang-analyzer-unix.Malloc): the tree keeps it. */
    free(kept);
    return FAIL("%s: no memory to note this file", path);
}

static bool may_replace(const char *path)
{
    spared_file file;
    const spared_file *known = identify(path, &file) ? find_spared(&file) : NULL;

    return !known || FAIL("the output %s would replace %s", path, known->role);
}

bool destination_check_input(const char *path)
{
    spared_file file;
    const spared_file *known = any_is_open && identify(path, &file) ? find_spared(&file) : NULL;

    return !known || known->role != output_role || !is_unchanged(known, &file) ||
           FAIL("%s: this run has written that file, so it is no image to search; keep outputs "
                "in a folder of their own",
                path);
}

bool destination_any_is_open(void)
{
    return any_is_open;
}

static bool open_folder(const char *preferred, const char *otherwise, destination *out)
{
    const bool is_built = format_of_output(preferred, &out->format) && out->format->encode;

    out->extension = is_built ? preferred : otherwise;
    return folder_make(out->path) && format_of_output(out->extension, &out->format);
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
    if (!may_replace(path))
        return EXIT_FAILED;
    const bool ok = out->is_folder ? open_folder(preferred, otherwise, out)
                                   : format_check_built(out->format) && output_check(path);
    return ok || FAIL_IN(path) ? EXIT_DONE : EXIT_FAILED;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const used_name *)a)->chars, ((const used_name *)b)->chars);
}

/* How often the name has been asked for, this time included; 0 without memory. */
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

/* Stems and parts hold no slash, and are never the whole of a name, so they stay in the folder. */
static void print_name(const destination *to, const frame *source, const char *part, FILE *name)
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
    if (part)
        fprintf(name, ".%s", part);
}

static bool choose_path(destination *to, const frame *source, const char *part, char *path,
                        size_t room)
{
    FILE *name = fmemopen(path, room, "w");
    int64_t uses = 0;

    if (name) {
        print_name(to, source, part, name);
        while (fflush(name) == 0 && (uses = count_use(to, path)) > 1)
            fprintf(name, "-%" PRId64, uses);
        fputs(to->extension, name);
    }
    return (name && fclose(name) == 0 && uses == 1) ||
           FAIL("%s: no room for an output's name", to->path);
}

bool destination_save(destination *to, const frame *source, const char *part, bool has_parts,
                      const image *picture)
{
    char path[2 * PATH_MAX];

    if (!choose_path(to, source, has_parts || to->is_folder ? part : NULL, path, sizeof path))
        return false;
    if (paths_name_one_file(path, source->path))
        return FAIL("the output %s would replace this image", path);
    return may_replace(path) &&
           (format_check_size(to->format, picture->view.size) || FAIL_IN(path)) &&
           image_save(path, to->format, picture) && destination_spare(path, output_role);
}

void destination_free(destination *to)
{
    while (to->used) {
        used_name *name = *(used_name **)to->used;
        tdelete(name, &to->used, compare_names);
        free(name);
    }
}
