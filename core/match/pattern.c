#include "match/pattern.h"

#include "base/caps.h"
#include "base/error.h"
#include "kernels/kernels.h"
#include "match/picture.h"

#include <stdio.h>

conv_status convi_draft_create(const conv_context *ctx, ptrdiff_t channels, ptrdiff_t h,
                               ptrdiff_t w, convi_draft *draft)
{
    float *values = convi_allocate_zeroed(ctx, h * w, channels * sizeof(float) + 1);
    if (!values)
        return CONV_ERR_MEMORY;
    *draft = (convi_draft){channels, h, w, values, (uint8_t *)(values + channels * h * w)};
    return CONV_OK;
}

convi_packed_template convi_draft_finish(const convi_draft *draft)
{
    const ptrdiff_t area = draft->h * draft->w;
    convi_packed_template templ = {.h = draft->h, .w = draft->w, .values = draft->values};
    for (ptrdiff_t i = 0; i < area; i++)
        templ.pixels += draft->mask[i];
    templ.mask = templ.pixels < area ? draft->mask : NULL;

    for (ptrdiff_t c = 0; c < draft->channels && templ.pixels > 0; c++) {
        float *plane = draft->values + c * area;
        double sum = 0;
        for (ptrdiff_t i = 0; i < area; i++) {
            plane[i] = draft->mask[i] ? plane[i] : 0;
            sum += plane[i];
            templ.abs_sum += fabsf(plane[i]);
            templ.energy += (double)plane[i] * plane[i];
        }
        const double mean = templ.mean[c] = sum / (double)templ.pixels;
        for (ptrdiff_t i = 0; i < area; i++)
            templ.centred_energy += draft->mask[i] ? (plane[i] - mean) * (plane[i] - mean) : 0;
    }
    return templ;
}

static conv_status read_on_host(const char *name, const conv_tensor *tensor, convi_image *picture)
{
    const conv_status status = convi_image_read(name, tensor, picture);
    if (status == CONV_OK && picture->layout.memory != CONV_HOST)
        return convi_fail(CONV_ERR_ARGUMENT, "%s must be in host memory", name);
    return status;
}

static conv_status read_image(const char *name, const conv_tensor *tensor, ptrdiff_t channels,
                              convi_image *image)
{
    const conv_status status = read_on_host(name, tensor, image);
    if (status != CONV_OK)
        return status;
    if (image->layout.c > CONVI_MAX_TEMPLATE_CHANNELS)
        return convi_fail(CONV_ERR_ARGUMENT, "%s has %td channels; the most is %d", name,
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
                 const convi_draft *draft)
{
    for (ptrdiff_t y = 0; y < draft->h; y++) {
        for (ptrdiff_t c = 0; c < draft->channels; c++)
            ctx->kernels->line->load(image->layout.type, convi_pixel(image, c, y, 0),
                                     image->layout.w_stride, draft->w,
                                     draft->values + (c * draft->h + y) * draft->w);
        for (ptrdiff_t x = 0; x < draft->w; x++)
            draft->mask[y * draft->w + x] =
                !mask || convi_sample(mask->layout.type, convi_pixel(mask, 0, y, x)) != 0;
    }
}

conv_status convi_template_read(const conv_context *ctx, const conv_template *given,
                                ptrdiff_t index, ptrdiff_t *channels, convi_packed_template *templ)
{
    char name[32];
    snprintf(name, sizeof name, "template %td", index);
    const bool has_mask = given->mask.rank != 0;
    convi_image image, mask;
    convi_draft draft;
    conv_status status = read_image(name, &given->image, *channels, &image);
    if (status == CONV_OK && has_mask)
        status = read_mask(name, &given->mask, &image.layout, &mask);
    if (status == CONV_OK)
        status = convi_draft_create(ctx, image.layout.c, image.layout.h, image.layout.w, &draft);
    if (status != CONV_OK)
        return status;

    *channels = draft.channels;
    fill(ctx, &image, has_mask ? &mask : NULL, &draft);
    *templ = convi_draft_finish(&draft);
    if (templ->pixels == 0)
        return convi_fail(CONV_ERR_ARGUMENT, "%s has an empty mask: all of it is zero", name);
    if (!isfinite(templ->energy))
        return convi_fail(CONV_ERR_ARGUMENT, "%s holds a value that is not finite", name);
    return CONV_OK;
}
