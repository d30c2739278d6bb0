/* The calls around plans: back ends, the environment, the wrappers and the tensor helpers. */
#define _POSIX_C_SOURCE 200809L

#include "harness.h"
#include "reference.h"
#include "run_config.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_available(const char *backend)
{
    conv_backend_info info = CONV_BACKEND_INFO_INIT;
    return conv_backend_query(backend, &info) == CONV_OK && info.available;
}

static bool is_gpu(const char *backend)
{
    conv_backend_info info = CONV_BACKEND_INFO_INIT;
    return CHECK_OK(conv_backend_query(backend, &info)) && info.is_gpu;
}

TEST(api_names)
{
    char version[32];
    snprintf(version, sizeof version, "%d.%d.%d", CONV_VERSION_MAJOR, CONV_VERSION_MINOR,
             CONV_VERSION_PATCH);
    CHECK_TEXT(conv_version(), version);
    CHECK_TEXT(conv_status_name(CONV_OK), "CONV_OK");
    CHECK_TEXT(conv_status_name(CONV_ERR_MEMORY), "CONV_ERR_MEMORY");
    CHECK_TEXT(conv_status_name(CONV_ERR_DEVICE), "CONV_ERR_DEVICE");
    CHECK(conv_status_name((conv_status)77) != NULL);
    CHECK(conv_backend_name(-1) == NULL);
}

TEST(api_back_ends_describe_themselves)
{
    CHECK(is_available("scalar") && is_available("cpu"));
    for (int i = 0; conv_backend_name(i); i++) {
        const char *name = conv_backend_name(i);
        conv_backend_info info = CONV_BACKEND_INFO_INIT;
        conv_device_info device = CONV_DEVICE_INFO_INIT;
        test_note("Back end %s", name);
        REQUIRE_OK(conv_backend_query(name, &info));
        CHECK_EQUAL(info.available != 0, info.reason[0] == '\0');
        CHECK_ERROR(conv_device_query(name, info.device_count, &device), CONV_ERR_UNAVAILABLE, "");
        if (!info.available)
            continue;
        CHECK(info.built);
        CHECK_OK(conv_device_query(name, 0, &device));
        CHECK(device.name[0] && device.compute_units > 0);

        conv_context_options options = CONV_CONTEXT_OPTIONS_INIT;
        conv_context *ctx;
        options.backend = name;
        REQUIRE_OK(conv_context_create(&options, &ctx));
        if (strcmp(name, "openmp") != 0)
            CHECK_TEXT(conv_context_backend(ctx), name);
        CHECK(conv_context_algorithm(ctx, 0) && !conv_context_algorithm(ctx, -1));
        conv_context_destroy(ctx);
    }
}

static void check_context(const char *backend, int threads, const char *expected_backend,
                          int expected_threads)
{
    conv_context_options options = CONV_CONTEXT_OPTIONS_INIT;
    conv_context *ctx;
    options.backend = backend;
    options.threads = threads;
    REQUIRE_OK(conv_context_create(&options, &ctx));
    CHECK_TEXT(conv_context_backend(ctx), expected_backend);
    CHECK_EQUAL(conv_context_threads(ctx), expected_threads);
    conv_context_destroy(ctx);
}

TEST(api_environment_applies_where_the_caller_chose_nothing)
{
    const conv_job job = CONV_JOB_INIT;
    const char *chosen;
    conv_context *best, *ctx;
    REQUIRE_OK(conv_context_create(NULL, &best));
    setenv("CONV_BACKEND", "scalar", 1);
    setenv("CONV_THREADS", "3", 1);
    check_context(NULL, 0, "scalar", 3);
    check_context("auto", 5, "scalar", 5);
    check_context("cpu", 0, conv_context_backend(best), 3);
    if (CHECK_OK(conv_backend_choose(&job, &chosen)))
        CHECK_TEXT(chosen, "scalar");

    static const char *const malformed[] = {"many", "3x", "-2", "1025", "99999999999999999999"};
    for (int i = 0; i < COUNT_OF(malformed); i++) {
        setenv("CONV_THREADS", malformed[i], 1);
        CHECK_ERROR(conv_context_create(NULL, &ctx), CONV_ERR_ARGUMENT, malformed[i]);
        CHECK_ERROR(conv_backend_choose(&job, &chosen), CONV_ERR_ARGUMENT, "CONV_THREADS");
    }
    setenv("CONV_BACKEND", "abacus", 1);
    check_context("scalar", 2, "scalar", 2);
    unsetenv("CONV_THREADS");
    CHECK_ERROR(conv_context_create(NULL, &ctx), CONV_ERR_ARGUMENT, "CONV_BACKEND abacus");
    CHECK_ERROR(conv_backend_choose(&job, &chosen), CONV_ERR_ARGUMENT, "CONV_BACKEND abacus");
    unsetenv("CONV_BACKEND");
    conv_context_destroy(best);
}

