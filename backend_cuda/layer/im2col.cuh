/*
 * A layer's input as an implicit im2col matrix: a row for each output pixel, and a column for each
 * term of the sum. A table gives each term's offset, and bit masks find those in the padding.
 */
#ifndef CONVI_CUDA_LAYER_IM2COL_CUH
#define CONVI_CUDA_LAYER_IM2COL_CUH

#include "backend_cuda/layer/float4.cuh"

namespace convi
{

/* The GEMM's K tile. */
constexpr int TILE_K = 32;

/* Each row and each column of the window has a mask bit. The last bit marks terms that pad K. */
constexpr int MAX_WINDOW_LINES = 31;
constexpr unsigned PADDING_LINE = 1U << MAX_WINDOW_LINES;

struct alignas(8) term {
    int offset;     /* From the window's first sample. */
    unsigned lines; /* The bits of its row and its column. */
};

constexpr int TERM_FLOATS = sizeof(term) / sizeof(float);

struct im2col_matrix {
    view in;
    int_axis y, x;
    convi_divisor out_w, out_h;
    int pixels;
    float border_value;
    bool is_vectorised;
};

/* Returns NULL, or the reason why the problem cannot be a GEMM, or is too small to gain by it. */
inline const char *check_gemm(const convi_problem &problem)
{
    if (const char *why_not = check_layer(problem))
        return why_not;
    const double terms = convi_filter_taps(&problem);
    if (problem.out.c / problem.groups <= VECTOR || terms < TILE_K / 2 || terms > 1 << 16)
        return "it needs 5 filters or more in a group, and sums of 16 to 65,536 terms";
    if (problem.y.taps + problem.x.taps > MAX_WINDOW_LINES)
        return "its kernel's height and width add up to more than 31";
    const convi_layout &in = problem.in;
    const double reach = double(in.c / problem.groups) * fabs(double(in.c_stride)) +
                         double(convi_window_span(&problem.y)) * fabs(double(in.h_stride)) +
                         double(convi_window_span(&problem.x)) * fabs(double(in.w_stride));
    const ptrdiff_t pixels = convi_element_count(&problem.out) / problem.out.c;
    return reach <= INT32_MAX && pixels <= INT32_MAX / 2 ? nullptr : TOO_LARGE_FOR_INT;
}

inline im2col_matrix make_im2col_matrix(const convi_problem &problem)
{
    return {make_view(problem.in, 1),
            make_int_axis(problem.y),
            make_int_axis(problem.x),
            convi_make_divisor(problem.out.w),
            convi_make_divisor(problem.out.h),
            int(problem.out.n * problem.out.h * problem.out.w),
            float(problem.border_value),
            convi_is_float4_aligned(&problem.in, problem.in.c / problem.groups)};
}

inline void bind(im2col_matrix &input, const convi_operands &operands)
{
    input.in.data = convi_pointer(operands.in);
    input.is_vectorised &= is_float4_address(input.in.data);
}

/*
 * Calls body(index, term, channel, y, x) for each term, in the order of K. TILE_K channels go
 * through all the taps before the next ones, so that the L1 cache serves the overlapping windows.
 */
template <class Body> void for_terms(const convi_problem &problem, Body body)
{
    const convi_layout &in = problem.in;
    const ptrdiff_t channels = in.c / problem.groups;
    ptrdiff_t index = 0;
    for (ptrdiff_t first = 0; first < channels; first += TILE_K)
        for (ptrdiff_t y = 0; y < problem.y.taps; y++)
            for (ptrdiff_t x = 0; x < problem.x.taps; x++) {
                const ptrdiff_t tap =
                    y * problem.y.dilation * in.h_stride + x * problem.x.dilation * in.w_stride;
                const unsigned lines = 1U << y | 1U << (problem.y.taps + x);
                for (ptrdiff_t c = first; c < convi_min(first + TILE_K, channels); c++)
                    body(index++, term{int(tap + c * in.c_stride), lines}, c, y, x);
            }
}

/* Writes the table of terms, padded to `count`. */
inline void pack_terms(const convi_problem &problem, ptrdiff_t count, float *packed)
{
    const auto put = [&](ptrdiff_t index, term which, auto...) {
        memcpy(packed + index * TERM_FLOATS, &which, sizeof which);
    };
    for_terms(problem, put);
    for (auto index = ptrdiff_t(convi_filter_taps(&problem)); index < count; index++)
        put(index, term{0, PADDING_LINE});
}

__device__ __forceinline__ position find_pixel(const im2col_matrix &input, int pixel, int channel)
{
    const int x = fast_divmod(pixel, input.out_w);
    const int y = fast_divmod(pixel, input.out_h);
    return {pixel, channel, y, x};
}

/* One row of the matrix. */
struct window {
    void *first;      /* Its first sample, which may lie outside the image. */
    unsigned outside; /* The mask of its rows and columns that lie outside. */

