/* Converts image rows of any type, stride and border to contiguous reals, and back. */
#ifndef CONVI_ROWS_H
#define CONVI_ROWS_H

#include "backend/algorithm.h"
#include "kernels/kernels.h"

#define convi_input_row REAL_NAME(convi_input_row)
#define convi_read_row REAL_NAME(convi_read_row)
#define convi_pack_pixels REAL_NAME(convi_pack_pixels)
#define convi_write_row REAL_NAME(convi_write_row)

/* Describes the rows of one input image. */
typedef struct convi_row_reader {
    const convi_line_kernels *kernels;
    conv_type type;
    ptrdiff_t width;  /* In pixels. */
    ptrdiff_t stride; /* Samples from one pixel to the next. */
    ptrdiff_t pixel;  /* Samples to read from each pixel: 1, or all `stride` of them. */
    conv_border border;
    real border_value;
} convi_row_reader;

static inline convi_row_reader convi_input_reader(const convi_kernels *kernels,
                                                  const convi_problem *p)
{
    return (convi_row_reader){kernels->line, p->in.type,           p->in.w, p->in.w_stride, 1,
                              p->border,     (real)p->border_value};
}

/* Returns input row `y`, which may lie in the border, or NULL for a row of a constant border. */
const char *convi_input_row(const convi_problem *problem, const convi_operands *operands,
                            ptrdiff_t n, ptrdiff_t c, ptrdiff_t y);

/* Converts pixels first, first + stride, ... of a row and its border. A NULL row is all border. */
void convi_read_row(const convi_row_reader *reader, const char *row, ptrdiff_t first,
                    ptrdiff_t stride, ptrdiff_t count, real *line);

/* Copies `count` pixels, at least one, from `stride_bytes` apart to contiguous memory. */
void convi_pack_pixels(const char *from, ptrdiff_t stride_bytes, ptrdiff_t count,
                       ptrdiff_t pixel_bytes, char *to);

/* Weighted sums plus bias for part of one output row: `channels` lines, `stride` reals apart. */
typedef struct convi_row_sums {
    real *sums;
    ptrdiff_t stride;
    ptrdiff_t n, c, y, x;
    ptrdiff_t channels, count;
} convi_row_sums;

/* Runs the rest of the epilogue (residual, activation, conversion), and overwrites the sums. */
void convi_write_row(const convi_kernels *kernels, const convi_problem *problem,
                     const convi_operands *operands, const convi_row_sums *row);

#endif
