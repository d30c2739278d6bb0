/* conv beside the caller's own use of OpenCL. */
#include "harness.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <string.h>

enum { WIDTH = 4, BUFFER_BYTES = 4096 };

#define REQUIRE_CL(call) REQUIRE((call) == CL_SUCCESS)

/* All of the caller's own, with a plan that correlates a row with [1 10]. */
typedef struct fixture {
    cl_device_id device;
    cl_context context;
    cl_command_queue queue;
    cl_mem buffer;
    conv_context *ctx;
    conv_plan *plan;
    conv_run_options options;
} fixture;

static conv_tensor row_in(cl_mem buffer, int64_t offset)
{
    conv_tensor row = conv_tensor_matrix(NULL, 1, WIDTH);
    row.data = buffer;
    row.offset = offset;
    row.memory = CONV_DEVICE;
    return row;
}

static cl_mem make_buffer(cl_context context)
{
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, BUFFER_BYTES, NULL, NULL);
    REQUIRE(buffer);
    return buffer;
}

static fixture set_up(void)
{
    static const float weights[] = {1, 10};
    fixture f = {.options = CONV_RUN_OPTIONS_INIT};
    conv_context *first = test_context(1);
    REQUIRE_CL(clGetContextInfo(conv_context_native(first), CL_CONTEXT_DEVICES, sizeof f.device,
                                &f.device, NULL));
    conv_context_destroy(first);
    f.context = clCreateContext(NULL, 1, &f.device, NULL, NULL, NULL);
    f.queue = clCreateCommandQueue(f.context, f.device, 0, NULL);
    REQUIRE(f.context && f.queue);
    f.buffer = make_buffer(f.context);

    conv_context_options options = CONV_CONTEXT_OPTIONS_INIT;
    conv_desc desc = CONV_DESC_INIT;
    const conv_tensor row = row_in(NULL, 0);
    options.backend = "opencl";
    options.native = f.context;
    desc.weights = conv_tensor_matrix(weights, 1, 2);
    desc.padding = CONV_PAD_SAME;
    REQUIRE_OK(conv_context_create(&options, &f.ctx));
    REQUIRE_OK(conv_stream_wrap(f.ctx, f.queue, &f.options.stream));
    REQUIRE_OK(conv_plan_create(f.ctx, &desc, &row, &row, NULL, &f.plan));
    return f;
}

/* The caller's objects outlive conv's. */
static void tear_down(fixture *f)
{
    conv_plan_destroy(f->plan);
    conv_stream_destroy(f->options.stream);
    conv_context_destroy(f->ctx);
    REQUIRE_CL(clFinish(f->queue));
    REQUIRE_CL(clReleaseMemObject(f->buffer));
    REQUIRE_CL(clReleaseCommandQueue(f->queue));
    REQUIRE_CL(clReleaseContext(f->context));
}

static conv_status run(const fixture *f, conv_tensor in, conv_tensor out)
{
    return conv_plan_run(f->plan, &in, &out, &f->options);
}

static void check_row(const fixture *f, conv_tensor in, conv_tensor out)
{
    static const float samples[WIDTH] = {1, 2, 3, 4}, expected[WIDTH] = {10, 21, 32, 43};
    float results[WIDTH] = {0};
    REQUIRE_CL(clEnqueueWriteBuffer(f->queue, in.data, CL_FALSE, in.offset, sizeof samples, samples,
                                    0, NULL, NULL));
    CHECK_OK(run(f, in, out));
    REQUIRE_CL(clEnqueueReadBuffer(f->queue, out.data, CL_TRUE, out.offset, sizeof results, results,
                                   0, NULL, NULL));
    for (int i = 0; i < WIDTH; i++)
        CHECK_EQUAL(results[i], expected[i]);
}

TEST(opencl_interop_runs_in_the_callers_context_queue_and_buffers)
{
    fixture f = set_up();
    cl_mem other = make_buffer(f.context);
    CHECK(conv_context_native(f.ctx) == f.context);
    CHECK(conv_stream_native(f.options.stream) == f.queue);
    check_row(&f, row_in(f.buffer, 4), row_in(f.buffer, BUFFER_BYTES - 4 * WIDTH));
    check_row(&f, row_in(f.buffer, 0), row_in(other, 0));
    REQUIRE_CL(clReleaseMemObject(other));
    tear_down(&f);
}

TEST(opencl_interop_sees_through_sub_buffers)
{
    enum { ORIGIN = BUFFER_BYTES / 2 };
    fixture f = set_up();
    const cl_buffer_region half = {ORIGIN, ORIGIN};
    cl_mem part = clCreateSubBuffer(f.buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &half, NULL);
    REQUIRE(part);
    check_row(&f, row_in(part, 0), row_in(f.buffer, 0));
    CHECK_ERROR(run(&f, row_in(part, 8), row_in(f.buffer, ORIGIN)), CONV_ERR_ARGUMENT, "overlap");
    CHECK_ERROR(run(&f, row_in(part, -4), row_in(f.buffer, 0)), CONV_ERR_ARGUMENT, "input -4 2048");
    REQUIRE_CL(clReleaseMemObject(part));
    tear_down(&f);
}

