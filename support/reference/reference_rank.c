/* The float64 reference of rank filters: it sorts every window. */
#include "reference_rank.h"

#include "reference.h"

#include <float.h>
#include <stdlib.h>

enum { AXES = 3 };

typedef struct sample {
    double value;
    bool is_missing;
} sample;

typedef struct filter {
    const conv_rank_desc *desc;
    conv_type type;
    int64_t size[AXES], voxels; /* Of one channel. */
    int64_t (*offsets)[AXES], count;
    double *window;
} filter;

/* The element at a flat index, in which the last axis varies fastest. */
static double load(const conv_tensor *tensor, int64_t index)
{
    const char *at = (const char *)tensor->data + tensor->offset;
    for (int64_t axis = tensor->rank - 1; axis >= 0; axis--) {
        at += index % tensor->size[axis] * tensor->stride[axis];
        index /= tensor->size[axis];
    }
    return reference_sample(tensor->type, at);
}

/* The size of the axis that has `later` axes after it. */
static int64_t size_from_end(const conv_tensor *tensor, int later)
{
    return later < tensor->rank ? tensor->size[tensor->rank - 1 - later] : 1;
}

static double in_type(conv_type type, double value)
{
    value = type == CONV_F32 ? (float)value : reference_round(type, value);
    return value == 0 ? 0 : value;
}

static sample classify(const filter *f, double value)
{
    const conv_missing missing = f->desc->missing;
    const double given = f->desc->missing_value;
    const bool has_value = missing == CONV_MISSING_VALUE || missing == CONV_MISSING_VALUE_TO_NAN;
    return (sample){value,
                    (missing != CONV_MISSING_NONE && isnan(value)) ||
                        (has_value && value == (f->type == CONV_F32 ? (float)given : given))};
}

static int compare(const void *a, const void *b)
{
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

/* A `direction` of -1 rotates the footprint by 180 degrees. */
static sample filter_voxel(const filter *f, conv_rank rank, int direction, const sample *in,
                           int64_t voxel)
{
    const int64_t at[AXES] = {voxel / f->size[2] / f->size[1], voxel / f->size[2] % f->size[1],
                              voxel % f->size[2]};
    const sample border = classify(f, in_type(f->type, f->desc->border_value));
    int64_t count = 0;
    if (in[voxel].is_missing)
        return in[voxel];
    for (int64_t k = 0; k < f->count; k++) {
        int64_t index = 0;
        for (int a = 0; a < AXES && index >= 0; a++) {
            const int64_t i =
                reference_fold(f->desc->border, at[a] + direction * f->offsets[k][a], f->size[a]);
            index = i < 0 ? -1 : index * f->size[a] + i;
        }
        const sample s = index < 0 ? border : in[index];
        if (s.is_missing)
            continue;
        if (isnan(s.value))
            return s;
        f->window[count++] = s.value;
    }
    if (count == 0)
        return (sample){0, true};
    if (rank == CONV_RANK_MEDIAN) {
        qsort(f->window, (size_t)count, sizeof *f->window, compare);
        return (sample){f->window[count / 2], false};
    }
    double extreme = f->window[0];
    for (int64_t k = 1; k < count; k++)
        if (rank == CONV_RANK_MIN ? f->window[k] < extreme : f->window[k] > extreme)
            extreme = f->window[k];
    return (sample){extreme, false};
}

static double after_marker(conv_type type, double marker)
{
    if (type == CONV_F32)
        return marker == 0 ? FLT_MIN : nextafterf((float)marker, marker < FLT_MAX ? INFINITY : 0);
    if (type == CONV_F64)
        return marker == 0 ? DBL_MIN : nextafter(marker, marker < DBL_MAX ? INFINITY : 0);
    return reference_round(type, marker + 1) > marker ? marker + 1 : marker - 1;
}

static double output_of(const filter *f, sample result, double input)
{
    const bool marks = f->desc->missing == CONV_MISSING_VALUE;
    const double value =
        in_type(f->type, f->desc->rank == CONV_RANK_TOPHAT     ? input - result.value
                         : f->desc->rank == CONV_RANK_BLACKHAT ? result.value - input
                                                               : result.value);
    if (result.is_missing || (marks && isnan(value)))
        return in_type(f->type, marks ? f->desc->missing_value : NAN);
    return marks && classify(f, value).is_missing ? after_marker(f->type, value) : value;
}

/* `in` is followed by room for as many samples. */
static void filter_channel(const filter *f, sample *in, double *out)
{
    conv_rank rank = f->desc->rank;
    const sample *from = in;
    int direction = 1;
    if (rank > CONV_RANK_MAX) {
        const bool opens = rank == CONV_RANK_OPEN || rank == CONV_RANK_TOPHAT;
        direction = opens ? -1 : 1;
        for (int64_t v = 0; v < f->voxels; v++)
            in[f->voxels + v] =
                filter_voxel(f, opens ? CONV_RANK_MIN : CONV_RANK_MAX, -direction, in, v);
        rank = opens ? CONV_RANK_MAX : CONV_RANK_MIN;
        from = in + f->voxels;
    }
    for (int64_t v = 0; v < f->voxels; v++)
        out[v] = output_of(f, filter_voxel(f, rank, direction, from, v), in[v].value);
}

static void list_offsets(filter *f, const int64_t box[AXES])
{
    const conv_rank_desc *d = f->desc;
    for (int64_t i = 0; i < box[0] * box[1] * box[2]; i++) {
        if (d->footprint.rank && load(&d->footprint, i) == 0)
            continue;
        int64_t *offset = f->offsets[f->count++];
        offset[0] = i / box[2] / box[1] - box[0] / 2 - d->origin_z;
        offset[1] = i / box[2] % box[1] - box[1] / 2 - d->origin_y;
        offset[2] = i % box[2] - box[2] / 2 - d->origin_x;
    }
}

double *reference_rank(const conv_rank_desc *desc, const conv_tensor *input)
{
    filter f = {.desc = desc, .type = input->type};
    for (int a = 0; a < AXES; a++)
        f.size[a] = a > 0 || desc->volume ? size_from_end(input, AXES - 1 - a) : 1;
    f.voxels = f.size[0] * f.size[1] * f.size[2];
    int64_t box[AXES] = {desc->depth, desc->height, desc->width}, total = 1;
    for (int a = 0; a < AXES && desc->footprint.rank; a++)
        box[a] = size_from_end(&desc->footprint, AXES - 1 - a);
    for (int axis = 0; axis < input->rank; axis++)
        total *= input->size[axis];

    const size_t elements = (size_t)(box[0] * box[1] * box[2]);
    f.offsets = calloc(elements, sizeof *f.offsets);
    f.window = calloc(elements, sizeof *f.window);
    sample *in = calloc(2 * (size_t)f.voxels, sizeof *in);
    double *out = f.offsets && f.window && in ? calloc((size_t)total, sizeof *out) : NULL;
    if (out)
        list_offsets(&f, box);
    for (int64_t first = 0; out && first < total; first += f.voxels) {
        for (int64_t v = 0; v < f.voxels; v++)
            in[v] = classify(&f, load(input, first + v));
        filter_channel(&f, in, out + first);
    }
    free(f.offsets);
    free(f.window);
    free(in);
    return out;
}
