/* What a back end's folder gives to core, and the list of back ends that CMake generates. */
#ifndef CONVI_BACKEND_BACKEND_H
#define CONVI_BACKEND_BACKEND_H

#include "backend/device.h"

/* A threading runtime that the program may use too, such as OpenMP's. */
typedef struct convi_threading {
    /* As conv_executor's. It is called neither in a parallel region nor in a forked child. */
    void (*run)(int count, void (*task)(void *argument, int index), void *argument);
    bool (*in_parallel_region)(void);
    /* The number of CPUs that it binds its threads to; 0 if binding is off. */
    int (*bound_cpus)(void);
} convi_threading;

/* Exactly one member is set. Back end NAME defines `const convi_backend convi_backend_NAME`. */
typedef struct convi_backend {
    const struct convi_kernels *kernels;
    const convi_threading *threading;
    const convi_device *device;
} convi_backend;

typedef struct convi_backend_entry {
    const char *name;
    const convi_backend *backend; /* NULL if it is not built. */
    const char *why_not_built;
} convi_backend_entry;

/* Within each kind, the best comes first. Ends with a NULL name. */
extern const convi_backend_entry convi_backends[];

#endif
