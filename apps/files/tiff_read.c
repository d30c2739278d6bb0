/* TIFF, through libtiff. Pages are a batch. */
#include "files/codecs.h"
#include "files/failure.h"
#include "files/parallel.h"
#include "files/parts.h"
#include "files/rows.h"
#include "files/tiff_metadata.h"
#include "files/tiff_page.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The file's bytes, or its descriptor if `data` is NULL. */
typedef struct tiff_source {
    const uint8_t *data;
    size_t size;
    int descriptor;
} tiff_source;

typedef struct tiff_reader {
    tiff_source source;
    FILE *file;
    TIFF *tiff;
} tiff_reader;

/* Call close_reader() even after a failure. */
static bool open_reader(tiff_source source, tiff_reader *in)
{
    *in = (tiff_reader){.source = source};
    in->file = source.data ? fmemopen((void *)(uintptr_t)source.data, source.size, "rb")
                           : input_open_stream(source.descriptor, (int64_t)source.size);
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

/* Signed and wide integers become f32, which may round them, so they are inverted before that. */
static bool is_inverted_as_stored(const tiff_page *page)
{
    return page->colours == COLOURS_INVERTED && sample_format_type(page->format) == CONV_F32;
}

/* What a stored value becomes if white is zero: its bitwise complement. */
static double inverted(sample_format format, double value)
{
    return (format.kind == 'i' ? 0 : ldexp(1, format.bits)) - 1 - value;
}

static bool is_colour(const tiff_page *page, int64_t channel)
{
    return channel < (page->inner_alpha ? page->inner_alpha : page->samples - page->has_alpha);
}

static void invert_row(const tiff_page *page, int64_t plane, uint8_t *row, size_t width)
{
    const size_t bytes = (size_t)page->format.bits / 8, samples = page->planar ? 1 : page->samples;

    for (size_t i = 0; i < width * samples * bytes; i++)
        if (is_colour(page, plane + (int64_t)(i / bytes % samples)))
            row[i] = (uint8_t)~row[i];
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
    int64_t rows_above, page_down; /* In blocks: those above the first to read, and the page's. */
    image *out;
    char *warning;        /* About the samples of all the pages. */
    int64_t first_warned; /* The part that gave it; -1 for an earlier page. */
} page_blocks;

/* A sparse block holds the nodata value, or 0 without one, as GDAL reads it. */
static void fill_sparse_row(const page_blocks *blocks, int64_t plane, size_t width, uint8_t *to)
{
    const tiff_page *page = &blocks->page;
    const conv_tensor *view = &blocks->out->view;
    const double stored = blocks->out->meta.has_nodata ? blocks->out->meta.nodata : 0;
    const double level =
        view->type == CONV_F32 ? stored : fmin(fmax(stored, 0), ldexp(1, page->format.bits) - 1);
    const int64_t channels = page->planar && !blocks->palette.divisor ? 1 : view->size[AXIS_C];

    for (int64_t c = 0; c < channels; c++) {
        double value = level;
        if (blocks->palette.divisor && c < 3)
            value = floor((double)blocks->palette.colours[c][(int)level] / blocks->palette.divisor);
        else if (blocks->palette.divisor)
            value = 0;
        else if (is_inverted_as_stored(page) && is_colour(page, plane + c))
            value = inverted(page->format, level);
        for (size_t x = 0; x < width; x++)
            sample_set(to + c * view->stride[AXIS_C] + x * view->stride[AXIS_W], view->type,
                       (float)value);
    }
}

static bool decode_blocks(TIFF *tiff, const page_blocks *blocks, int64_t first, int64_t end,
                          image *out)
{
    const tiff_page *page = &blocks->page;
    const bool tiled = TIFFIsTiled(tiff);

    if (page->photometric == PHOTOMETRIC_YCBCR)
        TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
    const tmsize_t pitch = tiled ? TIFFTileRowSize(tiff) : TIFFScanlineSize(tiff);
    const int64_t across = blocks->across, down = blocks->down;
    uint8_t *block = pitch > 0 ? calloc(page->block_height, (size_t)pitch) : NULL;
    bool ok = block || FAIL("no memory for %" PRIu32 " rows of a TIFF", page->block_height);

    for (int64_t i = first; ok && i < end; i++) {
        const int64_t left = i % across * page->block_width;
        const int64_t top = i / across % down * page->block_height;
        const int64_t rows =
            least(page->block_height, page->height - blocks->rows_above * page->block_height - top);
        const tmsize_t needed = (tmsize_t)(rows * pitch);
        const int64_t plane = i / across / down;
        const size_t width = (size_t)least(page->block_width, page->width - left);
        const uint32_t index =
            (uint32_t)((plane * blocks->page_down + blocks->rows_above) * across +
                       i % (across * down));
        const bool is_sparse = tiff_block_is_sparse(tiff, index);
        const tmsize_t got = is_sparse ? needed
                             : tiled   ? TIFFReadEncodedTile(tiff, index, block, -1)
                                       : TIFFReadEncodedStrip(tiff, index, block, needed);
        ok = tiff_check(got >= needed);
        for (int64_t y = 0; ok && y < rows; y++) {
            uint8_t *to = view_row(&out->view, blocks->n, plane, top + y);
            to += left * out->view.stride[AXIS_W];
            if (is_sparse) {
                fill_sparse_row(blocks, plane, width, to);
                continue;
            }
            if (is_inverted_as_stored(page))
                invert_row(page, plane, block + y * pitch, width);
            store_row(page, &blocks->palette, block + y * pitch, width, to, out);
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
        (first == 0 || (open_reader(blocks->in->source, &own) &&
                        tiff_check(TIFFSetSubDirectory(own.tiff, blocks->directory)))) &&
        decode_blocks(first == 0 ? blocks->in->tiff : own.tiff, blocks, first, end, &part);

    close_reader(&own);
    parallel_lock();
    if (*part.warning && first < blocks->first_warned) {
        memcpy(blocks->warning, part.warning, sizeof part.warning);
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

/* Fills page n of `out` with `count` rows. `top` is the first row of a strip or a tile. */
static bool read_page(const tiff_reader *in, bool is_imagej, int64_t top, int64_t count, int64_t n,
                      char *warning, image *out)
{
    page_blocks blocks = {.in = in,
                          .directory = TIFFCurrentDirOffset(in->tiff),
                          .n = n,
                          .out = out,
                          .warning = warning,
                          .first_warned = *warning ? -1 : INT64_MAX};
    const tiff_page *page = &blocks.page;
    uint16_t **colours = blocks.palette.colours;

    if (!tiff_describe_page(in->tiff, is_imagej, &blocks.page))
        return false;
    if (page->colours == COLOURS_RENDERED)
        return render_page(in->tiff, page, n, out);
    if (page->colours == COLOURS_PALETTE) {
        if (!TIFFGetField(in->tiff, TIFFTAG_COLORMAP, &colours[0], &colours[1], &colours[2]))
            return FAIL("the TIFF's palette is missing");
        blocks.palette.divisor = palette_divisor(colours, page->format.bits);
    }
    blocks.across = (page->width - 1) / page->block_width + 1;
    blocks.down = (count - 1) / page->block_height + 1;
    blocks.page_down = (page->height - 1) / page->block_height + 1;
    blocks.rows_above = top / page->block_height;
    return parallel_for(blocks.across * blocks.down * (page->planar ? page->samples : 1),
                        count * out->view.stride[AXIS_H], read_blocks, &blocks);
}

static void read_display_palette(TIFF *tiff, const tiff_page *page, image *out)
{
    uint16_t *colours[3], palette[3][256];

    if (page->photometric != PHOTOMETRIC_PALETTE || page->colours != COLOURS_AS_STORED)
        return;
    if (page->format.bits != 8 ||
        !TIFFGetField(tiff, TIFFTAG_COLORMAP, &colours[0], &colours[1], &colours[2])) {
        part_list_as_lost(out, metadata_part_info(PART_PALETTE)->name);
        return;
    }
    for (int c = 0; c < 3; c++)
        memcpy(palette[c], colours[c], sizeof *palette);
    part_set(out, PART_PALETTE, palette, sizeof palette);
}

static void read_metadata(const tiff_reader *in, const tiff_contents *contents, image *out)
{
    const tiff_page *first = &contents->first;

    out->has_alpha = first->has_alpha && first->colours != COLOURS_RENDERED;
    out->meta.bands = first->bands;
    out->meta.inner_alpha = first->inner_alpha;
    out->meta.premultiplied = first->premultiplied && (out->has_alpha || first->inner_alpha);
    out->meta.is_excerpt = contents->has_other_pages;
    tiff_read_metadata(in->tiff, in->file, in->source.size, out);
    read_display_palette(in->tiff, first, out);
    if (contents->has_mask)
        part_list_as_lost(out, "transparency mask");
    if (tiff_dropped_tag())
        image_warn(out, "its damaged tag '%s' was dropped", tiff_dropped_tag());
    if (first->colours == COLOURS_RENDERED && first->format.bits > 8)
        image_warn(out, "its colours of %d bits were converted to RGB of 8", first->format.bits);
}

/* The nodata value follows the samples. It has no meaning in RGB that was made of other colours. */
static void convert_colours(const tiff_page *page, image *out)
{
    metadata *meta = &out->meta;
    const double maxval = out->maxval;

    if (page->colours == COLOURS_INVERTED) {
        meta->nodata = inverted(page->format, meta->nodata);
        if (!is_inverted_as_stored(page))
            samples_invert(out);
    }
    samples_widen_to_8_bits(out);
    if (maxval != out->maxval)
        meta->nodata = round(meta->nodata * out->maxval / maxval);
    if (page->colours == COLOURS_INKS)
        samples_inks_to_rgb(out);
    if (page->colours == COLOURS_LAB)
        samples_lab_to_rgb(out, page->photometric == PHOTOMETRIC_ICCLAB);
    if (meta->has_nodata && page->colours > COLOURS_INVERTED && page->colours != COLOURS_RENDERED) {
        image_warn(out, "its nodata value was dropped, because its samples became RGB");
        meta->has_nodata = false;
    }
}

static bool read_header(const tiff_reader *in, const read_options *options, tiff_contents *contents,
                        image *out)
{
    /* The first page describes the axes of all. */
    if (options->page_number > 1 && tiff_description_kind(in->tiff) != PART_DESCRIPTION)
        tiff_read_description(in->tiff, out);
    if (!tiff_survey(in->tiff, in->source.size, options, contents))
        return false;
    read_metadata(in, contents, out);
    return true;
}

static bool read_pages(const tiff_reader *in, const read_options *options, image *out)
{
    TIFF *tiff = in->tiff;
    tiff_contents contents;
    const tiff_page *first = &contents.first;
    char warning[sizeof out->warning] = "";

    if (!read_header(in, options, &contents, out))
        return false;
    const bool rgb = first->colours == COLOURS_PALETTE || first->colours == COLOURS_RENDERED;
    const conv_type type = rgb ? CONV_U8 : sample_format_type(first->format);
    const int64_t size[4] = {contents.count, rgb ? 3 + out->has_alpha : first->samples,
                             first->height, first->width};
    if (!image_allocate(out, type, size, options->max_pixels))
        return false;
    for (int64_t n = 0; n < contents.count;) {
        if (tiff_is_page(tiff)) {
            tiff_compare_metadata(tiff, out);
            if (!read_page(in, contents.is_imagej, 0, first->height, n++, warning, out))
                return false;
        }
        if (n < contents.count && !tiff_check(TIFFReadDirectory(tiff)))
            return false;
    }

    image_warn(out, "%s", warning);
    if (type != CONV_F32 && !rgb)
        out->maxval = (1 << first->format.bits) - 1;
    convert_colours(first, out);
    return image_orient(out, first->orientation);
}

static bool decode_source(tiff_source source, const read_options *options, image *out)
{
    tiff_reader in;
    const bool ok = open_reader(source, &in) && read_pages(&in, options, out);

    close_reader(&in);
    return ok;
}

bool decode_tiff(const uint8_t *data, size_t size, const read_options *options, image *out)
{
    return decode_source((tiff_source){data, size, -1}, options, out);
}

bool decode_tiff_file(int descriptor, size_t size, const read_options *options, image *out)
{
    return decode_source((tiff_source){NULL, size, descriptor}, options, out);
}

typedef struct tiff_rows {
    tiff_reader in;
    tiff_contents contents;
    int64_t page; /* That of the current directory. */
} tiff_rows;

static bool go_to_next_page(TIFF *tiff)
{
    do {
        if (!tiff_check(TIFFReadDirectory(tiff)))
            return false;
    } while (!tiff_is_page(tiff));
    return true;
}

static bool decode_rows(row_reader *rows, int64_t count)
{
    tiff_rows *state = rows->state;

    tiff_forget_failure();
    for (; state->page < rows->chunk_page; state->page++)
        if (!go_to_next_page(state->in.tiff))
            return false;
    return read_page(&state->in, state->contents.is_imagej, rows->chunk_top, count, 0,
                     rows->chunk.warning, &rows->chunk);
}

static void release_rows(void *state)
{
    close_reader(&((tiff_rows *)state)->in);
}

/* Whether the page is large, and its samples need no pass after they are decoded. */
static bool suits_rows(const tiff_page *page)
{
    const double bytes = (double)page->height * page->width * page->samples *
                         (double)sample_bytes(sample_format_type(page->format));

    return bytes >= ROWS_MIN_PAGE_BYTES && page->colours == COLOURS_AS_STORED &&
           page->format.bits >= 8 && page->orientation == ORIENTATION_TOPLEFT;
}

/* Compares the pages' metadata, and comes back to the first. Their blocks must be equally high. */
static bool visit_pages(TIFF *tiff, const tiff_contents *contents, image *out)
{
    const tdir_t start = TIFFCurrentDirectory(tiff);
    tiff_page page;

    for (int64_t n = 0; n < contents->count; n++) {
        if ((n > 0 && !go_to_next_page(tiff)) ||
            !tiff_describe_page(tiff, contents->is_imagej, &page) ||
            page.block_height != contents->first.block_height)
            return false;
        tiff_compare_metadata(tiff, out);
    }
    return contents->count == 1 || tiff_check(TIFFSetDirectory(tiff, start));
}

bool rows_open_tiff(row_reader *in, const read_options *options)
{
    const tiff_source source = {NULL, (size_t)in->status.st_size, in->descriptor};
    tiff_rows *state = in->state = calloc(1, sizeof *state);
    image *out = &in->header;
    tiff_page page;

    if (!state || (uintmax_t)in->status.st_size > PTRDIFF_MAX)
        return false;
    in->release = release_rows;
    in->decode = decode_rows;
    /* The first directory tells most small files, which saves a survey of their pages. */
    if (!open_reader(source, &state->in) ||
        (!options->page_number &&
         !(tiff_describe_page(state->in.tiff, true, &page) && suits_rows(&page))) ||
        !read_header(&state->in, options, &state->contents, out))
        return false;
    page = state->contents.first;
    const int64_t size[4] = {state->contents.count, page.samples, page.height, page.width};
    if (!suits_rows(&page) || !visit_pages(state->in.tiff, &state->contents, out) ||
        !image_describe(out, sample_format_type(page.format), size, INT64_MAX))
        return false;
    if (out->view.type != CONV_F32)
        out->maxval = (1 << page.format.bits) - 1;
    in->block_rows = page.block_height;
    return true;
}
