/*
 * Chooses the tiles of rank-extremum, and takes each through its passes. The image between the
 * passes of a compound is only a tile and its halo. An input whose rows are not packed, or whose
 * border wraps, is first copied a tile at a time, and so is such an output afterwards.
 */
#include "base/border.h"
#include "cpu/pool/pool.h"
#include "cpu/rank/extremum.h"
#include "runtime/strided.h"

/* Tuned on Zen 5, from 640x480 to 3840x2160. */
enum {
    CHUNK_BYTES = 6 << 10, /* Of each buffer, so that those in use stay in L1. */
    BAND_BYTES = 8 << 10,
    TILE_BYTES = 256 << 10,
    MAX_BAND_BYTES = 2 << 20,
    MAX_TILE_BYTES = 32 << 20,
    MAX_WINDOW_BYTES = sizeof(void *) << 21 /* Of its row, so that no offset can overflow. */
};

typedef struct extremum_op {
    convi_cpu_op base;
    conv_context serial; /* Of one thread, for a task's copies. */
    convi_layout in, out, residual;
    ptrdiff_t pixel, planes; /* The samples of a pixel, and the channels that are left. */
    conv_border border;
    bool copies_in, copies_out, has_residual;
    int pass_count;
    convi_extremum_pass passes[CONVI_RANK_PASSES];
    convi_extremum_memory memory;
    ptrdiff_t reach[CONVI_AXES]; /* Of one pass, to either side. */
    ptrdiff_t tile[CONVI_AXES], tiles[CONVI_AXES];
    ptrdiff_t in_copy, between, out_copy; /* Offsets in a worker's memory. */
} extremum_op;
CONVI_ASSERT_CONFIG_FITS(extremum_op);

/* A box of pixels of the input or the output. */
typedef struct region {
    ptrdiff_t first[CONVI_AXES], size[CONVI_AXES];
} region;

/* The pixels of `grid` are those of the image from `first` on. */
typedef struct view {
    convi_pixel_grid grid;
    ptrdiff_t first[CONVI_AXES];
} view;

static view view_of_tensor(const extremum_op *op, const convi_layout *l, convi_address address,
                           ptrdiff_t n, ptrdiff_t c)
{
    const ptrdiff_t bytes = convi_element_bytes(l);
    return (view){{convi_element_at(address, l, n, c * op->pixel, 0, 0),
                   {convi_slices(l), l->h, l->w},
                   {l->d_stride * bytes, l->h_stride * bytes, l->w_stride * bytes}}};
}

static view view_of_buffer(const extremum_op *op, char *buffer, const region *r)
{
    const ptrdiff_t pixel = op->passes[0].pixel_bytes;
    const ptrdiff_t row = convi_padded_stride(r->size[CONVI_X] * pixel, 1);
    view v = {{.stride_bytes = {row * r->size[CONVI_Y], row, pixel}}};
    v.grid.first = buffer;
    memcpy(v.grid.size, r->size, sizeof r->size);
    memcpy(v.first, r->first, sizeof r->first);
    return v;
}

static convi_pixel_grid crop(const view *v, const region *r)
{
    convi_pixel_grid part = v->grid;
    for (int a = 0; a < CONVI_AXES; a++) {
        part.first += (r->first[a] - v->first[a]) * part.stride_bytes[a];
        part.size[a] = r->size[a];
    }
    return part;
}

/*
 * The part of the input that `passes` passes need for a region. It holds all that a reflected
 * border repeats. A wrapped border is part of it, and any other is not.
 */
static region with_halo(const extremum_op *op, const view *in, region r, int passes)
{
    for (int a = 0; a < CONVI_AXES; a++) {
        ptrdiff_t first = r.first[a] - passes * op->reach[a];
        ptrdiff_t end = r.first[a] + r.size[a] + passes * op->reach[a];
        if (op->border != CONV_BORDER_WRAP) {
            first = convi_max(first, 0);
            end = convi_min(end, in->grid.size[a]);
        }
        r.first[a] = first;
        r.size[a] = end - first;
    }
    return r;
}

