/* Checks a caller's template and mask, and packs them as f32 planes with their statistics. */
#include "base/error.h"
#include "base/input_limits.h"
#include "match/matcher.h"

#include <stdio.h>

convi_template_builder convi_builder_create(convi_zone *zone, ptrdiff_t channels, ptrdiff_t h,
                                            ptrdiff_t w)
{
    float *values = convi_zone_allocate_zeroed(zone, h * w, channels * sizeof(float) + 1);
    uint8_t *mask = values ? (uint8_t *)(values + channels * h * w) : NULL;
    return (convi_template_builder){channels, h, w, values, mask};
}

convi_packed_template convi_builder_finish(const convi_template_builder *builder)
{
    const ptrdiff_t area = builder->h * builder->w;
    convi_packed_template templ = {.h = builder->h, .w = builder->w, .values = builder->values};
    for (ptrdiff_t i = 0; i < area; i++)
        templ.pixels += builder->mask[i];
    templ.mask = templ.pixels < area ? builder->mask : NULL;

    for (ptrdiff_t c = 0; c < builder->channels && templ.pixels > 0; c++) {
        float *plane = builder->values + c * area;
        double sum = 0;
        for (ptrdiff_t i = 0; i < area; i++) {
            plane[i] = builder->mask[i] ? plane[i] : 0;
            sum += plane[i];
            templ.abs_sum += fabsf(plane[i]);
            templ.energy += (double)plane[i] * plane[i];
        }
        const double mean = templ.mean[c] = sum / (double)templ.pixels;
        for (ptrdiff_t i = 0; i < area; i++)
            templ.centred_energy += builder->mask[i] ? (plane[i] - mean) * (plane[i] - mean) : 0;
    }
    return templ;
}

static conv_status read_on_host(const char *name, const conv_tensor *tensor, convi_image *image)
{
    const conv_status status = convi_image_read(name, tensor, image);
    if (status == CONV_OK && image->layout.memory != CONV_HOST)
        return convi_fail(CONV_ERR_ARGUMENT, "%s must be in host memory", name);
    return status;
}

/* `channels` is 0 for the first template, and then what the others must have. */
static conv_status read_image(const char *name, const conv_tensor *tensor, ptrdiff_t channels,
                              convi_image *image)
{
    const conv_status status = read_on_host(name, tensor, image);
    if (status != CONV_OK)
        return status;
    if (image->layout.c > CONVI_MAX_TEMPLATE_CHANNELS)
        return convi_fail(CONV_ERR_ARGUMENT, "%s has %td channels; the limit is %d", name,
                          image->layout.c, CONVI_MAX_TEMPLATE_CHANNELS);
    if (image->layout.h * image->layout.w > CONVI_MAX_TAPS)
        return convi_fail(CONV_ERR_ARGUMENT, "%s is %td wide and %td high; the limit is %d pixels",
                          name, image->layout.w, image->layout.h, CONVI_MAX_TAPS);
    if (channels > 0 && image->layout.c != channels)
        return convi_fail(CONV_ERR_ARGUMENT, "%s has %td channels, but the first has %td", name,
                          image->layout.c, channels);
    return CONV_OK;
}

static conv_status read_mask(const char *name, const conv_tensor *tensor, const convi_layout *image,
                             convi_image *mask)
{
    const conv_status status = read_on_host("its mask", tensor, mask);
    if (status != CONV_OK)
        return convi_fail(status, "%s: %s", name, conv_last_error());
    if (mask->layout.c != 1)
        return convi_fail(CONV_ERR_ARGUMENT, "%s has a mask of %td channels; it must have one",
                          name, mask->layout.c);
    if (mask->layout.h != image->h || mask->layout.w != image->w)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "%s is %td wide and %td high, but its mask is %td wide and %td high",
                          name, image->w, image->h, mask->layout.w, mask->layout.h);
    return CONV_OK;
}

static void fill(const conv_context *ctx, const convi_image *image, const convi_image *mask,
                 const convi_template_builder *builder)
{
    for (ptrdiff_t y = 0; y < builder->h; y++) {
        for (ptrdiff_t c = 0; c < builder->channels; c++)
            ctx->kernels->line->load(image->layout.type, convi_pixel(image, c, y, 0),
                                     image->layout.w_stride, builder->w,
                                     builder->values + (c * builder->h + y) * builder->w);
        for (ptrdiff_t x = 0; x < builder->w; x++)
            builder->mask[y * builder->w + x] =
                !mask || convi_sample(mask->layout.type, convi_pixel(mask, 0, y, x)) != 0;
    }
}

conv_status convi_template_read(conv_matcher *matcher, const conv_template *given, ptrdiff_t index)
{
    char name[32];
    snprintf(name, sizeof name, "template %td", index);
    const bool has_mask = given->mask.rank != 0;
    convi_image image, mask;
    conv_status status = read_image(name, &given->image, matcher->channels, &image);
    if (status == CONV_OK && has_mask)
        status = read_mask(name, &given->mask, &image.layout, &mask);
    if (status != CONV_OK)
        return status;

    matcher->channels = image.layout.c;
    const convi_template_builder builder =
        convi_builder_create(&matcher->zone, image.layout.c, image.layout.h, image.layout.w);
    if (!builder.values)
        return CONV_ERR_MEMORY;
    fill(matcher->ctx, &image, has_mask ? &mask : NULL, &builder);
    const convi_packed_template templ = matcher->templates[index] = convi_builder_finish(&builder);
    if (templ.pixels == 0)
        return convi_fail(CONV_ERR_ARGUMENT, "%s has an empty mask: all of it is zero", name);
    if (!isfinite(templ.energy))
        return convi_fail(CONV_ERR_ARGUMENT, "%s holds a value that is not finite", name);
    return CONV_OK;
}
