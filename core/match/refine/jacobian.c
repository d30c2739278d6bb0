/* Makes an alignment model: the Jacobian with illumination projected out, and the Hessian. */
#include "match/matcher.h"

enum { AXES = CONVI_POSE_AXES, BASIS_VECTORS = 3 };

/* It is 0 at the rim of the mask, where the frame's background would bias the alignment. */
static float central_difference(const convi_packed_template *templ, ptrdiff_t c, ptrdiff_t y,
                                ptrdiff_t x, ptrdiff_t dy, ptrdiff_t dx)
{
    if (!convi_template_has(templ, y - dy, x - dx) || !convi_template_has(templ, y + dy, x + dx))
        return 0;
    return convi_template_at(templ, c, y + dy, x + dx) / 2 -
           convi_template_at(templ, c, y - dy, x - dx) / 2;
}

/*
 * Also fills the basis of illumination changes: a gain, and a ramp along each axis. Adding ramps of
 * the gain would leave too little to locate a striped part along its stripes.
 */
static void fill_jacobian(convi_alignment_model *model, float *basis)
{
    const convi_sparse_template *sparse = model->sparse;
    const convi_mask_span *const end = sparse->spans + sparse->span_count;
    const ptrdiff_t count = convi_sparse_samples(sparse);
    double squares = 0;
    for (const convi_mask_span *s = sparse->spans; s < end; s++)
        for (int32_t x = s->x; x < s->x + s->length; x++)
            squares += (s->y - model->cy) * (s->y - model->cy) + (x - model->cx) * (x - model->cx);
    model->radius = sqrt(squares / (double)sparse->dense.pixels);

    float *jacobian = model->jacobian;
    for (ptrdiff_t c = 0, i = 0; c < sparse->channels; c++) {
        for (const convi_mask_span *s = sparse->spans; s < end; s++) {
            for (int32_t x = s->x; x < s->x + s->length; x++, i++) {
                const double dy = s->y - model->cy, dx = x - model->cx;
                const float down = central_difference(&sparse->dense, c, s->y, x, 1, 0);
                const float right = central_difference(&sparse->dense, c, s->y, x, 0, 1);
                jacobian[CONVI_Y * count + i] = down;
                jacobian[CONVI_X * count + i] = right;
                jacobian[CONVI_ANGLE * count + i] =
                    (float)((right * dy - down * dx) / model->radius);
                basis[i] = (float)(sparse->compact[i] - sparse->dense.mean[c]);
                basis[count + i] = (float)dy;
                basis[2 * count + i] = (float)dx;
            }
        }
    }
}

static void remove_means(const convi_sparse_template *sparse, float *vectors, int number)
{
    const ptrdiff_t pixels = sparse->dense.pixels;
    for (ptrdiff_t plane = 0; plane < number * sparse->channels; plane++, vectors += pixels) {
        double sum = 0;
        for (ptrdiff_t i = 0; i < pixels; i++)
            sum += vectors[i];
        const float mean = (float)(sum / (double)pixels);
        for (ptrdiff_t i = 0; i < pixels; i++)
            vectors[i] -= mean;
    }
}

static void project_out(const conv_context *ctx, const float *part, double square, ptrdiff_t count,
                        float *vectors, int number)
{
    for (int k = 0; k < number; k++, vectors += count) {
        const float share = (float)(ctx->kernels->compare->dot(vectors, part, count) / square);
        for (ptrdiff_t i = 0; i < count; i++)
            vectors[i] -= share * part[i];
    }
}

/* Projects the basis out of the Jacobian (Gram-Schmidt), so that light is not taken for motion. */
static void remove_illumination(const conv_context *ctx, const convi_alignment_model *model,
                                float *basis)
{
    const ptrdiff_t count = convi_sparse_samples(model->sparse);
    double whole[BASIS_VECTORS];
    for (int k = 0; k < BASIS_VECTORS; k++)
        whole[k] = ctx->kernels->compare->dot(basis + k * count, basis + k * count, count);
    remove_means(model->sparse, basis, BASIS_VECTORS);
    remove_means(model->sparse, model->jacobian, AXES);
    for (int k = 0; k < BASIS_VECTORS; k++) {
        float *vector = basis + k * count;
        const double square = ctx->kernels->compare->dot(vector, vector, count);
        if (square > 1e-6 * whole[k]) { /* Otherwise only rounding errors are left of it. */
            project_out(ctx, vector, square, count, vector + count, BASIS_VECTORS - 1 - k);
            project_out(ctx, vector, square, count, model->jacobian, AXES);
        }
    }
}

conv_status convi_prepared_create(conv_matcher *matcher, const convi_packed_template *templ,
                                  const double *centre, convi_prepared_template *prepared)
{
    const conv_context *ctx = matcher->ctx;
    const conv_status status = convi_sparse_create(matcher, templ, &prepared->sparse);
    if (status != CONV_OK || !centre)
        return status;
    const ptrdiff_t count = convi_sparse_samples(&prepared->sparse);
    float *jacobian = convi_zone_allocate(&matcher->zone, count, AXES * sizeof *jacobian);
    float *basis = jacobian ? convi_allocate(ctx, count, BASIS_VECTORS * sizeof *basis) : NULL;
    if (!basis)
        return CONV_ERR_MEMORY;
    convi_alignment_model *model = &prepared->model;
    *model = (convi_alignment_model){&prepared->sparse, centre[CONVI_Y], centre[CONVI_X],
                                     .jacobian = jacobian};
    fill_jacobian(model, basis);
    remove_illumination(ctx, model, basis);
    convi_free(ctx, basis);
    for (int i = 0; i < AXES; i++)
        for (int j = 0; j <= i; j++)
            model->hessian[i][j] = model->hessian[j][i] =
                ctx->kernels->compare->dot(jacobian + i * count, jacobian + j * count, count);
    return CONV_OK;
}
