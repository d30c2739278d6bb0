/* Non-maximum suppression of a search's candidates: their order, and their overlap metrics. */
#include "base/nms.h"
#include "base/sort.h"
#include "match/matcher.h"

#include <string.h>

enum { MAX_CORNERS = 16 };

typedef struct point {
    double y, x;
} point;

typedef struct polygon {
    int count;
    point at[MAX_CORNERS];
} polygon;

/* Maps a point y, x, relative to a template's centre, into the frame. */
static point to_frame(const convi_pose *pose, double y, double x)
{
    const double radians = pose->at[CONVI_ANGLE] * CONVI_DEGREE;
    const double cosine = cos(radians), sine = sin(radians);
    return (point){pose->at[CONVI_Y] + y * cosine - x * sine,
                   pose->at[CONVI_X] + x * cosine + y * sine};
}

/* One step of Sutherland-Hodgman clipping: keeps the part where y * p.y + x * p.x <= limit. */
static polygon clip(const polygon *whole, double y, double x, double limit)
{
    polygon part = {0};
    for (int i = 0; i < whole->count && part.count + 2 <= MAX_CORNERS; i++) {
        const point a = whole->at[i], b = whole->at[(i + 1) % whole->count];
        const double over_a = y * a.y + x * a.x - limit, over_b = y * b.y + x * b.x - limit;
        if (over_a <= 0)
            part.at[part.count++] = a;
        if ((over_a <= 0) != (over_b <= 0)) {
            const double share = over_a / (over_a - over_b);
            part.at[part.count++] = (point){a.y + share * (b.y - a.y), a.x + share * (b.x - a.x)};
        }
    }
    return part;
}

static double shared_length(double distance, double a, double b)
{
    return fmax(0, fmin(fmin(a, b), (a + b) / 2 - fabs(distance)));
}

/* The area of the intersection of two boxes, each of which rotates with its pose. */
static double shared_area(const convi_pose *a, convi_box in_a, const convi_pose *b, convi_box in_b)
{
    if (a->at[CONVI_ANGLE] == 0 && b->at[CONVI_ANGLE] == 0)
        return shared_length(a->at[CONVI_Y] + in_a.y - b->at[CONVI_Y] - in_b.y, in_a.h, in_b.h) *
               shared_length(a->at[CONVI_X] + in_a.x - b->at[CONVI_X] - in_b.x, in_a.w, in_b.w);

    const convi_pose inverse = {{-in_a.y, -in_a.x, -a->at[CONVI_ANGLE]}};
    polygon shape = {.count = 4}; /* Box b, in the coordinates of box a. */
    for (int i = 0; i < 4; i++) {
        const point corner = to_frame(b, in_b.y + (i < 2 ? -in_b.h : in_b.h) / 2,
                                      in_b.x + (i == 0 || i == 3 ? -in_b.w : in_b.w) / 2);
        shape.at[i] = to_frame(&inverse, corner.y - a->at[CONVI_Y], corner.x - a->at[CONVI_X]);
    }
    for (int sign = -1; sign <= 1; sign += 2) {
        shape = clip(&shape, sign, 0, in_a.h / 2);
        shape = clip(&shape, 0, sign, in_a.w / 2);
    }
    double twice_area = 0;
    for (int i = 0; i < shape.count; i++) {
        const point p = shape.at[i], q = shape.at[(i + 1) % shape.count];
        twice_area += p.x * q.y - q.x * p.y;
    }
    return fabs(twice_area) / 2;
}

/* Whether more than `limit` pixel centres of a's mask lie in b's mask. */
static bool shares_more_pixels(const conv_matcher *matcher, const convi_candidate *a,
                               const convi_candidate *b, double limit)
{
    const convi_sparse_template *own = &matcher->prepared[a->index].sparse;
    const convi_packed_template *other = &matcher->templates[b->index];
    const double *at_b = b->pose.at, relative = a->pose.at[CONVI_ANGLE] - at_b[CONVI_ANGLE];
    const point corner =
        to_frame(&a->pose, -(double)(own->dense.h - 1) / 2, -(double)(own->dense.w - 1) / 2);
    const convi_pose inverse = {{(double)other->h / 2, (double)other->w / 2, -at_b[CONVI_ANGLE]}};
    const point origin = to_frame(&inverse, corner.y - at_b[CONVI_Y], corner.x - at_b[CONVI_X]);
    const point along = to_frame(&(convi_pose){{0, 0, relative}}, 0, 1);
    ptrdiff_t shared = 0, remaining = own->dense.pixels;
    for (const convi_mask_span *s = own->spans; (double)shared <= limit; s++) {
        if ((double)(shared + remaining) <= limit)
            return false;
        for (int32_t u = s->x; u < s->x + s->length; u++) {
            const double y = origin.y + s->y * along.x + u * along.y;
            const double x = origin.x + u * along.x - s->y * along.y;
            shared += y >= 0 && x >= 0 && convi_template_has(other, (ptrdiff_t)y, (ptrdiff_t)x);
        }
        remaining -= s->length;
    }
    return true;
}

