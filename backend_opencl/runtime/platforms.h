/* The installed platforms, their devices in one numbering, and a device's limits. */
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

typedef struct convi_cl_limits {
    size_t group;
    cl_ulong local_bytes, largest_buffer, memory_bytes;
    cl_uint units;
    cl_device_fp_config doubles; /* 0 without f64. */
} convi_cl_limits;

/* In limits.c. Fails with CONV_ERR_UNAVAILABLE, and the reason, if conv cannot use the device. */
conv_status convi_cl_read_limits(cl_device_id device, convi_cl_limits *limits);

#endif
