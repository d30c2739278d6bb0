/* Statuses, back ends and contexts. */
#include "check.h"

static void statuses(void)
{
    CHECK_TEXT(conv_status_name(CONV_OK), "CONV_OK");
    CHECK_TEXT(conv_status_name(CONV_ERR_LIMIT), "CONV_ERR_LIMIT");
    conv_set_last_error("frame %d", 7);
    conv_set_last_error("camera: %s", conv_last_error());
    CHECK_TEXT(conv_last_error(), "camera: frame 7");
}

static int is_listed(const char *name)
{
    int i = 0;
    while (conv_backend_name(i) && !is_text(conv_backend_name(i), name))
        i++;
    return conv_backend_name(i) != NULL;
}

static void backends(void)
{
    CHECK(is_listed("scalar") && is_listed("avx2") && is_listed("avx512") && is_listed("neon"));
    CHECK(is_listed("openmp") && is_listed("cuda") && is_listed("opencl") && !is_listed("abacus"));

    conv_backend_info backend = CONV_BACKEND_INFO_INIT;
    OK(conv_backend_query("scalar", &backend));
    CHECK(backend.built && backend.available && !backend.is_gpu && backend.device_count == 1);
    CHECK_TEXT(backend.reason, "");
    CHECK(conv_backend_query("abacus", &backend) == CONV_ERR_ARGUMENT);
    CHECK(strstr(conv_last_error(), "abacus"));

    conv_device_info device = CONV_DEVICE_INFO_INIT;
    OK(conv_device_query("cpu", 0, &device));
    CHECK(!device.is_gpu && device.compute_units >= 1 && device.platform[0]);
    CHECK(conv_device_query("cpu", 1, &device) == CONV_ERR_UNAVAILABLE);

    conv_platform_info platform = CONV_PLATFORM_INFO_INIT;
    CHECK(conv_platform_query("scalar", 0, &platform) == CONV_ERR_UNAVAILABLE);

    conv_job job = CONV_JOB_INIT;
    const char *chosen;
    job.flops = job.bytes = 1000;
    OK(conv_backend_choose(&job, &chosen));
    OK(conv_backend_query(chosen, &backend));
    CHECK(backend.available && !backend.is_gpu);
}

static void *allocate(void *user, size_t bytes, size_t alignment)
{
    ++*(int *)user;
    return aligned_alloc(alignment, bytes);
}

static void release(void *user, void *memory)
{
    --*(int *)user;
    free(memory);
}

static void run(void *user, int count, void (*task)(void *, int), void *argument)
{
    (void)user;
    for (int i = 0; i < count; i++)
        task(argument, i);
}

static void contexts(void)
{
    int blocks = 0;
    conv_context *ctx;
    conv_context_options options = CONV_CONTEXT_OPTIONS_INIT;
    options.backend = "scalar";
    options.device = 0;
    options.threads = 3;
    options.executor = (conv_executor){run, NULL};
    options.allocator = (conv_allocator){allocate, release, &blocks};
    OK(conv_context_create(&options, &ctx));
    CHECK_TEXT(conv_context_backend(ctx), "scalar");
    CHECK(conv_context_threads(ctx) == 3 && !conv_context_native(ctx));
    CHECK(conv_context_executor(ctx)->run == run);
    CHECK(conv_context_allocator(ctx)->user == &blocks && blocks > 0);

    int generals = 0;
    for (int i = 0; conv_context_algorithm(ctx, i); i++)
        generals += is_text(conv_context_algorithm(ctx, i), "general");
    CHECK(generals == 1);
    conv_context_destroy(ctx);
    CHECK(blocks == 0);

    options.threads = -1;
    CHECK(conv_context_create(&options, &ctx) == CONV_ERR_ARGUMENT && !ctx);
    conv_context_destroy(NULL);

    /* A program that was built before `threads` existed. */
    options.struct_size = offsetof(conv_context_options, threads);
    OK(conv_context_create(&options, &ctx));
    CHECK(blocks == 0);
    conv_context_destroy(ctx);
}

int main(void)
{
    statuses();
    backends();
    contexts();
    return 0;
}
