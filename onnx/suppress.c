/* The faces that are kept lie in a grid by their corner, so each face meets only its neighbours. */
#include "suppress.h"

#include "base/sort.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

enum { FACES_PER_CELL = 8 };

typedef struct axis {
    double low, high; /* Of the corners. */
    double longest;   /* Of the boxes that are kept. */
} axis;

typedef struct grid {
    const conv_face *faces;
    double max_overlap;
    axis y, x;
    ptrdiff_t side;
    ptrdiff_t *first, *next; /* Chains of faces, by cell; they end with -1. */
} grid;

static bool is_better(const void *first, const void *second)
{
    const conv_face *a = first, *b = second;
    if (a->score != b->score)
        return a->score > b->score;
    return a->y != b->y ? a->y < b->y : a->x < b->x;
}

static double shared_length(double a, double a_length, double b, double b_length)
{
    const double a_end = a + a_length, b_end = b + b_length;
    return (a_end < b_end ? a_end : b_end) - (a > b ? a : b);
}

static bool overlaps(const conv_face *a, const conv_face *b, double limit)
{
    const double height = shared_length(a->y, a->height, b->y, b->height);
    if (height <= 0)
        return false;
    const double shared = height * shared_length(a->x, a->width, b->x, b->width);
    return shared > limit * (a->height * a->width + b->height * b->width - shared);
}

static ptrdiff_t cell_of(const grid *g, const axis *along, double at)
{
    const double cell = (at - along->low) / (along->high - along->low) * (double)g->side;
    return cell >= (double)g->side ? g->side - 1 : cell > 0 ? (ptrdiff_t)cell : 0;
}

static bool has_rival(const grid *g, const conv_face *face)
{
    const ptrdiff_t bottom = cell_of(g, &g->y, face->y + face->height);
    const ptrdiff_t left = cell_of(g, &g->x, face->x - g->x.longest);
    const ptrdiff_t right = cell_of(g, &g->x, face->x + face->width);
    for (ptrdiff_t y = cell_of(g, &g->y, face->y - g->y.longest); y <= bottom; y++)
        for (ptrdiff_t x = left; x <= right; x++)
            for (ptrdiff_t i = g->first[y * g->side + x]; i >= 0; i = g->next[i])
                if (overlaps(&g->faces[i], face, g->max_overlap))
                    return true;
    return false;
}

static void enter(grid *g, ptrdiff_t index)
{
    const conv_face *face = &g->faces[index];
    ptrdiff_t *cell = &g->first[cell_of(g, &g->y, face->y) * g->side + cell_of(g, &g->x, face->x)];
    g->next[index] = *cell;
    *cell = index;
    g->y.longest = fmax(g->y.longest, face->height);
    g->x.longest = fmax(g->x.longest, face->width);
}

static axis widened(axis along, double at)
{
    return (axis){fmin(along.low, at), fmax(along.high, at), 0};
}

size_t convi_faces_suppress(conv_face *faces, size_t count, double max_overlap, ptrdiff_t *links)
{
    if (count < 2)
        return count;
    convi_sort(faces, (ptrdiff_t)count, sizeof *faces, is_better);
    const axis empty = {INFINITY, -INFINITY, 0};
    const ptrdiff_t side = (ptrdiff_t)ceil(sqrt((double)count / FACES_PER_CELL));
    grid g = {faces, max_overlap, empty, empty, side, links + count, links};
    memset(g.first, 0xff, (size_t)(side * side) * sizeof *links);
    for (size_t i = 0; i < count; i++) {
        g.y = widened(g.y, faces[i].y);
        g.x = widened(g.x, faces[i].x);
    }
    ptrdiff_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (has_rival(&g, &faces[i]))
            continue;
        faces[kept] = faces[i];
        enter(&g, kept++);
    }
    return (size_t)kept;
}
