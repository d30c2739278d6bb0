/*
 * Writes uncompressed TIFF, with a page for each image of a batch. All the samples come first,
 * without a gap, because ImageJ reads a stack from its first page's offset on. The directories
 * follow.
 */
#include "files/codecs.h"
#include "files/failure.h"
#include "files/tiff_metadata.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int tiff_sample_format(conv_type type)
{
    if (type_is_float(type))
        return SAMPLEFORMAT_IEEEFP;
    return traits_of(type)->min < 0 ? SAMPLEFORMAT_INT : SAMPLEFORMAT_UINT;
}

enum { STRIP_BYTES = 1 << 18, DIRECTORY_BYTES = 1024, HEADER_BYTES = 16 };

static bool describe_channels(TIFF *tiff, const image *img)
{
    const int channels = (int)img->view.size[AXIS_C];
    const int colours = image_is_rgb(img) ? 3 : 1, extra = channels - colours;
    const int64_t alpha = image_alpha_channel(img);

    TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, channels);
    TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC,
                 colours == 3                             ? PHOTOMETRIC_RGB
                 : img->meta.bands == BANDS_WHITE_IS_ZERO ? PHOTOMETRIC_MINISWHITE
                                                          : PHOTOMETRIC_MINISBLACK);
    if (extra == 0)
        return true;

    uint16_t *kinds = calloc((size_t)extra, sizeof *kinds);
    if (!kinds)
        return FAIL("no memory to describe %d channels", channels);
    if (alpha >= colours)
        kinds[alpha - colours] =
            img->meta.premultiplied ? EXTRASAMPLE_ASSOCALPHA : EXTRASAMPLE_UNASSALPHA;
    TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, extra, kinds);
    free(kinds);
    return true;
}

static bool write_page(TIFF *tiff, const image *img, int64_t n, bool big)
{
    const conv_tensor *view = &img->view;
    const int64_t height = view->size[AXIS_H], stride_bytes = view->stride[AXIS_H];
    const int64_t strip_rows = STRIP_BYTES / stride_bytes + 1;

    TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, (uint32_t)height);
    TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, (uint32_t)view->size[AXIS_W]);
    TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, (int)(8 * conv_type_size(view->type)));
    TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT, tiff_sample_format(view->type));
    TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
    TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, (uint32_t)strip_rows);
    if (!describe_channels(tiff, img) || !tiff_write_metadata(tiff, img, n, big))
        return false;

    for (int64_t y = 0; y < height; y += strip_rows) {
        const int64_t rows = height - y < strip_rows ? height - y : strip_rows;
        if (!tiff_write_strip_at(tiff, (uint32_t)(y / strip_rows),
                                 view->data ? view_row(view, n, 0, y) : NULL,
                                 (size_t)(rows * stride_bytes),
                                 (uint64_t)(HEADER_BYTES + (n * height + y) * stride_bytes)))
            return false;
    }
    return tiff_check(TIFFWriteDirectory(tiff));
}

static bool needs_big_tiff(const image *source)
{
    const uint64_t pages = (uint64_t)source->view.size[AXIS_N];
    uint64_t bytes = view_bytes(&source->view) + pages * DIRECTORY_BYTES;

    for (metadata_part part = 0; part < PART_COUNT; part++) {
        const uint64_t repeated =
            PART_BIT(PART_ICC) | GEO_PARTS | PART_BIT(PART_GDAL) | PART_BIT(PART_PALETTE);
        bytes += source->meta.parts[part].size * (PART_BIT(part) & repeated ? pages : 1);
    }
    return bytes > 4000000000U;
}

bool encode_tiff(const image *img, FILE *file)
{
    const int64_t pages = img->view.size[AXIS_N];
    const bool big = needs_big_tiff(img);
    const off_t samples_end = HEADER_BYTES + (off_t)view_bytes(&img->view);
    struct stat status;

    if (fstat(fileno(file), &status) == 0 && !S_ISREG(status.st_mode))
        return FAIL("TIFF is not written in order, so it needs a file, not a pipe or a device");
    TIFF *tiff = tiff_open_writer(file, big);
    bool ok = tiff && ((fflush(file) == 0 && ftruncate(fileno(file), samples_end) == 0) ||
                       FAIL("%s", strerror(errno)));

    for (int64_t n = 0; ok && n < pages; n++)
        ok = write_page(tiff, img, n, big);
    if (tiff)
        TIFFClose(tiff);
    return ok && (fseeko(file, HEADER_BYTES, SEEK_SET) == 0 || FAIL("%s", strerror(errno)));
}
