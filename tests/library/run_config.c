/* Plans and runs a problem in a run configuration, with canaries around every device buffer. */
#include "run_config.h"

#include "harness.h"
#include "reference.h"

#include <stdio.h>
#include <string.h>

/*
 * CANARY_BYTES is a multiple of any alignment that a kernel may need. CANARY bytes are NaN in f32.
 */
enum { CANARY_BYTES = 4096, CANARY = 0xff };

/* A device buffer that holds a copy of some host bytes, between canaries. */
typedef struct mirror {
    conv_buffer *buffer;
    size_t margin, bytes;
} mirror;

static conv_tensor host_bytes(void *memory, size_t count)
{
    return conv_tensor_planar(memory, CONV_U8, 1, 1, 1, (int64_t)count);
}

static void transfer(const run_config *r, const mirror *m, size_t offset, conv_tensor host,
                     bool upload)
{
    conv_tensor device = host;
    device.data = conv_buffer_data(m->buffer);
    device.memory = conv_buffer_memory(m->buffer);
    device.offset = (int64_t)offset;
    REQUIRE_OK(conv_copy(r->ctx, upload ? &host : &device, upload ? &device : &host, r->stream));
    REQUIRE_OK(conv_stream_wait(r->ctx, r->stream));
}

static mirror mirror_create(const run_config *r, size_t bytes, size_t margin)
{
    unsigned char canary[CANARY_BYTES];
    mirror m = {NULL, margin, bytes};
    memset(canary, CANARY, sizeof canary);
    REQUIRE_OK(conv_buffer_create(r->ctx, CONV_BUFFER_DEVICE, bytes + 2 * margin, &m.buffer));
    for (size_t side = 0; margin && side < 2; side++)
        transfer(r, &m, side * (margin + bytes), host_bytes(canary, margin), true);
    return m;
}

static void mirror_destroy(const run_config *r, const mirror *m, const char *name)
{
    unsigned char canary[CANARY_BYTES] = {0};
    for (size_t side = 0; m->margin && side < 2; side++) {
        transfer(r, m, side * (m->margin + m->bytes), host_bytes(canary, m->margin), false);
        if (canary[0] != CANARY || memcmp(canary, canary + 1, m->margin - 1) != 0)
            FAIL("bytes %s the %s's buffer were overwritten", side ? "after" : "before", name);
    }
    conv_buffer_destroy(m->buffer);
}

/*
 * Returns the view to run on: in a new mirror if r->buffers has the flag `which`, else on the host.
 */
static conv_tensor view_for_run(const run_config *r, unsigned which, const guarded *tensor,
                                mirror *m)
{
    conv_tensor view = tensor->view;
    if (!(r->buffers & which) || !tensor->memory)
        return view;
    *m = mirror_create(r, tensor->bytes, r->no_canaries ? 0 : CANARY_BYTES);
    transfer(r, m, m->margin, host_bytes(tensor->memory, tensor->bytes), true);
    view.data = conv_buffer_data(m->buffer);
    view.memory = conv_buffer_memory(m->buffer);
    view.offset += (int64_t)m->margin;
    return view;
}

static void reset_output(const problem *p)
{
    if (p->in_place)
        memcpy(p->output.memory, p->residual.memory, p->output.bytes);
    else
        guarded_poison(&p->output);
}

static conv_memory buffer_memory(const run_config *r)
{
    const mirror m = mirror_create(r, 1, 0);
    const conv_memory memory = conv_buffer_memory(m.buffer);
    conv_buffer_destroy(m.buffer);
    return memory;
}

/* Plans without addresses, as the contract allows. */
static conv_status plan_with_config(const run_config *r, const problem *p, conv_plan **plan)
{
    conv_desc desc = p->desc;
    conv_tensor input = p->input.view, output = p->output.view;
    conv_tensor *const views[] = {&input, &output, &desc.residual};
    const unsigned flags[] = {INPUT_IN_BUFFER, OUTPUT_IN_BUFFER,
                              p->in_place ? OUTPUT_IN_BUFFER : RESIDUAL_IN_BUFFER};
    for (int i = 0; i < COUNT_OF(views); i++) {
        views[i]->data = NULL;
        views[i]->offset = 0;
        if (r->buffers & flags[i])
            views[i]->memory = buffer_memory(r);
    }
    if (p->resizes)
        return conv_plan_create_resize(r->ctx, &p->resize, &input, &output, &r->options, plan);
    if (p->ranks)
        return conv_plan_create_rank(r->ctx, &p->rank, &input, &output, &r->options, plan);
    if (p->pools)
        return conv_plan_create_pool(r->ctx, &p->pool, &input, &output, &r->options, plan);
    return conv_plan_create(r->ctx, &desc, &input, &output, &r->options, plan);
}

static bool run_plan(const run_config *r, const problem *p, conv_plan *plan)
{
    mirror in = {0}, out = {0}, residual_mirror = {0}, workspace = {0};
    conv_run_options options = CONV_RUN_OPTIONS_INIT;
    options.stream = r->stream;
    if (r->own_workspace) {
        options.workspace_size = conv_plan_workspace_size(plan);
        workspace = mirror_create(r, options.workspace_size, CANARY_BYTES - 1);
        options.workspace = conv_buffer_data(workspace.buffer);
        options.workspace_offset = workspace.margin;
    }
    reset_output(p);
    const conv_tensor input = view_for_run(r, INPUT_IN_BUFFER, &p->input, &in);
    const conv_tensor output = view_for_run(r, OUTPUT_IN_BUFFER, &p->output, &out);
    const conv_tensor residual =
        p->in_place ? output : view_for_run(r, RESIDUAL_IN_BUFFER, &p->residual, &residual_mirror);

    const bool ran =
        residual.rank ? CHECK_OK(conv_plan_run_residual(plan, &input, &residual, &output, &options))
                      : CHECK_OK(conv_plan_run(plan, &input, &output, &options));
    if (out.buffer)
        transfer(r, &out, out.margin, host_bytes(p->output.memory, p->output.bytes), false);
    mirror_destroy(r, &in, "input");
    mirror_destroy(r, &out, "output");
    mirror_destroy(r, &residual_mirror, "residual");
    mirror_destroy(r, &workspace, "workspace");
    return ran;
}

