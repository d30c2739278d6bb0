/*
 * Direct convolution for layers with short sums: depthwise, in small groups, or the first of a
 * network. A thread computes a float4 of filters for a column of pixels, whose windows share their
 * loads.
 */
#include "backend_cuda/layer/float4.cuh"
#include "backend_cuda/runtime/op.cuh"

#include <type_traits>

namespace convi
{
namespace
{

constexpr int THREADS = 128;
constexpr double MAX_TERMS = 1024;

/* How a thread loads its input channels. */
enum channel_mode {
    DEPTHWISE,       /* A float4 of channels, one for each filter. */
    GROUP_FLOAT4,    /* A float4 of the group's channels, which all its filters use. */
    GROUP_SCALAR,    /* One of the group's channels. */
    DEPTHWISE_SCALAR /* One channel for one filter, where float4 loads are not possible. */
};

template <channel_mode MODE>
using vector_of = std::conditional_t<MODE == DEPTHWISE_SCALAR, float, float4>;

__host__ __device__ constexpr int vector_size(channel_mode mode)
{
    return mode == DEPTHWISE_SCALAR ? 1 : VECTOR;
}

/* The weights are vectors of filters: the biases, then [x][channel][y][vector]. */
struct strips_arguments {
    view in;
    float4_epilogue output;
    int_axis y, x;
    convi_divisor vectors, group_vectors, out_w, bands;
    /* For DEPTHWISE_SCALAR: the filter varies fastest, or if planar slowest. */
    convi_divisor inner, outer;
    /* In each group. A depthwise layer counts as one group of one channel. */
    int channels, filters;
    unsigned threads;
    float border_value;
    bool is_vectorised;
};

void bind(strips_arguments &arguments, const convi_operands &operands)
{
    arguments.in.data = convi_pointer(operands.in);
    arguments.is_vectorised &= is_float4_address(arguments.in.data);
    bind(arguments.output, operands);
}

/* Seven rows divide the maps of networks for 224 x 224 images. A `stride` of 0 is for any. */
__host__ __device__ constexpr int thread_rows(int stride)
{
    return stride == 1 ? 7 : 4;
}

/* Accumulates TAPS rows of one column of taps, from the input rows in `lines`. */
template <channel_mode MODE, int TAPS, int STRIDE, int LINES, int ROWS, class Vector>
__device__ __forceinline__ void add_column(const strips_arguments &args, const Vector *weights,
                                           Vector (&lines)[LINES], Vector (&acc)[ROWS])
{
    constexpr int CHANNELS = MODE == GROUP_FLOAT4 ? VECTOR : 1;
#pragma unroll
    for (int i = 0; i < CHANNELS * TAPS; i++) {
        const int c = i / TAPS, tap = i % TAPS;
        const Vector weight =
            __ldg(weights + (c * (TAPS > 1 ? TAPS : args.y.taps) + tap) * args.vectors.value);
#pragma unroll
        for (int row = 0; row < ROWS; row++) {
            Vector line = lines[row * STRIDE + tap];
            if constexpr (MODE == GROUP_FLOAT4 || MODE == GROUP_SCALAR)
                line = broadcast(lane(line, c));
            multiply_add(acc[row], line, weight);
        }
    }
}

/*
 * `top` is the first sample of the thread's first window, and read(address) loads the samples
 * there. A STRIDE of 0 takes the rows of taps one by one, at any stride and dilation. INNER_RGB is
 * for interleaved RGB, with all the windows inside the image.
 */
template <channel_mode MODE, int TAPS, int STRIDE, bool INNER_RGB, int ROWS, class Sample,
          class Read>
__device__ __forceinline__ void add_windows(const strips_arguments &args, const Sample *data,
                                            const vector_of<MODE> *weights, position top, Read read,
                                            vector_of<MODE> (&acc)[ROWS])
{
    using Vector = vector_of<MODE>;
    constexpr int CHANNELS = MODE == GROUP_FLOAT4 ? VECTOR : 1, SPACING = STRIDE ? STRIDE : 1;
    constexpr int LINES = (ROWS - 1) * SPACING + TAPS;
    const int gap = STRIDE ? 1 : args.y.stride, tap_rows = STRIDE ? 1 : args.y.taps;
    const int channels = MODE == DEPTHWISE || MODE == DEPTHWISE_SCALAR ? 1
                         : INNER_RGB                                   ? 3
                                                                       : args.channels;
    const ptrdiff_t line_stride = ptrdiff_t(gap) * args.in.h_stride;
#pragma unroll 1
    for (int y = 0; y < tap_rows; y++, top.y += args.y.dilation) {
        unsigned rows = 0;
#pragma unroll
        for (int line = 0; line < LINES; line++)
            rows |= unsigned(unsigned(top.y + line * gap) < unsigned(args.in.h)) << line;
        const Sample *pixel = data + offset(args.in, top);
        const Vector *column = weights + y * args.vectors.value;
#pragma unroll 1
        for (int x = 0; x < args.x.taps;
             x++, pixel += ptrdiff_t(args.x.dilation) * args.in.w_stride) {
            const unsigned inside =
                unsigned(top.x + x * args.x.dilation) < unsigned(args.in.w) ? rows : 0;
            ptrdiff_t channel = 0;
#pragma unroll(MODE == GROUP_SCALAR && TAPS > 1 ? 3 : MODE == GROUP_FLOAT4 && TAPS == 1 ? 2 : 1)
            for (int c = 0; c < channels; c += CHANNELS) {
                Vector lines[LINES];
                const Sample *at = pixel + (INNER_RGB ? 0 : channel);
#pragma unroll
                for (int line = 0; line < LINES; line++, at += line_stride) {
                    asm("" : "+l"(at)); /* Else each address is worked out from the start. */
                    __builtin_assume(__isGlobal(at));
                    lines[line] = INNER_RGB            ? read(at + c)
                                  : inside >> line & 1 ? read(at)
                                                       : broadcast<Vector>(args.border_value);
                }
                add_column<MODE, TAPS, SPACING>(args, column, lines, acc);
                channel += MODE == GROUP_FLOAT4 ? VECTOR : args.in.c_stride;
                column += CHANNELS * args.y.taps * args.vectors.value;
            }
        }
    }
}

/* The path for any type and alignment. Only the vector's first `lanes` filters exist. */
template <channel_mode MODE, int ROWS>
__device__ __forceinline__ void add_any_windows(const strips_arguments &args, const float4 *weights,
                                                position top, int lanes, float4 (&acc)[ROWS])
{
    with_samples(args.in.type, args.in.data, [&](const auto *data) {
        const auto read = [&](const auto *at) {
            float4 vector = broadcast(*at);
#pragma unroll
            for (int c = 1; c < VECTOR; c++)
                if (MODE == DEPTHWISE && c < lanes)
                    lane(vector, c) = at[c * args.in.c_stride];
            return vector;
        };
        add_windows<MODE == DEPTHWISE ? DEPTHWISE : GROUP_SCALAR, 1, 0, false>(args, data, weights,
                                                                               top, read, acc);
    });
}

template <channel_mode MODE, int TAPS, int STRIDE, int ROWS>
__device__ __forceinline__ void add_vectors(const strips_arguments &args, const float4 *weights,
                                            position top, int lanes, float4 (&acc)[ROWS])
{
    const auto *data = static_cast<const float *>(args.in.data);
    const auto read = [](const float *at) {
        return MODE == GROUP_SCALAR ? broadcast(*at) : *reinterpret_cast<const float4 *>(at);
    };
    const auto is_inner_rgb = [&] {
        return args.channels == 3 && args.in.c_stride == 1 && top.y >= 0 &&
               top.y + (ROWS - 1) * STRIDE + TAPS <= args.in.h && top.x >= 0 &&
               top.x + (args.x.taps - 1) * args.x.dilation < args.in.w;
    };
    if (MODE == GROUP_SCALAR ? args.in.type != CONV_F32 : !args.is_vectorised)
        add_any_windows<MODE>(args, weights, top, lanes, acc);
    else if (MODE == GROUP_SCALAR && STRIDE != 0 && __all_sync(__activemask(), is_inner_rgb()))
        add_windows<MODE, TAPS, STRIDE, true>(args, data, weights, top, read, acc);
    else
        add_windows<MODE, TAPS, STRIDE, false>(args, data, weights, top, read, acc);
}

template <channel_mode MODE, int TAPS, int STRIDE>
__global__
__launch_bounds__(THREADS, STRIDE == 0 || MODE >= GROUP_SCALAR ? 6 : 4) void strips_kernel(
    const __grid_constant__ strips_arguments args, const global_weights packed)
{
    using Vector = vector_of<MODE>;
    constexpr int ROWS = thread_rows(STRIDE);
    await_previous_kernel<TRIGGER_FIRST>();
    const unsigned index = blockIdx.x * THREADS + threadIdx.x;
    if (index >= args.threads)
        return;
    int image = int(index);
    int vector = fast_divmod(image, MODE == DEPTHWISE_SCALAR ? args.inner : args.vectors);
    const int x = fast_divmod(image, args.out_w);
    const int y = fast_divmod(image, args.bands) * ROWS;
    if (MODE == DEPTHWISE_SCALAR)
        vector += fast_divmod(image, args.outer);
    int group = vector;
    const int filter = fast_divmod(group, args.group_vectors) * vector_size(MODE);

    const Vector *bias = reinterpret_cast<const Vector *>(packed.floats) + vector;
    const Vector *weights = bias + args.vectors.value;
    const Vector own_bias = __ldg(bias);
    Vector acc[ROWS] = {};
    const position top = {
        image, MODE == DEPTHWISE || MODE == DEPTHWISE_SCALAR ? filter : group * args.channels,
        y * args.y.stride - args.y.pad, x * args.x.stride - args.x.pad};
    const position first = {image, group * args.filters + filter, y, x};
    if constexpr (MODE == DEPTHWISE_SCALAR) {
        const auto read = [](const float *at) { return *at; };
        add_windows<DEPTHWISE_SCALAR, TAPS, STRIDE, false>(
            args, static_cast<const float *>(args.in.data), weights, top, read, acc);
#pragma unroll
        for (float &sum : acc)
            sum += own_bias;
        store_column(args.output, first, args.output.out.h - y, acc);
    } else {
        const int lanes = args.filters - filter;
        add_vectors<MODE, TAPS, STRIDE>(args, weights, top, lanes, acc);
#pragma unroll
        for (float4 &sum : acc)
            add(sum, own_bias);
        const auto row_lanes = [&](int row) { return y + row < args.output.out.h ? lanes : 0; };
        store_vectors(args.output, first, {0, 0, 1, 0}, row_lanes, acc);
    }
}

struct variant {
    channel_mode mode;
    int taps, stride;
    void (*kernel)(strips_arguments, global_weights);
};

template <channel_mode MODE, int TAPS = 1, int STRIDE = 0> constexpr variant make_variant()
{
    return {MODE, TAPS, STRIDE, strips_kernel<MODE, TAPS, STRIDE>};
}

/* The first that fits is taken. */
const variant variants[] = {
    make_variant<DEPTHWISE, 3, 1>(),        make_variant<DEPTHWISE, 3, 2>(),
    make_variant<DEPTHWISE, 5, 1>(),        make_variant<DEPTHWISE, 5, 2>(),
    make_variant<DEPTHWISE, 7, 1>(),        make_variant<DEPTHWISE>(),
    make_variant<GROUP_FLOAT4, 3, 1>(),     make_variant<GROUP_FLOAT4>(),
    make_variant<GROUP_SCALAR, 3, 2>(),     make_variant<GROUP_SCALAR>(),
    make_variant<DEPTHWISE_SCALAR, 3, 1>(), make_variant<DEPTHWISE_SCALAR, 3, 2>(),
    make_variant<DEPTHWISE_SCALAR, 5, 1>(), make_variant<DEPTHWISE_SCALAR, 5, 2>(),
    make_variant<DEPTHWISE_SCALAR, 7, 1>(), make_variant<DEPTHWISE_SCALAR, 7, 2>(),
    make_variant<DEPTHWISE_SCALAR>(),
};

struct strips_shape {
    const variant *choice = variants;
    ptrdiff_t channels, filters, group_vectors, vectors, bands;
    bool is_vectorised;
    double threads;

