/* Reads and writes NumPy's .npy format, versions 1 to 3. */
#include "files/codecs.h"
#include "files/failure.h"
#include "files/huge_pages.h"
#include "files/output.h"
#include "files/rows.h"
#include "files/samples.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAGIC_BYTES = 6, MAX_HEADER_BYTES = 16384, HEADER_ALIGNMENT = 64 };

/* Samples that need conversion pass through a buffer that stays in the L2 cache. */
enum { CONVERSION_BYTES = 1 << 16 };

typedef struct npy_header {
    sample_format format;
    bool fortran_order, is_scalar;
    int rank;
    int64_t shape[CONV_MAX_RANK];
    size_t data_offset;
} npy_header;

/* Which of an image's axes an array has, in order. */
static const struct {
    int rank, axis[4];
} layouts[] = {
    [AXES_HW] = {2, {AXIS_H, AXIS_W}},
    [AXES_HWC] = {3, {AXIS_H, AXIS_W, AXIS_C}},
    [AXES_CHW] = {3, {AXIS_C, AXIS_H, AXIS_W}},
    [AXES_NHW] = {3, {AXIS_N, AXIS_H, AXIS_W}},
    [AXES_NCHW] = {4, {AXIS_N, AXIS_C, AXIS_H, AXIS_W}},
    [AXES_NHWC] = {4, {AXIS_N, AXIS_H, AXIS_W, AXIS_C}},
};

/* Where the value of a key starts in the header's Python dictionary; "" without the key. */
static const char *find_value(const char *dictionary, const char *key)
{
    const char *at = strstr(dictionary, key);

    at = at ? strchr(at, ':') : NULL;
    return at ? at + 1 + strspn(at + 1, " ") : "";
}

static bool parse_dtype(const char *text, sample_format *format)
{
    if (*text != '\'' && *text != '"')
        return FAIL("the .npy header names no plain dtype");

    const char *name = text + 1, *kind = name + (*name && strchr("<>|=", *name));
    const int length = (int)strcspn(name, "'\"");
    if (name + length == kind + 2 && isdigit((unsigned char)kind[1])) {
        format->kind = *kind == 'b' ? 'u' : *kind;
        format->bits = 8 * (kind[1] - '0');
        format->swapped = format->bits > 8 && *name == (machine_is_little_endian() ? '>' : '<');
    }
    return sample_format_is_known(*format) ||
           FAIL("the dtype '%.*s' is not bool, an integer or a float of up to 64 bits",
                length < 40 ? length : 40, name);
}

static bool parse_shape(const char *text, npy_header *header)
{
    if (*text != '(')
        return FAIL("the .npy header has no shape");
    for (const char *at = text + 1 + strspn(text + 1, " "); *at != ')';) {
        char *end;
        errno = 0;
        const long long size = strtoll(at, &end, 10);
        if (!isdigit((unsigned char)*at) || errno != 0)
            return FAIL("the shape %.*s) is malformed", (int)strcspn(text, ")\n"), text);
        if (header->rank == CONV_MAX_RANK)
            return FAIL("the array has more than %d axes", CONV_MAX_RANK);
        header->shape[header->rank++] = size;
        at = end + strspn(end, "L, "); /* Python 2 wrote 640L. */
    }
    header->is_scalar = header->rank == 0;
    if (header->is_scalar)
        header->shape[header->rank++] = 1;
    return true;
}