static void copy_pixels(const extremum_op *op, convi_pixel_grid from, convi_pixel_grid to)
{
    convi_copy copy = {.from = {from.first, 0}, .to = {to.first, 0}, .rank = CONVI_AXES};
    copy.run_bytes = op->passes[0].pixel_bytes;
    for (int a = 0; a < CONVI_AXES; a++)
        copy.axis[a] = (convi_copy_axis){to.size[a], from.stride_bytes[a], to.stride_bytes[a]};
    copy = convi_copy_simplified(&copy);
    convi_copy_on_host(&op->serial, &copy);
}

/* Copies a region, in the pieces that do not wrap. */
static void copy_wrapped(const extremum_op *op, const view *in, const view *copy, region r)
{
    region piece = r, source = r;
    for (int a = 0; a >= 0;) {
        for (int i = 0; i < CONVI_AXES; i++) {
            const ptrdiff_t size = in->grid.size[i];
            source.first[i] = convi_border_index(CONV_BORDER_WRAP, piece.first[i], size);
            source.size[i] = piece.size[i] =
                convi_min(r.first[i] + r.size[i] - piece.first[i], size - source.first[i]);
        }
        copy_pixels(op, crop(in, &source), crop(copy, &piece));
        for (a = CONVI_X; a >= 0 && (piece.first[a] += piece.size[a]) == r.first[a] + r.size[a];
             a--)
            piece.first[a] = r.first[a];
    }
}

static void run_pass(const extremum_op *op, int index, const view *in, const view *out,
                     const region *r, const view *residual, char *memory)
{
    convi_extremum_tile tile = {in->grid, crop(out, r)};
    for (int a = 0; a < CONVI_AXES; a++)
        tile.origin[a] = r->first[a] - in->first[a];
    if (residual)
        tile.residual = crop(residual, r);
    convi_extremum_run(&op->passes[index], &op->memory, &tile, memory);
}

static void run_tile(const extremum_op *op, const view *in, const view *out, const view *residual,
                     const region *r, char *memory)
{
    view source = *in;
    if (op->copies_in) {
        const region needed = with_halo(op, in, *r, op->pass_count);
        source = view_of_buffer(op, memory + op->in_copy, &needed);
        copy_wrapped(op, in, &source, needed);
    }
    const view result = op->copies_out ? view_of_buffer(op, memory + op->out_copy, r) : *out;
    if (op->pass_count == 1) {
        run_pass(op, 0, &source, &result, r, op->has_residual ? residual : NULL, memory);
    } else {
        const region needed = with_halo(op, in, *r, 1);
        const view between = view_of_buffer(op, memory + op->between, &needed);
        run_pass(op, 0, &source, &between, &needed, NULL, memory);
        run_pass(op, 1, &between, &result, r, op->has_residual ? &source : NULL, memory);
    }
    if (op->copies_out)
        copy_pixels(op, result.grid, crop(out, r));
}

static void run_task(const void *self, convi_cpu_task task)
{
    const extremum_op *op = self;
    region r = {{0}};
    ptrdiff_t n = task.strip;
    r.first[CONVI_X] = convi_take_index(&n, op->tiles[CONVI_X]) * op->tile[CONVI_X];
    const ptrdiff_t c = convi_take_index(&n, op->planes);
    r.first[CONVI_Z] = convi_take_index(&n, op->tiles[CONVI_Z]) * op->tile[CONVI_Z];
    const view in = view_of_tensor(op, &op->in, task.operands->in, n, c);
    const view out = view_of_tensor(op, &op->out, task.operands->out, n, c);
    const view residual =
        op->residual.n > 0 ? view_of_tensor(op, &op->residual, task.operands->residual, n, c) : in;
    const ptrdiff_t end[CONVI_AXES] = {out.grid.size[CONVI_Z], task.end_row, op->out.w};
    for (r.first[CONVI_Y] = task.first_row; r.first[CONVI_Y] < task.end_row;
         r.first[CONVI_Y] += op->tile[CONVI_Y]) {
        for (int a = 0; a < CONVI_AXES; a++)
            r.size[a] = convi_min(op->tile[a], end[a] - r.first[a]);
        run_tile(op, &in, &out, &residual, &r, task.memory);
    }
}

