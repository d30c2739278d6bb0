/* Builds pooling problems with random data, and checks them against the reference. */
#include "pooling.h"

#include "mock_gpu.h"
#include "reference_pool.h"

conv_pool_desc pooling_square(conv_pooling pooling, int64_t side, int64_t stride, int64_t pad)
{
    conv_pool_desc desc = CONV_POOL_DESC_INIT;
    desc.pooling = pooling;
    desc.height = desc.width = side;
    desc.window = (conv_window){stride, stride, 1, 1, pad, pad, pad, pad};
    return desc;
}

problem pooling_create(rng *random, problem_shape shape, const conv_pool_desc *desc)
{
    int64_t size[4] = {shape.batch, shape.channels, shape.height, shape.width};
    for (int axis = 0; axis < 4; axis++)
        size[axis] += size[axis] == 0;

    problem p = {.desc = CONV_DESC_INIT, .pools = true, .pool = *desc};
    p.input = layout_create(random, shape.in_type, size, shape.in_layout);
    const double high = full_scale(is_float_type(shape.in_type) ? shape.out_type : shape.in_type);
    tensor_fill(&p.input.view, random, lowest_value(shape.in_type) < 0 ? -high : 0, high);
    REQUIRE(reference_pool_size(desc, &p.input.view, size));
    p.output = layout_create(random, shape.out_type, size, shape.out_layout);
    return p;
}

void pooling_check(conv_context *ctx, problem *p)
{
    check_every_config(ctx, p, NULL);
    problem_destroy(p);
}

int check_in_strips(rng *random, const problem *p)
{
    const run_config r = {.ctx = mock_gpu_create((size_t)1 << random_int(random, 4, 12)),
                          .options = CONV_PLAN_OPTIONS_INIT};
    expected e = expected_everywhere(p);
    run_config_check(&r, p, &e);
    const int strips = mock_gpu_state(r.ctx)->kernels;
    expected_destroy(&e);
    mock_gpu_destroy(r.ctx);
    return strips;
}
