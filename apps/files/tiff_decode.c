/*
 * A TIFF's samples are decoded in one of three ways. Tiles and compressed strips are decoded as
 * whole blocks, in parallel. Uncompressed strips and very large ones are read row by row. Colour
 * spaces that only libtiff understands go through its RGBA interface.
 */
#include "files/tiff_decode.h"

#include "files/failure.h"
#include "files/parallel.h"
#include "files/tiff_predictor.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Uncompressed rows that need conversion pass through a buffer that stays in the L2 cache. */
enum { ROW_BUFFER_BYTES = 1 << 17 };

/* Each scanner has a table of all the strips, so their memory grows with the square of this. */
enum { MAX_SCANNERS = 1024 };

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

/* Wide integers become f32, which may round them, so all but narrow unsigned ones are inverted
 * first. */
static bool is_inverted_as_stored(const tiff_page *page)
{
    return page->colours == COLOURS_INVERTED &&
           traits_of(sample_format_type(page->format))->kind != 'u';
}

/* The value that a white-is-zero sample becomes: its bitwise complement. */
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
        const size_t stride_bytes = (size_t)out->view.stride[page->planar ? AXIS_W : AXIS_C];
        samples_convert(from, page->format, page->planar ? width : width * page->samples, to,
                        stride_bytes, out);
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

