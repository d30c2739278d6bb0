/* What conv-bench's own flags ask for. */
#ifndef BENCH_SETTINGS_H
#define BENCH_SETTINGS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct settings {
    const char *workloads;     /* NULL for the built-in table. */
    const char *algorithm;     /* NULL leaves the choice to conv. */
    const char *survey;        /* The back end to survey; NULL runs Google Benchmark's cases. */
    const char *everyday;      /* The pattern of the everyday filters to time in their place. */
    uint64_t seed;             /* Of those filters' images. */
    const char *clips;         /* A folder with the images of clips_turned; NULL draws them. */
    const char *yunet, *photo; /* Files; the cases that need them are skipped for NULL. */
    bool plain_malloc;
    bool tf32; /* For conv alone: the peers stay at f32. */
} settings;

#endif
