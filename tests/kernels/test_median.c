/*
 * The median's microkernels. Each check encodes random samples as a tile of keys, runs one kernel,
 * and compares the samples that come out with medians that are found by counting.
 */
#include "trial.h"

#include <stdlib.h>

ASSERT_MEMBERS(convi_median_kernels, 6, 1);

enum { MISSING = 7, MAX_WINDOW = 9 * 9 * 2 };
static const conv_type TYPES[] = {CONV_U8, CONV_U16, CONV_F32, CONV_F64}; /* By `trial.row`. */

typedef struct median_case {
    conv_type type;
    ptrdiff_t size, channels, width, lines; /* Of a sample; of the samples, with their border. */
    char *samples;
    uint8_t footprint[MAX_WINDOW];
    convi_key_coding coding;
    convi_median_tile tile;
} median_case;

static const convi_key_kernels *key_kernels(void)
{
    return trial.tested->median->keys[trial.row];
}

static ptrdiff_t index_of(const median_case *c, ptrdiff_t line, ptrdiff_t column)
{
    return (line * c->width + column) * c->channels;
}

static double any_sample(const median_case *c, int percent_missing, bool is_signed)
{
    if (chance(percent_missing))
        return convi_is_integer(c->type) ? MISSING : NAN;
    if (convi_is_integer(c->type))
        return draw(0, 255) * (c->size == 1 ? 1 : 257) + convi_traits(c->type).min;
    return is_signed ? fraction() * (chance(5) ? -0.0 : 1) : fabsf(fraction());
}

/* `t` has the window's shape and the number of rows. */
static median_case draw_case(conv_type type, convi_median_tile t, ptrdiff_t channels,
                             bool has_missing, bool is_signed)
{
    median_case c = {type, (ptrdiff_t)conv_type_size(type), channels, .tile = t};
    const ptrdiff_t pixel = channels * c.size;
    const ptrdiff_t outputs = convi_div_up(CONVI_NETWORK_BYTES, pixel) + draw(0, 40);
    c.width = outputs + t.columns - 1;
    c.lines = (t.rows - 1) * t.depth + t.lines;
    c.samples = scratch(type, index_of(&c, c.lines, 0));
    const int percent = !has_missing ? 0 : chance(20) ? 90 : 3;
    for (ptrdiff_t i = 0; i < index_of(&c, c.lines, 0); i++)
        put(type, c.samples, i, any_sample(&c, percent, is_signed));
    memset(c.footprint, 1, sizeof c.footprint);
    c.coding.skips_missing = has_missing && (convi_is_integer(type) || chance(50));
    c.coding.flip = type == CONV_U16 ? INT16_MIN : 0;
    c.coding.missing = convi_is_integer(type) ? MISSING ^ c.coding.flip : -1;
    c.coding.marker = convi_is_integer(type) ? MISSING : -1; /* All ones are a NaN. */
    c.tile.pixel_bytes = pixel;
    c.tile.row_bytes = outputs * pixel;
    c.tile.line_bytes = c.width * pixel + CONVI_NETWORK_BYTES;
    c.tile.out_stride_bytes = convi_round_up(c.tile.line_bytes, CONVI_CACHE_LINE);
    c.tile.anchor_bytes = t.lines / 2 * c.tile.line_bytes + t.columns / 2 * pixel;
    c.tile.out = aligned_output(type, t.rows * c.tile.out_stride_bytes / c.size);
    return c;
}

static void encode_tile(median_case *c)
{
    enum { BEFORE = 4 * CONVI_BLOCK_BYTES + CONVI_CACHE_LINE };
    convi_median_tile *t = &c->tile;
    const ptrdiff_t bytes = c->width * t->pixel_bytes;
    t->keys = (char *)scratch(CONV_U8, BEFORE + (c->lines + 2) * t->line_bytes) + BEFORE;
    t->coding = &c->coding;
    for (ptrdiff_t i = 0; i < c->lines && !trial.is_reference; i++)
        t->has_missing |= USE(key_kernels()->encode)(&c->coding, c->samples + i * bytes, bytes,
                                                     t->keys + i * t->line_bytes);
}

static bool is_missing(const median_case *c, double sample)
{
    return isnan(sample) || (c->coding.skips_missing && sample == MISSING);
}

