/* TIFF, through libtiff. Pages are a batch; thumbnails and masks are passed over. */
#include "files/codecs.h"
#include "files/failure.h"
#include "files/samples.h"
#include "files/tiff_stream.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef enum tiff_colours {
    COLOURS_AS_STORED,
    COLOURS_INVERTED,
    COLOURS_PALETTE,
    COLOURS_INKS,
    COLOURS_RENDERED /* YCbCr and Lab, which libtiff turns into 8-bit RGB. */
} tiff_colours;

typedef struct tiff_page {
    uint32_t height, width;
    uint32_t block_height, block_width; /* Of a strip or a tile. */
    uint16_t samples, orientation;
    sample_format format;
    tiff_colours colours;
    bool planar, has_alpha;
} tiff_page;

/* A tag that holds one SHORT, or `fallback` without it. */
static uint16_t short_tag(TIFF *tiff, uint32_t tag, uint16_t fallback)
{
    uint16_t value;
    return TIFFGetField(tiff, tag, &value) ? value : fallback;
}

static tiff_colours choose_colours(TIFF *tiff, const tiff_page *page)
{
    switch (short_tag(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK)) {
    case PHOTOMETRIC_MINISWHITE:
        return sample_format_type(page->format) == CONV_F32 ? COLOURS_AS_STORED : COLOURS_INVERTED;
    case PHOTOMETRIC_MINISBLACK:
    case PHOTOMETRIC_RGB:
    case PHOTOMETRIC_CFA:
        return COLOURS_AS_STORED;
    case PHOTOMETRIC_PALETTE:
        return COLOURS_PALETTE;
    case PHOTOMETRIC_SEPARATED:
        return COLOURS_INKS;
    default:
        return COLOURS_RENDERED;
    }
}

static bool check_colours(TIFF *tiff, const tiff_page *page)
{
    const bool is_narrow = sample_format_type(page->format) != CONV_F32;
    const int colours = page->samples - page->has_alpha;

    if (page->colours == COLOURS_PALETTE &&
        (!is_narrow || colours != 1 || (page->has_alpha && page->planar)))
        return FAIL("a TIFF palette with %d samples of %d bits is not supported", page->samples,
                    page->format.bits);
    if (page->colours == COLOURS_INKS &&
        (!is_narrow || colours < 4 || short_tag(tiff, TIFFTAG_INKSET, INKSET_CMYK) != INKSET_CMYK))
        return FAIL("this TIFF's %d inks of %d bits are not CMYK as integers of up to 16 bits",
                    colours, page->format.bits);
    return true;
}

static bool describe_page(TIFF *tiff, tiff_page *page)
{
    const uint16_t kind = short_tag(tiff, TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT);
    uint16_t extra_count = 0, *extras = NULL;

    *page = (tiff_page){.samples = short_tag(tiff, TIFFTAG_SAMPLESPERPIXEL, 1)};
    page->orientation = short_tag(tiff, TIFFTAG_ORIENTATION, ORIENTATION_TOPLEFT);
    page->planar = short_tag(tiff, TIFFTAG_PLANARCONFIG, 0) == PLANARCONFIG_SEPARATE;
    page->format.kind = "?uifu?"[kind <= SAMPLEFORMAT_VOID ? kind : 0];
    page->format.bits = short_tag(tiff, TIFFTAG_BITSPERSAMPLE, 1);
    page->colours = choose_colours(tiff, page);
    TIFFGetField(tiff, TIFFTAG_IMAGELENGTH, &page->height);
    TIFFGetField(tiff, TIFFTAG_IMAGEWIDTH, &page->width);
    TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &extra_count, &extras);
    page->has_alpha = extra_count == 1 && page->samples > 1 && extras[0] != EXTRASAMPLE_UNSPECIFIED;
    if (TIFFIsTiled(tiff)) {
        TIFFGetField(tiff, TIFFTAG_TILELENGTH, &page->block_height);
        TIFFGetField(tiff, TIFFTAG_TILEWIDTH, &page->block_width);
    } else {
        TIFFGetFieldDefaulted(tiff, TIFFTAG_ROWSPERSTRIP, &page->block_height);
        page->block_height = page->block_height < page->height ? page->block_height : page->height;
        page->block_width = page->width;
    }

    uint32_t depth = 1;
    if (TIFFGetField(tiff, TIFFTAG_IMAGEDEPTH, &depth) && depth > 1)
        return FAIL("a TIFF volume of depth %" PRIu32 " is not supported; save it as pages", depth);
    if (!sample_format_is_known(page->format))
        return FAIL("TIFF samples of format %d and %d bits are not supported", kind,
                    page->format.bits);
    return check_colours(tiff, page);
}

