/* Rows of any type, stride and border come in as packed floats, and go out from them. */
#ifndef CONVI_ROWS_H
#define CONVI_ROWS_H

#include "backend/algorithm.h"
#include "kernels/kernels.h"

/* How to read the rows of one image. */
typedef struct convi_row_reader {
    const convi_line_kernels *kernels;
    conv_type type;
    ptrdiff_t width;  /* In pixels. */
    ptrdiff_t stride; /* Samples from one pixel to the next. */
    ptrdiff_t pixel;  /* Samples that are read of each: 1, or all `step` of them. */
    conv_border border;
    float border_value;
} convi_row_reader;

static inline convi_row_reader convi_input_reader(const convi_kernels *kernels,
                                                  const convi_problem *p)
{
    return (convi_row_reader){kernels->line, p->in.type,     p->in.w, p->in.w_stride, 1,
                              p->border,     p->border_value};
}

/* Input row `y`, which may lie in the border; NULL if the border is a constant there. */
const char *convi_input_row(const convi_problem *problem, const convi_operands *operands,
                            ptrdiff_t n, ptrdiff_t c, ptrdiff_t y);

/* Reads pixels first, first + stride, ... of a row, which may be NULL, and of its border. */
void convi_read_row(const convi_row_reader *reader, const char *row, ptrdiff_t first,
                    ptrdiff_t stride, ptrdiff_t count, float *line);

/* Closes the gaps between one or more pixels that lie `step` bytes apart. */
void convi_pack_pixels(const char *from, ptrdiff_t stride_bytes, ptrdiff_t count,
                       ptrdiff_t pixel_bytes, char *to);

/* Sums of weights and bias for part of one output row: `channels` lines, `pitch` floats apart. */
typedef struct convi_row_sums {
    float *sums;
    ptrdiff_t stride;
    ptrdiff_t n, c, y, x;
    ptrdiff_t channels, count;
} convi_row_sums;

/* Adds the residual, clamps, converts and stores. Spoils the sums. */
void convi_write_row(const convi_kernels *kernels, const convi_problem *problem,
                     const convi_operands *operands, const convi_row_sums *row);

#endif
