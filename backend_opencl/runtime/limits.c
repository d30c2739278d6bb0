/* Reads a device's limits, and refuses a device that is below conv's minimum. */
#include "backend_opencl/runtime/platforms.h"
#include "backend_opencl/runtime/program.h"
#include "base/error.h"

#include <string.h>

enum { MIN_LOCAL_BYTES = 16 << 10 };

/* The embedded profile may lack these. Denormal numbers and a fused multiply-add are not needed. */
static conv_status check_profile(cl_device_id device)
{
    size_t parameter_bytes = 0;
    cl_device_fp_config floats = 0;
    conv_status status = CONV_OK;
    CONVI_CL_READ_DEVICE(status, device, CL_DEVICE_MAX_PARAMETER_SIZE, parameter_bytes);
    CONVI_CL_READ_DEVICE(status, device, CL_DEVICE_SINGLE_FP_CONFIG, floats);
    if (status != CONV_OK)
        return status;
    if (parameter_bytes < CONVI_CL_PARAMETER_BYTES)
        return convi_fail(CONV_ERR_UNAVAILABLE,
                          "the OpenCL device's kernels take %zu bytes of parameters; conv needs %d",
                          parameter_bytes, CONVI_CL_PARAMETER_BYTES);
    if (!(floats & CL_FP_INF_NAN) || !(floats & CL_FP_ROUND_TO_NEAREST))
        return convi_fail(CONV_ERR_UNAVAILABLE, "the OpenCL device's floats have no %s",
                          floats & CL_FP_INF_NAN ? "rounding to nearest" : "infinity or NaN");
    return CONV_OK;
}

conv_status convi_cl_read_limits(cl_device_id device, convi_cl_limits *limits)
{
    char language[256] = "";
    size_t sides[16] = {0};
    cl_uint long_width = 0;
    cl_bool compiles = CL_FALSE;
    *limits = (convi_cl_limits){0};
    conv_status status = CONV_OK;
    CONVI_CL_READ_DEVICE(status, device, CL_DEVICE_OPENCL_C_VERSION, language);
    CONVI_CL_READ_DEVICE(status, device, CL_DEVICE_COMPILER_AVAILABLE, compiles);
    CONVI_CL_READ_DEVICE(status, device, CL_DEVICE_PREFERRED_VECTOR_WIDTH_LONG, long_width);
    CONVI_CL_READ_DEVICE(status, device, CL_DEVICE_MAX_WORK_GROUP_SIZE, limits->group);
    CONVI_CL_READ_DEVICE(status, device, CL_DEVICE_MAX_WORK_ITEM_SIZES, sides);
    CONVI_CL_READ_DEVICE(status, device, CL_DEVICE_LOCAL_MEM_SIZE, limits->local_bytes);
    CONVI_CL_READ_DEVICE(status, device, CL_DEVICE_MAX_MEM_ALLOC_SIZE, limits->largest_buffer);
    CONVI_CL_READ_DEVICE(status, device, CL_DEVICE_GLOBAL_MEM_SIZE, limits->memory_bytes);
    CONVI_CL_READ_DEVICE(status, device, CL_DEVICE_MAX_COMPUTE_UNITS, limits->units);
    CONVI_CL_READ_DEVICE(status, device, CL_DEVICE_DOUBLE_FP_CONFIG, limits->doubles);
    if (status != CONV_OK)
        return status;
    if (!compiles || long_width == 0)
        return convi_fail(CONV_ERR_UNAVAILABLE, "the OpenCL device has no %s",
                          compiles ? "64-bit integers" : "compiler");
    if (strcmp(language, "OpenCL C 1.2") < 0)
        return convi_fail(CONV_ERR_UNAVAILABLE, "the device has %s; conv needs OpenCL C 1.2",
                          language);
    limits->group = sides[0] < limits->group ? sides[0] : limits->group;
    if (limits->group < CONVI_CL_MIN_GROUP || limits->local_bytes < MIN_LOCAL_BYTES)
        return convi_fail(CONV_ERR_UNAVAILABLE,
                          "the OpenCL device has work-groups of %zu and %zu bytes of local memory; "
                          "conv needs %d and %d",
                          limits->group, (size_t)limits->local_bytes, CONVI_CL_MIN_GROUP,
                          MIN_LOCAL_BYTES);
    return check_profile(device);
}
