/* Builds the kernels of conv filter that are several separable terms, and combines their outputs.
 */
#include "compound.h"

#include <conv/filter.h>

#include <stdlib.h>

enum { AXES = 3 };

/* scale * the product of a Gaussian along each of z, y and x, one of which may be a derivative. */
typedef struct term {
    double sigma[AXES];
    int derived_axis, order;
    double scale;
} term;

/* A blur keeps positive weights and is subtracted, so that it leaves missing samples out. */
static int list_terms(const kernel_spec *spec, bool is_volume, term terms[MAX_TERMS],
                      combination *how)
{
    const double *s = spec->sigma, other = spec->second;
    int count = 0;

    if (spec->source == KERNEL_UNSHARP) {
        terms[count++] = (term){{s[0], s[1], s[2]}, .scale = fabs(other)};
        *how = other > 0 ? TERM_LESS_A : A_PLUS_TERM;
        terms[count++] = (term){.scale = 1 + other};
    } else if (spec->source == KERNEL_DOG) {
        const bool first_is_wider = s[2] > other;
        terms[!first_is_wider] = (term){{s[0], s[1], s[2]}, .scale = 1};
        terms[first_is_wider] = (term){{other, other, other}, .scale = 1};
        *how = first_is_wider ? A_LESS_TERM : TERM_LESS_A;
        count = 2;
    } else {
        *how = spec->source == KERNEL_LOG ? A_PLUS_TERM : HYPOTENUSE;
        for (int axis = !is_volume; axis < AXES; axis++)
            if (s[axis] > 0)
                terms[count++] =
                    (term){{s[0], s[1], s[2]}, axis, spec->source == KERNEL_LOG ? 2 : 1, 1};
    }
    return count;
}

/* A sampled second derivative does not sum to 0, so that multiple of the Gaussian is taken off. */
static bool remove_offset(double sigma, int64_t count, double *taps)
{
    conv_tensor blur = {0};
    double sum = 0;
    const bool ok = kernel_make_gaussian(sigma, 0, count, &blur);

    for (int64_t i = 0; i < count; i++)
        sum += taps[i];
    for (int64_t i = 0; ok && i < count; i++)
        taps[i] -= sum * ((const double *)blur.data)[i];
    free(blur.data);
    return ok;
}

/* With `widest`, the factor has as many taps as that term's. */
static bool make_factor(const term *t, int axis, const term *widest, conv_tensor *factor)
{
    const int order = axis == t->derived_axis ? t->order : 0;
    const int64_t count = kernel_gaussian_taps((widest ? widest : t)->sigma[axis]);

    if (!kernel_make_gaussian(t->sigma[axis], order, count, factor))
        return false;
    for (int64_t i = 0; axis == AXES - 1 && i < count; i++)
        ((double *)factor->data)[i] *= t->scale;
    return order != 2 || remove_offset(t->sigma[axis], count, factor->data);
}

bool compound_load(const kernel_spec *spec, bool is_volume, bool has_equal_sizes, kernel *out)
{
    term terms[MAX_TERMS];
    *out = (kernel){0};
    const int count = list_terms(spec, is_volume, terms, &out->combination);
    const term *widest = has_equal_sizes ? terms : NULL;

    for (const term *t = terms; t < terms + count; t++, out = out->next) {
        if ((is_volume && !make_factor(t, 0, widest, &out->tube)) ||
            !make_factor(t, 1, widest, &out->column) || !make_factor(t, 2, widest, &out->row))
            return false;
        if (t + 1 < terms + count && !(out->next = calloc(1, sizeof *out)))
            return FAIL("no memory for the kernel");
    }
    return true;
}

/* Called with a constant type. The squares of floats cannot overflow a double. */
static inline void combine(conv_type type, combination how, const char *from, char *to,
                           size_t bytes)
{
    const double a_sign = how == TERM_LESS_A ? -1 : 1, term_sign = how == A_LESS_TERM ? -1 : 1;

    for (size_t at = 0; at < bytes; at += sample_bytes(type)) {
        const double a = sample_get(to + at, type), b = sample_get(from + at, type);
        sample_set(to + at, type,
                   how != HYPOTENUSE  ? a_sign * a + term_sign * b
                   : type == CONV_F32 ? sqrt(a * a + b * b)
                                      : hypot(a, b));
    }
}

void compound_combine(combination how, const conv_tensor *output, const conv_tensor *result)
{
    if (result->type == CONV_F32)
        combine(CONV_F32, how, output->data, result->data, view_bytes(result));
    else
        combine(CONV_F64, how, output->data, result->data, view_bytes(result));
}
