/* Enumerates platforms and devices, once for each process, and picks the default device. */
#include "backend_opencl/runtime/platforms.h"

#include "base/error.h"
#include "base/platform.h"

#include <CL/cl_ext.h>

#include <stdio.h>
#include <stdlib.h>

enum { MAX_PLATFORMS = 16, MAX_DEVICES = 64, TEXTS = 5, TEXT_BYTES = 1024 };

/* Drivers do not come or go, and some cannot be started by two threads at once. */
static struct {
    conv_status status;
    char reason[512];
    cl_uint platform_count, device_count;
    cl_platform_id platform[MAX_PLATFORMS];
    char *text[MAX_PLATFORMS][TEXTS];
    cl_device_id device[MAX_DEVICES];
    int device_platform[MAX_DEVICES];
} found;

static conv_status read_texts(cl_uint index)
{
    static const cl_platform_info names[TEXTS] = {CL_PLATFORM_NAME, CL_PLATFORM_VENDOR,
                                                  CL_PLATFORM_VERSION, CL_PLATFORM_PROFILE,
                                                  CL_PLATFORM_EXTENSIONS};
    conv_status status = CONV_OK;
    for (int i = 0; i < TEXTS && status == CONV_OK; i++) {
        size_t bytes = 0;
        status = CONVI_CL(clGetPlatformInfo, found.platform[index], names[i], 0, NULL, &bytes);
        free(found.text[index][i]); /* Left over from a broken platform. */
        char *text = found.text[index][i] = calloc(bytes + 1, 1);
        if (status == CONV_OK)
            status = text ? CONVI_CL(clGetPlatformInfo, found.platform[index], names[i], bytes,
                                     text, NULL)
                          : convi_fail(CONV_ERR_MEMORY, "no memory for a platform's name");
    }
    return status;
}

/* A broken platform does not hide the devices of the others. */
static conv_status list_devices(void)
{
    conv_status status = convi_fail(CONV_ERR_UNAVAILABLE, "no OpenCL platform has a device");
    for (cl_uint i = 0; i < found.platform_count && found.device_count < MAX_DEVICES; i++) {
        cl_uint count = 0;
        const cl_int error = convi_cl_api.clGetDeviceIDs(found.platform[i], CL_DEVICE_TYPE_ALL,
                                                         MAX_DEVICES - found.device_count,
                                                         found.device + found.device_count, &count);
        if (error != CL_SUCCESS && error != CL_DEVICE_NOT_FOUND)
            status = convi_cl_check(error, "clGetDeviceIDs");
        while (error == CL_SUCCESS && count-- > 0 && found.device_count < MAX_DEVICES)
            found.device_platform[found.device_count++] = (int)i;
    }
    return found.device_count > 0 ? CONV_OK : status;
}

static conv_status list_platforms(void)
{
    cl_uint count = 0;
    const cl_int error = convi_cl_api.clGetPlatformIDs(MAX_PLATFORMS, found.platform, &count);
    if (error == CL_PLATFORM_NOT_FOUND_KHR || (error == CL_SUCCESS && count == 0))
        return convi_fail(CONV_ERR_UNAVAILABLE,
                          "the OpenCL loader finds no platform: install the GPU's OpenCL driver");
    conv_status status = convi_cl_check(error, "clGetPlatformIDs");
    for (cl_uint i = 0; error == CL_SUCCESS && i < count && i < MAX_PLATFORMS; i++) {
        found.platform[found.platform_count] = found.platform[i];
        status = read_texts(found.platform_count);
        found.platform_count += status == CONV_OK;
    }
    return found.platform_count > 0 ? CONV_OK : status;
}

static void discover(void)
{
    found.status = convi_cl_load();
    if (found.status == CONV_OK)
        found.status = list_platforms();
    if (found.status == CONV_OK)
        found.status = list_devices();
    snprintf(found.reason, sizeof found.reason, "%s", conv_last_error());
}

static conv_status start(void)
{
    static convi_once once;
    if (!convi_cl_is_alive())
        return convi_cl_fail_forked();
    convi_system_once(&once, discover);
    return found.status == CONV_OK ? CONV_OK : convi_fail(CONV_ERR_UNAVAILABLE, "%s", found.reason);
}

