/* The rows of a workload table. docs/benchmark.md describes the columns. */
#ifndef BENCH_WORKLOAD_H
#define BENCH_WORKLOAD_H

#include <conv/conv.h>

#include <stdbool.h>

typedef struct workload {
    char name[64];
    const struct operation *op;
    int64_t n_cpu, n_gpu, c, h, w, k, kh, kw, stride, pad, dilation, groups;
    int64_t out_h, out_w;
    conv_border border;
    conv_type type;
    bool interleaved;
} workload;

typedef struct workload_list {
    workload *rows; /* The caller frees them, after a failure too. */
    size_t count;
} workload_list;

/* Reads a table; the built-in one if `path` is NULL. */
bool workloads_read(const char *path, workload_list *list);

/* The text of workloads.tsv. */
extern const char builtin_workloads[];

#endif
