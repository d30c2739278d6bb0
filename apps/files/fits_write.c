/* Writes FITS through cfitsio, as one image whose higher axes are the channels and the batch. */
#include "files/codecs.h"
#include "files/failure.h"
#include "files/fits_header.h"
#include "files/fits_library.h"
#include "files/output.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The source's further axes are kept if they hold as many planes. Returns the rank. */
static int choose_axes(const image *source, LONGLONG sizes[FITS_MAX_AXES])
{
    const int64_t *size = source->view.size;
    char keyword[] = "NAXIS3  ";
    double planes = 1;
    int rank = 2;

    sizes[0] = size[AXIS_W];
    sizes[1] = size[AXIS_H];
    for (const char *card;
         rank < FITS_MAX_AXES && (card = header_find(source->meta.parts[PART_FITS], keyword)) &&
         card_number(card) >= 1 && card_number(card) <= INT32_MAX;
         keyword[5]++) {
        sizes[rank] = (LONGLONG)card_number(card);
        planes *= (double)sizes[rank++];
    }
    if (planes == (double)(size[AXIS_N] * size[AXIS_C]))
        return rank;
    rank = 2;
    for (int axis = AXIS_C; axis >= AXIS_N; axis--)
        if (size[axis] > 1)
            sizes[rank++] = size[axis];
    return rank;
}

static void write_header(fitsfile *file, const image *source, int *status)
{
    const metadata *meta = &source->meta;
    const blob header = meta->parts[PART_FITS];
    const conv_type type = source->view.type;
    const type_traits *traits = traits_of(type);
    LONGLONG sizes[FITS_MAX_AXES];

    cfitsio.fits_create_imgll(file, traits->bitpix, choose_axes(source, sizes), sizes, status);
    if (!type_is_float(type) && meta->has_nodata && meta->nodata == floor(meta->nodata) &&
        meta->nodata >= traits->min && meta->nodata <= traits->max) {
        int blank = (int)meta->nodata + (type == CONV_U16 ? INT16_MIN : 0);
        cfitsio.fits_write_key(file, TINT, "BLANK", &blank, NULL, status);
    }
    for (size_t at = 0; at + CARD_BYTES <= header.size; at += CARD_BYTES) {
        char card[FLEN_CARD] = "";
        memcpy(card, (const char *)header.data + at, CARD_BYTES);
        if (!card_axis(card, "NAXIS"))
            cfitsio.fits_write_record(file, card, status);
    }
}

/* In floats, FITS marks a missing sample with NaN. */
static void write_samples(fitsfile *file, const image *source, double *row, int *status)
{
    const conv_tensor *view = &source->view;
    const int64_t channels = view->size[AXIS_C], height = view->size[AXIS_H];
    const int64_t width = view->size[AXIS_W], rows = view->size[AXIS_N] * channels * height;
    const bool marks_nodata = type_is_float(view->type) && source->meta.has_nodata;
    const double nodata = image_nodata(source);

    for (int64_t i = 0; i < rows && !*status; i++) {
        const char *from = view_row(view, i / height / channels, i / height % channels, i % height);
        for (int64_t x = 0; x < width; x++) {
            const double value = sample_get(from + x * view->stride[AXIS_W], view->type);
            row[x] = marks_nodata && value == nodata ? NAN : value;
        }
        cfitsio.fits_write_img(file, TDOUBLE, i * width + 1, width, row, status);
    }
}

bool encode_fits(const image *source, FILE *file)
{
    enum { GROWTH_BYTES = 1000 * 2880 };
    void *bytes = NULL;
    size_t capacity = 0;
    fitsfile *fits = NULL;
    LONGLONG start = 0, data = 0, end = 0;
    int status = 0;

    if (!cfitsio_lock())
        return false;
    double *row = calloc((size_t)source->view.size[AXIS_W], sizeof *row);
    if (!row)
        status = MEMORY_ALLOCATION;
    else if (cfitsio.fits_create_memfile(&fits, &bytes, &capacity, GROWTH_BYTES, realloc,
                                         &status) == 0) {
        write_header(fits, source, &status);
        write_samples(fits, source, row, &status);
        cfitsio.fits_get_hduaddrll(fits, &start, &data, &end, &status);
        cfitsio.fits_close_file(fits, &status);
    }
    const bool ok = cfitsio_check(status) && output_bytes(file, bytes, (size_t)end);
    cfitsio_unlock();
    free(row);
    free(bytes);
    return ok;
}
