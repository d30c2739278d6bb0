/* Computes one tile of a minimum or a maximum, as cpu/rank/extremum.h describes. */
#include "base/border.h"
#include "cpu/rank/extremum.h"

typedef struct job {
    const convi_extremum_pass *pass;
    const convi_extremum_memory *layout;
    const convi_extremum_tile *tile;
    char *memory;
    const char **rows;
    /* A line holds the columns from `first` on: `before` of the border, `inside`, and `after`. */
    ptrdiff_t first, before, inside, after;
    ptrdiff_t lead_bytes; /* From an aligned address to a line, so that `inside` is aligned. */
} job;

/* The first column inside the image, of a line that lies this far into an array of them. */
static char *inside_of(const job *j, ptrdiff_t offset)
{
    return j->memory + offset + j->lead_bytes + j->before * j->pass->pixel_bytes;
}

/* Points at `count` rows of the input, along one axis from (z, y) on. */
static void point_at_rows(const job *j, int axis, ptrdiff_t z, ptrdiff_t y, ptrdiff_t count)
{
    const convi_extremum_pass *pass = j->pass;
    const convi_pixel_grid *in = &j->tile->in;
    ptrdiff_t at[CONVI_AXES] = {z + j->tile->origin[CONVI_Z] - pass->pad[CONVI_Z],
                                y + j->tile->origin[CONVI_Y] - pass->pad[CONVI_Y],
                                j->first + j->before};
    const int other = axis == CONVI_Z ? CONVI_Y : CONVI_Z;
    const ptrdiff_t first = at[axis], size = in->size[axis], stride = in->stride_bytes[axis];
    at[axis] = 0;
    at[other] = convi_border_index(pass->border, at[other], in->size[other]);
    const char *start = at[other] < 0 ? NULL : convi_pixel_at(in, at);
    const char **rows = j->rows;
    for (ptrdiff_t i = 0; i < count; i++) {
        const ptrdiff_t index = (size_t)(first + i) < (size_t)size
                                    ? first + i
                                    : convi_border_index(pass->border, first + i, size);
        rows[i] = start && index >= 0 ? start + index * stride : pass->constant_row;
    }
}

static convi_extremum_vertical vertical_of(const job *j, ptrdiff_t taps, ptrdiff_t count,
                                           ptrdiff_t to)
{
    return (convi_extremum_vertical){&j->pass->coding,
                                     false,
                                     j->rows,
                                     taps,
                                     count,
                                     j->inside * j->pass->pixel_bytes,
                                     inside_of(j, to),
                                     j->layout->line_bytes};
}

static void reduce_rows(const job *j, bool has_keys, ptrdiff_t taps, ptrdiff_t count, ptrdiff_t to,
                        ptrdiff_t stride_bytes)
{
    convi_extremum_vertical vertical = vertical_of(j, taps, count, to);
    vertical.has_keys = has_keys;
    vertical.line_bytes = stride_bytes;
    j->pass->kernels->vertical(&vertical);
}

/* Fills flat margins, and a few bytes after each. The lines' insides must be written later. */
static void fill_margins(const job *j, ptrdiff_t lines, ptrdiff_t count)
{
    const ptrdiff_t pixel = j->pass->pixel_bytes, stride = j->layout->line_bytes;
    const ptrdiff_t starts[] = {-j->before * pixel, j->inside * pixel};
    const ptrdiff_t lengths[] = {j->before * pixel, j->after * pixel};
    const convi_any_sample margin = j->pass->margin;
    char *inside = inside_of(j, lines);
    for (int side = 0; side < 2 && j->pass->has_flat_margins; side++)
        for (ptrdiff_t x = 0; x < lengths[side]; x += sizeof margin)
            for (ptrdiff_t i = 0; i < count; i++)
                memcpy(inside + starts[side] + x + i * stride, &margin, sizeof margin);
}

static inline void copy_column(char *to, const char *from, size_t bytes, ptrdiff_t stride,
                               ptrdiff_t count)
{
    for (ptrdiff_t i = 0; i < count; i++)
        memcpy(to + i * stride, from + i * stride, bytes);
}

