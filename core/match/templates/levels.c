/*
 * Prepares a search over angles: each template's pyramid, its angle step, the threshold at each
 * level, and its rotated copies at the top level.
 */
#include "base/error.h"
#include "base/input_limits.h"
#include "match/search/pose_search.h"

/* The other methods start at the level at which ZNCC would start with this threshold. */
static const double NOMINAL_SCORE = 0.7;

/* A safety margin on a ZNCC, for what the estimates below miss. */
static const double SLACK = 0.02;

/* The share of its score that a match may lose by lying halfway between two sampled angles. */
static const double ANGLE_LOSS = 0.05, EXHAUSTIVE_ANGLE_LOSS = 0.02, MAX_STEP_DEGREES = 15;

enum { MIN_PIXELS = 64 }; /* The minimum for a template at a pyramid level. */

/* How fast a template's autocorrelation falls. */
typedef struct self_similarity {
    double shift_loss; /* The share of the score lost to a shift of half a pixel along both axes. */
    double angle_loss; /* Likewise for a rotation, per radian squared. */
} self_similarity;

/* Uses forward differences, since the Jacobian's central ones miss the finest texture. */
static self_similarity texture_of(const convi_alignment_model *model)
{
    const convi_packed_template *p = &model->sparse->dense;
    double shifts = 0, rotations = 0;
    for (ptrdiff_t c = 0; c < model->sparse->channels; c++) {
        for (ptrdiff_t i = 0; i < p->h * p->w; i++) {
            const ptrdiff_t y = i / p->w, x = i % p->w;
            if (!convi_template_has(p, y, x))
                continue;
            const double down = convi_forward_difference(p, c, y, x, 1, 0);
            const double right = convi_forward_difference(p, c, y, x, 0, 1);
            const double along = right * ((double)y - model->cy) - down * ((double)x - model->cx);
            shifts += down * down + right * right;
            rotations += along * along;
        }
    }
    return (self_similarity){fmin(shifts / (8 * p->centred_energy), 0.75),
                             rotations / (2 * p->centred_energy)};
}

static double angle_loss_for(const conv_matcher_options *options)
{
    return options->exhaustive ? EXHAUSTIVE_ANGLE_LOSS : ANGLE_LOSS;
}

static double range_of(const conv_matcher_options *options)
{
    return fmin(options->angle_to - options->angle_from, 360);
}

/*
 * A rectangle covers the same pixels after 180 degrees, and a square after 90. Scorers share two
 * thirds of their work between such templates, if those are listed one after another.
 */
static ptrdiff_t symmetry_of(const conv_matcher *matcher, ptrdiff_t index)
{
    const convi_packed_template *p = &matcher->templates[index];
    return !convi_is_full_circle(&matcher->options) ? 1 : p->h == p->w ? 4 : 2;
}

static double count_angles(const conv_matcher *matcher, ptrdiff_t index, self_similarity texture)
{
    const conv_matcher_options *options = &matcher->options;
    const double step = 2 * sqrt(angle_loss_for(options) / texture.angle_loss) / CONVI_DEGREE;
    const double group = (double)symmetry_of(matcher, index);
    return group * fmax(ceil(range_of(options) / fmin(step, MAX_STEP_DEGREES) / group), 1);
}

/* One template at one level. */
typedef struct level_stats {
    const conv_matcher *matcher;
    ptrdiff_t index;
    int level;
    self_similarity texture;
    /* Without and with the guard band. Only their statistics are valid. */
    convi_packed_template whole, guarded;
} level_stats;

/* The share of the full template's variance that `part`, at this level, has kept. */
static double variance_share(const level_stats *a, const convi_packed_template *part)
{
    return fmin(ldexp(part->centred_energy, 2 * a->level) /
                    a->matcher->templates[a->index].centred_energy,
                1);
}

