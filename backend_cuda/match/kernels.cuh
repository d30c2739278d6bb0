/* What CUDA's matching kernels share, and the functions that launch them. */
#ifndef CONVI_CUDA_MATCH_KERNELS_CUH
#define CONVI_CUDA_MATCH_KERNELS_CUH

#include "backend_cuda/epilogue.cuh"
#include "backend_cuda/runtime/launch.cuh"

namespace convi::score
{

/* Adjacent pixels of a template that all count. */
struct span {
    int y, x, length;
};

/* A template, with what the sums in f64 need. Those with one window share their spans. */
struct template_info : convi_gpu_template {
    const float *values;
    const span *spans;
    ptrdiff_t span_count;
    double exact_pixels, exact_mean[CONVI_GPU_CHANNELS], centred_energy, energy;
};

struct scorer_state {
    const template_info *host, *device;
};

inline const scorer_state &state_of(const convi_score_step *step)
{
    return *static_cast<const scorer_state *>(step->scorer->state);
}

struct frame {
    convi_layout layout;
    void *data;

    __device__ bool has_row(ptrdiff_t y) const
    {
        return size_t(y) < size_t(layout.h);
    }
    __device__ bool has_column(ptrdiff_t x) const
    {
        return size_t(x) < size_t(layout.w);
    }
    __device__ ptrdiff_t offset(int c, ptrdiff_t y, ptrdiff_t x) const
    {
        return c * layout.c_stride + y * layout.h_stride + x * layout.w_stride;
    }
    /* Zeros lie around the frame. */
    __device__ float sample(int c, ptrdiff_t y, ptrdiff_t x) const
    {
        return has_row(y) && has_column(x) ? load_sample(layout.type, data, offset(c, y, x)) : 0;
    }
};

inline frame frame_of(const convi_score_step *step)
{
    return {step->scorer->problem.frame, convi_pointer(step->frame)};
}

/* The mean and the variance of the window at every position of a region. */
struct moment_planes {
    /*
     * Summed over the channels, to a few parts in a million. Exactly 0 if each channel is
     * constant, and except for SSD only then. Not finite if a sample is not, or if it could not be
     * found that precisely.
     */
    float *variance;
    float2 *means; /* A plane for each channel, of sums of two floats. NULL for ZNCC. */
};

inline moment_planes moments_of(const convi_score_step *step)
{
    const convi_region_scratch &at = step->bank->scratch;
    const bool has_means = step->scorer->problem.method != CONV_ZNCC;
    return {pointer_to<float>(convi_step_scratch(step, at.variances)),
            has_means ? pointer_to<float2>(convi_step_scratch(step, at.means)) : nullptr};
}

/* The moments of a rectangle of up to MAX_BOX_WIDTH come from the frame itself. */
constexpr int MAX_BOX_WIDTH = 768;
conv_status measure_boxes(const convi_score_step *step);

/* Those of other windows come from prefix sums along the rows, which sum_rows() makes. */
constexpr int PREFIX_BYTES = sizeof(double2) + sizeof(int);
conv_status sum_rows(const convi_score_step *step);
conv_status measure_spans(const convi_score_step *step);

/* These are functions of convi_match_device. */
conv_status score_step(const convi_score_step *step);
conv_status search(const convi_score_step *step, const convi_search_args *args);
conv_status update_winners(const convi_score_step *step, const convi_search_args *args);

} // namespace convi::score

#endif
