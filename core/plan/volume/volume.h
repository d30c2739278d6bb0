/*
 * Lowers a convolution or a pooling of volumes to the device's 2-D operations. The output is cut
 * into independent tiles of some slices and rows. A tile takes up to three steps, whose results lie
 * in the workspace and so stay in the cache:
 *
 * 1. The depth pass sees the volume as an image whose rows are the slices, and writes a slab. For a
 *    separable kernel or a pooling it applies the window along z. For any other kernel it only
 *    gathers the slices, with their border.
 * 2. A copy stacks the slices of each window as channels (im2col along z), unless a view can,
 *    or the plane pass adds up the taps itself.
 * 3. The plane pass takes the tile's slices as a batch of images, and runs the epilogue.
 */
#ifndef CONVI_PLAN_VOLUME_VOLUME_H
#define CONVI_PLAN_VOLUME_VOLUME_H

#include "backend/context.h"

/*
 * An axis whose outputs are cut into pieces of `length`. The pieces between the first `front` and
 * the last `back` are whole and read no border, so they are one class. Each other is its own.
 */
typedef struct convi_cut {
    convi_axis axis;
    conv_border border;
    ptrdiff_t inputs, outputs;
    ptrdiff_t length, pieces, front, back;
} convi_cut;

/* Some outputs of an axis, as a problem of their own on a range of the inputs. */
typedef struct convi_piece {
    ptrdiff_t out_first, outputs;
    ptrdiff_t in_first, inputs;
    convi_axis axis;
} convi_piece;

convi_cut convi_cut_axis(convi_axis axis, conv_border border, ptrdiff_t inputs, ptrdiff_t outputs,
                         ptrdiff_t length);
convi_piece convi_cut_piece(const convi_cut *cut, ptrdiff_t index);
ptrdiff_t convi_cut_classes(const convi_cut *cut);
ptrdiff_t convi_cut_class_of(const convi_cut *cut, ptrdiff_t index);
/* The first piece of a class. */
convi_piece convi_cut_example(const convi_cut *cut, ptrdiff_t class_index);

typedef struct convi_volume_tiling {
    convi_cut z, y;
    ptrdiff_t channels; /* Of a tile's input: all, or a divisor of them if they are alike. */
} convi_volume_tiling;

/* Chooses the tiles. They do not depend on the number of threads. */
convi_volume_tiling convi_volume_choose_tiling(const conv_context *ctx, const convi_problem *p,
                                               bool is_separable, bool channels_alike);

/* The steps for one class of tiles. */
typedef struct convi_volume_steps {
    convi_op *depth; /* NULL if the input is read in place. */
    bool stacks;
    convi_copy stack; /* Its addresses are relative to its source and its buffer. */
    convi_op *plane;
    bool borrows_plane; /* From an earlier class. */
    /* What tells the plane passes of one class along y apart. */
    convi_layout plane_in;
    ptrdiff_t tap_stride;
} convi_volume_steps;

typedef struct convi_volume_op {
    convi_op op;
    const conv_context *ctx;
    /* For the steps. It has several threads only if the tiles are too few to share among them. */
    conv_context tile_ctx;
    convi_layout in, out, residual;
    convi_volume_tiling tiling;
    ptrdiff_t tiles;
    /* A worker's share of the workspace holds the slab, the stack, and then the passes' own. */
    ptrdiff_t slab_bytes, stack_bytes, worker_bytes;
    int workers;
    ptrdiff_t classes;
    convi_volume_steps *steps; /* [classes along y][classes along z] */
} convi_volume_op;

conv_status convi_volume_run(const convi_op *op, const convi_operands *operands);

/* A volume's problem, as the two passes see it. */
typedef struct convi_volume_passes {
    const convi_problem *whole;
    bool is_separable; /* The depth pass applies the window along z. */
    /* These have their weights and settings, and lack the geometry of a tile. */
    convi_problem depth, plane;
} convi_volume_passes;

/* Whether a volume's plane pass is a sum of 2-D layers, one for each tap along z. */
bool convi_volume_sums_taps(const convi_problem *whole);

/* Prepares that sum. `plane` has the whole filters, and the input of the first tap. */
conv_status convi_tap_sum_create(const conv_context *ctx, const convi_problem *plane,
                                 ptrdiff_t taps, ptrdiff_t tap_bytes, const char *algorithm,
                                 convi_op **op);

/* Prepares the steps for one class of tiles, and enlarges the operation's buffers for them. */
conv_status convi_volume_prepare_steps(convi_volume_op *self, const convi_volume_passes *passes,
                                       const char *algorithm, ptrdiff_t class_index);

#endif