    __device__ __forceinline__ window(const im2col_matrix &input, int pixel, int first_channel)
    {
        position at = find_pixel(input, pixel, first_channel);
        at.y = at.y * input.y.stride - input.y.pad;
        at.x = at.x * input.x.stride - input.x.pad;
        int bytes;
        with_samples(input.in.type, nullptr, [&](auto *samples) { bytes = sizeof *samples; });
        first = static_cast<char *>(input.in.data) + offset(input.in, at) * bytes;
        outside = pixel < input.pixels ? PADDING_LINE : ~0U;
        outside |= lines_outside(input.y, at.y, input.in.h) |
                   lines_outside(input.x, at.x, input.in.w) << input.y.taps;
    }

    static __device__ __forceinline__ unsigned lines_outside(const int_axis &axis, int start,
                                                             int size)
    {
        unsigned lines = 0;
        if (start < 0 || start + (axis.taps - 1) * axis.dilation >= size) {
#pragma unroll 1
            for (int tap = 0; tap < axis.taps; tap++)
                lines |= unsigned(unsigned(start + tap * axis.dilation) >= unsigned(size)) << tap;
        }
        return lines;
    }

    __device__ __forceinline__ bool holds(term which) const
    {
        return (outside & which.lines) == 0;
    }
};

__device__ __forceinline__ term load_term(const term *at)
{
    const int2 bits = __ldg(reinterpret_cast<const int2 *>(at));
    return {bits.x, unsigned(bits.y)};
}

/* A thread's part of a K tile: for each of two pixels, a float4 from each half of the tile. */
struct a_fragment {
    float4 vectors[2][2];
};

/* Reads successive K tiles from global memory straight into A fragments. */
struct im2col_iterator {
    window rows[2];
    const term *terms; /* The table is padded by one K tile, for the look-ahead. */
    term ahead[2];

    __device__ __forceinline__ im2col_iterator(const im2col_matrix &input, int pixel,
                                               int first_channel, const term *table)
        : rows{{input, pixel, first_channel}, {input, pixel + 8, first_channel}},
          terms(table + threadIdx.x % 4 * VECTOR), ahead{load_term(terms),
                                                         load_term(terms + TILE_K / 2)}
    {
    }

    __device__ __forceinline__ void read(const im2col_matrix &input, a_fragment &next)
    {
#pragma unroll
        for (int i = 0; i < 4; i++)
            next.vectors[i % 2][i / 2] = broadcast(input.border_value);
        if (input.is_vectorised)
            read_vectors(next);
        else
            with_samples(input.in.type, input.in.data,
                         [&](const auto *data) { read_scalars(data, next); });
        terms += TILE_K;
        ahead[0] = load_term(terms);
        ahead[1] = load_term(terms + TILE_K / 2);
    }

    __device__ __forceinline__ void read_vectors(a_fragment &next) const
    {
#pragma unroll
        for (int i = 0; i < 4; i++)
            if (const window &row = rows[i / 2]; row.holds(ahead[i % 2]))
                next.vectors[i / 2][i % 2] = *reinterpret_cast<const float4 *>(
                    static_cast<float *>(row.first) + ahead[i % 2].offset);
    }

    template <class Sample>
    __device__ __forceinline__ void read_scalars(const Sample *, a_fragment &next) const
    {
#pragma unroll
        for (int i = 0; i < 2 * VECTOR; i++) {
            const int half = i / VECTOR, c = i % VECTOR;
            const term which = c == 0 ? ahead[half] : load_term(terms + half * TILE_K / 2 + c);
#pragma unroll
            for (int r = 0; r < 2; r++)
                if (rows[r].holds(which))
                    lane(next.vectors[r][half], c) =
                        static_cast<Sample *>(rows[r].first)[which.offset];
        }
    }
};

} // namespace convi

#endif