static int64_t min_i64(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* One call of tiff_decode_rows(). */
typedef struct row_request {
    tiff_decoder *decoder;
    uint64_t directory;
    tiff_page page;
    tiff_palette palette;
    int64_t top;
    conv_tensor rows;
    int64_t blocks_across, blocks_down; /* Of the requested rows. */
    char warning[sizeof((image *)0)->warning];
    int64_t first_warned; /* The first block of the task that gave the warning. */
} row_request;

static int plane_count(const tiff_page *page)
{
    return page->planar ? page->samples : 1;
}

/* Strips and tiles are numbered alike: along a row, down the page, then by plane. */
static uint32_t block_index(const row_request *request, int64_t plane, int64_t row, int64_t column)
{
    const tiff_page *page = &request->page;
    const int64_t page_down = (page->height - 1) / page->block_height + 1;

    return (uint32_t)((plane * page_down + row / page->block_height) * request->blocks_across +
                      column / page->block_width);
}

/* The largest stored sample of a page that becomes integers; 0 for one that becomes floats. */
static int32_t stored_maxval(const tiff_page *page)
{
    const type_traits *traits = traits_of(sample_format_type(page->format));
    return traits->kind == 'u' ? (1 << page->format.bits) - 1 : traits->max;
}

/* A sparse block holds the nodata value, or 0 without one, as GDAL reads it. */
static void fill_sparse_row(const row_request *request, int64_t plane, size_t width, uint8_t *to)
{
    const tiff_page *page = &request->page;
    const conv_tensor *view = &request->rows;
    const double stored = request->decoder->fill;
    const double fill = type_is_float(view->type)
                            ? stored
                            : fmin(fmax(stored, traits_of(view->type)->min), stored_maxval(page));
    const int64_t channels = page->planar && !request->palette.divisor ? 1 : view->size[AXIS_C];

    for (int64_t c = 0; c < channels; c++) {
        double value = fill;
        if (request->palette.divisor && c < 3)
            value =
                floor((double)request->palette.colours[c][(int)fill] / request->palette.divisor);
        else if (request->palette.divisor)
            value = 0;
        else if (is_inverted_as_stored(page) && is_colour(page, plane + c))
            value = inverted(page->format, fill);
        for (size_t x = 0; x < width; x++)
            sample_set(to + c * view->stride[AXIS_C] + x * view->stride[AXIS_W], view->type, value);
    }
}

/* Converts `count` stored rows into `out`, from its row y on. NULL stands for a sparse block. */
static void store_rows(const row_request *request, uint8_t *from, int64_t row_bytes, int64_t plane,
                       int64_t y, int64_t left, int64_t count, image *out)
{
    const tiff_page *page = &request->page;
    const size_t width = (size_t)min_i64(page->block_width, page->width - left);

    for (int64_t i = 0; i < count; i++) {
        uint8_t *to = view_row(&out->view, 0, plane, y + i);
        to += left * out->view.stride[AXIS_W];
        if (!from) {
            fill_sparse_row(request, plane, width, to);
            continue;
        }
        if (is_inverted_as_stored(page))
            invert_row(page, plane, from + i * row_bytes, width);
        store_row(page, &request->palette, from + i * row_bytes, width, to, out);
    }
}

/* Has libjpeg convert YCbCr to RGB, and returns the bytes in a row of a block. */
static tmsize_t prepare_codec(TIFF *tiff, const tiff_page *page)
{
    if (page->photometric == PHOTOMETRIC_YCBCR)
        TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
    return page->is_tiled ? TIFFTileRowSize(tiff) : TIFFScanlineSize(tiff);
}

static bool open_page_again(const row_request *request, tiff_reader *in)
{
    return tiff_open_reader(request->decoder->in.file, in) &&
           tiff_check(TIFFSetSubDirectory(in->tiff, request->directory));
}

static bool decode_blocks(const tiff_reader *in, const row_request *request, int64_t first,
                          int64_t end, image *out)
{
    TIFF *tiff = in->tiff;
    const tiff_page *page = &request->page;
    const tmsize_t row_bytes = prepare_codec(tiff, page);
    const int64_t across = request->blocks_across, down = request->blocks_down;
    uint8_t *block = row_bytes > 0 ? calloc(page->block_height, (size_t)row_bytes) : NULL;
    bool ok = block || FAIL("no memory for %" PRIu32 " rows of a TIFF", page->block_height);

    for (int64_t i = first; ok && i < end; i++) {
        const int64_t left = i % across * page->block_width, plane = i / across / down;
        const int64_t y = i / across % down * page->block_height;
        const int64_t count = min_i64(page->block_height, request->rows.size[AXIS_H] - y);
        const uint32_t index = block_index(request, plane, request->top + y, left);
        const bool is_sparse = tiff_block_is_sparse(tiff, index);
        const int64_t rows = page->is_tiled ? page->block_height : count;
        ok = is_sparse ||
             tiff_decompress_block((tiff_block){in, page, index, rows, (size_t)row_bytes}, block);
        if (ok)
            store_rows(request, is_sparse ? NULL : block, row_bytes, plane, y, left, count, out);
    }
    free(block);
    return ok;
}

/* A libtiff handle serves one thread, so each task but the first opens the file again. */
static bool read_blocks(void *argument, int64_t first, int64_t end)
{
    row_request *request = argument;
    image out = {.view = request->rows};
    tiff_reader own = {0};

    const bool ok =
        (first == 0 || open_page_again(request, &own)) &&
        decode_blocks(first == 0 ? &request->decoder->in : &own, request, first, end, &out);
    tiff_close_reader(&own);
    parallel_lock();
    if (*out.warning && first < request->first_warned) {
        memcpy(request->warning, out.warning, sizeof out.warning);
        request->first_warned = first;
    }
    parallel_unlock();
    return ok;
}

/* Reads rows of one uncompressed strip. libtiff would first load all of the strip. */
static bool read_raw_rows(const row_request *request, uint32_t strip, int64_t row, int64_t count,
                          int64_t row_bytes, uint8_t *to)
{
    const tiff_reader *in = &request->decoder->in;
    const uint64_t skipped = (uint64_t)(row % request->page.block_height * row_bytes);
    const size_t size = (size_t)(count * row_bytes);

    if (!tiff_check(skipped + size <= TIFFGetStrileByteCount(in->tiff, strip)) ||
        !input_read_at(in->file, to, size, TIFFGetStrileOffset(in->tiff, strip) + skipped))
        return false;
    tiff_swap_samples(&request->page, to, size);
    return true;
}

static void close_scanners(tiff_decoder *decoder)
{
    for (int i = 0; i < decoder->scanner_count; i++) {
        tiff_decompressor_close(decoder->scanners[i].decompressor);
        tiff_close_reader(&decoder->scanners[i].in);
    }
    free(decoder->scanners);
    decoder->scanners = NULL;
    decoder->scanner_count = 0;
}

static bool open_scanners(const row_request *request)
{
    tiff_decoder *decoder = request->decoder;
    const int planes = plane_count(&request->page);

    if (decoder->scanners && TIFFCurrentDirOffset(decoder->scanners->in.tiff) == request->directory)
        return true;
    close_scanners(decoder);
    decoder->scanners = calloc((size_t)planes, sizeof *decoder->scanners);
    if (!decoder->scanners)
        return FAIL("no memory for %d planes of a TIFF", planes);
    decoder->scanner_count = planes;
    for (int i = 0; i < planes; i++) {
        if (!open_page_again(request, &decoder->scanners[i].in)) {
            close_scanners(decoder);
            return false;
        }
        prepare_codec(decoder->scanners[i].in.tiff, &request->page);
    }
    return true;
}

static bool start_strip(const row_request *request, int64_t plane, int64_t top, int64_t row_bytes)
{
    const tiff_page *page = &request->page;
    tiff_scanner *scanner = &request->decoder->scanners[plane];
    const tiff_block strip = {&scanner->in, page, block_index(request, plane, top, 0),
                              min_i64(page->block_height, page->height - top), (size_t)row_bytes};
    const bool suits = tiff_decompressor_suits(strip);

    tiff_decompressor_close(scanner->decompressor);
    scanner->decompressor = suits ? tiff_decompressor_open(strip) : NULL;
    scanner->next_row = top;
    return !suits || scanner->decompressor;
}

/* Decodes rows of one compressed strip. Codecs cannot seek, so earlier rows are decoded too. */
static bool scan_rows(const row_request *request, int64_t plane, int64_t row, int64_t count,
                      int64_t row_bytes, uint8_t *to)
{
    tiff_scanner *scanner = &request->decoder->scanners[plane];
    const int64_t strip_top = row - row % request->page.block_height;

    if ((scanner->next_row > row || scanner->next_row <= strip_top) &&
        !start_strip(request, plane, strip_top, row_bytes))
        return false;
    for (; scanner->next_row < row + count; scanner->next_row++) {
        uint8_t *line = to + (scanner->next_row > row ? scanner->next_row - row : 0) * row_bytes;
        if (scanner->decompressor
                ? !tiff_decompress_row(scanner->decompressor, line)
                : !tiff_check(TIFFReadScanline(scanner->in.tiff, line, (uint32_t)scanner->next_row,
                                               (uint16_t)plane) >= 0))
            return false;
    }
    return true;
}

static bool read_row_by_row(row_request *request)
{
    const tiff_page *page = &request->page;
    TIFF *tiff = request->decoder->in.tiff;
    const int64_t row_bytes = prepare_codec(tiff, page), height = request->rows.size[AXIS_H];
    const bool is_direct = plane_count(page) == 1 && !request->palette.divisor &&
                           sample_format_is_native(page->format) && !is_inverted_as_stored(page);
    image out = {.view = request->rows};

    if (!tiff_check(row_bytes > 0) || (page->codec != CODEC_NONE && !open_scanners(request)))
        return false;
    const int64_t batch = is_direct ? height : ROW_BUFFER_BYTES / row_bytes + 1;
    uint8_t *buffer = is_direct ? NULL : calloc((size_t)batch, (size_t)row_bytes);
    bool ok = is_direct || buffer || FAIL("no memory for %" PRId64 " rows of a TIFF", batch);
    for (int64_t plane = 0; plane < plane_count(page); plane++) {
        for (int64_t y = 0, count; ok && y < height; y += count) {
            const int64_t row = request->top + y;
            const uint32_t strip = block_index(request, plane, row, 0);
            const bool is_sparse = tiff_block_is_sparse(tiff, strip);
            uint8_t *to = is_direct ? view_row(&out.view, 0, 0, y) : buffer;
            count =
                min_i64(min_i64(batch, height - y), page->block_height - row % page->block_height);
            ok = is_sparse || (page->codec == CODEC_NONE
                                   ? read_raw_rows(request, strip, row, count, row_bytes, to)
                                   : scan_rows(request, plane, row, count, row_bytes, to));
            if (ok && (is_sparse || !is_direct))
                store_rows(request, is_sparse ? NULL : buffer, row_bytes, plane, y, 0, count, &out);
        }
    }
    free(buffer);
    memcpy(request->warning, out.warning, sizeof out.warning);
    return ok;
}

static bool render_rows(const row_request *request)
{
    const uint32_t width = request->page.width, height = (uint32_t)request->rows.size[AXIS_H];
    const size_t count = (size_t)height * width;
    uint8_t *to = request->rows.data;
    char message[1024] = "";
    TIFFRGBAImage renderer;

    if (!TIFFRGBAImageBegin(&renderer, request->decoder->in.tiff, 1, message))
        return FAIL("TIFF: %s", message);
    /* Asking for the file's own orientation leaves the rows as they are stored. */
    renderer.req_orientation = request->page.orientation;
    renderer.row_offset = (int)request->top;
    uint32_t *pixels = calloc(count, sizeof *pixels);
    const bool ok = pixels ? tiff_check(TIFFRGBAImageGet(&renderer, pixels, width, height))
                           : FAIL("no memory for %zu pixels", count);
    TIFFRGBAImageEnd(&renderer);
    for (size_t i = 0; ok && i < count; i++) {
        *to++ = (uint8_t)TIFFGetR(pixels[i]);
        *to++ = (uint8_t)TIFFGetG(pixels[i]);
        *to++ = (uint8_t)TIFFGetB(pixels[i]);
    }
    free(pixels);
    return ok;
}

static bool decodes_to_rgb8(const tiff_page *page)
{
    return page->colours == COLOURS_PALETTE || page->colours == COLOURS_RENDERED;
}

static conv_type decoded_type(const tiff_page *page)
{
    return decodes_to_rgb8(page) ? CONV_U8 : sample_format_type(page->format);
}

/* White before convert_colours(), which widens samples of under 8 bits. */
static int32_t decoded_maxval(const tiff_page *page)
{
    if (decodes_to_rgb8(page))
        return UINT8_MAX;
    return stored_maxval(page);
}

int64_t tiff_decoded_channels(const tiff_page *page)
{
    return decodes_to_rgb8(page) ? 3 + (page->has_alpha && page->colours == COLOURS_PALETTE)
                                 : page->samples;
}

double tiff_decoded_row_bytes(const tiff_page *page)
{
    return (double)page->width * (double)tiff_decoded_channels(page) *
           (double)sample_bytes(decoded_type(page));
}

static void convert_colours(const tiff_page *page, const conv_tensor *rows)
{
    image out = {.view = *rows,
                 .maxval = decoded_maxval(page),
                 .has_alpha = page->has_alpha,
                 .meta.inner_alpha = page->inner_alpha};

    if (page->colours == COLOURS_INVERTED && !is_inverted_as_stored(page))
        samples_invert(&out);
    samples_widen_to_8_bits(&out);
    if (page->colours == COLOURS_CMYK)
        samples_cmyk_to_rgb(&out);
    if (page->colours == COLOURS_LAB)
        samples_lab_to_rgb(&out, page->photometric == PHOTOMETRIC_ICCLAB);
}

/* The nodata value is converted like the samples. It has no meaning once they have become RGB. */
bool tiff_describe_image(tiff_decoder *decoder, int64_t max_pixels, image *out)
{
    const tiff_page *page = &decoder->contents.first;
    const int32_t maxval = decoded_maxval(page);
    metadata *meta = &out->meta;
    int64_t size[4] = {decoder->contents.count, tiff_decoded_channels(page), page->height,
                       page->width};

    if (!image_check_size(size, max_pixels))
        return false;
    size[AXIS_C] -= page->colours == COLOURS_CMYK;
    decoder->fill = meta->has_nodata ? meta->nodata : 0;
    if (!image_describe(out, decoded_type(page), size, max_pixels))
        return false;
    if (page->colours == COLOURS_INVERTED)
        meta->nodata = inverted(page->format, meta->nodata);
    if (maxval > 0 && maxval < UINT8_MAX)
        meta->nodata = round(meta->nodata * UINT8_MAX / maxval);
    else
        out->maxval = maxval;
    if (meta->has_nodata && page->colours > COLOURS_INVERTED && page->colours != COLOURS_RENDERED) {
        image_warn(out, "its nodata value was dropped, because its samples became RGB");
        meta->has_nodata = false;
    }
    return true;
}

int64_t tiff_row_alignment(const tiff_decoder *decoder, const tiff_page *page)
{
    const double strip_bytes = page->block_height * tiff_decoded_row_bytes(page);

    if (page->is_tiled || page->colours == COLOURS_RENDERED)
        return page->block_height;
    const bool is_scanned =
        strip_bytes > (double)decoder->max_strip_bytes && plane_count(page) <= MAX_SCANNERS;
    return page->codec == CODEC_NONE || is_scanned ? 0 : page->block_height;
}

bool tiff_decode_rows(tiff_decoder *decoder, int64_t top, int64_t count, void *to, image *warnings)
{
    TIFF *tiff = decoder->in.tiff;
    row_request request = {.decoder = decoder,
                           .directory = TIFFCurrentDirOffset(tiff),
                           .top = top,
                           .first_warned = INT64_MAX};
    const tiff_page *page = &request.page;
    uint16_t **colours = request.palette.colours;

    if (!tiff_describe_page(tiff, decoder->contents.is_imagej, &request.page) ||
        !tiff_check(tiff_pages_are_alike(page, &decoder->contents.first)))
        return false;
    request.rows = conv_tensor_interleaved(to, decoded_type(page), 1, tiff_decoded_channels(page),
                                           count, page->width);
    if (page->colours == COLOURS_RENDERED)
        return render_rows(&request);
    if (page->colours == COLOURS_PALETTE) {
        if (!TIFFGetField(tiff, TIFFTAG_COLORMAP, &colours[0], &colours[1], &colours[2]))
            return FAIL("the TIFF's palette is missing");
        request.palette.divisor = palette_divisor(colours, page->format.bits);
    }
    request.blocks_across = (page->width - 1) / page->block_width + 1;
    request.blocks_down = (count - 1) / page->block_height + 1;
    if (tiff_row_alignment(decoder, page) == 0
            ? !read_row_by_row(&request)
            : !parallel_for(request.blocks_across * request.blocks_down * plane_count(page),
                            (int64_t)view_bytes(&request.rows), read_blocks, &request))
        return false;
    if (!*warnings->warning)
        memcpy(warnings->warning, request.warning, sizeof request.warning);
    convert_colours(page, &request.rows);
    return true;
}

void tiff_close_decoder(tiff_decoder *decoder)
{
    close_scanners(decoder);
    tiff_close_reader(&decoder->in);
}
