/* Reads a tile from the frame. */
#include "cpu/match/tile.h"

#include "cpu/rows.h"

void convi_tile_read(const convi_tile *t, float *planes)
{
    const convi_layout *frame = &t->problem->frame;
    const convi_fft *fft = t->fft;
    const convi_row_reader reader = {
        t->kernels->line, frame->type, frame->w, frame->w_stride, 1, CONV_BORDER_CONSTANT, 0};
    for (ptrdiff_t y = t->y; y < t->y + t->height; y++, planes += fft->stride)
        for (ptrdiff_t c = 0; c < frame->c; c++) {
            const bool inside = y >= 0 && y < frame->h;
            convi_read_row(&reader, inside ? t->frame + convi_byte_offset(frame, 0, c, y, 0) : NULL,
                           t->x, 1, t->width, planes + c * fft->plane_elements);
        }
}

float *convi_tile_samples(const convi_tile *t)
{
    if (!t->scratch->has_samples)
        convi_tile_read(t, t->scratch->samples);
    t->scratch->has_samples = true;
    return t->scratch->samples;
}
