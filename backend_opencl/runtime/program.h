/* Compiling the embedded sources, once for each context, and launching their kernels. */
#ifndef CONVI_CL_RUNTIME_PROGRAM_H
#define CONVI_CL_RUNTIME_PROGRAM_H

#include "backend_opencl/runtime/loader.h"
#include "base/platform.h"
#include "gpu/resources.h"

/* The texts of cl/NAME.cl. Each list ends with NULL. */
extern const char *const convi_cl_source_copy[];
extern const char *const convi_cl_source_direct[];
extern const char *const convi_cl_source_fft[];
extern const char *const convi_cl_source_gemm[];
extern const char *const convi_cl_source_general[];
extern const char *const convi_cl_source_missing[];
extern const char *const convi_cl_source_net[];
extern const char *const convi_cl_source_rank[];
extern const char *const convi_cl_source_repair[];
extern const char *const convi_cl_source_resize[];
extern const char *const convi_cl_source_score[];
extern const char *const convi_cl_source_search[];
extern const char *const convi_cl_source_separable[];
extern const char *const convi_cl_source_strips[];

enum {
    CONVI_CL_MIN_GROUP = 64,
    CONVI_CL_PARAMETER_BYTES = 1024, /* The kernel arguments that any full-profile device takes. */
    CONVI_CL_OPTION_BYTES = 512,
    CONVI_CL_PROGRAMS = 128,
    CONVI_CL_BUFFERS = 10
};

typedef struct convi_cl_build {
    const char *const *source;
    int group; /* The macro GROUP: the work-items in a group. */
    struct {
        const char *name;
        int value;
    } sizes[4]; /* More macros. */
    /* If set, a struct of ints that is compiled in as constants. See cl/common.cl. */
    const void *constants;
    size_t constants_bytes;
    bool is_elastic; /* Too large a kernel gets a smaller group, not CONV_ERR_UNSUPPORTED. */
    bool is_f64; /* Defines REAL_IS_DOUBLE. On a device without f64 that is CONV_ERR_UNSUPPORTED. */
} convi_cl_build;

/* A FIFO cache of programs. An evicted program lives on until its kernels are released. */
typedef struct convi_cl_cache {
    convi_mutex mutex;
    int next;
    struct convi_cl_program {
        cl_program program;
        const char *const *source;
        char options[CONVI_CL_OPTION_BYTES];
    } entry[CONVI_CL_PROGRAMS];
} convi_cl_cache;

void convi_cl_cache_release(convi_cl_cache *cache);

/* Whether so many multiply-adds justify a specialised program, rather than the generic one. */
bool convi_cl_specialises(const conv_context *ctx, double work);

/* A zeroed struct means no kernel. Several threads may launch the same kernel at once. */
typedef struct convi_cl_kernel {
    cl_kernel kernel;
    int group;
    convi_mutex mutex; /* A cl_kernel holds its arguments. */
} convi_cl_kernel;

/* Creates a kernel that the context owns, unless it exists already. */
conv_status convi_cl_kernel_once(const conv_context *ctx, const char *const *source,
                                 const char *name, convi_cl_kernel *kernel);

/* Creates a kernel that the owner releases. Returns NULL on failure. */
const convi_cl_kernel *convi_cl_own_kernel(convi_resources *owner, const convi_cl_build *build,
                                           const char *name);

void convi_cl_kernel_release(convi_cl_kernel *kernel);

/* Every kernel takes a struct by value, then buffers with their offsets, then any local memory. */
typedef struct convi_cl_launch {
    const void *args;
    size_t args_bytes;
    ptrdiff_t groups;
    int buffer_count;
    convi_address buffer[CONVI_CL_BUFFERS];
    size_t local_bytes;
} convi_cl_launch;

conv_status convi_cl_run(const conv_context *ctx, const convi_cl_kernel *kernel,
                         const convi_cl_launch *launch, void *queue);

/* The number of work-groups for a grid-stride loop over `items`. */
ptrdiff_t convi_cl_groups(int group, ptrdiff_t items);

#endif
