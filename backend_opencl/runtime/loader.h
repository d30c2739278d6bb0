/* OpenCL's functions, which are found on first use, and its errors as statuses. */
#ifndef CONVI_CL_RUNTIME_LOADER_H
#define CONVI_CL_RUNTIME_LOADER_H

#include <conv/status.h>

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <stdbool.h>

/* clang-format off */
#define CONVI_CL_FUNCTIONS(X) \
    X(clBuildProgram) X(clCreateBuffer) X(clCreateCommandQueue) X(clCreateContext) \
    X(clCreateKernel) X(clCreateProgramWithSource) X(clEnqueueBarrierWithWaitList) \
    X(clEnqueueCopyBuffer) X(clEnqueueFillBuffer) X(clEnqueueMapBuffer) \
    X(clEnqueueMarkerWithWaitList) X(clEnqueueNDRangeKernel) X(clEnqueueReadBuffer) \
    X(clEnqueueReadBufferRect) X(clEnqueueUnmapMemObject) X(clEnqueueWriteBuffer) \
    X(clEnqueueWriteBufferRect) X(clFinish) X(clFlush) X(clGetCommandQueueInfo) \
    X(clGetContextInfo) X(clGetDeviceIDs) X(clGetDeviceInfo) X(clGetKernelWorkGroupInfo) \
    X(clGetMemObjectInfo) X(clGetPlatformIDs) X(clGetPlatformInfo) X(clGetProgramBuildInfo) \
    X(clReleaseCommandQueue) X(clReleaseContext) X(clReleaseEvent) X(clReleaseKernel) \
    X(clReleaseMemObject) X(clReleaseProgram) X(clRetainContext) X(clSetKernelArg)
/* clang-format on */

typedef struct convi_cl_functions {
#define CONVI_CL_MEMBER(name) __typeof__(name) *(name);
    CONVI_CL_FUNCTIONS(CONVI_CL_MEMBER)
#undef CONVI_CL_MEMBER
} convi_cl_functions;

/* Constant once convi_cl_load() has succeeded. */
extern convi_cl_functions convi_cl_api;

/* Opens the loader. Calls must not overlap. */
conv_status convi_cl_load(void);

/* False in a process that was forked after convi_cl_load(), where a driver would hang. */
bool convi_cl_is_alive(void);
conv_status convi_cl_fail_forked(void);

/* Sets the message from the call and the error's name. */
void convi_cl_report(cl_int error, const char *call);

static inline conv_status convi_cl_check(cl_int error, const char *call)
{
    if (error == CL_SUCCESS)
        return CONV_OK;
    convi_cl_report(error, call);
    return error == CL_OUT_OF_HOST_MEMORY || error == CL_MEM_OBJECT_ALLOCATION_FAILURE
               ? CONV_ERR_MEMORY
               : CONV_ERR_DEVICE;
}

/* The status of a function that returns an error code. */
#define CONVI_CL(name, ...)                                                                        \
    (convi_cl_is_alive() ? convi_cl_check(convi_cl_api.name(__VA_ARGS__), #name)                   \
                         : convi_cl_fail_forked())

/* The same for a function that returns an object, and takes its error code's address last. */
#define CONVI_CL_MAKE(status, object, name, ...)                                                   \
    do {                                                                                           \
        cl_int error_ = CL_SUCCESS;                                                                \
        (object) = convi_cl_is_alive() ? convi_cl_api.name(__VA_ARGS__, &error_) : NULL;           \
        (status) = convi_cl_is_alive() ? convi_cl_check(error_, #name) : convi_cl_fail_forked();   \
    } while (0)

/* Reads a property by a function such as clGetDeviceInfo, unless `status` is already a failure. */
#define CONVI_CL_READ(status, function, object, name, variable)                                    \
    ((status) = (status) != CONV_OK                                                                \
                    ? (status)                                                                     \
                    : CONVI_CL(function, object, name, sizeof(variable), &(variable), NULL))
#define CONVI_CL_READ_DEVICE(status, device, name, variable)                                       \
    CONVI_CL_READ(status, clGetDeviceInfo, device, name, variable)

/* A call without a status, so that clean-up does not overwrite an earlier error message. */
#define CONVI_CL_QUIETLY(name, object)                                                             \
    ((object) && convi_cl_is_alive() ? (void)convi_cl_api.name(object) : (void)0)

#endif
