/* Plans the launches of gpu/resize_kernels.h, for CUDA and OpenCL. */
#ifndef CONVI_GPU_RESIZE_H
#define CONVI_GPU_RESIZE_H

#include "backend/algorithm.h"
#include "gpu/resize_args.h"

typedef struct convi_resize_device {
    int group, units;
    conv_type sum_type; /* What resize_outputs() sums in. */
} convi_resize_device;

/* Types here are conv_types. With two passes, the workspace holds the image between them. */
typedef struct convi_resize_launches {
    convi_resize_pass pass[2];
    int passes;
    conv_type weight_type;
    size_t table_bytes, workspace_bytes;
    double items, instructions; /* For an estimate: the work-items, and the mean of each. */
} convi_resize_launches;

/* Plans one launch of resize_tile(). Returns NULL, or else the reason why it cannot. */
const char *convi_resize_plan_tiles(const convi_problem *problem, convi_resize_device device,
                                    convi_resize_launches *launches);

/* Plans resize_outputs(): one axis at a time if that is faster and the workspace allows it. */
void convi_resize_plan_outputs(const convi_problem *problem, convi_resize_device device,
                               convi_resize_launches *launches);

/* Returns the kernels' tables, for convi_free(), or NULL if there is no memory. */
void *convi_resize_pack_tables(const conv_context *ctx, const convi_problem *problem,
                               const convi_resize_launches *launches);

#endif
