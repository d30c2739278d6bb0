/* Splits paths, and lists the image files of a folder. */
#include "files/paths.h"

#include "files/failure.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

const char *path_base(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *path_extension(const char *path)
{
    const char *base = path_base(path), *dot = strrchr(base, '.');
    return dot && dot > base ? dot : base + strlen(base);
}

bool path_is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool paths_name_one_file(const char *first, const char *second)
{
    struct stat a, b;
    return stat(first, &a) == 0 && stat(second, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

bool path_make_folder(const char *path)
{
    if (!path_is_folder(path) && mkdir(path, 0777) != 0)
        return FAIL("cannot make this folder: %s", strerror(errno));
    return access(path, W_OK | X_OK) == 0 ||
           FAIL("cannot write in this folder: %s", strerror(errno));
}

static int has_image_extension(const struct dirent *entry)
{
    /* conv cannot read the last three. They are listed so that they are reported, not skipped. */
    static const char *const extensions[] = {
        ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".fits", ".fit", ".fts",  ".bmp",
        ".pbm", ".pgm", ".ppm",  ".pnm", ".pam",  ".pfm",  ".npy",  ".gif", ".heic", ".avif"};
    const char *name = entry->d_name, *extension = path_extension(name);

    /* "..png" is not a hidden file, but the glyph of a full stop. */
    if (*name == '.' && extension != name + 1)
        return 0;
    for (size_t i = 0; i < sizeof extensions / sizeof *extensions; i++)
        if (strcasecmp(extension, extensions[i]) == 0)
            return 1;
    return 0;
}

static bool add_file(path_list *list, const char *folder, const char *name)
{
    const size_t size = strlen(folder) + strlen(name) + 2;
    char **grown = realloc(list->paths, (list->count + 1) * sizeof *grown);
    char *path = grown ? malloc(size) : NULL;

    list->paths = grown ? grown : list->paths;
    if (!path)
        return FAIL("no memory for %zu paths", list->count + 1);
    snprintf(path, size, "%s%s%s", folder, *path_base(folder) ? "/" : "", name);
    if (*folder && path_is_folder(path))
        free(path);
    else
        list->paths[list->count++] = path;
    return true;
}

bool path_list_add(path_list *list, const char *path)
{
    return add_file(list, "", path);
}

bool path_list_add_images(path_list *list, const char *path)
{
    const size_t before = list->count;
    struct dirent **entries;
    bool ok = true;

    if (!path_is_folder(path))
        return path_list_add(list, path);
    const int count = scandir(path, &entries, has_image_extension, alphasort);
    if (count < 0)
        return FAIL("%s: %s", path, strerror(errno));
    for (int i = 0; i < count; i++) {
        ok = ok && add_file(list, path, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return ok && (list->count > before || FAIL("%s: this folder holds no images (.png, .jpg, "
                                               ".tif, .webp, .fits, .bmp, .pgm, .ppm or "
                                               ".npy)",
                                               path));
}

void path_list_free(path_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->paths[i]);
    free(list->paths);
    *list = (path_list){0};
}
