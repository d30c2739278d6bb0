/* Cases that time whole networks, and face detection from a host image to a host list of faces. */
#ifndef BENCH_NETS_H
#define BENCH_NETS_H

#include "settings.h"

void nets_add(const settings *s);

/* Frees the networks after the run, and fails if conv's results were wrong in any. */
bool nets_finish(void);

#endif
