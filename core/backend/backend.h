/* What a back end's folder gives to core, and the list of back ends that CMake generates. */
#ifndef CONVI_BACKEND_BACKEND_H
#define CONVI_BACKEND_BACKEND_H

#include "backend/device.h"

#ifdef __cplusplus
extern "C" {
#endif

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

/* Finds the usable back end that a name means, "cpu" and "gpu" included. */
conv_status convi_backend_resolve(const char *name, const convi_backend_entry **entry);

/* Fails unless a usable back end has a device of this number. */
conv_status convi_backend_check_device(const convi_backend_entry *entry, int index);

/* CONV_BACKEND, as a static name; NULL if it is unset or "auto". */
conv_status convi_backend_from_environment(const char **name);

/* The fastest kernels that this CPU runs. */
const convi_backend_entry *convi_best_kernels(void);

/* The device of a back end that is built. */
const convi_device *convi_backend_device(const convi_backend *backend);

#ifdef __cplusplus
}
#endif

#endif
