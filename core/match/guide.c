/* Prepares a template for alignment: how its samples change with its pose, but not with light. */
#include "match/pose.h"

#include "kernels/kernels.h"

enum { AXES = CONVI_POSE_AXES, LIGHTS = 3 };

/* 0 at the rim of the mask, where the frame's background would mislead. */
static float slope_at(const convi_packed_template *templ, ptrdiff_t c, ptrdiff_t y, ptrdiff_t x,
                      ptrdiff_t dy, ptrdiff_t dx)
{
    if (!convi_template_has(templ, y - dy, x - dx) || !convi_template_has(templ, y + dy, x + dx))
        return 0;
    return convi_template_at(templ, c, y + dy, x + dx) / 2 -
           convi_template_at(templ, c, y - dy, x - dx) / 2;
}

static void take_slopes(convi_guide *guide)
{
    const convi_stencil *stencil = guide->stencil;
    const convi_mask_span *const end = stencil->spans + stencil->span_count;
    const ptrdiff_t count = convi_stencil_samples(stencil);
    double squares = 0;
    for (const convi_mask_span *s = stencil->spans; s < end; s++)
        for (int32_t x = s->x; x < s->x + s->length; x++)
            squares += (s->y - guide->cy) * (s->y - guide->cy) + (x - guide->cx) * (x - guide->cx);
    guide->radius = sqrt(squares / (double)stencil->templ.pixels);

    float *to = guide->slopes;
    for (ptrdiff_t c = 0; c < stencil->channels; c++) {
        for (const convi_mask_span *s = stencil->spans; s < end; s++) {
            for (int32_t x = s->x; x < s->x + s->length; x++, to++) {
                const float down = to[CONVI_Y * count] =
                    slope_at(&stencil->templ, c, s->y, x, 1, 0);
                const float right = to[CONVI_X * count] =
                    slope_at(&stencil->templ, c, s->y, x, 0, 1);
                to[CONVI_ANGLE * count] =
                    (float)((right * (s->y - guide->cy) - down * (x - guide->cx)) / guide->radius);
            }
        }
    }
}

/*
 * What light adds to a window: more of the template, and a ramp along each axis. To ignore ramps
 * of contrast as well would leave too little to tell where along its stripes a part lies.
 */
static void take_lighting(const convi_guide *guide, float *lights)
{
    const convi_stencil *stencil = guide->stencil;
    const ptrdiff_t count = convi_stencil_samples(stencil);
    ptrdiff_t i = 0;
    for (ptrdiff_t c = 0; c < stencil->channels; c++) {
        for (const convi_mask_span *s = stencil->spans; s < stencil->spans + stencil->span_count;
             s++) {
            for (int32_t x = s->x; x < s->x + s->length; x++, i++) {
                lights[i] = (float)(stencil->packed[i] - stencil->templ.mean[c]);
                lights[count + i] = (float)(s->y - guide->cy);
                lights[2 * count + i] = (float)(x - guide->cx);
            }
        }
    }
}

static void remove_means(const convi_stencil *stencil, float *vectors, int number)
{
    const ptrdiff_t pixels = stencil->templ.pixels;
    for (ptrdiff_t plane = 0; plane < number * stencil->channels; plane++, vectors += pixels) {
        double sum = 0;
        for (ptrdiff_t i = 0; i < pixels; i++)
            sum += vectors[i];
        const float mean = (float)(sum / (double)pixels);
        for (ptrdiff_t i = 0; i < pixels; i++)
            vectors[i] -= mean;
    }
}

static void remove_part(const conv_context *ctx, const float *part, double square, ptrdiff_t count,
                        float *vectors, int number)
{
    for (int k = 0; k < number; k++, vectors += count) {
        const float share = (float)(ctx->kernels->compare->dot(vectors, part, count) / square);
        for (ptrdiff_t i = 0; i < count; i++)
            vectors[i] -= share * part[i];
    }
}

/* Makes the slopes orthogonal to the lighting, so that light is not taken for a move. */
static void remove_lighting(const conv_context *ctx, const convi_guide *guide, float *lights)
{
    const ptrdiff_t count = convi_stencil_samples(guide->stencil);
    double whole[LIGHTS];
    take_lighting(guide, lights);
    for (int k = 0; k < LIGHTS; k++)
        whole[k] = ctx->kernels->compare->dot(lights + k * count, lights + k * count, count);
    remove_means(guide->stencil, lights, LIGHTS);
    remove_means(guide->stencil, guide->slopes, AXES);
    for (int k = 0; k < LIGHTS; k++) {
        float *light = lights + k * count;
        const double square = ctx->kernels->compare->dot(light, light, count);
        if (square > 1e-6 * whole[k]) { /* Otherwise only rounding errors are left of it. */
            remove_part(ctx, light, square, count, light + count, LIGHTS - 1 - k);
            remove_part(ctx, light, square, count, guide->slopes, AXES);
        }
    }
}

conv_status convi_guide_create(const conv_context *ctx, const convi_stencil *stencil, double cy,
                               double cx, convi_guide *guide)
{
    const ptrdiff_t count = convi_stencil_samples(stencil);
    float *lights = convi_allocate(ctx, count, LIGHTS * sizeof *lights);
    float *slopes = lights ? convi_allocate(ctx, count, AXES * sizeof *slopes) : NULL;
    if (slopes) {
        *guide = (convi_guide){.stencil = stencil, .cy = cy, .cx = cx, .slopes = slopes};
        take_slopes(guide);
        remove_lighting(ctx, guide, lights);
        for (int i = 0; i < AXES; i++)
            for (int j = 0; j <= i; j++)
                guide->gram[i][j] = guide->gram[j][i] =
                    ctx->kernels->compare->dot(slopes + i * count, slopes + j * count, count);
    }
    convi_free(ctx, lights);
    return slopes ? CONV_OK : CONV_ERR_MEMORY;
}
