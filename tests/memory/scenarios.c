/* The buffer and stream scenarios that test_buffers.c, test_cuda.c and test_staging.c share. */
#include "scenarios.h"

#include "harness.h"

#include <inttypes.h>
#include <pthread.h>

problem filter_problem(rng *random, int64_t batch, int64_t height, int64_t width,
                       conv_border border, unsigned layout)
{
    const problem_shape shape = {.batch = batch,
                                 .channels = 3,
                                 .height = height,
                                 .width = width,
                                 .kernel_height = 5,
                                 .kernel_width = 3,
                                 .border = border,
                                 .in_layout = layout,
                                 .out_layout = layout};
    return problem_create(random, shape, NULL);
}

resident resident_create(conv_context *ctx, const problem *p)
{
    resident r;
    REQUIRE_OK(conv_buffer_create_like(ctx, CONV_BUFFER_DEVICE, CONV_ROWS_PITCHED, &p->input.view,
                                       &r.in, &r.in_buffer));
    REQUIRE_OK(conv_buffer_create_like(ctx, CONV_BUFFER_DEVICE, CONV_ROWS_PITCHED, &p->output.view,
                                       &r.out, &r.out_buffer));
    REQUIRE_OK(conv_plan_create(ctx, &p->desc, &r.in, &r.out, NULL, &r.plan));
    return r;
}

void resident_destroy(resident *r)
{
    conv_plan_destroy(r->plan);
    conv_buffer_destroy(r->in_buffer);
    conv_buffer_destroy(r->out_buffer);
}

void check_output(const problem *p, const conv_plan *plan)
{
    expected e = expected_everywhere(p);
    expected_check(&e, p, conv_plan_algorithm(plan));
    expected_destroy(&e);
    guarded_poison(&p->output);
}

void check_locked(const run_config *r, const problem *p, const expected *e)
{
    const guarded *const tensors[] = {&p->input, &p->output, &p->residual};
    conv_buffer *locks[COUNT_OF(tensors)] = {NULL};
    for (int i = 0; i < COUNT_OF(tensors); i++)
        if (tensors[i]->memory)
            REQUIRE_OK(conv_buffer_lock(r->ctx, tensors[i]->memory, tensors[i]->bytes, &locks[i]));
    run_config_check(r, p, e);
    for (int i = 0; i < COUNT_OF(tensors); i++)
        conv_buffer_destroy(locks[i]);
}

static void copy_and_wait(conv_context *ctx, const conv_tensor *from, const conv_tensor *to)
{
    CHECK_OK(conv_copy(ctx, from, to, NULL));
    CHECK_OK(conv_stream_wait(ctx, NULL));
}

/* Copies all of a tensor's pages to a buffer of their size, or back. */
static void copy_pages(conv_context *ctx, const guarded *tensor, conv_buffer *buffer, bool back)
{
    const int64_t size = (int64_t)tensor->bytes;
    const conv_tensor host = conv_tensor_dense(tensor->memory, CONV_U8, 1, &size);
    conv_tensor device = host;
    device.data = conv_buffer_data(buffer);
    device.memory = conv_buffer_memory(buffer);
    copy_and_wait(ctx, back ? &device : &host, back ? &host : &device);
}

/* Copies side[0] to side[1]. Where `in_buffer` is set, that side is mirrored in a device buffer. */
static void check_copy(conv_context *ctx, const guarded side[2], const bool in_buffer[2])
{
    conv_buffer *buffer[2] = {NULL, NULL};
    conv_tensor view[2] = {side[0].view, side[1].view};
    for (int i = 0; i < 2; i++) {
        if (!in_buffer[i])
            continue;
        REQUIRE_OK(conv_buffer_create(ctx, CONV_BUFFER_DEVICE, side[i].bytes, &buffer[i]));
        copy_pages(ctx, &side[i], buffer[i], false);
        view[i].data = conv_buffer_data(buffer[i]);
        view[i].memory = conv_buffer_memory(buffer[i]);
    }
    copy_and_wait(ctx, &view[0], &view[1]);
    if (in_buffer[1])
        copy_pages(ctx, &side[1], buffer[1], true);

    CHECK(tensor_equal(&side[0].view, &side[1].view));
    guarded_erase_view(&side[1]);
    CHECK(guarded_is_untouched(&side[1]));
    conv_buffer_destroy(buffer[0]);
    conv_buffer_destroy(buffer[1]);
}

