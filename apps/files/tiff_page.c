/* Parses a TIFF's directories into page descriptions, and validates them. */
#include "files/tiff_page.h"

#include "files/failure.h"
#include "files/tiff_metadata.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* A tag that holds one SHORT, or `fallback` without it. */
static uint16_t short_tag(TIFF *tiff, uint32_t tag, uint16_t fallback)
{
    uint16_t value;
    return TIFFGetField(tiff, tag, &value) ? value : fallback;
}

static tiff_colours choose_colours(const tiff_page *page, bool is_imagej)
{
    const sample_format format = page->format;
    const bool is_whole_bytes = format.kind == 'u' && (format.bits == 8 || format.bits == 16);
    const bool is_intensity = is_imagej && is_whole_bytes && page->samples == 1;

    switch (page->photometric) {
    case PHOTOMETRIC_MINISWHITE:
        return format.kind == 'f' || is_intensity ? COLOURS_AS_STORED : COLOURS_INVERTED;
    case PHOTOMETRIC_MINISBLACK:
    case PHOTOMETRIC_RGB:
    case PHOTOMETRIC_CFA:
        return COLOURS_AS_STORED;
    case PHOTOMETRIC_PALETTE:
        return is_intensity ? COLOURS_AS_STORED : COLOURS_PALETTE;
    case PHOTOMETRIC_SEPARATED:
        return COLOURS_CMYK;
    case PHOTOMETRIC_CIELAB:
    case PHOTOMETRIC_ICCLAB:
        return is_whole_bytes && page->samples >= 3 ? COLOURS_LAB : COLOURS_RENDERED;
    case PHOTOMETRIC_YCBCR: /* libjpeg can give RGB. */
        return page->is_jpeg && !page->planar && page->samples == 3 && format.bits == 8
                   ? COLOURS_AS_STORED
                   : COLOURS_RENDERED;
    default:
        return COLOURS_RENDERED;
    }
}

static bool check_colours(TIFF *tiff, const tiff_page *page)
{
    const bool is_narrow = traits_of(sample_format_type(page->format))->kind == 'u';
    const int colours = page->samples - page->has_alpha;

    if (page->colours == COLOURS_PALETTE &&
        (!is_narrow || colours != 1 || (page->has_alpha && page->planar)))
        return FAIL("a TIFF palette with %d samples of %d bits is not supported", page->samples,
                    page->format.bits);
    if (page->colours == COLOURS_CMYK &&
        (!is_narrow || colours < 4 || short_tag(tiff, TIFFTAG_INKSET, INKSET_CMYK) != INKSET_CMYK))
        return FAIL("this TIFF's %d inks of %d bits are not CMYK as integers of up to 16 bits",
                    colours, page->format.bits);
    return true;
}

static void describe_bands(TIFF *tiff, tiff_page *page)
{
    const bool is_rgb =
        page->photometric == PHOTOMETRIC_RGB || page->photometric == PHOTOMETRIC_YCBCR;
    const bool is_grey = page->colours <= COLOURS_INVERTED && !(is_rgb && page->samples >= 3);
    uint16_t count = 0, *extras = NULL;

    page->bands = is_grey ? BANDS_GREY : BANDS_RGB;
    if (page->photometric == PHOTOMETRIC_MINISWHITE && page->colours == COLOURS_AS_STORED)
        page->bands = BANDS_WHITE_IS_ZERO;
    TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &count, &extras);
    for (int i = 0; i < count; i++) {
        const int channel = page->samples - count + i;
        if (channel <= 0 || extras[i] == EXTRASAMPLE_UNSPECIFIED)
            continue;
        page->has_alpha = i == count - 1;
        page->inner_alpha = page->has_alpha || page->colours > COLOURS_INVERTED ? 0 : channel;
        page->premultiplied = extras[i] == EXTRASAMPLE_ASSOCALPHA;
        break;
    }
}

static void describe_codec(TIFF *tiff, tiff_page *page)
{
    const uint16_t compression = short_tag(tiff, TIFFTAG_COMPRESSION, COMPRESSION_NONE);

    page->is_jpeg = compression == COMPRESSION_JPEG;
    page->is_swapped = TIFFIsByteSwapped(tiff);
    page->predictor = PREDICTOR_NONE;
    if (short_tag(tiff, TIFFTAG_FILLORDER, FILLORDER_MSB2LSB) != FILLORDER_MSB2LSB)
        return;
    if (compression == COMPRESSION_NONE) {
        page->codec = CODEC_NONE;
    } else if ((compression == COMPRESSION_ADOBE_DEFLATE || compression == COMPRESSION_DEFLATE) &&
               TIFFIsCODECConfigured(compression)) {
        page->codec = CODEC_DEFLATE;
        page->predictor = short_tag(tiff, TIFFTAG_PREDICTOR, PREDICTOR_NONE);
    }
}

