/*
 * Small square filters from u8 to u8, where staging samples in shared memory would cost more than
 * multiplying them. A thread moves down the image, reads a few packed words of each row, and keeps
 * the accumulators of the unfinished output rows in registers.
 */
#include "backend_cuda/filter/tiling.cuh"

namespace convi
{
namespace
{

constexpr int THREADS = 128;
constexpr int RUN = 8; /* A run is the outputs of one thread in each row. */
/* Rows for each thread. On an H100, separable 7x7 RGB is a tenth slower with 32. */
constexpr int MAX_ROWS = 64, EDGE_ROWS = 4;
/* Prefetch distance: whole words at any stride. It gains 30% there. */
constexpr int ROWS_AHEAD = 4;

/*
 * A byte in the low bits of a float is a denormal, 2^-149 times its value, and a GPU multiplies
 * those at full speed. So samples need no conversion: the weights and the sums are scaled instead.
 */
constexpr float WEIGHT_SCALE = 0x1p100f, SUM_SCALE = 0x1p49f, MAX_WEIGHT = 0x1p20f;

__host__ __device__ constexpr int words_for(int bytes)
{
    return (bytes + 3) / 4;
}

/* One thread for each run in each band of `rows` rows. */
struct thread_layout {
    convi_divisor runs, bands;
    int rows;
};

/*
 * An inner run can load whole words without leaving the row. Edge runs gather single samples, so
 * they get warps of their own, which start first and have fewer rows.
 */
struct bytes_arguments {
    source in;
    view out;
    int pad_y, pad_x;
    float bias;
    thread_layout edge, inner;
    int first_inner_run, edge_threads;
    convi_divisor channels;
    int images;
};

void bind(bytes_arguments &arguments, const convi_operands &operands)
{
    bind(arguments.in, operands);
    arguments.out.data = convi_pointer(operands.out);
}

/* As fmaf(), but no compiler flag makes it flush the sample to zero. */
__device__ __forceinline__ float add_sample(float sum, unsigned byte, float weight)
{
    asm("fma.rn.f32 %0, %1, %2, %0;" : "+f"(sum) : "f"(__uint_as_float(byte)), "f"(weight));
    return sum;
}

__device__ __noinline__ unsigned gather_border(const source &in, const uint8_t *row, int x)
{
    unsigned word = 0;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const int column = border_column(in, x + i);
        word |= (column < 0 ? unsigned(in.border_value) : row[column]) << 8 * i;
    }
    return word;
}

/* `address` is that of column `x`. */
__device__ __forceinline__ unsigned gather_word(const source &in, const uint8_t *address, int x)
{
    if (x < 0 || x + 4 > in.image.w)
        return gather_border(in, address - x, x);
    unsigned word = 0;
#pragma unroll
    for (int i = 0; i < 4; i++)
        word |= unsigned(load_coherent(address + i)) << 8 * i;
    return word;
}

/* Holds SPAN bytes of a row, which begin `shift` bits into the first word. */
template <int SPAN> struct row_words {
    unsigned word[words_for(SPAN) + 1], shift;

    __device__ __forceinline__ void load(const source &in, position at, const uint8_t *address,
                                         bool on_edge)
    {
        if (on_edge || unsigned(at.y) >= in.image.h) {
            const ptrdiff_t y = convi_border_index(in.border, at.y, in.image.h);
            address += (y - at.y) * in.image.h_stride;
            if (on_edge || y < 0) {
                shift = 0;
#pragma unroll
                for (int i = 0; i < words_for(SPAN); i++)
                    word[i] = y < 0 ? unsigned(in.border_value) * 0x01010101
                                    : gather_word(in, address + 4 * i, at.x + 4 * i);
                return;
            }
        }
        shift = unsigned(uintptr_t(address)) * 8;
        const auto *aligned =
            reinterpret_cast<const unsigned *>(uintptr_t(address) & ~uintptr_t(3));
#pragma unroll
        for (int i = 0; i < words_for(SPAN + 3); i++)
            word[i] = load_coherent(aligned + i);
        const unsigned *ahead = aligned + ptrdiff_t(in.image.h_stride) * (ROWS_AHEAD / 4);
        if (at.y >= 0 && at.y + ROWS_AHEAD < in.image.h)
            asm volatile("prefetch.global.L2 [%0];" ::"l"(ahead));
    }

    __device__ __forceinline__ void unpack(unsigned (&bytes)[SPAN]) const
    {
#pragma unroll
        for (int i = 0; i < SPAN; i++)
            bytes[i] = __byte_perm(__funnelshift_r(word[i / 4], word[i / 4 + 1], shift), 0,
                                   0x4440 + i % 4);
    }
};

/* Rounds half to even, and saturates. */
__device__ __forceinline__ unsigned pack_word(const float *acc)
{
    unsigned word = 0;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 720 /* These lack cvt.pack. */
#pragma unroll
    for (int i = 0; i < 4; i++)
        word |= min(__float2uint_rn(acc[i] * SUM_SCALE), 255U) << 8 * i;
#else
#pragma unroll
    for (int i = 2; i >= 0; i -= 2)
        asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;"
            : "+r"(word)
            : "r"(__float2int_rn(acc[i + 1] * SUM_SCALE)), "r"(__float2int_rn(acc[i] * SUM_SCALE)));
#endif
    return word;
}

