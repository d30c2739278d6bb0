/* The list of elementwise functions, on the device under test. */
#include "backend/context.h"
#include "backend/graph.h"
#include "net_builder.h"
#include "reference.h"

#include <math.h>
#include <string.h>

enum { COUNT = 64, OUT = CONVI_MAX_INPUTS };

/* Runs the device's operation on `count` elements of the inputs, into the last array. */
static void run_function(conv_context *ctx, convi_function function, float arrays[OUT + 1][COUNT],
                         ptrdiff_t count)
{
    const conv_tensor host = conv_tensor_vector(arrays[0], (OUT + 1) * COUNT);
    conv_tensor device;
    conv_buffer *buffer;
    REQUIRE_OK(conv_buffer_create_like(ctx, CONV_BUFFER_DEVICE, CONV_ROWS_PITCHED, &host, &device,
                                       &buffer));
    convi_address at[OUT + 1];
    for (int i = 0; i <= OUT; i++)
        at[i] = (convi_address){device.data, (ptrdiff_t)(device.offset + i * sizeof *arrays)};
    const convi_operands operands = {.in = at[0], .more_in = {at[1], at[2]}, .out = at[OUT]};
    const convi_elementwise e = {
        {1, {{count, {1, 1, 1}, 1}}}, function, convi_no_activation(), CONV_F32};
    convi_op *op;
    REQUIRE_OK(ctx->device->net->elementwise(ctx, &e, &op));
    CHECK_OK(conv_copy(ctx, &host, &device, NULL));
    CHECK_OK(op->run(op, &operands));
    CHECK_OK(conv_copy(ctx, &device, &host, NULL));
    CHECK_OK(conv_stream_wait(ctx, NULL));
    op->destroy(op);
    conv_buffer_destroy(buffer);
}

/* So a new row is tested on every device, and a vector form cannot drift from its formula. */
TEST(net_functions_equal_their_scalar_formulas)
{
#define NAME(name, arity, formula) #name,
    static const char *const names[] = {CONVI_FUNCTIONS(NAME)};
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    for (int run = 0; run < 2 * COUNT_OF(names); run++) {
        const convi_function function = (convi_function)(run / 2);
        const ptrdiff_t count = COUNT - run % 2; /* Whole vectors, and with a remainder. */
        float x[OUT + 1][COUNT] = {{0}};
        for (int i = 0; i < COUNT; i++) {
            x[1][i] = ldexpf(i % 3 ? 1 : -1, i % 5);
            x[0][i] = i % 7 ? (float)random_real(&random, -20, 20) : x[1][i];
            x[2][i] = (float)(i % 4 - 1);
        }
        run_function(ctx, function, x, count);
        for (int i = 0; i < count; i++) {
            const float expected = convi_evaluate(function, x[0][i], x[1][i], x[2][i]);
            const float actual = x[OUT][i];
            test_note("%s of %g, %g, %g", names[function], x[0][i], x[1][i], x[2][i]);
            /* HardSwish cancels near -3, where a fused multiply-add rounds differently. */
            const float scale = function == CONVI_HARD_SWISH ? x[0][i] : expected;
            CHECK(isnan(expected) ? isnan(actual)
                                  : fabsf(actual - expected) <= 1e-6f * fabsf(scale));
        }
    }
    conv_context_destroy(ctx);
}

/* Three inputs of different layouts, of which two broadcast. The last size fills a GPU. */
TEST(net_where_broadcasts_three_inputs)
{
    static const int64_t sizes[][4] = {{2, 3, 5, 7}, {1, 32, 3, 64}, {4, 8, 128, 144}};
    conv_context *ctx = test_context(0);
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        const int64_t *size = sizes[i], plane = size[2] * size[3];
        net_builder *s = net_builder_create(ctx, NULL, test_seed());
        const value *x = build_input(s, CONV_F32, size, i % 2 ? LAYOUT_INTERLEAVED : LAYOUT_PLANAR);
        const value *mask =
            build_input(s, CONV_U8, (int64_t[]){1, 1, size[2], size[3]}, LAYOUT_PLANAR);
        const value *fill = build_constant(s, (array){3, .size = {size[1], 1, 1}}, 2, 3);
        const array out = array_like(x->expected);
        for (int64_t j = 0; j < array_count(&out); j++)
            out.at[j] = mask->expected.at[j % plane] != 0 ? fill->expected.at[j / plane % size[1]]
                                                          : x->expected.at[j];
        build_output(s, build_node(s, out, "Where %s %s %s", mask->name, fill->name, x->name));
        REQUIRE_OK(conv_net_finish(s->net));
        check_net(s, s->net, 0);
        net_builder_destroy(s);
    }
    conv_context_destroy(ctx);
}
