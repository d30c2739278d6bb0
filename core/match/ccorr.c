/*
 * Without a mask, a CCORR map is a convolution, whose algorithms take a bounded time on any data. A
 * search convolves the frame strip by strip, and finds the local maxima of each strip.
 */
#include "base/sort.h"
#include "match/matcher.h"

#include <float.h>
#include <string.h>

enum { MAX_TEMPLATES = 64 }; /* Each has a plan, or a share of one. */
enum { MAX_BANK = 8, STRIP_BYTES = 32 << 20, MIN_STRIP_WINDOWS = 4, ROW_ALIGNMENT = 32 };
enum { GRID_SIDE = 16, GRID_POINTS = GRID_SIDE * GRID_SIDE };

/* Finds the local maxima of an image, as the direct scorer's peaks for one pixel of ones. */
typedef struct peak_finder {
    convi_packed_template ones;
    convi_score_problem problem;
    convi_scorer *scorer;
} peak_finder;

/*
 * A filter bank: templates that are convolved together. In a search they have one size and one
 * threshold, and for maps each is alone.
 */
typedef struct bank {
    ptrdiff_t first, count;
    convi_layout out;
    convi_op *op;
    peak_finder peaks;
} bank;

typedef struct ccorr_scorer {
    convi_scorer scorer;
    const conv_context *ctx;
    convi_score_problem problem;
    bank banks[MAX_TEMPLATES];
    int bank_count;
    convi_block workspace, strips;
    peak_finder grid; /* On a coarse grid of the frame. Only for an f32 frame and a threshold. */
    convi_array found;
    ptrdiff_t found_count;
} ccorr_scorer;

static convi_estimate configure(const conv_context *ctx, const convi_score_problem *p, void *config)
{
    (void)config;
    if (p->method != CONV_CCORR || p->mode == CONVI_BEST_CANDIDATES || p->count > MAX_TEMPLATES)
        return convi_decline("it takes only CCORR, of a few templates that do not compete");
    for (ptrdiff_t k = 0; k < p->count; k++)
        if (p->templates[k].mask)
            return convi_decline("it takes no mask");
    return convi_scorer_named(ctx, "direct") ? convi_takes(0)
                                             : convi_decline("it needs a direct scorer");
}

static void destroy_finder(peak_finder *finder)
{
    if (finder->scorer)
        finder->scorer->destroy(finder->scorer);
    finder->scorer = NULL;
}

/* The finder must then stay where it is, since its scorer points into it. */
static conv_status prepare_finder(const conv_context *ctx, const convi_layout *image,
                                  double threshold, ptrdiff_t capacity, peak_finder *finder)
{
    static const float ONES[CONVI_MAX_TEMPLATE_CHANNELS] = {1, 1, 1, 1};
    const double channels = (double)image->c;
    destroy_finder(finder);
    finder->ones = (convi_packed_template){1, 1,        ONES,      NULL,    1, {1, 1, 1, 1},
                                           0, channels, threshold, channels};
    finder->problem = (convi_score_problem){*image, CONV_CCORR,       &finder->ones,
                                            1,      CONVI_CANDIDATES, .capacity = capacity};
    return convi_scorer_create(ctx, convi_scorer_named(ctx, "direct"), &finder->problem,
                               &finder->scorer);
}