static convi_any_sample sample_of(conv_type type, double value)
{
    convi_any_sample sample = {0};
    convi_store_sample(type, &sample, value);
    return sample;
}

static void repeat_sample(conv_type type, double value, ptrdiff_t bytes, char *to)
{
    const ptrdiff_t size = (ptrdiff_t)conv_type_size(type);
    convi_store_sample(type, to, value);
    for (ptrdiff_t done = size; done < bytes; done *= 2)
        memcpy(to + done, to, (size_t)convi_min(done, bytes - done));
}

/*
 * Whether the samples that the border repeats along x lie in the same window anyway. They do if
 * each row of the footprint is one chord, centred on the origin, and in any replicated rectangle.
 */
static bool has_redundant_border(const convi_problem *p)
{
    const ptrdiff_t width = p->x.taps, pad = p->x.pad;
    const bool is_centred = 2 * pad + 1 == width;
    if (p->border == CONV_BORDER_CONSTANT || (p->border != CONV_BORDER_REPLICATE && !is_centred))
        return false;
    const uint8_t *row = p->rank.footprint;
    for (ptrdiff_t i = 0; row && i < p->z.taps * p->y.taps; i++, row += width)
        for (ptrdiff_t x = 0; x < width; x++)
            if (row[x] && !(row[x + (x < pad) - (x > pad)] && is_centred && row[width - 1 - x]))
                return false;
    return true;
}

CONVI_PLANNING static void describe_pass(const extremum_op *op, const convi_problem *p,
                                         convi_extremum_pass *pass)
{
    const conv_type type = p->in.type;
    const convi_rank *rank = &p->rank;
    const ptrdiff_t size = (ptrdiff_t)conv_type_size(type);
    *pass = (convi_extremum_pass){
        .kernels = op->base.kernels->extremum[__builtin_ctz((unsigned)size)],
        .coding = {rank->operation == CONV_RANK_MIN, convi_traits(type).min < 0,
                   rank->skips_missing},
        .is_rectangle = !rank->footprint,
        .has_anchor = rank->skips_missing && convi_same_sizes(&p->in, &p->out),
        .pixel_bytes = op->pixel * size,
        .taps = {p->z.taps, p->y.taps, p->x.taps},
        .pad = {p->z.pad, p->y.pad, p->x.pad},
        .border = p->border == CONV_BORDER_WRAP ? CONV_BORDER_REPLICATE : p->border,
        .reach = {p->x.pad, p->x.taps - 1 - p->x.pad},
        .has_flat_margins = p->border == CONV_BORDER_CONSTANT || p->border == CONV_BORDER_WRAP ||
                            has_redundant_border(p)};
    if (rank->skips_missing) {
        pass->coding.missing = sample_of(type, rank->missing_value);
        pass->coding.marker = sample_of(type, rank->marker);
        pass->coding.substitute = sample_of(type, rank->substitute);
    }
    pass->is_pipelined = pass->kernels->pipeline && pass->has_flat_margins &&
                         !rank->skips_missing && convi_extremum_has_levels(pass, rank->footprint);
    if (!pass->has_flat_margins)
        pass->reach[0] = pass->reach[1] = op->reach[CONVI_X];
}

/* Sets the key of flat margins: a constant border's, or else one that never wins. */
static void encode_margin(convi_extremum_pass *pass, const convi_problem *p)
{
    const convi_type_traits traits = convi_traits(p->in.type);
    const double value = p->border == CONV_BORDER_CONSTANT ? p->rank.border_value
                         : p->rank.skips_missing           ? p->rank.missing_value
                         : pass->coding.is_minimum         ? traits.max
                                                           : traits.min;
    convi_any_sample samples, line[CONVI_ALIGNMENT / sizeof samples] = {{0}};
    const char *row = samples.bytes;
    repeat_sample(p->in.type, value, sizeof samples, samples.bytes);
    pass->kernels->vertical(&(convi_extremum_vertical){&pass->coding, false, &row, 1, 1,
                                                       sizeof samples, line[0].bytes, 0});
    pass->margin = line[0];
}

