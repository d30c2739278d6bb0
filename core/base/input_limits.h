/* The fixed limits on a caller's input. docs/limits.md states them. */
#ifndef CONVI_BASE_INPUT_LIMITS_H
#define CONVI_BASE_INPUT_LIMITS_H

enum {
    CONVI_MAX_TAPS = 1 << 26,   /* Of a kernel's plane, or a template's; and of a column or row. */
    CONVI_MAX_PHASES = 1 << 16, /* Of a transposed convolution: each is an operation of its own. */
    CONVI_MAX_SIGMA = 1000000,
    CONVI_MAX_DERIVATIVE = 16,   /* The order of a Gaussian's. */
    CONVI_MAX_RESIZED = 1 << 27, /* The height or width, before and after a resize. */
    CONVI_MAX_TEMPLATES = 100000,
    CONVI_MAX_ROTATED_BYTES = 1 << 30, /* Of all the templates, at all the angles that are tried. */
    CONVI_MAX_NODES = 100000,
    CONVI_MAX_NAMES = 500000,   /* Each use of a value's name counts. */
    CONVI_MAX_ATTRIBUTES = 256, /* Of a node. */
    /* The budget for constant folding: a fixed part, and a part for each element that the net
       stores or is given. */
    CONVI_PLANNING_BYTES = 256 << 20,
    CONVI_PLANNING_BYTES_PER_ELEMENT = 32
};

#endif
