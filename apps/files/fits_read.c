/*
 * Reads FITS through cfitsio, with rows in the file's order. The planes of the first image are a
 * batch. --page counts the planes of all the images.
 */
#include "files/codecs.h"
#include "files/failure.h"
#include "files/fits_header.h"
#include "files/fits_library.h"
#include "files/isolate.h"
#include "files/parts.h"
#include "files/samples.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define DESCRIPTORS "/proc/self/fd/"

/* A header and data unit (HDU). */
typedef struct fits_unit {
    int number, bitpix, rank;
    LONGLONG sizes[FITS_MAX_AXES];
    int64_t planes;      /* 0 unless it is an image with pixels. */
    int64_t first_plane; /* The first to read. */
} fits_unit;

/* Makes the unit the current one. Returns cfitsio's status. */
static int describe_unit(fitsfile *file, size_t size, int number, fits_unit *unit)
{
    LONGLONG start = 0, data = 0, end = 0;
    int status = 0, kind = 0;

    *unit = (fits_unit){.number = number, .sizes = {1, 1}};
    if (cfitsio.fits_movabs_hdu(file, number, &kind, &status) || kind != IMAGE_HDU)
        return status;
    cfitsio.fits_get_img_paramll(file, FITS_MAX_AXES, &unit->bitpix, &unit->rank, unit->sizes,
                                 &status);
    cfitsio.fits_get_hduaddrll(file, &start, &data, &end, &status);
    if (status || unit->rank > FITS_MAX_AXES)
        return status ? status : BAD_NAXIS;
    unit->planes = unit->rank > 0 && unit->sizes[0] > 0 && unit->sizes[1] > 0;
    for (int axis = 2; axis < unit->rank; axis++)
        if (__builtin_mul_overflow(unit->planes, unit->sizes[axis], &unit->planes) ||
            unit->planes > INT32_MAX)
            return BAD_NAXES;
    return (uint64_t)end > size ? READ_ERROR : 0;
}

static bool find_image(fitsfile *file, size_t size, const read_options *options, fits_unit *unit)
{
    const int64_t wanted = options->page_number ? options->page_number - 1 : 0;
    int64_t passed = 0;

    for (int number = 1;; number++, passed += unit->planes) {
        const int status = describe_unit(file, size, number, unit);
        if (status == END_OF_FILE && number > 1)
            return passed > 0 ? check_page_exists(options, passed)
                              : FAIL("this FITS file holds no image");
        if (!cfitsio_check(status))
            return false;
        unit->first_plane = wanted - passed;
        if (unit->first_plane < unit->planes)
            return true;
    }
}

/*
 * The writer regenerates the cards on structure, scaling and checksums. DATAMIN and DATAMAX go
 * stale.
 */
static bool is_carried(const char *card)
{
    char text[FLEN_CARD] = "";

    memcpy(text, card, CARD_BYTES);
    const int kind = cfitsio.fits_get_keyclass(text);
    return kind > TYP_RANG_KEY && kind != TYP_CKSUM_KEY &&
           strncmp(text, "ZHECKSUM", KEYWORD_BYTES) != 0 &&
           strncmp(text, "ZDATASUM", KEYWORD_BYTES) != 0 && strspn(text, " ") < CARD_BYTES;
}

