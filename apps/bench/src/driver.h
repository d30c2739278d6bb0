/* A driver is how the benchmark calls one library. */
#ifndef BENCH_DRIVER_H
#define BENCH_DRIVER_H

#include "files/failure.h"
#include "operation.h"

/* A trial is one candidate of a driver, on one problem and one thread count. */
typedef struct trial {
    const struct problem *problem;
    const char *backend;   /* conv's name for the device. */
    const char *algorithm; /* For conv to force; NULL leaves it the choice. */
    int threads;
    int candidate;
    void *state; /* The driver's `state_size` bytes, zeroed. */

    /* For prepare() to set, or to change. */
    char label[160];
    conv_border border;
    double flops, bytes;
} trial;

typedef enum driver_role {
    ROLE_CONV,
    ROLE_PEER,     /* Checked with a wider tolerance, and a wrong result is not our failure. */
    ROLE_BANDWIDTH /* Computes nothing that could be checked. */
} driver_role;

typedef struct driver {
    driver_role role;
    /* Calls or layouts that could be the best. Each that applies is tried, and the fastest kept. */
    int candidate_count;
    size_t state_size;
    /* Allocates nothing and starts no device. */
    bool (*applies)(const workload *w, int threads, int candidate);
    bool (*prepare)(trial *a);
    /* The only timed step. On a GPU it queues the work and returns. */
    bool (*run)(trial *a);
    /* Optional: converts the result from the library's own layout into the problem's output. */
    bool (*fetch)(trial *a);
    /* Optional. Also called after prepare() has failed. */
    void (*release)(trial *a);
} driver;

extern const driver conv_driver, copy_driver;
extern const driver opencv_driver, opencv_umat_driver, onednn_driver, xnnpack_driver, cudnn_driver,
    npp_driver;

#endif