/* Stores the lowest of `bytes` as a T, if `wanted`, and moves past them. */
template <class T>
__device__ __forceinline__ void store_part(bool wanted, uint8_t *&to, uint64_t &bytes)
{
    if (wanted) {
        *reinterpret_cast<T *>(to) = T(bytes);
        to += sizeof(T);
        bytes >>= 8 * sizeof(T);
    }
}

__device__ __forceinline__ void store_run(uint8_t *to, int count, const float (&acc)[RUN])
{
    const uint2 words = {pack_word(acc), pack_word(acc + 4)};
    if (count >= RUN && uintptr_t(to) % sizeof words == 0) {
        *reinterpret_cast<uint2 *>(to) = words;
        return;
    }
    uint64_t bytes = uint64_t(words.y) << 32 | words.x;
    if (count < RUN) {
#pragma unroll 1
        for (int i = 0; i < count; i++)
            store_part<uint8_t>(true, to, bytes);
        return;
    }
    const unsigned past = unsigned(uintptr_t(to)) % 4;
    store_part<uint8_t>(past % 2, to, bytes);
    store_part<uint16_t>(past == 1 || past == 2, to, bytes);
    store_part<uint32_t>(true, to, bytes);
    store_part<uint32_t>(past == 0, to, bytes);
    store_part<uint16_t>(past >= 2, to, bytes);
    store_part<uint8_t>(past % 2, to, bytes);
}

/* Adds one input row to every unfinished output row, and shifts them. The last is then complete. */
template <int SIZE, int DILATION, bool SEPARABLE, int SPAN>
__device__ __forceinline__ void add_row(float (&acc)[SIZE][RUN], const unsigned (&bytes)[SPAN],
                                        float bias, const param_weights &weights)
{
#pragma unroll
    for (int i = 0; i < RUN; i++) {
        const auto along_row = [&](float sum, int first_weight) {
#pragma unroll
            for (int x = 0; x < SIZE; x++)
                sum = add_sample(sum, bytes[i + x * DILATION], weights.scalar(first_weight + x));
            return sum;
        };
        const float filtered = SEPARABLE ? along_row(0, 0) : 0;
#pragma unroll
        for (int y = SIZE - 1; y >= 0; y--) {
            const float above = y > 0 ? acc[y - 1][i] : bias;
            acc[y][i] = SEPARABLE ? fmaf(filtered, weights.scalar(SIZE + y), above)
                                  : along_row(above, y * SIZE);
        }
    }
}

