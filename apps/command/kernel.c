/* Builds or loads the weights and bias of conv filter, and computes their sums. */
#include "kernel.h"

#include "backend.h"
#include "files/numbers.h"
#include "files/stack.h"
#include "files/text.h"

#include <conv/filter.h>

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NAMED_KERNELS "sobel-x|sobel-y|sobel-z|laplace|sharpen"

/* No fast algorithm takes a longer column or row. */
enum { MAX_SIDE = 16384, MAX_SIGMA = (MAX_SIDE - 1) / 8, MAX_WEIGHTS = 1 << 26 };
enum { MAX_AMOUNT = 1000 };

/* The rounding error of a sum of weights that were f32, as a share of their magnitudes. */
#define F32_NOISE 1e-7

int64_t kernel_gaussian_taps(double sigma)
{
    return 2 * (int64_t)ceil(4 * sigma) + 1;
}

/* One sigma is for all the axes, and two leave out the depth. A sigma of 0 leaves out its axis. */
static bool parse_sigmas(const char *text, kernel_spec *spec)
{
    double given[3];
    int count = 0;
    char *end;

    do {
        given[count] = strtod(text, &end);
        if (end == text || !(given[count] >= 0 && given[count] <= MAX_SIGMA))
            return false;
        text = end + 1;
    } while (++count < 3 && *end == ',');
    int64_t sides[3];
    for (int axis = 0; axis < 3; axis++) {
        spec->sigma[axis] = count == 1         ? given[0]
                            : axis < 3 - count ? 0
                                               : given[axis - (3 - count)];
        sides[axis] = kernel_gaussian_taps(spec->sigma[axis]);
    }
    spec->size = (size_3d){sides[0], sides[1], sides[2], count == 3};
    return *end == '\0' && sides[0] * sides[1] * sides[2] > 1;
}

/* A sigma for all the axes, and a second number. */
static bool parse_pair(const char *text, double min_second, double max_second, kernel_spec *spec)
{
    char *end;
    const double sigma = strtod(text, &end);

    spec->sigma[0] = spec->sigma[1] = spec->sigma[2] = sigma;
    return end != text && *end == ',' && sigma >= 0 && sigma <= MAX_SIGMA &&
           parse_real(end + 1, &spec->second) && spec->second >= min_second &&
           spec->second <= max_second;
}

static bool parse_parameters(const char *text, const char *name, kernel_spec *spec)
{
    switch (spec->source) {
    case KERNEL_BOX:
        return (parse_size_3d(text, &spec->size) && spec->size.depth <= MAX_SIDE &&
                spec->size.height <= MAX_SIDE && spec->size.width <= MAX_SIDE) ||
               FAIL("expected sides from 1 to %d, such as box:5 or box:3x7", MAX_SIDE);
    case KERNEL_DOG:
        return parse_pair(text, 0, MAX_SIGMA, spec) ||
               FAIL("expected two sigmas from 0 to %d, such as dog:1,1.6", MAX_SIGMA);
    case KERNEL_UNSHARP:
        return parse_pair(text, -MAX_AMOUNT, MAX_AMOUNT, spec) ||
               FAIL("expected a sigma from 0 to %d and an amount of at most %d, such as "
                    "unsharp:2,0.5",
                    MAX_SIGMA, MAX_AMOUNT);
    default:
        return parse_sigmas(text, spec) ||
               FAIL("expected a sigma above 0 and up to %d, such as %s1.5, or one for each axis, "
                    "such as %s0,2",
                    MAX_SIGMA, name, name);
    }
}

bool parse_kernel(const char *text, void *field)
{
    /* In the order of kernel_source. */
    static const char *const PREFIXES[] = {
        "gauss:", "box:", "log:", "dog:", "unsharp:", "gradient:"};
    kernel_spec *spec = field;
    int index;

    *spec = (kernel_spec){.text = text, .source = KERNEL_FILE};
    if (parse_choice(text, NAMED_KERNELS, &index))
        spec->source = (kernel_source)index;
    for (size_t i = 0; i < sizeof PREFIXES / sizeof *PREFIXES; i++) {
        if (strncmp(text, PREFIXES[i], strlen(PREFIXES[i])) == 0) {
            spec->source = (kernel_source)(KERNEL_GAUSS + i);
            return parse_parameters(text + strlen(PREFIXES[i]), PREFIXES[i], spec);
        }
    }
    return *text || FAIL("the value is empty");
}

static int64_t element_count(const conv_tensor *values)
{
    return values->rank ? (int64_t)(view_bytes(values) / sizeof(double)) : 0;
}

