/* Decodes a group of small files in parallel. */
#include "read_ahead.h"

#include "files/formats.h"
#include "files/parallel.h"

#include <sys/stat.h>

/*
 * Decoding a byte of a file costs about as much as a pointwise pass over this many bytes. On two
 * cores of Zen 5, a second thread saves a quarter of the time for JPEG frames of 640x480, and costs
 * nothing for PGM frames.
 */
enum { DECODING_COST = 32 };

typedef struct group {
    read_options options;
    int count;
    const char *paths[MAX_READ_AHEAD];
    image *images[MAX_READ_AHEAD];
} group;

int read_ahead_count(void)
{
    return parallel_threads() < MAX_READ_AHEAD ? parallel_threads() : MAX_READ_AHEAD;
}

static bool load_files(void *argument, int64_t first, int64_t end)
{
    const group *files = argument;

    for (int64_t i = first; i < end; i++)
        if (!image_load_within_f32(files->paths[i], &files->options, files->images[i]))
            image_free(files->images[i]);
    return true;
}

void read_ahead(const char *const *paths, int count, const read_options *options, image *images)
{
    group files = {.options = *options};
    int64_t bytes = 0;

    for (int i = 0; i < count; i++) {
        struct stat status;
        images[i] = (image){0};
        /* A pipe may block and cannot be read again, and large files would take too much memory. */
        if (stat(paths[i], &status) != 0 || !S_ISREG(status.st_mode) ||
            status.st_size >= INPUT_LARGE_BYTES)
            continue;
        bytes += status.st_size;
        files.paths[files.count] = paths[i];
        files.images[files.count++] = &images[i];
    }
    if (files.count < 2)
        return;
    files.options.max_pixels /= files.count;
    parallel_for(files.count, DECODING_COST * bytes, load_files, &files);
}