/* Taps lie DILATION samples apart. */
template <int SIZE, int DILATION, bool SEPARABLE>
__global__
__launch_bounds__(THREADS) void bytes_kernel(const __grid_constant__ bytes_arguments args,
                                             const __grid_constant__ param_weights weights)
{
    constexpr int SPAN = RUN + (SIZE - 1) * DILATION;
    await_previous_kernel<TRIGGER_FIRST>();
    int index = blockIdx.x * THREADS + threadIdx.x;
    const bool on_edge = index < args.edge_threads;
    index -= on_edge ? 0 : args.edge_threads;
    const thread_layout &layout = on_edge ? args.edge : args.inner;
    int run = fast_divmod(index, layout.runs);
    run += !on_edge ? args.first_inner_run : run < args.first_inner_run ? 0 : args.inner.runs.value;
    const int top = fast_divmod(index, layout.bands) * layout.rows,
              channel = fast_divmod(index, args.channels);
    if (index >= args.images)
        return;

    position at = {index, channel, top - args.pad_y, run * RUN - args.pad_x};
    const uint8_t *from = static_cast<uint8_t *>(args.in.image.data) + offset(args.in.image, at);
    uint8_t *to = static_cast<uint8_t *>(args.out.data) +
                  offset(args.out, {index, channel, top - (SIZE - 1), run * RUN});
    const int rows = min(layout.rows, args.out.h - top), columns = args.out.w - run * RUN;
    float acc[SIZE][RUN] = {};
    row_words<SPAN> next = {};
    next.load(args.in, at, from, on_edge);
#pragma unroll 1
    for (int row = 1 - SIZE; row < rows; row++, to += args.out.h_stride) {
        unsigned bytes[SPAN];
        next.unpack(bytes);
        at.y++, from += args.in.image.h_stride;
        if (row + 1 < rows)
            next.load(args.in, at, from, on_edge);
        add_row<SIZE, DILATION, SEPARABLE>(acc, bytes, args.bias, weights);
        if (row >= 0)
            store_run(to, columns, acc[SIZE - 1]);
    }
}

using kernel_pointer = void (*)(bytes_arguments, param_weights);

/* For grey, RGB and RGBA pixels. */
template <int SIZE, bool SEPARABLE> kernel_pointer pick_dilation(ptrdiff_t dilation)
{
    return dilation == 1   ? bytes_kernel<SIZE, 1, SEPARABLE>
           : dilation == 3 ? bytes_kernel<SIZE, 3, SEPARABLE>
           : dilation == 4 ? bytes_kernel<SIZE, 4, SEPARABLE>
                           : nullptr;
}

kernel_pointer pick_kernel(const flat_problem &problem)
{
    const ptrdiff_t size = problem.y.taps == problem.x.taps ? problem.x.taps : 0;
    const ptrdiff_t dilation = problem.x.dilation;
    if (problem.weights)
        return size == 3   ? pick_dilation<3, false>(dilation)
               : size == 5 ? pick_dilation<5, false>(dilation)
                           : nullptr;
    return size == 3   ? pick_dilation<3, true>(dilation)
           : size == 5 ? pick_dilation<5, true>(dilation)
           : size == 7 ? pick_dilation<7, true>(dilation)
           : size == 9 ? pick_dilation<9, true>(dilation)
                       : nullptr;
}

struct bytes_shape {
    ptrdiff_t first_inner_run, inner_runs, edge_runs;
    ptrdiff_t rows, bands, edge_bands, edge_threads, threads;
};

bytes_shape shape_threads(const conv_context *ctx, const flat_problem &problem)
{
    /* Aligned words reach up to 3 bytes past either end of the samples. */
    const ptrdiff_t runs = convi_div_up(problem.out.w, RUN), pad = problem.x.pad;
    const ptrdiff_t reach = 4 * words_for(int(convi_window_span(&problem.x)) - 1 + RUN + 3);
    const ptrdiff_t last_start = problem.in.w + pad - reach;
    bytes_shape shape = {};
    shape.first_inner_run = convi_div_up(convi_max(pad, 0) + 3, RUN);
    shape.inner_runs =
        convi_min(last_start < 0 ? 0 : last_start / RUN + 1, runs) - shape.first_inner_run;
    shape.edge_runs = runs - shape.inner_runs;

    /* Threads get fewer rows, and so more halo, if the GPU would not be filled twice over. */
    const ptrdiff_t planes = problem.out.n * problem.out.c;
    const ptrdiff_t wanted = 2048 * ptrdiff_t(convi_cuda(ctx)->multiprocessors);
    shape.rows = convi_clamp(planes * runs * problem.out.h / wanted, problem.y.taps, MAX_ROWS);
    shape.bands = convi_div_up(problem.out.h, shape.rows);
    shape.edge_bands = convi_div_up(problem.out.h, EDGE_ROWS);
    shape.edge_threads = convi_round_up(planes * shape.edge_bands * shape.edge_runs, WARP);
    shape.threads = shape.edge_threads + planes * shape.bands * shape.inner_runs;
    return shape;
}

