/*
 * What a GPU supplies for correlation by FFT: its limits, its kernels and their launches. The
 * planning is in this folder, and serves both convolution and template matching.
 *
 * The method is overlap-save, tile by tile. Two neighbouring tiles of one plane are transformed
 * together, as the real and imaginary parts of a complex tile: a pair. A window that is too large
 * for a tile is cut into partitions. An output is a sum of terms, one for each input channel and
 * partition.
 */
#ifndef CONVI_GPU_FFT_DEVICE_H
#define CONVI_GPU_FFT_DEVICE_H

#include "gpu/resources.h"

enum { CONVI_FFT_MIN_SIZE = 64, CONVI_FFT_MAX_SIZE = 1024 }; /* Of a tile's side. */

/* The tiles along one axis. */
typedef struct convi_fft_tile_axis {
    int size; /* Of the transform: a power of two. */
    int step; /* The outputs of a tile. */
    int partition_size, partitions;
} convi_fft_tile_axis;

typedef struct convi_fft_tiling {
    convi_fft_tile_axis y, x;
    int terms;
    bool is_fused;                  /* One kernel does everything, without a workspace. */
    int batch_pairs, batch_filters; /* Otherwise, what the workspace holds at once. */
    size_t workspace_bytes;
    double seconds; /* Infinite if the device cannot do the problem with these tiles. */
} convi_fft_tiling;

typedef struct convi_fft_limits {
    int fused_size; /* The side of the fused kernel's square tile, or 0 if there is none. */
    /* A tile with at least this many outputs along an axis gets a step that is a multiple of 8. */
    int min_aligned_height, min_aligned_width;
    double max_batch_bytes, max_workspace_bytes, max_spectra_bytes;
    /* Windows of up to 9x9 are declined if the filters have more planes than this. */
    double max_small_planes;
    /* The accuracy check's time: for its launch, and for as many outputs as a window has taps. */
    double check_launch_seconds, check_window_seconds;
} convi_fft_limits;

/* What the kernels record for each pair, as evidence of its rounding error. */
typedef enum convi_fft_tracking {
    CONVI_TRACK_NOTHING,
    CONVI_TRACK_MAX_ABS,   /* The largest magnitude among its samples; infinity for NaN too. */
    CONVI_TRACK_NEAR_ZERO, /* That, and whether an output is near zero. See repair_args.h. */
    /*
     * For filters whose channels each sum to 0: one of a tile's samples, the pivot, is subtracted
     * from all, and the largest magnitude is of those differences. Unless the border is constant,
     * no wanted output depends on it, and any values will do that keep the magnitude low.
     */
    CONVI_TRACK_CENTRED
} convi_fft_tracking;

/* What a back end makes a correlator from: a bank of filters with their spectra on the device. */
typedef struct convi_correlator_setup {
    const convi_problem *problem;
    convi_fft_tiling tiling;
    convi_fft_tracking tracking;
    /* The filters' partitions are a batch of images at `weights`, of one tile and term each. */
    const convi_problem *partitions;
    convi_fft_tiling partition_tiling;
    void *weights;
    /* To be filled: their spectra, in the kernels' own order within a tile. */
    void *spectra;
    /* Optional, to be filled: each filter's largest gain at any frequency, summed over terms. */
    void *gains;
} convi_correlator_setup;

/* One run of a correlator, over a rectangle of its outputs and some of its filters. */
typedef struct convi_correlation {
    convi_operands operands; /* `out` is the rectangle's corner. The workspace is aligned. */
    int top, left, rows, columns;
    int first_filter, filters;  /* Within a group. With several groups, a run takes all. */
    convi_address output_terms; /* A convi_output_terms per filter, unless tiles are centred. */
    /* A word for each pair, if tracked. They start as zeros, except with a centred fused kernel. */
    convi_address max_abs, near_zero;
} convi_correlation;

struct convi_repair_plan;
struct convi_repair_args;

/* The functions that prepare return memory of the owner's, and report failure in its status. */

/* The check and the repair, in one precision. See gpu/fft/repair.h. */
typedef struct convi_repairer {
    /* The plan is the first member of the back end's own struct. */
    struct convi_repair_plan *(*prepare)(convi_resources *owner, const convi_problem *problem,
                                         const convi_fft_tiling *tiling);
    conv_status (*run)(const struct convi_repair_plan *plan, const struct convi_repair_args *args,
                       const convi_operands *operands);
    /* Only in f64: the time for all tiles, with one band each. Infinite if no tiles fit. */
    double (*seconds)(const conv_context *ctx, const convi_problem *problem,
                      const convi_fft_tiling *tiling);
} convi_repairer;

typedef struct convi_fft_device {
    /* Queues the zeroing of a few 32-bit words. */
    conv_status (*clear)(const conv_context *ctx, convi_address at, size_t bytes, void *queue);

    convi_fft_limits (*limits)(const conv_context *ctx);
    bool (*fits_int32)(const convi_problem *problem); /* Its coordinates and offsets. */
    /* Sets the workspace and the time of a tiling, if the device has kernels for it. */
    void (*estimate)(const conv_context *ctx, const convi_problem *problem, ptrdiff_t pairs,
                     convi_fft_tiling *tiling);

    bool scales_weights; /* The weights carry the inverse transform's 1 / area, not the outputs. */
    void *(*prepare_correlator)(convi_resources *owner, const convi_correlator_setup *setup);
    conv_status (*correlate)(const void *correlator, const convi_correlation *run);

    const convi_repairer *repairer, *repairer_f64; /* The second is NULL if f64 has no FFT. */
} convi_fft_device;

/* Core provides the rest. */

/* The row "fft" of any device that has a convi_fft_device. */
extern const convi_algorithm convi_gpu_fft;

/* The fastest tiling whose workspace, with CONVI_ALIGNMENT bytes more, keeps within the limit. */
convi_estimate convi_fft_choose_tiling(const conv_context *ctx, const convi_problem *problem,
                                       convi_fft_tiling *best);

/* Returns the back end's correlator. `gains` is as in convi_correlator_setup. */
void *convi_correlator_prepare(convi_resources *owner, const convi_problem *problem,
                               const convi_fft_tiling *tiling, convi_fft_tracking tracking,
                               void *gains);

/*
 * Writes the twiddle factors of gpu/fft/stockham.h: fewer than `size` complex numbers, of floats or
 * doubles according to `element_bytes`.
 */
void convi_fill_twiddles(int size, size_t element_bytes, void *twiddles);

/* Of one complex tile. */
static inline size_t convi_fft_tile_bytes(const convi_fft_tiling *tiling)
{
    return 2 * sizeof(float) * (size_t)(tiling->y.size * tiling->x.size);
}

#endif
