/* Creates rank filters with footprints of several forms, and compares their outputs exactly. */
#include "rank.h"

#include "harness.h"
#include "reference.h"
#include "reference_rank.h"

#include <inttypes.h>
#include <stdlib.h>

enum { AXES = 3 };

static bool is_in_footprint(rng *random, footprint_form form, const int64_t size[AXES],
                            const int64_t at[AXES])
{
    double radius = 0; /* Squared, and 1 on the inscribed ellipsoid. */
    int off_centre = 0;
    for (int a = 0; a < AXES; a++) {
        const double offset = (double)(2 * at[a] + 1 - size[a]) / (double)size[a];
        radius += offset * offset;
        off_centre += at[a] != size[a] / 2;
    }
    switch (form) {
    case FOOTPRINT_ELLIPSE:
        return radius <= 1;
    case FOOTPRINT_RING:
        return radius <= 1 && radius > 0.4;
    case FOOTPRINT_CROSS:
        return off_centre <= 1;
    case FOOTPRINT_DIAGONAL:
        return at[1] == at[2] * size[1] / size[2] && at[0] == at[2] * size[0] / size[2];
    case FOOTPRINT_DENSE_NOISE:
        return random_chance(random, 75);
    case FOOTPRINT_SPARSE_NOISE:
        return random_chance(random, 8);
    case FOOTPRINT_RECTANGLE:
    case FOOTPRINT_FULL:
    case FOOTPRINT_FORMS:
        break;
    }
    return true;
}

static void create_footprint(problem *p, rng *random, footprint_form form)
{
    conv_rank_desc *d = &p->rank;
    const int64_t size[4] = {1, d->depth, d->height, d->width};
    const conv_type type = random_chance(random, 70) ? CONV_U8 : CONV_F32;
    p->weights = layout_create(random, type, size, layout_any(random) & ~(unsigned)LAYOUT_LOW_RANK);
    bool is_empty = true;
    FOR_EACH_ROW (p->weights.view, n, z, y)
        for (int64_t x = 0; x < d->width; x++) {
            const bool is_in = is_in_footprint(random, form, size + 1, (int64_t[]){z, y, x});
            tensor_store(&p->weights.view, n, z, y, x,
                         is_in ? (double)random_int(random, 1, 255) : 0);
            is_empty = is_empty && !is_in;
        }
    if (is_empty)
        tensor_store(&p->weights.view, 0, 0, 0, random_int(random, 0, d->width - 1), 1);
    d->footprint = layout_with_rank(p->weights.view, d->depth > 1 ? 3 : 2);
    d->depth = d->height = d->width = 0; /* They must be ignored. */
}

/* A volume's slices are split off the channels of a planar layout, or else off the images. */
static guarded create_tensor(rng *random, const rank_shape *s, unsigned layout)
{
    int64_t size[4] = {s->batch, s->channels, s->height, s->width};
    if (s->depth == 0)
        return layout_create(random, s->type, size, layout);
    const int split = layout & LAYOUT_INTERLEAVED ? 0 : 1;
    size[split] *= s->depth;
    guarded tensor = layout_create(random, s->type, size, layout & ~(unsigned)LAYOUT_LOW_RANK);
    conv_tensor *view = &tensor.view;
    for (int axis = 4; axis > 2; axis--) {
        view->size[axis] = view->size[axis - 1];
        view->stride[axis] = view->stride[axis - 1];
    }
    view->rank = 5;
    view->size[2] = s->depth;
    view->stride[2] = view->stride[split];
    view->size[split] /= s->depth;
    view->stride[split] *= s->depth;
    return tensor;
}

/* The inverse of create_tensor()'s split. */
static conv_tensor slices_of(const conv_tensor *view)
{
    if (view->rank < 5)
        return reference_image(view);
    const int split = view->stride[1] == view->stride[2] * view->size[2] ? 1 : 0;
    conv_tensor slices = *view;
    slices.rank = 4;
    slices.size[split] *= view->size[2];
    slices.stride[split] = view->stride[2];
    for (int axis = 2; axis < 4; axis++) {
        slices.size[axis] = view->size[axis + 1];
        slices.stride[axis] = view->stride[axis + 1];
    }
    return slices;
}

conv_tensor rank_input_slices(const problem *p)
{
    return slices_of(&p->input.view);
}

problem rank_create(rng *random, rank_shape shape, conv_rank_desc settings)
{
    int64_t *counts[] = {&shape.batch, &shape.channels, &shape.height, &shape.width};
    for (int i = 0; i < COUNT_OF(counts); i++)
        *counts[i] += *counts[i] == 0;
    problem p = {.desc = CONV_DESC_INIT, .ranks = true, .rank = settings};
    p.rank.volume = shape.depth > 0;
    if (shape.form != FOOTPRINT_RECTANGLE)
        create_footprint(&p, random, shape.form);
    p.input = create_tensor(random, &shape, shape.in_layout);
    p.output = create_tensor(random, &shape, shape.out_layout);
    const conv_tensor slices = rank_input_slices(&p);
    const double high = full_scale(shape.type);
    tensor_fill(&slices, random, reference_round(shape.type, -high - 1), high);
    return p;
}

double *rank_expected(const problem *p)
{
    double *values = reference_rank(&p->rank, &p->input.view);
    REQUIRE(values);
    return values;
}

static void compare_outputs(const conv_tensor *out, const double *values, const char *algorithm)
{
    const int last = (int)out->rank - 1;
    int64_t rows = 1;
    for (int axis = 0; axis < last; axis++)
        rows *= out->size[axis];
    for (int64_t row = 0; row < rows; row++) {
        const char *at = (const char *)out->data + out->offset;
        for (int64_t axis = last - 1, rest = row; axis >= 0; rest /= out->size[axis--])
            at += rest % out->size[axis] * out->stride[axis];
        for (int64_t x = 0; x < out->size[last]; x++) {
            const double found = reference_sample(out->type, at + x * out->stride[last]);
            const double wanted = *values++;
            if (isnan(wanted) ? isnan(found)
                              : found == wanted && !signbit(found) == !signbit(wanted))
                continue;
            FAIL("%s gives %.17g for %.17g at column %" PRId64 " of row %" PRId64 " of %" PRId64,
                 algorithm, found, wanted, x, row, rows);
            return;
        }
    }
}

const char *rank_check(const run_config *r, const problem *p, const double *values)
{
    const char *algorithm = run_config_run(r, p);
    if (!algorithm)
        return NULL;
    compare_outputs(&p->output.view, values, algorithm);
    guarded slices = p->output;
    slices.view = slices_of(&slices.view);
    guarded_erase_view(&slices);
    if (!guarded_is_untouched(&slices))
        FAIL("%s wrote outside the output's view", algorithm);
    return algorithm;
}

void rank_check_every_config(conv_context *ctx, const problem *p)
{
    double *values = rank_expected(p);
    FOR_EACH_RUN_CONFIG (r, ctx)
        if (!r.options.algorithm || is_rank_filter(r.options.algorithm))
            rank_check(&r, p, values);
    free(values);
}
