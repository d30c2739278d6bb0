/* Builds and caches OpenCL programs, and sets the arguments of their kernels. */
#include "backend_opencl/runtime/runtime.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

bool convi_cl_specialises(const conv_context *ctx, double work)
{
    return work >= convi_cl(ctx)->specialised_work;
}

/* Warnings are disabled, since some drivers print them. */
static void format_options(const convi_cl_build *build, char *text)
{
    const char *const end = text + CONVI_CL_OPTION_BYTES;
    text += snprintf(text, end - text, "-cl-std=CL1.2 -w -DGROUP=%d", build->group);
    if (build->is_f64)
        text += snprintf(text, end - text, " -DREAL_IS_DOUBLE");
    for (int i = 0; i < CONVI_COUNT(build->sizes) && build->sizes[i].name; i++)
        text += snprintf(text, end - text, " -D%s=%d", build->sizes[i].name, build->sizes[i].value);
    const int *fields = build->constants;
    for (size_t i = 0; fields && i < build->constants_bytes / sizeof *fields; i++) {
        text += snprintf(text, end - text, "%s%d", i ? "," : " -DSPECIALISED=", fields[i]);
        assert(text < end);
    }
}

static conv_status add_log(const conv_context *ctx, cl_program program, conv_status status)
{
    cl_device_id device = convi_cl(ctx)->device;
    char reason[128];
    size_t bytes = 0;
    snprintf(reason, sizeof reason, "%s", conv_last_error());
    (void)convi_cl_api.clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, 0, NULL,
                                             &bytes);
    char *log = convi_allocate_zeroed(ctx, bytes + 1, 1);
    if (log)
        (void)convi_cl_api.clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, bytes, log,
                                                 NULL);
    convi_set_message("%s: %s", reason, log && *log ? log : "there is no log");
    convi_free(ctx, log);
    return status;
}

static conv_status compile(const conv_context *ctx, struct convi_cl_program *made)
{
    const convi_cl_state *state = convi_cl(ctx);
    cl_uint texts = 0;
    while (made->source[texts])
        texts++;
    conv_status status;
    CONVI_CL_MAKE(status, made->program, clCreateProgramWithSource, state->context, texts,
                  (const char **)(uintptr_t)made->source, NULL);
    if (status != CONV_OK)
        return status;
    status = CONVI_CL(clBuildProgram, made->program, 1, &state->device, made->options, NULL, NULL);
    if (status != CONV_OK) {
        status = add_log(ctx, made->program, status);
        CONVI_CL_QUIETLY(clReleaseProgram, made->program);
    }
    return status;
}

static conv_status find_program(const conv_context *ctx, const convi_cl_build *build,
                                cl_program *program)
{
    convi_cl_cache *cache = &convi_cl(ctx)->programs;
    struct convi_cl_program wanted = {.source = build->source};
    format_options(build, wanted.options);
    for (int i = 0; i < CONVI_CL_PROGRAMS; i++) {
        *program = cache->entry[i].program;
        if (cache->entry[i].source == wanted.source &&
            strcmp(cache->entry[i].options, wanted.options) == 0)
            return CONV_OK;
    }
    const conv_status status = compile(ctx, &wanted);
    if (status != CONV_OK)
        return status;
    CONVI_CL_QUIETLY(clReleaseProgram, cache->entry[cache->next].program);
    cache->entry[cache->next] = wanted;
    cache->next = (cache->next + 1) % CONVI_CL_PROGRAMS;
    *program = wanted.program;
    return CONV_OK;
}

void convi_cl_cache_release(convi_cl_cache *cache)
{
    for (int i = 0; i < CONVI_CL_PROGRAMS; i++)
        CONVI_CL_QUIETLY(clReleaseProgram, cache->entry[i].program);
    convi_mutex_destroy(&cache->mutex);
}

static conv_status fail_without_f64(cl_device_id device)
{
    char name[256] = "";
    conv_status status = CONV_OK;
    CONVI_CL_READ_DEVICE(status, device, CL_DEVICE_NAME, name);
    return status != CONV_OK
               ? status
               : convi_fail(
                     CONV_ERR_UNSUPPORTED,
                     "the OpenCL device '%s' cannot compute in f64, since it lacks cl_khr_fp64",
                     name);
}