/* Cuts `size` into equal tiles of at most about `wanted`. */
static void cut(extremum_op *op, int axis, ptrdiff_t size, ptrdiff_t wanted)
{
    op->tiles[axis] = convi_div_up(size, convi_max(wanted, 1));
    op->tile[axis] = convi_div_up(size, op->tiles[axis]);
    op->tiles[axis] = convi_div_up(size, op->tile[axis]);
}

/* The most that a pass computes along an axis, with `halos` of its reach to each side. */
static ptrdiff_t extent(const extremum_op *op, int axis, int halos)
{
    const ptrdiff_t size[] = {convi_slices(&op->in), op->in.h, op->in.w};
    const ptrdiff_t widened = op->tile[axis] + 2 * halos * op->reach[axis];
    return op->border == CONV_BORDER_WRAP || halos == 0 ? widened : convi_min(widened, size[axis]);
}

/* Short lines keep a window's in L1, and long ones are read faster from main memory. */
static ptrdiff_t wanted_line_bytes(const extremum_op *op, const convi_problem *p)
{
    if (p->z.taps > 1)
        return 1 << 10;
    if (op->passes[0].is_pipelined)
        return op->pass_count > 1 || op->copies_in || op->copies_out ? 4 << 10 : 64 << 10;
    if (op->base.streams && op->pass_count == 1 && !p->rank.footprint)
        return 16 << 10;
    return convi_clamp((32 << 10) / p->y.taps, p->rank.footprint ? 2 << 10 : 4 << 10, 8 << 10);
}

/* Whether the lines are those of a whole tile, and not of a few rows. */
static bool has_tile_of_lines(const extremum_op *op, const convi_problem *p)
{
    return p->rank.footprint && !op->passes[0].is_pipelined;
}

/* A tile spans at least `halos` times the window. */
static void choose_tiles(extremum_op *op, const convi_problem *p, double halos)
{
    const ptrdiff_t pixel = op->passes[0].pixel_bytes;
    const bool is_deep = p->z.taps > 1;
    cut(op, CONVI_X, p->out.w,
        convi_max(wanted_line_bytes(op, p) / pixel, (ptrdiff_t)(halos * (double)(p->x.taps - 1))));
    const ptrdiff_t last_width = p->out.w - (op->tiles[CONVI_X] - 1) * op->tile[CONVI_X];
    if (last_width * pixel < CONVI_ALIGNMENT) /* The pipeline needs a vector. */
        op->passes[0].is_pipelined = op->passes[1].is_pipelined = false;
    const ptrdiff_t lines =
        TILE_BYTES / ((op->tile[CONVI_X] + p->x.taps) * pixel + CONVI_ALIGNMENT);
    const bool holds_tile = is_deep || has_tile_of_lines(op, p) || op->pass_count > 1 ||
                            op->copies_in || op->copies_out;
    cut(op, CONVI_Z, convi_slices(&p->out),
        is_deep ? convi_max((ptrdiff_t)(halos * (double)(p->z.taps - 1)), 16) : 1);
    cut(op, CONVI_Y, p->out.h,
        holds_tile
            ? convi_max(lines / op->tile[CONVI_Z], (ptrdiff_t)(halos * (double)(p->y.taps - 1)))
            : p->out.h);
}

static ptrdiff_t reserve_copy(const extremum_op *op, ptrdiff_t *bytes, int halos)
{
    const ptrdiff_t row =
        convi_padded_stride(extent(op, CONVI_X, halos) * op->passes[0].pixel_bytes, 1);
    return convi_reserve(bytes, extent(op, CONVI_Z, halos), extent(op, CONVI_Y, halos),
                         (size_t)row);
}

