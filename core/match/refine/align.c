/*
 * Aligns a pose by Gauss-Newton steps on the ZNCC, with the template's Jacobian in place of the
 * frame's. That is known in advance, and its central differences ignore blur, so the result is free
 * of the pixel locking that the score's own peak has.
 */
#include "match/matcher.h"

#include <float.h>

enum { AXES = CONVI_POSE_AXES, MAX_STEPS = 12 };

double convi_pose_distance(const convi_alignment_model *model, const convi_pose *a,
                           const convi_pose *b)
{
    double squares = 0;
    for (int i = 0; i < AXES; i++) {
        const double apart = (a->at[i] - b->at[i]) * convi_pixels_per_unit(model, i);
        squares += apart * apart;
    }
    return sqrt(squares);
}

convi_value_range convi_value_range_of(const conv_context *ctx, const convi_sparse_template *whole,
                                       const convi_sparse_template *seen, const convi_image *image,
                                       const convi_pose *pose, double min_gain, float *samples)
{
    /* Widens the template's own range, for noise, uneven light and an inexact gain. */
    static const double WIDENING = 1.5;
    const convi_packed_template *templ = &seen->dense;
    convi_gather_window(ctx, seen, image, convi_first_pixel(pose, CONVI_Y, templ->h),
                        convi_first_pixel(pose, CONVI_X, templ->w), samples);
    const double pixels = (double)templ->pixels;
    double mean[CONVI_MAX_TEMPLATE_CHANNELS], centred_energy = 0;
    for (ptrdiff_t c = 0; c < whole->channels; c++, samples += templ->pixels) {
        const convi_moments sums =
            ctx->kernels->compare->moments(samples, samples[0], samples, 0, templ->pixels);
        mean[c] = samples[0] + sums.sum / pixels;
        centred_energy += sums.squares - sums.sum * sums.sum / pixels;
    }
    const double gain = fmax(sqrt(centred_energy / templ->centred_energy), min_gain);
    const double middle = (double)whole->low / 2 + (double)whole->high / 2;
    convi_value_range range = {.radius = (float)(WIDENING * gain * (whole->high - middle))};
    for (ptrdiff_t c = 0; c < whole->channels; c++) {
        range.centre[c] =
            (float)(mean[c] + gain * (whole->dense.mean[c] + middle - templ->mean[c]));
        if (!(fabsf(range.centre[c]) + range.radius < FLT_MAX))
            return (convi_value_range){.radius = 0};
    }
    return range;
}

/* The kernel gets a crop around the pose, so that its coordinates are small enough for f32. */
static convi_warp warp_for(const convi_sampler *sampler, const convi_pose *pose, convi_image *part)
{
    const convi_alignment_model *model = sampler->model;
    const convi_sparse_template *sparse = model->sparse;
    const convi_image *whole = sampler->image;
    const double angle = pose->at[CONVI_ANGLE], quarters = angle / 90;
    const bool is_right_angle = quarters == floor(quarters);
    double cosine = cos(angle * CONVI_DEGREE), sine = sin(angle * CONVI_DEGREE);
    cosine = is_right_angle ? round(cosine) : cosine;
    sine = is_right_angle ? round(sine) : sine;

    const ptrdiff_t half_side = (sparse->dense.h + sparse->dense.w) / 2 + 4;
    const ptrdiff_t row =
        convi_clamp((ptrdiff_t)pose->at[CONVI_Y], whole->top, whole->top + whole->layout.h - 1);
    const ptrdiff_t column =
        convi_clamp((ptrdiff_t)pose->at[CONVI_X], whole->left, whole->left + whole->layout.w - 1);
    *part = convi_crop(whole, row - half_side, column - half_side, 2 * half_side + 1,
                       2 * half_side + 1);
    const double y = pose->at[CONVI_Y] - (double)part->top - model->cy * cosine + model->cx * sine;
    const double x = pose->at[CONVI_X] - (double)part->left - model->cx * cosine - model->cy * sine;
    return (convi_warp){.type = part->layout.type,
                        .h = (int32_t)part->layout.h,
                        .w = (int32_t)part->layout.w,
                        .row_stride_bytes = convi_byte_offset(&part->layout, 0, 0, 1, 0),
                        .column_stride_bytes = convi_byte_offset(&part->layout, 0, 0, 0, 1),
                        .y = y,
                        .x = x,
                        .cosine = cosine,
                        .sine = sine,
                        .is_on_grid = is_right_angle && y == floor(y) && x == floor(x),
                        .radius = INFINITY,
                        .spans = sparse->spans,
                        .span_count = sparse->span_count};
}

