/* The functions that are not defined here are found in the real loader, which this links. */
#include "driver.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SMALL_GROUP = 128, SMALL_LOCAL_BYTES = 16 << 10 };

driver_state test_driver;

static void (*find_real(const char *name))(void)
{
    void *address = dlsym(dlopen("libOpenCL.so.1", RTLD_LAZY), name);
    void (*function)(void);
    memcpy(&function, &address, sizeof function);
    return function;
}

#define REAL(name) ((__typeof__(name) *)find_real(#name))

static bool is_mode(const char *mode)
{
    const char *text = getenv("CONV_TEST_DRIVER");
    return text && strcmp(text, mode) == 0;
}

static bool refuses(void)
{
    return test_driver.refuses && test_driver.refuses();
}

/* The parameters of these have no names worth giving. */
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,bugprone-macro-parentheses) */

#define FAILING(name, parameters, arguments)                                                       \
    cl_int name parameters                                                                         \
    {                                                                                              \
        return refuses() ? CL_OUT_OF_HOST_MEMORY : REAL(name) arguments;                           \
    }

#define MAKING(type, name, parameters, arguments)                                                  \
    type name parameters                                                                           \
    {                                                                                              \
        *error = CL_OUT_OF_HOST_MEMORY;                                                            \
        type made = refuses() ? NULL : REAL(name) arguments;                                       \
        test_driver.objects += made != NULL;                                                       \
        return made;                                                                               \
    }

#define COUNTING(name, type, change)                                                               \
    cl_int name(type object)                                                                       \
    {                                                                                              \
        test_driver.objects += (change);                                                           \
        return REAL(name)(object);                                                                 \
    }

/* clang-format off */
#define WAITS cl_uint n, const cl_event *list, cl_event *event

MAKING(cl_context, clCreateContext, (const cl_context_properties *a, cl_uint b,
       const cl_device_id *c, void (*d)(const char *, const void *, size_t, void *), void *e,
       cl_int *error), (a, b, c, d, e, error))
MAKING(cl_command_queue, clCreateCommandQueue, (cl_context a, cl_device_id b,
       cl_command_queue_properties c, cl_int *error), (a, b, c, error))
MAKING(cl_mem, clCreateBuffer, (cl_context a, cl_mem_flags b, size_t c, void *d, cl_int *error),
       (a, b, c, d, error))
MAKING(cl_kernel, clCreateKernel, (cl_program a, const char *b, cl_int *error), (a, b, error))
MAKING(cl_program, clCreateProgramWithSource, (cl_context a, cl_uint b, const char **c,
       const size_t *d, cl_int *error), (a, test_driver.corrupts_sources ? 1 : b,
       test_driver.corrupts_sources ? &(const char *){"no_such_type x;"} : c, d, error))
MAKING(void *, clEnqueueMapBuffer, (cl_command_queue a, cl_mem b, cl_bool c, cl_map_flags d,
       size_t e, size_t f, WAITS, cl_int *error), (a, b, c, d, e, f, n, list, event, error))

COUNTING(clRetainContext, cl_context, 1)
COUNTING(clReleaseContext, cl_context, -1)
COUNTING(clReleaseCommandQueue, cl_command_queue, -1)
COUNTING(clReleaseMemObject, cl_mem, -1)
COUNTING(clReleaseKernel, cl_kernel, -1)
COUNTING(clReleaseProgram, cl_program, -1)
COUNTING(clReleaseEvent, cl_event, -1)

FAILING(clFlush, (cl_command_queue a), (a))
FAILING(clSetKernelArg, (cl_kernel a, cl_uint b, size_t c, const void *d), (a, b, c, d))
FAILING(clGetMemObjectInfo, (cl_mem a, cl_mem_info b, size_t c, void *d, size_t *e),
        (a, b, c, d, e))
FAILING(clEnqueueReadBuffer, (cl_command_queue a, cl_mem b, cl_bool c, size_t d, size_t e, void *f,
        WAITS), (a, b, c, d, e, f, n, list, event))