static bool has_legal_keyword(const char *card)
{
    size_t length = strspn(card, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-");

    length += strspn(card + length, " ");
    return length >= KEYWORD_BYTES;
}

/* For a plane that is read alone, CRPIX is shifted on the higher axes to keep its coordinates. */
static void write_card(FILE *to, const char *card, const fits_unit *unit, bool is_one_plane)
{
    const int axis = card_axis(card, "CRPIX");
    int64_t index = is_one_plane && axis > 2 && axis <= unit->rank ? unit->first_plane : 0;

    for (int before = 2; index > 0 && before < axis - 1; before++)
        index /= unit->sizes[before];
    if (index > 0 && isfinite(card_number(card)))
        card_write_number(to, card, card_number(card) - (double)(index % unit->sizes[axis - 1]));
    else if (is_carried(card))
        fwrite(card, 1, CARD_BYTES, to);
}

static char *header_of(fitsfile *file, int number, blob *header, image *out)
{
    char *cards = NULL;
    int status = 0, count = 0;

    cfitsio.fits_movabs_hdu(file, number, NULL, &status);
    cfitsio.fits_hdr2str(file, 0, NULL, 0, &cards, &count, &status);
    if (status || !cards)
        part_drop_damaged(out, PART_FITS);
    *header = (blob){cards, status || !cards ? 0 : strlen(cards) / CARD_BYTES * CARD_BYTES};
    return cards;
}

/* An extension inherits the cards of an empty primary HDU, which describe the observation. */
static void read_header(fitsfile *file, size_t size, const fits_unit *unit, image *out)
{
    enum { MAX_INHERITED_BYTES = 4000 * CARD_BYTES };
    blob own, shared = {0};
    fits_unit primary;
    part_stream stream = {0};
    char *texts[2] = {header_of(file, unit->number, &own, out), NULL};

    if (unit->number > 1 && describe_unit(file, size, 1, &primary) == 0 && primary.planes == 0)
        texts[1] = header_of(file, 1, &shared, out);
    if (shared.size > MAX_INHERITED_BYTES) {
        part_list_as_lost(out, "the primary header");
        shared.size = 0;
    }
    for (size_t at = 0; at < shared.size + own.size && part_stream_open(&stream, out);
         at += CARD_BYTES) {
        const char *card = at < shared.size ? texts[1] + at : texts[0] + (at - shared.size);
        if (!has_legal_keyword(card))
            image_warn(out, "a damaged card of its header was dropped");
        else if (at >= shared.size || card[KEYWORD_BYTES] != '=' || !header_find(own, card))
            write_card(stream.file, card, unit, out->meta.is_single_page);
    }
    /* The writer keeps the further axes, which the header's coordinates refer to. */
    for (int axis = 2; stream.file && axis < unit->rank; axis++)
        fprintf(stream.file, "NAXIS%d  = %-70lld", axis + 1,
                out->meta.is_single_page ? 1 : unit->sizes[axis]);
    part_stream_close(&stream, out, PART_FITS);
    for (int i = 0; i < 2; i++)
        cfitsio.fits_free_memory(texts[i], &(int){0});
}

/* NaN, or an integer's BLANK, marks an undefined sample. Floats are read as they are stored. */
static bool read_reals(fitsfile *file, const fits_unit *unit, LONGLONG first, image *out)
{
    enum { CHUNK = 4096 };
    const conv_type type = out->view.type;
    const size_t count = view_bytes(&out->view) / sample_bytes(type);
    double values[CHUNK], blank = NAN;
    char *to = out->view.data;
    int status = 0, has_blanks;
    const bool finds_blanks = unit->bitpix > 0 || cfitsio.fits_is_compressed_image(file, &status);
    bool has_warned = false;

    for (size_t done = 0; !status && done < count; done += CHUNK) {
        const size_t length = count - done < CHUNK ? count - done : CHUNK;
        cfitsio.fits_read_img(file, TDOUBLE, first + (LONGLONG)done, (LONGLONG)length,
                              finds_blanks ? &blank : NULL, values, &has_blanks, &status);
        for (size_t i = 0; !status && i < length; i++) {
            const double value = values[i];
            const double rounded = type == CONV_F64 ? value : (float)value;
            sample_set(to + (done + i) * sample_bytes(type), type, rounded);
            const bool is_integer = unit->bitpix > 0 && rounded != value && value == floor(value);
            out->meta.has_nodata |= isnan(value) != 0;
            if (!has_warned && (is_integer || (isinf(rounded) && !isinf(value)))) {
                samples_warn_of_rounding(out, value);
                has_warned = true;
            }
        }
    }
    out->meta.nodata = NAN;
    return cfitsio_check(status);
}

static bool read_integers(fitsfile *file, LONGLONG first, image *out)
{
    static const int DATATYPES[CONV_F64 + 1] = {
        [CONV_U8] = TBYTE, [CONV_U16] = TUSHORT, [CONV_I16] = TSHORT};
    const conv_type type = out->view.type;
    const size_t count = view_bytes(&out->view) / sample_bytes(type);
    double blank = 0, zero = 0;
    int status = 0, has_blanks;

    out->meta.has_nodata = !cfitsio.fits_read_key(file, TDOUBLE, "BLANK", &blank, NULL, &(int){0});
    cfitsio.fits_read_key(file, TDOUBLE, "BZERO", &zero, NULL, &(int){0});
    out->meta.nodata = blank + zero;
    cfitsio.fits_read_img(file, DATATYPES[type], first, (LONGLONG)count, NULL, out->view.data,
                          &has_blanks, &status);
    return cfitsio_check(status);
}

/* `scaled` is the BITPIX that holds the values once BSCALE and BZERO are applied to `stored`. */
static conv_type type_of(int scaled, int stored)
{
    static const conv_type KEPT[] = {CONV_U8, CONV_U16, CONV_I16, CONV_F64};

    for (size_t i = 0; i < sizeof KEPT / sizeof *KEPT; i++)
        if (scaled == traits_of(KEPT[i])->bitpix &&
            stored == (scaled == USHORT_IMG ? SHORT_IMG : scaled))
            return KEPT[i];
    return CONV_F32;
}

static bool read_image(fitsfile *file, size_t size, const read_options *options, image *out)
{
    fits_unit unit, next;
    int status = 0, bitpix = 0;

    if (!find_image(file, size, options, &unit))
        return false;
    cfitsio.fits_get_img_equivtype(file, &bitpix, &status);
    const conv_type type = type_of(bitpix, unit.bitpix);
    const int64_t planes = options->page_number ? 1 : unit.planes;
    const bool is_colour = options->layout == AXES_CHW;
    const int64_t shape[4] = {is_colour ? 1 : planes, is_colour ? planes : 1, unit.sizes[1],
                              unit.sizes[0]};
    out->axes = is_colour ? AXES_CHW : planes > 1 ? AXES_NHW : AXES_HW;
    out->meta.is_single_page = planes < unit.planes;
    if (!cfitsio_check(status) || !image_allocate(out, type, shape, options->max_pixels))
        return false;
    LONGLONG before;
    if (__builtin_mul_overflow(unit.first_plane, shape[AXIS_H] * shape[AXIS_W], &before))
        return cfitsio_check(BAD_NAXES);
    if (!(type_is_float(type) ? read_reals(file, &unit, before + 1, out)
                              : read_integers(file, before + 1, out)))
        return false;
    read_header(file, size, &unit, out);
    for (int number = unit.number + 1;
         !options->page_number && describe_unit(file, size, number, &next) == 0; number++) {
        if (next.planes > 0)
            image_warn(out, "only its first image was read; --page N reads a plane of another");
        else
            part_list_as_lost(out, "FITS tables");
    }
    return true;
}

/* cfitsio reads from memory or opens a path, so an open file is given as its path in /proc. */
static bool read_file(const input *source, const read_options *options, image *out)
{
    char path[sizeof DESCRIPTORS + 16];
    void *bytes = source->data;
    size_t length = source->size;
    fitsfile *file = NULL;
    int status = 0;

    snprintf(path, sizeof path, DESCRIPTORS "%d", source->descriptor);
    if (bytes)
        cfitsio.fits_open_memfile(&file, "input", READONLY, &bytes, &length, 0, NULL, &status);
    else
        cfitsio.fits_open_diskfile(&file, path, READONLY, &status);
    const bool ok = cfitsio_check(status) && read_image(file, source->size, options, out);
    if (status == 0)
        cfitsio.fits_close_file(file, &status);
    return ok;
}

/* Whether any block begins an extension that is not a plain image. Compressed images are tables. */
static bool may_hold_tables(const input *file)
{
    enum { BLOCK_BYTES = 2880 };
    static const char image_extension[] = "XTENSION= 'IMAGE ";
    char blocks[16 * BLOCK_BYTES];

    for (size_t start = BLOCK_BYTES; start < file->size; start += sizeof blocks) {
        const size_t size = file->size - start < sizeof blocks ? file->size - start : sizeof blocks;
        if (!input_read_at(file, blocks, size, start))
            return true;
        for (size_t at = 0; at + CARD_BYTES <= size; at += BLOCK_BYTES)
            if (strncasecmp(blocks + at, image_extension, KEYWORD_BYTES) == 0 &&
                memcmp(blocks + at, image_extension, sizeof image_extension - 1) != 0)
                return true;
    }
    return false;
}

/* cfitsio does not validate a compressed image: a tile size of 0, for example, crashes it. */
static bool decode_input(const input *file, const read_options *options, image *out)
{
    if (!cfitsio_lock())
        return false;
    const bool ok = may_hold_tables(file) ? decode_in_child(read_file, file, options, out)
                                          : read_file(file, options, out);
    cfitsio_unlock();
    return ok;
}

bool decode_fits(const uint8_t *data, size_t size, const read_options *options, image *out)
{
    const input file = input_from_memory(data, size);
    return decode_input(&file, options, out);
}

bool decode_fits_file(const input *file, const read_options *options, image *out)
{
    if (file->data || access(DESCRIPTORS, X_OK) == 0)
        return decode_input(file, options, out);
    input loaded = *file;
    const bool ok = input_load(&loaded) && decode_input(&loaded, options, out);
    free(loaded.data);
    return ok;
}