TEST(api_chooses_by_the_size_of_the_job)
{
    rng random = {test_seed()};
    const problem_shape shape = {.form = WEIGHTS_FULL,
                                 .channels = 2,
                                 .filters = 3,
                                 .height = 10,
                                 .width = 20,
                                 .kernel_height = 3,
                                 .kernel_width = 5,
                                 .in_type = CONV_U8};
    problem p = problem_create(&random, shape, NULL);
    conv_job job = CONV_JOB_INIT;
    const char *chosen;
    for (int runs = 1; runs <= 2; runs++) {
        CHECK_OK(conv_desc_job(&p.desc, &p.input.view, &p.output.view, &job));
        CHECK_EQUAL(job.flops, runs * 2 * (3 * 10 * 20) * (2 * 3 * 5));
        CHECK_EQUAL(job.bytes, runs * (2 + 3 * 4) * 10 * 20);
        CHECK(!job.on_device);
    }
    REQUIRE_OK(conv_backend_choose(&job, &chosen));
    CHECK(is_available(chosen) && !is_gpu(chosen));

    job.flops = 1e15;
    REQUIRE_OK(conv_backend_choose(&job, &chosen));
    CHECK(is_available(chosen) && is_gpu(chosen) == is_available("gpu"));

    /* Only CUDA is taken for f64, and a job keeps the share of its work that is in f64. */
    job.f64_share = 1;
    REQUIRE_OK(conv_backend_choose(&job, &chosen));
    CHECK(!is_gpu(chosen) || is_available("cuda"));
    job = (conv_job)CONV_JOB_INIT;
    const conv_tensor doubles = conv_tensor_planar(NULL, CONV_F64, 1, 3, 10, 20);
    CHECK_OK(conv_desc_job(&p.desc, &p.input.view, &doubles, &job));
    CHECK_OK(conv_desc_job(&p.desc, &p.input.view, &p.output.view, &job));
    CHECK_THAT(job.f64_share, ==, 0.5);

    job = (conv_job)CONV_JOB_INIT;
    p.input.view.memory = CONV_DEVICE;
    CHECK_OK(conv_desc_job(&p.desc, &p.input.view, &p.output.view, &job));
    CHECK(job.on_device);
    if (is_available("gpu") && CHECK_OK(conv_backend_choose(&job, &chosen)))
        CHECK(is_gpu(chosen));
    problem_destroy(&p);
}

TEST(api_structs_may_be_older_or_newer)
{
    struct {
        conv_context_options known;
        int64_t newer;
    } options = {CONV_CONTEXT_OPTIONS_INIT, 0};
    conv_context *ctx;
    options.known.struct_size = sizeof options;
    CHECK_OK(conv_context_create(&options.known, &ctx));
    conv_context_destroy(ctx);
    options.newer = 1;
    CHECK_ERROR(conv_context_create(&options.known, &ctx), CONV_ERR_UNSUPPORTED, "options");

    options.known.struct_size = offsetof(conv_context_options, threads);
    options.known.threads = -5;
    CHECK_OK(conv_context_create(&options.known, &ctx));
    conv_context_destroy(ctx);

    conv_backend_info info = {.struct_size = offsetof(conv_backend_info, device_count),
                              .device_count = 77};
    CHECK_OK(conv_backend_query("scalar", &info));
    CHECK(info.available && info.device_count == 77);
}

