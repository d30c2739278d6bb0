/* Turns kernel launches into a convi_op, and estimates their time. */
#ifndef CONVI_CUDA_RUNTIME_OP_CUH
#define CONVI_CUDA_RUNTIME_OP_CUH

#include "backend_cuda/runtime/launch.cuh"

#include <new>

namespace convi
{

/* An operation whose run is `plan.run(sequence, operands)`, which launches its kernels. */
template <class Plan> struct plan_op {
    convi_op op;
    const conv_context *ctx;
    Plan plan;

    static conv_status run(const convi_op *op, const convi_operands *operands)
    {
        const auto &self = *reinterpret_cast<const plan_op *>(op);
        launch_sequence sequence(self.ctx, operands->queue);
        if (sequence.status == CONV_OK)
            self.plan.run(sequence, *operands);
        return sequence.status;
    }

    static void destroy(convi_op *op)
    {
        auto *self = reinterpret_cast<plan_op *>(op);
        const conv_context *ctx = self->ctx;
        self->~plan_op();
        convi_free(ctx, self);
    }

    /* Initialises the plan from `members`. Returns NULL if there is no memory. */
    template <class... Members>
    static plan_op *create(const conv_context *ctx, const Members &...members)
    {
        void *memory = convi_allocate(ctx, 1, sizeof(plan_op));
        return memory ? new (memory) plan_op{{run, destroy}, ctx, Plan{members...}} : nullptr;
    }
};

/* Stores what an algorithm's configure() has chosen, for its prepare(). */
template <class Config> Config &set_config(void *config, const Config &chosen)
{
    CONVI_ASSERT_CONFIG_FITS(Config);
    return *new (config) Config(chosen);
}

/* The prepare() of an algorithm whose configuration is its whole plan. */
template <class Plan>
conv_status prepare_plan(const conv_context *ctx, const convi_problem *, const void *config,
                         convi_op **op)
{
    auto *self = plan_op<Plan>::create(ctx, *static_cast<const Plan *>(config));
    if (!self)
        return CONV_ERR_MEMORY;
    *op = &self->op;
    return CONV_OK;
}

/* The plan of one launch. Each run calls bind(arguments, operands) to set the addresses. */
template <class Arguments> struct launch_plan {
    void (*kernel)(Arguments);
    Arguments arguments;
    ptrdiff_t blocks;
    int threads, shared_bytes;

    void run(launch_sequence &sequence, const convi_operands &operands) const
    {
        Arguments bound = arguments;
        bind(bound, operands);
        sequence.launch(kernel, unsigned(blocks), threads, shared_bytes, bound);
    }
};

/* Two operations, of which the second reads what the first has written to the workspace. */
struct two_stage_plan {
    convi_op *first, *second;
    ptrdiff_t middle_bytes; /* The first operation's own workspace follows these. */

    ~two_stage_plan()
    {
        convi_op_destroy(first);
        convi_op_destroy(second);
    }

    void run(launch_sequence &sequence, const convi_operands &operands) const
    {
        convi_operands writing = operands, reading = operands;
        writing.out = reading.in = {convi_aligned_workspace(&operands), 0};
        writing.workspace = {writing.out.base, middle_bytes};
        sequence.status = first->run(first, &writing);
        if (sequence.status == CONV_OK)
            sequence.status = second->run(second, &reading);
    }
};

/*
 * Joins `first`, which it takes over even on failure, to the operation that make_second(&op)
 * prepares. That one must need no workspace.
 */
template <class Make>
conv_status prepare_two_stages(const conv_context *ctx, convi_op *first, ptrdiff_t middle_bytes,
                               Make make_second, convi_op **op)
{
    auto *self = plan_op<two_stage_plan>::create(ctx, first, nullptr, middle_bytes);
    const conv_status status = self ? make_second(&self->plan.second) : CONV_ERR_MEMORY;
    if (status != CONV_OK) {
        convi_op_destroy(self ? &self->op : first);
        return status;
    }
    self->op.workspace_bytes = CONVI_ALIGNMENT + middle_bytes + first->workspace_bytes;
    *op = &self->op;
    return CONV_OK;
}

/*
 * A kernel with weights takes its arguments, and then the weights in one of these two forms.
 * Nothing is kept in __constant__ symbols, which all plans would share.
 */

/* Weights that are passed as a kernel parameter, and so lie in the constant bank. */
struct param_weights {
    static constexpr int CAPACITY =
        3584 / sizeof(real); /* What the arguments leave of 4 KB of parameters. */
    real4 vectors[CAPACITY / 4];