/* Returns the bytes of a worker's memory. */
CONVI_PLANNING static ptrdiff_t lay_out(extremum_op *op, const convi_problem *p)
{
    convi_extremum_memory *m = &op->memory;
    const int halos = op->pass_count - 1;
    const ptrdiff_t depth = extent(op, CONVI_Z, halos), height = extent(op, CONVI_Y, halos);
    const ptrdiff_t width = extent(op, CONVI_X, halos) + 2 * op->reach[CONVI_X];
    /* Filling a margin writes up to a sample too far. */
    m->line_bytes = convi_round_up(width * op->passes[0].pixel_bytes + sizeof(convi_any_sample),
                                   CONVI_ALIGNMENT);
    m->line_bytes += m->line_bytes % 1024 == 0 ? CONVI_ALIGNMENT : 0;
    m->chunk = convi_clamp(CHUNK_BYTES / m->line_bytes, 1, height);
    const ptrdiff_t block = p->rank.footprint || p->y.taps <= 5 ? m->chunk : p->y.taps;
    const ptrdiff_t band_bytes =
        op->base.streams && p->rank.footprint ? 4 * BAND_BYTES : BAND_BYTES;
    m->band = convi_max(band_bytes / m->line_bytes / block, 1) * block;
    m->band = convi_round_up(m->band, block <= 5 || p->rank.footprint ? 2 : 1);
    m->band = convi_min(convi_min(m->band, height), convi_max(MAX_BAND_BYTES / m->line_bytes, 1));

    /* A step runs on into the next line, and rounds its length up. */
    const ptrdiff_t slack = m->line_bytes + CONVI_ALIGNMENT + CONVI_EXTREMUM_GROUP_BYTES;
    const ptrdiff_t rows = height + p->y.taps - 1, slices = depth + p->z.taps - 1;
    ptrdiff_t bytes = 0;
    m->buffer_bytes = m->chunk * m->line_bytes + slack;
    if (op->passes[0].is_pipelined) {
        m->lines = convi_reserve(&bytes, 1, convi_extremum_radius(op->passes) + 2,
                                 CONVI_PIPELINED_LEVEL_BYTES);
    } else {
        m->buffers = convi_reserve(&bytes, CONVI_EXTREMUM_BUFFERS, m->buffer_bytes, 1);
        m->lines = convi_reserve(&bytes, p->rank.footprint ? slices : 1,
                                 p->rank.footprint ? rows : m->band, (size_t)m->line_bytes);
        convi_reserve(&bytes, 1, slack, 1);
    }
    if (!p->rank.footprint && p->z.taps > 1) {
        m->slices = convi_reserve(&bytes, depth, rows, (size_t)m->line_bytes);
        convi_reserve(&bytes, 1, slack, 1);
    }
    m->row_pointers = convi_reserve(
        &bytes, 1, convi_max(convi_max(m->band, CONVI_PIPELINED_ROWS) + p->y.taps, slices),
        sizeof(char *));
    m->terms = convi_reserve(&bytes, 1,
                             (p->rank.footprint ? p->z.taps * p->y.taps : 0) +
                                 CONVI_EXTREMUM_BUFFERS * CONVI_MAX_EMITTED_TERMS,
                             sizeof(ptrdiff_t));
    op->in_copy = op->copies_in ? reserve_copy(op, &bytes, op->pass_count) : 0;
    op->between = op->pass_count > 1 ? reserve_copy(op, &bytes, 1) : 0;
    op->out_copy = op->copies_out ? reserve_copy(op, &bytes, 0) : 0;
    if (bytes < CONVI_MAX_WORKER_BYTES && (p->rank.footprint || p->z.taps > 1))
        m->slice_bytes = rows * m->line_bytes;
    return bytes;
}