/*
 * The lowest ZNCC at this level of a hit that has `wanted` at level 0. At worst, all of the hit's
 * residual is coarse enough to survive here. The residual seldom avoids the rim as well, so the
 * variance that the guard band drops counts by half (a geometric mean).
 */
static double zncc_bound(const level_stats *a, const convi_packed_template *part, double wanted,
                         double loss)
{
    const double kept = sqrt(variance_share(a, part) * variance_share(a, &a->whole));
    const double bound = wanted * sqrt(kept / (1 - (1 - kept) * wanted * wanted));
    return bound - fabs(bound) * loss - SLACK;
}

/* Likewise the highest SSD. A loss of ZNCC is half a squared distance between unit vectors. */
static double ssd_bound(const level_stats *a, const convi_packed_template *part, double allowed,
                        double loss)
{
    static const double CROSS_TERM = 1.2; /* The two errors are only about orthogonal. */
    return CROSS_TERM * (ldexp(allowed, -2 * a->level) + 2 * (loss + SLACK) * part->centred_energy);
}

/* NCC is the cosine of an angle, whose squared sine is the SSD at the best gain, normalised. */
static double ncc_bound(const level_stats *a, const convi_packed_template *part, double wanted,
                        double loss)
{
    const double allowed = a->matcher->templates[a->index].energy * (1 - wanted * wanted);
    const double sine_squared = ssd_bound(a, part, allowed, loss) / part->energy;
    return wanted > 0 && sine_squared < 1 ? sqrt(1 - sine_squared) : -1;
}

static double ccorr_bound(const level_stats *a, const convi_packed_template *part, double wanted,
                          double loss)
{
    static const double FILTER_SLACK = 0.15; /* The frame may have finer texture than a filter. */
    const double share = loss + FILTER_SLACK + (1 - variance_share(a, part));
    return ldexp(wanted * (wanted > 0 ? 1 - fmin(share, 0.9) : 1 + share), -2 * a->level);
}

/* The lowest signed score of a hit on `part`, if the error of its pose costs `loss` of a ZNCC. */
static double score_bound(const level_stats *a, const convi_packed_template *part, double loss)
{
    const double wanted = a->matcher->prepared[a->index].min_score;
    if (isnan(wanted) || wanted == -INFINITY)
        return -INFINITY;
    switch (a->matcher->options.method) {
    case CONV_ZNCC:
        return zncc_bound(a, part, wanted, loss);
    case CONV_NCC:
        return ncc_bound(a, part, wanted, loss);
    case CONV_CCORR:
        return ccorr_bound(a, part, wanted, loss);
    case CONV_SSD:
        return -ssd_bound(a, part, -wanted, loss);
    }
    __builtin_unreachable();
}

/* The share of the score lost by lying between whole pixels and between sampled angles. */
static double grid_loss(const level_stats *a)
{
    return a->texture.shift_loss + angle_loss_for(&a->matcher->options);
}

/* How much a rotation changes a template: the Hessian's angular term, relative to the variance. */
static double angle_sensitivity(const convi_alignment_model *model)
{
    return model->hessian[CONVI_ANGLE][CONVI_ANGLE] * model->radius * model->radius /
           model->sparse->dense.centred_energy;
}

/*
 * Halving the radius divides the sensitivity by 4. If it falls much more, the detail that fixes the
 * angle, such as a gear's teeth, has been blurred away.
 */
static bool keeps_its_angle(const convi_template_pyramid *pyramid, int level)
{
    const double sensitivity = 1.5 * angle_sensitivity(&pyramid->levels[level].model);
    for (int below = 0; below < level; below++)
        if (ldexp(sensitivity, 2 * (level - below)) <
            angle_sensitivity(&pyramid->levels[below].model))
            return false;
    return true;
}