/* Copies the columns that a border other than a constant repeats, once the insides are written. */
static void copy_margins(const job *j, ptrdiff_t lines, ptrdiff_t count)
{
    const ptrdiff_t pixel = j->pass->pixel_bytes, stride = j->layout->line_bytes;
    char *line = j->memory + lines + j->lead_bytes;
    for (ptrdiff_t i = 0; !j->pass->has_flat_margins && i < j->before + j->after; i++) {
        const ptrdiff_t x = i < j->before ? i : i + j->inside;
        const ptrdiff_t source =
            convi_border_index(j->pass->border, j->first + x, j->tile->in.size[CONVI_X]);
        char *to = line + x * pixel;
        const char *from = line + (source - j->first) * pixel;
        if (pixel > 16) {
            copy_column(to, from, (size_t)pixel, stride, count);
            continue;
        }
        ptrdiff_t done = 0;
        for (; done + 4 <= pixel; done += 4)
            copy_column(to + done, from + done, 4, stride, count);
        for (; done < pixel; done++)
            copy_column(to + done, from + done, 1, stride, count);
    }
}

static convi_byte_rows rows_of(const convi_pixel_grid *grid, const ptrdiff_t at[CONVI_AXES])
{
    return (convi_byte_rows){convi_pixel_at(grid, at), grid->stride_bytes[CONVI_Y]};
}

/* Returns a step's terms, for the chunk whose first line lies `offset` bytes into the lines. */
static const ptrdiff_t *terms_of(const job *j, const convi_extremum_step *step, ptrdiff_t offset)
{
    const ptrdiff_t *terms = j->pass->terms + step->first_term;
    if (step->line_terms == 0 || offset == 0)
        return terms;
    ptrdiff_t *moved = (ptrdiff_t *)(void *)(j->memory + j->layout->terms);
    for (ptrdiff_t t = 0; t < step->term_count; t++)
        moved[t] = terms[t] + (t < step->line_terms ? offset : 0);
    return moved;
}

/* The last step, for the rows of output from (z, y) on. It lacks its terms and its count. */
static convi_extremum_emit emit_at(const job *j, ptrdiff_t z, ptrdiff_t y)
{
    const convi_extremum_pass *pass = j->pass;
    const convi_extremum_tile *tile = j->tile;
    const ptrdiff_t at[CONVI_AXES] = {z, y, 0}, *origin = tile->origin;
    const convi_byte_rows none = {NULL, 0};
    const convi_byte_rows own = rows_of(
        &tile->in, (ptrdiff_t[]){origin[CONVI_Z] + z, origin[CONVI_Y] + y, origin[CONVI_X]});
    return (convi_extremum_emit){
        .coding = &pass->coding,
        .keys =
            j->memory + j->lead_bytes + (pass->reach[0] - pass->pad[CONVI_X]) * pass->pixel_bytes,
        .line_bytes = j->layout->line_bytes,
        .bytes = tile->out.size[CONVI_X] * pass->pixel_bytes,
        .out = convi_pixel_at(&tile->out, at),
        .out_stride_bytes = tile->out.stride_bytes[CONVI_Y],
        .streams = pass->streams,
        .anchor = pass->has_anchor ? own : none,
        .residual = tile->residual.first ? rows_of(&tile->residual, at) : none,
        .ahead = (uintptr_t)own.first + (uintptr_t)pass->rows_ahead * (uintptr_t)own.stride_bytes,
        .ahead_stride_bytes = own.stride_bytes};
}

/* Runs the steps on `count` rows, in chunks. The first lies `offset` bytes into the lines. */
static void run_band(const job *j, ptrdiff_t z, ptrdiff_t y, ptrdiff_t count, ptrdiff_t offset)
{
    const convi_extremum_pass *pass = j->pass;
    const convi_extremum_step *last = pass->steps + pass->step_count - 1;
    for (const ptrdiff_t end = y + count; y < end; y += j->layout->chunk) {
        convi_extremum_emit e = emit_at(j, z, y);
        e.count = convi_min(j->layout->chunk, end - y);
        const ptrdiff_t bytes = e.keys - j->memory + (e.count - 1) * e.line_bytes + e.bytes +
                                (pass->taps[CONVI_X] - 1) * pass->pixel_bytes;
        for (const convi_extremum_step *step = pass->steps; step < last; step++)
            pass->kernels->combine(j->memory, terms_of(j, step, offset), step->term_count, step->to,
                                   bytes);
        e.terms = terms_of(j, last, offset);
        e.term_count = last->term_count;
        pass->kernels->emit(&e);
        offset += e.count * e.line_bytes;
    }
}

