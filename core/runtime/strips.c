#include "runtime/strips.h"

#include "base/arith.h"
#include "runtime/packed.h"

/* Neighbouring strips both upload the halo between them. A strip is at least this many times as
 * tall. */
enum { MIN_ROWS_PER_HALO_ROW = 2 };

/* How many items fit, from 1 to `max`. */
static ptrdiff_t count_that_fit(size_t bytes, double item_bytes, ptrdiff_t max)
{
    const double count = (double)bytes / item_bytes;
    return count >= (double)max ? max : convi_max((ptrdiff_t)count, 1);
}

static ptrdiff_t rows_read(const convi_axis *y, ptrdiff_t out_rows)
{
    return (out_rows - 1) * y->stride + convi_window_span(y);
}

static ptrdiff_t count_strips(const convi_strips *strips)
{
    return strips->shape[CONVI_HEAD].repeats + strips->shape[CONVI_BODY].repeats +
           strips->shape[CONVI_TAIL].repeats;
}

/* Cuts an image into strips of about `rows` output rows. Returns false if one would need all the
 * input. */
static bool cut_rows(convi_strips *strips, ptrdiff_t in_h, ptrdiff_t out_h, conv_border border,
                     ptrdiff_t rows)
{
    const convi_axis *y = &strips->y;
    if (rows >= out_h || rows_read(y, rows) >= in_h)
        return false;

    /* The head and the tail each take a window inside the image too, so that they have an input. */
    const bool constant = border == CONV_BORDER_CONSTANT;
    const ptrdiff_t head =
        constant && y->pad > 0 ? convi_max(convi_div_up(y->pad, y->stride) + 1, rows) : 0;
    const ptrdiff_t inside = (in_h + y->pad - convi_window_span(y)) / y->stride;
    const ptrdiff_t last_start = constant ? convi_min(inside, out_h - 1) : out_h - 1;
    if (head > last_start)
        return false;

    const ptrdiff_t bodies = (last_start - head) / rows;
    const ptrdiff_t tail_start = head + bodies * rows;
    const ptrdiff_t tail = out_h - tail_start;
    ptrdiff_t tail_reads = rows_read(y, tail);
    if (constant)
        tail_reads = convi_min(tail_reads, in_h + y->pad - tail_start * y->stride);

    if (head > 0)
        strips->shape[CONVI_HEAD] =
            (convi_strip_shape){1, 1, rows_read(y, head) - y->pad, head, y->pad};
    strips->shape[CONVI_BODY] = (convi_strip_shape){bodies, 1, rows_read(y, rows), rows, 0};
    strips->shape[CONVI_TAIL] = (convi_strip_shape){1, 1, tail_reads, tail, 0};
    return true;
}

convi_layout convi_strips_view(convi_layout layout)
{
    const convi_layout given = layout;
    if (layout.d > 0) {
        layout.h = given.d, layout.h_stride = given.d_stride;
        layout.d = given.h, layout.d_stride = given.h_stride;
    }
    return layout;
}

/* The bytes on the device of an image's row, or of a volume's slice. */
static double row_bytes(const convi_layout *layout)
{
    return convi_packed_row_bytes(layout, CONVI_STRIP_ALIGNMENT) *
           (layout->d > 0 ? (double)layout->h : 1);
}

convi_strips convi_strips_cut(const convi_problem *problem, size_t bytes)
{
    const convi_layout views[] = {convi_strips_view(problem->in), convi_strips_view(problem->out)};
    const convi_layout *in = &views[0], *out = &views[1];
    const convi_axis *given = in->d > 0 ? &problem->z : &problem->y;
    /* Other kinds than these are cut into whole images, by way of a window as tall as one. */
    const bool has_strips = problem->kind == CONVI_CONVOLUTION || problem->kind == CONVI_POOLING;
    const convi_axis whole = {.taps = in->h, .stride = 1, .dilation = 1, .pad = given->pad};
    const convi_axis *y = has_strips ? given : &whole;
    const double in_row = row_bytes(&problem->in), out_row = row_bytes(&problem->out);
    const double image = in_row * (double)in->h + out_row * (double)out->h;
    const ptrdiff_t halo = convi_max(convi_window_span(y) - y->stride, 0);
    const ptrdiff_t rows =
        convi_max(count_that_fit(bytes, in_row * (double)y->stride + out_row, out->h),
                  convi_div_up(MIN_ROWS_PER_HALO_ROW * halo, y->stride));

    convi_strips strips = {.y = *y};
    strips.of_rows =
        image > (double)bytes && cut_rows(&strips, in->h, out->h, problem->border, rows);
    if (!strips.of_rows) {
        const ptrdiff_t images = count_that_fit(bytes, image, in->n), rest = in->n % images;
        strips.shape[CONVI_BODY] =
            (convi_strip_shape){in->n / images, images, in->h, out->h, y->pad};
        strips.shape[CONVI_TAIL] = (convi_strip_shape){rest > 0, rest, in->h, out->h, y->pad};
    }
    strips.count = count_strips(&strips) * (strips.of_rows ? in->n : 1);
    return strips;
}

convi_strip convi_strips_at(const convi_strips *strips, ptrdiff_t index)
{
    convi_strip strip = {.image = index / count_strips(strips)};
    index %= count_strips(strips);
    for (;; strip.shape++) {
        const convi_strip_shape *shape = &strips->shape[strip.shape];
        const ptrdiff_t before = convi_min(index, shape->repeats);
        if (strips->of_rows)
            strip.out_row += before * shape->out_rows;
        else
            strip.image += before * shape->images;
        if (index < shape->repeats) {
            strip.in_row = strip.out_row * strips->y.stride - strips->y.pad + shape->pad;
            return strip;
        }
        index -= shape->repeats;
    }
}
