/* Decomposes each window into the rectangles from which cl/moments.cl merges its moments. */
#include "backend_opencl/match/moments.h"

#include "backend_opencl/runtime/runtime.h"
#include "runtime/array.h"

#include <string.h>

/* A side of up to LONG_SIDE is merged in one step, and a longer one from runs. */
enum { RUN = 8, LONG_SIDE = 16 };

/* A plane of moments, or the frame, and the rectangle that each of its values covers. */
typedef struct moment_plane {
    int plane, height, width;
} moment_plane;

static const moment_plane samples = {FRAME, 1, 1};

typedef struct planner {
    convi_resources *owner;
    convi_array items;
    ptrdiff_t count;
    convi_cl_merges *merges;
    merge_step *step;
    double pixels, all_pixels; /* Of the step: so far, and in the end. */
} planner;

static void begin_step(planner *p, moment_plane target, double pixels)
{
    p->step = &p->merges->step[p->merges->count++];
    *p->step = (merge_step){target.plane, target.height, target.width, (int)p->count};
    p->pixels = 0;
    p->all_pixels = pixels;
}

/* Sources come in the order of their slots, and the frame's is the last. */
static void add_item(planner *p, int slot, moment_plane from, ptrdiff_t y, ptrdiff_t x)
{
    if (p->owner->status == CONV_OK)
        p->owner->status =
            convi_array_reserve(p->owner->ctx, &p->items, p->count + 1, sizeof(item));
    if (p->owner->status != CONV_OK)
        return;
    const double pixels = (double)from.height * from.width, share = pixels / (p->pixels += pixels);
    ((item *)p->items.items)[p->count++] =
        (item){(int)y, (int)x, (float)share, (float)(pixels / p->all_pixels * (1 - share))};
    slot = from.plane == FRAME ? MERGE_SOURCES - 1 : slot;
    p->step->source[slot].plane = from.plane;
    p->step->source[slot].items++;
    p->step->source[slot].share = (float)(pixels / p->all_pixels);
}

/* Makes `target` from a row or a column of `unit`s, and of `run`s of those if there are any. */
static moment_plane merge_line(planner *p, moment_plane target, moment_plane unit,
                               const moment_plane *run)
{
    const bool down = target.height > unit.height;
    const int length = down ? target.height : target.width;
    begin_step(p, target, (double)target.height * target.width);
    int at = 0;
    for (; run && at + RUN <= length; at += RUN)
        add_item(p, 0, *run, down ? at : 0, down ? 0 : at);
    for (; at < length; at++)
        add_item(p, 1, unit, down ? at : 0, down ? 0 : at);
    return target;
}

static void plan_rectangle(planner *p, int h, int w)
{
    moment_plane run = {1, RUN, 1};
    if (h > LONG_SIDE)
        merge_line(p, run, samples, NULL);
    const moment_plane column =
        merge_line(p, (moment_plane){0, h, 1}, samples, h > LONG_SIDE ? &run : NULL);
    run = (moment_plane){1, h, RUN};
    if (w > LONG_SIDE)
        merge_line(p, run, column, NULL);
    merge_line(p, (moment_plane){RESULT, h, w}, column, w > LONG_SIDE ? &run : NULL);
}

/* Clears a rectangle of the mask if all of it is set, and returns whether it was. */
static bool remove_from_mask(uint8_t *corner, ptrdiff_t stride, moment_plane shape)
{
    for (int y = 0; y < shape.height; y++)
        if (memchr(corner + y * stride, 0, shape.width))
            return false;
    for (int y = 0; y < shape.height; y++)
        memset(corner + y * stride, 0, shape.width);
    return true;
}

/* Covers the mask with blocks, then with runs, and then with single pixels. */
static void plan_mask(planner *p, const convi_packed_template *given)
{
    const moment_plane column = {0, RUN, 1}, block = {1, RUN, RUN}, row = {2, 1, RUN};
    const moment_plane shapes[MERGE_SOURCES] = {block, row, column, samples};
    if (given->h >= RUN)
        merge_line(p, column, samples, NULL);
    if (given->h >= RUN && given->w >= RUN)
        merge_line(p, block, column, NULL);
    if (given->w >= RUN)
        merge_line(p, row, samples, NULL);

    uint8_t *uncovered = convi_own_temporary(p->owner, given->h, given->w);
    if (!uncovered)
        return;
    memcpy(uncovered, given->mask, given->h * given->w);
    begin_step(p, (moment_plane){RESULT, (int)given->h, (int)given->w}, (double)given->pixels);
    for (int i = 0; i < MERGE_SOURCES; i++)
        for (ptrdiff_t y = 0; y + shapes[i].height <= given->h; y++)
            for (ptrdiff_t x = 0; x + shapes[i].width <= given->w; x++)
                if (remove_from_mask(uncovered + y * given->w + x, given->w, shapes[i]))
                    add_item(p, i, shapes[i], y, x);
}

/* An SSD needs its variance more exactly than box() gives it. */
static bool is_box(const conv_context *ctx, conv_method method, const convi_packed_template *given)
{
    return !given->mask && method != CONV_SSD && convi_min(given->h, given->w) >= BOX_RUN &&
           convi_max(given->h, given->w) <= convi_cl(ctx)->group / 2;
}

convi_cl_moments convi_cl_moments_prepare(convi_resources *owner, const convi_gpu_scorer *scorer)
{
    const convi_score_problem *problem = &scorer->problem;
    convi_cl_merges *merges = convi_own_host(owner, problem->count, sizeof *merges);
    planner p = {owner};
    for (int k = 0; k < problem->count && owner->status == CONV_OK; k++) {
        const convi_packed_template *given = &problem->templates[scorer->templates[k].index];
        if (scorer->templates[k].window != k)
            continue;
        p.merges = &merges[k];
        p.merges->is_box = is_box(owner->ctx, problem->method, given);
        if (given->mask)
            plan_mask(&p, given);
        else if (p.merges->is_box)
            begin_step(&p, (moment_plane){RESULT, (int)given->h, (int)given->w}, 0);
        else
            plan_rectangle(&p, (int)given->h, (int)given->w);
    }
    void *items = convi_own_upload(owner, p.items.items, p.count * sizeof(item));
    convi_free(owner->ctx, p.items.items);
    return (convi_cl_moments){merges, items};
}

int convi_cl_moment_planes(const conv_context *ctx, conv_method method,
                           const convi_packed_template *given)
{
    if (is_box(ctx, method, given))
        return 0;
    return given->mask ? 3 : convi_max(given->h, given->w) > LONG_SIDE ? 2 : 1;
}

double convi_cl_moment_items(const conv_context *ctx, conv_method method,
                             const convi_packed_template *given)
{
    const double sides = (double)(given->h + given->w), pixels = (double)given->pixels;
    if (is_box(ctx, method, given))
        return 3 + sides / (2 * BOX_RUN);
    return given->mask ? 3 * RUN + fmin(pixels, 2 * sides + pixels / (RUN * RUN))
                       : fmin(sides, 3 * RUN + sides / RUN);
}
