/* Reads Netpbm's plain (P1 to P3) and raw (P4 to P6) formats, PAM and PFM. Writes P5 and P6. */
#include "files/codecs.h"
#include "files/failure.h"
#include "files/output.h"
#include "files/samples.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { WORD_BYTES = 40 };

typedef struct pnm_reader {
    const uint8_t *start, *at, *end;
    bool plain, bitmap, has_alpha, is_cmyk;
    sample_format raw;
    int64_t channels, height, width, maxval; /* The maxval of floats is 0. */
} pnm_reader;

static size_t bytes_left(const pnm_reader *in)
{
    return (size_t)(in->end - in->at);
}

static void skip_comment(pnm_reader *in)
{
    if (in->at < in->end && *in->at == '#')
        while (in->at < in->end && *in->at != '\n' && *in->at != '\r')
            in->at++;
}

static void skip_blanks(pnm_reader *in)
{
    for (skip_comment(in); in->at < in->end && isspace(*in->at); skip_comment(in))
        in->at++;
}

static bool read_number(pnm_reader *in, const char *what, bool one_digit, int64_t *value)
{
    skip_blanks(in);
    if (in->at == in->end)
        return FAIL("truncated: the file ends where %s should be", what);
    if (!isdigit(*in->at))
        return FAIL("found the byte 0x%02x where %s should be", *in->at, what);
    *value = 0;
    do {
        *value = *value * 10 + (*in->at++ - '0');
        if (*value > UINT32_MAX)
            return FAIL("%s is more than %" PRIu32, what, UINT32_MAX);
    } while (!one_digit && in->at < in->end && isdigit(*in->at));
    return true;
}

/* Truncates a word that is too long. */
static bool read_word(pnm_reader *in, const char *what, char word[WORD_BYTES])
{
    size_t length = 0;

    skip_blanks(in);
    for (; in->at < in->end && !isspace(*in->at); in->at++)
        if (length < WORD_BYTES - 1)
            word[length++] = (char)*in->at;
    word[length] = '\0';
    return in->at < in->end || FAIL("truncated: the file ends where %s should be", what);
}

static bool read_size(pnm_reader *in)
{
    return read_number(in, "the width", false, &in->width) &&
           read_number(in, "the height", false, &in->height);
}

static bool read_pnm_fields(pnm_reader *in, int kind)
{
    in->plain = kind < 3;
    in->bitmap = kind % 3 == 0;
    in->channels = kind % 3 == 2 ? 3 : 1;
    in->maxval = 1;
    return read_size(in) && (in->bitmap || read_number(in, "the maxval", false, &in->maxval));
}

/* The scale's sign gives the byte order, and its size only the unit. */
static bool read_pfm_fields(pnm_reader *in, bool is_colour)
{
    char word[WORD_BYTES], *end;

    in->channels = is_colour ? 3 : 1;
    if (!read_size(in) || !read_word(in, "the scale", word))
        return false;
    const double scale = strtod(word, &end);
    in->raw = (sample_format){'f', 32, (scale < 0) != machine_is_little_endian()};
    return (!*end && (scale < 0 || scale > 0)) ||
           FAIL("the scale is '%s', and must be a number other than 0", word);
}

static bool read_tuple_type(pnm_reader *in)
{
    char word[WORD_BYTES];

    if (!read_word(in, "the tuple type", word))
        return false;
    in->has_alpha = strstr(word, "_ALPHA") != NULL;
    in->is_cmyk = strncmp(word, "CMYK", 4) == 0;
    while (in->at < in->end && *in->at != '\n')
        in->at++;
    return true;
}

static bool read_pam_fields(pnm_reader *in)
{
    char key[WORD_BYTES];

    while (read_word(in, "ENDHDR", key)) {
        int64_t *value = strcmp(key, "WIDTH") == 0    ? &in->width
                         : strcmp(key, "HEIGHT") == 0 ? &in->height
                         : strcmp(key, "DEPTH") == 0  ? &in->channels
                         : strcmp(key, "MAXVAL") == 0 ? &in->maxval
                                                      : NULL;
        if (strcmp(key, "ENDHDR") == 0)
            return (in->channels >= (in->is_cmyk ? 4 : 1) + in->has_alpha &&
                    in->channels <= UINT16_MAX) ||
                   FAIL("a DEPTH of %" PRId64 " does not fit the tuple type", in->channels);
        if (!value && strcmp(key, "TUPLTYPE") != 0)
            return FAIL("'%s' is not a field of a PAM header", key);
        if (!(value ? read_number(in, key, false, value) : read_tuple_type(in)))
            return false;
    }
    return false;
}

static bool read_integer_fields(pnm_reader *in, int kind)
{
    if (!(kind == '7' ? read_pam_fields(in) : read_pnm_fields(in, kind - '1')))
        return false;
    const int bits = in->bitmap ? 1 : in->maxval > UINT8_MAX ? 16 : 8;
    in->raw = (sample_format){'u', bits, bits == 16 && machine_is_little_endian()};
    return (in->maxval >= 1 && in->maxval <= UINT16_MAX) ||
           FAIL("the maxval is %" PRId64 ", and must be from 1 to 65535", in->maxval);
}

static bool read_header(pnm_reader *in)
{
    const int kind = bytes_left(in) < 2 ? 0 : in->at[1];

    if (!kind || !strchr("1234567Ff", kind))
        return FAIL("the file does not begin with P1 to P7, PF or Pf");
    in->at += 2;
    if (!(isdigit(kind) ? read_integer_fields(in, kind) : read_pfm_fields(in, kind == 'F')))
        return false;
    skip_comment(in);
    if (in->at < in->end && !isspace(*in->at))
        return FAIL("found the byte 0x%02x where the header should end", *in->at);
    in->at += in->at < in->end;
    return true;
}

