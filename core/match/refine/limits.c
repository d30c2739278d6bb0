/*
 * How near the frame's edges a rotated template may come. A part may be whole while its template's
 * margins and corners stick out, so what has to be inside is nearly all of the template's strong
 * edges, or else the ellipse within its box.
 */
#include "match/search/pose_search.h"

enum { POINTS = 128, POINTS_OUTSIDE = 4 };

typedef struct point {
    float y, x;
} point;

/* The squared gradient, summed over the channels. */
static double edge_energy(const convi_sparse_template *sparse, ptrdiff_t y, ptrdiff_t x)
{
    double energy = 0;
    for (ptrdiff_t c = 0; c < sparse->channels; c++) {
        const double down = convi_forward_difference(&sparse->dense, c, y, x, 1, 0);
        const double right = convi_forward_difference(&sparse->dense, c, y, x, 0, 1);
        energy += down * down + right * right;
    }
    return energy;
}

/*
 * Returns the sum of the edge energy above `noise`. Also lists one point, relative to the
 * template's centre, for each `spacing` of that sum (systematic sampling).
 */
static double sample_edges(const convi_sparse_template *sparse, double noise, double spacing,
                           point *points, int *count)
{
    const float cy = (float)(sparse->dense.h - 1) / 2, cx = (float)(sparse->dense.w - 1) / 2;
    double sum = 0;
    *count = 0;
    for (const convi_mask_span *s = sparse->spans; s < sparse->spans + sparse->span_count; s++) {
        for (int32_t x = s->x; x < s->x + s->length; x++) {
            const double energy = edge_energy(sparse, s->y, x);
            sum += energy > noise ? energy - noise : 0;
            while (*count < POINTS && sum > (*count + 0.5) * spacing)
                points[(*count)++] = (point){(float)s->y - cy, (float)x - cx};
        }
    }
    return sum;
}

void convi_measure_support(const convi_sparse_template *sparse, float support[CONVI_DIRECTIONS])
{
    point points[POINTS];
    int count;
    const double mean =
        sample_edges(sparse, 0, INFINITY, points, &count) / (double)sparse->dense.pixels;
    const double strong = sample_edges(sparse, mean, INFINITY, points, &count);
    sample_edges(sparse, mean, strong / POINTS, points, &count);
    for (int d = 0; d < CONVI_DIRECTIONS; d++) {
        const double radians = d * 360 * CONVI_DEGREE / CONVI_DIRECTIONS;
        const float cosine = (float)cos(radians), sine = (float)sin(radians);
        float furthest[POINTS_OUTSIDE + 1]; /* In descending order. */
        for (int k = 0; k <= POINTS_OUTSIDE; k++)
            furthest[k] = -INFINITY;
        for (int i = 0; i < count; i++) {
            const float along = points[i].x * cosine + points[i].y * sine;
            for (int k = POINTS_OUTSIDE; k >= 0 && along > furthest[k]; k--)
                furthest[k] = k > 0 && along > furthest[k - 1] ? furthest[k - 1] : along;
        }
        support[d] = count > POINTS_OUTSIDE ? furthest[POINTS_OUTSIDE] : INFINITY;
    }
}

/* The support function. A direction of the pose's angle points right, and 90 more points down. */
static double support_at(const convi_template_pyramid *pyramid, double direction)
{
    const int below = (int)floor(direction * CONVI_DIRECTIONS / 360);
    const float a = pyramid->support[(unsigned)below % CONVI_DIRECTIONS];
    const float b = pyramid->support[(unsigned)(below + 1) % CONVI_DIRECTIONS];
    return a < 0 || b < 0 ? 0 : a < b ? a : b; /* The centre stays inside. */
}

convi_limits convi_pose_limits(const conv_matcher *matcher, ptrdiff_t index, const convi_pose *pose,
                               int level)
{
    static const double TOLERANCE = 1; /* Pixels. */
    const conv_matcher_options *options = &matcher->options;
    const convi_template_pyramid *pyramid = &matcher->pose_search->pyramids[index];
    const convi_layout *frame = &matcher->pose_search->levels[0].frame.layout;
    const double a = (double)(matcher->templates[index].h - 1) / 2;
    const double b = (double)(matcher->templates[index].w - 1) / 2;
    const double angle = pose->at[CONVI_ANGLE];
    const double cosine = cos(angle * CONVI_DEGREE), square = cosine * cosine;
    const double ellipse[] = {sqrt(a * a * square + b * b * (1 - square)),
                              sqrt(b * b * square + a * a * (1 - square))};
    const double last[] = {(double)frame->h - 1, (double)frame->w - 1};
    const bool is_free = convi_is_full_circle(options);
    convi_limits limits = {.low.at[CONVI_ANGLE] = is_free ? -INFINITY : options->angle_from,
                           .high.at[CONVI_ANGLE] = is_free ? INFINITY : options->angle_to};
    for (int i = CONVI_Y; i <= CONVI_X; i++) {
        const double forwards = angle + (i == CONVI_Y ? 90 : 0),
                     max_extent = fmin(ellipse[i], last[i] / 2);
        const double before = fmin(max_extent, support_at(pyramid, forwards + 180)) - TOLERANCE;
        const double after = fmin(max_extent, support_at(pyramid, forwards)) - TOLERANCE;
        limits.low.at[i] = convi_at_level(before, level);
        limits.high.at[i] = convi_at_level(last[i] - after, level);
    }
    return limits;
}
