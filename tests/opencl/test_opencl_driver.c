/* What conv does when the driver fails, and what it leaves behind. */
#include "../match/match_config.h"
#include "../net/random_net.h"
#include "alloc_faults.h"
#include "driver.h"
#include "workload.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <dlfcn.h>
#include <stdlib.h>

/* NULL if the test is skipped. */
static driver_state *find_driver(void)
{
    const char *path = getenv("CONV_OPENCL_LIBRARY");
    driver_state *driver = path ? dlsym(dlopen(path, RTLD_LAZY), "test_driver") : NULL;
    if (!driver)
        test_skip("CONV_OPENCL_LIBRARY does not name the tests' driver");
    return driver;
}

static int calls_left;

static bool counts_down(void)
{
    return --calls_left == 0;
}

TEST(opencl_driver_may_fail_any_call_in_opening)
{
    driver_state *driver = find_driver();
    if (!driver)
        return;
    conv_context_options options = CONV_CONTEXT_OPTIONS_INIT;
    conv_context *ctx = NULL;
    options.backend = "opencl";
    driver->refuses = counts_down;
    int call = 0;
    while (!ctx && !test_failed()) {
        calls_left = ++call;
        const conv_status status = conv_context_create(&options, &ctx);
        if (calls_left <= 0 && CHECK_ERROR(status, CONV_ERR_MEMORY, "cl CL_OUT_OF_HOST_MEMORY"))
            CHECK_EQUAL(driver->objects, 0);
    }
    driver->refuses = NULL;
    conv_context_destroy(ctx);
    CHECK_THAT(call, >, 10);
    CHECK_EQUAL(driver->objects, 0);
}

TEST(opencl_driver_may_fail_any_call_in_a_workload)
{
    driver_state *driver = find_driver();
    if (!driver)
        return;
    conv_context *ctx = test_context(1);
    const int trials = test_scaled(500);
    driver->refuses = alloc_faults_fail_device_call;
    for (int problem = 0; problem < PLAN_PROBLEMS; problem++)
        check_with_alloc_faults(ctx, plan_workload, plan_variant(problem, -1, problem % 2), trials);
    for (int variant = 0; variant < MATCH_VARIANTS; variant += 5)
        check_with_alloc_faults(ctx, match_workload, variant, trials);
    for (int variant = 0; variant < NET_VARIANTS; variant += 3)
        check_with_alloc_faults(ctx, net_workload, variant, trials);
    driver->refuses = NULL;
    report_alloc_faults();
    conv_context_destroy(ctx);
    CHECK_EQUAL(driver->objects, 0);
}

TEST(opencl_driver_compiles_a_program_once_for_each_context)
{
    driver_state *driver = find_driver();
    for (int contexts = 0; driver && contexts < 2; contexts++) {
        conv_context *ctx = test_context(1);
        driver->builds = 0;
        plan_workload(ctx, plan_variant(0, -1, true));
        CHECK_THAT(driver->builds, >, 0);
        driver->builds = 0;
        plan_workload(ctx, plan_variant(0, -1, true));
        CHECK_EQUAL(driver->builds, 0);
        conv_context_destroy(ctx);
    }
}

TEST(opencl_driver_gives_the_log_of_a_failed_build)
{
    driver_state *driver = find_driver();
    if (!driver)
        return;
    const float one = 1;
    const conv_tensor pixel = conv_tensor_matrix(&one, 1, 1);
    conv_desc desc = CONV_DESC_INIT;
    conv_context *ctx = test_context(1);
    conv_plan *plan;
    desc.weights = pixel;
    driver->corrupts_sources = true;
    CHECK_ERROR(conv_plan_create(ctx, &desc, &pixel, &pixel, NULL, &plan), CONV_ERR_DEVICE,
                "clBuildProgram CL_BUILD_PROGRAM_FAILURE no_such_type");
    driver->corrupts_sources = false;
    CHECK_OK(conv_plan_create(ctx, &desc, &pixel, &pixel, NULL, &plan));
    conv_plan_destroy(plan);
    conv_context_destroy(ctx);
    CHECK_EQUAL(driver->objects, 0);
}

TEST(opencl_driver_may_limit_a_kernel_below_the_device)
{
    driver_state *driver = find_driver();
    if (!driver)
        return;
    conv_context *ctx = test_context(1);
    rng random = {test_seed()};
    scene s = scene_of(noise_image(&random, CONV_U8, 1, 60, 70, LAYOUT_PLANAR, 0, 255));
    scene_cut(&s, 9, 20, 30, 30);
    hit_list hits = {0};
    driver->limits_kernels = true;
    if (CHECK(search_with(&(match_config){ctx, NULL, IN_PLACE, 0}, &s, conv_matcher_find, &hits)) &&
        CHECK_EQUAL(hits.count, 1))
        CHECK_EQUAL(hits.at->x, 20);
    check_random_nets(ctx, 2);
    driver->limits_kernels = false;
    free(hits.at);
    scene_destroy(&s);
    conv_context_destroy(ctx);
}

TEST(opencl_driver_of_an_old_or_embedded_device_is_refused)
{
    driver_state *driver = find_driver();
    if (!driver)
        return;
    conv_context_options options = CONV_CONTEXT_OPTIONS_INIT;
    conv_context *ctx;
    options.backend = "opencl";
    driver->is_old = true;
    CHECK_ERROR(conv_context_create(&options, &ctx), CONV_ERR_UNAVAILABLE, "1.1 1.2");
    driver->is_old = false;
    driver->has_few_parameters = true;
    CHECK_ERROR(conv_context_create(&options, &ctx), CONV_ERR_UNAVAILABLE, "256 parameters 1024");
    driver->has_few_parameters = false;
    driver->fp_lacking = CL_FP_INF_NAN;
    CHECK_ERROR(conv_context_create(&options, &ctx), CONV_ERR_UNAVAILABLE, "infinity");
    driver->fp_lacking = CL_FP_ROUND_TO_NEAREST;
    CHECK_ERROR(conv_context_create(&options, &ctx), CONV_ERR_UNAVAILABLE, "rounding");
    driver->fp_lacking = CL_FP_DENORM | CL_FP_FMA;
    CHECK_OK(conv_context_create(&options, &ctx));
    conv_context_destroy(ctx);
    driver->fp_lacking = 0;
}
