/* The rows of a workload table. docs/benchmark.md describes the columns. */
#ifndef BENCH_WORKLOAD_H
#define BENCH_WORKLOAD_H

#include <conv/conv.h>

#include <stdbool.h>

typedef struct workload {
    char name[64];
    const struct operation *op;
    int64_t n_cpu, n_gpu, c, h, w, k, kh, kw, stride, dilation, groups;
    conv_window window; /* The stride and the dilation again, with the padding. */
    int64_t out_h, out_w;
    conv_border border;
    conv_type type;
    bool interleaved;
} workload;

static inline bool is_padded(const workload *w)
{
    return w->window.pad_top > 0 || w->window.pad_left > 0; /* No other side has more. */
}

static inline bool keeps_size(const workload *w)
{
    return w->out_h == w->h && w->out_w == w->w;
}

typedef struct workload_list {
    workload *rows; /* The caller frees them, after a failure too. */
    size_t count;
} workload_list;

/* Reads a table; the built-in one if `path` is NULL. */
bool workloads_read(const char *path, workload_list *list);

/* The text of workloads.tsv. */
extern const char builtin_workloads[];

#endif
