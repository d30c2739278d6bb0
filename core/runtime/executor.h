/* Chooses the threads of a context: the pool's or a threading runtime's, and how many. */
#ifndef CONVI_RUNTIME_EXECUTOR_H
#define CONVI_RUNTIME_EXECUTOR_H

#include "backend/backend.h"

/* The executor of a context on `backend` whose creator gave none. */
conv_executor convi_default_executor(const convi_backend *backend);

/* The thread count that a request comes to; 0 asks for the default. */
conv_status convi_resolve_threads(int requested, int *threads);

#endif
