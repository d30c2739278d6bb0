/* Finds back ends by name, and says which of them this machine can run. */
#ifndef CONVI_API_BACKENDS_H
#define CONVI_API_BACKENDS_H

#include "backend/backend.h"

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

/* Whether this process has opened a GPU, so that its driver is loaded. */
bool convi_gpu_started(void);

/* The least time that a job could take on the CPU. */
double convi_job_cpu_seconds(const conv_job *job, int threads);

#endif
