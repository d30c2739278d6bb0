/* Derives from each template how far up the pyramid it can go, and its angles and thresholds. */
#include "base/caps.h"
#include "base/error.h"
#include "match/pyramid.h"
#include "match/rotation.h"

/* The methods other than ZNCC score the poses that ZNCC finds with this threshold. */
static const double LOCATING_SCORE = 0.5;

/* The share of its score that a match may lose to lying between two angles. */
static const double TURN_LOSS = 0.05, EXHAUSTIVE_TURN_LOSS = 0.02, MAX_STEP_DEGREES = 15;

/* How fast a template stops resembling itself. */
typedef struct texture {
    double shift_loss; /* The share of the score that half a pixel along both axes costs. */
    double turn_loss;  /* Likewise, for a radian squared. */
} texture;

/* Between adjacent pixels, since a guide's slopes are blind to the finest texture. */
static texture texture_of(const convi_guide *guide)
{
    const convi_pattern *p = &guide->stencil->pattern;
    double shifts = 0, turns = 0;
    for (ptrdiff_t c = 0; c < guide->stencil->channels; c++) {
        for (ptrdiff_t i = 0; i < p->h * p->w; i++) {
            const ptrdiff_t y = i / p->w, x = i % p->w;
            if (!convi_pattern_has(p, y, x))
                continue;
            const double here = convi_pattern_at(p, c, y, x);
            const double down =
                convi_pattern_has(p, y + 1, x) ? convi_pattern_at(p, c, y + 1, x) - here : 0;
            const double right =
                convi_pattern_has(p, y, x + 1) ? convi_pattern_at(p, c, y, x + 1) - here : 0;
            const double along = right * ((double)y - guide->cy) - down * ((double)x - guide->cx);
            shifts += down * down + right * right;
            turns += along * along;
        }
    }
    return (texture){fmin(shifts / (8 * p->deviation), 0.75), turns / (2 * p->deviation)};
}

static double turn_loss_for(const conv_matcher_options *options)
{
    return options->exhaustive ? EXHAUSTIVE_TURN_LOSS : TURN_LOSS;
}

typedef struct appraisal {
    double kept;        /* The share of the template's variance that the level has. */
    double least_score; /* Of a hit, once it is aligned. */
    double threshold;   /* Likewise, on whole pixels and steps. */
} appraisal;

/* At worst, all that keeps a hit from being perfect is coarse enough to survive at this level. */
static appraisal appraise(const conv_matcher *matcher, ptrdiff_t index, const convi_guide *guide,
                          int level)
{
    static const double SLACK = 0.02;
    const conv_matcher_options *options = &matcher->options;
    const double wanted =
        options->method == CONV_ZNCC ? matcher->targets[index].least_merit : LOCATING_SCORE;
    const double deviation = ldexp(guide->stencil->pattern.deviation, 2 * level);
    const double kept = fmin(deviation / matcher->patterns[index].deviation, 1);
    const double bound = wanted * sqrt(kept / (1 - (1 - kept) * wanted * wanted));
    const double loss = texture_of(guide).shift_loss;
    return (appraisal){kept, level == 0 ? wanted : bound - fabs(bound) * loss / 2 - SLACK,
                       bound - fabs(bound) * (loss + turn_loss_for(options)) - SLACK};
}

/* How much a turn by a given angle changes a template. */
static double sense_of_angle(const convi_guide *guide)
{
    return guide->gram[CONVI_ANGLE][CONVI_ANGLE] * guide->radius * guide->radius /
           guide->stencil->pattern.deviation;
}

/* Half the radius explains a factor of 4. With much more, a gear's teeth or the like have gone. */
static bool keeps_its_angle(const convi_ladder *ladder, int level)
{
    const double sense = 1.5 * sense_of_angle(&ladder->rung[level].guide);
    for (int below = 0; below < level; below++)
        if (ldexp(sense, 2 * (level - below)) < sense_of_angle(&ladder->rung[below].guide))
            return false;
    return true;
}

static bool can_start_at(const conv_matcher *matcher, ptrdiff_t index, int level)
{
    static const double LEAST_KEPT = 0.2;
    /* Noise scores about 1 / sqrt(pixels), and should seldom pass. */
    static const double NOISE_DEVIATIONS = 3.2;

    const convi_rung *rung = &matcher->rotation->ladders[index].rung[level];
    const appraisal worth = appraise(matcher, index, &rung->guide, level);
    return worth.kept >= LEAST_KEPT &&
           worth.threshold * sqrt((double)rung->stencil.pattern.pixels) >= NOISE_DEVIATIONS &&
           keeps_its_angle(&matcher->rotation->ladders[index], level);
}