FAILING(clEnqueueWriteBuffer, (cl_command_queue a, cl_mem b, cl_bool c, size_t d, size_t e,
        const void *f, WAITS), (a, b, c, d, e, f, n, list, event))
FAILING(clEnqueueFillBuffer, (cl_command_queue a, cl_mem b, const void *c, size_t d, size_t e,
        size_t f, WAITS), (a, b, c, d, e, f, n, list, event))
/* clang-format on */

cl_int clEnqueueUnmapMemObject(cl_command_queue queue, cl_mem buffer, void *memory, WAITS)
{
    test_driver.objects--;
    return REAL(clEnqueueUnmapMemObject)(queue, buffer, memory, n, list, event);
}

cl_int clEnqueueMarkerWithWaitList(cl_command_queue queue, WAITS)
{
    test_driver.objects++;
    return REAL(clEnqueueMarkerWithWaitList)(queue, n, list, event);
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices,
                      const char *options, void (*notify)(cl_program, void *), void *user)
{
    test_driver.builds++;
    return refuses() ? CL_OUT_OF_HOST_MEMORY
                     : REAL(clBuildProgram)(program, count, devices, options, notify, user);
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint room,
                      cl_device_id *devices, cl_uint *count)
{
    return is_mode("empty") ? CL_DEVICE_NOT_FOUND
                            : REAL(clGetDeviceIDs)(platform, type, room, devices, count);
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t room, void *value,
                       size_t *bytes)
{
    const cl_int error =
        refuses() ? CL_OUT_OF_HOST_MEMORY : REAL(clGetDeviceInfo)(device, name, room, value, bytes);
    if (test_driver.is_old && name == CL_DEVICE_OPENCL_C_VERSION)
        snprintf(value, room, "OpenCL C 1.1 ");
    if (test_driver.has_few_parameters && name == CL_DEVICE_MAX_PARAMETER_SIZE)
        *(size_t *)value = 256;
    if (test_driver.fp_lacking && name == CL_DEVICE_SINGLE_FP_CONFIG)
        *(cl_device_fp_config *)value &= ~(cl_device_fp_config)test_driver.fp_lacking;
    if (error != CL_SUCCESS || !value || !is_mode("small"))
        return error;
    if (name == CL_DEVICE_MAX_WORK_GROUP_SIZE)
        *(size_t *)value = SMALL_GROUP;
    if (name == CL_DEVICE_LOCAL_MEM_SIZE)
        *(cl_ulong *)value = SMALL_LOCAL_BYTES;
    if (name == CL_DEVICE_DOUBLE_FP_CONFIG)
        *(cl_device_fp_config *)value = 0;
    return error;
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device,
                                cl_kernel_work_group_info name, size_t room, void *value,
                                size_t *bytes)
{
    const cl_int error =
        refuses() ? CL_OUT_OF_HOST_MEMORY
                  : REAL(clGetKernelWorkGroupInfo)(kernel, device, name, room, value, bytes);
    if (test_driver.limits_kernels && name == CL_KERNEL_WORK_GROUP_SIZE)
        *(size_t *)value = SMALL_GROUP / 2;
    return error;
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                              const size_t *origin, const size_t *items, const size_t *group, WAITS)
{
    cl_ulong local_bytes = 0;
    if (refuses())
        return CL_OUT_OF_HOST_MEMORY;
    if (is_mode("small") &&
        (REAL(clGetKernelWorkGroupInfo)(kernel, NULL, CL_KERNEL_LOCAL_MEM_SIZE, sizeof local_bytes,
                                        &local_bytes, NULL) != CL_SUCCESS ||
         *group > SMALL_GROUP || local_bytes > SMALL_LOCAL_BYTES))
        return CL_OUT_OF_RESOURCES;
    return REAL(clEnqueueNDRangeKernel)(queue, kernel, rank, origin, items, group, n, list, event);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name,bugprone-macro-parentheses) */
