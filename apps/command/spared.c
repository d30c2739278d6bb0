#include "spared.h"

#include "files/failure.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct spared_file {
    dev_t device;
    ino_t inode;
    struct timespec written; /* With the size, tells a new file from a deleted one's inode. */
    off_t size;
    const char *role;
} spared_file;

static const char output_role[] = "another output";
static void *spared_files; /* A tree of tsearch(). */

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

bool spared_add(const char *path, const char *role)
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

bool spared_add_output(const char *path)
{
    return spared_add(path, output_role);
}

bool spared_check_output(const char *path)
{
    spared_file file;
    const spared_file *known = identify(path, &file) ? find_spared(&file) : NULL;

    return !known || FAIL("the output %s would replace %s", path, known->role);
}

bool spared_check_input(const char *path)
{
    spared_file file;
    const spared_file *known = identify(path, &file) ? find_spared(&file) : NULL;

    return !known || known->role != output_role || !is_unchanged(known, &file) ||
           FAIL("%s: this run has written that file, so it is not an input; keep outputs "
                "in a folder of their own",
                path);
}
