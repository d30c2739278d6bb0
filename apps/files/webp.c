/* Reads and writes WebP, through libwebp. An output is lossless unless a quality is given. */
#include "files/codecs.h"
#include "files/exif.h"
#include "files/failure.h"
#include "files/output.h"
#include "files/parts.h"

#include <webp/decode.h>
#include <webp/encode.h>
#include <webp/mux.h>

#include <string.h>

static const struct {
    metadata_part part;
    const char *name;
} chunks[] = {{PART_ICC, "ICCP"}, {PART_EXIF, "EXIF"}, {PART_XMP, "XMP "}};

enum { CHUNK_COUNT = sizeof chunks / sizeof *chunks };

static bool check_decoding(VP8StatusCode status, size_t size)
{
    if (status == VP8_STATUS_NOT_ENOUGH_DATA)
        return FAIL("truncated: the WebP data breaks off after %zu bytes", size);
    if (status == VP8_STATUS_OUT_OF_MEMORY)
        return FAIL("no memory to decode a WebP");
    return status == VP8_STATUS_OK || FAIL("WebP: the data is damaged");
}

static void read_metadata(const uint8_t *data, size_t size, image *out)
{
    WebPMux *mux = WebPMuxCreate(&(WebPData){data, size}, 0);
    WebPData chunk;

    if (!mux)
        image_warn(out, "its damaged metadata was dropped");
    for (int i = 0; mux && i < CHUNK_COUNT; i++) {
        if (WebPMuxGetChunk(mux, chunks[i].name, &chunk) != WEBP_MUX_OK)
            continue;
        /* Some programs leave JPEG's mark before the EXIF data. */
        const bool is_marked =
            chunk.size > sizeof EXIF_MARK && memcmp(chunk.bytes, EXIF_MARK, sizeof EXIF_MARK) == 0;
        const size_t skipped = is_marked ? sizeof EXIF_MARK : 0;
        part_set(out, chunks[i].part, chunk.bytes + skipped, chunk.size - skipped);
    }
    WebPMuxDelete(mux);
}

bool decode_webp(const uint8_t *data, size_t size, const read_options *options, image *out)
{
    WebPDecoderConfig config;

    if (!WebPInitDecoderConfig(&config))
        return FAIL("libwebp did not start");
    if (!check_decoding(WebPGetFeatures(data, size, &config.input), size))
        return false;
    if (config.input.has_animation)
        return FAIL("an animated WebP is not supported; save a frame of it");
    out->has_alpha = config.input.has_alpha;
    const int64_t shape[4] = {1, 3 + out->has_alpha, config.input.height, config.input.width};
    if (!image_allocate(out, CONV_U8, shape, options->max_pixels))
        return false;

    config.output.colorspace = out->has_alpha ? MODE_RGBA : MODE_RGB;
    config.output.is_external_memory = 1;
    config.output.u.RGBA =
        (WebPRGBABuffer){out->view.data, (int)out->view.stride[AXIS_H], view_bytes(&out->view)};
    if (!check_decoding(WebPDecode(data, size, &config), size))
        return false;
    read_metadata(data, size, out);
    return exif_apply(out);
}

/* WebP has no grey, so that becomes RGB. */
static void fill_argb(const conv_tensor *view, const WebPPicture *to)
{
    const int64_t channels = view->size[AXIS_C], green = channels >= 3;

    for (int64_t y = 0; y < view->size[AXIS_H]; y++) {
        const uint8_t *pixel = view_row(view, 0, 0, y);
        for (int64_t x = 0; x < view->size[AXIS_W]; x++, pixel += channels) {
            const uint32_t alpha = channels % 2 ? UINT8_MAX : pixel[channels - 1];
            to->argb[y * to->argb_stride + x] = alpha << 24 | (uint32_t)pixel[0] << 16 |
                                                (uint32_t)pixel[green] << 8 | pixel[2 * green];
        }
    }
}

static bool compress(const image *source, WebPMemoryWriter *memory)
{
    enum { FAST_LOSSLESS_LEVEL = 1 };
    WebPConfig config;
    WebPPicture pixels;

    if (!WebPConfigPreset(&config, WEBP_PRESET_DEFAULT, (float)source->quality) ||
        (!source->quality && !WebPConfigLosslessPreset(&config, FAST_LOSSLESS_LEVEL)) ||
        !WebPPictureInit(&pixels))
        return FAIL("libwebp did not start");
    config.exact = config.lossless; /* Keeps the colour under transparent pixels. */
    pixels.use_argb = 1;
    pixels.height = (int)source->view.size[AXIS_H];
    pixels.width = (int)source->view.size[AXIS_W];
    pixels.writer = WebPMemoryWrite;
    pixels.custom_ptr = memory;
    if (!WebPPictureAlloc(&pixels))
        return FAIL("no memory to compress a WebP");
    fill_argb(&source->view, &pixels);
    const bool ok = WebPEncode(&config, &pixels) ||
                    FAIL("libwebp could not compress the image (error %d)", pixels.error_code);
    WebPPictureFree(&pixels);
    return ok;
}

static bool write_with_metadata(const image *source, const WebPData *compressed, FILE *file)
{
    WebPMux *mux = WebPMuxCreate(compressed, 0);
    WebPData whole = {0};
    bool ok = mux != NULL;

    for (int i = 0; ok && i < CHUNK_COUNT; i++) {
        const blob part = source->meta.parts[chunks[i].part];
        ok = !part.data || WebPMuxSetChunk(mux, chunks[i].name, &(WebPData){part.data, part.size},
                                           0) == WEBP_MUX_OK;
    }
    ok = ok && WebPMuxAssemble(mux, &whole) == WEBP_MUX_OK
             ? output_bytes(file, whole.bytes, whole.size)
             : FAIL("no memory to assemble a WebP");
    WebPDataClear(&whole);
    WebPMuxDelete(mux);
    return ok;
}

bool encode_webp(const image *source, FILE *file)
{
    WebPMemoryWriter memory;

    WebPMemoryWriterInit(&memory);
    const bool ok = compress(source, &memory) &&
                    write_with_metadata(source, &(WebPData){memory.mem, memory.size}, file);
    WebPMemoryWriterClear(&memory);
    return ok;
}
