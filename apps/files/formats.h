/* Reads images by their content, and writes them by their extension. */
#ifndef CONV_APPS_FORMATS_H
#define CONV_APPS_FORMATS_H

#include "files/rows.h"

#define TYPE_BIT(type) (1U << (type))

typedef struct image_format {
    const char *name;
    const char *library;        /* The library that it needs, or NULL. */
    image_decoder *decode;      /* NULL in a build without that library. */
    file_decoder *decode_file;  /* Or NULL. */
    header_check *check_header; /* Or NULL. */
    bool (*open_rows)(row_reader *in, const read_options *options); /* Or NULL. */
    const char *signatures[12];

    /* For writing. */
    image_encoder *encode;
    /* Set if the samples are compressed, so that strips must be written in order. */
    bool (*append_rows)(FILE *file, const conv_tensor *rows, int64_t top, int64_t height,
                        unsigned long *checksum);
    const char *extensions[4];
    int64_t max_channels, max_side;
    uint64_t parts;         /* The PART_BIT()s of the metadata that it holds. */
    uint64_t parts_in_exif; /* Those for which EXIF is its only place. */
    size_t max_part_bytes;  /* Or 0. */
    unsigned types;
    bool needs_colours; /* It holds grey or RGB, and nothing else. */
    bool holds_batch, holds_maxval, is_array, is_lossy;
    bool is_always_rgb, takes_quality, holds_nodata;
    /* Given a view without data, the encoder writes the header and seeks to the samples. */
    bool writes_rows;
    bool is_tiff; /* It states the roles of bands, and has tags of its own for EXIF's text. */

    bool finds_page; /* The decoder reads only the page that the options ask for. */
} image_format;

/* Returns the format at `index`, built or not; NULL past the last. */
const image_format *format_at(size_t index);

/* Returns the format whose signature the bytes start with, or NULL. */
const image_format *format_of_content(const uint8_t *data, size_t size);

/* Likewise for the start of an open file. */
const image_format *format_of_file(const input *file);

/* As input_load(), but first refuses a large file whose header or size is past the pixel limit. */
bool format_load_input(input *file, const read_options *options);

/* The format that this path's extension asks for, built or not. */
bool format_of_output(const char *path, const image_format **format);

/* Whether this build has the format's library. */
bool format_check_built(const image_format *format);

/* Whether the format holds an image of these N, C, H, W. */
bool format_check_size(const image_format *format, const int64_t size[4]);

/* Call image_free() even after a failure. A decoded image may point into `data`. */
bool image_decode(const uint8_t *data, size_t size, const read_options *options, image *out);
bool image_load(const char *path, const read_options *options, image *out);
/* For matching and networks, which take no f64: it becomes f32. */
bool image_load_within_f32(const char *path, const read_options *options, image *out);

/* Takes what image_allocate() made, of a type and a size that the format holds. */
bool image_save(const char *path, const image_format *format, const image *img);

#endif
