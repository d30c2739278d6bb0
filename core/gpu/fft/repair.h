/* Plans the check and the repair that follow a GPU's FFT. See gpu/fft/repair_job.h. */
#ifndef CONVI_GPU_FFT_REPAIR_H
#define CONVI_GPU_FFT_REPAIR_H

#include "backend/algorithm.h"
#include "gpu/fft/repair_job.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct convi_repair_device {
    int group;       /* The work-items of a work-group. */
    int work_groups; /* That run at once. */
    int has_f64;
    /* The tiles that it takes to keep the device busy: 1 where work-groups can share a tile. */
    int busy_tiles;
    size_t slot_budget, max_spectra_bytes;
} convi_repair_device;

typedef struct convi_main_pass {
    int step_y, step_x; /* The outputs of a tile. */
    size_t workspace_bytes;
} convi_main_pass;

typedef struct convi_repair_plan {
    convi_repair_job job;
    bool has_residual;
    bool needs_no_check; /* Then the main pass alone meets the bounds, on any samples. */
    size_t main_bytes, constant_bytes, spectra_bytes;
    size_t workspace_bytes;   /* With the main pass's, and for an aligned workspace. */
    ptrdiff_t spectra_groups; /* Of each of the two launches that make the spectra. */
} convi_repair_plan;

/* The problem whose workspace limit the main pass must keep. */
convi_problem convi_main_problem(const convi_problem *problem);

/* Starts a plan. Fails with CONV_ERR_UNSUPPORTED if no tiles fit the limits. */
conv_status convi_repair_choose_tiles(const convi_problem *p, const convi_repair_device *device,
                                      convi_main_pass main_pass, convi_repair_plan *plan);

/*
 * Completes it. Sets `*constants` to host memory, which the caller uploads, and frees with
 * convi_free(). Fails with CONV_ERR_UNSUPPORTED if the weights cannot be transformed.
 */
conv_status convi_repair_make_constants(const conv_context *ctx, const convi_problem *problem,
                                        convi_repair_plan *plan, void **constants);

/*
 * The job for one run. Where the residual lies in the output, the main pass would destroy what
 * the repair needs, so `repairs_all` is set and the main pass must be left out.
 */
convi_repair_job convi_repair_job_for(const convi_repair_plan *plan,
                                      const convi_operands *operands);

/* The factor on a GPU FFT's estimated time when it competes with other algorithms. */
double convi_gpu_fft_penalty(const convi_problem *problem);

enum { CONVI_GPU_SMALL_TAPS = 9 * 9 };

#ifdef __cplusplus
}
#endif

#endif
