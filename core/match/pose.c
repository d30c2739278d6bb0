/*
 * Gauss-Newton steps on the ZNCC, with the template's slopes standing in for the frame's. They are
 * known in advance, and being symmetric they ignore blur: the score's own peak does not, and leans
 * towards whole pixels, where sampling blurs least.
 */
#include "match/pose.h"

#include "kernels/kernels.h"
#include "kernels/unroll.h"

enum { AXES = CONVI_POSE_AXES, MAX_STEPS = 12, FRACTION_BITS = 32 };

/* A straight path through one channel, in fixed point. */
typedef struct path {
    int64_t y, x, dy, dx;
} path;

static int64_t fixed(double value)
{
    return (int64_t)(value * (double)(INT64_C(1) << FRACTION_BITS));
}

static bool is_inside(const convi_layout *layout, int64_t y, int64_t x)
{
    return y >= 0 && x >= 0 && y >> FRACTION_BITS < layout->h - 1 &&
           x >> FRACTION_BITS < layout->w - 1;
}

INLINE void sample_path(conv_type type, bool may_leave, const convi_layout *layout,
                        const char *plane, path p, ptrdiff_t count, float origin, float *to)
{
    const ptrdiff_t h_step = layout->h_step * (ptrdiff_t)conv_type_size(type);
    const ptrdiff_t w_step = layout->w_step * (ptrdiff_t)conv_type_size(type);
    const ptrdiff_t last_y = layout->h - 1, last_x = layout->w - 1;
    for (ptrdiff_t i = 0; i < count; i++, p.y += p.dy, p.x += p.dx) {
        ptrdiff_t y = (ptrdiff_t)(p.y >> FRACTION_BITS), x = (ptrdiff_t)(p.x >> FRACTION_BITS);
        const ptrdiff_t below = may_leave && (y < 0 || y >= last_y) ? 0 : h_step;
        const ptrdiff_t beside = may_leave && (x < 0 || x >= last_x) ? 0 : w_step;
        if (may_leave) {
            y = convi_clamp(y, 0, last_y);
            x = convi_clamp(x, 0, last_x);
        }
        const char *at = plane + y * h_step + x * w_step;
        const float down = (float)(uint32_t)p.y * 0x1p-32F, right = (float)(uint32_t)p.x * 0x1p-32F;
        const float a = convi_sample(type, at), b = convi_sample(type, at + beside);
        const float c = convi_sample(type, at + below), d = convi_sample(type, at + below + beside);
        const float upper = a - origin + right * (b - a), lower = c - origin + right * (d - c);
        to[i] = upper + down * (lower - upper);
    }
}

static void sample_span(const convi_layout *layout, const char *plane, path p, ptrdiff_t count,
                        float origin, float *to)
{
    if (!is_inside(layout, p.y, p.x) ||
        !is_inside(layout, p.y + (count - 1) * p.dy, p.x + (count - 1) * p.dx))
        sample_path(layout->type, true, layout, plane, p, count, origin, to);
    else if (layout->type == CONV_F32)
        sample_path(CONV_F32, false, layout, plane, p, count, origin, to);
    else if (layout->type == CONV_U8)
        sample_path(CONV_U8, false, layout, plane, p, count, origin, to);
    else
        sample_path(CONV_U16, false, layout, plane, p, count, origin, to);
}

convi_comparison convi_compare_pose(const conv_context *ctx, const convi_guide *guide,
                                    conv_method method, const convi_picture *picture,
                                    const convi_pose *pose, float *samples)
{
    const convi_stencil *stencil = guide->stencil;
    const double cosine = cos(pose->at[CONVI_ANGLE] * CONVI_DEGREE);
    const double sine = sin(pose->at[CONVI_ANGLE] * CONVI_DEGREE);
    const double cy = pose->at[CONVI_Y] - (double)picture->top;
    const double cx = pose->at[CONVI_X] - (double)picture->left;
    float *to = samples;
    for (ptrdiff_t c = 0; c < stencil->channels; c++) {
        const char *plane = convi_pixel(picture, c, picture->top, picture->left);
        float origin = 0; /* ZNCC ignores it, and f32 then has its bits for the differences. */
        for (const convi_span *s = stencil->spans; s < stencil->spans + stencil->span_count; s++) {
            const double y = s->y - guide->cy, x = s->x - guide->cx;
            const path p = {fixed(cy + y * cosine - x * sine), fixed(cx + x * cosine + y * sine),
                            fixed(-sine), fixed(cosine)};
            if (s == stencil->spans && method == CONV_ZNCC)
                sample_span(&picture->layout, plane, p, 1, 0, &origin);
            sample_span(&picture->layout, plane, p, s->length, origin, to);
            to += s->length;
        }
    }
    return convi_stencil_compare(ctx, stencil, method, samples);
}

/* Along the first `axes`. Damping holds still what the template leaves open, as a ring's angle. */
static void solve(const convi_guide *guide, int axes, const double *pull, double *shift)
{
    const double damping =
        1e-4 * (guide->gram[0][0] + guide->gram[1][1]) + 1e-9 * guide->stencil->pattern.deviation;
    double rows[AXES][AXES + 1];
    for (int i = 0; i < axes; i++) {
        for (int j = 0; j < axes; j++)
            rows[i][j] = guide->gram[i][j] + (i == j ? damping : 0);
        rows[i][axes] = pull[i];
    }
    for (int pivot = 0; pivot < axes; pivot++) {
        for (int i = 0; i < axes; i++) {
            const double factor = i == pivot ? 0 : rows[i][pivot] / rows[pivot][pivot];
            for (int j = 0; j <= axes; j++)
                rows[i][j] -= factor * rows[pivot][j];
        }
    }
    for (int i = 0; i < AXES; i++)
        shift[i] = i < axes ? rows[i][axes] / rows[i][i] : 0;
}

