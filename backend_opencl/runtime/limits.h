/* The limits of an OpenCL device. */
#ifndef CONVI_CL_RUNTIME_LIMITS_H
#define CONVI_CL_RUNTIME_LIMITS_H

#include "backend_opencl/runtime/loader.h"

typedef struct convi_cl_limits {
    size_t group;
    cl_ulong local_bytes, largest_buffer, memory_bytes;
    cl_uint units;
} convi_cl_limits;

/* Fails with CONV_ERR_UNAVAILABLE, and the reason, if conv cannot use the device. */
conv_status convi_cl_read_limits(cl_device_id device, convi_cl_limits *limits);

#endif