static bool can_start_at(const level_stats *a)
{
    static const double MIN_KEPT = 0.2, MIN_KEPT_OF_FILTER = 0.8;
    /* Noise scores about 1 / sqrt(pixels), and should seldom pass. */
    static const double NOISE_DEVIATIONS = 3.2;

    const conv_matcher *matcher = a->matcher;
    const conv_method method = matcher->options.method;
    /* A mask's rim is often the part's outline, without which too much resembles the part. */
    const double min_guarded = matcher->templates[a->index].mask ? 0.6 : 0.1;
    if (!(a->guarded.centred_energy >= min_guarded * a->whole.centred_energy))
        return false;
    if (a->level == 0)
        return true;
    if (method == CONV_CCORR && ldexp(a->whole.energy, 2 * a->level) <
                                    MIN_KEPT_OF_FILTER * matcher->templates[a->index].energy)
        return false;
    const double wanted =
        method == CONV_ZNCC ? matcher->prepared[a->index].min_score : NOMINAL_SCORE;
    const double threshold = zncc_bound(a, &a->guarded, wanted, grid_loss(a));
    return variance_share(a, &a->guarded) >= MIN_KEPT &&
           threshold * sqrt((double)a->guarded.pixels) >= NOISE_DEVIATIONS &&
           keeps_its_angle(&matcher->pose_search->pyramids[a->index], a->level);
}

/* Makes a level the template's top, if the search can start there. Level 0 always serves. */
static conv_status try_level(conv_matcher *matcher, ptrdiff_t index, int level)
{
    /*
     * A mask that hugs the part's outline has little left inside a full guard band. The band may
     * then be two pixels narrower, since those are sampled with the part anyway, or be left out.
     */
    static const double OVERHANGS[] = {0, 2, INFINITY};
    const conv_method method = matcher->options.method;
    convi_template_pyramid *pyramid = &matcher->pose_search->pyramids[index];
    convi_prepared_template *own = &pyramid->levels[level];
    level_stats a = {matcher, index, level, texture_of(&own->model),
                     .whole = own->model.sparse->dense};
    const double angles = count_angles(matcher, index, a.texture);
    convi_guard guard = pyramid->guard;
    guard.model = &own->model;
    guard.level = level;
    guard.half_step = range_of(&matcher->options) / angles / 2 * CONVI_DEGREE;
    own->min_score = score_bound(&a, &a.whole, a.texture.shift_loss / 2);
    if (level == 0 && !isnan(matcher->prepared[index].min_score))
        own->min_score = matcher->prepared[index].min_score;
    for (int i = 0; i < CONVI_COUNT(OVERHANGS); i++) {
        /* A coarser level is not worth a narrower guard band. */
        if (level > 0 && OVERHANGS[i] > fmin(pyramid->guard.overhang, 2))
            break;
        guard.overhang = OVERHANGS[i];
        convi_zone scratch = {matcher->zone.allocator, SIZE_MAX};
        const conv_status status = convi_guarded_part(&scratch, &guard, &a.guarded);
        if (status != CONV_OK)
            return status;
        convi_zone_clear(&scratch);
        if (!can_start_at(&a))
            continue;
        pyramid->top = level;
        pyramid->guard = guard;
        pyramid->angle_count = (ptrdiff_t)fmin(angles, INT32_MAX);
        pyramid->threshold =
            convi_signed_score(method, score_bound(&a, &a.guarded, grid_loss(&a))) -
            (method == CONV_NCC ? CONVI_SCORE_MARGIN : 0);
        break;
    }
    return CONV_OK;
}

/* Leaves the level without an alignment model if too little of the template remains. */
static conv_status halve_level(conv_matcher *matcher, convi_rim rim, convi_prepared_template *own)
{
    const convi_alignment_model *below = &own[-1].model;
    const double border = rim == CONVI_RIM_ZEROS ? CONVI_PYRAMID_BORDER : 0;
    convi_packed_template half;
    const conv_status status = convi_template_halve(matcher, &below->sparse->dense, rim, &half);
    if (status != CONV_OK || half.pixels < MIN_PIXELS || half.centred_energy == 0)
        return status;
    const double centre[] = {convi_at_level(below->cy, 1) + border,
                             convi_at_level(below->cx, 1) + border};
    return convi_prepared_create(matcher, &half, centre, own);
}

