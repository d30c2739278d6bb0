/* Runs an algorithm's kernels as a convi_op, and estimates their time. */
#include "backend_opencl/runtime/op.h"

#include "runtime/address.h"

#include <string.h>

typedef struct kernel_op {
    convi_op op;
    convi_resources resources;
    const convi_cl_kernel *kernel, *second_kernel;
    convi_cl_launch launch;
    ptrdiff_t second_groups;
    int more_inputs;
    void *weights;
    cl_long args[];
} kernel_op;

static conv_status run(const convi_op *op, const convi_operands *operands)
{
    const kernel_op *self = (const kernel_op *)op;
    const conv_context *ctx = self->resources.ctx;
    convi_cl_launch launch = self->launch;
    launch.buffer[0] = operands->in;
    launch.buffer[1] = operands->out;
    launch.buffer[2] = operands->residual;
    launch.buffer[3].base = self->weights;
    if (op->workspace_bytes > 0)
        launch.buffer[4] = convi_address_align(ctx, operands->workspace, CONVI_ALIGNMENT);
    for (int i = 0; i < self->more_inputs; i++)
        launch.buffer[launch.buffer_count++] = operands->more_in[i];
    const conv_status status = convi_cl_run(ctx, self->kernel, &launch, operands->queue);
    if (status != CONV_OK || !self->second_kernel)
        return status;
    launch.groups = self->second_groups;
    return convi_cl_run(ctx, self->second_kernel, &launch, operands->queue);
}

static void destroy(convi_op *op)
{
    convi_resources_release(((kernel_op *)op)->resources);
}

conv_status convi_cl_op_create(const conv_context *ctx, const convi_cl_op_desc *desc, void *weights,
                               size_t weight_bytes, convi_op **op)
{
    convi_resources owner = {ctx, weight_bytes > 0 && !weights ? CONV_ERR_MEMORY : CONV_OK};
    void *uploaded = convi_own_upload(&owner, weights, weight_bytes);
    convi_free(ctx, weights);
    const convi_cl_kernel *kernel = convi_cl_own_kernel(&owner, &desc->build, desc->kernel);
    const convi_cl_kernel *second_kernel =
        desc->second_groups > 0 ? convi_cl_own_kernel(&owner, &desc->build, desc->second_kernel)
                                : NULL;
    kernel_op *self = convi_own_host(&owner, sizeof *self + desc->args_bytes, 1);
    if (convi_resources_finish(&owner) != CONV_OK || !self)
        return owner.status;
    *self = (kernel_op){{run, destroy, desc->workspace_bytes},
                        owner,
                        kernel,
                        second_kernel,
                        .second_groups = desc->second_groups,
                        .more_inputs = desc->more_inputs,
                        .weights = uploaded};
    self->launch = (convi_cl_launch){
        memcpy(self->args, desc->args, desc->args_bytes), desc->args_bytes, desc->groups,
        desc->second_kernel || desc->takes_workspace ? 5 : 4, .local_bytes = desc->local_bytes};
    *op = &self->op;
    return CONV_OK;
}

/* Rates of an H100's compute unit. Only their ratios matter, which smaller GPUs roughly share. */
static const double LAUNCH = 4e-6, INSTRUCTIONS_PER_SECOND = 1.7e11, BYTES_PER_SECOND = 2.1e10;
static const double FULL_ITEMS = 512;

double convi_cl_seconds(const conv_context *ctx, double items, double instructions, double bytes)
{
    const double units = convi_cl(ctx)->units;
    const double computing =
        fmax(items / units, FULL_ITEMS) * instructions / INSTRUCTIONS_PER_SECOND;
    const double moving = bytes / units / BYTES_PER_SECOND;
    return LAUNCH + fmax(computing, moving) + fmin(computing, moving) / 4;
}
