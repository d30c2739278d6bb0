/* --everyday: one call of conv beside OpenCV's best, on a grid of small filters and images. */
#ifndef BENCH_EVERYDAY_H
#define BENCH_EVERYDAY_H

#include "settings.h"

bool everyday_run(const settings *s);

#endif