/* Gives level 0 the template without a rim of two pixels, or of one, if that keeps its shape. */
static conv_status remove_rim(conv_matcher *matcher, ptrdiff_t index)
{
    static const double MIN_KEPT[] = {0.25, 0.7}; /* By the rim's width. */
    const convi_prepared_template *prepared = &matcher->prepared[index];
    convi_template_pyramid *pyramid = &matcher->pose_search->pyramids[index];
    const double centre[] = {prepared->model.cy, prepared->model.cx};
    const level_stats a = {matcher, index, 0, .whole = prepared->sparse.dense};

    for (int width = CONVI_COUNT(MIN_KEPT); width > 0; width--) {
        convi_packed_template core;
        const convi_guard guard = {pyramid->guard.whole, pyramid->guard.sums, &prepared->model,
                                   .overhang = 1 - width};
        const conv_status status = convi_guarded_part(&matcher->zone, &guard, &core);
        if (status != CONV_OK)
            return status;
        if (variance_share(&a, &core) < MIN_KEPT[width - 1] ||
            (prepared->sparse.dense.mask && core.pixels < prepared->sparse.dense.pixels / 2) ||
            core.pixels < MIN_PIXELS)
            continue;
        pyramid->levels->min_score = score_bound(&a, &core, 0);
        return convi_prepared_create(matcher, &core, centre, pyramid->levels);
    }
    return CONV_OK;
}

static conv_status build_pyramid(conv_matcher *matcher, ptrdiff_t index)
{
    convi_template_pyramid *pyramid = &matcher->pose_search->pyramids[index];
    pyramid->levels[0].model = matcher->prepared[index].model;
    convi_measure_support(&matcher->prepared[index].sparse, pyramid->support);
    conv_status status = convi_guard_create(matcher, index, &pyramid->guard);
    if (status == CONV_OK)
        status = try_level(matcher, index, 0);
    const convi_rim rim = pyramid->guard.is_filter      ? CONVI_RIM_ZEROS
                          : pyramid->guard.overhang > 0 ? CONVI_RIM_KEEP
                                                        : CONVI_RIM_DROP;
    const int levels = matcher->options.exhaustive ? 1 : CONVI_MAX_LEVELS;
    for (int level = 1; level < levels && pyramid->top == level - 1 && status == CONV_OK; level++) {
        status = halve_level(matcher, rim, &pyramid->levels[level]);
        if (status == CONV_OK && pyramid->levels[level].model.jacobian)
            status = try_level(matcher, index, level);
    }
    if (status == CONV_OK && !pyramid->guard.is_filter)
        status = remove_rim(matcher, index);
    if (status == CONV_OK)
        pyramid->has_weak_direction =
            convi_weak_direction(&pyramid->levels[0].model, pyramid->weak_direction);
    return status;
}

/* Adds an estimate of the memory of add_posed() to `*bytes`, and checks the sum. */
static conv_status check_posed_bytes(const conv_matcher *matcher, ptrdiff_t index, double *bytes)
{
    const conv_matcher_options *options = &matcher->options;
    const convi_template_pyramid *pyramid = &matcher->pose_search->pyramids[index];
    const convi_alignment_model *model = &pyramid->levels[pyramid->top].model;
    const double h = (double)model->sparse->dense.h, w = (double)model->sparse->dense.w;
    const double farthest = fmax(-options->angle_from, options->angle_to) * CONVI_DEGREE;
    const double box = h * w + (h * h + w * w) * fmin(farthest, 0.5);
    const double count = (double)pyramid->angle_count;
    *bytes += count * (box * (double)(matcher->channels * sizeof(float) + 1) +
                       sizeof(convi_posed_template));
    if (*bytes <= CONVI_MAX_ROTATED_BYTES)
        return CONV_OK;
    return convi_fail(CONV_ERR_ARGUMENT,
                      "template %td needs %.0f angles, which take the rotated templates past the "
                      "limit of %d bytes; narrow the range%s",
                      index, count, CONVI_MAX_ROTATED_BYTES,
                      options->exhaustive ? ", or do not search exhaustively" : "");
}