static bool same_kind(const tiff_page *a, const tiff_page *b)
{
    return a->height == b->height && a->width == b->width && a->samples == b->samples &&
           a->format.kind == b->format.kind && a->format.bits == b->format.bits &&
           a->colours == b->colours && a->orientation == b->orientation &&
           a->has_alpha == b->has_alpha;
}

static bool check_blocks(TIFF *tiff, const tiff_page *page, size_t file_size, int64_t max_pixels)
{
    const uint32_t count = TIFFIsTiled(tiff) ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff);
    const int64_t block[4] = {1, page->samples, page->block_height, page->block_width};

    /* A small picture may well have a larger tile. */
    if (!image_check_size(block, max_pixels > DEFAULT_MAX_PIXELS ? max_pixels : DEFAULT_MAX_PIXELS))
        return false;
    for (uint32_t i = 0; i < count; i++) {
        const uint64_t start = TIFFGetStrileOffset(tiff, i), size = TIFFGetStrileByteCount(tiff, i);
        if (size == 0 || start > file_size || size > file_size - start)
            return FAIL("truncated: block %" PRIu32 " has %" PRIu64 " bytes from byte %" PRIu64
                        " of %zu",
                        i, size, start, file_size);
    }

    /* libtiff lets libjpeg make up the rest of a block, which can take seconds. */
    const uint64_t pixels = (uint64_t)page->block_height * page->block_width;
    const uint64_t held = TIFFGetStrileByteCount(tiff, 0);
    return short_tag(tiff, TIFFTAG_COMPRESSION, 0) != COMPRESSION_JPEG ||
           pixels / JPEG_MAX_PIXELS_PER_BYTE <= held ||
           FAIL("truncated: %" PRIu64 " bytes of JPEG cannot hold a block of %" PRIu64 " pixels",
                held, pixels);
}

/* ImageJ and tifffile may describe only a stack's first page, which must not pass for all of it. */
static bool check_stack_is_whole(TIFF *tiff, int64_t pages)
{
    const char *description = "";

    TIFFGetField(tiff, TIFFTAG_IMAGEDESCRIPTION, &description);
    const char *images = strstr(description, "\nimages=");
    const bool is_imagej_stack =
        strncmp(description, "ImageJ=", 7) == 0 && images && strtoll(images + 8, NULL, 10) > 1;
    const bool is_tifffile_stack =
        *description == '{' && strstr(description, "\"truncated\": true");
    return pages > 1 || !(is_imagej_stack || is_tifffile_stack) ||
           FAIL("this stack has a TIFF page for its first image alone; export it as BigTIFF, with "
                "a page for each");
}

/* A thumbnail counts if it is all that the file holds. */
static bool is_page(TIFF *tiff)
{
    uint32_t kind = 0;
    uint16_t nested = 0;
    uint64_t *offsets;

    TIFFGetField(tiff, TIFFTAG_SUBFILETYPE, &kind);
    TIFFGetField(tiff, TIFFTAG_SUBIFD, &nested, &offsets);
    return !(kind & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) ||
           (TIFFCurrentDirectory(tiff) == 0 && TIFFLastDirectory(tiff) && nested == 0);
}

