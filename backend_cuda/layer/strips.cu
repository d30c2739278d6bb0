/*
 * Layers with short sums: depthwise, in small groups, or the first of a network. A thread has a
 * quad of filters and a strip of pixels, one above another, whose windows share their loads.
 */
#include "backend_cuda/algorithms.h"
#include "backend_cuda/layer/float4.cuh"
#include "backend_cuda/runtime/op.cuh"

#include <type_traits>

namespace convi
{
namespace
{

constexpr int THREADS = 128;
constexpr double MAX_TERMS = 1024;

/* What a quad of filters reads at a time. */
enum mixing {
    DEPTHWISE, /* A quad of channels, one for each filter. */
    BY_QUADS,  /* A quad of its group's channels. */
    SINGLY,    /* One of them. */
    LONE       /* Depthwise, where quads are not whole: "quads" are then single filters. */
};

template <mixing MIXING> using quad_of = std::conditional_t<MIXING == LONE, float, float4>;

__host__ __device__ constexpr int quad_size(mixing mix)
{
    return mix == LONE ? 1 : QUAD;
}

/* The weights are quads of filters: the biases, then [x][channel][y][quad]. */
struct strips_arguments {
    view in;
    quad_epilogue finish;
    short_axis y, x;
    divisor quads, group_quads, out_w, strips;
    divisor inner, outer;  /* Lone filters count fastest, or on planes slowest. */
    int channels, filters; /* Of a group. A depthwise layer counts as one group with one channel. */
    unsigned threads;
    float border_value;
    bool whole_quads;
};

void bind(strips_arguments &arguments, const convi_operands &operands)
{
    arguments.in.data = convi_pointer(operands.in);
    arguments.whole_quads &= starts_quad(arguments.in.data);
    bind(arguments.finish, operands);
}

/* Seven rows divide the maps of networks for 224 x 224 images. A `stride` of 0 is for any. */
__host__ __device__ constexpr int strip_rows(int stride)
{
    return stride == 1 ? 7 : 4;
}

/* Adds TAPS rows of one column of taps, from the lines that the strip reads for them. */
template <mixing MIXING, int TAPS, int STRIDE, int LINES, int ROWS, class Quad>
__device__ __forceinline__ void add_column(const strips_arguments &job, const Quad *weights,
                                           Quad (&lines)[LINES], Quad (&sums)[ROWS])
{
    constexpr int CHANNELS = MIXING == BY_QUADS ? QUAD : 1;
#pragma unroll
    for (int i = 0; i < CHANNELS * TAPS; i++) {
        const int c = i / TAPS, tap = i % TAPS;
        const Quad weight =
            __ldg(weights + (c * (TAPS > 1 ? TAPS : job.y.taps) + tap) * job.quads.value);
#pragma unroll
        for (int row = 0; row < ROWS; row++) {
            Quad line = lines[row * STRIDE + tap];
            if constexpr (MIXING == BY_QUADS || MIXING == SINGLY)
                line = spread(lane(line, c));
            multiply_add(sums[row], line, weight);
        }
    }
}

/*
 * `top` is the first sample of the strip's first window, and read(address) gives the samples there.
 * A STRIDE of 0 takes the rows of taps one by one, at any stride and dilation. PLAIN is for
 * interleaved RGB, with all the windows inside the image.
 */
template <mixing MIXING, int TAPS, int STRIDE, bool PLAIN, int ROWS, class Sample, class Read>
__device__ __forceinline__ void add_windows(const strips_arguments &job, const Sample *data,
                                            const quad_of<MIXING> *weights, position top, Read read,
                                            quad_of<MIXING> (&sums)[ROWS])
{
    using Quad = quad_of<MIXING>;
    constexpr int CHANNELS = MIXING == BY_QUADS ? QUAD : 1, SPACING = STRIDE ? STRIDE : 1;
    constexpr int LINES = (ROWS - 1) * SPACING + TAPS;
    const int gap = STRIDE ? 1 : job.y.stride, tap_rows = STRIDE ? 1 : job.y.taps;
    const int channels = MIXING == DEPTHWISE || MIXING == LONE ? 1 : PLAIN ? 3 : job.channels;
    const ptrdiff_t line_stride = ptrdiff_t(gap) * job.in.h_stride;
#pragma unroll 1
    for (int y = 0; y < tap_rows; y++, top.y += job.y.dilation) {
        unsigned rows = 0;
#pragma unroll
        for (int line = 0; line < LINES; line++)
            rows |= unsigned(unsigned(top.y + line * gap) < unsigned(job.in.h)) << line;
        const Sample *pixel = data + offset(job.in, top);
        const Quad *column = weights + y * job.quads.value;
#pragma unroll 1
        for (int x = 0; x < job.x.taps; x++, pixel += ptrdiff_t(job.x.dilation) * job.in.w_stride) {
            const unsigned inside =
                unsigned(top.x + x * job.x.dilation) < unsigned(job.in.w) ? rows : 0;
            ptrdiff_t channel = 0;
#pragma unroll(MIXING == SINGLY && TAPS > 1 ? 3 : MIXING == BY_QUADS && TAPS == 1 ? 2 : 1)
            for (int c = 0; c < channels; c += CHANNELS) {
                Quad lines[LINES];
                const Sample *at = pixel + (PLAIN ? 0 : channel);
#pragma unroll
                for (int line = 0; line < LINES; line++, at += line_stride) {
                    asm("" : "+l"(at)); /* Else each address is worked out from the start. */
                    __builtin_assume(__isGlobal(at));
                    lines[line] = PLAIN                ? read(at + c)
                                  : inside >> line & 1 ? read(at)
                                                       : spread<Quad>(job.border_value);
                }
                add_column<MIXING, TAPS, SPACING>(job, column, lines, sums);
                channel += MIXING == BY_QUADS ? QUAD : job.in.c_stride;
                column += CHANNELS * job.y.taps * job.quads.value;
            }
        }
    }
}

/* For any type and alignment. Only the first `lanes` filters of the quad exist. */
template <mixing MIXING, int ROWS>
__device__ __forceinline__ void add_any_windows(const strips_arguments &job, const float4 *weights,
                                                position top, int lanes, float4 (&sums)[ROWS])
{
    with_samples(job.in.type, job.in.data, [&](const auto *data) {
        const auto read = [&](const auto *at) {
            float4 quad = spread(*at);
#pragma unroll
            for (int c = 1; c < QUAD; c++)
                if (MIXING == DEPTHWISE && c < lanes)
                    lane(quad, c) = at[c * job.in.c_stride];
            return quad;
        };
        add_windows<MIXING == DEPTHWISE ? DEPTHWISE : SINGLY, 1, 0, false>(job, data, weights, top,
                                                                           read, sums);
    });
}

template <mixing MIXING, int TAPS, int STRIDE, int ROWS>
__device__ __forceinline__ void add_quads(const strips_arguments &job, const float4 *weights,
                                          position top, int lanes, float4 (&sums)[ROWS])
{
    const auto *data = static_cast<const float *>(job.in.data);
    const auto read = [](const float *at) {
        return MIXING == SINGLY ? spread(*at) : *reinterpret_cast<const float4 *>(at);
    };
    const auto is_plain = [&] {
        return job.channels == 3 && job.in.c_stride == 1 && top.y >= 0 &&
               top.y + (ROWS - 1) * STRIDE + TAPS <= job.in.h && top.x >= 0 &&
               top.x + (job.x.taps - 1) * job.x.dilation < job.in.w;
    };
    if (MIXING == SINGLY ? job.in.type != CONV_F32 : !job.whole_quads)
        add_any_windows<MIXING>(job, weights, top, lanes, sums);
    else if (MIXING == SINGLY && STRIDE != 0 && __all_sync(__activemask(), is_plain()))
        add_windows<MIXING, TAPS, STRIDE, true>(job, data, weights, top, read, sums);
    else
        add_windows<MIXING, TAPS, STRIDE, false>(job, data, weights, top, read, sums);
}

template <mixing MIXING, int TAPS, int STRIDE>
__global__ __launch_bounds__(THREADS, STRIDE == 0 || MIXING >= SINGLY ? 6 : 4) void strips_kernel(
    const __grid_constant__ strips_arguments job, const global_weights packed)
{
    using Quad = quad_of<MIXING>;
    constexpr int ROWS = strip_rows(STRIDE);
    await_previous_kernel<TRIGGER_FIRST>();
    const unsigned index = blockIdx.x * THREADS + threadIdx.x;
    if (index >= job.threads)
        return;
    int image = int(index);
    int quad = split(image, MIXING == LONE ? job.inner : job.quads);
    const int x = split(image, job.out_w);
    const int y = split(image, job.strips) * ROWS;
    if (MIXING == LONE)
        quad += split(image, job.outer);
    int group = quad;
    const int filter = split(group, job.group_quads) * quad_size(MIXING);

    const Quad *bias = reinterpret_cast<const Quad *>(packed.floats) + quad;
    const Quad *weights = bias + job.quads.value;
    const Quad own_bias = __ldg(bias);
    Quad sums[ROWS] = {};
    const position top = {image,
                          MIXING == DEPTHWISE || MIXING == LONE ? filter : group * job.channels,
                          y * job.y.stride - job.y.pad, x * job.x.stride - job.x.pad};
    const position first = {image, group * job.filters + filter, y, x};
    if constexpr (MIXING == LONE) {
        const auto read = [](const float *at) { return *at; };
        add_windows<LONE, TAPS, STRIDE, false>(job, static_cast<const float *>(job.in.data),
                                               weights, top, read, sums);
#pragma unroll
        for (float &sum : sums)
            sum += own_bias;
        store_column(job.finish, first, job.finish.out.h - y, sums);
    } else {
        const int lanes = job.filters - filter;
        add_quads<MIXING, TAPS, STRIDE>(job, weights, top, lanes, sums);
#pragma unroll
        for (float4 &sum : sums)
            add(sum, own_bias);
        const auto row_lanes = [&](int row) { return y + row < job.finish.out.h ? lanes : 0; };
        store_quads(job.finish, first, {0, 0, 1, 0}, row_lanes, sums);
    }
}

struct variant {
    mixing mix;
    int taps, stride;
    void (*kernel)(strips_arguments, global_weights);
};

template <mixing MIXING, int TAPS = 1, int STRIDE = 0> constexpr variant make_variant()
{
    return {MIXING, TAPS, STRIDE, strips_kernel<MIXING, TAPS, STRIDE>};
}

/* The first that fits is taken. */
const variant variants[] = {
    make_variant<DEPTHWISE, 3, 1>(),
    make_variant<DEPTHWISE, 3, 2>(),
    make_variant<DEPTHWISE, 5, 1>(),
    make_variant<DEPTHWISE, 5, 2>(),
    make_variant<DEPTHWISE, 7, 1>(),
    make_variant<DEPTHWISE>(),
    make_variant<BY_QUADS, 3, 1>(),
    make_variant<BY_QUADS>(),
    make_variant<SINGLY, 3, 2>(),
    make_variant<SINGLY>(),
    make_variant<LONE, 3, 1>(),
    make_variant<LONE, 3, 2>(),
    make_variant<LONE, 5, 1>(),
    make_variant<LONE, 5, 2>(),
    make_variant<LONE, 7, 1>(),
    make_variant<LONE, 7, 2>(),
    make_variant<LONE>(),
};

struct strips_shape {
    const variant *choice = variants;
    ptrdiff_t channels, filters, group_quads, quads, strips;
    bool whole_quads;
    double threads;