/* Large tiles compute little twice. They shrink if memory is short. Returns a worker's bytes. */
CONVI_PLANNING static ptrdiff_t fit_tiles(extremum_op *op, const convi_problem *p)
{
    enum { MIN_EIGHTHS = 1 };
    for (int eighths = op->pass_count * (p->z.taps > 1 ? 16 : 32);; eighths /= 2) {
        choose_tiles(op, p, eighths / 8.0);
        const ptrdiff_t bytes = lay_out(op, p);
        if (eighths == MIN_EIGHTHS ||
            (bytes <= MAX_TILE_BYTES && (size_t)bytes < p->workspace_limit))
            return bytes;
    }
}

/* To replicate the edge is to leave out the padding, since each window holds a pixel. */
convi_problem convi_pooling_as_rank(const convi_problem *pooling)
{
    convi_problem p = *pooling;
    p.kind = CONVI_RANK;
    p.border = CONV_BORDER_REPLICATE;
    p.z = p.in.d > 0 ? p.z : (convi_axis){1, 1, 1, 0};
    p.rank = (convi_rank){CONV_RANK_MAX};
    p.missing.method = CONVI_MISSING_NONE;
    if (pooling->missing.method != CONVI_MISSING_NONE) {
        p.rank.missing_value = convi_rank_convert(p.in.type, pooling->missing.value);
        p.rank.skips_missing = p.rank.missing_value == pooling->missing.value;
        p.rank.marker = p.rank.substitute = convi_rank_convert(p.out.type, pooling->missing.marker);
    }
    return p;
}

static convi_problem pass_of(const convi_problem *p, int index)
{
    return convi_rank_is_compound(p) ? convi_rank_pass(p, index) : *p;
}

CONVI_PLANNING static conv_status finish(void *self, const convi_problem *given)
{
    extremum_op *op = self;
    const convi_problem problem =
                            given->kind == CONVI_POOLING ? convi_pooling_as_rank(given) : *given,
                        *p = &problem;
    convi_zone *zone = &op->base.zone;
    zone->packs = true;
    op->serial = *op->base.ctx;
    op->serial.threads = 1;
    char *constant_row = p->border == CONV_BORDER_CONSTANT
                             ? convi_zone_allocate(zone, op->memory.line_bytes, 1)
                             : NULL;
    if (constant_row)
        repeat_sample(p->in.type, p->rank.border_value, op->memory.line_bytes, constant_row);
    for (int i = 0; i < op->pass_count && zone->status == CONV_OK; i++) {
        convi_extremum_pass *pass = &op->passes[i];
        pass->constant_row = constant_row;
        pass->rows_ahead = op->memory.band + pass->taps[CONVI_Y] - 1 - pass->pad[CONVI_Y];
        encode_margin(pass, p);
        convi_extremum_decompose(pass, &op->memory, p->rank.footprint,
                                 op->pass_count > 1 && !pass->coding.is_minimum, zone);
    }
    return zone->status;
}

static double estimate_seconds(const extremum_op *op, const convi_problem *p)
{
    const double width = (double)p->x.taps, column = (double)(p->z.taps * p->y.taps);
    const double rectangle = 6 + 2 * log2(width) + 10 * (p->z.taps > 1);
    const bool is_pipelined = op->passes[0].is_pipelined && op->passes[0].pixel_bytes <= 16;
    const double per_vector = is_pipelined        ? 1.5 + 3 * convi_extremum_radius(op->passes)
                              : p->rank.footprint ? 4 + column + width
                                                  : rectangle;
    const double vectors = ceil((double)(p->out.w * op->passes[0].pixel_bytes) /
                                fmax(4 * op->base.kernels->lanes, 16));
    const double planes = (double)(p->out.n * op->planes * convi_slices(&p->out));
    const double copies = (op->copies_in + op->copies_out) * (double)p->out.w;
    const double per_row = op->pass_count * (vectors + 1) * per_vector + copies, per_plane = 500;
    return CONVI_CYCLES(planes * (per_plane + (double)p->out.h * per_row)) +
           (op->base.streams ? convi_problem_bytes(p) / CONVI_CPU_BYTES_PER_SECOND : 0);
}

/* Whether output i has input i in its window, as in a filter or a pooling with little padding. */
static bool slides(const convi_axis *a, ptrdiff_t in, ptrdiff_t out)
{
    return a->stride == 1 && a->dilation == 1 && a->pad >= 0 && a->pad < a->taps && out <= in;
}

