/*
 * Image pyramids of frames and templates. The filter is the binomial 1 3 3 1, so that a pixel lies
 * midway between two of the level below. A limiter keeps each result between its two middle taps,
 * so that glare, a fill value or NaN reaches only the pixels that cover it.
 */
#include "cpu/rows.h"
#include "match/search/pose_search.h"

enum { TAPS = 4, BLOCK = CONVI_HALVE_BLOCK, BAND = 16, BORDER = CONVI_PYRAMID_BORDER };
enum { ROW_FLOATS = 2 * BLOCK + CONVI_HALVE_SLACK };

static const double SECONDS_PER_SAMPLE = 0.3e-9; /* Per input sample, on Zen 3. */

typedef struct job {
    const conv_context *ctx;
    const convi_image *from, *to;
} job;

/* Loads `count` samples of a row from column `first`, with the image's edges repeated. */
static void load_row(const job *work, ptrdiff_t c, ptrdiff_t y, ptrdiff_t first, ptrdiff_t count,
                     float *to)
{
    const convi_image *from = work->from;
    const convi_layout *layout = &from->layout;
    const convi_row_reader reader = {
        work->ctx->kernels->line, layout->type, layout->w, layout->w_stride, 1,
        CONV_BORDER_REPLICATE};
    y = convi_clamp(y, from->top, from->top + layout->h - 1);
    convi_read_row(&reader, convi_pixel(from, c, y, from->left), first - from->left, 1, count, to);
}

static void halve_band(const void *argument, ptrdiff_t band, int worker)
{
    (void)worker;
    const job *work = argument;
    const convi_image *to = work->to;
    const ptrdiff_t top = to->top + band * BAND, right = to->left + to->layout.w;
    const ptrdiff_t bottom = convi_min(top + BAND, to->top + to->layout.h);
    float line_buffer[TAPS][ROW_FLOATS] = {{0}}; /* Circular; each output row loads two rows. */
    for (ptrdiff_t c = 0; c < to->layout.c; c++) {
        for (ptrdiff_t x = to->left; x < right; x += BLOCK) {
            const ptrdiff_t count = convi_min(BLOCK, right - x);
            for (ptrdiff_t y = top; y < bottom; y++) {
                const float *rows[TAPS];
                for (int tap = 0; tap < TAPS; tap++) {
                    float *row = line_buffer[(2 * (y - top) + tap) % TAPS];
                    if (y == top || tap >= 2)
                        load_row(work, c, 2 * y - 1 + tap, 2 * x - 1, 2 * count + 2, row);
                    rows[tap] = row;
                }
                work->ctx->kernels->resample->halve(rows, count, (float *)convi_pixel(to, c, y, x));
            }
        }
    }
}

static void pad_band(const void *argument, ptrdiff_t band, int worker)
{
    (void)worker;
    const job *work = argument;
    const convi_image *to = work->to;
    const ptrdiff_t end = to->top + convi_min((band + 1) * BAND, to->layout.h);
    for (ptrdiff_t y = to->top + band * BAND; y < end; y++)
        for (ptrdiff_t c = 0; c < to->layout.c; c++)
            load_row(work, c, y, to->left, to->layout.w, (float *)convi_pixel(to, c, y, to->left));
}

static void fill_bands(const conv_context *ctx, const convi_image *from, convi_task *fill,
                       const convi_image *to)
{
    const double seconds = SECONDS_PER_SAMPLE * (double)convi_element_count(&from->layout);
    convi_parallel_for(ctx, convi_workers_for(ctx, seconds, 0, 0), convi_div_up(to->layout.h, BAND),
                       fill, &(job){ctx, from, to});
}

/* The caller sets the height, width and origin of `to`. */
static conv_status make_image(const conv_context *ctx, const convi_image *from, convi_task *fill,
                              convi_array *memory, convi_image *to)
{
    const ptrdiff_t c = from->layout.c, h = to->layout.h, w = to->layout.w;
    const conv_status status = convi_array_reserve(ctx, memory, c * h * w, sizeof(float));
    if (status != CONV_OK)
        return status;
    to->layout = convi_planar_layout(CONV_HOST, c, h, w, w);
    to->at = (convi_address){memory->items, 0};
    fill_bands(ctx, from, fill, to);
    return CONV_OK;
}