    explicit strips_shape(const convi_problem &problem)
    {
        const bool depthwise = problem.groups == problem.in.c && problem.groups == problem.out.c;
        channels = problem.in.c / problem.groups;
        filters = depthwise ? problem.out.c : problem.out.c / problem.groups;
        whole_quads = convi_is_float4_aligned(&problem.in, depthwise ? filters : channels);
        const bool is_lone = depthwise && !whole_quads && problem.in.type == CONV_F32;
        const mixing mix = is_lone ? LONE : depthwise ? DEPTHWISE : whole_quads ? BY_QUADS : SINGLY;
        const convi_axis &y = problem.y;
        while (choice->mix != mix ||
               (choice->stride != 0 &&
                (choice->taps != y.taps || choice->stride != y.stride || y.dilation != 1)))
            choice++;
        group_quads = convi_div_up(filters, quad_size(mix));
        quads = problem.out.c / filters * group_quads;
        strips = convi_div_up(problem.out.h, strip_rows(choice->stride));
        threads = double(problem.out.n * strips * problem.out.w) * double(quads);
    }
};

double cost(const conv_context *ctx, const convi_problem *problem, const strips_shape &shape)
{
    /* In instructions: a load with its address and its share of the L1 cache, and a wait for it. */
    constexpr double QUAD_LOAD = 10, SINGLE_LOAD = 5, LATENCY = 150;
    const variant &choice = *shape.choice;
    const bool is_single = choice.mix == SINGLY || choice.mix == LONE;
    const bool is_fast = is_single ? problem->in.type == CONV_F32 : shape.whole_quads;
    const int rows = strip_rows(choice.stride), taps = is_fast ? choice.taps : 1;
    const int channels = choice.mix == BY_QUADS ? QUAD : 1;
    const int lines = taps > 1 ? (rows - 1) * choice.stride + taps : rows;
    const int size = quad_size(choice.mix);
    const bool is_depthwise = choice.mix == DEPTHWISE || choice.mix == LONE;
    const double apart = problem->out.c_stride == 1
                             ? double(problem->in.c_stride)
                             : double(problem->in.w_stride * problem->x.stride);
    const double scattered = is_depthwise ? fmin(fabs(apart), 8) : 1;
    const double load = scattered * (is_single ? SINGLE_LOAD
                                     : is_fast ? QUAD_LOAD
                                               : QUAD * SINGLE_LOAD);
    const double weight = size == 1 ? SINGLE_LOAD : QUAD_LOAD;
    const double column = lines * load + channels * taps * (weight + rows * size);
    const double columns = convi_filter_taps(problem) / (channels * taps);
    return fmax(estimate_seconds(ctx, *problem, shape.threads,
                                 columns * column + store_cost(rows * size)),
                estimate_seconds(ctx, *problem, 1, columns * LATENCY)) +
           (size == QUAD ? ragged_seconds(*problem, shape.filters) : 0);
}

convi_estimate configure(const conv_context *ctx, const convi_problem *problem, void *config)
{
    if (const char *why_not = check_layer(*problem))
        return convi_decline(why_not);
    const strips_shape &shape = set_config(config, strips_shape(*problem));
    if (problem->out.c < QUAD || (problem->out.c_stride != 1 && shape.choice->mix != LONE))
        return convi_decline(
            "it needs 4 filters or more, and a channels-last output unless it is depthwise");
    if (convi_filter_taps(problem) > MAX_TERMS || !convi_plain_sum_suffices(problem))
        return convi_decline("it takes sums of up to 1,024 terms, and fewer for integer outputs");
    if (shape.threads > INT32_MAX || double(shape.quads) * (MAX_TERMS + 1) > INT32_MAX)
        return convi_decline("it has too many strips or weights to number in 32 bits");
    return convi_takes(cost(ctx, problem, shape));
}

conv_status prepare(const conv_context *ctx, const convi_problem *problem, const void *config,
                    convi_op **op)
{
    const auto &shape = *static_cast<const strips_shape *>(config);
    const auto threads = ptrdiff_t(shape.threads);
    const ptrdiff_t inner = problem->out.c_stride == 1 ? shape.quads : 1;
    const kernel_launch<strips_arguments> plan = {
        nullptr,
        shape.choice->kernel,
        {make_view(problem->in, 1), make_quad_epilogue(*problem, shape.filters),
         make_short_axis(problem->y), make_short_axis(problem->x), make_divisor(shape.quads),
         make_divisor(shape.group_quads), make_divisor(problem->out.w), make_divisor(shape.strips),
         make_divisor(inner), make_divisor(shape.quads / inner), int(shape.channels),
         int(shape.filters), unsigned(threads), problem->border_value, shape.whole_quads},
        convi_div_up(threads, THREADS),
        THREADS,
        0};
    const ptrdiff_t size = quad_size(shape.choice->mix), pitch = shape.quads * size;
    const auto pack = [&](float *packed) {
        for (ptrdiff_t k = 0; k < problem->out.c; k++) {
            float *at = packed + k / shape.filters * shape.group_quads * size + k % shape.filters;
            *at = problem->epilogue.bias[k];
            for (ptrdiff_t x = 0; x < problem->x.taps; x++)
                for (ptrdiff_t c = 0; c < shape.channels; c++)
                    for (ptrdiff_t y = 0; y < problem->y.taps; y++)
                        *(at += pitch) = convi_weight(problem, k, c, y, x);
        }
    };
    return prepare_launch(ctx, plan, (ptrdiff_t(convi_filter_taps(problem)) + 1) * pitch, pack, op);
}

} // namespace
} // namespace convi

const convi_algorithm convi_cuda_strips = {"strips", CONVI_TYPES_F32_U8_U16, convi::configure,
                                           convi::prepare, true};
