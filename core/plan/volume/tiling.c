/* Cuts a volume's output into tiles, and finds the inputs that each of them reads. */
#include "plan/volume/volume.h"

#include "base/arith.h"
#include "base/border.h"

enum {
    /* In bytes of a slab. A tile grows to the minimum, which repays the calls of its steps. */
    CPU_MIN_BYTES = 256 << 10,
    CPU_MAX_BYTES = 1 << 20,
    GPU_BYTES = 32 << 20,
    MIN_SEPARABLE_SLICES = 16, /* 8 are a twentieth slower for 9 taps, on Zen 5. */
    MIN_GATHERED_SLICES = 4,
    ROWS_PER_HALO_ROW = 8,
    /* Each class of tiles packs the weights anew, which must cost little beside a tile's work. */
    SLAB_BYTES_PER_WEIGHT = 64
};

convi_cut convi_cut_axis(convi_axis axis, conv_border border, ptrdiff_t inputs, ptrdiff_t outputs,
                         ptrdiff_t length)
{
    convi_cut cut = {axis, border, inputs, outputs, length, convi_div_up(outputs, length)};
    const ptrdiff_t room = inputs + axis.pad - convi_window_span(&axis);
    const ptrdiff_t inside = room < 0 ? 0 : convi_min(room / axis.stride + 1, outputs);
    cut.front = convi_min(convi_div_up(convi_div_up(axis.pad, axis.stride), length), cut.pieces);
    cut.back = cut.pieces - convi_max(inside / length, cut.front);
    return cut;
}

static ptrdiff_t count_inner_pieces(const convi_cut *cut)
{
    return cut->pieces - cut->front - cut->back;
}

/* The inner pieces, but for the first. */
static ptrdiff_t count_repeats(const convi_cut *cut)
{
    return convi_max(count_inner_pieces(cut) - 1, 0);
}

ptrdiff_t convi_cut_classes(const convi_cut *cut)
{
    return cut->pieces - count_repeats(cut);
}

ptrdiff_t convi_cut_class_of(const convi_cut *cut, ptrdiff_t index)
{
    return index - convi_clamp(index - cut->front, 0, count_repeats(cut));
}

convi_piece convi_cut_example(const convi_cut *cut, ptrdiff_t class_index)
{
    return convi_cut_piece(cut, class_index + (class_index > cut->front ? count_repeats(cut) : 0));
}

convi_piece convi_cut_piece(const convi_cut *cut, ptrdiff_t index)
{
    convi_piece piece = {.out_first = index * cut->length, .axis = cut->axis};
    piece.outputs = convi_min(cut->length, cut->outputs - piece.out_first);
    piece.axis.stride = piece.outputs > 1 ? cut->axis.stride : 1;
    const ptrdiff_t size = cut->inputs, low = piece.out_first * cut->axis.stride - cut->axis.pad;
    const ptrdiff_t high = low + convi_input_span(&piece.axis, piece.outputs);
    const ptrdiff_t period = convi_border_period(cut->border, size);

    ptrdiff_t begin = convi_clamp(low, 0, size - 1), end = convi_clamp(high, 1, size);
    if (period > 0 && (low < 0 || high > size)) {
        /* The range must also hold the samples that the border repeats. */
        const bool wraps = cut->border == CONV_BORDER_WRAP;
        begin = wraps ? 0 : convi_clamp(2 * size - high - 1, 0, begin);
        end = wraps ? size : convi_clamp(1 - low, end, size);
    }
    piece.axis.pad = begin - low;
    /* Padding cannot be negative, so the windows move back to where the border is the same. */
    if (piece.axis.pad < 0 && period > 0) {
        begin = 0;
        piece.axis.pad = convi_round_up(low, period) - low;
    } else if (piece.axis.pad < 0) {
        piece.axis.pad = high - low;
    }
    piece.in_first = begin;
    piece.inputs = end - begin;
    return piece;
}

/* The sizes of a tile, in outputs. */
typedef struct tile_size {
    ptrdiff_t slices, rows, channels;
} tile_size;

static ptrdiff_t count_halo(const convi_axis *axis)
{
    return convi_div_up(convi_max(convi_window_span(axis) - axis->stride, 0), axis->stride);
}

/* Roughly what the slab and the stack of a tile take. */
static double buffer_bytes(const convi_problem *p, bool is_separable, tile_size t)
{
    const bool has_one_input = t.channels == 1;
    const double slices = (double)t.slices, taps = (double)p->z.taps;
    const double planes = is_separable ? slices
                                       : (slices - 1) * (double)p->z.stride + taps +
                                             (has_one_input ? 0 : slices * taps);
    const ptrdiff_t rows = convi_min(convi_input_span(&p->y, t.rows), p->in.h);
    return planes * (double)(t.channels * rows * p->in.w) * (double)convi_real_bytes(p);
}