convi_window_score convi_score_pose(convi_sampler *sampler, conv_method method,
                                    const convi_pose *pose)
{
    const convi_resample_kernels *kernels = sampler->ctx->kernels->resample;
    const convi_sparse_template *sparse = sampler->model->sparse;
    convi_image part;
    const convi_warp unclamped = warp_for(sampler, pose, &part);
    for (ptrdiff_t c = 0; c < sparse->channels; c++) {
        convi_warp warp = unclamped;
        warp.plane = convi_pixel(&part, c, part.top, part.left);
        /* ZNCC ignores an offset, and without one f32 has more precision for differences. */
        if (sampler->range.radius > 0) {
            warp.centre = sampler->range.centre[c];
            warp.radius = sampler->range.radius;
            warp.offset = method == CONV_ZNCC ? 0 : warp.centre;
        } else if (method == CONV_ZNCC) {
            convi_warp first = warp;
            const convi_mask_span pixel = {sparse->spans->y, sparse->spans->x, 1};
            first.spans = &pixel;
            first.span_count = 1;
            kernels->warp(&first, &warp.centre);
        }
        kernels->warp(&warp, sampler->samples + c * sparse->dense.pixels);
    }
    return convi_measures[method].score(sampler->ctx->kernels->compare, sparse, sampler->samples);
}

/*
 * Solves (Hessian + damping) * shift = gradient along the first `axes`, by Gauss-Jordan
 * elimination. The Levenberg damping holds still what the template does not determine, such as a
 * ring's angle.
 */
