/* Reads a large TIFF, PNG or .npy file a few rows at a time, and writes such rows. */
#ifndef CONV_APPS_ROWS_H
#define CONV_APPS_ROWS_H

#include "files/codecs.h"

/* An image with fewer bytes of samples is read in one piece. */
enum { ROWS_MIN_BYTES = 32 << 20 };

/* So is a stack whose pages are under this fraction of that, which is 16 KiB. */
enum { ROWS_MIN_PAGE_FRACTION = 2048 };

typedef struct row_reader {
    image header; /* The sizes and metadata. Its view has no data. */
    image chunk;  /* Caches decoded blocks, and collects any warning about the samples. */
    int64_t chunk_page, chunk_top;
    input file;
    size_t min_bytes; /* Usually ROWS_MIN_BYTES. The sizes of buffers are fractions of it. */

    /* Set by the format. */
    int64_t block_rows;     /* Decoding starts at a multiple of this; 0 if it starts anywhere. */
    int64_t extra_channels; /* Room that the decoder needs in the chunk, as for CMYK's K. */
    bool is_parallel;       /* The decoder uses parallel_for(). */
    bool (*decode)(struct row_reader *in, int64_t page, int64_t top, const conv_tensor *rows);
    void (*release)(void *state);
    void *state;
} row_reader;

/* Returns NULL, with no message, for a file that is left to image_load(): small, unsuited or bad.
 */
row_reader *rows_open(const char *path, const read_options *options);

/* Likewise for an open file, which it takes over in any case, and for any threshold. */
row_reader *rows_open_input(input file, const read_options *options, size_t min_bytes);

/* Reads from an image in memory, which must outlive the reader. NULL if its rows are not packed. */
row_reader *rows_open_image(const image *whole);

/*
 * Fills a view of one page, with the header's layout, from row `top` on. Going back may make the
 * decoder start again. Fails if the file has changed since it was opened.
 */
bool rows_read(row_reader *in, int64_t page, int64_t top, const conv_tensor *to);

/* Accepts NULL. */
void rows_close(row_reader *in);

/* Copies between views that have the same sizes and the same packed layout of rows. */
void rows_copy(const conv_tensor *from, const conv_tensor *to);

/* Writes such a view into the samples of `whole`, which start at byte `start` of the file. */
bool rows_write(FILE *file, int64_t start, const conv_tensor *whole, int64_t page, int64_t top,
                const conv_tensor *from);

/* Each format fills the header and its own fields, or declines. */
bool rows_open_npy(row_reader *in, const read_options *options);
bool rows_open_png(row_reader *in, const read_options *options);
bool rows_open_tiff(row_reader *in, const read_options *options);

#endif
