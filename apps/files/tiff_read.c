/* TIFF, through libtiff. Pages are a batch. */
#include "files/codecs.h"
#include "files/failure.h"
#include "files/parallel.h"
#include "files/tiff_metadata.h"
#include "files/tiff_page.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct tiff_reader {
    const uint8_t *data;
    size_t size;
    FILE *file;
    TIFF *tiff;
} tiff_reader;

/* Call close_reader() even after a failure. */
static bool open_reader(const uint8_t *data, size_t size, tiff_reader *in)
{
    *in = (tiff_reader){data, size, fmemopen((void *)(uintptr_t)data, size, "rb"), NULL};
    if (!in->file)
        return FAIL("%s", strerror(errno));
    in->tiff = tiff_open(in->file, "r");
    return in->tiff != NULL;
}

static void close_reader(const tiff_reader *in)
{
    if (in->tiff)
        TIFFClose(in->tiff);
    if (in->file)
        fclose(in->file);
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
typedef struct page_blocks {
    const tiff_reader *in;
    uint64_t directory;
    tiff_page page;
    tiff_palette palette;
    int64_t n, across, down;
    image *out;
    int64_t first_warned; /* The part whose warning `out` has; -1 for an earlier page. */
} page_blocks;

static bool decode_blocks(TIFF *tiff, const page_blocks *blocks, int64_t first, int64_t end,
                          image *out)
{
    const tiff_page *page = &blocks->page;
    const bool tiled = TIFFIsTiled(tiff);
    const tmsize_t pitch = tiled ? TIFFTileRowSize(tiff) : TIFFScanlineSize(tiff);
    const int64_t across = blocks->across, down = blocks->down;
    uint8_t *block = pitch > 0 ? calloc(page->block_height, (size_t)pitch) : NULL;
    bool ok = block || FAIL("no memory for %" PRIu32 " rows of a TIFF", page->block_height);

    for (int64_t i = first; ok && i < end; i++) {
        const int64_t left = i % across * page->block_width;
        const int64_t top = i / across % down * page->block_height;
        const int64_t rows = least(page->block_height, page->height - top);
        const tmsize_t needed = (tmsize_t)(rows * pitch);
        const tmsize_t got = tiled ? TIFFReadEncodedTile(tiff, (uint32_t)i, block, -1)
                                   : TIFFReadEncodedStrip(tiff, (uint32_t)i, block, needed);
        ok = tiff_check(got >= needed);
        for (int64_t y = 0; ok && y < rows; y++) {
            uint8_t *row = view_row(&out->view, blocks->n, i / across / down, top + y);
            store_row(page, &blocks->palette, block + y * pitch,
                      (size_t)least(page->block_width, page->width - left),
                      row + left * out->view.stride[AXIS_W], out);
        }
    }
    free(block);
    return ok;
}

/* A TIFF handle serves one thread, so each part but the first opens the bytes again. */
static bool read_blocks(void *argument, int64_t first, int64_t end)
{
    page_blocks *blocks = argument;
    image part = {.view = blocks->out->view};
    tiff_reader own = {0};
    const bool ok =
        (first == 0 || (open_reader(blocks->in->data, blocks->in->size, &own) &&
                        tiff_check(TIFFSetSubDirectory(own.tiff, blocks->directory)))) &&
        decode_blocks(first == 0 ? blocks->in->tiff : own.tiff, blocks, first, end, &part);

    close_reader(&own);
    parallel_lock();
    if (*part.warning && first < blocks->first_warned) {
        memcpy(blocks->out->warning, part.warning, sizeof part.warning);
        blocks->first_warned = first;
    }
    parallel_unlock();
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

static bool read_page(const tiff_reader *in, int64_t n, image *out)
{
    page_blocks blocks = {.in = in,
                          .directory = TIFFCurrentDirOffset(in->tiff),
                          .n = n,
                          .out = out,
                          .first_warned = *out->warning ? -1 : INT64_MAX};
    const tiff_page *page = &blocks.page;
    uint16_t **colours = blocks.palette.colours;

    if (!tiff_describe_page(in->tiff, &blocks.page))
        return false;
    if (page->colours == COLOURS_RENDERED)
        return render_page(in->tiff, page, n, out);
    if (page->colours == COLOURS_PALETTE) {
        if (!TIFFGetField(in->tiff, TIFFTAG_COLORMAP, &colours[0], &colours[1], &colours[2]))
            return FAIL("the TIFF's palette is missing");
        blocks.palette.divisor = palette_divisor(colours, page->format.bits);
    }
    blocks.across = (page->width - 1) / page->block_width + 1;
    blocks.down = (page->height - 1) / page->block_height + 1;
    return parallel_for(blocks.across * blocks.down * (page->planar ? page->samples : 1),
                        page->height * out->view.stride[AXIS_H], read_blocks, &blocks);
}

static bool read_pages(const tiff_reader *in, const read_options *options, image *out)
{
    TIFF *tiff = in->tiff;
    tiff_page first = {0};
    int64_t count;

    if (!tiff_survey(tiff, in->size, options->max_pixels, &first, &count))
        return false;
    const bool rgb = first.colours == COLOURS_PALETTE || first.colours == COLOURS_RENDERED;
    const conv_type type = rgb ? CONV_U8 : sample_format_type(first.format);
    out->has_alpha = first.has_alpha && first.colours != COLOURS_RENDERED;
    out->meta.bands = first.bands;
    out->meta.inner_alpha = first.inner_alpha;
    out->meta.premultiplied = first.premultiplied && (out->has_alpha || first.inner_alpha);
    tiff_read_metadata(tiff, out);
    const int64_t size[4] = {count, rgb ? 3 + out->has_alpha : first.samples, first.height,
                             first.width};
    if (!image_allocate(out, type, size, options->max_pixels))
        return false;
    for (int64_t n = 0; n < count;) {
        if (tiff_is_page(tiff) && !read_page(in, n++, out))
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
    tiff_reader in;
    const bool ok = open_reader(data, size, &in) && read_pages(&in, options, out);

    close_reader(&in);
    return ok;
}