/* Plans a bank's convolution into `out`, from as many of the frame's rows as that takes. */
static conv_status plan_bank(ccorr_scorer *s, bank *b, ptrdiff_t rows, ptrdiff_t stride)
{
    static const float ZEROS[MAX_BANK] = {0};
    const convi_score_problem *p = &s->problem;
    const convi_packed_template *first = &p->templates[b->first];
    const ptrdiff_t taps = p->frame.c * first->h * first->w;
    const ptrdiff_t columns = convi_map_side(p, p->frame.w, first->w);
    float *weights = convi_allocate(s->ctx, b->count * taps, sizeof *weights);
    if (!weights)
        return CONV_ERR_MEMORY;
    for (ptrdiff_t k = 0; k < b->count; k++)
        memcpy(weights + k * taps, first[k].values, taps * sizeof *weights);

    b->out = convi_planar_layout(p->frame.memory, b->count, rows, columns, stride);
    convi_problem convolution = {.in = p->frame,
                                 .out = b->out,
                                 .y = {first->h, 1, 1, p->same_size ? first->h / 2 : 0},
                                 .x = {first->w, 1, 1, p->same_size ? first->w / 2 : 0},
                                 .groups = 1,
                                 .border = CONV_BORDER_CONSTANT,
                                 .epilogue.activation = convi_no_activation(),
                                 .weights = weights,
                                 .filter_stride = b->count > 1 ? taps : 0,
                                 .epilogue.bias = ZEROS,
                                 .workspace_limit = SIZE_MAX};
    convolution.in.h = p->same_size ? rows : rows + first->h - 1;
    convolution.in.h_stride *= convolution.in.h > 1;
    convi_op_destroy(b->op);
    conv_status status = convi_op_create(s->ctx, &convolution, NULL, &b->op);
    convi_free(s->ctx, weights);
    if (status == CONV_OK)
        status =
            convi_block_reserve(s->ctx, &s->workspace, CONV_BUFFER_DEVICE, b->op->workspace_bytes);
    s->scorer.workspace_bytes = s->workspace.bytes + s->strips.bytes;
    return status;
}

static conv_status convolve(const ccorr_scorer *s, const bank *b, convi_address in,
                            convi_address out, void *queue)
{
    const convi_operands operands = {in, out, .workspace = {s->workspace.memory}, .queue = queue};
    return b->op->run(b->op, &operands);
}

static bool is_planned_for(const ccorr_scorer *s, const bank *b, const convi_map *map)
{
    return b->op && b->op->workspace_bytes <= s->workspace.bytes &&
           (b->out.h == 1 || b->out.h_stride == map->stride);
}

bool convi_ccorr_is_planned_for(const convi_scorer *scorer, const convi_map *maps)
{
    const ccorr_scorer *s = (const ccorr_scorer *)scorer;
    for (int k = 0; k < s->bank_count; k++)
        if (!is_planned_for(s, &s->banks[k], &maps[k]))
            return false;
    return true;
}

/* A map's stride is known only now. Planning may replace the workspace, so it all comes first. */
static conv_status make_maps(convi_scorer *base, convi_address frame, const convi_map *maps,
                             void *queue)
{
    ccorr_scorer *s = (ccorr_scorer *)base;
    const convi_score_problem *p = &s->problem;
    conv_status status = CONV_OK;
    for (int k = 0; k < s->bank_count && status == CONV_OK; k++) {
        const ptrdiff_t rows = convi_map_side(p, p->frame.h, p->templates[k].h);
        if (!is_planned_for(s, &s->banks[k], &maps[k]))
            status = plan_bank(s, &s->banks[k], rows, maps[k].stride);
    }
    for (int k = 0; k < s->bank_count && status == CONV_OK; k++)
        status = convolve(s, &s->banks[k], frame, maps[k].at, queue);
    return status;
}

/* Adds the peaks in the plane of a bank's template `k`, but for its first `skipped` rows. */
static conv_status collect_peaks(ccorr_scorer *s, const bank *b, ptrdiff_t k, ptrdiff_t top,
                                 ptrdiff_t skipped, void *queue)
{
    const convi_address plane = {s->strips.memory, convi_byte_offset(&b->out, 0, k, 0, 0)};
    const convi_peak *peaks;
    ptrdiff_t count;
    conv_status status = b->peaks.scorer->candidates(b->peaks.scorer, plane, queue, &peaks, &count);
    if (status == CONV_OK && count > s->problem.capacity) {
        s->found_count = count;
        return CONV_OK;
    }
    if (status == CONV_OK)
        status = convi_array_reserve(s->ctx, &s->found, s->found_count + count, sizeof *peaks);
    convi_peak *found = s->found.items;
    for (ptrdiff_t i = 0; status == CONV_OK && i < count; i++)
        if (peaks[i].y >= skipped)
            found[s->found_count++] = (convi_peak){
                (int32_t)(b->first + k), (int32_t)(top + peaks[i].y), peaks[i].x, peaks[i].score};
    return status;
}

