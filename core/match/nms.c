/*
 * Goes through the hits best first, and drops those that a kept one rivals. The kept ones lie in
 * hashed grids, one for each power of two of their size, so each hit meets only its neighbours.
 */
#include "base/sort.h"
#include "match/matcher.h"

#include <string.h>

enum { SCALES = 34, MAX_CORNERS = 16 };

typedef struct point {
    double y, x;
} point;

typedef struct polygon {
    int count;
    point at[MAX_CORNERS];
} polygon;

/* A point that lies y, x from a template's centre, in the frame. */
static point to_frame(const conv_hit *hit, double y, double x)
{
    const double cosine = cos(hit->angle * CONVI_DEGREE), sine = sin(hit->angle * CONVI_DEGREE);
    return (point){hit->cy + y * cosine - x * sine, hit->cx + x * cosine + y * sine};
}

/* The part where `y * p.y + x * p.x` is at most `limit`. */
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

/* Of two boxes, each of which turns with its hit. */
static double shared_area(const conv_hit *a, convi_box in_a, const conv_hit *b, convi_box in_b)
{
    if (a->angle == 0 && b->angle == 0)
        return shared_length(a->cy + in_a.y - b->cy - in_b.y, in_a.h, in_b.h) *
               shared_length(a->cx + in_a.x - b->cx - in_b.x, in_a.w, in_b.w);

    const conv_hit back = {.cy = -in_a.y, .cx = -in_a.x, .angle = -a->angle};
    polygon shape = {.count = 4}; /* The second box, as the first one sees it. */
    for (int i = 0; i < 4; i++) {
        const point corner = to_frame(b, in_b.y + (i < 2 ? -in_b.h : in_b.h) / 2,
                                      in_b.x + (i == 0 || i == 3 ? -in_b.w : in_b.w) / 2);
        shape.at[i] = to_frame(&back, corner.y - a->cy, corner.x - a->cx);
    }
    for (int sign = -1; sign <= 1; sign += 2) {
        shape = clip(&shape, sign, 0, in_a.h / 2);
        shape = clip(&shape, 0, sign, in_a.w / 2);
    }
    double twice = 0;
    for (int i = 0; i < shape.count; i++) {
        const point p = shape.at[i], q = shape.at[(i + 1) % shape.count];
        twice += p.x * q.y - q.x * p.y;
    }
    return fabs(twice) / 2;
}

/* Whether more than `limit` pixels of one hit's mask, by their middles, lie in the other's. */
static bool shares_more_pixels(const conv_matcher *matcher, const conv_hit *a, const conv_hit *b,
                               double limit)
{
    const convi_sparse_template *own = &matcher->prepared[a->index].sparse;
    const convi_packed_template *other = &matcher->templates[b->index];
    const point corner = to_frame(a, -(double)(a->height - 1) / 2, -(double)(a->width - 1) / 2);
    const conv_hit back = {
        .cy = (double)b->height / 2, .cx = (double)b->width / 2, .angle = -b->angle};
    const point origin = to_frame(&back, corner.y - b->cy, corner.x - b->cx);
    const point along = to_frame(&(conv_hit){.angle = a->angle - b->angle}, 0, 1);
    ptrdiff_t shared = 0, unseen = own->dense.pixels;
    for (const convi_mask_span *s = own->spans; (double)shared <= limit; s++) {
        if ((double)(shared + unseen) <= limit)
            return false;
        for (int32_t u = s->x; u < s->x + s->length; u++) {
            const double y = origin.y + s->y * along.x + u * along.y;
            const double x = origin.x + u * along.x - s->y * along.y;
            shared += y >= 0 && x >= 0 && convi_template_has(other, (ptrdiff_t)y, (ptrdiff_t)x);
        }
        unseen -= s->length;
    }
    return true;
}

/* `in_boxes` is the area that the hits' boxes share. */
static bool masks_overlap(const conv_matcher *matcher, const conv_hit *a, const conv_hit *b,
                          double in_boxes)
{
    const double pixels_a = (double)matcher->templates[a->index].pixels;
    const double pixels_b = (double)matcher->templates[b->index].pixels;
    const double max_overlap = matcher->options.max_overlap;
    /* shared / (a + b - shared) > most, with room for rounding where the two are equal. */
    const double limit = max_overlap * (pixels_a + pixels_b) / (1 + max_overlap) * (1 + 1e-12);
    return in_boxes > limit && (pixels_a <= pixels_b ? shares_more_pixels(matcher, a, b, limit)
                                                     : shares_more_pixels(matcher, b, a, limit));
}

/* Whether two hits of a search over angles are one pose, however much overlap is allowed. */
static bool are_twins(const conv_matcher *matcher, const conv_hit *a, const conv_hit *b)
{
    const convi_pose first = {{a->cy, a->cx, a->angle}}, second = {{b->cy, b->cx, b->angle}};
    return a->index == b->index &&
           convi_is_same_pose(&matcher->prepared[a->index].model, &first, &second, 1);
}

typedef struct contest {
    const conv_matcher *matcher;
    convi_overlap_metric metric;
    bool by_template;
    const conv_hit *hits;
    ptrdiff_t slots;
    ptrdiff_t *first, *next; /* Chains of kept hits, by slot; they end with -1. */
    ptrdiff_t *counted;      /* Of kept hits, by template. */
    uint64_t scales;         /* A bit for each grid that is in use. */
} contest;

