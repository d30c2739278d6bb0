/* One case of the grid of everyday filters, as conv and its peer both see it. */
#ifndef BENCH_EVERYDAY_CASE_H
#define BENCH_EVERYDAY_CASE_H

#include <conv/conv.h>

#include <stdbool.h>

typedef enum everyday_kind {
    EVERYDAY_SHARPEN,
    EVERYDAY_ANY, /* Random weights. */
    EVERYDAY_SOBEL,
    EVERYDAY_GAUSSIAN, /* Of so many taps, with the sigma that OpenCV picks for them. */
    EVERYDAY_BLUR,     /* A Gaussian whose sigma is an eighth of its span. */
    EVERYDAY_BOX,
    EVERYDAY_HALVE,
    EVERYDAY_RESIZE, /* As OpenCV defines it, without antialiasing. */
    EVERYDAY_RANK,
    EVERYDAY_RANK_DISK
} everyday_kind;

typedef struct everyday_job {
    const char *name;
    everyday_kind kind;
    int side; /* Of the window. */
    conv_rank rank;
    conv_interpolation method;
    double scale;
} everyday_job;

enum { EVERYDAY_MAX_SIDE = 51 };

/* The tensors are single interleaved images. */
typedef struct everyday_case {
    const everyday_job *job;
    conv_tensor input, output;
    conv_border border;
    double sigma;
    float weights[EVERYDAY_MAX_SIDE * EVERYDAY_MAX_SIDE]; /* Or the taps of a separable kernel. */
    uint8_t footprint[EVERYDAY_MAX_SIDE * EVERYDAY_MAX_SIDE];
} everyday_case;

/* One of OpenCV's calls for a case, with IPP on or off. */
typedef struct opencv_call opencv_call;

/* Returns NULL past the last. `name` receives a description of the call. */
opencv_call *opencv_call_create(const everyday_case *c, int index, char *name, size_t name_size);

/* Runs the call `count` times. False if OpenCV refuses it. */
bool opencv_call_run(opencv_call *call, int64_t count);
void opencv_call_destroy(opencv_call *call);

#endif