/*
 * The error bound of a map: 2e-6 * sum(abs(t)) times the frame's largest sample. In f32, the
 * template's largest sample stands in for that, and a large offset adds two roundings of the
 * frame's `typical` magnitude. A u16 frame often uses little of its range, so that this bound would
 * let its noise pass. It gets a tighter one, as the errors of many weights add up like a random
 * walk.
 */
static double map_error(const convi_score_problem *p, const convi_packed_template *templ,
                        double typical)
{
    const convi_type_traits type = convi_traits(p->frame.type);
    if (type.is_integer && type.max > UINT8_MAX)
        return type.max * fmax(2e-6 * sqrt(templ->energy), 5e-7 * templ->abs_sum);
    double largest = type.is_integer ? type.max : 0;
    for (ptrdiff_t i = 0; !type.is_integer && i < p->frame.c * templ->h * templ->w; i++)
        largest = fmax(largest, fabsf(templ->values[i]));
    return fmax(2e-6 * largest, FLT_EPSILON * typical) * templ->abs_sum;
}

static double lenient_threshold(const convi_score_problem *p, const convi_packed_template *templ,
                                double typical)
{
    const double threshold = templ->threshold;
    return isinf(threshold) ? threshold
                            : threshold - 1e-4 * fabs(threshold) - map_error(p, templ, typical);
}

/* Prepares the scorer that finds a bank's peaks, unless it already has the right threshold. */
static conv_status prepare_peaks(const ccorr_scorer *s, bank *b, double typical)
{
    double threshold = NAN;
    for (ptrdiff_t k = b->first; k < b->first + b->count; k++)
        threshold =
            fmin(threshold, lenient_threshold(&s->problem, &s->problem.templates[k], typical));
    if (b->peaks.scorer && (isnan(threshold) || threshold == b->peaks.ones.threshold))
        return CONV_OK;
    convi_layout plane = b->out;
    plane.c = 1, plane.c_stride = 0;
    return prepare_finder(s->ctx, &plane, threshold, s->problem.capacity, &b->peaks);
}

static bool is_less(const void *first, const void *second)
{
    return *(const float *)first < *(const float *)second;
}

/*
 * Takes the frame's typical magnitude as the median over the local maxima of the coarse grid. It is
 * rounded up to a power of four, so that similar frames reuse the peak finders.
 */
static conv_status adapt_thresholds(ccorr_scorer *s, convi_address frame, void *queue)
{
    const convi_peak *peaks;
    ptrdiff_t count, finite = 0;
    float magnitudes[GRID_POINTS];
    conv_status status = s->grid.scorer->candidates(s->grid.scorer, frame, queue, &peaks, &count);
    for (ptrdiff_t i = 0; status == CONV_OK && i < count; i++)
        if (isfinite(peaks[i].score))
            magnitudes[finite++] = fabsf(peaks[i].score);
    convi_sort(magnitudes, finite, sizeof *magnitudes, is_less);
    const double median = finite > 0 ? magnitudes[(finite - 1) / 2] : 0;
    const double typical = exp2(2 * ceil(log2(median) / 2));
    for (int i = 0; i < s->bank_count && status == CONV_OK; i++)
        status = prepare_peaks(s, &s->banks[i], typical);
    return status;
}

static conv_status find_candidates(convi_scorer *base, convi_address frame, void *queue,
                                   const convi_peak **found, ptrdiff_t *count)
{
    ccorr_scorer *s = (ccorr_scorer *)base;
    const convi_score_problem *p = &s->problem;
    conv_status status = s->grid.scorer ? adapt_thresholds(s, frame, queue) : CONV_OK;
    s->found_count = 0;
    for (const bank *b = s->banks; b < s->banks + s->bank_count; b++) {
        const ptrdiff_t rows = p->frame.h - p->templates[b->first].h + 1;
        for (ptrdiff_t done = 0; done < rows; done += b->out.h) {
            const ptrdiff_t top = convi_min(done, rows - b->out.h); /* The last one overlaps. */
            const convi_address in = {frame.base,
                                      frame.offset + convi_byte_offset(&p->frame, 0, 0, top, 0)};
            if (status == CONV_OK && s->found_count <= p->capacity)
                status = convolve(s, b, in, (convi_address){s->strips.memory}, queue);
            for (ptrdiff_t k = 0;
                 k < b->count && status == CONV_OK && s->found_count <= p->capacity; k++)
                status = collect_peaks(s, b, k, top, done - top, queue);
        }
    }
    *found = s->found.items;
    *count = s->found_count;
    return status;
}

