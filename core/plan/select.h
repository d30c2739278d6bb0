/* The names of a device's algorithms. backend/algorithm.h declares the rest of plan/select.c. */
#ifndef CONVI_PLAN_SELECT_H
#define CONVI_PLAN_SELECT_H

#include "backend/algorithm.h"

/*
 * Gives the library's own copy of the name of an algorithm of any kind. Otherwise it fails, and
 * lists the device's algorithms.
 */
conv_status convi_algorithm_find(const conv_context *ctx, const char *name, const char **found);

#endif
