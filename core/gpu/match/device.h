/*
 * What a GPU supplies for template matching: its limits, its kernels and their launches. This
 * folder makes the scorers "fft" and "direct" of those.
 *
 * A frame is scored region by region, and the templates batch by batch, so the scratch memory
 * depends on neither. With "fft", a score is made from a correlation and from its window's moments,
 * the mean and the variance. With "direct", each window is summed on its own.
 */
#ifndef CONVI_GPU_MATCH_DEVICE_H
#define CONVI_GPU_MATCH_DEVICE_H

#include "gpu/fft/device.h"
#include "gpu/match/match_args.h"

enum { CONVI_MAX_BATCH = 16 }; /* The templates whose planes exist at once. */

/*
 * Where the data of one region lies in the scratch memory, in bytes. At 0 is a plane for each
 * template of the batch: its correlations, and then its scores unless those go to maps.
 */
typedef struct convi_region_scratch {
    ptrdiff_t winners;
    ptrdiff_t variances, means; /* The means are two floats each, and ZNCC has none. */
    ptrdiff_t partials;         /* What the device makes the moments from. */
    ptrdiff_t max_abs, tiles;   /* The FFT's. */
    ptrdiff_t end;
} convi_region_scratch;

/* Templates that are scored together: with FFTs those of one size class, and without them all. */
typedef struct convi_template_bank {
    int first, count; /* In sorted order. */
    int batch;
    int rows, columns;   /* Of the largest maps. */
    convi_region region; /* The first, which is the largest. */
    convi_region_scratch scratch;

    /* The rest is only for FFTs. */
    convi_axis y, x; /* A window that holds each of the templates. */
    int partial_bytes, moment_stride, moment_area;
    convi_fft_tiling tiling;
    const void *correlator;
    void *gains;
} convi_template_bank;

typedef struct convi_gpu_scorer {
    convi_scorer base;
    const conv_context *ctx;
    convi_score_problem problem;
    bool uses_fft;
    /* On the host, sorted so that those of one size class, size and mask are neighbours. */
    convi_gpu_template *templates;
    void *values, *scratch; /* On the device. */
    const void *state;      /* The device's own. */
    convi_template_bank *banks;
    int bank_count;
} convi_gpu_scorer;

/* Where the scoring of a frame stands: at some neighbouring templates of a batch, in one region. */
typedef struct convi_score_step {
    const convi_gpu_scorer *scorer;
    convi_address frame;
    const convi_map *maps; /* NULL in a search. */
    void *list, *queue;
    const convi_template_bank *bank;
    convi_region region;
    int batch_first, batch_end;

    int first, count;
    convi_region clipped; /* To their maps, if they have one size. */
} convi_score_step;

typedef struct convi_match_device {
    size_t tile_bytes; /* The FFT's share of the scratch memory. Large templates may take more. */
    /*
     * Whether the planes of moments are laid out as those of partials are: one for each channel,
     * with a halo for the windows' extent. If not, the variances are one plane of sums.
     */
    bool has_moment_halo;
    double max_moment_bytes; /* Of all those planes together. */
    /* What a template needs for each sample under a region. */
    int (*partial_bytes)(const conv_context *ctx, conv_method method,
                         const convi_packed_template *given);
    /* The seconds of all but the correlations. */
    double (*estimate)(const conv_context *ctx, const convi_score_problem *problem, bool uses_fft);
    /* Returns the scorer's `state`, in memory of the owner's. */
    void *(*prepare)(convi_resources *owner, const convi_gpu_scorer *scorer);

    /* The rest queue kernels. This one is optional, and precedes a region's first correlation. */
    conv_status (*begin_region)(const convi_score_step *step);
    /* The moments of the first template's window. They last until the next call. */
    conv_status (*moments)(const convi_score_step *step);
    /* With FFTs, the templates have one window. */
    conv_status (*score)(const convi_score_step *step);
    /* These two run the code of gpu/match/peak_search.h. */
    conv_status (*search)(const convi_score_step *step, const convi_search_args *args);
    conv_status (*update_winners)(const convi_score_step *step, const convi_search_args *args);
} convi_match_device;

/* Core provides the rest. */

/* The `scorers` of any device that has a convi_match_device and a convi_fft_device. */
extern const convi_score_algorithm *const convi_gpu_scorers[];

/* Orders templates by size class, size and mask. Returns 0 if the two cover the same pixels. */
int convi_compare_windows(const convi_packed_template *a, const convi_packed_template *b);

/* The positions along one side of a map. */
static inline double convi_map_positions(const convi_score_problem *problem,
                                         const convi_packed_template *given)
{
    return (double)convi_map_side(problem, problem->frame.h, given->h) *
           convi_map_side(problem, problem->frame.w, given->w);
}

static inline convi_address convi_step_scratch(const convi_score_step *step, ptrdiff_t offset)
{
    const convi_address at = {step->scorer->scratch, offset};
    return at;
}

/* The scratch plane of template `k`, which is in the batch. */
static inline convi_address convi_step_plane(const convi_score_step *step, int k)
{
    const ptrdiff_t plane_bytes = step->region.area * (ptrdiff_t)sizeof(float);
    return convi_step_scratch(step, (k - step->batch_first) * plane_bytes);
}

/* Where the scores of template `k` go, from the region's first position on. */
convi_map convi_step_scores(const convi_score_step *step, int k);

#endif