static void check_view(conv_tensor view, int64_t rank, const int64_t *size, const int64_t *stride,
                       int64_t offset)
{
    CHECK_EQUAL(view.offset, offset);
    CHECK_EQUAL(view.memory, CONV_HOST);
    for (int axis = 0; CHECK_EQUAL(view.rank, rank) && axis < rank; axis++) {
        CHECK_EQUAL(view.size[axis], size[axis]);
        CHECK_EQUAL(view.stride[axis], stride[axis]);
    }
}

#define AXES(...) ((const int64_t[]){__VA_ARGS__})

TEST(api_tensor_helpers)
{
    const conv_tensor planar = conv_tensor_planar(NULL, CONV_U16, 2, 3, 5, 7);
    const conv_tensor matrix = conv_tensor_matrix(NULL, 5, 7);
    check_view(conv_tensor_vector(NULL, 7), 1, AXES(7), AXES(4), 0);
    check_view(matrix, 2, AXES(5, 7), AXES(28, 4), 0);
    check_view(planar, 4, AXES(2, 3, 5, 7), AXES(210, 70, 14, 2), 0);
    check_view(conv_tensor_interleaved(NULL, CONV_F32, 2, 3, 5, 7), 4, AXES(2, 3, 5, 7),
               AXES(420, 4, 84, 12), 0);
    check_view(conv_tensor_pitched(NULL, CONV_U8, 3, 5, 7, 64), 4, AXES(1, 3, 5, 7),
               AXES(105, 1, 64, 3), 0);
    check_view(conv_tensor_slice(planar, 1, 2, 1), 4, AXES(2, 1, 5, 7), AXES(210, 70, 14, 2), 140);
    check_view(conv_tensor_region(matrix, 1, 2, 4, 5), 2, AXES(4, 5), AXES(28, 4), 36);
    CHECK_EQUAL(conv_tensor_slice(planar, 3, 5, 3).size[3], 0);
    CHECK_EQUAL(conv_tensor_slice(planar, 3, -1, 3).size[3], 0);
    CHECK_EQUAL(conv_tensor_slice(planar, 3, INT64_MAX, INT64_MAX).size[3], 0);
    CHECK_EQUAL(conv_tensor_slice(planar, 4, 0, 1).size[0], 0);
    CHECK_EQUAL(conv_type_size((conv_type)77), 0);
}

static conv_status call_wrapper(const problem *p, weight_form form)
{
    const conv_tensor *input = &p->input.view, *output = &p->output.view;
    const conv_desc *d = &p->desc;
    if (form == WEIGHTS_SHARED)
        return conv_filter(reference_address(&d->weights, 0, 0, 0, 0), d->weights.size[0],
                           d->weights.size[1], d->border, input, output);
    if (form == WEIGHTS_SEPARABLE)
        return conv_filter_separable(reference_address(&d->column, 0, 0, 0, 0), d->column.size[0],
                                     reference_address(&d->row, 0, 0, 0, 0), d->row.size[0],
                                     d->border, input, output);
    return conv_convolve(d, input, output);
}

TEST(wrappers_match_the_reference)
{
    rng random = {test_seed()};
    setenv("CONV_BACKEND", test_backend(), 1);
    for (int i = 0; i < 15; i++) {
        const problem_shape shape = {.form = (weight_form)(i % 3),
                                     .border = (conv_border)(i % 5),
                                     .channels = 3,
                                     .filters = 2,
                                     .height = 21,
                                     .width = 45,
                                     .kernel_height = 4,
                                     .kernel_width = 7,
                                     .in_type = CONV_U8,
                                     .in_layout = layout_any(&random)};
        problem p = problem_create(&random, shape, NULL);
        if (shape.form == WEIGHTS_FULL)
            problem_add_residual(&p, &random, CONV_F32, LAYOUT_INTERLEAVED);
        problem_note(&p, "");
        expected e = expected_everywhere(&p);
        if (CHECK_OK(call_wrapper(&p, shape.form)))
            expected_check(&e, &p, "the wrapper");
        expected_destroy(&e);
        problem_destroy(&p);
    }
    unsetenv("CONV_BACKEND");
}
