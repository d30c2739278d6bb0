/* The templates of a matching problem on the device, and what else the scoring kernels share. */
#ifndef CONVI_CUDA_MATCH_PATTERNS_CUH
#define CONVI_CUDA_MATCH_PATTERNS_CUH

#include "backend_cuda/epilogue.cuh"
#include "backend_cuda/runtime/launch.cuh"

namespace convi::score
{

constexpr int CHANNELS = CONVI_MAX_TEMPLATE_CHANNELS;
constexpr int BATCH = 16; /* The most templates in one launch. */

/* Adjacent pixels of a template that all count. */
struct span {
    int y, x, length;
};

/* The pixels under a template. Templates with the same size and mask share their spans. */
struct window {
    int h, w;
    int top, left; /* From a position to its window's corner; negative for same-size maps. */
    const span *spans;
    ptrdiff_t span_count, pixels;
    bool is_masked;
};

struct templ {
    window shape;
    int index;         /* In the problem. */
    int rows, columns; /* Of its map. */
    const float *values;
    double mean[CHANNELS], deviation, energy;
    float2 level[CHANNELS]; /* The mean, as the sum of two floats. */
    float sigma, rms;       /* The roots of the deviation and the energy, per pixel. */
    float inverse_rms;      /* Or 0. */
    float ccorr_tolerance;
    float min_merit; /* Of a candidate, or NaN. Merit is the score, or minus the SSD. */
};

/* Starts as zeros, and may be released in any state. */
struct template_set {
    /* Templates of one size class, then of one size, then with one mask are neighbours. */
    templ *host, *device;
    span *spans;
    float *values;

    conv_status prepare(const conv_context *ctx, const convi_score_problem &problem);
    void release(const conv_context *ctx);
};

/* Templates of one class are near enough in size to share the frame's transforms. */
inline int size_class(ptrdiff_t h, ptrdiff_t w)
{
    int number = 0;
    while (convi_max(h, w) > ptrdiff_t(48) << number)
        number++;
    return number;
}

/* The positions along one side of a map. */
inline ptrdiff_t map_side(const convi_score_problem &problem, ptrdiff_t frame, ptrdiff_t templ)
{
    return problem.same_size ? frame : frame - templ + 1;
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

/* The positions that are scored together. Scratch planes hold one value for each, row by row. */
struct region {
    int top, left, rows, columns;
    int pitch, area; /* Of the planes. */

    /* The part that lies within a template's map; its sides may be negative. */
    __host__ __device__ region within(const templ &of) const
    {
        region part = *this;
        part.rows = rows < of.rows - top ? rows : of.rows - top;
        part.columns = columns < of.columns - left ? columns : of.columns - left;
        return part;
    }
};

/* Where the scores of some templates go, from a region's first position on. */
struct score_maps {
    float *at[BATCH];
    ptrdiff_t pitch[BATCH];
};

} // namespace convi::score

#endif