void check_random_copies(conv_context *ctx, int count)
{
    static const int64_t limits[][4] = {
        {3, 5, 9, 9}, {3, 4, 30, 40}, {1, 3, 12, 5000}, {2, 20, 12, 12}, {1, 2, 600, 5}};
    rng random = {test_seed()};
    for (int i = 0; i < test_scaled(count) && !test_failed(); i++) {
        int64_t size[4];
        for (int axis = 0; axis < 4; axis++)
            size[axis] = random_int(&random, 1, limits[i % COUNT_OF(limits)][axis]);
        const conv_type type = (conv_type)random_int(&random, CONV_F32, CONV_U16);
        unsigned layout[2];
        guarded side[2];
        for (int s = 0; s < 2; s++) {
            layout[s] = random_chance(&random, 50) ? layout_any(&random) : layout_usual(&random);
            layout[s] |= s == 0 && random_chance(&random, 15) ? LAYOUT_BROADCAST : 0;
            side[s] = layout_create(&random, type, size, layout[s]);
        }
        tensor_fill(&side[0].view, &random, 0, full_scale(type));
        for (int buffers = 0; buffers < 4; buffers++) {
            test_note("Copy %d: %" PRId64 "x%" PRId64 "x%" PRId64 "x%" PRId64
                      ", layouts %#x and %#x, buffers %d",
                      i, size[0], size[1], size[2], size[3], layout[0], layout[1], buffers);
            check_copy(ctx, side, (bool[]){buffers & 1, buffers & 2});
        }
        guarded_destroy(&side[0]);
        guarded_destroy(&side[1]);
    }
}

/* Two frames share a plan, each with its own stream and buffers, and nothing waits in between. */
void check_two_streams(conv_context *ctx)
{
    rng random = {test_seed()};
    problem p[2];
    resident r[2];
    conv_run_options options[2] = {CONV_RUN_OPTIONS_INIT, CONV_RUN_OPTIONS_INIT};
    for (int i = 0; i < 2; i++) {
        p[i] = filter_problem(&random, 1, 40, 50, CONV_BORDER_REFLECT, LAYOUT_INTERLEAVED);
        p[i].desc = p[0].desc;
        r[i] = resident_create(ctx, &p[i]);
        REQUIRE_OK(conv_stream_create(ctx, &options[i].stream));
    }
    for (int i = 0; i < 2; i++) {
        CHECK_OK(conv_copy(ctx, &p[i].input.view, &r[i].in, options[i].stream));
        CHECK_OK(conv_plan_run(r[0].plan, &r[i].in, &r[i].out, &options[i]));
        CHECK_OK(conv_copy(ctx, &r[i].out, &p[i].output.view, options[i].stream));
    }
    for (int i = 1; i >= 0; i--) {
        CHECK_OK(conv_stream_wait(ctx, options[i].stream));
        check_output(&p[i], r[0].plan);
        conv_stream_destroy(options[i].stream);
        resident_destroy(&r[i]);
        problem_destroy(&p[i]);
    }
}

/* The input is still on its way to the device when a run with a host output begins. */
void check_run_follows_its_stream(conv_context *ctx)
{
    rng random = {test_seed()};
    for (int own_stream = 0; own_stream < 2; own_stream++) {
        problem p = filter_problem(&random, 1, 60, 50, CONV_BORDER_WRAP, LAYOUT_PLANAR);
        resident r = resident_create(ctx, &p);
        conv_run_options options = CONV_RUN_OPTIONS_INIT;
        conv_plan *plan;
        if (own_stream)
            REQUIRE_OK(conv_stream_create(ctx, &options.stream));
        REQUIRE_OK(conv_plan_create(ctx, &p.desc, &r.in, &p.output.view, NULL, &plan));

        CHECK_OK(conv_copy(ctx, &p.input.view, &r.in, options.stream));
        CHECK_OK(conv_plan_run(plan, &r.in, &p.output.view, &options));
        check_output(&p, plan);
        conv_plan_destroy(plan);
        conv_stream_destroy(options.stream);
        resident_destroy(&r);
        problem_destroy(&p);
    }
}

typedef struct runner {
    conv_plan *plan;
    problem p;
    guarded alone; /* The output of a run with no other beside it. */
} runner;

static void *run_repeatedly(void *argument)
{
    const runner *r = argument;
    for (int i = 0; i < 8; i++) {
        CHECK_OK(run_problem(r->plan, &r->p, NULL));
        CHECK(tensor_equal(&r->p.output.view, &r->alone.view));
    }
    return NULL;
}

void check_two_threads(conv_context *ctx, int64_t height, int64_t width)
{
    rng random = {test_seed()};
    runner r[2];
    conv_plan *plan = NULL;
    for (int i = 0; i < 2; i++) {
        r[i].p = filter_problem(&random, 1, height, width, CONV_BORDER_CONSTANT, LAYOUT_PLANAR);
        if (!plan)
            REQUIRE_OK(plan_problem(ctx, &r[i].p, NULL, &plan));
        r[i].plan = plan;
        CHECK_OK(run_problem(plan, &r[i].p, NULL));
        r[i].alone = r[i].p.output;
        r[i].p.output = guarded_create(r[i].alone.view, GUARD_AT_END);
    }
    pthread_t other;
    REQUIRE(pthread_create(&other, NULL, run_repeatedly, &r[1]) == 0);
    run_repeatedly(&r[0]);
    REQUIRE(pthread_join(other, NULL) == 0);

    conv_plan_destroy(plan);
    for (int i = 0; i < 2; i++) {
        guarded_destroy(&r[i].alone);
        problem_destroy(&r[i].p);
    }
}