/* Whether the masks' IoU exceeds `max_overlap`. `in_boxes` is the intersection of their boxes. */
static bool masks_overlap(const conv_matcher *matcher, const convi_candidate *a,
                          const convi_candidate *b, double in_boxes)
{
    const double pixels_a = (double)matcher->templates[a->index].pixels;
    const double pixels_b = (double)matcher->templates[b->index].pixels;
    const double max_overlap = matcher->options.max_overlap;
    /* Solves shared / (a + b - shared) > max_overlap, with room for rounding at equality. */
    const double limit = max_overlap * (pixels_a + pixels_b) / (1 + max_overlap) * (1 + 1e-12);
    return in_boxes > limit && (pixels_a <= pixels_b ? shares_more_pixels(matcher, a, b, limit)
                                                     : shares_more_pixels(matcher, b, a, limit));
}

/* The metric for parts: intersection over union (IoU) of the rotated masks or boxes. */
static bool exceeds_iou(const void *argument, const void *kept, const void *item)
{
    const conv_matcher *matcher = argument;
    const convi_candidate *a = item, *b = kept;
    /* A search over angles reports one pose once, however much overlap is allowed. */
    if (matcher->pose_search && a->index == b->index &&
        convi_is_same_pose(&matcher->prepared[a->index].model, &a->pose, &b->pose, 1))
        return true;
    const convi_packed_template *of_a = &matcher->templates[a->index],
                                *of_b = &matcher->templates[b->index];
    const convi_box in_a = {0, 0, (double)of_a->h, (double)of_a->w};
    const convi_box in_b = {0, 0, (double)of_b->h, (double)of_b->w};
    const double area_a = in_a.h * in_a.w, area_b = in_b.h * in_b.w;
    const double shared = fmin(shared_area(&a->pose, in_a, &b->pose, in_b), fmin(area_a, area_b));
    if (of_a->mask || of_b->mask)
        return masks_overlap(matcher, a, b, shared);
    return shared / (area_a + area_b - shared) > matcher->options.max_overlap;
}

/* The metric for text: the intersection of the ink's boxes, over the area of the smaller. */
static bool exceeds_ink_overlap(const void *argument, const void *kept, const void *item)
{
    const conv_matcher *matcher = argument;
    const convi_candidate *a = item, *b = kept;
    const convi_box in_a = matcher->inks[a->index].box, in_b = matcher->inks[b->index].box;
    const double smaller = fmin(in_a.h * in_a.w, in_b.h * in_b.w);
    return fmin(shared_area(&a->pose, in_a, &b->pose, in_b), smaller) / smaller >
           matcher->options.max_overlap;
}

static convi_nms_box bounds_of(const conv_matcher *matcher, const convi_candidate *c,
                               bool per_template)
{
    const double h = (double)matcher->templates[c->index].h,
                 w = (double)matcher->templates[c->index].w;
    const bool is_upright = c->pose.at[CONVI_ANGLE] == 0;
    const double down = (is_upright ? h : hypot(h, w)) / 2, across = is_upright ? w / 2 : down;
    const double y = c->pose.at[CONVI_Y], x = c->pose.at[CONVI_X];
    return (convi_nms_box){y - down, x - across, y + down, x + across, per_template ? c->index : 0};
}

static bool is_better(const void *first, const void *second)
{
    const convi_candidate *a = first, *b = second;
    return a->score != b->score ? a->score > b->score : convi_candidate_precedes(a, b);
}

/* A full stop fits half of a colon as well as the colon fits the whole, so size counts a little. */
static bool is_better_symbol(const void *first, const void *second)
{
    static const double BONUS_PER_DOUBLING = 0.03;
    const convi_candidate *a = first, *b = second;
    const double lead = a->score - b->score + BONUS_PER_DOUBLING * log2((double)a->area / b->area);
    return lead != 0 ? lead > 0 : is_better(a, b);
}

conv_status convi_suppress(const convi_search *search, ptrdiff_t *kept)
{
    conv_matcher *matcher = search->matcher;
    const conv_matcher_options *options = &matcher->options;
    convi_candidate *all = matcher->found.items;
    const ptrdiff_t count = matcher->found_count;
    *kept = 0;
    const conv_status status = convi_array_reserve(
        matcher->ctx, &matcher->table, matcher->count + count, CONVI_NMS_BYTES_PER_ITEM);
    if (status != CONV_OK)
        return status;
    int64_t *kept_of = memset(matcher->table.items, 0, matcher->count * sizeof *kept_of);
    const bool by_size = search->is_reading && convi_is_normalised(options->method);
    convi_sort(all, count, sizeof *all, by_size ? is_better_symbol : is_better);

    convi_nms nms = {all, sizeof *all, .argument = matcher};
    if (options->max_overlap < 1 || matcher->pose_search)
        nms.overlaps = search->is_reading ? exceeds_ink_overlap : exceeds_iou;
    convi_nms_begin(&nms, count, kept_of + matcher->count);
    const bool per_template = options->per_template && !search->is_reading;
    const int64_t max_hits = options->max_hits > 0 ? options->max_hits : INT64_MAX;
    for (ptrdiff_t i = 0; i < count && (per_template || nms.kept < max_hits); i++) {
        const ptrdiff_t index = all[i].index;
        const convi_nms_box box = bounds_of(matcher, &all[i], per_template);
        if (kept_of[index] < (isnan(matcher->prepared[index].min_score) ? 1 : max_hits))
            kept_of[index] += convi_nms_offer(&nms, i, &box);
    }
    *kept = nms.kept;
    return CONV_OK;
}