static bool allocate(conv_tensor *values, int rank, const int64_t *size)
{
    double count = 1;

    for (int axis = 0; axis < rank; axis++)
        count *= (double)size[axis];
    if (count > MAX_WEIGHTS)
        return FAIL("%.0f weights are past the limit of %d", count, MAX_WEIGHTS);
    *values = conv_tensor_dense(calloc((size_t)count, sizeof(double)), CONV_F64, rank, size);
    return values->data || FAIL("no memory for %.0f weights", count);
}

/* Copies a view of any type, rank and strides to packed f64, and refuses non-finite values. */
static bool copy_values(const conv_tensor *from, conv_tensor *to)
{
    if (!allocate(to, (int)from->rank, from->size))
        return false;

    double *values = to->data;
    for (int64_t i = 0, count = element_count(to); i < count; i++) {
        int64_t offset = from->offset, rest = i;
        for (int axis = (int)from->rank; axis-- > 0; rest /= from->size[axis])
            offset += rest % from->size[axis] * from->stride[axis];
        values[i] = sample_get((const char *)from->data + offset, from->type);
        if (!isfinite(values[i]))
            return FAIL("element %" PRId64 " is %g, and must be finite", i, values[i]);
    }
    return true;
}

bool kernel_make_gaussian(double sigma, int order, int64_t count, conv_tensor *line)
{
    return allocate(line, 1, &count) &&
           library_ok(conv_gaussian_taps(sigma, order, count, line->data));
}

/* One factor of gauss or of box, along z, y or x. */
static bool make_blur(const kernel_spec *spec, int axis, conv_tensor *line)
{
    const int64_t count = (int64_t[]){spec->size.depth, spec->size.height, spec->size.width}[axis];

    if (spec->source == KERNEL_GAUSS)
        return kernel_make_gaussian(spec->sigma[axis], 0, count, line);
    if (!allocate(line, 1, &count))
        return false;
    for (int64_t i = 0; i < count; i++)
        ((double *)line->data)[i] = 1 / (double)count;
    return true;
}

/* `also_across` is NULL for an image. */
static bool make_sobel(conv_tensor *along, conv_tensor *across, conv_tensor *also_across)
{
    const conv_tensor difference = conv_tensor_vector((const float[]){-1, 0, 1}, 3);
    const conv_tensor smoothing = conv_tensor_vector((const float[]){1, 2, 1}, 3);

    return copy_values(&difference, along) && copy_values(&smoothing, across) &&
           (!also_across || copy_values(&smoothing, also_across));
}

/* The identity times `sum`, plus the Laplacian of so many axes times `arm`. */
static bool make_cross(int axes, double sum, double arm, conv_tensor *weights)
{
    if (!allocate(weights, axes, (const int64_t[]){3, 3, 3}))
        return false;
    double *centre = (double *)weights->data + element_count(weights) / 2;
    *centre = sum - 2 * axes * arm;
    for (int axis = 0, step = 1; axis < axes; axis++, step *= 3)
        centre[-step] = centre[step] = arm;
    return true;
}

/* Image editors save grey as RGB with an opaque alpha, so both are accepted. */
static bool check_grey(const image_format *format, image *img)
{
    const conv_tensor view = img->view;
    const int64_t colours = image_colour_count(img);

    (void)format;
    for (int64_t row = 0; row < view.size[AXIS_N] * view.size[AXIS_H]; row++) {
        const int64_t page = row / view.size[AXIS_H], y = row % view.size[AXIS_H];
        for (int64_t c = 1; c < view.size[AXIS_C]; c++) {
            for (int64_t x = 0; x < view.size[AXIS_W]; x++) {
                const char *pixel = (char *)view_row(&view, page, 0, y) + x * view.stride[AXIS_W];
                const void *model = c < colours ? pixel : view_row(&view, 0, c, 0);
                if (memcmp(pixel + c * view.stride[AXIS_C], model, sample_bytes(view.type)) != 0)
                    return FAIL("an image that is a kernel must be grey and opaque, and the pixel "
                                "at x %" PRId64 ", y %" PRId64 " is not",
                                x, y);
            }
        }
    }
    return true;
}

