#include "files/formats.h"

#include "files/failure.h"
#include "files/output.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define INTEGER_TYPES (TYPE_BIT(CONV_U8) | TYPE_BIT(CONV_U16))
#define ALL_TYPES (INTEGER_TYPES | TYPE_BIT(CONV_F32))
#define PHOTO_PARTS                                                                                \
    (PART_BIT(PART_ICC) | PART_BIT(PART_EXIF) | PART_BIT(PART_XMP) | PART_BIT(PART_RESOLUTION) |   \
     TEXT_PARTS)

static const image_format formats[] = {
    {
        .name = "PNG",
        .library = "libpng",
#if CONV_HAS_PNG
        .decode = decode_png,
        .encode = encode_png,
        .decode_file = decode_png_file,
        .open_rows = rows_open_png,
        .append_rows = append_png_rows,
        .writes_rows = true,
#endif
        .signatures = {"\x89PNG"},
        .extensions = {".png"},
        .types = INTEGER_TYPES,
        .max_channels = 4,
        .max_side = PNG_MAX_SIDE,
        .parts = PHOTO_PARTS | PART_BIT(PART_COMMENT) | PART_RANGE(PART_PNG_COLOUR, PART_PNG_TEXT),
    },
    {
        .name = "JPEG",
        .library = "libjpeg-turbo",
#if CONV_HAS_JPEG
        .decode = decode_jpeg,
        .encode = encode_jpeg,
#endif
        .signatures = {"\xFF\xD8\xFF"},
        .extensions = {".jpg", ".jpeg"},
        .types = TYPE_BIT(CONV_U8),
        .max_channels = 3,
        .max_side = 65500,
        .needs_colours = true,
        .is_lossy = true,
        .takes_quality = true,
        .parts = PHOTO_PARTS | PART_BIT(PART_IPTC) | PART_BIT(PART_COMMENT),
        .parts_in_exif = TEXT_PARTS,
        .max_part_bytes = 65504, /* A segment, less its length and XMP's mark. */
    },
    {
        .name = "TIFF",
        .library = "libtiff",
#if CONV_HAS_TIFF
        .decode = decode_tiff,
        .encode = encode_tiff,
        .decode_file = decode_tiff_file,
        .open_rows = rows_open_tiff,
        .writes_rows = true,
#endif
        .signatures = {"II*?", "MM?*", "II+?", "MM?+"},
        .finds_page = true,
        .extensions = {".tif", ".tiff"},
        .types = ALL_TYPES,
        .max_channels = UINT16_MAX,
        .max_side = UINT32_MAX,
        .holds_batch = true,
        .is_tiff = true,
        .holds_nodata = true,
        .parts = PHOTO_PARTS | PART_BIT(PART_IPTC) | PART_RANGE(PART_GEO_SCALE, PART_PRIVATE_TAGS),
    },
    {
        .name = "WebP",
        .library = "libwebp",
#if CONV_HAS_WEBP
        .decode = decode_webp,
        .encode = encode_webp,
#endif
        .signatures = {"RIFF....WEBP"},
        .extensions = {".webp"},
        .types = TYPE_BIT(CONV_U8),
        .max_channels = 4,
        .max_side = 16383,
        .is_always_rgb = true,
        .takes_quality = true,
        .parts = PHOTO_PARTS,
        .parts_in_exif = TEXT_PARTS | PART_BIT(PART_RESOLUTION),
    },
    {
        .name = "FITS",
        .library = "cfitsio",
#if CONV_HAS_FITS
        .decode = decode_fits,
        .encode = encode_fits,
#endif
        .signatures = {"SIMPLE  ="},
        .finds_page = true,
        .extensions = {".fits", ".fit", ".fts"},
        .types = ALL_TYPES,
        .max_channels = INT32_MAX,
        .max_side = INT32_MAX,
        .holds_batch = true,
        .holds_nodata = true,
        .parts = PART_BIT(PART_FITS),
    },
    {
        .name = "BMP",
        .library = "stb_image",
#if CONV_HAS_BMP
        .decode = decode_bmp,
#endif
        .signatures = {"BM"},
    },
    {
        .name = "PNM",
        .decode = decode_pnm,
        .encode = encode_pnm,
        .signatures = {"P1", "P2", "P3", "P4", "P5", "P6", "P7", "Pf\n", "PF\n", "Pf ", "PF "},
        .extensions = {".pgm", ".ppm", ".pnm"},
        .types = INTEGER_TYPES,
        .max_channels = 3,
        .max_side = UINT32_MAX,
        .needs_colours = true,
        .holds_maxval = true,
    },
    {
        .name = "NPY",
        .decode = decode_npy,
        .encode = encode_npy,
        .open_rows = rows_open_npy,
        .writes_rows = true,
        .signatures = {"\x93NUMPY"},
        .extensions = {".npy"},
        .types = ALL_TYPES,
        .max_channels = INT64_MAX,
        .max_side = INT64_MAX,
        .holds_batch = true,
        .is_array = true,
    },
};

const image_format *format_at(size_t index)
{
    return index < sizeof formats / sizeof *formats ? &formats[index] : NULL;
}

