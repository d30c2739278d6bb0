/* The layout of memory that the library allocates for images. */
#ifndef CONVI_RUNTIME_PACKED_H
#define CONVI_RUNTIME_PACKED_H

#include "base/layout.h"

/*
 * Gives `layout` new strides: planar or interleaved, whichever its own are nearer to, with no gaps
 * but those that make the row stride a multiple of `alignment` bytes, a power of two.
 * Fails only if no memory could be that large.
 */
conv_status convi_layout_pack(convi_layout *layout, ptrdiff_t alignment, size_t *bytes);

/* Whether convi_layout_pack() interleaves the channels. */
bool convi_packs_interleaved(const convi_layout *layout);

/* The packed bytes of one row of all channels; a double, so it cannot overflow. */
double convi_packed_row_bytes(const convi_layout *layout, ptrdiff_t alignment);

#endif
