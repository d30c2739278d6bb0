/* TIFF, uncompressed, with a page for each image of a batch. */
#include "files/codecs.h"
#include "files/failure.h"
#include "files/tiff_metadata.h"

#include <stdlib.h>
#include <sys/stat.h>

enum { STRIP_BYTES = 1 << 18, DIRECTORY_BYTES = 1024 };

/* Three or four channels of an array are shown in colour, as NumPy's image libraries do. */
static bool is_rgb(const image *source)
{
    const int64_t alpha = image_alpha_channel(source);
    const int64_t before_alpha = alpha < 0 ? source->view.size[AXIS_C] : alpha;

    if (source->meta.bands == BANDS_UNSTATED)
        return before_alpha == 3 || before_alpha == 4;
    return source->meta.bands == BANDS_RGB && before_alpha >= 3;
}

static bool describe_channels(TIFF *tiff, const image *picture)
{
    const int channels = (int)picture->view.size[AXIS_C];
    const int colours = is_rgb(picture) ? 3 : 1, extra = channels - colours;
    const int64_t alpha = image_alpha_channel(picture);

    TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, channels);
    TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC,
                 colours == 3 ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK);
    if (extra == 0)
        return true;

    uint16_t *kinds = calloc((size_t)extra, sizeof *kinds);
    if (!kinds)
        return FAIL("no memory to describe %d channels", channels);
    if (alpha >= colours)
        kinds[alpha - colours] =
            picture->meta.premultiplied ? EXTRASAMPLE_ASSOCALPHA : EXTRASAMPLE_UNASSALPHA;
    TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, extra, kinds);
    free(kinds);
    return true;
}

static bool write_page(TIFF *tiff, const image *picture, int64_t n)
{
    const conv_tensor *view = &picture->view;
    const int64_t height = view->size[AXIS_H], pitch = view->stride[AXIS_H];
    const int64_t strip_rows = STRIP_BYTES / pitch + 1;

    TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, (uint32_t)height);
    TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, (uint32_t)view->size[AXIS_W]);
    TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, (int)(8 * conv_type_size(view->type)));
    TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT,
                 view->type == CONV_F32 ? SAMPLEFORMAT_IEEEFP : SAMPLEFORMAT_UINT);
    TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
    TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, (uint32_t)strip_rows);
    if (!describe_channels(tiff, picture) || !tiff_write_metadata(tiff, picture))
        return false;

    for (int64_t y = 0; y < height; y += strip_rows) {
        const int64_t rows = height - y < strip_rows ? height - y : strip_rows;
        if (!tiff_check(TIFFWriteEncodedStrip(tiff, (uint32_t)(y / strip_rows),
                                              view_row(view, n, 0, y),
                                              (tmsize_t)(rows * pitch)) >= 0))
            return false;
    }
    return tiff_check(TIFFWriteDirectory(tiff));
}

bool encode_tiff(const image *picture, FILE *file)
{
    const int64_t pages = picture->view.size[AXIS_N];
    const bool big = view_bytes(&picture->view) + (uint64_t)pages * DIRECTORY_BYTES > 4000000000U;
    struct stat status;

    if (fstat(fileno(file), &status) == 0 && !S_ISREG(status.st_mode))
        return FAIL("TIFF is not written in order, so it needs a file, not a pipe or a device");
    TIFF *tiff = tiff_open(file, big ? "w8" : "w");
    bool ok = tiff != NULL;

    for (int64_t n = 0; ok && n < pages; n++)
        ok = write_page(tiff, picture, n);
    if (tiff)
        TIFFClose(tiff);
    return ok;
}
