/* Converts a problem to the arguments that all filter, layer and pooling kernels have in common. */
#ifndef CONVI_CL_VIEWS_H
#define CONVI_CL_VIEWS_H

#include "backend/accuracy.h"
#include "backend_opencl/cl/layer.h"
#include "gpu/filter.h"

/* Coordinates and offsets stay below this, so that sums of a few fit in an int. */
enum { CONVI_CL_MAX_INDEX = 1 << 29 };

/* A problem after convi_merge_channels(), which is applied for up to four channels. */
typedef struct convi_cl_flat {
    convi_problem problem;
    int pixel;
} convi_cl_flat;

convi_cl_flat convi_cl_flatten(const convi_problem *problem);

/* Whether ints hold the offsets within a plane, for tiles of so many outputs along each axis. */
bool convi_cl_fits_planes(const convi_problem *problem, ptrdiff_t tile);

/* Returns NULL if the offsets within whole tensors fit and the border is constant, else why not. */
const char *convi_cl_check_layer(const convi_problem *problem);

traits convi_cl_traits(const convi_problem *problem, int pixel);
layer_traits convi_cl_layer_traits(const convi_problem *problem);
views convi_cl_views(const convi_problem *problem);

/* Partitions an axis into tap groups of at most `max_taps`. */
axis_partition convi_cl_partition(const convi_axis *axis, ptrdiff_t max_taps);

/* Counts the multiply-adds of direct convolution, or the samples that a pooling reads. */
double convi_cl_work(const convi_problem *problem);

/* The slowdown of uncoalesced access along an image's row, relative to a packed row. */
double convi_cl_scatter(const convi_layout *layout);

#endif