conv_status convi_cl_count_devices(int *count)
{
    const conv_status status = start();
    *count = status == CONV_OK ? (int)found.device_count : 0;
    return status;
}

conv_status convi_cl_describe_platform(int index, conv_platform_info *info)
{
    const conv_status status = start();
    if (status != CONV_OK && (!convi_cl_is_alive() || found.platform_count == 0))
        return status;
    if (index < 0 || index >= (int)found.platform_count)
        return convi_fail(CONV_ERR_UNAVAILABLE, "there is no OpenCL platform %d: the last is %u",
                          index, found.platform_count - 1);
    char *const *text = found.text[index];
    *info = (conv_platform_info){sizeof *info, text[0], text[1], text[2], text[3], text[4]};
    return CONV_OK;
}

conv_status convi_cl_describe(int index, conv_device_info *info)
{
    cl_device_id device = found.device[index];
    char name[TEXT_BYTES] = "", version[TEXT_BYTES] = "";
    cl_device_type type = 0;
    cl_ulong bytes = 0;
    cl_uint units = 0;
    conv_status status = CONV_OK;
    CONVI_CL_READ_DEVICE(status, device, CL_DEVICE_NAME, name);
    CONVI_CL_READ_DEVICE(status, device, CL_DEVICE_OPENCL_C_VERSION, version);
    CONVI_CL_READ_DEVICE(status, device, CL_DEVICE_TYPE, type);
    CONVI_CL_READ_DEVICE(status, device, CL_DEVICE_GLOBAL_MEM_SIZE, bytes);
    CONVI_CL_READ_DEVICE(status, device, CL_DEVICE_MAX_COMPUTE_UNITS, units);

    char language[8] = "";
    sscanf(version, "OpenCL C %7[0-9.]", language);
    info->is_gpu = (type & CL_DEVICE_TYPE_GPU) != 0;
    info->platform_index = found.device_platform[index];
    snprintf(info->name, sizeof info->name, "%.*s", (int)sizeof info->name - 1, name);
    snprintf(info->platform, sizeof info->platform, "%s", found.text[info->platform_index][0]);
    snprintf(info->features, sizeof info->features, "%s opencl_c_%s",
             info->is_gpu                ? "gpu"
             : type & CL_DEVICE_TYPE_CPU ? "cpu"
                                         : "accelerator",
             language);
    info->memory_bytes = (int64_t)bytes;
    info->compute_units = units;
    return status;
}

/* A GPU that cannot be used still comes before a CPU device, so that its reason is given. */
static conv_status pick_default(const cl_device_id *devices, int count, cl_device_id *device)
{
    conv_status status = CONV_OK;
    for (int i = 0, best = -1; i < count && status == CONV_OK; i++) {
        cl_device_type type = 0;
        CONVI_CL_READ_DEVICE(status, devices[i], CL_DEVICE_TYPE, type);
        convi_cl_limits limits;
        if (status == CONV_OK)
            status = convi_cl_read_limits(devices[i], &limits);
        const int priority = (type & CL_DEVICE_TYPE_GPU   ? 4
                              : type & CL_DEVICE_TYPE_CPU ? 2
                                                          : 0) +
                             (status == CONV_OK);
        status = status == CONV_ERR_UNAVAILABLE ? CONV_OK : status;
        if (priority > best) {
            best = priority;
            *device = devices[i];
        }
    }
    return status;
}

conv_status convi_cl_find_device(cl_context context, int index, cl_device_id *device)
{
    cl_device_id own[MAX_DEVICES];
    size_t bytes = 0;
    conv_status status = start();
    if (status == CONV_OK && context)
        status = CONVI_CL(clGetContextInfo, context, CL_CONTEXT_DEVICES, sizeof own, own, &bytes);
    if (status != CONV_OK)
        return status;
    const cl_device_id *devices = context ? own : found.device;
    const int count = context ? (int)(bytes / sizeof *own) : (int)found.device_count;
    if (index >= count)
        return convi_fail(CONV_ERR_UNAVAILABLE, "the cl_context has no device %d: the last is %d",
                          index, count - 1);
    if (index < 0)
        return pick_default(devices, count, device);
    *device = devices[index];
    return CONV_OK;
}
