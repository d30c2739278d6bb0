/* Plans the check and the repair that follow a GPU's FFT. See gpu/fft/repair_args.h. */
#ifndef CONVI_GPU_FFT_REPAIR_H
#define CONVI_GPU_FFT_REPAIR_H

#include "gpu/fft/device.h"
#include "gpu/fft/repair_args.h"

typedef struct convi_repair_device {
    int group;       /* The work-items of a work-group. */
    int work_groups; /* The number that run at once. */
    int has_f64;
    /* The tiles that it takes to keep the device busy: 1 where work-groups can share a tile. */
    int busy_tiles;
    size_t slot_budget, max_spectra_bytes;
} convi_repair_device;

typedef struct convi_repair_plan {
    convi_repair_args args;
    bool needs_no_check; /* Then the main pass alone meets the bounds, on any samples. */
    size_t main_bytes, spectra_bytes;
    size_t workspace_bytes;    /* With the main pass's, and for an aligned workspace. */
    ptrdiff_t spectra_groups;  /* Of each of the two launches that make the spectra. */
    void *constants, *spectra; /* On the device. */
} convi_repair_plan;

/* Starts a plan. Fails with CONV_ERR_UNSUPPORTED if no tiles fit the limits. */
conv_status REAL_NAME(convi_repair_choose_tiles)(const convi_problem *p,
                                                 const convi_repair_device *device,
                                                 const convi_fft_tiling *main_pass,
                                                 convi_repair_plan *plan);

/*
 * Completes it: uploads the constants and, unless it needs no check, allocates the spectra for the
 * back end to fill. Fails with CONV_ERR_UNSUPPORTED if the weights cannot be transformed.
 */
void REAL_NAME(convi_repair_upload)(convi_resources *owner, const convi_problem *problem,
                                    convi_repair_plan *plan);

#endif
