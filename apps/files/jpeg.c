/* Reads and writes JPEG, through libjpeg-turbo. */
#include "files/codecs.h"
#include "files/exif.h"
#include "files/failure.h"
#include "files/jpeg_metadata.h"

#include <jerror.h>

#include <errno.h>
#include <setjmp.h>
#include <string.h>

/* Encoders write about ten scans. A decoder's time grows with their number. */
enum { MAX_SCANS = 500, DEFAULT_QUALITY = 95 };

typedef struct jpeg_errors {
    struct jpeg_error_mgr manager;
    jmp_buf escape;
    image *decoded;
} jpeg_errors;

static void on_error(j_common_ptr jpeg)
{
    const int code = jpeg->err->msg_code, cause = errno;
    char message[JMSG_LENGTH_MAX];

    jpeg->err->format_message(jpeg, message);
    if (code == JERR_FILE_WRITE)
        failure_set("%s", strerror(cause));
    else
        failure_set("%s: %s", code == JWRN_JPEG_EOF ? "truncated" : "JPEG", message);
    longjmp(((jpeg_errors *)jpeg->err)->escape, 1);
}

/*
 * Most warnings are errors here, because libjpeg then invents pixels. Real cameras cause the
 * others.
 */
static void on_message(j_common_ptr jpeg, int level)
{
    const int code = jpeg->err->msg_code;
    image *decoded = ((jpeg_errors *)jpeg->err)->decoded;

    if (level >= 0 || code == JWRN_JFIF_MAJOR || code == JWRN_NOT_SEQUENTIAL)
        return;
    if (code != JWRN_EXTRANEOUS_DATA || !decoded)
        on_error(jpeg);
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    image_warn(decoded, "%s", message);
}

static void on_progress(j_common_ptr jpeg)
{
    if (((j_decompress_ptr)jpeg)->input_scan_number > MAX_SCANS) {
        failure_set("the JPEG has more than %d scans", MAX_SCANS);
        longjmp(((jpeg_errors *)jpeg->err)->escape, 1);
    }
}

static struct jpeg_error_mgr *install_handlers(jpeg_errors *errors)
{
    jpeg_std_error(&errors->manager);
    errors->manager.error_exit = on_error;
    errors->manager.emit_message = on_message;
    return &errors->manager;
}

/* Adobe's files store CMYK inverted, as 255 minus each value. */
static void cmyk_to_rgb(const uint8_t *cmyk, size_t width, bool adobe, uint8_t *rgb)
{
    const int flip = adobe ? 0 : 255;

    for (size_t x = 0; x < width; x++, cmyk += 4)
        for (int c = 0; c < 3; c++)
            *rgb++ = (uint8_t)(((cmyk[c] ^ flip) * (cmyk[3] ^ flip) + 127) / 255);
}

static bool check_declared_size(j_decompress_ptr jpeg)
{
    const double pixels = (double)jpeg->image_height * jpeg->image_width;
    const size_t held = jpeg->src->bytes_in_buffer;

    return jpeg->arith_code || pixels <= JPEG_MAX_PIXELS_PER_BYTE * (double)held ||
           FAIL("truncated: the header promises %.0f pixels, which %zu bytes of JPEG cannot hold",
                pixels, held);
}

static bool read_image(j_decompress_ptr jpeg, const read_options *options, image *out)
{
    jpeg_metadata_listen(jpeg);
    jpeg_read_header(jpeg, TRUE);
    const bool cmyk = jpeg->out_color_space == JCS_CMYK;
    const int64_t size[4] = {1, cmyk ? 3 : jpeg->num_components, jpeg->image_height,
                             jpeg->image_width};
    if (!check_declared_size(jpeg) || !image_allocate(out, CONV_U8, size, options->max_pixels))
        return false;

    jpeg_start_decompress(jpeg);
    JSAMPARRAY cmyk_row =
        jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, 4 * jpeg->output_width, 1);
    while (jpeg->output_scanline < jpeg->output_height) {
        JSAMPROW row = view_row(&out->view, 0, 0, jpeg->output_scanline);
        jpeg_read_scanlines(jpeg, cmyk ? cmyk_row : &row, 1);
        if (cmyk)
            cmyk_to_rgb(cmyk_row[0], jpeg->output_width, jpeg->saw_Adobe_marker, row);
    }
    jpeg_finish_decompress(jpeg);
    jpeg_metadata_finish(jpeg);
    return exif_apply(out);
}

static bool try_reading(j_decompress_ptr jpeg, const uint8_t *data, size_t size,
                        const read_options *options, image *out)
{
    struct jpeg_progress_mgr progress = {.progress_monitor = on_progress};

    if (setjmp(((jpeg_errors *)jpeg->err)->escape))
        return false;
    jpeg_create_decompress(jpeg);
    jpeg_mem_src(jpeg, data, size);
    jpeg->progress = &progress;
    const bool ok = read_image(jpeg, options, out);
    jpeg->progress = NULL;
    return ok;
}

bool decode_jpeg(const uint8_t *data, size_t size, const read_options *options, image *out)
{
    jpeg_errors errors = {.decoded = out};
    jpeg_metadata meta = {.out = out};
    struct jpeg_decompress_struct jpeg = {.err = install_handlers(&errors), .client_data = &meta};

    const bool ok = try_reading(&jpeg, data, size, options, out);
    jpeg_destroy_decompress(&jpeg);
    return ok;
}

static bool try_writing(j_compress_ptr jpeg, const image *source, FILE *file)
{
    const conv_tensor *view = &source->view;

    if (setjmp(((jpeg_errors *)jpeg->err)->escape))
        return false;
    jpeg_create_compress(jpeg);
    jpeg_stdio_dest(jpeg, file);
    jpeg->image_height = (JDIMENSION)view->size[AXIS_H];
    jpeg->image_width = (JDIMENSION)view->size[AXIS_W];
    jpeg->input_components = (int)view->size[AXIS_C];
    jpeg->in_color_space = view->size[AXIS_C] == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(jpeg);
    jpeg_set_quality(jpeg, source->quality ? source->quality : DEFAULT_QUALITY, TRUE);
    jpeg_start_with_metadata(jpeg, source);
    while (jpeg->next_scanline < jpeg->image_height) {
        JSAMPROW row = view_row(view, 0, 0, jpeg->next_scanline);
        jpeg_write_scanlines(jpeg, &row, 1);
    }
    jpeg_finish_compress(jpeg);
    return true;
}

bool encode_jpeg(const image *img, FILE *file)
{
    jpeg_errors errors = {.decoded = NULL};
    struct jpeg_compress_struct jpeg = {.err = install_handlers(&errors)};

    const bool ok = try_writing(&jpeg, img, file);
    jpeg_destroy_compress(&jpeg);
    return ok;
}