TEST(opencl_interop_refuses_what_is_not_the_contexts)
{
    fixture f = set_up(), foreign = set_up();
    conv_stream *stream;
    const conv_tensor own = row_in(f.buffer, 0), theirs = row_in(foreign.buffer, 0);
    CHECK_ERROR(run(&f, theirs, own), CONV_ERR_ARGUMENT, "cl_mem input another context");
    CHECK_ERROR(run(&f, own, theirs), CONV_ERR_ARGUMENT, "cl_mem output another context");
    CHECK_ERROR(conv_copy(f.ctx, &theirs, &own, NULL), CONV_ERR_ARGUMENT,
                "cl_mem source another context");
    CHECK_ERROR(run(&f, own, row_in(f.buffer, BUFFER_BYTES - 12)), CONV_ERR_ARGUMENT,
                "output 4100 4096");
    CHECK_ERROR(conv_stream_wrap(f.ctx, foreign.queue, &stream), CONV_ERR_ARGUMENT,
                "cl_command_queue another context");

    cl_command_queue unordered =
        clCreateCommandQueue(f.context, f.device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);
    if (unordered) {
        CHECK_ERROR(conv_stream_wrap(f.ctx, unordered, &stream), CONV_ERR_ARGUMENT, "out of order");
        REQUIRE_CL(clReleaseCommandQueue(unordered));
    }
    conv_context_options options = CONV_CONTEXT_OPTIONS_INIT;
    conv_context *ctx;
    options.native = f.context;
    options.backend = "scalar";
    CHECK_ERROR(conv_context_create(&options, &ctx), CONV_ERR_ARGUMENT, "scalar native");
    check_row(&f, own, row_in(f.buffer, 64));
    tear_down(&foreign);
    tear_down(&f);
}

TEST(opencl_interop_heeds_the_flags_of_buffers)
{
    fixture f = set_up();
    cl_mem read_only = clCreateBuffer(f.context, CL_MEM_READ_ONLY, BUFFER_BYTES, NULL, NULL);
    cl_mem write_only = clCreateBuffer(f.context, CL_MEM_WRITE_ONLY, BUFFER_BYTES, NULL, NULL);
    REQUIRE(read_only && write_only);
    const conv_tensor source = row_in(read_only, 0), target = row_in(write_only, 0);
    const conv_tensor free_row = row_in(f.buffer, 0);
    check_row(&f, source, target);
    CHECK_ERROR(run(&f, target, free_row), CONV_ERR_ARGUMENT, "input CL_MEM_WRITE_ONLY");
    CHECK_ERROR(run(&f, free_row, source), CONV_ERR_ARGUMENT, "output CL_MEM_READ_ONLY");

    /* The flags bind only kernels, and only a strided copy takes one. */
    conv_tensor spread = source;
    spread.stride[1] *= 2;
    CHECK_OK(conv_copy(f.ctx, &target, &source, f.options.stream));
    CHECK_ERROR(conv_copy(f.ctx, &free_row, &spread, f.options.stream), CONV_ERR_ARGUMENT,
                "strided CL_MEM_READ_ONLY");
    REQUIRE_CL(clReleaseMemObject(read_only));
    REQUIRE_CL(clReleaseMemObject(write_only));
    tear_down(&f);
}

TEST(opencl_interop_names_the_limit_of_a_buffer)
{
    fixture f = set_up();
    cl_ulong limit = 0;
    conv_buffer *buffer;
    REQUIRE_CL(clGetDeviceInfo(f.device, CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof limit, &limit, NULL));
    CHECK_ERROR(conv_buffer_create(f.ctx, CONV_BUFFER_DEVICE, (size_t)limit + 1, &buffer),
                CONV_ERR_MEMORY, "limit for a buffer");
    tear_down(&f);
}

TEST(opencl_interop_lists_the_loaders_platforms)
{
    enum { MAX_PLATFORMS = 16 };
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint count = 0;
    conv_platform_info info = CONV_PLATFORM_INFO_INIT;
    REQUIRE_CL(clGetPlatformIDs(MAX_PLATFORMS, platforms, &count));
    for (cl_uint i = 0; i < count && CHECK_OK(conv_platform_query("opencl", (int)i, &info)); i++) {
        char vendor[256];
        REQUIRE_CL(
            clGetPlatformInfo(platforms[i], CL_PLATFORM_VENDOR, sizeof vendor, vendor, NULL));
        CHECK_TEXT(info.vendor, vendor);
        CHECK(strstr(info.version, "OpenCL ") && strstr(info.profile, "_PROFILE") &&
              strstr(info.extensions, "cl_khr_icd"));
    }
    CHECK_ERROR(conv_platform_query("opencl", (int)count, &info), CONV_ERR_UNAVAILABLE, "platform");
    CHECK_ERROR(conv_platform_query("scalar", 0, &info), CONV_ERR_UNAVAILABLE, "no platforms");
}

TEST(opencl_interop_takes_no_cpu_device_for_a_gpu)
{
    conv_device_info device = CONV_DEVICE_INFO_INIT;
    conv_backend_info cuda = CONV_BACKEND_INFO_INIT;
    for (int i = 0; !device.is_gpu && conv_device_query("opencl", i, &device) == CONV_OK;)
        i++;
    REQUIRE_OK(conv_backend_query("cuda", &cuda));
    conv_job vast = CONV_JOB_INIT;
    const char *chosen = NULL;
    vast.flops = 1e18;
    CHECK_OK(conv_backend_choose(&vast, &chosen));
    CHECK_TEXT(chosen, device.is_gpu || cuda.available ? "gpu" : "cpu");
}
