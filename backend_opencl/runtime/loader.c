/* Opens the OpenCL loader at run time, names its errors, and detects fork(). */
#include "backend_opencl/runtime/loader.h"

#include "base/arith.h"
#include "base/error.h"
#include "base/platform.h"

#include <stdatomic.h>
#include <string.h>

convi_cl_functions convi_cl_api;

/* The fork count when the driver started, or -1 before. Only a later fork breaks the driver. */
static atomic_int forks_at_start = -1;

#define NAMED(name) [-CL_##name] = "CL_" #name
/* clang-format off */
static const char *const error_names[] = {
    NAMED(DEVICE_NOT_FOUND), NAMED(DEVICE_NOT_AVAILABLE), NAMED(COMPILER_NOT_AVAILABLE),
    NAMED(MEM_OBJECT_ALLOCATION_FAILURE), NAMED(OUT_OF_RESOURCES), NAMED(OUT_OF_HOST_MEMORY),
    NAMED(PROFILING_INFO_NOT_AVAILABLE), NAMED(MEM_COPY_OVERLAP), NAMED(IMAGE_FORMAT_MISMATCH),
    NAMED(IMAGE_FORMAT_NOT_SUPPORTED), NAMED(BUILD_PROGRAM_FAILURE), NAMED(MAP_FAILURE),
    NAMED(MISALIGNED_SUB_BUFFER_OFFSET), NAMED(EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST),
    NAMED(COMPILE_PROGRAM_FAILURE), NAMED(LINKER_NOT_AVAILABLE), NAMED(LINK_PROGRAM_FAILURE),
    NAMED(DEVICE_PARTITION_FAILED), NAMED(KERNEL_ARG_INFO_NOT_AVAILABLE), NAMED(INVALID_VALUE),
    NAMED(INVALID_DEVICE_TYPE), NAMED(INVALID_PLATFORM), NAMED(INVALID_DEVICE),
    NAMED(INVALID_CONTEXT), NAMED(INVALID_QUEUE_PROPERTIES), NAMED(INVALID_COMMAND_QUEUE),
    NAMED(INVALID_HOST_PTR), NAMED(INVALID_MEM_OBJECT), NAMED(INVALID_IMAGE_FORMAT_DESCRIPTOR),
    NAMED(INVALID_IMAGE_SIZE), NAMED(INVALID_SAMPLER), NAMED(INVALID_BINARY),
    NAMED(INVALID_BUILD_OPTIONS), NAMED(INVALID_PROGRAM), NAMED(INVALID_PROGRAM_EXECUTABLE),
    NAMED(INVALID_KERNEL_NAME), NAMED(INVALID_KERNEL_DEFINITION), NAMED(INVALID_KERNEL),
    NAMED(INVALID_ARG_INDEX), NAMED(INVALID_ARG_VALUE), NAMED(INVALID_ARG_SIZE),
    NAMED(INVALID_KERNEL_ARGS), NAMED(INVALID_WORK_DIMENSION), NAMED(INVALID_WORK_GROUP_SIZE),
    NAMED(INVALID_WORK_ITEM_SIZE), NAMED(INVALID_GLOBAL_OFFSET), NAMED(INVALID_EVENT_WAIT_LIST),
    NAMED(INVALID_EVENT), NAMED(INVALID_OPERATION), NAMED(INVALID_GL_OBJECT),
    NAMED(INVALID_BUFFER_SIZE), NAMED(INVALID_MIP_LEVEL), NAMED(INVALID_GLOBAL_WORK_SIZE),
    NAMED(INVALID_PROPERTY), NAMED(INVALID_IMAGE_DESCRIPTOR), NAMED(INVALID_COMPILER_OPTIONS),
    NAMED(INVALID_LINKER_OPTIONS), NAMED(INVALID_DEVICE_PARTITION_COUNT),
};
/* clang-format on */

void convi_cl_report(cl_int error, const char *call)
{
    if (error < 0 && error > -CONVI_COUNT(error_names) && error_names[-error])
        convi_set_message("%s failed with %s", call, error_names[-error]);
    else
        convi_set_message("%s failed with the driver's error %d", call, (int)error);
}

bool convi_cl_is_alive(void)
{
    const int forks = atomic_load(&forks_at_start);
    return forks < 0 || forks == convi_system_forks();
}

conv_status convi_cl_fail_forked(void)
{
    return convi_fail(CONV_ERR_UNAVAILABLE,
                      "OpenCL cannot be used in a process that was forked after it started");
}

conv_status convi_cl_load(void)
{
#define ENTRY(name) {#name, &convi_cl_api.name},
    static const struct {
        const char *name;
        void *place;
    } entries[] = {CONVI_CL_FUNCTIONS(ENTRY)};

    const char *name = convi_system_trusted_setting("CONV_OPENCL_LIBRARY"), *reason;
    name = name ? name : "libOpenCL.so.1";
    void *library = convi_system_open_library(name, &reason);
    if (!library)
        return convi_fail(CONV_ERR_UNAVAILABLE, "no OpenCL loader is installed: %s", reason);
    for (int i = 0; i < CONVI_COUNT(entries); i++) {
        void *function = convi_system_find_function(library, entries[i].name);
        if (!function)
            return convi_fail(CONV_ERR_UNAVAILABLE, "%s is no OpenCL 1.2 loader: it lacks %s", name,
                              entries[i].name);
        memcpy(entries[i].place, &function, sizeof function);
    }
    convi_system_watch_forks();
    atomic_store(&forks_at_start, convi_system_forks());
    return CONV_OK;
}