static double median_at(const median_case *c, ptrdiff_t first)
{
    const convi_median_tile *t = &c->tile;
    double valid[MAX_WINDOW];
    int count = 0;
    for (ptrdiff_t i = 0; i < t->lines * t->columns; i++) {
        const double sample =
            get(c->type, c->samples, first + index_of(c, i / t->columns, i % t->columns));
        if (c->footprint[i] && !is_missing(c, sample))
            valid[count++] = sample + 0.0;
        else if (c->coding.skips_missing ? i == t->lines / 2 * t->columns + t->columns / 2
                                         : c->footprint[i])
            return sample;
    }
    double median = -INFINITY;
    for (int i = 0; i < count; i++) {
        int below = 0;
        for (int j = 0; j < count; j++)
            below += valid[j] < valid[i];
        median = below <= count / 2 && valid[i] > median ? valid[i] : median;
    }
    return median;
}

/* Gives the reference its outputs, and clears what lies between the rows. */
static void finish(const median_case *c)
{
    const convi_median_tile *t = &c->tile;
    for (ptrdiff_t y = 0; y < t->rows; y++) {
        char *row = t->out + y * t->out_stride_bytes;
        for (ptrdiff_t i = 0; trial.is_reference && i < t->row_bytes / c->size; i++)
            put(c->type, row, i, median_at(c, index_of(c, y * t->depth, 0) + i));
        memset(row + t->row_bytes, 0, (size_t)(t->out_stride_bytes - t->row_bytes));
    }
}

static convi_median_tile square_of(int side, int min_rows)
{
    return (convi_median_tile){
        .rows = draw(min_rows, 9), .depth = 1, .lines = side, .columns = side};
}

static void check_square(void)
{
    const int index = draw(0, 1), has_missing = draw(0, 1);
    median_case c =
        draw_case(TYPES[trial.row], square_of(3 + 2 * index, 1), draw(1, 4), has_missing, true);
    encode_tile(&c);
    if (!key_kernels()->square[index][has_missing])
        return;
    if (!trial.is_reference)
        USE(key_kernels()->square[index][has_missing])(&c.tile);
    finish(&c);
}

/* The band's border is a copy of some other column. */
static void check_band(void)
{
    const bool is_signed = chance(50);
    if (!key_kernels()->band[is_signed])
        return;
    median_case c = draw_case(TYPES[trial.row], square_of(3, CONVI_BAND_PASS_ROWS), draw(1, 4),
                              false, is_signed);
    const convi_median_tile *t = &c.tile;
    const ptrdiff_t pixel = t->pixel_bytes;
    const char *lines[CONVI_MAX_BAND_ROWS + 2];
    const convi_median_band band = {lines,
                                    t->out,
                                    t->rows,
                                    t->row_bytes,
                                    pixel,
                                    t->out_stride_bytes,
                                    .left_bytes = draw(0, c.width - 3) * pixel,
                                    .right_bytes = draw(0, c.width - 3) * pixel,
                                    .streams = chance(50)};
    for (ptrdiff_t i = 0; i < c.lines; i++) {
        char *line = c.samples + index_of(&c, i, 1) * c.size;
        memcpy(line - pixel, line + band.left_bytes, (size_t)pixel);
        memcpy(line + t->row_bytes, line + band.right_bytes, (size_t)pixel);
        lines[i] = line;
    }
    result(trial.is_reference || USE(key_kernels()->band[is_signed])(&band));
    trial.tested->fence();
    finish(&c);
}

/* A network for 3x3 that leaves out missing samples, and so has every kind of step. */
static void check_interpreter(void)
{
    enum { KEY = CONVI_NETWORK_BYTES, PAD = -KEY, A = PAD - CONVI_BLOCK_BYTES };
    enum { B = A - CONVI_BLOCK_BYTES, C = B - CONVI_BLOCK_BYTES };
    median_case c = draw_case(TYPES[trial.row], square_of(3, 1), draw(1, 4), true, true);
    c.coding.skips_missing = true;
    encode_tile(&c);
    const int32_t x = (int32_t)c.tile.pixel_bytes, y = (int32_t)c.tile.line_bytes;
    const convi_network_step steps[] = {
        {CONVI_NETWORK_SORT, {0, x, 2 * x, y, y + x, y + 2 * x, 2 * y, 2 * y + x}, A, 0},
        {CONVI_NETWORK_SORT, {2 * y + 2 * x, PAD, PAD, PAD, PAD, PAD, PAD, PAD}, B, 0},
        {CONVI_NETWORK_MERGE, {A, B}, B, A},
        {CONVI_NETWORK_SELECT, {B + 4 * KEY, B, B}, C, 0},
        {CONVI_NETWORK_STORE, {C}, 0, 0},
        {CONVI_NETWORK_MARK, {y + x}, 0, 0}};
    const convi_network network = {steps, COUNT_OF(steps), 0, 1, 0};
    if (!trial.is_reference)
        USE(key_kernels()->interpret)(&network, &c.tile);
    finish(&c);
}

