#include "backend_opencl/match/patterns.h"

#include "base/sort.h"
#include "runtime/array.h"

#include <string.h>

_Static_assert((int)NCC == CONV_NCC && (int)CCORR == CONV_CCORR && (int)SSD == CONV_SSD &&
                   (int)MAX_CHANNELS == CONVI_MAX_TEMPLATE_CHANNELS,
               "the kernels number methods as the API does");

int convi_cl_size_class(const convi_packed_template *given)
{
    int number = 0;
    while ((convi_max(given->h, given->w) - 1) >> number >= 48)
        number++;
    return number;
}

int convi_cl_compare_windows(const convi_packed_template *a, const convi_packed_template *b)
{
    const ptrdiff_t differences[] = {convi_cl_size_class(a) - convi_cl_size_class(b), a->h - b->h,
                                     a->w - b->w, !b->mask - !a->mask};
    for (int i = 0; i < CONVI_COUNT(differences); i++)
        if (differences[i] != 0)
            return differences[i] < 0 ? -1 : 1;
    return a->mask && b->mask ? memcmp(a->mask, b->mask, a->h * a->w) : 0;
}

static bool precedes(const void *a, const void *b)
{
    const convi_packed_template *first = *(const convi_packed_template *const *)a;
    const convi_packed_template *second = *(const convi_packed_template *const *)b;
    const int order = convi_cl_compare_windows(first, second);
    return order != 0 ? order < 0 : first < second;
}

/* Allows for the scorer's error, which for an SSD is bounded by the SSD and the deviation. */
static float min_merit(conv_method method, const convi_packed_template *given)
{
    const double threshold = given->threshold;
    const double merit = method == CONV_SSD
                             ? -threshold - 3e-5 * (fabs(threshold) + given->centred_energy)
                             : threshold;
    return nextafterf((float)merit, -INFINITY);
}

static template_info describe(const convi_score_problem *problem,
                              const convi_packed_template *given)
{
    const int h = (int)given->h, w = (int)given->w;
    template_info made = {
        .h = h,
        .w = w,
        .top = problem->same_size ? -(h / 2) : 0,
        .left = problem->same_size ? -(w / 2) : 0,
        .rows = convi_cl_map_side(problem, problem->frame.h, h),
        .columns = convi_cl_map_side(problem, problem->frame.w, w),
        .index = (int)(given - problem->templates),
        .pixels = (float)given->pixels,
        .sigma = (float)sqrt(given->centred_energy / (double)given->pixels),
        .rms = (float)sqrt(given->energy / (double)given->pixels),
        .min_merit = problem->mode == CONVI_MAPS ? NAN : min_merit(problem->method, given)};
    made.ccorr_tolerance = convi_ccorr_tolerance(given);
    made.inverse_rms = made.rms > 0 ? 1 / made.rms : 0;
    for (int c = 0; c < problem->frame.c; c++) {
        made.level[c] = (float)given->mean[c];
        made.offset[c] = (float)(given->mean[c] - made.level[c]);
    }
    return made;
}

static conv_status upload_values(const conv_context *ctx, const convi_score_problem *problem,
                                 convi_cl_templates *set)
{
    const ptrdiff_t channels = problem->frame.c;
    ptrdiff_t count = 0;
    for (template_info *each = set->host; each < set->host + problem->count; each++) {
        each->values = count;
        count += channels * each->h * each->w;
    }
    float *values = convi_allocate(ctx, count, sizeof *values), *next = values;
    for (ptrdiff_t k = 0; values && k < problem->count; k++) {
        const convi_packed_template *given = &problem->templates[set->host[k].index];
        const ptrdiff_t area = given->h * given->w;
        for (ptrdiff_t i = 0; i < channels * area; i++)
            *next++ = !given->mask || given->mask[i % area] ? given->values[i] : NAN;
    }
    return convi_cl_hand_over(ctx, values, count * sizeof *values, &set->values);
}

conv_status convi_cl_templates_prepare(const conv_context *ctx, const convi_score_problem *problem,
                                       convi_cl_templates *set)
{
    const convi_packed_template **sorted = convi_allocate(ctx, problem->count, sizeof *sorted);
    set->host = sorted ? convi_allocate(ctx, problem->count, sizeof *set->host) : NULL;
    if (!set->host) {
        convi_free(ctx, sorted);
        return CONV_ERR_MEMORY;
    }
    for (ptrdiff_t i = 0; i < problem->count; i++)
        sorted[i] = &problem->templates[i];
    convi_sort(sorted, problem->count, sizeof *sorted, precedes);
    for (ptrdiff_t i = 0; i < problem->count; i++)
        set->host[i] = describe(problem, sorted[i]);
    convi_free(ctx, sorted);

    const conv_status status = upload_values(ctx, problem, set);
    if (status != CONV_OK)
        return status;
    return convi_cl_upload(ctx, set->host, problem->count * sizeof *set->host, &set->device);
}

void convi_cl_templates_release(const conv_context *ctx, convi_cl_templates *set)
{
    convi_free(ctx, set->host);
    convi_cl_free(set->device);
    convi_cl_free(set->values);
}
