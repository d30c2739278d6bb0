/* The mean and the variance of the window at every position of a region. */
#ifndef CONVI_CUDA_MATCH_MOMENTS_CUH
#define CONVI_CUDA_MATCH_MOMENTS_CUH

#include "backend_cuda/match/patterns.cuh"

namespace convi::score
{

struct moment_planes {
    /*
     * Summed over the channels, to a few parts in a million. Exactly 0 if each channel is
     * constant, and but for SSD only then. Not finite if a sample is not, or if it could not be
     * found that precisely.
     */
    float *variance;
    float2 *means; /* A plane for each channel, of sums of two floats; NULL if not wanted. */
};

/* Whether a window takes the faster way, which needs no prefixes. */
bool is_box(ptrdiff_t width, bool is_masked);

/* `is_independent` says that the kernel before shares nothing with this one: they may overlap. */
void measure_boxes(launch_sequence &work, const frame &image, const window &shape,
                   const region &part, conv_method method, bool is_independent,
                   const moment_planes &planes);

/* For each row of a rectangle of the frame, what lies left of each column and of its end. */
struct row_prefixes {
    double2 *sums; /* Of the samples and their squares, relative to the rectangle's middle. */
    int *changes;  /* How many of the samples differ from the one before. */
    int top, left, rows, columns;

    static constexpr size_t BYTES_EACH = sizeof(double2) + sizeof(int);
};

void sum_rows(launch_sequence &work, const frame &image, const row_prefixes &prefixes);

/* The prefixes must cover all the windows. */
void measure_spans(launch_sequence &work, const frame &image, const window &shape,
                   const region &part, const row_prefixes &prefixes, const moment_planes &planes);

} // namespace convi::score

#endif