static bool parse_header(const uint8_t *data, size_t size, npy_header *header)
{
    const size_t length_at = MAGIC_BYTES + 2;
    char dictionary[MAX_HEADER_BYTES + 1];
    size_t length = 0;

    if (size < length_at + 4)
        return FAIL("the .npy header is truncated after %zu bytes", size);
    const int version = data[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return FAIL("version %d of the .npy format is not known", version);
    const size_t start = length_at + (version == 1 ? 2 : 4);
    for (size_t i = start; i-- > length_at;)
        length = length << 8 | data[i];
    if (length > size - start)
        return FAIL("truncated: the .npy header needs %zu bytes, and has %zu", length,
                    size - start);
    if (length > MAX_HEADER_BYTES)
        return FAIL("a .npy header of %zu bytes is past the limit of %d", length, MAX_HEADER_BYTES);
    memcpy(dictionary, data + start, length);
    dictionary[length] = '\0';
    header->data_offset = start + length;

    const char *order = find_value(dictionary, "fortran_order");
    header->fortran_order = strncmp(order, "True", 4) == 0;
    if (!header->fortran_order && strncmp(order, "False", 5) != 0)
        return FAIL("the .npy header has no fortran_order");
    return parse_dtype(find_value(dictionary, "descr"), &header->format) &&
           parse_shape(find_value(dictionary, "shape"), header);
}

/* Describes the array, without its data, once the file is known to hold all of it. */
static bool describe(const npy_header *header, size_t size, conv_tensor *view, image *out)
{
    const size_t held = size - header->data_offset;
    double declared = header->format.bits / 8.0;

    for (int axis = 0; axis < header->rank; axis++) {
        if (header->shape[axis] == 0)
            return FAIL("the array is empty: axis %d has size 0", axis);
        declared *= (double)header->shape[axis];
    }
    if (declared > (double)held)
        return FAIL("truncated: the header promises %.0f bytes of samples, and the file holds %zu",
                    declared, held);
    if (declared < (double)held)
        snprintf(out->warning, sizeof out->warning, "%zu bytes after the first array were not read",
                 held - (size_t)declared);

    const conv_type type = sample_format_type(header->format);
    *view = conv_tensor_dense(NULL, type, header->rank, header->shape);
    if (header->fortran_order) {
        view->stride[0] = conv_type_size(type);
        for (int axis = 1; axis < header->rank; axis++)
            view->stride[axis] = view->stride[axis - 1] * view->size[axis - 1];
    }
    return true;
}

/* Native, aligned samples are used in place. Others are converted into new storage. */
static bool attach_samples(const npy_header *header, const uint8_t *data, image *out)
{
    const sample_format format = header->format;
    const uint8_t *samples = data + header->data_offset;
    const size_t sample_size = sample_bytes(out->view.type);
    const size_t bytes = view_bytes(&out->view);

    out->maxval = type_maxval(out->view.type);
    if (sample_format_is_native(format) && (uintptr_t)samples % sample_size == 0) {
        out->view.data = (void *)(uintptr_t)samples;
        return true;
    }
    out->storage = out->view.data = malloc_in_huge_pages(bytes);
    if (!out->storage)
        return FAIL("no memory for the %zu bytes of an array", bytes);
    samples_convert(samples, format, bytes / sample_size, out->storage, sample_size, out);
    return true;
}

static bool choose_axes(const conv_tensor *array, const read_options *options, image_axes *axes)
{
    const image_axes layout = options->layout;
    const int64_t *size = array->size;

    if (array->rank < 2 || array->rank > 4)
        return FAIL("an image has 2, 3 or 4 axes, and this array has %d", (int)array->rank);
    if (array->rank == 3 && layout == AXES_ANY && size[2] > 4)
        return FAIL("say what the axes of this %" PRId64 " x %" PRId64 " x %" PRId64
                    " array are, with --layout hwc, chw or nhw",
                    size[0], size[1], size[2]);
    if (array->rank == 3)
        *axes = layout == AXES_ANY ? AXES_HWC : layout;
    else if (array->rank == 4 && options->is_volume && layout != AXES_CHW &&
             (layout == AXES_HWC || size[3] <= 4))
        *axes = AXES_NHWC;
    else
        *axes = array->rank == 2 ? AXES_HW : AXES_NCHW;
    return true;
}

static bool describe_image(const npy_header *header, size_t size, const read_options *options,
                           image *out)
{
    conv_tensor array;

    if (!describe(header, size, &array, out) || !choose_axes(&array, options, &out->axes))
        return false;
    out->view = conv_tensor_planar(NULL, array.type, 1, 1, 1, 1);
    for (int i = 0; i < array.rank; i++) {
        out->view.size[layouts[out->axes].axis[i]] = array.size[i];
        out->view.stride[layouts[out->axes].axis[i]] = array.stride[i];
    }
    return true;
}

bool decode_npy(const uint8_t *data, size_t size, const read_options *options, image *out)
{
    npy_header header = {0};

    return parse_header(data, size, &header) && describe_image(&header, size, options, out) &&
           image_check_size(out->view.size, options->max_pixels) &&
           attach_samples(&header, data, out);
}

/* An array that is no image may be a kernel or a network's input, which have their own checks. */
bool check_npy_header(blob head, size_t file_size, const read_options *options)
{
    npy_header header = {0};
    image array = {0};

    if (!parse_header(head.data, head.size, &header) ||
        !describe(&header, file_size, &array.view, &array))
        return false;
    return !describe_image(&header, file_size, options, &array) ||
           image_check_size(array.view.size, options->max_pixels);
}

static bool decode_rows(row_reader *in, int64_t page, int64_t top, const conv_tensor *rows)
{
    const npy_header *header = in->state;
    const conv_tensor *whole = &in->header.view;
    const size_t sample_size = sample_bytes(whole->type), stored = (size_t)header->format.bits / 8;
    const bool is_interleaved = in->header.axes == AXES_HWC || in->header.axes == AXES_NHWC;
    const int64_t planes = is_interleaved ? 1 : whole->size[AXIS_C];
    const int64_t row_length = whole->size[AXIS_W] * whole->size[AXIS_C] / planes;
    const size_t length = (size_t)(rows->size[AXIS_H] * row_length);
    const bool is_direct = sample_format_is_native(header->format);
    const size_t batch = is_direct ? length : CONVERSION_BYTES / stored;
    uint8_t raw[CONVERSION_BYTES];

    for (int64_t c = 0; c < planes; c++) {
        const int64_t row = (page * planes + c) * whole->size[AXIS_H] + top;
        const uint64_t start = header->data_offset + (uint64_t)(row * row_length) * stored;
        for (size_t done = 0; done < length; done += batch) {
            const size_t count = length - done < batch ? length - done : batch;
            uint8_t *to = (uint8_t *)view_row(rows, 0, c, 0) + done * sample_size;
            if (!input_read_at(&in->file, is_direct ? to : raw, count * stored,
                               start + done * stored))
                return false;
            if (!is_direct)
                samples_convert(raw, header->format, count, to, sample_size, &in->chunk);
        }
    }
    return true;
}

bool rows_open_npy(row_reader *in, const read_options *options)
{
    uint8_t head[MAX_HEADER_BYTES];
    const size_t head_size = in->file.size < sizeof head ? in->file.size : sizeof head;
    npy_header *header = in->state = calloc(1, sizeof *header);
    image array = {0};

    if (!header || !input_read_at(&in->file, head, head_size, 0) ||
        !parse_header(head, head_size, header) || header->fortran_order ||
        !describe_image(header, in->file.size, options, &array))
        return false;
    const size_t samples = view_bytes(&array.view) / sample_bytes(array.view.type);
    const size_t page_bytes = samples / (size_t)array.view.size[AXIS_N] * (header->format.bits / 8);
    if (!image_select_page(options, &array))
        return false;
    if (options->page_number)
        header->data_offset += (size_t)(options->page_number - 1) * page_bytes;
    in->header = array;
    in->decode = decode_rows;
    return image_describe(&in->header, array.view.type, array.view.size, INT64_MAX);
}

static bool read_array_header(const uint8_t *data, size_t size, int64_t max_elements,
                              npy_header *header, image *out)
{
    const int64_t addressable = PTRDIFF_MAX / conv_type_size(CONV_F64);
    const int64_t limit = max_elements < addressable ? max_elements : addressable;
    int64_t count = 1;

    if (!parse_header(data, size, header) || !describe(header, size, &out->view, out))
        return false;
    for (int axis = 0; axis < header->rank; axis++)
        count *= header->shape[axis];
    return count <= limit ||
           FAIL("%" PRId64 " elements are past the limit of %" PRId64, count, limit);
}

bool decode_npy_array(const uint8_t *data, size_t size, int64_t max_elements, image *out)
{
    npy_header header = {0};

    return read_array_header(data, size, max_elements, &header, out) &&
           attach_samples(&header, data, out);
}

/* Converts int32 or int64 samples to CONV_I64, and widens the view's f32 strides to match. */
static bool attach_indices(const npy_header *header, const uint8_t *data, image *out)
{
    const size_t count = view_bytes(&out->view) / sizeof(float), bytes = header->format.bits / 8;
    const bool is_little_endian = machine_is_little_endian() != header->format.swapped;
    const uint64_t sign = UINT64_C(1) << (header->format.bits - 1);
    int64_t *indices = out->storage = out->view.data = calloc(count, sizeof *indices);

    if (!indices)
        return FAIL("no memory for %zu integers", count);
    for (size_t i = 0; i < count; i++) {
        const uint8_t *sample = data + header->data_offset + i * bytes;
        uint64_t bits = 0;
        for (size_t byte = 0; byte < bytes; byte++)
            bits = bits << 8 | sample[is_little_endian ? bytes - 1 - byte : byte];
        indices[i] = (int64_t)((bits ^ sign) - sign);
    }
    out->view.type = CONV_I64;
    for (int axis = 0; axis < out->view.rank; axis++)
        out->view.stride[axis] *= sizeof *indices / sizeof(float);
    return true;
}

bool decode_npy_tensor(const uint8_t *data, size_t size, int64_t max_elements, image *out)
{
    npy_header header = {0};

    if (!read_array_header(data, size, max_elements, &header, out))
        return false;
    const bool holds_indices = header.format.kind == 'i' && header.format.bits >= 32;
    const bool ok = (holds_indices ? attach_indices : attach_samples)(&header, data, out) &&
                    samples_narrow_f64(out);
    out->view.rank -= header.is_scalar;
    return ok;
}

bool encode_npy_tensor(const conv_tensor *view, FILE *file)
{
    const char dtype[] = {traits_of(view->type)->kind, (char)('0' + sample_bytes(view->type)),
                          '\0'};
    const char *order = view->type == CONV_U8 ? "|" : machine_is_little_endian() ? "<" : ">";
    char header[4 * HEADER_ALIGNMENT] = "\x93NUMPY\x01";
    const int start = MAGIC_BYTES + 4;
    int used = start;

    used += snprintf(header + used, sizeof header - used,
                     "{'descr': '%s%s', 'fortran_order': False, 'shape': (", order, dtype);
    for (int i = 0; i < view->rank; i++)
        used += snprintf(header + used, sizeof header - used, "%s%" PRId64, i ? ", " : "",
                         view->size[i]);
    used += snprintf(header + used, sizeof header - used, "%s), }", view->rank == 1 ? "," : "");
    while ((used + 1) % HEADER_ALIGNMENT != 0)
        header[used++] = ' ';
    header[used++] = '\n';
    header[MAGIC_BYTES + 2] = (char)(used - start);
    return output_bytes(file, header, (size_t)used) &&
           (!view->data || output_bytes(file, view->data, view_bytes(view)));
}

bool encode_npy(const image *img, FILE *file)
{
    const int rank = layouts[img->axes].rank;
    int64_t size[4] = {0};

    for (int i = 0; i < rank; i++)
        size[i] = img->view.size[layouts[img->axes].axis[i]];
    const conv_tensor array = conv_tensor_dense(img->view.data, img->view.type, rank, size);
    return encode_npy_tensor(&array, file);
}