    __device__ real4 vector(int index) const
    {
        return vectors[index];
    }
    __device__ real scalar(int index) const
    {
        return reinterpret_cast<const real *>(vectors)[index];
    }
};

/* Any number of weights, in global memory. */
struct global_weights {
    real *floats;

    __device__ real4 vector(int index) const
    {
#ifdef REAL_IS_DOUBLE
        const double2 *pairs = reinterpret_cast<const double2 *>(floats) + 2 * ptrdiff_t(index);
        const double2 low = __ldg(pairs), high = __ldg(pairs + 1);
        return {low.x, low.y, high.x, high.y};
#else
        return __ldg(reinterpret_cast<const float4 *>(floats) + index);
#endif
    }
    __device__ real scalar(ptrdiff_t index) const
    {
        return __ldg(floats + index);
    }
};

/* One launch of such a kernel. Each run calls bind(arguments, operands) to set the addresses. */
template <class Arguments> struct kernel_launch {
    /* Either may be NULL. The first is used if it is given and the weights fit. */
    void (*param_kernel)(Arguments, param_weights);
    void (*global_kernel)(Arguments, global_weights);
    Arguments arguments;
    ptrdiff_t blocks;
    int threads, shared_floats;
};

/* Allocates device memory, and uploads what `fill` writes into `count` zeroed host items. */
template <class Item, class Fill>
conv_status upload(const conv_context *ctx, size_t count, Item **memory, Fill fill)
{
    auto *host = static_cast<Item *>(convi_allocate_zeroed(ctx, count, sizeof(Item)));
    if (!host)
        return CONV_ERR_MEMORY;
    fill(host);
    void *made;
    const conv_status status = convi_gpu_upload(ctx, host, count * sizeof(Item), &made);
    *memory = static_cast<Item *>(made);
    convi_free(ctx, host);
    return status;
}

/* The plan that owns a launch's weights. */
template <class Arguments> struct weighted_plan {
    const conv_context *ctx;
    kernel_launch<Arguments> launch;
    param_weights param;
    global_weights global;

    ~weighted_plan()
    {
        convi_gpu_free(ctx, global.floats);
    }

    const void *kernel() const
    {
        return global.floats ? (const void *)launch.global_kernel
                             : (const void *)launch.param_kernel;
    }

    void run(launch_sequence &sequence, const convi_operands &operands) const
    {
        Arguments arguments = launch.arguments;
        bind(arguments, operands);
        void *parameters[] = {&arguments, global.floats ? (void *)&global : (void *)&param};
        sequence.launch_untyped(kernel(), unsigned(launch.blocks), launch.threads,
                                launch.shared_floats * int(sizeof(real)), parameters);
    }
};

/* Makes an operation of one launch. `pack` writes the weights into `reals` zeros. */
template <class Arguments, class Pack>
conv_status prepare_launch(const conv_context *ctx, const kernel_launch<Arguments> &launch,
                           ptrdiff_t floats, Pack pack, convi_op **op)
{
    auto *self = plan_op<weighted_plan<Arguments>>::create(ctx, ctx, launch);
    if (!self)
        return CONV_ERR_MEMORY;
    weighted_plan<Arguments> &plan = self->plan;
    launch_sequence setup(ctx, nullptr);
    if (launch.param_kernel && floats <= param_weights::CAPACITY)
        pack(reinterpret_cast<real *>(plan.param.vectors));
    else if (setup.status == CONV_OK)
        setup.status = upload(ctx, floats, &plan.global.floats, pack);
    setup.load(plan.kernel());
    setup.allow_shared(plan.kernel(), launch.shared_floats * int(sizeof(real)));
    if (setup.status == CONV_OK)
        *op = &self->op;
    else
        convi_op_destroy(&self->op);
    return setup.status;
}

/*
 * Estimates the time of a kernel with `threads` threads of `instructions` instructions each, at an
 * H100's rates. Only the order of the estimates matters. A multiprocessor with under 256 threads is
 * no faster than one with 256.
 */
inline double estimate_seconds(const conv_context *ctx, const convi_problem &problem,
                               double threads, double instructions)
{
    constexpr double LAUNCH = 3e-6, LANE_RATE = 128 * 1.7e9, BYTE_RATE = 3e12;
    const double bytes = convi_packed_bytes(&problem.in) + convi_packed_bytes(&problem.out);
    const double resident = fmax(threads / convi_cuda(ctx)->multiprocessors, 256);
    return LAUNCH + hypot(resident * instructions / LANE_RATE, bytes / BYTE_RATE);
}

} // namespace convi

#endif
