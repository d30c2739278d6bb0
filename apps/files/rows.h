/* Reads a large TIFF, PNG or .npy file from top to bottom, a few rows at a time, with pread(). */
#ifndef CONV_APPS_ROWS_H
#define CONV_APPS_ROWS_H

#include "files/codecs.h"

#include <sys/stat.h>

enum {
    ROWS_MIN_BYTES = 32 << 20,    /* A smaller image is read in one piece. */
    ROWS_MIN_PAGE_BYTES = 1 << 20 /* So is a stack of smaller pages. */
};

typedef struct row_reader {
    image header; /* All about the image, with a view that has no data. */
    image chunk;  /* The rows decoded last, and any warning about the samples so far. */
    int64_t chunk_page, chunk_top;
    int descriptor;
    struct stat status;

    /* Set by the format. */
    int64_t block_rows; /* A chunk starts at a multiple of this. */
    bool (*decode)(struct row_reader *in, int64_t count); /* Fills so many rows of the chunk. */
    void (*release)(void *state);
    void *state;
} row_reader;

/* Gives NULL, and no reason, for a file that is left to image_load(): small, unsuited or bad. */
row_reader *rows_open(const char *path, const read_options *options);

/*
 * Fills a view of one page, with the header's layout, from row `top` on. No call may go back to an
 * earlier page. Fails if the file has changed since it was opened.
 */
bool rows_read(row_reader *in, int64_t page, int64_t top, const conv_tensor *to);

/* Accepts NULL. */
void rows_close(row_reader *in);

/* Copies between views of one page that have the same sizes and the same packed layout of rows. */
void rows_copy(const conv_tensor *from, const conv_tensor *to);

/* Writes such a view into the samples of `whole`, which start at byte `start` of the file. */
bool rows_write(FILE *file, int64_t start, const conv_tensor *whole, int64_t page, int64_t top,
                const conv_tensor *from);

/* Each format fills the header and its own fields, or declines. */
bool rows_open_npy(row_reader *in, const read_options *options);
bool rows_open_png(row_reader *in, const read_options *options);
bool rows_open_tiff(row_reader *in, const read_options *options);

#endif