static median_case draw_any_box(void)
{
    convi_median_tile t = {.rows = draw(1, 5), .depth = draw(1, 2), .columns = draw(1, 9)};
    t.lines = t.depth * draw(1, 5);
    return draw_case(TYPES[trial.row], t, 1, chance(40), true);
}

static void check_histogram(void)
{
    median_case c = draw_any_box();
    encode_tile(&c);
    char *memory =
        scratch(CONV_U8, (c.width + 1) * CONVI_COLUMN_HISTOGRAM_BYTES + CONVI_CACHE_LINE);
    if (!trial.is_reference) {
        USE(trial.tested->median->histogram)
        (&c.tile, memory + -(uintptr_t)memory % CONVI_CACHE_LINE);
        USE(key_kernels()->decode)(&c.tile);
    }
    finish(&c);
}

typedef struct placed_sample {
    double value;
    ptrdiff_t line, column;
} placed_sample;

static int by_value(const void *a, const void *b)
{
    const double first = ((const placed_sample *)a)->value,
                 second = ((const placed_sample *)b)->value;
    return (first > second) - (first < second);
}

static convi_ordinal_tile ordinal_transform(const median_case *c)
{
    const ptrdiff_t room = convi_round_up(c->lines * c->width, CONVI_RANK_GROUP);
    convi_ordinal_tile o = {.stride = c->width + CONVI_CACHE_LINE / 2};
    const ptrdiff_t plane = (c->tile.lines + c->lines) * o.stride;
    uint16_t *places = scratch(CONV_U16, 2 * room + plane);
    uint16_t *groups = places + 2 * room + c->tile.lines * o.stride;
    memset(places, 0xff, (size_t)(2 * room + plane) * sizeof *places);
    placed_sample *sorted = malloc((size_t)room * sizeof *sorted);
    REQUIRE(sorted);
    for (ptrdiff_t i = 0; i < c->lines * c->width; i++) {
        sorted[o.count] = (placed_sample){get(c->type, c->samples, i), i / c->width, i % c->width};
        o.count += !is_missing(c, sorted[o.count].value);
    }
    qsort(sorted, (size_t)o.count, sizeof *sorted, by_value);
    for (ptrdiff_t i = 0; i < o.count; i++) {
        places[i] = (uint16_t)sorted[i].column;
        places[room + i] = (uint16_t)sorted[i].line;
        groups[sorted[i].line * o.stride + sorted[i].column] = (uint16_t)(i / CONVI_RANK_GROUP);
    }
    free(sorted);
    o.column_of = places;
    o.line_of = places + room;
    o.groups = groups;
    return o;
}

/* Every element counts as an edge here: it is gained at its place, and lost a row above. */
static void check_ordinal(void)
{
    median_case c = draw_any_box();
    const convi_median_tile *t = &c.tile;
    encode_tile(&c);
    convi_ordinal_tile o = ordinal_transform(&c);
    int32_t gained[MAX_WINDOW], lost[MAX_WINDOW];
    o.gained = gained;
    o.lost = lost;
    o.footprint = chance(50) ? c.footprint : NULL;
    o.inner = (uint16_t)draw(1, 9);
    o.outer = (uint16_t)draw(o.inner - 1, 20);
    for (ptrdiff_t i = 0; i < t->lines * t->columns; i++) {
        const ptrdiff_t line = i / t->columns, column = i % t->columns;
        const uint16_t radius = convi_squared_radius(line, column, t->lines, t->columns);
        c.footprint[i] = !o.footprint || radius < o.inner || (radius <= o.outer && chance(50));
        gained[o.edge_count] = (int32_t)(line * o.stride + column);
        lost[o.edge_count] = (int32_t)((line - t->depth) * o.stride + column);
        o.window_count = o.edge_count += c.footprint[i];
    }
    if (!trial.is_reference) {
        USE(trial.tested->median->ordinal)(t, &o);
        USE(key_kernels()->decode)(t);
    }
    finish(&c);
}

TEST(kernels_median)
{
    enum { FEW_TRIALS = 50 };
    if (!trials_begin())
        return;
    const convi_median_kernels *kernels = trial.tested->median;
    for (trial.row = 0; trial.row < COUNT_OF(TYPES); trial.row++) {
        run_trials("check_square", check_square, FEW_TRIALS);
        run_trials("check_band", check_band, FEW_TRIALS);
        if (key_kernels()->interpret)
            run_trials("check_interpreter", check_interpreter, FEW_TRIALS);
        run_trials("check_ordinal", check_ordinal, FEW_TRIALS);
        CHECK_CALLED(*kernels->keys[trial.row]);
    }
    trial.row = 0;
    if (kernels->histogram)
        RUN(check_histogram);
    CHECK_CALLED(kernels->histogram);
    CHECK_CALLED(kernels->ordinal);
}