bool is_byte(float value)
{
    return value >= 0 && value <= UINT8_MAX && value == floorf(value);
}

bool can_scale(const float *weights, ptrdiff_t count)
{
    for (ptrdiff_t i = 0; i < count; i++)
        if (fabsf(weights[i]) > MAX_WEIGHT)
            return false;
    return true;
}

double cost(const conv_context *ctx, const flat_problem &p, const bytes_shape &shape)
{
    /* An edge thread's latency bounds the kernel's time. */
    constexpr double EDGE_ROW_SECONDS = 2e-6;
    const double rows = double(shape.rows + p.y.taps - 1);
    const double taps = double(p.weights ? p.y.taps * p.x.taps : p.y.taps + p.x.taps);
    const double row = RUN * (taps + 4) + 1.5 * double(convi_window_span(&p.x)) + 25;
    const double threads = double(shape.threads);
    return fmax(estimate_seconds(ctx, p, threads, rows * row),
                double(EDGE_ROWS + p.y.taps) * EDGE_ROW_SECONDS);
}

convi_estimate configure(const conv_context *ctx, const convi_problem *given, void *config)
{
    const flat_problem p = flatten(*given);
    if (p.in.w_stride != 1 || p.out.w_stride != 1 || !convi_channels_alike(given))
        return convi_decline("it needs packed rows, with every channel filtered alike");
    if (p.y.stride != 1 || p.x.stride != 1 || p.y.dilation != 1 || p.epilogue.has_residual ||
        convi_has_activation(&p))
        return convi_decline("it has no stride, dilation, residual or activation");
    if (!pick_kernel(p))
        return convi_decline(
            "it takes 3x3 and 5x5, and up to 9x9 if separable, on pixels of 1, 3 or 4 samples");
    if ((p.border == CONV_BORDER_CONSTANT && !is_byte(float(p.border_value))) ||
        !(p.weights ? can_scale(p.weights, p.y.taps * p.x.taps)
                    : can_scale(p.row, p.x.taps) && can_scale(p.column, p.y.taps)))
        return convi_decline("it needs a border value that is a byte, and weights of at most 2^20");
    if (!fits_tiles(p))
        return convi_decline(TOO_LARGE_FOR_INT);
    const bytes_shape &shape = set_config(config, shape_threads(ctx, p));
    if (shape.inner_runs <= 0 || shape.threads > INT32_MAX - THREADS)
        return convi_decline("the image is too narrow, or too large to number in 32 bits");
    return convi_takes(cost(ctx, p, shape));
}

conv_status prepare(const conv_context *ctx, const convi_problem *problem, const void *config,
                    convi_op **op)
{
    const auto &shape = *static_cast<const bytes_shape *>(config);
    const flat_problem p = flatten(*problem);
    const kernel_launch<bytes_arguments> plan = {
        pick_kernel(p),
        nullptr,
        {make_source(p, p.pixel, 1, 1),
         make_view(p.out, 1),
         int(p.y.pad),
         int(p.x.pad),
         p.epilogue.bias[0] / SUM_SCALE,
         {convi_make_divisor(shape.edge_runs), convi_make_divisor(shape.edge_bands), EDGE_ROWS},
         {convi_make_divisor(shape.inner_runs), convi_make_divisor(shape.bands), int(shape.rows)},
         int(shape.first_inner_run),
         int(shape.edge_threads),
         convi_make_divisor(p.out.c),
         int(p.out.n)},
        convi_div_up(shape.threads, THREADS),
        THREADS,
        0};
    const ptrdiff_t size = p.x.taps;
    const auto pack = [&](float *packed) {
        for (ptrdiff_t i = 0; i < (p.weights ? size * size : size); i++)
            packed[i] = (p.weights ? p.weights : p.row)[i] * WEIGHT_SCALE;
        if (!p.weights)
            memcpy(packed + size, p.column, size * sizeof(float));
    };
    return prepare_launch(ctx, plan, size * size, pack, op);
}

} // namespace
} // namespace convi

const convi_algorithm convi_cuda_bytes = {"bytes", CONVI_TYPES_U8, convi::configure,
                                          convi::prepare};
