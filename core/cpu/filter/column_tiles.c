/* Cuts a separable filter's images into tiles of columns, and writes their outputs. */
#include "cpu/filter/column_tiles.h"

enum {
    TILE_SAMPLES = 2048,
    ALIGNED_PIXELS = 64, /* Tiles of small pixels start on multiples of this. */
    MAX_WRAPPED_SAMPLES = 1 << 15,
    MIN_BUDGET = 64 << 20 /* All workers together get so many bytes, or those of the input. */
};

const char *convi_why_not_tiled(const convi_problem *p)
{
    if (p->y.stride != 1 || p->x.stride != 1 || p->y.dilation != 1 || p->x.dilation != 1)
        return "it needs a stride and a dilation of 1";
    return convi_channels_alike(p) ? NULL : "it needs one kernel and one bias for all channels";
}

static void merge_channels(convi_layout *layout)
{
    layout->w *= layout->c;
    layout->w_stride = layout->c = 1;
    layout->c_stride = 0;
}

static void choose_tiles(convi_tiled_filter *f, int windows)
{
    const convi_problem *p = &f->problem;
    const ptrdiff_t taps = p->x.taps, after = f->width + taps - 1 - p->x.pad - p->in.w;
    const ptrdiff_t wanted =
        convi_max(TILE_SAMPLES / f->pixel,
                  windows * taps + (f->pixel <= CONVI_MAX_INTERLEAVE) * 3 * ALIGNED_PIXELS);
    const bool wraps = p->border == CONV_BORDER_WRAP;
    f->tiles = wraps && f->width * f->pixel <= MAX_WRAPPED_SAMPLES
                   ? 1
                   : convi_max((f->width + wanted / 2) / wanted, 1);
    f->max_tile = convi_min(f->width / f->tiles + ALIGNED_PIXELS + 1, f->width);
    f->copies_border = p->x.pad >= 0 && after >= 0 &&
                       (f->tiles == 1 || (!wraps && p->x.pad < taps && after < taps));
}

void convi_tiled_filter_init(convi_tiled_filter *f, const convi_problem *p, ptrdiff_t max_pixel,
                             int windows)
{
    const convi_epilogue *epilogue = &p->epilogue;
    const bool has_pixels = p->in.c <= max_pixel && convi_is_interleaved(&p->in) &&
                            convi_is_interleaved(&p->out) &&
                            (!epilogue->has_residual || convi_is_interleaved(&epilogue->residual));
    f->problem = *p;
    f->problem.any_weights = f->problem.any_column = f->problem.any_row = NULL;
    f->problem.epilogue.any_bias = NULL;
    f->pixel = has_pixels ? p->in.c : 1;
    f->planes = p->in.c / f->pixel;
    f->width = p->out.w;
    f->rows = convi_is_f64(p) ? &convi_converted_rows_f64 : &convi_converted_rows;
    if (has_pixels) {
        merge_channels(&f->problem.out);
        merge_channels(&f->problem.epilogue.residual);
    }
    f->stores_directly = (f->problem.out.w_stride == 1 || f->problem.out.w == 1) &&
                         !epilogue->has_residual && !convi_has_activation(p) &&
                         convi_is_f64(p) == (p->out.type == CONV_F64);
    choose_tiles(f, windows);
}

static ptrdiff_t tile_start(const convi_tiled_filter *f, ptrdiff_t tile)
{
    const ptrdiff_t x = f->width / f->tiles * tile + convi_min(tile, f->width % f->tiles);
    return tile < f->tiles && f->pixel <= CONVI_MAX_INTERLEAVE ? x - x % ALIGNED_PIXELS : x;
}

convi_column_tile convi_tile_at(const convi_tiled_filter *f, ptrdiff_t index)
{
    const convi_problem *p = &f->problem;
    const ptrdiff_t tile = convi_take_index(&index, f->tiles);
    convi_column_tile t = {.c = convi_take_index(&index, f->planes), .x = tile_start(f, tile)};
    t.n = index;
    t.count = tile_start(f, tile + 1) - t.x;
    t.left = t.x - p->x.pad;
    t.span = t.count + p->x.taps - 1;
    t.first = f->copies_border ? convi_max(t.left, 0) : t.left;
    t.end = f->copies_border ? convi_min(t.left + t.span, p->in.w) : t.left + t.span;
    return t;
}

convi_estimate convi_tiled_schedule(convi_tiled_filter *f, convi_work work)
{
    const int parts = 1 + convi_missing_has_weights(f->problem.missing.method);
    const double budget = parts * fmax(convi_packed_bytes(&f->problem.in), MIN_BUDGET);
    if (budget < (double)f->problem.workspace_limit)
        f->problem.workspace_limit = (size_t)budget;
    work.strips = convi_tile_count(f);
    work.rows = f->problem.out.h;
    work.adjacent_strips = f->tiles;
    return convi_cpu_schedule(&f->base, &f->problem, work);
}

void convi_tile_write(const convi_tiled_filter *f, const convi_operands *operands,
                      convi_row_piece at, void (*kernel)(const convi_box_rows *),
                      convi_box_rows *pass, char *spare)
{
    const convi_problem *p = &f->problem;
    pass->count = at.count * f->pixel;
    if (f->stores_directly) {
        pass->out = convi_element_at(operands->out, &p->out, at.n, at.c, at.y, at.x * f->pixel);
        pass->out_stride_bytes = convi_byte_offset(&p->out, 0, 0, 1, 0);
        pass->type = p->out.type;
        pass->stream = f->base.streams;
        kernel(pass);
        return;
    }
    convi_box_rows row = *pass;
    row.rows = 1;
    row.out = spare;
    row.type = p->compute_type;
    row.ahead = NULL;
    for (ptrdiff_t y = 0; y < pass->rows; y++, at.y++) {
        for (int i = 0; i < pass->term_count; i++)
            row.terms[i] = pass->terms[i] + y * pass->line_bytes;
        if (pass->row_counts)
            row.row_counts = convi_real_address(p, pass->row_counts, y);
        kernel(&row);
        f->rows->write(f, operands, at, spare);
    }
}
