/* Whole networks, and face detection from a picture on the host to a list of faces there. */
#ifndef BENCH_NETS_H
#define BENCH_NETS_H

#include "settings.h"

void nets_add(const settings *s);

/* After the run: frees them, and fails if conv's results were wrong in any. */
bool nets_finish(void);

#endif
