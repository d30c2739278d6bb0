/* Prepares the steps of one class of a volume's tiles: their views, buffers and 2-D operations. */
#include "plan/volume/volume.h"

#include "base/arith.h"
#include "base/error.h"
#include "plan/rewrite.h"
#include "runtime/packed.h"
#include "runtime/strided.h"

/* One class of tiles, while its steps are prepared. */
typedef struct tile {
    convi_volume_op *self;
    const convi_volume_passes *passes;
    convi_volume_steps *steps;
    convi_piece z, y;
    ptrdiff_t groups;
    /* What the next step reads, and the part of the window along z that is left to apply to it. */
    convi_layout source;
    convi_axis window;
} tile;

static convi_layout cropped(convi_layout l, ptrdiff_t channels, ptrdiff_t slices, ptrdiff_t rows)
{
    l.n = 1;
    l.c = channels;
    l.d = slices;
    l.h = rows;
    return convi_without_unused_strides(l);
}

/* The slices of one volume, as a batch of images. */
static convi_layout as_batch(convi_layout l)
{
    l.n = l.d;
    l.n_stride = l.d_stride;
    l.d = l.d_stride = 0;
    return l;
}

/*
 * Sets the strides of a buffer: [d][c][h][w], or [d][h][w][c]. Planes are an odd number of cache
 * lines long, so that they fall in different cache sets.
 */
static conv_status lay_out(convi_layout *l, bool is_interleaved, ptrdiff_t *max_bytes)
{
    const ptrdiff_t line = CONVI_ALIGNMENT / convi_element_bytes(l);
    if ((double)l->d * (double)l->c * ((double)l->h * (double)l->w + 2 * (double)line) >
        (double)CONVI_MAX_EXTENT)
        return convi_fail(CONV_ERR_MEMORY, "no memory can hold a slab of " CONVI_SIZES,
                          CONVI_SIZES_OF(l));
    l->w_stride = is_interleaved ? l->c : 1;
    l->h_stride = l->w * l->w_stride;
    const ptrdiff_t plane = convi_round_up(l->h * l->h_stride, line) | line;
    l->c_stride = is_interleaved ? 1 : plane;
    l->d_stride = is_interleaved ? plane : l->c * plane;
    *max_bytes = convi_max(*max_bytes, l->d * l->d_stride * convi_element_bytes(l));
    *l = convi_without_unused_strides(*l);
    return CONV_OK;
}

/* Whether the rows of a slice follow each other as its pixels do. */
static bool has_adjacent_rows(const convi_layout *l)
{
    return l->w == 1 || l->h == 1 || l->h_stride == l->w * l->w_stride;
}

/* One volume as images whose rows are its slices: one image, or one for each of a slice's rows. */
static convi_layout across_slices(convi_layout l, bool joins_rows)
{
    if (joins_rows) {
        l.w_stride = l.w > 1 ? l.w_stride : l.h_stride;
        l.w *= l.h;
    } else {
        l.n = l.h;
        l.n_stride = l.h_stride;
    }
    l.h = l.d;
    l.h_stride = l.d_stride;
    l.d = l.d_stride = 0;
    return l;
}

/* The depth pass treats all of a slice's samples alike, so packed pixels become one channel. */
static void join_channels(convi_problem *p)
{
    if (!convi_is_interleaved(&p->in) || !convi_is_interleaved(&p->out))
        return;
    p->in = convi_as_one_channel(p->in);
    p->out = convi_as_one_channel(p->out);
}

/* The slices that a tile's windows read lie on a grid. Sets the window within that grid. */
static convi_axis gather_grid(tile *t)
{
    const convi_axis z = t->z.axis;
    const ptrdiff_t stride = t->z.outputs > 1 ? z.stride : 0,
                    dilation = z.taps > 1 ? z.dilation : 0;
    const ptrdiff_t spacing = convi_max(convi_gcd(stride, dilation), 1);
    t->window =
        (convi_axis){z.taps, convi_max(stride / spacing, 1), convi_max(dilation / spacing, 1), 0};
    return (convi_axis){1, spacing, 1, z.pad};
}

/* The part of a limit on the workspace that the slab and the stack leave. */
static size_t limit_for_pass(const convi_volume_op *self, size_t limit)
{
    const size_t own = (size_t)(self->slab_bytes + self->stack_bytes) + 2 * CONVI_ALIGNMENT;
    return own < limit ? limit - own : 0;
}

static conv_status prepare_depth_pass(tile *t)
{
    convi_problem p = t->passes->depth;
    t->window = (convi_axis){1, 1, 1, 0};
    p.y = t->passes->is_separable ? t->z.axis : gather_grid(t);
    convi_layout slab = t->source;
    slab.type = convi_is_max_pooling(&p) ? slab.type : p.compute_type;
    slab.d = convi_input_span(&t->window, t->z.outputs);
    const conv_status status =
        lay_out(&slab, convi_packs_interleaved(&t->source), &t->self->slab_bytes);
    if (status != CONV_OK)
        return status;

    p.in = across_slices(t->source, has_adjacent_rows(&t->source));
    p.out = across_slices(slab, has_adjacent_rows(&t->source));
    join_channels(&p);
    p.groups = p.in.c;
    t->source = slab;
    p.workspace_limit = limit_for_pass(t->self, p.workspace_limit);
    return convi_simplified_create(&t->self->tile_ctx, &p, NULL, convi_op_create, &t->steps->depth);
}

/* Whether the slices of a window, each with all its channels, are evenly spaced planes. */
static bool has_stacked_view(const tile *t)
{
    const convi_layout *l = &t->source;
    return t->window.taps == 1 || convi_volume_sums_taps(t->passes->whole) ||
           (t->groups == 1 &&
            (l->c == 1 || l->d_stride * t->window.dilation == l->c * l->c_stride));
}

