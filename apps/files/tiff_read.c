/* Reads TIFF through libtiff, whole or a few rows at a time. Pages are a batch. */
#include "files/codecs.h"
#include "files/failure.h"
#include "files/huge_pages.h"
#include "files/parts.h"
#include "files/rows.h"
#include "files/tiff_decode.h"
#include "files/tiff_metadata.h"

#include <stdlib.h>
#include <string.h>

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
    out->meta.is_single_page = contents->has_other_pages;
    tiff_read_metadata(in->tiff, in->file, out);
    read_display_palette(in->tiff, first, out);
    if (contents->has_mask)
        part_list_as_lost(out, "transparency mask");
    if (tiff_dropped_tag())
        image_warn(out, "its damaged tag '%s' was dropped", tiff_dropped_tag());
    if (first->colours == COLOURS_RENDERED && first->format.bits > 8)
        image_warn(out, "its colours of %d bits were converted to RGB of 8", first->format.bits);
}

static bool read_header(tiff_decoder *decoder, const read_options *options, image *out)
{
    const tiff_reader *in = &decoder->in;

    /* The first page describes the axes of all. */
    if (options->page_number > 1 && tiff_description_kind(in->tiff) != PART_DESCRIPTION)
        tiff_read_description(in->tiff, out);
    if (!tiff_inspect(in->tiff, in->file->size, options, &decoder->contents))
        return false;
    read_metadata(in, &decoder->contents, out);
    return true;
}

static bool go_to_next_page(TIFF *tiff)
{
    do {
        if (!tiff_check(TIFFReadDirectory(tiff)))
            return false;
    } while (!tiff_is_page(tiff));
    return true;
}

/* Each page is decoded in place. A CMYK page spills into the next, so the last needs extra room. */
static bool read_pages(tiff_decoder *decoder, const read_options *options, image *out)
{
    const tiff_page *first = &decoder->contents.first;
    const conv_tensor *view = &out->view;
    image warnings = {0};

    if (!read_header(decoder, options, out) ||
        !tiff_describe_image(decoder, options->max_pixels, out))
        return false;
    const size_t plane_bytes = (size_t)(view->stride[AXIS_N] / view->size[AXIS_C]);
    const size_t extra_planes = (size_t)(tiff_decoded_channels(first) - view->size[AXIS_C]);
    out->storage = out->view.data =
        malloc_in_huge_pages(view_bytes(view) + extra_planes * plane_bytes);
    if (!out->storage)
        return FAIL("no memory for the %zu bytes of an image", view_bytes(view));
    for (int64_t n = 0; n < view->size[AXIS_N]; n++) {
        if (n > 0 && !go_to_next_page(decoder->in.tiff))
            return false;
        tiff_compare_metadata(decoder->in.tiff, out);
        if (!tiff_decode_rows(decoder, 0, first->height, view_row(view, n, 0, 0), &warnings))
            return false;
    }
    image_warn(out, "%s", warnings.warning);
    return image_orient(out, first->orientation);
}

bool decode_tiff_file(const input *file, const read_options *options, image *out)
{
    tiff_decoder decoder = {.max_strip_bytes = SIZE_MAX};
    const bool ok = tiff_open_reader(file, &decoder.in) && read_pages(&decoder, options, out);

    tiff_close_decoder(&decoder);
    return ok;
}

bool decode_tiff(const uint8_t *data, size_t size, const read_options *options, image *out)
{
    const input file = input_from_memory(data, size);
    return decode_tiff_file(&file, options, out);
}

typedef struct tiff_rows {
    tiff_decoder decoder;
    tdir_t first_directory;
    int64_t page; /* The page of the current directory. */
} tiff_rows;

static bool go_to_page(tiff_rows *state, int64_t page)
{
    TIFF *tiff = state->decoder.in.tiff;

    if (page < state->page) {
        if (!tiff_check(TIFFSetDirectory(tiff, state->first_directory)))
            return false;
        state->page = 0;
    }
    for (; state->page < page; state->page++)
        if (!go_to_next_page(tiff))
            return false;
    return true;
}

static bool decode_rows(row_reader *in, int64_t page, int64_t top, const conv_tensor *rows)
{
    tiff_rows *state = in->state;

    tiff_forget_failure();
    return go_to_page(state, page) && tiff_decode_rows(&state->decoder, top, rows->size[AXIS_H],
                                                       view_row(rows, 0, 0, 0), &in->chunk);
}

static void release_rows(void *state)
{
    tiff_close_decoder(&((tiff_rows *)state)->decoder);
}

/* Compares the pages' metadata, and finds a row alignment that suits them all, if there is one. */
static bool visit_pages(row_reader *in)
{
    tiff_rows *state = in->state;
    const tiff_decoder *decoder = &state->decoder;
    tiff_page page;

    state->first_directory = TIFFCurrentDirectory(decoder->in.tiff);
    for (int64_t n = 0; n < decoder->contents.count; n++) {
        if (!go_to_page(state, n) ||
            !tiff_describe_page(decoder->in.tiff, decoder->contents.is_imagej, &page))
            return false;
        const int64_t alignment = tiff_row_alignment(decoder, &page);
        if (alignment && in->block_rows && alignment != in->block_rows)
            return false;
        in->block_rows = alignment ? alignment : in->block_rows;
        tiff_compare_metadata(decoder->in.tiff, &in->header);
    }
    return true;
}

/* The first directory identifies most small files, which saves checking all their pages twice. */
static bool is_clearly_small(const row_reader *in, TIFF *tiff)
{
    tiff_page page;

    if (!tiff_is_page(tiff) || !tiff_describe_page(tiff, false, &page))
        return false;
    const size_t min_bytes = in->min_bytes / (TIFFLastDirectory(tiff) ? 1 : ROWS_MIN_PAGE_FRACTION);
    return tiff_decoded_row_bytes(&page) * page.height < (double)min_bytes;
}

bool rows_open_tiff(row_reader *in, const read_options *options)
{
    tiff_rows *state = in->state = calloc(1, sizeof *state);
    image *out = &in->header;

    if (!state)
        return false;
    tiff_decoder *decoder = &state->decoder;
    const tiff_page *first = &decoder->contents.first;
    in->release = release_rows;
    in->decode = decode_rows;
    decoder->max_strip_bytes = in->min_bytes / 2;
    if (!tiff_open_reader(&in->file, &decoder->in) ||
        (!options->page_number && is_clearly_small(in, decoder->in.tiff)) ||
        !read_header(decoder, options, out) || first->orientation != ORIENTATION_TOPLEFT ||
        !tiff_describe_image(decoder, INT64_MAX, out) || view_bytes(&out->view) < in->min_bytes ||
        !visit_pages(in))
        return false;
    in->is_parallel =
        in->block_rows && first->codec != CODEC_NONE && first->colours != COLOURS_RENDERED;
    in->extra_channels = tiff_decoded_channels(first) - out->view.size[AXIS_C];
    if (in->extra_channels && !in->block_rows)
        in->block_rows = 1;
    return true;
}