static conv_status create(const conv_context *ctx, const convi_cl_build *build, const char *name,
                          convi_cl_kernel *kernel)
{
    if (!convi_cl_is_alive())
        return convi_cl_fail_forked();
    convi_cl_state *state = convi_cl(ctx);
    if (build->is_f64 && !state->has_f64)
        return fail_without_f64(state->device);
    cl_program program = NULL;
    cl_kernel made = NULL;
    size_t max_group = 0;
    convi_mutex_lock(&state->programs.mutex);
    conv_status status = find_program(ctx, build, &program);
    if (status == CONV_OK)
        CONVI_CL_MAKE(status, made, clCreateKernel, program, name);
    convi_mutex_unlock(&state->programs.mutex);

    if (status == CONV_OK)
        status = CONVI_CL(clGetKernelWorkGroupInfo, made, state->device, CL_KERNEL_WORK_GROUP_SIZE,
                          sizeof max_group, &max_group, NULL);
    if (status == CONV_OK && max_group < (size_t)build->group)
        status = convi_fail(CONV_ERR_UNSUPPORTED,
                            "the OpenCL device runs the kernel %s in groups of %zu, not of %d",
                            name, max_group, build->group);
    if (status != CONV_OK) {
        CONVI_CL_QUIETLY(clReleaseKernel, made);
        convi_cl_build smaller = *build;
        smaller.group /= 2;
        const bool retries = status == CONV_ERR_UNSUPPORTED && build->is_elastic &&
                             build->group > CONVI_CL_MIN_GROUP;
        return retries ? create(ctx, &smaller, name, kernel) : status;
    }
    *kernel = (convi_cl_kernel){.kernel = made, .group = build->group};
    convi_mutex_init(&kernel->mutex);
    return CONV_OK;
}

conv_status convi_cl_kernel_once(const conv_context *ctx, const char *const *source,
                                 const char *name, convi_cl_kernel *kernel)
{
    convi_cl_state *state = convi_cl(ctx);
    const convi_cl_build build = {source, state->group, .is_elastic = true};
    convi_mutex_lock(&state->mutex);
    const conv_status status = kernel->kernel ? CONV_OK : create(ctx, &build, name, kernel);
    convi_mutex_unlock(&state->mutex);
    return status;
}

void convi_cl_kernel_release(convi_cl_kernel *kernel)
{
    if (kernel->kernel)
        convi_mutex_destroy(&kernel->mutex);
    CONVI_CL_QUIETLY(clReleaseKernel, kernel->kernel);
}

static void release_owned(const conv_context *ctx, void *kernel)
{
    (void)ctx;
    convi_cl_kernel_release(kernel);
}

const convi_cl_kernel *convi_cl_own_kernel(convi_resources *owner, const convi_cl_build *build,
                                           const char *name)
{
    convi_cl_kernel *kernel = convi_own(owner, sizeof *kernel, release_owned);
    if (kernel)
        owner->status = create(owner->ctx, build, name, kernel);
    return owner->status == CONV_OK ? kernel : NULL;
}

static conv_status set_arguments(cl_kernel kernel, const convi_cl_launch *launch)
{
    /* Checked here, so that oversized arguments fail on every device, not just on small ones. */
    const size_t bytes =
        launch->args_bytes + (2 * (size_t)launch->buffer_count + 1) * sizeof(cl_long);
    if (bytes > CONVI_CL_PARAMETER_BYTES)
        return convi_fail(CONV_ERR_DEVICE, "a kernel has %zu bytes of parameters; the limit is %d",
                          bytes, CONVI_CL_PARAMETER_BYTES);
    cl_uint next = 0;
    conv_status status = CONVI_CL(clSetKernelArg, kernel, next++, launch->args_bytes, launch->args);
    for (int i = 0; i < launch->buffer_count && status == CONV_OK; i++) {
        const cl_long offset = launch->buffer[i].offset;
        status = CONVI_CL(clSetKernelArg, kernel, next++, sizeof(cl_mem), &launch->buffer[i].base);
        if (status == CONV_OK)
            status = CONVI_CL(clSetKernelArg, kernel, next++, sizeof offset, &offset);
    }
    if (status == CONV_OK && launch->local_bytes > 0)
        status = CONVI_CL(clSetKernelArg, kernel, next, launch->local_bytes, NULL);
    return status;
}

conv_status convi_cl_run(const conv_context *ctx, const convi_cl_kernel *kernel,
                         const convi_cl_launch *launch, void *queue)
{
    convi_mutex *mutex = (convi_mutex *)(uintptr_t)&kernel->mutex;
    const size_t group = kernel->group, items = launch->groups * group;
    convi_mutex_lock(mutex);
    conv_status status = set_arguments(kernel->kernel, launch);
    if (status == CONV_OK)
        status = CONVI_CL(clEnqueueNDRangeKernel, convi_cl_queue(ctx, queue), kernel->kernel, 1,
                          NULL, &items, &group, 0, NULL, NULL);
    convi_mutex_unlock(mutex);
    return status;
}

ptrdiff_t convi_cl_groups(int group, ptrdiff_t items)
{
    return convi_min(convi_div_up(items, group), (1 << 30) / group);
}