static bool needs_depth_pass(const tile *t)
{
    const convi_piece *z = &t->z;
    if (t->passes->is_separable || z->axis.pad > 0 ||
        convi_input_span(&z->axis, z->outputs) > z->inputs)
        return true;
    /* A slab is less to copy than a stack. On the CPU it also converts each sample only once. */
    const bool gives_view = t->groups == 1 && t->source.c > 1 && z->axis.dilation == 1 &&
                            !convi_packs_interleaved(&t->source);
    const bool converts = !t->self->ctx->device->gpu && convi_is_integer(t->source.type);
    return z->axis.taps > 1 && (converts || (gives_view && !has_stacked_view(t)));
}

/* The windows along z, as a batch of images whose channels are [group][tap][channel]. */
static conv_status stack_windows(tile *t, convi_layout *stacked)
{
    const convi_layout *from = &t->source;
    const ptrdiff_t taps = t->window.taps, channels = from->c / t->groups;
    const ptrdiff_t tap_stride = taps > 1 ? from->d_stride * t->window.dilation : 0;
    const ptrdiff_t window_stride = t->z.outputs > 1 ? from->d_stride * t->window.stride : 0;
    convi_layout to = *from;
    t->steps->tap_stride = convi_volume_sums_taps(t->passes->whole) ? tap_stride : 0;
    to.c = convi_volume_sums_taps(t->passes->whole) ? from->c : from->c * taps;
    to.d = t->z.outputs;
    to.c_stride = from->c > 1 || to.c == 1 ? from->c_stride : tap_stride;
    to.d_stride = window_stride;
    t->steps->stacks = !has_stacked_view(t);
    const conv_status status =
        t->steps->stacks ? lay_out(&to, convi_packs_interleaved(from), &t->self->stack_bytes)
                         : CONV_OK;
    *stacked = as_batch(to);
    if (status != CONV_OK || !t->steps->stacks)
        return status;

    const ptrdiff_t bytes = convi_element_bytes(from), channel = to.c_stride * bytes;
    t->steps->stack = convi_copy_simplified(
        &(convi_copy){.from_memory = from->memory,
                      .to_memory = from->memory,
                      .run_bytes = bytes,
                      .rank = 6,
                      .axis = {{to.w, from->w_stride * bytes, to.w_stride * bytes},
                               {to.h, from->h_stride * bytes, to.h_stride * bytes},
                               {channels, from->c_stride * bytes, channel},
                               {taps, tap_stride * bytes, channels * channel},
                               {t->groups, t->groups > 1 ? channels * from->c_stride * bytes : 0,
                                taps * channels * channel},
                               {to.d, window_stride * bytes, to.d_stride * bytes}}});
    return CONV_OK;
}

/* The classes of one band of rows mostly differ only in their depth passes. */
static convi_op *find_plane_pass(const tile *t, ptrdiff_t earlier)
{
    for (const convi_volume_steps *other = t->steps - 1; other >= t->steps - earlier; other--)
        if (convi_same_arrangement(&other->plane_in, &t->steps->plane_in) &&
            other->tap_stride == t->steps->tap_stride)
            return other->plane;
    return NULL;
}

static conv_status prepare_plane_pass(const tile *t, const char *algorithm)
{
    const convi_problem *whole = t->passes->whole;
    const ptrdiff_t filters = whole->out.c / whole->groups * t->groups;
    convi_problem p = t->passes->plane;
    p.in = t->steps->plane_in;
    p.out = as_batch(cropped(whole->out, filters, t->z.outputs, t->y.outputs));
    if (p.epilogue.has_residual)
        p.epilogue.residual =
            as_batch(cropped(whole->epilogue.residual, filters, t->z.outputs, t->y.outputs));
    p.groups = t->groups;
    p.y = t->y.axis;
    p.workspace_limit = limit_for_pass(t->self, p.workspace_limit);
    const conv_context *ctx = &t->self->tile_ctx;
    if (convi_volume_sums_taps(whole))
        return convi_tap_sum_create(ctx, &p, whole->z.taps,
                                    t->steps->tap_stride * convi_element_bytes(&p.in), algorithm,
                                    &t->steps->plane);
    return convi_simplified_create(ctx, &p, algorithm, convi_op_create, &t->steps->plane);
}

conv_status convi_volume_prepare_steps(convi_volume_op *self, const convi_volume_passes *passes,
                                       const char *algorithm, ptrdiff_t class_index)
{
    const convi_volume_tiling *tiling = &self->tiling;
    tile t = {self, passes, &self->steps[class_index]};
    const ptrdiff_t z_class = convi_take_index(&class_index, convi_cut_classes(&tiling->z));
    t.z = convi_cut_example(&tiling->z, z_class);
    t.y = convi_cut_example(&tiling->y, class_index);
    t.groups = convi_min(passes->whole->groups, tiling->channels);
    t.source = cropped(self->in, tiling->channels, t.z.inputs, t.y.inputs);
    t.window = t.z.axis;

    conv_status status = needs_depth_pass(&t) ? prepare_depth_pass(&t) : CONV_OK;
    if (status == CONV_OK)
        status = stack_windows(&t, &t.steps->plane_in);
    if (status != CONV_OK)
        return status;
    t.steps->plane = find_plane_pass(&t, z_class);
    t.steps->borrows_plane = t.steps->plane != NULL;
    return t.steps->plane ? CONV_OK : prepare_plane_pass(&t, algorithm);
}