static const char *why_not(const convi_problem *p)
{
    const convi_layout *residual = &p->epilogue.residual;
    const ptrdiff_t pixel = convi_pixel_samples(p);
    if (p->rank.operation == CONV_RANK_MEDIAN)
        return "it takes no median";
    if (!slides(&p->z, p->in.d, p->out.d) || !slides(&p->y, p->in.h, p->out.h) ||
        !slides(&p->x, p->in.w, p->out.w) || p->in.type != p->out.type)
        return "it needs strides and dilations of 1, and an output of the input's type and no "
               "larger";
    if (p->epilogue.has_residual &&
        !(convi_row_is_packed(residual, pixel) && (pixel == 1 || residual->c_stride == 1)))
        return "it needs a residual in packed rows";
    if ((double)(pixel * conv_type_size(p->in.type)) * (double)p->x.taps > MAX_WINDOW_BYTES)
        return "the window is too wide";
    return NULL;
}

CONVI_PLANNING static convi_estimate configure(const conv_context *ctx, const convi_problem *p,
                                               void *config)
{
    if (why_not(p))
        return convi_decline(why_not(p));
    extremum_op *op = config;
    *op = (extremum_op){convi_cpu_op_of(ctx, sizeof *op, run_task, finish), .in = p->in,
                        .out = p->out, .residual = p->epilogue.residual, .border = p->border};
    op->pixel = convi_pixel_samples(p);
    op->planes = p->in.c / op->pixel;
    op->copies_in = !convi_row_is_packed(&p->in, op->pixel) || p->border == CONV_BORDER_WRAP;
    op->copies_out = !convi_row_is_packed(&p->out, op->pixel);
    op->pass_count = convi_rank_is_compound(p) ? CONVI_RANK_PASSES : 1;
    const convi_axis *axes[] = {&p->z, &p->y, &p->x};
    for (int a = 0; a < CONVI_AXES; a++)
        op->reach[a] = convi_max(axes[a]->pad, axes[a]->taps - 1 - axes[a]->pad);
    for (int i = 0; i < op->pass_count; i++) {
        const convi_problem pass = pass_of(p, i);
        describe_pass(op, &pass, &op->passes[i]);
        op->has_residual = pass.epilogue.has_residual;
    }
    op->base.streams = op->passes[op->pass_count - 1].streams =
        !op->copies_out && convi_packed_bytes(&p->out) >= convi_cpu_tuning()->min_streamed_bytes;
    const ptrdiff_t bytes = fit_tiles(op, p);
    if (bytes >= CONVI_MAX_WORKER_BYTES)
        return convi_decline("the window is too large");
    const ptrdiff_t across = op->tiles[CONVI_X] * op->planes;
    return convi_cpu_schedule(&op->base, p,
                              (convi_work){estimate_seconds(op, p),
                                           p->out.n * op->tiles[CONVI_Z] * across, p->out.h,
                                           .halo = op->pass_count * (p->y.taps - 1) / 2 + 1,
                                           .worker_bytes = bytes, .adjacent_strips = across});
}

CONVI_PLANNING static convi_estimate configure_pooling(const conv_context *ctx,
                                                       const convi_problem *p, void *config)
{
    if (!convi_is_max_pooling(p) || p->y.stride != 1 || p->x.stride != 1 || convi_has_activation(p))
        return convi_decline("it needs a maximum with a stride of 1, and no activation");
    const convi_problem rank = convi_pooling_as_rank(p);
    return configure(ctx, &rank, config);
}

const convi_algorithm convi_cpu_pool_extremum = {"pool-extremum", CONVI_SAMPLE_TYPES,
                                                 configure_pooling, convi_cpu_prepare};

const convi_algorithm convi_cpu_rank_extremum = {"rank-extremum", CONVI_SAMPLE_TYPES, configure,
                                                 convi_cpu_prepare, .takes_compounds = true};