/* In a signature, ? stands for a zero byte, and . for any byte. */
static bool begins_with(const uint8_t *data, size_t size, const char *signature)
{
    for (size_t i = 0; signature[i]; i++)
        if (i == size ||
            (signature[i] != '.' && data[i] != (signature[i] == '?' ? 0 : (uint8_t)signature[i])))
            return false;
    return true;
}

const image_format *format_of_content(const uint8_t *data, size_t size)
{
    for (size_t i = 0; format_at(i); i++)
        for (const char *const *signature = formats[i].signatures; *signature; signature++)
            if (begins_with(data, size, *signature))
                return &formats[i];
    return NULL;
}

const image_format *format_of_file(int descriptor)
{
    uint8_t start[16];
    return input_read_at(descriptor, start, sizeof start, 0)
               ? format_of_content(start, sizeof start)
               : NULL;
}

bool format_of_output(const char *path, const image_format **format)
{
    const char *dot = strrchr(path, '.');

    for (size_t i = 0; dot && format_at(i); i++) {
        for (const char *const *extension = formats[i].extensions; *extension; extension++) {
            if (strcasecmp(dot, *extension) == 0) {
                *format = &formats[i];
                return true;
            }
        }
    }
    return FAIL("%s: an output's name ends in .png, .jpg, .tif, .webp, .fits, .pgm, .ppm or .npy",
                path);
}

bool format_check_built(const image_format *format)
{
    return format->decode ||
           FAIL("%s needs %s, and this conv was built without it", format->name, format->library);
}

bool format_check_size(const image_format *format, const int64_t size[4])
{
    const int64_t channels = size[AXIS_C];

    if (size[AXIS_N] > 1 && !format->holds_batch)
        return FAIL("%s holds one picture, not a batch of %" PRId64 "; write .tif or .npy",
                    format->name, size[AXIS_N]);
    if (channels > format->max_channels || (format->needs_colours && channels == 2))
        return FAIL("%s cannot hold %" PRId64 " channels; write .tif or .npy", format->name,
                    channels);
    if (size[AXIS_H] > format->max_side || size[AXIS_W] > format->max_side)
        return FAIL("%s holds up to %" PRId64 " pixels a side, not %" PRId64 " x %" PRId64,
                    format->name, format->max_side, size[AXIS_H], size[AXIS_W]);
    return true;
}

bool check_page_exists(const read_options *options, int64_t count)
{
    return options->page_number <= count ||
           FAIL("there is no page %" PRId64 "; --page counts from 0, and the last is %" PRId64,
                options->page_number - 1, count - 1);
}

static bool select_page(const read_options *options, image *out)
{
    if (options->page_number == 0)
        return true;
    if (!check_page_exists(options, out->view.size[AXIS_N]))
        return false;
    out->view = conv_tensor_slice(out->view, AXIS_N, options->page_number - 1, 1);
    out->axes = out->axes == AXES_NHW ? AXES_HW : out->axes == AXES_NCHW ? AXES_CHW : out->axes;
    return true;
}

bool image_decode(const uint8_t *data, size_t size, const read_options *options, image *out)
{
    const image_format *format = format_of_content(data, size);

    *out = (image){0};
    if (size == 0)
        return FAIL("the file is empty");
    if (begins_with(data, size, "PK\3\4"))
        return FAIL("this is a ZIP archive, such as .npz; unpack it, or use numpy.save()");
    if (!format)
        return FAIL("this is not a PNG, JPEG, TIFF, WebP, FITS, BMP, PGM/PPM or .npy file");
    return format_check_built(format) && format->decode(data, size, options, out) &&
           (format->finds_page || select_page(options, out));
}

/* Gives false if the file is not large, or its decoder needs all the bytes in memory. */
static bool try_decoding_file(const char *path, const read_options *options, image *out, bool *ok)
{
    struct stat status;

    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size < INPUT_MAPPED_BYTES)
        return false;
    const int descriptor = open(path, O_RDONLY);
    if (descriptor < 0)
        return false;
    const image_format *format = format_of_file(descriptor);
    const bool applies = format && format->decode_file && fstat(descriptor, &status) == 0 &&
                         (uintmax_t)status.st_size <= PTRDIFF_MAX;
    if (applies) {
        *ok = format->decode_file(descriptor, (size_t)status.st_size, options, out) &&
              (format->finds_page || select_page(options, out));
        *ok = input_is_unchanged(descriptor, &status) && *ok;
    }
    close(descriptor);
    return applies;
}

bool image_load(const char *path, const read_options *options, image *out)
{
    input file;
    bool ok;

    *out = (image){0};
    if (try_decoding_file(path, options, out, &ok))
        return ok || FAIL_IN(path);
    const bool decoded =
        input_begin(path, &file) && image_decode(file.data, file.size, options, out);
    ok = input_finish(&file, decoded, !out->storage);
    out->file = file;
    return ok || FAIL_IN(path);
}

typedef struct encoding {
    const image_format *format;
    const image *picture;
} encoding;

static bool encode(FILE *file, const void *content)
{
    const encoding *job = content;
    return job->format->encode(job->picture, file);
}

bool image_save(const char *path, const image_format *format, const image *picture)
{
    const encoding job = {format, picture};
    return (format_check_built(format) && output_write(path, encode, &job)) || FAIL_IN(path);
}
