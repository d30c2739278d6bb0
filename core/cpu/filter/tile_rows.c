/* Converts a tiled filter's rows to reals and back. It is compiled for floats and for doubles. */
#include "cpu/filter/column_tiles.h"
#include "cpu/rows.h"

static const char *read_row(const convi_tiled_filter *f, const convi_operands *operands,
                            convi_row_piece at, void *reals)
{
    convi_row_reader reader = convi_input_reader(f->base.kernels, &f->problem);
    reader.pixel = f->pixel;
    reader.stride = f->pixel > 1 ? f->pixel : reader.stride;
    const char *row = convi_input_row(&f->problem, operands, at.n, at.c, at.y);
    convi_read_row(&reader, row, at.x, 1, at.count, reals);
    return row;
}

static void write_row(const convi_tiled_filter *f, const convi_operands *operands,
                      convi_row_piece at, void *reals)
{
    const convi_row_sums sums = {
        reals, 0, at.n, at.c, at.y, at.x * f->pixel, 1, at.count * f->pixel};
    convi_write_row(f->base.kernels, &f->problem, operands, &sums);
}

const convi_tile_rows REAL_NAME(convi_converted_rows) = {read_row, write_row};