static void solve(const convi_alignment_model *model, int axes, const double *gradient,
                  double *shift)
{
    const double damping = 1e-4 * (model->hessian[0][0] + model->hessian[1][1]) +
                           1e-9 * model->sparse->dense.centred_energy;
    double rows[AXES][AXES + 1];
    for (int i = 0; i < axes; i++) {
        for (int j = 0; j < axes; j++)
            rows[i][j] = model->hessian[i][j] + (i == j ? damping : 0);
        rows[i][axes] = gradient[i];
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

/* A change of pose along the frame's axes, all in pixels. */
typedef struct step {
    double by[AXES];
    double predicted_gain; /* The share by which the score should rise. */
} step;

/* Rotates a shift from the axes of a template at this angle into the frame's. */
static step in_frame(const double *shift, double angle, double predicted_gain)
{
    const double cosine = cos(angle * CONVI_DEGREE), sine = sin(angle * CONVI_DEGREE);
    return (step){{shift[CONVI_Y] * cosine - shift[CONVI_X] * sine,
                   shift[CONVI_X] * cosine + shift[CONVI_Y] * sine, shift[CONVI_ANGLE]},
                  predicted_gain};
}

convi_pose convi_pose_moved(const convi_alignment_model *model, const convi_pose *pose,
                            const double direction[CONVI_POSE_AXES], double pixels)
{
    const step along = in_frame(direction, pose->at[CONVI_ANGLE], 0);
    convi_pose moved = *pose;
    for (int i = 0; i < AXES; i++)
        moved.at[i] += pixels * along.by[i] / convi_pixels_per_unit(model, i);
    return moved;
}

/* The Hessian's eigenvector of the smallest eigenvalue, by inverse iteration. */
bool convi_weak_direction(const convi_alignment_model *model, double direction[CONVI_POSE_AXES])
{
    static const double MAX_SHARE_OF_TRACE = 0.02;
    enum { ITERATIONS = 8 };
    double vector[AXES] = {0.53, 0.66, 0.53}, length = 0;
    for (int k = 0; k < ITERATIONS; k++) {
        solve(model, AXES, vector, direction);
        length = hypot(hypot(direction[0], direction[1]), direction[2]);
        for (int i = 0; i < AXES; i++)
            vector[i] = direction[i] /= length;
    }
    const double trace = model->hessian[0][0] + model->hessian[1][1] + model->hessian[2][2];
    return isfinite(length) && 1 / length < MAX_SHARE_OF_TRACE * trace;
}

static step gauss_newton_step(const convi_sampler *sampler, const convi_limits *limits,
                              double angle, double gain)
{
    const convi_alignment_model *model = sampler->model;
    const bool may_rise = angle < limits->high.at[CONVI_ANGLE];
    const bool may_fall = angle > limits->low.at[CONVI_ANGLE];
    const int axes = may_rise || may_fall ? AXES : AXES - 1;
    double gradient[AXES], shift[AXES], predicted_gain = 0;
    sampler->ctx->kernels->resample->project(model->jacobian, sampler->samples,
                                             convi_sparse_samples(model->sparse), gradient);
    for (int i = 0; i < AXES; i++)
        gradient[i] /= -gain;
    solve(model, axes, gradient, shift);
    if (shift[CONVI_ANGLE] > 0 ? !may_rise : !may_fall)
        solve(model, AXES - 1, gradient, shift);
    for (int i = 0; i < axes; i++)
        predicted_gain += shift[i] * gradient[i] / (2 * model->sparse->dense.centred_energy);
    return in_frame(shift, angle, predicted_gain);
}

static double dot(const step *a, const step *b)
{
    return a->by[0] * b->by[0] + a->by[1] * b->by[1] + a->by[2] * b->by[2];
}

/*
 * The step length, by the secant (Barzilai-Borwein) rule. Gauss-Newton steps overshoot on fine
 * texture and fall short on a blurred frame.
 */
static double secant_rate(const step *moved, const step *before, const step *after)
{
    const double change = dot(moved, before) - dot(moved, after);
    return change > 0 ? fmin(fmax(dot(moved, moved) / change, 0.25), 2) : 1;
}

/* Adds `scale` times a step to the pose, within the limits. Returns the move that was made. */
static step shift_within(const convi_alignment_model *model, const convi_limits *limits,
                         const step *proposal, double scale, convi_pose *pose)
{
    step moved = {.predicted_gain = 0};
    for (int i = 0; i < AXES; i++) {
        const double pixels = convi_pixels_per_unit(model, i);
        const double from = pose->at[i], wanted = from + proposal->by[i] * scale / pixels;
        pose->at[i] = fmin(fmax(wanted, limits->low.at[i]), limits->high.at[i]);
        moved.by[i] = (pose->at[i] - from) * pixels;
    }
    return moved;
}

/*
 * A line search for a large template far from its peak, where a step covers at most a pixel. It
 * repeats the move, twice as far each time, while the score rises. Returns whether it did.
 */
static bool extend_move(convi_sampler *sampler, const convi_limits *limits, const step *move,
                        double *score, convi_pose *pose)
{
    int factor = 2;
    for (; factor < sampler->model->radius; factor *= 2) {
        convi_pose next = *pose;
        shift_within(sampler->model, limits, move, factor, &next);
        const double further = convi_score_pose(sampler, CONV_ZNCC, &next).score;
        if (!(further > *score))
            break;
        *score = further;
        *pose = next;
    }
    return factor > 2;
}

double convi_align(convi_sampler *sampler, const convi_limits *limits, convi_pose *pose)
{
    /* Far from a peak, the predicted gain is too low. */
    static const double GAIN_FACTOR = 4, SLACK = 0.03;
    static const double LONG_MOVE = 0.5; /* Pixels. */
    const convi_alignment_model *model = sampler->model;
    convi_pose next = *pose;
    step moved = {.predicted_gain = 0}, before = moved;
    double best = -INFINITY;
    for (int i = 0, long_moves = 0; i < MAX_STEPS; i++) {
        const convi_pose at = next;
        const convi_window_score now = convi_score_pose(sampler, CONV_ZNCC, &at);
        const bool is_long = dot(&moved, &moved) >= LONG_MOVE * LONG_MOVE;
        long_moves = is_long && now.score > best ? long_moves + 1 : 0;
        if (now.score > best) {
            best = now.score;
            *pose = at;
        }
        /* Backtracks: on fine texture, a long move can jump right over the peak. */
        if (is_long && now.score < best / 2) {
            next = *pose;
            moved = shift_within(model, limits, &moved, 0.5, &next);
            continue;
        }
        if (now.score <= 0)
            break;
        const step proposal = gauss_newton_step(sampler, limits, at.at[CONVI_ANGLE], now.gain);
        if (!isfinite(dot(&proposal, &proposal))) /* A Jacobian near FLT_MAX overflows. */
            break;
        /* The trust region is one pixel, beyond which the Jacobian does not hold. */
        const double rate = secant_rate(&moved, &before, &proposal);
        const double scale = rate / fmax(rate * sqrt(dot(&proposal, &proposal)), 1);
        moved = shift_within(model, limits, &proposal, scale, &next);
        before = proposal;
        if (sqrt(dot(&moved, &moved)) < limits->tolerance) {
            /*
             * If an earlier pose scored more and pixel locking cannot explain that, the steps have
             * drifted, as they do along an edge under uneven light or occlusion.
             */
            if (convi_pose_distance(model, &at, pose) > CONVI_MAX_PIXEL_LOCKING ||
                now.score < limits->min_score)
                break;
            *pose = limits->extrapolates ? next : at;
            return now.score;
        }
        if (now.score * (1 + GAIN_FACTOR * proposal.predicted_gain) + SLACK < limits->min_score)
            break;
        if (long_moves >= 2 && dot(&moved, &moved) >= LONG_MOVE * LONG_MOVE &&
            extend_move(sampler, limits, &moved, &best, pose)) {
            next = *pose;
            moved = (step){.predicted_gain = 0};
        }
    }
    return best;
}

double convi_refine_by_alignment(convi_sampler *sampler, convi_sampler *full_sampler,
                                 conv_method method, const convi_limits *limits, convi_pose *pose)
{
    (void)full_sampler, (void)method;
    return convi_align(sampler, limits, pose);
}