static void subsample(ptrdiff_t *size, ptrdiff_t *stride)
{
    const ptrdiff_t every = convi_div_up(*size, GRID_SIDE);
    *size = convi_div_up(*size, every);
    *stride *= every;
}

static conv_status prepare_search(ccorr_scorer *s, bank *b)
{
    const convi_score_problem *p = &s->problem;
    const convi_packed_template *first = &p->templates[b->first];
    const ptrdiff_t stride = convi_round_up(p->frame.w - first->w + 1, ROW_ALIGNMENT);
    const ptrdiff_t row_bytes = b->count * stride * (ptrdiff_t)sizeof(float);
    const ptrdiff_t all_rows = p->frame.h - first->h + 1;
    const ptrdiff_t max_rows = convi_max(STRIP_BYTES / row_bytes, MIN_STRIP_WINDOWS * first->h);
    const ptrdiff_t rows = convi_div_up(all_rows, convi_div_up(all_rows, max_rows));
    conv_status status =
        convi_block_reserve(s->ctx, &s->strips, CONV_BUFFER_DEVICE, rows * row_bytes);
    if (status == CONV_OK)
        status = plan_bank(s, b, rows, stride);
    if (status != CONV_OK)
        return status;

    convi_layout grid = p->frame;
    subsample(&grid.h, &grid.h_stride);
    subsample(&grid.w, &grid.w_stride);
    if (!convi_is_integer(p->frame.type) && isfinite(first->threshold) && !s->grid.scorer)
        status = prepare_finder(s->ctx, &grid, -INFINITY, GRID_POINTS, &s->grid);
    return status == CONV_OK ? prepare_peaks(s, b, 0) : status;
}

static bool joins_bank(const convi_score_problem *p, const bank *b,
                       const convi_packed_template *next)
{
    const convi_packed_template *first = &p->templates[b->first];
    return p->mode != CONVI_MAPS && b->count < MAX_BANK && next->h == first->h &&
           next->w == first->w &&
           (next->threshold == first->threshold ||
            (isnan(next->threshold) && isnan(first->threshold)));
}

static void destroy(convi_scorer *base)
{
    ccorr_scorer *s = (ccorr_scorer *)base;
    for (bank *b = s->banks; b < s->banks + s->bank_count; b++) {
        convi_op_destroy(b->op);
        destroy_finder(&b->peaks);
    }
    destroy_finder(&s->grid);
    convi_block_release(s->ctx, &s->workspace);
    convi_block_release(s->ctx, &s->strips);
    convi_free(s->ctx, s->found.items);
    convi_free(s->ctx, s);
}

static conv_status prepare(const conv_context *ctx, const convi_score_problem *p,
                           const void *config, convi_scorer **made)
{
    (void)config;
    ccorr_scorer *s = convi_allocate_zeroed(ctx, 1, sizeof *s);
    if (!s)
        return CONV_ERR_MEMORY;
    s->scorer = (convi_scorer){make_maps, find_candidates, destroy, 0};
    s->ctx = ctx;
    s->problem = *p;
    for (ptrdiff_t k = 0; k < p->count; k++) {
        if (k == 0 || !joins_bank(p, &s->banks[s->bank_count - 1], &p->templates[k]))
            s->banks[s->bank_count++].first = k;
        s->banks[s->bank_count - 1].count++;
    }
    conv_status status = CONV_OK;
    for (int i = 0; p->mode != CONVI_MAPS && i < s->bank_count && status == CONV_OK; i++)
        status = prepare_search(s, &s->banks[i]);
    if (status == CONV_OK)
        *made = &s->scorer;
    else
        destroy(&s->scorer);
    return status;
}

const convi_score_algorithm convi_score_by_convolution = {"convolution", configure, prepare};
