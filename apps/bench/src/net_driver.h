/* How the benchmark runs a whole network with one library. */
#ifndef BENCH_NET_DRIVER_H
#define BENCH_NET_DRIVER_H

#include "files/failure.h"

#include <conv/conv.h>

enum { MAX_NET_OUTPUTS = 12, MAX_NET_RESULTS = 1 << 17 };

typedef struct net_trial {
    const void *model;
    size_t model_size;
    conv_tensor input;               /* Packed, on the host. */
    const char *backend, *algorithm; /* For conv. */
    conv_precision precision;        /* For conv. */
    int threads;
    void *state; /* The driver's `state_size` bytes, zeroed. */

    /* For prepare() to set. */
    char label[96];
    double flops;
} net_trial;

typedef struct net_driver {
    size_t state_size;
    bool (*prepare)(net_trial *a);
    /* The only timed step. It returns when the passes are complete. */
    bool (*run)(net_trial *a, int64_t count);
    /* Copies out the last pass's outputs, one after another: at most MAX_NET_RESULTS values. */
    bool (*fetch)(net_trial *a, float *results, size_t *count);
    /* Also called after prepare() has failed. */
    void (*release)(net_trial *a);
} net_driver;

/* conv_face_driver takes an RGB image, and its results are the faces' boxes. */
extern const net_driver conv_net_driver, conv_face_driver, onnxruntime_driver;

#endif
