/* Interoperation with the caller's own CUDA streams, graphs and current device. */
#define _POSIX_C_SOURCE 200809L

#include "harness.h"
#include "scenarios.h"

#include <cuda_runtime_api.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define REQUIRE_CUDA(call) REQUIRE((call) == cudaSuccess)

/* A problem whose input is on the device, and a wrapped stream of the caller's. */
typedef struct fixture {
    conv_context *ctx;
    problem p;
    resident r;
    cudaStream_t native;
    conv_run_options options;
} fixture;

/* The long filter makes a plan that needs a workspace. */
static const problem_shape short_filter = {.height = 90,
                                           .width = 130,
                                           .form = WEIGHTS_SEPARABLE,
                                           .kernel_height = 5,
                                           .kernel_width = 5},
                           long_filter = {.height = 90,
                                          .width = 130,
                                          .form = WEIGHTS_SEPARABLE,
                                          .kernel_height = 301,
                                          .kernel_width = 301};

/* False if the test is skipped. */
static bool set_up(fixture *f, problem_shape shape)
{
    if (strcmp(test_backend(), "cuda") != 0) {
        test_skip("the back end is not cuda");
        return false;
    }
    rng random = {test_seed()};
    *f = (fixture){.ctx = test_context(1), .options = CONV_RUN_OPTIONS_INIT};
    f->p = problem_create(&random, shape, NULL);
    f->r = resident_create(f->ctx, &f->p);
    REQUIRE_CUDA(cudaStreamCreate(&f->native));
    REQUIRE_OK(conv_stream_wrap(f->ctx, f->native, &f->options.stream));
    CHECK_OK(conv_copy(f->ctx, &f->p.input.view, &f->r.in, f->options.stream));
    return true;
}

/* Checks the output on the device, and that the caller's stream outlives its wrapper. */
static void finish(fixture *f)
{
    CHECK_OK(conv_copy(f->ctx, &f->r.out, &f->p.output.view, f->options.stream));
    conv_stream_destroy(f->options.stream);
    REQUIRE_CUDA(cudaStreamSynchronize(f->native));
    check_output(&f->p, f->r.plan);
    REQUIRE_CUDA(cudaStreamDestroy(f->native));
    resident_destroy(&f->r);
    problem_destroy(&f->p);
    conv_context_destroy(f->ctx);
}

static void finish_in_a_graph(fixture *f)
{
    cudaGraph_t graph;
    cudaGraphExec_t launchable;
    CHECK(conv_stream_native(f->options.stream) == f->native);
    CHECK_OK(conv_plan_run(f->r.plan, &f->r.in, &f->r.out, &f->options));
    REQUIRE_CUDA(cudaStreamBeginCapture(f->native, cudaStreamCaptureModeGlobal));
    CHECK_OK(conv_plan_run(f->r.plan, &f->r.in, &f->r.out, &f->options));
    REQUIRE_CUDA(cudaStreamEndCapture(f->native, &graph));
    REQUIRE_CUDA(cudaGraphInstantiateWithFlags(&launchable, graph, 0));

    REQUIRE_CUDA(cudaMemsetAsync(f->r.out.data, 0, conv_buffer_size(f->r.out_buffer), f->native));
    REQUIRE_CUDA(cudaGraphLaunch(launchable, f->native));
    finish(f);
    REQUIRE_CUDA(cudaGraphExecDestroy(launchable));
    REQUIRE_CUDA(cudaGraphDestroy(graph));
}

TEST(cuda_plans_are_captured_in_a_graph)
{
    fixture f;
    for (int i = 0; i < 2 && set_up(&f, i ? long_filter : short_filter); i++)
        finish_in_a_graph(&f);
}

TEST(cuda_layers_are_captured_in_a_graph)
{
    static const char *const algorithms[] = {"auto", "gemm_fma", "strips", "cublas"};
    const problem_shape layer = {.form = WEIGHTS_FULL,
                                 .channels = 96,
                                 .filters = 40,
                                 .height = 7,
                                 .width = 9,
                                 .kernel_height = 3,
                                 .kernel_width = 3,
                                 .in_layout = LAYOUT_INTERLEAVED,
                                 .out_layout = LAYOUT_INTERLEAVED};
    fixture f;
    for (int i = 0; i < COUNT_OF(algorithms) && set_up(&f, layer); i++) {
        conv_plan_options options = CONV_PLAN_OPTIONS_INIT;
        options.algorithm = algorithms[i];
        conv_plan *forced;
        const conv_status status =
            conv_plan_create(f.ctx, &f.p.desc, &f.r.in, &f.r.out, &options, &forced);
        if (status == CONV_OK) {
            conv_plan_destroy(f.r.plan);
            f.r.plan = forced;
        } else {
            CHECK_ERROR(status, CONV_ERR_UNSUPPORTED, "cuBLAS opened");
        }
        finish_in_a_graph(&f);
    }
}

TEST(cuda_other_work_leaves_a_capture_whole)
{
    fixture f;
    if (!set_up(&f, long_filter))
        return;
    cudaGraph_t graph;
    conv_plan *staged;
    REQUIRE_CUDA(cudaStreamBeginCapture(f.native, cudaStreamCaptureModeGlobal));
    resident made_meanwhile = resident_create(f.ctx, &f.p);
    REQUIRE_OK(plan_problem(f.ctx, &f.p, NULL, &staged));
    CHECK_ERROR(run_problem(staged, &f.p, &f.options), CONV_ERR_UNSUPPORTED, "host captured");
    CHECK_OK(run_problem(staged, &f.p, NULL));
    REQUIRE_CUDA(cudaStreamEndCapture(f.native, &graph));
    REQUIRE_CUDA(cudaGraphDestroy(graph));
    check_output(&f.p, staged);

    CHECK_OK(conv_plan_run(made_meanwhile.plan, &f.r.in, &f.r.out, &f.options));
    CHECK_OK(conv_stream_wait(f.ctx, f.options.stream));
    conv_plan_destroy(staged);
    resident_destroy(&made_meanwhile);
    finish(&f);
}

TEST(cuda_forked_child_gets_a_status)
{
    fixture f;
    if (!set_up(&f, short_filter))
        return;
    const pid_t child = fork();
    REQUIRE(child >= 0);
    if (child == 0) {
        const conv_status status = conv_plan_run(f.r.plan, &f.r.in, &f.r.out, &f.options);
        _exit(status == CONV_ERR_UNAVAILABLE && strstr(conv_last_error(), "forked") ? 0 : 1);
    }
    int exit_status = -1;
    CHECK(waitpid(child, &exit_status, 0) == child);
    CHECK_EQUAL(exit_status, 0);
    CHECK_OK(conv_plan_run(f.r.plan, &f.r.in, &f.r.out, &f.options));
    finish(&f);
}

TEST(cuda_current_device_is_kept)
{
    int count = 0, current = -1;
    if (cudaGetDeviceCount(&count) != cudaSuccess || count < 2) {
        test_skip("it takes two CUDA devices");
        return;
    }
    conv_context_options options = CONV_CONTEXT_OPTIONS_INIT;
    conv_context *ctx;
    options.backend = "cuda";
    options.device = 1;
    REQUIRE_OK(conv_context_create(&options, &ctx));
    check_two_streams(ctx);
    check_run_follows_its_stream(ctx);
    conv_context_destroy(ctx);
    REQUIRE_CUDA(cudaGetDevice(&current));
    CHECK_EQUAL(current, 0);
}