/* Counts and checks the pages, before any memory is spent on them. Stops at the first again. */
static bool survey(TIFF *tiff, size_t file_size, int64_t max_pixels, tiff_page *first,
                   int64_t *count)
{
    tiff_page page;
    tdir_t start = 0;

    *count = 0;
    do {
        if (!is_page(tiff))
            continue;
        if (!describe_page(tiff, &page) || !check_blocks(tiff, &page, file_size, max_pixels))
            return false;
        if (++*count == 1) {
            *first = page;
            start = TIFFCurrentDirectory(tiff);
        }
        if (!same_kind(&page, first))
            return FAIL("page %" PRId64 " (%" PRIu32 " x %" PRIu32
                        " x %d, %d bits) is not like the "
                        "first (%" PRIu32 " x %" PRIu32 " x %d, %d bits), so they are no batch",
                        *count, page.height, page.width, page.samples, page.format.bits,
                        first->height, first->width, first->samples, first->format.bits);
    } while (TIFFReadDirectory(tiff));
    return tiff_check(TIFFLastDirectory(tiff)) &&
           (*count > 0 || FAIL("this TIFF's pages are only thumbnails; if it is a camera's raw "
                               "file, develop it first")) &&
           tiff_check(TIFFSetDirectory(tiff, start));
}

/* A palette has 16 bits a colour, which some writers fill with 8-bit values. */
static int palette_divisor(uint16_t *const colours[3], int bits)
{
    for (int i = 0; i < 1 << bits; i++)
        if ((colours[0][i] | colours[1][i] | colours[2][i]) > UINT8_MAX)
            return 256;
    return 1;
}

typedef struct tiff_palette {
    uint16_t *colours[3];
    int divisor;
} tiff_palette;

static unsigned integer_at(const uint8_t *row, size_t index, int bits)
{
    return bits == 16 ? ((const uint16_t *)row)[index] : samples_unpack(row, index, bits);
}

static void store_row(const tiff_page *page, const tiff_palette *palette, const uint8_t *from,
                      size_t width, uint8_t *to, image *out)
{
    if (!palette->divisor) {
        const size_t step = (size_t)out->view.stride[page->planar ? AXIS_W : AXIS_C];
        samples_convert(from, page->format, page->planar ? width : width * page->samples, to, step,
                        out);
        return;
    }
    const int bits = page->format.bits;
    for (size_t x = 0; x < width; x++) {
        const unsigned index = integer_at(from, x * page->samples, bits);
        for (int c = 0; c < 3; c++)
            *to++ = (uint8_t)(palette->colours[c][index] / palette->divisor);
        if (page->has_alpha)
            *to++ = (uint8_t)(integer_at(from, 2 * x + 1, bits) * 255 / ((1U << bits) - 1));
    }
}

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* Strips and tiles are numbered alike: along a row, down the page, then by plane. */
static bool read_blocks(TIFF *tiff, const tiff_page *page, const tiff_palette *palette, int64_t n,
                        image *out)
{
    const bool tiled = TIFFIsTiled(tiff);
    const tmsize_t pitch = tiled ? TIFFTileRowSize(tiff) : TIFFScanlineSize(tiff);
    const int64_t across = (page->width - 1) / page->block_width + 1;
    const int64_t down = (page->height - 1) / page->block_height + 1;
    const int64_t count = across * down * (page->planar ? page->samples : 1);
    uint8_t *block = pitch > 0 ? calloc(page->block_height, (size_t)pitch) : NULL;
    bool ok = block || FAIL("no memory for %" PRIu32 " rows of a TIFF", page->block_height);

    for (int64_t i = 0; ok && i < count; i++) {
        const int64_t left = i % across * page->block_width;
        const int64_t top = i / across % down * page->block_height;
        const int64_t rows = least(page->block_height, page->height - top);
        const tmsize_t needed = (tmsize_t)(rows * pitch);
        const tmsize_t got = tiled ? TIFFReadEncodedTile(tiff, (uint32_t)i, block, -1)
                                   : TIFFReadEncodedStrip(tiff, (uint32_t)i, block, needed);
        ok = tiff_check(got >= needed);
        for (int64_t y = 0; ok && y < rows; y++) {
            uint8_t *row = view_row(&out->view, n, i / across / down, top + y);
            store_row(page, palette, block + y * pitch,
                      (size_t)least(page->block_width, page->width - left),
                      row + left * out->view.stride[AXIS_W], out);
        }
    }
    free(block);
    return ok;
}