static bool are_rivals(const contest *self, const conv_hit *a, const conv_hit *b)
{
    if (self->by_template && a->index != b->index)
        return false;
    if (self->metric == CONVI_OVERLAP_IOU && self->matcher->pose_search &&
        are_twins(self->matcher, a, b))
        return true;
    convi_box in_a = {0, 0, (double)a->height, (double)a->width};
    convi_box in_b = {0, 0, (double)b->height, (double)b->width};
    if (self->metric == CONVI_OVERLAP_INK) {
        in_a = self->matcher->prepared[a->index].ink.box;
        in_b = self->matcher->prepared[b->index].ink.box;
    }
    const double area_a = in_a.h * in_a.w, area_b = in_b.h * in_b.w, smaller = fmin(area_a, area_b);
    const double shared = fmin(shared_area(a, in_a, b, in_b), smaller);
    const convi_packed_template *templates = self->matcher->templates;
    if (self->metric == CONVI_OVERLAP_IOU && (templates[a->index].mask || templates[b->index].mask))
        return masks_overlap(self->matcher, a, b, shared);
    const double whole = self->metric == CONVI_OVERLAP_INK ? smaller : area_a + area_b - shared;
    return shared / whole > self->matcher->options.max_overlap;
}

/* The side of an upright square about the hit's centre that holds its box. */
static double extent(const conv_hit *hit)
{
    const double h = (double)hit->height, w = (double)hit->width;
    return hit->angle == 0 ? fmax(h, w) : hypot(h, w);
}

static int64_t cell_of(double coordinate, int scale)
{
    return (int64_t)floor(coordinate / (double)(INT64_C(1) << scale));
}

static ptrdiff_t slot_of(const contest *self, const conv_hit *hit, int scale, int64_t y, int64_t x)
{
    return convi_hash((self->by_template ? hit->index : 0) * SCALES + scale, y, x, self->slots);
}

static bool has_rival_at(const contest *self, const conv_hit *hit, int scale)
{
    const double reach = (extent(hit) + (double)(INT64_C(1) << scale)) / 2;
    for (int64_t y = cell_of(hit->cy - reach, scale); y <= cell_of(hit->cy + reach, scale); y++)
        for (int64_t x = cell_of(hit->cx - reach, scale); x <= cell_of(hit->cx + reach, scale); x++)
            for (ptrdiff_t i = self->first[slot_of(self, hit, scale, y, x)]; i >= 0;
                 i = self->next[i])
                if (are_rivals(self, hit, &self->hits[i]))
                    return true;
    return false;
}

static bool is_beaten(const contest *self, const conv_hit *hit)
{
    const conv_matcher *matcher = self->matcher;
    const ptrdiff_t counted = self->counted[hit->index];
    if (counted > 0 && (isnan(matcher->prepared[hit->index].min_score) ||
                        (self->by_template && counted == matcher->options.max_hits)))
        return true;
    for (int scale = SCALES;
         scale-- > 0 && (matcher->options.max_overlap < 1 || matcher->pose_search);)
        if ((self->scales >> scale & 1) && has_rival_at(self, hit, scale))
            return true;
    return false;
}

static void enter(contest *self, ptrdiff_t index)
{
    const conv_hit *hit = &self->hits[index];
    const int scale = (int)ceil(log2(extent(hit)));
    const ptrdiff_t slot =
        slot_of(self, hit, scale, cell_of(hit->cy, scale), cell_of(hit->cx, scale));
    self->next[index] = self->first[slot];
    self->first[slot] = index;
    self->scales |= UINT64_C(1) << scale;
    self->counted[hit->index]++;
}

static bool is_better(const void *first, const void *second)
{
    const conv_hit *a = first, *b = second;
    if (a->score != b->score)
        return a->score > b->score;
    if (a->index != b->index)
        return a->index < b->index;
    return a->y != b->y ? a->y < b->y : a->x != b->x ? a->x < b->x : a->angle < b->angle;
}

/* A full stop fits half of a colon as well as the colon fits the whole, so size counts a little. */
static bool is_better_symbol(const void *first, const void *second)
{
    static const double BONUS_PER_DOUBLING = 0.03;
    const conv_hit *a = first, *b = second;
    const double ratio = (double)(a->height * a->width) / (double)(b->height * b->width);
    const double lead = a->score - b->score + BONUS_PER_DOUBLING * log2(ratio);
    return lead != 0 ? lead > 0 : is_better(a, b);
}

conv_status convi_nms(conv_matcher *matcher, convi_overlap_metric metric, ptrdiff_t *kept)
{
    const ptrdiff_t count = matcher->hit_count, slots = convi_hash_slots(count);
    *kept = 0;
    const conv_status status = convi_array_reserve(
        matcher->ctx, &matcher->table, slots + count + matcher->count, sizeof(ptrdiff_t));
    if (status != CONV_OK)
        return status;
    conv_hit *hits = matcher->hits.items;
    ptrdiff_t *table = memset(matcher->table.items, 0xff, slots * sizeof *table);
    contest self = {.matcher = matcher,
                    .metric = metric,
                    .by_template = matcher->options.per_template && metric != CONVI_OVERLAP_INK,
                    .hits = hits,
                    .slots = slots,
                    .first = table,
                    .next = table + slots,
                    .counted = memset(table + slots + count, 0, matcher->count * sizeof *table)};

    const bool by_size =
        metric == CONVI_OVERLAP_INK && convi_is_normalised(matcher->options.method);
    convi_sort(hits, count, sizeof *hits, by_size ? is_better_symbol : is_better);
    const int64_t limit = self.by_template ? 0 : matcher->options.max_hits;
    for (ptrdiff_t i = 0; i < count && (limit == 0 || *kept < limit); i++) {
        const conv_hit hit = hits[i];
        if (is_beaten(&self, &hit))
            continue;
        hits[i] = hits[*kept];
        hits[*kept] = hit;
        enter(&self, (*kept)++);
    }
    return CONV_OK;
}
