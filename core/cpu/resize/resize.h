/* What the CPU's two algorithms for resizing share. */
#ifndef CONVI_CPU_RESIZE_H
#define CONVI_CPU_RESIZE_H

#include "cpu/cpu.h"
#include "cpu/op.h"

/* The first member of each algorithm's struct. */
typedef struct convi_resize_op {
    convi_cpu_op base;
    convi_layout in, out;
    convi_resize_table y, x;
} convi_resize_op;

/* Outputs [top, bottom) by [left, right) of one plane. */
typedef struct convi_resize_region {
    ptrdiff_t n, c, top, bottom, left, right;
    double scale; /* A power of two for the sums: 1, or less to prevent an overflow. */
} convi_resize_region;

/* Computes a region in f64, for any types and strides, with no workspace. */
void convi_resize_in_f64(const convi_resize_op *op, const convi_operands *operands,
                         convi_resize_region region);

#endif