static conv_status build_ladder(conv_matcher *matcher, ptrdiff_t index)
{
    enum { LEAST_PIXELS = 64 };
    const conv_context *ctx = matcher->ctx;
    convi_ladder *ladder = &matcher->rotation->ladders[index];
    ladder->rung[0].guide = matcher->targets[index].guide;
    for (int level = 1; level < CONVI_MAX_LEVELS && !matcher->options.exhaustive; level++) {
        convi_rung *rung = &ladder->rung[level];
        const convi_guide *below = &rung[-1].guide;
        convi_pattern half;
        conv_status status =
            convi_pattern_halve(ctx, &below->stencil->pattern, matcher->channels, &half);
        if (status != CONV_OK)
            return status;
        if (half.pixels < LEAST_PIXELS || half.deviation == 0) {
            convi_free(ctx, half.values);
            break;
        }
        status = convi_stencil_create(ctx, &half, matcher->channels, &rung->stencil);
        if (status == CONV_OK)
            status = convi_guide_create(ctx, &rung->stencil, convi_at_level(below->cy, 1),
                                        convi_at_level(below->cx, 1), &rung->guide);
        if (status != CONV_OK)
            return status;
        if (!can_start_at(matcher, index, level))
            break;
        ladder->top = level;
    }
    for (int level = 0; level <= ladder->top; level++)
        ladder->rung[level].least_score =
            appraise(matcher, index, &ladder->rung[level].guide, level).least_score;
    return CONV_OK;
}

/* Bilinearly, if the mask's pixels have at least half of the weight. */
static void sample_pattern(const convi_pattern *from, double y, double x, const convi_draft *to,
                           ptrdiff_t at)
{
    double weights = 0, sums[CONVI_MAX_PATTERN_CHANNELS] = {0};
    for (int corner = 0; corner < 4; corner++) {
        const ptrdiff_t row = (ptrdiff_t)floor(y) + corner / 2;
        const ptrdiff_t column = (ptrdiff_t)floor(x) + corner % 2;
        if (!convi_pattern_has(from, row, column))
            continue;
        const double weight = (1 - fabs(y - (double)row)) * (1 - fabs(x - (double)column));
        weights += weight;
        for (ptrdiff_t c = 0; c < to->channels; c++)
            sums[c] += weight * convi_pattern_at(from, c, row, column);
    }
    to->mask[at] = weights >= 0.5;
    for (ptrdiff_t c = 0; c < to->channels && to->mask[at]; c++)
        to->values[c * to->h * to->w + at] = (float)(sums[c] / weights);
}

static conv_status turn_pattern(const conv_context *ctx, const convi_guide *guide, double angle,
                                convi_pattern *turned)
{
    const convi_stencil *stencil = guide->stencil;
    const double cosine = cos(angle * CONVI_DEGREE), sine = sin(angle * CONVI_DEGREE);
    ptrdiff_t rows = 0, columns = 0; /* On either side of the middle. */
    for (ptrdiff_t i = 0; i < 2 * stencil->span_count; i++) {
        const convi_span *s = &stencil->spans[i / 2];
        const double y = s->y - guide->cy, x = s->x + (i % 2 ? s->length - 1 : 0) - guide->cx;
        rows = convi_max(rows, lround(fabs(y * cosine - x * sine)));
        columns = convi_max(columns, lround(fabs(x * cosine + y * sine)));
    }
    convi_draft draft;
    const conv_status status =
        convi_draft_create(ctx, stencil->channels, 2 * rows + 1, 2 * columns + 1, &draft);
    if (status != CONV_OK)
        return status;
    for (ptrdiff_t y = -rows, at = 0; y <= rows; y++)
        for (ptrdiff_t x = -columns; x <= columns; x++)
            sample_pattern(&stencil->pattern, guide->cy + (double)y * cosine + (double)x * sine,
                           guide->cx + (double)x * cosine - (double)y * sine, &draft, at++);
    *turned = convi_draft_finish(&draft);
    return CONV_OK;
}

static double range_of(const conv_matcher_options *options)
{
    return fmin(options->angle_to - options->angle_from, 360);
}

static double count_turns(const conv_matcher_options *options, const convi_guide *guide)
{
    const double step =
        2 * sqrt(turn_loss_for(options) / texture_of(guide).turn_loss) / CONVI_DEGREE;
    return fmax(ceil(range_of(options) / fmin(step, MAX_STEP_DEGREES)), 1);
}

