/*
 * Partitions a filter's outputs into tiles, and its taps into groups that one input tile serves.
 *
 * Strides and dilation are removed by polyphase decomposition. A tile holds every n-th row and
 * column of the image, and a tap group every m-th tap, so that neighbouring outputs read
 * neighbouring samples of the tile.
 */
#ifndef CONVI_CUDA_FILTER_TILING_CUH
#define CONVI_CUDA_FILTER_TILING_CUH

#include "backend_cuda/filter/tile.cuh"
#include "backend_cuda/runtime/op.cuh"

namespace convi
{

constexpr int MAX_SHARED_REALS = DEFAULT_SHARED_BYTES / sizeof(real);

/* How far ahead blocks prefetch. On an H100, 8-bit 3x3 gains 11%; at 600, f32 3x3 loses 12%. */
constexpr int PREFETCH_TILES = 180;

/* Taps first, first + phases, ...: `count` of them, with `left` more to come in this phase. */
struct tap_group {
    int phase, first, count, left;
};

struct axis_partition {
    int stride, dilation, pad;
    int phases;             /* Taps this far apart meet samples of the same tile. */
    int used_phases;        /* Fewer, if the taps are. */
    int phase_taps, longer; /* The first `longer` phases have one tap more. */
    int group_taps;         /* The maximum in a tap group. */
    int spacing;            /* Between the samples under a group's taps, in strides. */
    tap_group first;

    __host__ __device__ tap_group start(int phase) const
    {
        const int taps = phase_taps + (phase < longer);
        const int count = taps < group_taps ? taps : group_taps;
        return {phase, phase, count, taps - count};
    }

    /* Advances to the next tap group. Returns false after the last. */
    __host__ __device__ bool next(tap_group &group) const
    {
        if (group.left == 0) {
            if (group.phase + 1 == used_phases)
                return false;
            group = start(group.phase + 1);
            return true;
        }
        group.first += group.count * phases;
        group.count = group.left < group_taps ? group.left : group_taps;
        group.left -= group.count;
        return true;
    }

    /* Returns the input coordinate under a group's first tap. */
    __device__ int input(int output, const tap_group &group) const
    {
        return output * stride - pad + group.first * dilation;
    }
};

inline ptrdiff_t tap_spacing(const convi_axis &axis)
{
    return axis.dilation / convi_gcd(axis.stride, axis.dilation);
}

/* Partitions an axis into tap groups of about equal size, with at most `max_taps` each. */
inline axis_partition partition_axis(const convi_axis &axis, ptrdiff_t max_taps)
{
    const ptrdiff_t phases = axis.stride / convi_gcd(axis.stride, axis.dilation);
    const ptrdiff_t longest = convi_div_up(axis.taps, phases);
    axis_partition partition = {int(axis.stride),
                                int(axis.dilation),
                                int(axis.pad),
                                int(phases),
                                int(convi_min(phases, axis.taps)),
                                int(axis.taps / phases),
                                int(axis.taps % phases),
                                int(convi_div_up(longest, convi_div_up(longest, max_taps))),
                                int(tap_spacing(axis)),
                                {}};
    partition.first = partition.start(0);
    return partition;
}

template <class Body> void for_tap_groups(const axis_partition &partition, Body body)
{
    tap_group group = partition.first;
    do
        body(group);
    while (partition.next(group));
}

/* A problem as the tiled kernels take it. */
struct flat_problem : convi_problem {
    ptrdiff_t pixel; /* The channels that were merged into the rows. */
};

/* Applies convi_merge_channels(), if the coordinates then still fit an int. */
inline flat_problem flatten(const convi_problem &problem)
{
    flat_problem flat = {problem, 1};
    for (convi_axis *axis : {&flat.y, &flat.x})
        if (axis->taps == 1)
            axis->dilation = 1;
    const ptrdiff_t reach = convi_max(convi_window_span(&flat.x), convi_abs(flat.x.pad));
    if (reach <= MAX_COORDINATE / flat.in.c)
        flat.pixel = convi_merge_channels(&flat);
    return flat;
}

/* Whether the coordinates fit an int. */
inline bool fits_tiles(const flat_problem &problem)
{
    if (!fits_axis(problem.y, problem.out.h) || !fits_axis(problem.x, problem.out.w))
        return false;
    const ptrdiff_t spacing = tap_spacing(problem.y);
    return fits_views(problem, spacing * problem.y.stride, spacing);
}

/*
 * One block for each tile, in a 1-D grid. A unit is a channel, or a few filters. Where channels
 * share cache lines, the unit varies fastest. Otherwise it varies slowest, so that the constant
 * cache holds one unit's weights at a time.
 */
struct tiling {
    source in;
    epilogue output;
    axis_partition y;
    convi_divisor inner_units, across, interleaved, down, outer_units;
    int height, width;
};

/* The rows of a tile are tap_spacing() apart, so this many tiles interleave. */
inline ptrdiff_t interleaved_tiles(const flat_problem &problem)
{
    return convi_min(tap_spacing(problem.y), problem.out.h);
}

inline ptrdiff_t tiles_down(const flat_problem &problem, int height)
{
    return convi_div_up(problem.out.h, height * interleaved_tiles(problem));
}

inline ptrdiff_t count_tiles(const flat_problem &problem, ptrdiff_t units, int height, int width)
{
    return problem.out.n * units * convi_div_up(problem.out.w, width) * interleaved_tiles(problem) *
           tiles_down(problem, height);
}

inline tiling make_tiling(const flat_problem &problem, const axis_partition &y, ptrdiff_t units,
                          int height, int width)
{
    source in = make_source(problem, problem.pixel, y.spacing * y.stride, problem.x.stride);
    const ptrdiff_t lines = convi_div_up(width * convi_element_bytes(&problem.in), CACHE_LINE);
    in.line_shift = int(convi_make_divisor(lines).shift);
    if (problem.in.c == problem.groups && has_plain_rows(in))
        in.lookahead =
            int(convi_div_up(PREFETCH_TILES, convi_div_up(problem.out.w, width))) * height;
    const bool share_lines = problem.in.c_stride == 1 || problem.out.c_stride == 1;
    return {in,
            make_epilogue(problem, y.spacing),
            y,
            convi_make_divisor(share_lines ? units : 1),
            convi_make_divisor(convi_div_up(problem.out.w, width)),
            convi_make_divisor(interleaved_tiles(problem)),
            convi_make_divisor(tiles_down(problem, height)),
            convi_make_divisor(share_lines ? 1 : units),
            height,
            width};
}

inline void bind(tiling &tiles, const convi_operands &operands)
{
    bind(tiles.in, operands);
    bind(tiles.output, operands);
}

/* Returns this block's output tile, with its unit in place of a channel. It may have no rows. */
__device__ __forceinline__ window block_outputs(const tiling &tiles)
{
    int index = blockIdx.x;
    int unit = fast_divmod(index, tiles.inner_units);
    const int x = fast_divmod(index, tiles.across) * tiles.width;
    const int phase = fast_divmod(index, tiles.interleaved);
    const int y = fast_divmod(index, tiles.down) * tiles.height * tiles.interleaved.value + phase;
    unit += fast_divmod(index, tiles.outer_units);
    const view &out = tiles.output.out;
    return {{index, unit, y, x},
            min(tiles.height, divide_up(out.h - y, tiles.interleaved)),
            min(tiles.width, out.w - x)};
}

} // namespace convi

#endif