/* Makes the view H x W, or D x H x W for a stack. */
static bool reduce_image(const image_format *format, grey_converter *to_grey, image *img)
{
    const int64_t pages = img->view.size[AXIS_N];
    stack_axes axes = {1, 1, 1};

    if (pages > 1 && !(stack_find_axes(img, &axes) && axes.depth == pages))
        return FAIL("its %" PRId64 " pages are not the slices of one volume of one channel", pages);
    if (!to_grey(format, img))
        return false;
    const conv_tensor view = img->view;
    img->view.rank = 0;
    for (int axis = pages > 1 ? AXIS_N : AXIS_H; axis <= AXIS_W; axis++) {
        if (axis == AXIS_C)
            continue;
        img->view.size[img->view.rank] = view.size[axis];
        img->view.stride[img->view.rank++] = view.stride[axis];
    }
    return true;
}

static bool decode_values(input *file, grey_converter *to_grey, image *values)
{
    const image_format *format = format_of_file(file);
    const read_options options = {.max_pixels = MAX_WEIGHTS};

    if (!(format || text_check_size(file->size)) || !format_load_input(file, &options))
        return false;
    if (format && format->is_array)
        return decode_npy_array(file->data, file->size, MAX_WEIGHTS, values);
    if (format)
        return image_decode(file->data, file->size, &options, values) &&
               reduce_image(format, to_grey, values);
    return numbers_parse(file->data, file->size, values);
}

bool kernel_load_values(const char *path, grey_converter *to_grey, conv_tensor *to)
{
    image values = {0};
    input file;

    const bool ok =
        input_close(&file, input_open(path, &file) && decode_values(&file, to_grey, &values)) &&
        copy_values(&values.view, to);
    input_free(&file);
    if (ok)
        notify_of_warning(path, &values);
    image_free(&values);
    return ok || FAIL_IN(path);
}

static bool load_weights(const char *path, bool is_volume, conv_tensor *weights)
{
    if (!strpbrk(path, "./") && access(path, F_OK) != 0)
        return FAIL(
            "the kernel '%s' is neither a file nor "
            "gauss:SIGMA|box:N|log:SIGMA|dog:S1,S2|unsharp:S,AMOUNT|gradient:SIGMA|" NAMED_KERNELS,
            path);
    if (!kernel_load_values(path, check_grey, weights))
        return false;
    if (is_volume)
        return weights->rank == 3 || weights->rank == 5 ||
               FAIL("%s: with --volume a kernel is D x H x W or K x C x D x H x W, and this array "
                    "has "
                    "%d axes",
                    path, (int)weights->rank);
    if (weights->rank == 1)
        *weights =
            conv_tensor_dense(weights->data, CONV_F64, 2, (const int64_t[]){1, weights->size[0]});
    return weights->rank == 2 || weights->rank == 4 ||
           FAIL("%s: a kernel is H x W or K x C x H x W, and this array has %d axes%s", path,
                (int)weights->rank,
                weights->rank == 3 || weights->rank == 5 ? "; a stack takes it with --volume" : "");
}

bool kernel_load(const kernel_spec *spec, bool is_volume, kernel *out)
{
    conv_tensor *tube = is_volume ? &out->tube : NULL;

    *out = (kernel){0};
    switch (spec->source) {
    case KERNEL_SOBEL_X:
        return make_sobel(&out->row, &out->column, tube);
    case KERNEL_SOBEL_Y:
        return make_sobel(&out->column, &out->row, tube);
    case KERNEL_SOBEL_Z:
        return make_sobel(&out->tube, &out->column, &out->row);
    case KERNEL_LAPLACE:
        return make_cross(2 + is_volume, 0, 1, &out->weights);
    case KERNEL_SHARPEN:
        return make_cross(2 + is_volume, 1, -1, &out->weights);
    case KERNEL_GAUSS:
    case KERNEL_BOX:
        return (!tube || make_blur(spec, 0, tube)) && make_blur(spec, 1, &out->column) &&
               make_blur(spec, 2, &out->row);
    default:
        return load_weights(spec->text, is_volume, &out->weights);
    }
}

bool kernel_load_bias(const char *path, kernel *out)
{
    bool is_line = false;

    if (!kernel_load_values(path, check_grey, &out->bias))
        return false;
    const int64_t count = element_count(&out->bias);
    for (int axis = 0; axis < out->bias.rank; axis++)
        is_line |= out->bias.size[axis] == count;
    for (int64_t i = 0; i < count && out->combination == TERM_LESS_A; i++)
        ((double *)out->bias.data)[i] *= -1; /* It is added to a term that is then subtracted. */
    out->bias = conv_tensor_dense(out->bias.data, CONV_F64, 1, &count);
    return is_line ||
           FAIL("%s: a bias is one row or one column, and these %" PRId64 " values are neither",
                path, count);
}

