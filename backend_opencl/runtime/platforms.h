/* The installed platforms, and their devices in one numbering. */
#ifndef CONVI_CL_RUNTIME_PLATFORMS_H
#define CONVI_CL_RUNTIME_PLATFORMS_H

#include "backend_opencl/runtime/loader.h"

#include <conv/backend.h>

/* These three are callbacks of convi_device. */
conv_status convi_cl_count_devices(int *count);
conv_status convi_cl_describe(int index, conv_device_info *info);
conv_status convi_cl_describe_platform(int index, conv_platform_info *info);

/* Device `index` of a context or, without one, of all. For -1: the first GPU, or else CPU. */
conv_status convi_cl_find_device(cl_context context, int index, cl_device_id *device);

#define CONVI_CL_DEVICE_INFO(device, name, value)                                                  \
    CONVI_CL(clGetDeviceInfo, device, name, sizeof(value), &(value), NULL)

#endif