bool tiff_describe_page(TIFF *tiff, bool is_imagej, tiff_page *page)
{
    const uint16_t kind = short_tag(tiff, TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT);

    *page = (tiff_page){.samples = short_tag(tiff, TIFFTAG_SAMPLESPERPIXEL, 1)};
    page->orientation = short_tag(tiff, TIFFTAG_ORIENTATION, ORIENTATION_TOPLEFT);
    page->planar = short_tag(tiff, TIFFTAG_PLANARCONFIG, 0) == PLANARCONFIG_SEPARATE;
    page->format.kind = "?uifu?"[kind <= SAMPLEFORMAT_VOID ? kind : 0];
    page->format.bits = short_tag(tiff, TIFFTAG_BITSPERSAMPLE, 1);
    page->photometric = short_tag(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
    describe_codec(tiff, page);
    page->is_tiled = TIFFIsTiled(tiff);
    page->colours = choose_colours(page, is_imagej);
    TIFFGetField(tiff, TIFFTAG_IMAGELENGTH, &page->height);
    TIFFGetField(tiff, TIFFTAG_IMAGEWIDTH, &page->width);
    describe_bands(tiff, page);
    if (page->is_tiled) {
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

bool tiff_pages_are_alike(const tiff_page *a, const tiff_page *b)
{
    return a->height == b->height && a->width == b->width && a->samples == b->samples &&
           a->format.kind == b->format.kind && a->format.bits == b->format.bits &&
           a->colours == b->colours && a->orientation == b->orientation &&
           a->has_alpha == b->has_alpha && a->premultiplied == b->premultiplied &&
           (a->colours != COLOURS_LAB || a->photometric == b->photometric);
}

bool tiff_block_is_sparse(TIFF *tiff, uint32_t block)
{
    int no_offset = 0, no_size = 0;

    return TIFFGetStrileOffsetWithErr(tiff, block, &no_offset) == 0 &&
           TIFFGetStrileByteCountWithErr(tiff, block, &no_size) == 0 && !no_offset && !no_size;
}

static bool check_blocks(TIFF *tiff, const tiff_page *page, size_t file_size, int64_t max_pixels)
{
    const uint32_t count = TIFFIsTiled(tiff) ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff);
    const int64_t block[4] = {1, page->samples, page->block_height, page->block_width};

    /* A tile may be larger than its image. A strip cannot be, so the image's limit covers it. */
    if (!image_check_size(block, !page->is_tiled                   ? INT64_MAX
                                 : max_pixels > DEFAULT_MAX_PIXELS ? max_pixels
                                                                   : DEFAULT_MAX_PIXELS))
        return false;
    for (uint32_t i = 0; i < count; i++) {
        const uint64_t start = TIFFGetStrileOffset(tiff, i), size = TIFFGetStrileByteCount(tiff, i);
        if (page->colours != COLOURS_RENDERED && tiff_block_is_sparse(tiff, i))
            continue;
        if (size == 0 || start > file_size || size > file_size - start)
            return FAIL("truncated: block %" PRIu32 " has %" PRIu64 " bytes from byte %" PRIu64
                        " of %zu",
                        i, size, start, file_size);
    }

    /* libjpeg would invent the rest of a truncated block, which can take seconds. */
    const uint64_t pixels = (uint64_t)page->block_height * page->block_width;
    const uint64_t held = TIFFGetStrileByteCount(tiff, 0);
    return !page->is_jpeg || held == 0 || pixels / JPEG_MAX_PIXELS_PER_BYTE <= held ||
           FAIL("truncated: %" PRIu64 " bytes of JPEG cannot hold a block of %" PRIu64 " pixels",
                held, pixels);
}

/*
 * ImageJ and tifffile may write a directory for a stack's first page alone. Such a file is refused.
 */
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
bool tiff_is_page(TIFF *tiff)
{
    uint32_t kind = 0;
    uint16_t nested = 0;
    uint64_t *offsets;

    TIFFGetField(tiff, TIFFTAG_SUBFILETYPE, &kind);
    TIFFGetField(tiff, TIFFTAG_SUBIFD, &nested, &offsets);
    return !(kind & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) ||
           (TIFFCurrentDirectory(tiff) == 0 && TIFFLastDirectory(tiff) && nested == 0);
}

static bool check_page_is_like_first(const tiff_page *page, const tiff_page *first, int64_t index)
{
    return tiff_pages_are_alike(page, first) ||
           FAIL("page %" PRId64 " (%" PRIu32 " x %" PRIu32 " x %d, %d bits) is not like page 0 "
                "(%" PRIu32 " x %" PRIu32
                " x %d, %d bits), so they are no batch; --page N reads one",
                index, page->height, page->width, page->samples, page->format.bits, first->height,
                first->width, first->samples, first->format.bits);
}

bool tiff_inspect(TIFF *tiff, size_t file_size, const read_options *options, tiff_contents *out)
{
    tiff_page page;
    tdir_t start = 0;
    int64_t total = 0;

    *out = (tiff_contents){.is_imagej = tiff_description_kind(tiff) == PART_IMAGEJ};
    do {
        uint32_t kind = 0;
        TIFFGetField(tiff, TIFFTAG_SUBFILETYPE, &kind);
        out->has_mask |= (kind & FILETYPE_MASK) != 0;
        if (!tiff_is_page(tiff) || (++total != options->page_number && options->page_number))
            continue;
        if (!tiff_describe_page(tiff, out->is_imagej, &page) ||
            !check_blocks(tiff, &page, file_size, options->max_pixels))
            return false;
        if (++out->count == 1) {
            out->first = page;
            start = TIFFCurrentDirectory(tiff);
        }
        if (!check_page_is_like_first(&page, &out->first, total - 1))
            return false;
    } while (TIFFReadDirectory(tiff));
    out->has_other_pages = total > out->count;
    return tiff_check(TIFFLastDirectory(tiff)) &&
           (total > 0 || FAIL("this TIFF's pages are only thumbnails; if it is a camera's raw "
                              "file, develop it first")) &&
           check_page_exists(options, total) && tiff_check(TIFFSetDirectory(tiff, start)) &&
           check_stack_is_whole(tiff, total);
}