static bool render_page(TIFF *tiff, const tiff_page *page, int64_t n, image *out)
{
    const size_t count = (size_t)page->height * page->width;
    uint32_t *pixels = calloc(count, sizeof *pixels);
    uint8_t *to = view_row(&out->view, n, 0, 0);

    if (!pixels)
        return FAIL("no memory for %zu pixels", count);
    /* Asking for the file's own orientation leaves the rows as they are stored. */
    const bool ok = tiff_check(
        TIFFReadRGBAImageOriented(tiff, page->width, page->height, pixels, page->orientation, 1));
    for (size_t i = 0; ok && i < count; i++) {
        *to++ = (uint8_t)TIFFGetR(pixels[i]);
        *to++ = (uint8_t)TIFFGetG(pixels[i]);
        *to++ = (uint8_t)TIFFGetB(pixels[i]);
    }
    free(pixels);
    return ok;
}

static bool read_page(TIFF *tiff, int64_t n, image *out)
{
    tiff_palette palette = {0};
    uint16_t **colours = palette.colours;
    tiff_page page;

    if (!describe_page(tiff, &page))
        return false;
    if (page.colours == COLOURS_RENDERED)
        return render_page(tiff, &page, n, out);
    if (page.colours == COLOURS_PALETTE) {
        if (!TIFFGetField(tiff, TIFFTAG_COLORMAP, &colours[0], &colours[1], &colours[2]))
            return FAIL("the TIFF's palette is missing");
        palette.divisor = palette_divisor(colours, page.format.bits);
    }
    return read_blocks(tiff, &page, &palette, n, out);
}

static bool read_pages(TIFF *tiff, size_t file_size, const read_options *options, image *out)
{
    tiff_page first = {0};
    int64_t count;

    if (!survey(tiff, file_size, options->max_pixels, &first, &count) ||
        !check_stack_is_whole(tiff, count))
        return false;
    const bool rgb = first.colours == COLOURS_PALETTE || first.colours == COLOURS_RENDERED;
    const conv_type type = rgb ? CONV_U8 : sample_format_type(first.format);
    out->has_alpha = first.has_alpha && first.colours != COLOURS_RENDERED;
    const int64_t size[4] = {count, rgb ? 3 + out->has_alpha : first.samples, first.height,
                             first.width};
    if (!image_allocate(out, type, size, options->max_pixels))
        return false;
    for (int64_t n = 0; n < count;) {
        if (is_page(tiff) && !read_page(tiff, n++, out))
            return false;
        if (n < count && !tiff_check(TIFFReadDirectory(tiff)))
            return false;
    }

    if (type != CONV_F32 && !rgb)
        out->maxval = (1 << first.format.bits) - 1;
    if (first.colours == COLOURS_INVERTED)
        samples_invert(out);
    samples_widen_to_8_bits(out);
    if (first.colours == COLOURS_INKS)
        samples_inks_to_rgb(out);
    return image_orient(out, first.orientation);
}

bool decode_tiff(const uint8_t *data, size_t size, const read_options *options, image *out)
{
    FILE *file = fmemopen((void *)(uintptr_t)data, size, "rb");
    if (!file)
        return FAIL("%s", strerror(errno));

    TIFF *tiff = tiff_open(file, "r");
    const bool ok = tiff && read_pages(tiff, size, options, out);
    if (tiff)
        TIFFClose(tiff);
    fclose(file);
    return ok;
}