static void run_pipeline(const job *j)
{
    const convi_extremum_pass *pass = j->pass;
    const ptrdiff_t taps = pass->taps[CONVI_Y], *size = j->tile->out.size;
    convi_extremum_levels levels = pass->levels;
    levels.before_bytes = j->before * pass->pixel_bytes;
    for (ptrdiff_t z = 0; z < size[CONVI_Z]; z++)
        for (ptrdiff_t y = 0; y < size[CONVI_Y]; y += CONVI_PIPELINED_ROWS) {
            convi_extremum_emit e = emit_at(j, z, y);
            e.terms = pass->terms;
            e.term_count = pass->term_count;
            e.count = convi_min(CONVI_PIPELINED_ROWS, size[CONVI_Y] - y);
            point_at_rows(j, CONVI_Y, z, y, e.count + taps - 1);
            convi_extremum_vertical v = vertical_of(j, taps, e.count, 0);
            v.lines = j->memory + j->layout->lines;
            pass->kernels->pipeline(&v, &levels, &e);
        }
}

/* The lines are those of one band, and hold the vertical maximum. */
static void run_rectangle(const job *j)
{
    const convi_extremum_memory *m = j->layout;
    const ptrdiff_t *taps = j->pass->taps, *size = j->tile->out.size;
    const bool is_box = taps[CONVI_Z] > 1;
    for (ptrdiff_t y = 0; is_box && y < size[CONVI_Y] + taps[CONVI_Y] - 1; y++) {
        point_at_rows(j, CONVI_Z, 0, y, size[CONVI_Z] + taps[CONVI_Z] - 1);
        reduce_rows(j, false, taps[CONVI_Z], size[CONVI_Z], m->slices + y * m->line_bytes,
                    m->slice_bytes);
    }
    fill_margins(j, m->lines, convi_min(m->band, size[CONVI_Y]));
    for (ptrdiff_t z = 0; z < size[CONVI_Z]; z++)
        for (ptrdiff_t y = 0; y < size[CONVI_Y]; y += m->band) {
            const ptrdiff_t count = convi_min(m->band, size[CONVI_Y] - y);
            for (ptrdiff_t i = 0; is_box && i < count + taps[CONVI_Y] - 1; i++)
                j->rows[i] = inside_of(j, m->slices + z * m->slice_bytes + (y + i) * m->line_bytes);
            if (!is_box)
                point_at_rows(j, CONVI_Y, z, y, count + taps[CONVI_Y] - 1);
            reduce_rows(j, is_box, taps[CONVI_Y], count, m->lines, m->line_bytes);
            copy_margins(j, m->lines, count);
            run_band(j, z, y, count, 0);
        }
}

static void load_lines(const job *j, ptrdiff_t z, ptrdiff_t first, ptrdiff_t end)
{
    const convi_extremum_memory *m = j->layout;
    const ptrdiff_t lines = m->lines + z * m->slice_bytes + first * m->line_bytes;
    fill_margins(j, lines, end - first);
    point_at_rows(j, CONVI_Y, z, first, end - first);
    reduce_rows(j, false, 1, end - first, lines, m->line_bytes);
    copy_margins(j, lines, end - first);
}

/* The lines are those of the whole tile. Each is loaded just before the first band that needs it.
 */
static void run_footprint(const job *j)
{
    const convi_extremum_memory *m = j->layout;
    const ptrdiff_t *taps = j->pass->taps, *size = j->tile->out.size, halo = taps[CONVI_Y] - 1;
    for (ptrdiff_t z = 0; z < size[CONVI_Z]; z++)
        for (ptrdiff_t y = 0; y < size[CONVI_Y]; y += m->band) {
            const ptrdiff_t count = convi_min(m->band, size[CONVI_Y] - y);
            for (ptrdiff_t k = z == 0 ? 0 : taps[CONVI_Z] - 1; k < taps[CONVI_Z]; k++)
                load_lines(j, z + k, y == 0 ? 0 : y + halo, y + count + halo);
            run_band(j, z, y, count, z * m->slice_bytes + y * m->line_bytes);
        }
}

void convi_extremum_run(const convi_extremum_pass *pass, const convi_extremum_memory *memory,
                        const convi_extremum_tile *tile, char *worker_memory)
{
    job j = {pass, memory, tile};
    j.memory = worker_memory;
    j.rows = (const char **)(void *)(worker_memory + memory->row_pointers);
    j.first = tile->origin[CONVI_X] - pass->reach[0];
    const ptrdiff_t end = tile->origin[CONVI_X] + tile->out.size[CONVI_X] + pass->reach[1];
    j.before = convi_max(-j.first, 0);
    j.after = convi_max(end - tile->in.size[CONVI_X], 0);
    j.inside = end - j.first - j.before - j.after;
    j.lead_bytes = -(j.before * pass->pixel_bytes) & (CONVI_ALIGNMENT - 1);
    if (pass->is_pipelined)
        run_pipeline(&j);
    else if (pass->is_rectangle)
        run_rectangle(&j);
    else
        run_footprint(&j);
}