const char *run_config_run(const run_config *r, const problem *p)
{
    const char *forced = r->options.algorithm;
    char remark[200];
    snprintf(remark, sizeof remark, "Algorithm %s, threads %d, buffers %u, workspace %s, limit %zu",
             forced ? forced : "auto", conv_context_threads(r->ctx), r->buffers,
             r->own_workspace ? "given" : "borrowed", r->options.workspace_limit);
    problem_note(p, remark);

    conv_plan *plan;
    const conv_status planned = plan_with_config(r, p, &plan);
    if ((forced && planned == CONV_ERR_UNSUPPORTED) || !CHECK_OK(planned))
        return NULL;
    const char *algorithm = conv_plan_algorithm(plan);
    if (forced)
        CHECK_TEXT(algorithm, forced);
    CHECK_THAT(conv_plan_workspace_size(plan), <=, r->options.workspace_limit);
    const bool ran = run_plan(r, p, plan);
    conv_plan_destroy(plan);
    return ran ? algorithm : NULL;
}

const char *run_config_check(const run_config *r, const problem *p, const expected *e)
{
    const char *algorithm = run_config_run(r, p);
    if (algorithm) {
        expected_check(e, p, algorithm);
        guarded_erase_view(&p->output);
        if (!guarded_is_untouched(&p->output))
            FAIL("%s wrote outside the output's view", algorithm);
    }
    return algorithm;
}

run_config run_config_default(conv_context *ctx)
{
    return (run_config){.ctx = ctx,
                        .options = CONV_PLAN_OPTIONS_INIT,
                        .buffers = test_backend_is_gpu() ? ALL_IN_BUFFERS : 0};
}

void run_config_next(run_config *r)
{
    const int memories = test_backend_is_gpu() ? 2 : 1;
    const int index = r->index + 1, algorithm = index / memories - 1;
    *r = run_config_default(r->ctx);
    r->index = index;
    if (index % memories)
        r->buffers = 0;
    if (algorithm >= 0) {
        r->options.algorithm = conv_context_algorithm(r->ctx, algorithm);
        if (!r->options.algorithm)
            r->ctx = NULL;
    }
}

run_config run_config_vary(run_config r, rng *random, conv_stream *stream)
{
    if (r.buffers == 0 && random_chance(random, test_backend_is_gpu() ? 30 : 5))
        r.buffers = (unsigned)random_int(random, 1, ALL_IN_BUFFERS);
    r.no_canaries = random_chance(random, 30);
    r.own_workspace = random_chance(random, 30);
    r.stream = random_chance(random, 30) ? stream : NULL;
    if (random_chance(random, r.options.algorithm ? 10 : 50))
        r.options.workspace_limit = ((size_t)1 << random_int(random, 0, 20)) - 1;
    return r;
}

const char *run_config_compare(const run_config *r, conv_context *other, const problem *p)
{
    const char *algorithm = run_config_run(r, p);
    if (!algorithm)
        return NULL;
    run_config again = *r;
    again.ctx = other;
    guarded first = guarded_copy(&p->output);
    CHECK(run_config_run(&again, p) && guarded_equal(&first, &p->output));
    guarded_destroy(&first);
    return algorithm;
}

void check_every_config(conv_context *ctx, const problem *p, const expected *e)
{
    expected whole = e ? (expected){0} : expected_everywhere(p);
    FOR_EACH_RUN_CONFIG (r, ctx)
        run_config_check(&r, p, e ? e : &whole);
    expected_destroy(&whole);
}

void check_exactly(conv_context *ctx, const problem *p)
{
    expected rounded = expected_everywhere(p), exact = expected_everywhere(p);
    memset(exact.magnitude, 0, (size_t)(exact.segments * exact.width) * sizeof *exact.magnitude);
    exact.largest_magnitude = 0;
    FOR_EACH_RUN_CONFIG (r, ctx) {
        const char *forced = r.options.algorithm;
        run_config_check(&r, p, forced && is_transform(forced) ? &rounded : &exact);
    }
    expected_destroy(&rounded);
    expected_destroy(&exact);
}

void check_all_outputs(const problem *p, double value, double tolerance)
{
    const conv_tensor out = reference_image(&p->output.view);
    FOR_EACH_ROW (out, n, c, y)
        for (int64_t x = 0; x < out.size[3] && !test_failed(); x++)
            CHECK_THAT(fabs(reference_load(&out, n, c, y, x) - value), <=, tolerance);
}

conv_status plan_problem(conv_context *ctx, const problem *p, const conv_plan_options *options,
                         conv_plan **plan)
{
    return conv_plan_create(ctx, &p->desc, &p->input.view, &p->output.view, options, plan);
}

conv_status run_problem(conv_plan *plan, const problem *p, const conv_run_options *options)
{
    const conv_tensor *input = &p->input.view, *output = &p->output.view;
    reset_output(p);
    if (!p->desc.residual.rank)
        return conv_plan_run(plan, input, output, options);
    return conv_plan_run_residual(plan, input, p->in_place ? output : &p->residual.view, output,
                                  options);
}