    explicit strips_shape(const convi_problem &problem)
    {
        const bool depthwise = problem.groups == problem.in.c && problem.groups == problem.out.c;
        channels = problem.in.c / problem.groups;
        filters = depthwise ? problem.out.c : problem.out.c / problem.groups;
        is_vectorised = convi_is_float4_aligned(&problem.in, depthwise ? filters : channels);
        const bool is_scalar = depthwise && !is_vectorised && problem.in.type == CONV_F32;
        const channel_mode mode = is_scalar       ? DEPTHWISE_SCALAR
                                  : depthwise     ? DEPTHWISE
                                  : is_vectorised ? GROUP_FLOAT4
                                                  : GROUP_SCALAR;
        const convi_axis &y = problem.y;
        while (choice->mode != mode ||
               (choice->stride != 0 &&
                (choice->taps != y.taps || choice->stride != y.stride || y.dilation != 1)))
            choice++;
        group_vectors = convi_div_up(filters, vector_size(mode));
        vectors = problem.out.c / filters * group_vectors;
        bands = convi_div_up(problem.out.h, thread_rows(choice->stride));
        threads = double(problem.out.n * bands * problem.out.w) * double(vectors);
    }
};

double cost(const conv_context *ctx, const convi_problem *problem, const strips_shape &shape)
{
    /* In instructions: a load with its address and its share of the L1 cache, and a wait for it. */
    constexpr double VECTOR_LOAD = 10, SINGLE_LOAD = 5, LATENCY = 150;
    const variant &choice = *shape.choice;
    const bool is_single = choice.mode == GROUP_SCALAR || choice.mode == DEPTHWISE_SCALAR;
    const bool is_fast = is_single ? problem->in.type == CONV_F32 : shape.is_vectorised;
    const int rows = thread_rows(choice.stride), taps = is_fast ? choice.taps : 1;
    const int channels = choice.mode == GROUP_FLOAT4 ? VECTOR : 1;
    const int lines = taps > 1 ? (rows - 1) * choice.stride + taps : rows;
    const int size = vector_size(choice.mode);
    const bool is_depthwise = choice.mode == DEPTHWISE || choice.mode == DEPTHWISE_SCALAR;
    const double apart = problem->out.c_stride == 1
                             ? double(problem->in.c_stride)
                             : double(problem->in.w_stride * problem->x.stride);
    const double scattered = is_depthwise ? fmin(fabs(apart), 8) : 1;
    const double load = scattered * (is_single ? SINGLE_LOAD
                                     : is_fast ? VECTOR_LOAD
                                               : VECTOR * SINGLE_LOAD);
    const double weight = size == 1 ? SINGLE_LOAD : VECTOR_LOAD;
    const double column = lines * load + channels * taps * (weight + rows * size);
    const double columns = convi_filter_taps(problem) / (channels * taps);
    return fmax(estimate_seconds(ctx, *problem, shape.threads,
                                 columns * column + store_cost(rows * size)),
                estimate_seconds(ctx, *problem, 1, columns * LATENCY)) +
           (size == VECTOR ? scalar_store_seconds(*problem, shape.filters) : 0);
}

convi_estimate configure(const conv_context *ctx, const convi_problem *problem, void *config)
{
    if (const char *why_not = check_layer(*problem))
        return convi_decline(why_not);
    const strips_shape &shape = set_config(config, strips_shape(*problem));
    if (problem->out.c < VECTOR ||
        (problem->out.c_stride != 1 && shape.choice->mode != DEPTHWISE_SCALAR))
        return convi_decline(
            "it needs 4 filters or more, and a channels-last output unless it is depthwise");
    if (convi_filter_taps(problem) > MAX_TERMS || !convi_plain_sum_suffices(problem))
        return convi_decline("it takes sums of up to 1,024 terms, and fewer for integer outputs");
    if (shape.threads > INT32_MAX || double(shape.vectors) * (MAX_TERMS + 1) > INT32_MAX)
        return convi_decline("it has too many threads or weights to number in 32 bits");
    return convi_takes(cost(ctx, problem, shape));
}

conv_status prepare(const conv_context *ctx, const convi_problem *problem, const void *config,
                    convi_op **op)
{
    const auto &shape = *static_cast<const strips_shape *>(config);
    const auto threads = ptrdiff_t(shape.threads);
    const ptrdiff_t inner = problem->out.c_stride == 1 ? shape.vectors : 1;
    const kernel_launch<strips_arguments> plan = {
        nullptr,
        shape.choice->kernel,
        {make_view(problem->in, 1), make_float4_epilogue(*problem, shape.filters),
         make_int_axis(problem->y), make_int_axis(problem->x), convi_make_divisor(shape.vectors),
         convi_make_divisor(shape.group_vectors), convi_make_divisor(problem->out.w),
         convi_make_divisor(shape.bands), convi_make_divisor(inner),
         convi_make_divisor(shape.vectors / inner), int(shape.channels), int(shape.filters),
         unsigned(threads), float(problem->border_value), shape.is_vectorised},
        convi_div_up(threads, THREADS),
        THREADS,
        0};
    const ptrdiff_t size = vector_size(shape.choice->mode), stride = shape.vectors * size;
    const auto pack = [&](float *packed) {
        for (ptrdiff_t k = 0; k < problem->out.c; k++) {
            float *at = packed + k / shape.filters * shape.group_vectors * size + k % shape.filters;
            *at = problem->epilogue.bias[k];
            for (ptrdiff_t x = 0; x < problem->x.taps; x++)
                for (ptrdiff_t c = 0; c < shape.channels; c++)
                    for (ptrdiff_t y = 0; y < problem->y.taps; y++)
                        *(at += stride) = convi_weight(problem, k, c, y, x);
        }
    };
    return prepare_launch(ctx, plan, (ptrdiff_t(convi_filter_taps(problem)) + 1) * stride, pack,
                          op);
}

} // namespace
} // namespace convi

const convi_algorithm convi_cuda_strips = {"strips", CONVI_TYPES_WITHIN_F32, convi::configure,
                                           convi::prepare, true};
