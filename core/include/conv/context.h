/** A context ties work to one device. Several threads may use one context at once. */
#ifndef CONV_CONTEXT_H
#define CONV_CONTEXT_H

#include <conv/status.h>

#include <stddef.h>

#define CONV_MAX_THREADS 1024

typedef struct conv_context conv_context;

/** A thread pool: the caller's, in place of conv's own. Calls that overlap each call `run`. */
typedef struct conv_executor {
    /**
     * Calls task(argument, i) once for each i below `count`, and returns when all have returned.
     * Any order and any threads will do: tasks never wait for each other. `count` is at most the
     * context's thread count.
     */
    void (*run)(void *user, int count, void (*task)(void *argument, int index), void *argument);
    void *user;
} conv_executor;

/** The caller's source of all the ordinary host memory that a context and its objects hold. */
typedef struct conv_allocator {
    /** From any thread. NULL on failure. `alignment` is a power of two that divides `bytes`. */
    void *(*allocate)(void *user, size_t bytes, size_t alignment);
    void (*release)(void *user, void *memory);
    void *user;
} conv_allocator;

typedef struct conv_context_options {
    size_t struct_size;
    /** A name from conv/backend.h. NULL and "auto" mean CONV_BACKEND if it is set, else "cpu". */
    const char *backend;
    /**
     * From 0. The default, -1, is the back end's own choice: for CUDA, the current device; for
     * OpenCL, the first GPU of any platform, or else a CPU device.
     */
    int device;
    /**
     * The maximum number of CPU threads. 0 means CONV_THREADS if it is set, else the CPUs that the
     * process may use, but no more than OMP_NUM_THREADS.
     */
    int threads;
    conv_executor executor;   /**< Optional. Its `user` must outlive the context. */
    conv_allocator allocator; /**< Optional. Likewise. */
    /** Optional, for "opencl": a cl_context to work in. `device` then counts its devices alone. */
    void *native;
} conv_context_options;

/* clang-format off */
#define CONV_CONTEXT_OPTIONS_INIT \
    {sizeof(conv_context_options), NULL, -1, 0, {NULL, NULL}, {NULL, NULL, NULL}, NULL}
/* clang-format on */

/**
 * Opens a device. A back end that is asked for by name is never replaced by another.
 *
 * @param ctx  Receives the context, or NULL on failure. Free it with conv_context_destroy().
 *
 * @retval CONV_OK
 * @retval CONV_ERR_ARGUMENT     An unknown name, or a thread count out of range.
 * @retval CONV_ERR_UNAVAILABLE  The back end is not built, or has no such device here.
 * @retval CONV_ERR_MEMORY
 * @retval CONV_ERR_DEVICE
 */
CONV_API conv_status conv_context_create(const conv_context_options *options, conv_context **ctx);

/** Destroy everything that was made from the context first. */
CONV_API void conv_context_destroy(conv_context *ctx);

/** The back end whose kernels run, such as "avx2" or "cuda". */
CONV_API const char *conv_context_backend(const conv_context *ctx);

/** The cl_context, which lasts as long as the context; NULL on other back ends. */
CONV_API void *conv_context_native(const conv_context *ctx);

/** The maximum number of CPU threads that a call uses. */
CONV_API int conv_context_threads(const conv_context *ctx);

/**
 * The caller's executor, or else the built-in one, so that a program can put work of its own on the
 * same threads. It lasts as long as the context. Give it at most conv_context_threads() tasks in a
 * call. The built-in one may be called from any thread, and from its own tasks.
 */
CONV_API const conv_executor *conv_context_executor(const conv_context *ctx);

/** The caller's allocator, or else the built-in one. It lasts as long as the context. */
CONV_API const conv_allocator *conv_context_allocator(const conv_context *ctx);

/** The name of the device's algorithm 0, 1, ..., for convolution or pooling; NULL past the last. */
CONV_API const char *conv_context_algorithm(const conv_context *ctx, int index);

#endif
