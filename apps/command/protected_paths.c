/* Keeps a set of protected files, identified by device and inode. */
#include "protected_paths.h"

#include "files/failure.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct protected_file {
    dev_t device;
    ino_t inode;
    struct timespec
        written; /* With the size, distinguishes a new file that reuses a deleted one's inode. */
    off_t size;
    const char *role;
} protected_file;

static const char output_role[] = "another output";
static void *protected_files; /* A tsearch() tree of protected_file. */

static int compare_files(const void *first, const void *second)
{
    const protected_file *a = first, *b = second;
    return a->device != b->device ? (a->device > b->device) - (a->device < b->device)
                                  : (a->inode > b->inode) - (a->inode < b->inode);
}

static bool identify(const char *path, protected_file *file)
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

static protected_file *find_protected(const protected_file *file)
{
    protected_file *const *known = tfind(file, &protected_files, compare_files);
    return known ? *known : NULL;
}

static bool is_unchanged(const protected_file *a, const protected_file *b)
{
    return a->size == b->size && a->written.tv_sec == b->written.tv_sec &&
           a->written.tv_nsec == b->written.tv_nsec;
}

bool protect_path(const char *path, const char *role)
{
    protected_file file = {.role = role};

    if (!identify(path, &file))
        return true;
    protected_file *known = find_protected(&file);
    if (known) {
        if (role == output_role || !is_unchanged(known, &file))
            *known = file;
        return true;
    }
    protected_file *kept = malloc(sizeof file);
    if (kept && tsearch(memcpy(kept, &file, sizeof file), &protected_files, compare_files))
        return true; /* NOLINT(clang-analyzer-unix.Malloc): the tree keeps it. */
    free(kept);
    return FAIL("%s: no memory to note this file", path);
}

bool protect_output(const char *path)
{
    return protect_path(path, output_role);
}

bool protected_check_output(const char *path)
{
    protected_file file;
    const protected_file *known = identify(path, &file) ? find_protected(&file) : NULL;

    return !known || FAIL("the output %s would replace %s", path, known->role);
}

bool protected_check_input(const char *path)
{
    protected_file file;
    const protected_file *known = identify(path, &file) ? find_protected(&file) : NULL;

    return !known || known->role != output_role || !is_unchanged(known, &file) ||
           FAIL("%s: this run has written that file, so it is not an input; keep outputs "
                "in a folder of their own",
                path);
}
