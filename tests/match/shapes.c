/* Renders analytic parts as templates, and into frames at any pose. */
#include "shapes.h"

#include "reference.h"

static const double PI = 3.14159265358979323846;

shape random_shape(rng *random, shape_kind kind, int64_t h, int64_t w)
{
    shape part = {.kind = kind, .h = h, .w = w};
    const double side = (double)(h < w ? h : w);
    for (struct shape_term *t = part.term; t < part.term + SHAPE_TERMS; t++) {
        t->y = random_real(random, -0.4, 0.4) * (double)h;
        t->x = random_real(random, -0.4, 0.4) * (double)w;
        t->angle = random_real(random, 0, PI);
        t->size = kind == SHAPE_FINE     ? random_real(random, 3, 5)
                  : kind == SHAPE_SMOOTH ? random_real(random, 0.2, 0.6) * side
                                         : random_real(random, 0.06, 0.18) * side;
        for (int c = 0; c < 4; c++)
            t->weight[c] = random_real(random, 0.5, 1) * (random_chance(random, 50) ? 1 : -1);
    }
    return part;
}

/* From 0 to 1 over a pixel and a half, as a sharp lens shows an edge. */
static double edge(double depth)
{
    const double t = fmin(fmax(depth / 1.5 + 0.5, 0), 1);
    return t * t * (3 - 2 * t);
}

static double gear_at(const shape *part, double y, double x)
{
    const double side = (double)(part->h < part->w ? part->h : part->w);
    const double rim = side * (0.38 + 0.03 * sin(17 * atan2(y, x)));
    const double metal = edge(rim - hypot(y, x)) - edge(0.09 * side - hypot(y, x - 0.2 * side));
    return 128 + 100 * metal;
}

static double shape_at(const shape *part, int64_t c, double y, double x)
{
    if (part->kind == SHAPE_GEAR)
        return gear_at(part, y, x);
    double sum = 0;
    for (int i = 0; i < SHAPE_TERMS; i++) {
        const struct shape_term *t = &part->term[i];
        const double along = (y - t->y) * sin(t->angle) + (x - t->x) * cos(t->angle);
        const double across = (y - t->y) * cos(t->angle) - (x - t->x) * sin(t->angle);
        if (part->kind != SHAPE_BLOCKS)
            sum += 10 * t->weight[c] * cos(2 * PI * along / t->size);
        else if (i % 2)
            sum += 40 * t->weight[c] * edge(t->size - hypot(along, across));
        else
            sum += 40 * t->weight[c] * edge(2 * t->size - fabs(along)) *
                   edge(t->size / 2 - fabs(across));
    }
    return 128 + fmin(fmax(sum, -120), 120);
}

int scene_add_shape(scene *s, const shape *part)
{
    const conv_tensor *frame = &s->frame.view;
    const guarded image = guarded_create(
        conv_tensor_planar(NULL, frame->type, 1, frame->size[1], part->h, part->w), GUARD_AT_END);
    FOR_EACH_ROW (image.view, n, c, y)
        for (int64_t x = 0; x < part->w; x++)
            tensor_store(&image.view, n, c, y, x,
                         shape_at(part, c, (double)y - (double)(part->h - 1) / 2,
                                  (double)x - (double)(part->w - 1) / 2));
    return scene_add(s, image);
}

void scene_draw(const scene *s, const shape *part, const conv_hit *pose, rng *random, double noise)
{
    const conv_tensor frame = s->frame.view;
    const double cosine = cos(pose->angle * PI / 180), sine = sin(pose->angle * PI / 180);
    FOR_EACH_ROW (frame, n, c, row) {
        for (int64_t column = 0; column < frame.size[3]; column++) {
            const double down = (double)row - pose->cy, right = (double)column - pose->cx;
            const double y = down * cosine + right * sine, x = right * cosine - down * sine;
            if (fabs(y) <= (double)part->h / 2 + 1 && fabs(x) <= (double)part->w / 2 + 1)
                tensor_store(&frame, n, c, row, column,
                             shape_at(part, c, y, x) + random_real(random, -noise, noise));
        }
    }
}