/* How many times `bytes` fits in `room`, from 1 to `max`. */
static ptrdiff_t count_fitting(double room, double bytes, ptrdiff_t max)
{
    return convi_clamp((ptrdiff_t)fmin(room / bytes, (double)max), 1, max);
}

static ptrdiff_t largest_divisor(ptrdiff_t count, ptrdiff_t max)
{
    while (count % max != 0)
        max--;
    return max;
}

/* The length of as few equal pieces as are no longer than `max`. */
static ptrdiff_t equal_length(ptrdiff_t count, ptrdiff_t max)
{
    return convi_div_up(count, convi_div_up(count, max));
}

/* A gather takes every slice of a grid, of which a large stride or dilation uses too few. */
static bool has_sparse_windows(const convi_axis *z)
{
    const ptrdiff_t spacing = z->taps > 1 ? convi_gcd(z->stride, z->dilation) : z->stride;
    return z->stride / spacing > 2 * z->taps || (z->taps > 1 && z->dilation / spacing > 8);
}

static ptrdiff_t choose_rows(const convi_problem *p, double bytes, double max_bytes)
{
    const double weights =
        p->weights ? convi_filter_taps(p) * (double)convi_distinct_filters(p) : 0;
    if (p->border == CONV_BORDER_WRAP || weights * SLAB_BYTES_PER_WEIGHT > bytes)
        return p->out.h;
    const ptrdiff_t rows = convi_max(count_fitting(max_bytes, bytes / (double)p->out.h, p->out.h),
                                     ROWS_PER_HALO_ROW * convi_min(count_halo(&p->y), p->out.h));
    return convi_div_up(p->out.h, convi_max(p->out.h / rows, 1));
}

static tile_size choose_size(const conv_context *ctx, const convi_problem *p, bool is_separable,
                             bool channels_alike)
{
    const double min_bytes = ctx->device->gpu ? GPU_BYTES : CPU_MIN_BYTES;
    const double max_bytes = ctx->device->gpu ? GPU_BYTES : CPU_MAX_BYTES;
    const bool splits_channels =
        channels_alike && !convi_is_interleaved(&p->in) && !convi_is_interleaved(&p->out);
    const ptrdiff_t max_slices = !is_separable && has_sparse_windows(&p->z) ? 1 : p->out.d;
    const ptrdiff_t min_slices = is_separable ? MIN_SEPARABLE_SLICES : MIN_GATHERED_SLICES;
    /* A wrapped border keeps the slices whole, so their number must bound the memory. */
    const ptrdiff_t slices = p->border == CONV_BORDER_WRAP ? min_slices / 2 : min_slices;
    tile_size t = {convi_min(convi_max(slices, count_halo(&p->z)), max_slices), p->out.h,
                   splits_channels ? 1 : p->in.c};

    const double bytes = buffer_bytes(p, is_separable, t);
    t.rows = choose_rows(p, bytes, max_bytes);
    t.slices = convi_max(t.slices, count_fitting(min_bytes, bytes / (double)t.slices, max_slices));
    t.slices = equal_length(p->out.d, t.slices);
    /* Several channels of a kernel that is not separable need a stack, which only small ones repay.
     */
    const double room = is_separable ? min_bytes : CPU_MIN_BYTES;
    if (splits_channels)
        t.channels = largest_divisor(
            p->in.c, count_fitting(room, buffer_bytes(p, is_separable, t), p->in.c));
    return t;
}

convi_volume_tiling convi_volume_choose_tiling(const conv_context *ctx, const convi_problem *p,
                                               bool is_separable, bool channels_alike)
{
    tile_size t = choose_size(ctx, p, is_separable, channels_alike);
    /* The passes may need some of the workspace too. */
    while (buffer_bytes(p, is_separable, t) > (double)p->workspace_limit / 2) {
        if (t.channels > 1 && channels_alike)
            t.channels = 1;
        else if (t.slices > 1)
            t.slices /= 2;
        else if (t.rows > 2 * count_halo(&p->y) + 1 && p->border != CONV_BORDER_WRAP)
            t.rows /= 2;
        else
            break;
    }
    return (convi_volume_tiling){convi_cut_axis(p->z, p->border, p->in.d, p->out.d, t.slices),
                                 convi_cut_axis(p->y, p->border, p->in.h, p->out.h, t.rows),
                                 t.channels};
}
