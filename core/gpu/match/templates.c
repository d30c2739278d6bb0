/* Sorts the templates of a matching problem, describes them for the kernels, and uploads them. */
#include "base/arith.h"
#include "base/sort.h"
#include "gpu/match/scorer.h"

#include <string.h>

enum { FIRST_CLASS_SIDE = 48 }; /* Each later class takes templates of twice the side. */

/* An SSD errs by at most this, times the sum of the SSD and the template's centred energy. */
static const double SSD_ERROR = 3e-5;

_Static_assert((int)CONVI_GPU_CHANNELS == CONVI_MAX_TEMPLATE_CHANNELS, "the two are one limit");

int convi_size_class(const convi_packed_template *given)
{
    int number = 0;
    while ((convi_max(given->h, given->w) - 1) >> number >= FIRST_CLASS_SIDE)
        number++;
    return number;
}

int convi_compare_windows(const convi_packed_template *a, const convi_packed_template *b)
{
    const ptrdiff_t differences[] = {convi_size_class(a) - convi_size_class(b), a->h - b->h,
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
    const int order = convi_compare_windows(first, second);
    return order != 0 ? order < 0 : first < second;
}

/* Lowered by the scorer's error, so that no candidate is lost. */
static float min_signed_score(conv_method method, const convi_packed_template *given)
{
    const double threshold = given->threshold;
    const double ssd_error = SSD_ERROR * (fabs(threshold) + given->centred_energy);
    return nextafterf((float)(method == CONV_SSD ? -threshold - ssd_error : threshold), -INFINITY);
}

static convi_gpu_template describe(const convi_score_problem *problem,
                                   const convi_packed_template *given)
{
    const int h = (int)given->h, w = (int)given->w;
    convi_gpu_template made = {.h = h,
                               .w = w,
                               .top = problem->same_size ? -(h / 2) : 0,
                               .left = problem->same_size ? -(w / 2) : 0,
                               .rows = convi_map_side(problem, problem->frame.h, h),
                               .columns = convi_map_side(problem, problem->frame.w, w),
                               .index = (int)(given - problem->templates),
                               .pixels = (float)given->pixels,
                               .sigma = (float)sqrt(given->centred_energy / (double)given->pixels),
                               .rms = (float)sqrt(given->energy / (double)given->pixels),
                               .ccorr_tolerance = convi_ccorr_tolerance(given),
                               .min_signed_score = problem->mode == CONVI_MAPS
                                                       ? NAN
                                                       : min_signed_score(problem->method, given)};
    made.inverse_rms = made.rms > 0 ? 1 / made.rms : 0;
    for (int c = 0; c < problem->frame.c; c++) {
        made.mean[c].high = (float)given->mean[c];
        made.mean[c].low = (float)(given->mean[c] - made.mean[c].high);
    }
    return made;
}

void convi_gpu_templates_prepare(convi_resources *owner, convi_gpu_scorer *scorer)
{
    const convi_score_problem *problem = &scorer->problem;
    const convi_packed_template **sorted =
        convi_own_temporary(owner, problem->count, sizeof *sorted);
    convi_gpu_template *templates = convi_own_host(owner, problem->count, sizeof *templates);
    if (!templates)
        return;
    for (ptrdiff_t k = 0; k < problem->count; k++)
        sorted[k] = &problem->templates[k];
    convi_sort(sorted, problem->count, sizeof *sorted, precedes);

    ptrdiff_t count = 0;
    for (int k = 0; k < problem->count; k++) {
        const bool is_new = k == 0 || convi_compare_windows(sorted[k - 1], sorted[k]) != 0;
        templates[k] = describe(problem, sorted[k]);
        templates[k].window = is_new ? k : templates[k - 1].window;
        templates[k].first_value = count;
        count += problem->frame.c * sorted[k]->h * sorted[k]->w;
    }
    float *values = convi_own_temporary(owner, count, sizeof *values), *next = values;
    for (ptrdiff_t k = 0; values && k < problem->count; k++) {
        const convi_packed_template *given = sorted[k];
        const ptrdiff_t area = given->h * given->w;
        for (ptrdiff_t i = 0; i < problem->frame.c * area; i++)
            *next++ = !given->mask || given->mask[i % area] ? given->values[i] : NAN;
    }
    scorer->templates = templates;
    scorer->values = convi_own_upload(owner, values, count * sizeof *values);
}
