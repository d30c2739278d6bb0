/* The table of file formats, and loading and saving through it. */
#include "files/formats.h"

#include "files/failure.h"
#include "files/output.h"
#include "files/samples.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#define UNSIGNED_TYPES (TYPE_BIT(CONV_U8) | TYPE_BIT(CONV_U16))
#define ALL_TYPES (UNSIGNED_TYPES | TYPE_BIT(CONV_I16) | TYPE_BIT(CONV_F32) | TYPE_BIT(CONV_F64))
#define PHOTO_PARTS                                                                                \
    (PART_BIT(PART_ICC) | PART_BIT(PART_EXIF) | PART_BIT(PART_XMP) | PART_BIT(PART_RESOLUTION) |   \
     TEXT_PARTS)

enum { SIGNATURE_BYTES = 16 };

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
        .types = UNSIGNED_TYPES,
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
        .decode_file = decode_fits_file,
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
        .check_header = check_bmp_header,
#endif
        .signatures = {"BM"},
    },
    {
        .name = "PNM",
        .decode = decode_pnm,
        .check_header = check_pnm_header,
        .encode = encode_pnm,
        .signatures = {"P1", "P2", "P3", "P4", "P5", "P6", "P7", "Pf\n", "PF\n", "Pf ", "PF "},
        .extensions = {".pgm", ".ppm", ".pnm"},
        .types = UNSIGNED_TYPES,
        .max_channels = 3,
        .max_side = UINT32_MAX,
        .needs_colours = true,
        .holds_maxval = true,
    },
    {
        .name = "NPY",
        .decode = decode_npy,
        .check_header = check_npy_header,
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

const image_format *format_of_file(const input *file)
{
    uint8_t head[SIGNATURE_BYTES];
    const size_t size = file->size < sizeof head ? file->size : sizeof head;

    return input_read_at(file, head, size, 0) ? format_of_content(head, size) : NULL;
}

bool format_load_input(input *file, const read_options *options)
{
    enum { HEAD_BYTES = 1 << 15, MAX_PIXEL_BYTES = 4 * sizeof(double) };
    uint8_t head[HEAD_BYTES];

    if (file->size < INPUT_LARGE_BYTES)
        return input_load(file);
    if (!input_read_at(file, head, sizeof head, 0))
        return false;
    const image_format *format = format_of_content(head, sizeof head);
    if (format && format->check_header &&
        !format->check_header((blob){head, sizeof head}, file->size, options))
        return false;
    if ((int64_t)((file->size - INPUT_LARGE_BYTES) / MAX_PIXEL_BYTES) > options->max_pixels)
        return FAIL("a file of %zu bytes is past the limit of %" PRId64
                    " pixels; --max-pixels raises it",
                    file->size, options->max_pixels);
    return input_load(file);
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
        return FAIL("%s holds one image, not a batch of %" PRId64 "; write .tif or .npy",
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

bool image_select_page(const read_options *options, image *out)
{
    if (options->page_number == 0)
        return true;
    if (!check_page_exists(options, out->view.size[AXIS_N]))
        return false;
    out->view = conv_tensor_slice(out->view, AXIS_N, options->page_number - 1, 1);
    out->axes = out->axes == AXES_NHW    ? AXES_HW
                : out->axes == AXES_NCHW ? AXES_CHW
                : out->axes == AXES_NHWC ? AXES_HWC
                                         : out->axes;
    return true;
}

static bool decode_input(input *file, const read_options *options, image *out)
{
    const image_format *format = format_of_file(file);
    char head[4];

    if (file->size == 0)
        return FAIL("the file is empty");
    if (!format && input_read_at(file, head, sizeof head, 0) && memcmp(head, "PK\3\4", 4) == 0)
        return FAIL("this is a ZIP archive, such as .npz; unpack it, or use numpy.save()");
    if (!format)
        return FAIL("this is not a PNG, JPEG, TIFF, WebP, FITS, BMP, PGM/PPM or .npy file");
    if (!format_check_built(format))
        return false;
    const bool decoded = format->decode_file && file->size >= INPUT_LARGE_BYTES
                             ? format->decode_file(file, options, out)
                             : (file->data || format_load_input(file, options)) &&
                                   format->decode(file->data, file->size, options, out);
    return decoded && (format->finds_page || image_select_page(options, out));
}

bool image_decode(const uint8_t *data, size_t size, const read_options *options, image *out)
{
    input file = input_from_memory(data, size);

    *out = (image){0};
    return decode_input(&file, options, out);
}

bool image_load(const char *path, const read_options *options, image *out)
{
    input file;

    *out = (image){0};
    const bool ok =
        input_close(&file, input_open(path, &file) && decode_input(&file, options, out));
    if (!ok || out->storage)
        input_free(&file);
    out->file = file;
    return ok || FAIL_IN(path);
}

bool image_load_within_f32(const char *path, const read_options *options, image *out)
{
    return image_load(path, options, out) && (samples_narrow_f64(out) || FAIL_IN(path));
}

typedef struct encoding {
    const image_format *format;
    const image *img;
} encoding;

static bool encode(FILE *file, const void *content)
{
    const encoding *job = content;
    return job->format->encode(job->img, file);
}

bool image_save(const char *path, const image_format *format, const image *img)
{
    const encoding job = {format, img};
    return (format_check_built(format) && output_write(path, encode, &job)) || FAIL_IN(path);
}
