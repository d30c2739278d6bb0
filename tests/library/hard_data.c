/* Generates ill-conditioned inputs: wide ranges, offsets, outliers and fill values. */
#include "hard_data.h"

#include "harness.h"
#include "reference.h"

#include <float.h>

enum { POSITIVE_NOISE, SIGNED_NOISE, OFFSET, ZEROS, WIDE_NOISE, WIDE_RAMP, BACKGROUNDS };

/* `ramp` runs from 0 to 1 across the image. */
static double draw_background(rng *random, int64_t kind, double ramp)
{
    const double noise = random_real(random, 0, 1);
    return kind == POSITIVE_NOISE ? 0.5 + noise
           : kind == SIGNED_NOISE ? 2 * noise - 1
           : kind == OFFSET       ? 30000 + noise
           : kind == ZEROS        ? 0
           : kind == WIDE_NOISE   ? pow(10, 24 * pow(noise, 8) - 12)
                                  : (1 + noise) * pow(10, 30 * ramp - 15);
}

static double draw_special(rng *random, conv_type type)
{
    static const double VALUES[] = {0,    0,     1,       300,      -9999, 65535,    1e8,
                                    1e12, -1e20, 9.97e36, -FLT_MAX, NAN,   INFINITY, -INFINITY};
    static const double DOUBLES[] = {1e300, -1e300, -DBL_MAX, 1e-280, 1e100};
    if (type == CONV_F64 && random_chance(random, 35))
        return DOUBLES[random_int(random, 0, COUNT_OF(DOUBLES) - 1)];
    if (!is_float_type(type))
        return random_chance(random, 60) ? full_scale(type) : lowest_value(type);
    return VALUES[random_int(random, 0, COUNT_OF(VALUES) - 1)];
}

/* A rectangle of up to `height` by `width` samples, in one channel or in all. */
static void add_fill(const conv_tensor *image, rng *random, int64_t height, int64_t width,
                     double value)
{
    const int64_t n = random_int(random, 0, image->size[0] - 1);
    const int64_t channel = random_int(random, -image->size[1], image->size[1] - 1);
    const int64_t top = random_int(random, 1 - height, image->size[2] - 1);
    const int64_t left = random_int(random, 1 - width, image->size[3] - 1);
    for (int64_t c = 0; c < image->size[1]; c++)
        for (int64_t y = top < 0 ? 0 : top; y < top + height && y < image->size[2]; y++)
            for (int64_t x = left < 0 ? 0 : left; x < left + width && x < image->size[3]; x++)
                if (channel < 0 || c == channel)
                    tensor_store(image, n, c, y, x, value);
}

void tensor_fill_hard(const conv_tensor *view, rng *random)
{
    const conv_tensor image = reference_image(view);
    const int64_t height = image.size[2], width = image.size[3];
    const int64_t kind = random_int(random, 0, BACKGROUNDS - 1);
    const bool is_scaled = is_float_type(image.type) && random_chance(random, 25);
    const double scale =
        is_scaled ? pow(10, random_real(random, -14, 18) * (image.type == CONV_F64 ? 16 : 1)) : 1;
    FOR_EACH_ROW (image, n, c, y)
        for (int64_t x = 0; x < width; x++) {
            const double ramp = (double)(x + y) / (double)(width + height);
            tensor_store(&image, n, c, y, x, scale * draw_background(random, kind, ramp));
        }

    for (int64_t features = random_int(random, 1, 3); features > 0; features--) {
        const double value = draw_special(random, image.type);
        if (random_chance(random, 50)) {
            const int64_t rows = random_int(random, 1, height);
            add_fill(&image, random, rows, random_int(random, 1, width), value);
            continue;
        }
        for (int64_t points = random_int(random, 1, 2 + height * width / 2000); points > 0;
             points--)
            add_fill(&image, random, 1, 1, value);
    }
}

static void taper(const conv_tensor *weights, double steepness)
{
    const conv_tensor all = reference_image(weights);
    FOR_EACH_ROW (all, k, c, y)
        for (int64_t x = 0; x < all.size[3]; x++) {
            const double down = (double)(2 * y + 1) / (double)all.size[2] - 1;
            const double across = (double)(2 * x + 1) / (double)all.size[3] - 1;
            const double size = fabs(reference_load(&all, k, c, y, x));
            /* Filters that share their weights must not be tapered once for each. */
            if (k == 0 || all.stride[0] != 0)
                tensor_store(&all, k, c, y, x,
                             size * exp(-steepness * (down * down + across * across)));
        }
}

void problem_make_blur(const problem *p, rng *random)
{
    const double steepness = random_chance(random, 70) ? 8 : 0;
    if (p->desc.weights.rank) {
        taper(&p->desc.weights, steepness);
    } else {
        taper(&p->desc.column, steepness);
        taper(&p->desc.row, steepness);
    }
}