/* Adds a template's rotated copies to its top level, which has room for them. */
static conv_status add_posed(conv_matcher *matcher, ptrdiff_t index)
{
    const conv_matcher_options *options = &matcher->options;
    const convi_template_pyramid *pyramid = &matcher->pose_search->pyramids[index];
    convi_search_level *level = &matcher->pose_search->levels[pyramid->top];
    const ptrdiff_t count = pyramid->angle_count, group = symmetry_of(matcher, index);
    conv_status status = CONV_OK;
    for (ptrdiff_t i = 0; i < count && status == CONV_OK; i++) {
        const ptrdiff_t step = i / group + i % group * (count / group);
        const double share = ((double)step + 0.5) / (double)count;
        const double angle = options->angle_from + range_of(options) * share;
        convi_packed_template *templ = &level->templates[level->count];
        status = convi_rotate_template(&matcher->zone, &pyramid->guard, angle, templ);
        if (status != CONV_OK || templ->centred_energy == 0)
            continue; /* A few scattered pixels may not survive the rotation. */
        templ->threshold = pyramid->threshold;
        convi_posed_template *posed = &level->posed[level->count++];
        *posed = (convi_posed_template){.index = index, .pose.at[CONVI_ANGLE] = angle};
        status = convi_sparse_create_spans(matcher, templ, &posed->sparse);
    }
    return status;
}

conv_status convi_pose_search_create(conv_matcher *matcher)
{
    const size_t size = sizeof(convi_pose_search) + matcher->count * sizeof(convi_template_pyramid);
    convi_pose_search *pose_search = matcher->pose_search =
        convi_zone_allocate_zeroed(&matcher->zone, 1, size);
    if (!pose_search)
        return CONV_ERR_MEMORY;
    conv_status status = CONV_OK;
    double bytes = 0;
    ptrdiff_t counts[CONVI_MAX_LEVELS] = {0}; /* Of posed templates. */
    for (ptrdiff_t i = 0; i < matcher->count; i++) {
        if (matcher->templates[i].centred_energy == 0)
            return convi_fail(CONV_ERR_ARGUMENT, "template %td is flat, so it has no angle to find",
                              i);
        status = build_pyramid(matcher, i);
        if (status == CONV_OK)
            status = check_posed_bytes(matcher, i, &bytes);
        if (status != CONV_OK)
            return status;
        const convi_template_pyramid *pyramid = &pose_search->pyramids[i];
        pose_search->top = (int)convi_max(pose_search->top, pyramid->top);
        counts[pyramid->top] += pyramid->angle_count;
    }
    for (int i = 0; i <= pose_search->top; i++) {
        convi_search_level *level = &pose_search->levels[i];
        level->templates = convi_zone_allocate(&matcher->zone, counts[i], sizeof *level->templates);
        level->posed = convi_zone_allocate(&matcher->zone, counts[i], sizeof *level->posed);
        if (!level->templates || !level->posed)
            return CONV_ERR_MEMORY;
    }
    for (ptrdiff_t i = 0; i < matcher->count && status == CONV_OK; i++)
        status = add_posed(matcher, i);
    return status;
}

void convi_pose_search_destroy(conv_matcher *matcher)
{
    convi_pose_search *pose_search = matcher->pose_search;
    if (!pose_search)
        return;
    for (int i = 0; i < CONVI_MAX_LEVELS; i++) {
        convi_search_level *level = &pose_search->levels[i];
        convi_scoring_release(matcher, &level->scoring);
        convi_scoring_release(matcher, &level->strip_scoring);
        convi_free(matcher->ctx, level->pixels.items);
    }
    convi_free(matcher->ctx, pose_search->padded_pixels.items);
}
