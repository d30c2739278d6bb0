/* How the benchmark runs a whole network with one library. */
#ifndef BENCH_NET_DRIVER_H
#define BENCH_NET_DRIVER_H

#include "files/failure.h"

#include <conv/conv.h>

enum { MAX_NET_OUTPUTS = 12, MAX_NET_RESULTS = 1 << 17 };

typedef struct net_attempt {
    const void *model;
    size_t model_size;
    conv_tensor input;               /* Packed, on the host. */
    const char *backend, *algorithm; /* For conv. */
    conv_precision precision;        /* Likewise. */
    int threads;
    void *state; /* The driver's `state_size` bytes, zeroed. */

    /* For prepare() to set. */
    char label[96];
    double flops;
} net_attempt;

typedef struct net_driver {
    size_t state_size;
    bool (*prepare)(net_attempt *a);
    /* The only timed step. It returns when the passes are complete. */
    bool (*run)(net_attempt *a, int64_t count);
    /* Gives the last pass's numbers, one output after another: at most MAX_NET_RESULTS. */
    bool (*deliver)(net_attempt *a, float *results, size_t *count);
    /* Also called after prepare() has failed. */
    void (*release)(net_attempt *a);
} net_driver;

/* conv_face_driver takes an RGB picture, and its numbers are the faces' boxes. */
extern const net_driver conv_net_driver, conv_face_driver, onnxruntime_driver;

#endif