/* Adds an estimate of what add_turns() would take to `*bytes`, and checks the sum. */
static conv_status afford_turns(const conv_matcher *matcher, ptrdiff_t index, double *bytes)
{
    const conv_matcher_options *options = &matcher->options;
    const convi_ladder *ladder = &matcher->rotation->ladders[index];
    const convi_guide *guide = &ladder->rung[ladder->top].guide;
    const double h = (double)guide->stencil->pattern.h, w = (double)guide->stencil->pattern.w;
    const double farthest = fmax(-options->angle_from, options->angle_to) * CONVI_DEGREE;
    const double box = h * w + (h * h + w * w) * fmin(farthest, 0.5);
    const double count = count_turns(options, guide);
    *bytes +=
        count * (box * (double)(matcher->channels * sizeof(float) + 1) + sizeof(convi_pattern));
    if (*bytes <= CONVI_MAX_TURNED_BYTES)
        return CONV_OK;
    return convi_fail(CONV_ERR_ARGUMENT,
                      "template %td needs %.0f angles, which take the turned templates past the "
                      "limit of %d bytes; narrow the range%s",
                      index, count, CONVI_MAX_TURNED_BYTES,
                      options->exhaustive ? ", or do not search exhaustively" : "");
}

static conv_status add_turns(conv_matcher *matcher, ptrdiff_t index)
{
    const conv_context *ctx = matcher->ctx;
    const conv_matcher_options *options = &matcher->options;
    const convi_ladder *ladder = &matcher->rotation->ladders[index];
    const convi_guide *guide = &ladder->rung[ladder->top].guide;
    convi_level *level = &matcher->rotation->level[ladder->top];
    const double range = range_of(options);
    const ptrdiff_t count = (ptrdiff_t)count_turns(options, guide);
    const double threshold = appraise(matcher, index, guide, ladder->top).threshold;

    conv_status status =
        convi_array_reserve(ctx, &level->patterns, level->count + count, sizeof(convi_pattern));
    if (status == CONV_OK)
        status = convi_array_reserve(ctx, &level->turns, level->count + count, sizeof(convi_turn));
    for (ptrdiff_t i = 0; i < count && status == CONV_OK; i++) {
        const double angle = options->angle_from + range * ((double)i + 0.5) / (double)count;
        convi_pattern *pattern = (convi_pattern *)level->patterns.items + level->count;
        status = turn_pattern(ctx, guide, angle, pattern);
        if (status != CONV_OK)
            break;
        pattern->threshold = threshold;
        if (pattern->deviation > 0) /* A few scattered pixels may not survive the turn. */
            ((convi_turn *)level->turns.items)[level->count++] = (convi_turn){index, angle};
        else
            convi_free(ctx, pattern->values);
    }
    return status;
}

conv_status convi_rotation_create(conv_matcher *matcher)
{
    const conv_context *ctx = matcher->ctx;
    convi_rotation *rotation = matcher->rotation = convi_allocate_zeroed(ctx, 1, sizeof *rotation);
    if (rotation)
        rotation->ladders = convi_allocate_zeroed(ctx, matcher->count, sizeof *rotation->ladders);
    if (!rotation || !rotation->ladders)
        return CONV_ERR_MEMORY;
    conv_status status = CONV_OK;
    double bytes = 0;
    for (ptrdiff_t i = 0; i < matcher->count && status == CONV_OK; i++) {
        if (matcher->patterns[i].deviation == 0)
            return convi_fail(CONV_ERR_ARGUMENT, "template %td is flat, so it has no angle to find",
                              i);
        status = build_ladder(matcher, i);
        if (status == CONV_OK)
            status = afford_turns(matcher, i, &bytes);
        rotation->top = (int)convi_max(rotation->top, rotation->ladders[i].top);
    }
    for (ptrdiff_t i = 0; i < matcher->count && status == CONV_OK; i++)
        status = add_turns(matcher, i);
    return status;
}

void convi_rotation_destroy(conv_matcher *matcher)
{
    const conv_context *ctx = matcher->ctx;
    convi_rotation *rotation = matcher->rotation;
    if (!rotation)
        return;
    for (int i = 0; i < CONVI_MAX_LEVELS; i++) {
        convi_level *level = &rotation->level[i];
        convi_scoring_release(matcher, &level->scoring);
        for (ptrdiff_t turn = 0; turn < level->count; turn++)
            convi_free(ctx, ((convi_pattern *)level->patterns.items)[turn].values);
        convi_free(ctx, level->patterns.items);
        convi_free(ctx, level->turns.items);
        convi_free(ctx, level->pixels.items);
        for (ptrdiff_t target = 0; i > 0 && rotation->ladders && target < matcher->count;
             target++) {
            convi_stencil_destroy(ctx, &rotation->ladders[target].rung[i].stencil);
            convi_free(ctx, rotation->ladders[target].rung[i].guide.slopes);
        }
    }
    convi_free(ctx, rotation->padded.items);
    convi_free(ctx, rotation->ladders);
    convi_free(ctx, rotation);
}