/* The bytes of a raw row, or the minimum for a plain one. */
static int64_t row_bytes(const pnm_reader *in)
{
    return (in->width * in->channels * (in->plain ? 8 : in->raw.bits) + 7) / 8;
}

static bool find_raster(pnm_reader *in)
{
    const double declared = (double)row_bytes(in) * (double)in->height;

    /* A header that was written as Windows text ends in two bytes, not one. */
    if (bytes_left(in) > 0 && memcmp(in->at - 1, "\r\n", 2) == 0 &&
        (declared < (double)bytes_left(in) || memcmp(in->start + 2, "\r\n", 2) == 0))
        in->at++;
    return declared <= (double)bytes_left(in) ||
           FAIL("truncated: %" PRId64 " x %" PRId64 " pixels need %.0f bytes, and there are %zu",
                in->height, in->width, declared, bytes_left(in));
}

static bool check_sample(const pnm_reader *in, int64_t value)
{
    return value <= in->maxval ||
           FAIL("a sample is %" PRId64 ", above the maxval of %" PRId64, value, in->maxval);
}

static bool read_plain(pnm_reader *in, image *out)
{
    const size_t sample_size = sample_bytes(out->view.type), total = view_bytes(&out->view);
    int64_t value = 0;

    for (size_t at = 0; at < total; at += sample_size) {
        if (!read_number(in, "a sample", in->bitmap, &value) || !check_sample(in, value))
            return false;
        sample_set((char *)out->storage + at, out->view.type, (double)value);
    }
    /* Scripts leave out the last line break too often for this to be an error. */
    if (in->at == in->end && value > 0 && 10 * value <= in->maxval &&
        memchr(in->start, '\n', (size_t)(in->end - in->start)))
        snprintf(out->warning, sizeof out->warning,
                 "no line break follows the last sample, %" PRId64 ", so it may be truncated",
                 value);
    return true;
}

static bool read_raw(pnm_reader *in, image *out)
{
    const conv_type type = out->view.type;
    const size_t sample_size = sample_bytes(type), count = (size_t)(in->width * in->channels);

    for (int64_t y = 0; y < in->height; y++, in->at += row_bytes(in)) {
        char *row = view_row(&out->view, 0, 0, type == CONV_F32 ? in->height - 1 - y : y);
        samples_convert(in->at, in->raw, count, row, sample_size, out);
        for (size_t i = 0; in->maxval < type_maxval(type) && i < count; i++)
            if (!check_sample(in, (int64_t)sample_get(row + i * sample_size, type)))
                return false;
    }
    return true;
}

bool check_pnm_header(blob head, size_t file_size, const read_options *options)
{
    const uint8_t *data = head.data;
    pnm_reader in = {.start = data, .at = data, .end = data + head.size};

    (void)file_size;
    return !read_header(&in) ||
           image_check_size((int64_t[]){1, in.channels, in.height, in.width}, options->max_pixels);
}

bool decode_pnm(const uint8_t *data, size_t size, const read_options *options, image *out)
{
    pnm_reader in = {.start = data, .at = data, .end = data + size};

    if (!read_header(&in) || !find_raster(&in))
        return false;

    const int64_t sizes[4] = {1, in.channels, in.height, in.width};
    if (!in.plain && in.maxval == UINT8_MAX && !in.is_cmyk) {
        if (!image_check_size(sizes, options->max_pixels))
            return false;
        out->view = conv_tensor_interleaved(in.at, CONV_U8, 1, in.channels, in.height, in.width);
        in.at += view_bytes(&out->view);
    } else if (!image_allocate(out, sample_format_type(in.raw), sizes, options->max_pixels) ||
               !(in.plain ? read_plain(&in, out) : read_raw(&in, out))) {
        return false;
    }
    out->maxval = (int32_t)in.maxval;
    out->has_alpha = in.has_alpha;
    if (in.bitmap)
        samples_invert(out);
    if (in.channels - in.has_alpha == 1)
        samples_widen_to_8_bits(out);
    if (in.is_cmyk)
        samples_cmyk_to_rgb(out);

    skip_blanks(&in);
    if (bytes_left(&in) > 0)
        snprintf(out->warning, sizeof out->warning, "%zu bytes after the first image were not read",
                 bytes_left(&in));
    return true;
}

static bool write_big_endian(const uint16_t *samples, size_t count, FILE *file)
{
    uint8_t block[1 << 16];

    while (count > 0) {
        size_t used = 0;
        for (; count > 0 && used < sizeof block; count--, samples++) {
            block[used++] = (uint8_t)(*samples >> 8);
            block[used++] = (uint8_t)*samples;
        }
        if (!output_bytes(file, block, used))
            return false;
    }
    return true;
}

bool encode_pnm(const image *img, FILE *file)
{
    const conv_tensor *view = &img->view;
    char header[64];
    const int length = snprintf(
        header, sizeof header, "P%d\n%" PRId64 " %" PRId64 "\n%" PRId32 "\n",
        view->size[AXIS_C] == 1 ? 5 : 6, view->size[AXIS_W], view->size[AXIS_H], img->maxval);

    if (!output_bytes(file, header, (size_t)length))
        return false;
    if (view->type == CONV_U16)
        return write_big_endian(view->data, view_bytes(view) / 2, file);
    return output_bytes(file, view->data, view_bytes(view));
}
