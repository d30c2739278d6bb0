/*
 * Small squares on the tiles of gpu/rank/rank_tiles.h. A thread reads each row of its column of
 * windows once. For medians it sorts the row, and two adjacent windows share the merge of their
 * common rows, after Adams's separable sorting networks. The compiler prunes what is not used.
 */
#include "backend_cuda/rank/kernels.cuh"

namespace convi::rank
{
namespace
{

template <int COUNT> struct keys {
    unsigned at[COUNT];
};

template <int FIRST, int COUNT> INLINE auto every_other(const keys<COUNT> &all)
{
    keys<(COUNT + 1 - FIRST) / 2> some;
    UNROLL
    for (int i = FIRST; i < COUNT; i += 2)
        some.at[i / 2] = all.at[i];
    return some;
}

/* Batcher's odd-even merge, for any two lengths. */
template <class Code, int M, int N> INLINE keys<M + N> merge(const keys<M> &a, const keys<N> &b)
{
    keys<M + N> all;
    if constexpr (M == 1 || N == 1) {
        UNROLL
        for (int i = 0; i < M + N; i++)
            all.at[i] = i < M ? a.at[i] : b.at[i - M];
        UNROLL
        for (int i = 0; i < M + N - 1; i++) {
            unsigned *pair = all.at + (M == 1 ? i : M - 1 - i);
            Code::order_words(pair, pair + 1);
        }
    } else {
        const auto evens = merge<Code>(every_other<0>(a), every_other<0>(b));
        const auto odds = merge<Code>(every_other<1>(a), every_other<1>(b));
        constexpr int ODDS = M / 2 + N / 2;
        UNROLL
        for (int i = 0; i < M + N; i++)
            all.at[i] = i % 2 && i / 2 < ODDS ? odds.at[i / 2] : evens.at[(i + 1) / 2];
        UNROLL
        for (int i = 1; i + 1 < M + N; i += 2)
            Code::order_words(all.at + i, all.at + i + 1);
    }
    return all;
}

/* Merges COUNT sorted lists. Neighbouring calls share their merges as common subexpressions. */
template <class Code, int COUNT, int SIDE> INLINE auto merge_all(const keys<SIDE> *lists)
{
    constexpr int HEAD = COUNT > 4 ? 4 : COUNT / 2;
    if constexpr (COUNT == 1)
        return *lists;
    else
        return merge<Code>(merge_all<Code, HEAD>(lists),
                           merge_all<Code, COUNT - HEAD>(lists + HEAD));
}

/* The median of two sorted lists is the least of the largest keys of their halves' splits. */
template <class Code, int SIDE>
INLINE unsigned median_of(const keys<SIDE *(SIDE - 1)> &common, const keys<SIDE> &own)
{
    constexpr int RANK = SIDE * SIDE / 2;
    unsigned median = common.at[RANK];
    UNROLL
    for (int i = 0; i < SIDE; i++)
        median = Code::lanes_min(median, Code::lanes_max(own.at[i], common.at[RANK - 1 - i]));
    return median;
}

template <int BYTES, int SIDE, bool IS_MEDIAN>
__global__ __launch_bounds__(MAX_GROUP, IS_MEDIAN &&SIDE > 5 ? 1 : 2) void square_kernel(
    const __grid_constant__ convi_rank_args args, operands given)
{
    using code = code_for<BYTES>;
    const typename code::tensors t = given;
    convi_rank_point at;
    const unsigned *first =
        code::load_tile(&args, t.in, shared_memory<unsigned>(), blockIdx.x, &at);

    keys<SIDE> rows[code::ROWS + SIDE - 1];
    unsigned highest[code::ROWS + SIDE - 1], results[code::ROWS];
    UNROLL
    for (int r = 0; r < code::ROWS + SIDE - 1; r++, first += args.x.tile_inputs.value) {
        highest[r] = 0;
        UNROLL
        for (int i = 0; i < SIDE; i++) {
            rows[r].at[i] = first[i * args.pixel.value];
            highest[r] = i ? code::lanes_max(highest[r], rows[r].at[i]) : rows[r].at[i];
        }
        if constexpr (IS_MEDIAN) {
            SORT(rows[r].at, SIDE, code::order_words);
            highest[r] = rows[r].at[SIDE - 1];
        }
    }
    UNROLL
    for (int r = 0; r < code::ROWS; r += 2) {
        const auto common = merge_all < code, IS_MEDIAN ? SIDE - 1 : 1 > (rows + r + 1);
        unsigned common_highest = highest[r + 1];
        UNROLL
        for (int i = 2; i < SIDE; i++)
            common_highest = code::lanes_max(common_highest, highest[r + i]);
        UNROLL
        for (int i = 0; i < 2; i++) {
            results[r + i] = code::lanes_max(common_highest, highest[r + i * SIDE]);
            if constexpr (IS_MEDIAN)
                if (!code::IS_FLOAT || results[r + i] != UINT_MAX) /* NaN has the largest key. */
                    results[r + i] = median_of<code, SIDE>(common, rows[r + i * SIDE]);
        }
    }
    code::store_rows(&args, t.in, t.out, t.residual, at, results, !IS_MEDIAN);
}

} // namespace

kernel_pointer square_kernel_for(const convi_rank_launch &launch)
{
    return with_bytes<4>(launch.type, [&](auto bytes) -> kernel_pointer {
#define RETURN_IF_SIDE(SIDE)                                                                       \
    if (launch.size == SIDE)                                                                       \
        return launch.args.is_median ? square_kernel<bytes.value, SIDE, true>                      \
                                     : square_kernel<bytes.value, SIDE, false>;
        CONVI_RANK_SQUARE_SIDES(RETURN_IF_SIDE)
        return nullptr;
    });
}

} // namespace convi::rank