conv_status convi_image_halve(const conv_context *ctx, const convi_image *from, convi_array *memory,
                              convi_image *half)
{
    *half = (convi_image){.top = -BORDER, .left = -BORDER};
    half->layout.h = convi_div_up(from->layout.h + 2 * from->top, 2) + 2 * (ptrdiff_t)BORDER;
    half->layout.w = convi_div_up(from->layout.w + 2 * from->left, 2) + 2 * (ptrdiff_t)BORDER;
    return make_image(ctx, from, halve_band, memory, half);
}

conv_status convi_image_pad(const conv_context *ctx, const convi_image *from, convi_array *memory,
                            convi_image *part)
{
    return make_image(ctx, from, pad_band, memory, part);
}

static convi_image image_of(const convi_template_builder *builder, ptrdiff_t border)
{
    return (convi_image){
        convi_planar_layout(CONV_HOST, builder->channels, builder->h, builder->w, builder->w),
        {builder->values, 0},
        -border,
        -border};
}

/* Whether the mask holds the middle `side` x `side` taps of the halved pixel y, x. */
static bool has_taps(const convi_packed_template *templ, ptrdiff_t y, ptrdiff_t x, int side)
{
    const ptrdiff_t top = 2 * y + 1 - side / 2, left = 2 * x + 1 - side / 2;
    for (int tap = 0; tap < side * side; tap += templ->mask ? 1 : side * side - 1)
        if (!convi_template_has(templ, top + tap / side, left + tap % side))
            return false;
    return true;
}

/* The mean of a pixel's neighbours inside the mask, or 0 if there are none. */
static float extrapolate(const convi_packed_template *templ, ptrdiff_t c, ptrdiff_t y, ptrdiff_t x)
{
    double sum = 0, count = 0;
    for (int i = 0; i < 9; i++) {
        if (convi_template_has(templ, y - 1 + i / 3, x - 1 + i % 3)) {
            sum += convi_template_at(templ, c, y - 1 + i / 3, x - 1 + i % 3);
            count++;
        }
    }
    return count > 0 ? (float)(sum / count) : 0;
}

/* Copies a template into a builder that is a pixel larger on each side. */
static void pad_template(const convi_packed_template *from, convi_rim rim,
                         const convi_template_builder *to)
{
    float *at = to->values;
    for (ptrdiff_t c = 0; c < to->channels; c++)
        for (ptrdiff_t y = -1; y <= from->h; y++)
            for (ptrdiff_t x = -1; x <= from->w; x++)
                *at++ = convi_template_has(from, y, x) ? convi_template_at(from, c, y, x)
                        : rim == CONVI_RIM_KEEP        ? extrapolate(from, c, y, x)
                                                       : 0;
}

conv_status convi_template_halve(conv_matcher *matcher, const convi_packed_template *from,
                                 convi_rim rim, convi_packed_template *half)
{
    const bool is_filter = rim == CONVI_RIM_ZEROS;
    const ptrdiff_t border = is_filter ? BORDER : 0, channels = matcher->channels;
    convi_zone scratch = {matcher->zone.allocator, SIZE_MAX};
    const convi_template_builder builder =
        convi_builder_create(&matcher->zone, channels, convi_div_up(from->h, 2) + 2 * border,
                             convi_div_up(from->w, 2) + 2 * border);
    const convi_template_builder whole =
        convi_builder_create(&scratch, channels, from->h + 2, from->w + 2);
    if (!builder.values || !whole.values) {
        convi_zone_clear(&scratch);
        return CONV_ERR_MEMORY;
    }
    const convi_image source = image_of(&whole, 1), result = image_of(&builder, border);
    pad_template(from, rim, &whole);
    fill_bands(matcher->ctx, &source, halve_band, &result);
    convi_zone_clear(&scratch);
    for (ptrdiff_t y = 0, i = 0; y < builder.h; y++) {
        for (ptrdiff_t x = 0; x < builder.w; x++, i++) {
            builder.mask[i] = !is_filter && has_taps(from, y, x, rim == CONVI_RIM_KEEP ? 2 : TAPS);
            for (ptrdiff_t c = 0; is_filter && c < channels; c++)
                builder.mask[i] |= builder.values[c * builder.h * builder.w + i] != 0;
        }
    }
    *half = convi_builder_finish(&builder);
    return CONV_OK;
}