void kernel_free(kernel *filter)
{
    if (filter->next)
        kernel_free(filter->next);
    free(filter->next);
    free(filter->weights.data);
    free(filter->tube.data);
    free(filter->column.data);
    free(filter->row.data);
    free(filter->bias.data);
    *filter = (kernel){0};
}

/* The number of weights for one output channel. */
static int64_t filter_length(const conv_tensor *values)
{
    return element_count(values) / (values->rank >= 4 ? values->size[0] : 1);
}

static double sum_of(const double *values, int64_t count, bool absolute)
{
    double sum = 0;

    for (int64_t i = 0; i < count; i++)
        sum += absolute ? fabs(values[i]) : values[i];
    return sum;
}

static bool divide_by_sums(const conv_tensor *values)
{
    const int64_t length = filter_length(values), count = element_count(values);

    for (int64_t first = 0; first < count; first += length) {
        double *filter = (double *)values->data + first;
        const double sum = sum_of(filter, length, false);
        if (fabs(sum) <= F32_NOISE * sum_of(filter, length, true))
            return FAIL("--unit-sum: the kernel's weights sum to 0");
        for (int64_t i = 0; i < length; i++)
            filter[i] = filter[i] / sum;
    }
    return true;
}

bool kernel_scale_to_unit_sum(kernel *filter)
{
    return divide_by_sums(&filter->weights) && divide_by_sums(&filter->column) &&
           divide_by_sums(&filter->row) && divide_by_sums(&filter->tube);
}

bool kernel_expand(const kernel *filter, conv_tensor *weights)
{
    const bool is_volume = filter->tube.rank != 0;
    const int64_t size[3] = {is_volume ? filter->tube.size[0] : 1, filter->column.size[0],
                             filter->row.size[0]};
    const double *tube = filter->tube.data, *column = filter->column.data, *row = filter->row.data;

    if (!allocate(weights, 2 + is_volume, size + !is_volume))
        return false;
    double *next = weights->data;
    for (int64_t z = 0; z < size[0]; z++)
        for (int64_t y = 0; y < size[1]; y++)
            for (int64_t x = 0; x < size[2]; x++)
                *next++ = (is_volume ? tube[z] : 1) * column[y] * row[x];
    return true;
}

static double gain_of(const conv_tensor *values)
{
    const int64_t length = filter_length(values), count = element_count(values);
    double gain = 0;

    for (int64_t first = 0; first < count; first += length) {
        const double *filter = (const double *)values->data + first;
        const double sum = sum_of(filter, length, false);
        gain = sum == sum_of(filter, length, true) ? fmax(gain, sum) : INFINITY;
    }
    return gain;
}

static double gain_of_weights(const kernel *filter)
{
    if (filter->next)
        return INFINITY;
    return filter->weights.rank ? gain_of(&filter->weights)
                                : gain_of(&filter->column) * gain_of(&filter->row) *
                                      (filter->tube.rank ? gain_of(&filter->tube) : 1);
}

double kernel_gain(const kernel *filter)
{
    return filter->bias.rank ? INFINITY : gain_of_weights(filter);
}

bool kernel_smooths(const kernel *filter)
{
    const double gain = gain_of_weights(filter);
    return gain > 0 && gain < INFINITY;
}

static double common_sum(const conv_tensor *values)
{
    const int64_t length = filter_length(values), count = element_count(values);
    const double *weights = values->data;
    const double sum = sum_of(weights, length, false);
    const double noise = F32_NOISE * sum_of(weights, length, true);

    for (int64_t first = length; first < count; first += length)
        if (fabs(sum_of(weights + first, length, false) - sum) > 2 * noise)
            return NAN;
    return fabs(sum) <= noise ? 0 : sum;
}

double kernel_sum(const kernel *filter)
{
    const double other = filter->next ? kernel_sum(filter->next) : 0;
    const double own = filter->weights.rank
                           ? common_sum(&filter->weights)
                           : common_sum(&filter->column) * common_sum(&filter->row) *
                                 (filter->tube.rank ? common_sum(&filter->tube) : 1);
    const double sum = (filter->combination == TERM_LESS_A ? -own : own) +
                       (filter->combination == A_LESS_TERM ? -other : other);

    return fabs(sum) <= F32_NOISE * fabs(other) ? 0 : sum;
}

void kernel_describe(const kernel *filter, conv_desc *desc)
{
    desc->weights = filter->weights;
    desc->tube = filter->tube;
    desc->column = filter->column;
    desc->row = filter->row;
    desc->bias = filter->bias;
}