/* Along the frame's axes, and all in pixels. */
typedef struct step {
    double by[AXES];
    double promise; /* The share by which the score should rise. */
} step;

static step propose(const conv_context *ctx, const convi_guide *guide, const convi_limits *limits,
                    double angle, const float *samples, double gain)
{
    const ptrdiff_t count = convi_stencil_samples(guide->stencil);
    const bool may_rise = angle < limits->high.at[CONVI_ANGLE];
    const bool may_fall = angle > limits->low.at[CONVI_ANGLE];
    const int axes = may_rise || may_fall ? AXES : AXES - 1;
    double pull[AXES] = {0}, shift[AXES], promise = 0;
    for (int i = 0; i < axes; i++)
        pull[i] = -ctx->kernels->compare->dot(guide->slopes + i * count, samples, count) / gain;
    solve(guide, axes, pull, shift);
    if (shift[CONVI_ANGLE] > 0 ? !may_rise : !may_fall)
        solve(guide, AXES - 1, pull, shift);
    for (int i = 0; i < axes; i++)
        promise += shift[i] * pull[i] / (2 * guide->stencil->pattern.deviation);

    const double cosine = cos(angle * CONVI_DEGREE), sine = sin(angle * CONVI_DEGREE);
    return (step){{shift[CONVI_Y] * cosine - shift[CONVI_X] * sine,
                   shift[CONVI_X] * cosine + shift[CONVI_Y] * sine, shift[CONVI_ANGLE]},
                  promise};
}

static double dot(const step *a, const step *b)
{
    return a->by[0] * b->by[0] + a->by[1] * b->by[1] + a->by[2] * b->by[2];
}

/*
 * Proposals overshoot on fine texture and fall short on a blurred frame. How much the last move
 * changed them tells by what factor.
 */
static double secant_rate(const step *moved, const step *before, const step *after)
{
    const double change = dot(moved, before) - dot(moved, after);
    return change > 0 ? fmin(fmax(dot(moved, moved) / change, 0.25), 2) : 1;
}

static double pixels_per_unit(const convi_guide *guide, int axis)
{
    return axis == CONVI_ANGLE ? guide->radius * CONVI_DEGREE : 1;
}

/* Gives the move that the limits allowed. Slopes say nothing about more than a pixel. */
static step advance(const convi_guide *guide, const convi_limits *limits, const step *proposal,
                    double rate, convi_pose *pose)
{
    const double scale = rate / fmax(rate * sqrt(dot(proposal, proposal)), 1);
    step moved = {.promise = 0};
    for (int i = 0; i < AXES; i++) {
        const double pixels = pixels_per_unit(guide, i);
        const double from = pose->at[i], wanted = from + proposal->by[i] * scale / pixels;
        pose->at[i] = fmin(fmax(wanted, limits->low.at[i]), limits->high.at[i]);
        moved.by[i] = (pose->at[i] - from) * pixels;
    }
    return moved;
}

/*
 * Whether blur could explain that `best` scores more than `settled`. If they lie further apart, the
 * slopes have led astray, as uneven light or an occlusion makes them do along an edge.
 */
static bool is_near(const convi_guide *guide, const convi_pose *settled, const convi_pose *best)
{
    static const double MOST_LEAN = 0.75; /* Half a pixel along both axes. */
    step apart = {.promise = 0};
    for (int i = 0; i < AXES; i++)
        apart.by[i] = (settled->at[i] - best->at[i]) * pixels_per_unit(guide, i);
    return dot(&apart, &apart) <= MOST_LEAN * MOST_LEAN;
}

double convi_align(const conv_context *ctx, const convi_guide *guide, const convi_picture *picture,
                   const convi_limits *limits, convi_pose *pose, float *samples)
{
    /* Far from a peak, the promise falls short. */
    static const double OPTIMISM = 4, SLACK = 0.03;
    convi_pose next = *pose;
    step moved = {.promise = 0}, before = moved;
    double best = -INFINITY;
    for (int i = 0; i < MAX_STEPS; i++) {
        const convi_pose at = next;
        const convi_comparison now =
            convi_compare_pose(ctx, guide, CONV_ZNCC, picture, &at, samples);
        if (now.merit > best) {
            best = now.merit;
            *pose = at;
        }
        if (now.merit <= 0)
            break;
        const step proposal = propose(ctx, guide, limits, at.at[CONVI_ANGLE], samples, now.gain);
        moved = advance(guide, limits, &proposal, secant_rate(&moved, &before, &proposal), &next);
        before = proposal;
        if (sqrt(dot(&moved, &moved)) < limits->tolerance) {
            if (!is_near(guide, &at, pose))
                break;
            *pose = at;
            return now.merit;
        }
        if (now.merit * (1 + OPTIMISM * proposal.promise) + SLACK < limits->least_score)
            break;
    }
    return best;
}
