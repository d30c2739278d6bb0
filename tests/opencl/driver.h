/*
 * An OpenCL loader for CONV_OPENCL_LIBRARY, which stands before the real one and exports this as
 * `test_driver`. With CONV_TEST_DRIVER=small, every device has work-groups of 128, no f64, and
 * 16 KB of local memory, and a launch that needs more fails; with `empty`, there are no devices.
 */
#ifndef CONV_TESTS_OPENCL_DRIVER_H
#define CONV_TESTS_OPENCL_DRIVER_H

#include <stdbool.h>

typedef struct driver_state {
    _Atomic int objects; /* That have been made or retained, and not released. */
    _Atomic int builds;
    bool (*refuses)(void); /* If set, says whether a call fails with CL_OUT_OF_HOST_MEMORY. */
    bool corrupts_sources;
    bool limits_kernels;      /* Each reports a limit of 64 work-items. */
    bool is_old;              /* Devices report OpenCL C 1.1. */
    bool has_few_parameters;  /* Devices report the 256 bytes of the embedded profile. */
    unsigned long fp_lacking; /* Bits that devices leave out of CL_DEVICE_SINGLE_FP_CONFIG. */
} driver_state;

#endif
