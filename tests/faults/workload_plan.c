/* The plan's workload: a stream, buffers, copies, and one plan of any kind, which is run twice. */
#include "workload.h"

#include <stdlib.h>

typedef enum plan_kind {
    SHARED,
    SEPARABLE,
    BOX,
    LAYER,
    GROUPED,
    PLANAR,
    TRANSPOSED,
    POOLING,
    MAX_POOLING,
    HALVING,
    TALL,
    TALL_POOLING,
    MEDIAN,
    DILATION,
    DISK_TOPHAT,
    RESIZE
} plan_kind;

/* Every algorithm accepts at least one of these. */
static const struct plan_problem {
    plan_kind kind;
    conv_type type;
    int64_t channels, side, taps, groups, images;
    conv_missing missing;
} problems[PLAN_PROBLEMS] = {{SHARED, CONV_U8, 3, 40, 3, 1, 1, CONV_MISSING_NONE},
                             {SEPARABLE, CONV_F32, 1, 64, 9, 1, 1, CONV_MISSING_NONE},
                             {SHARED, CONV_F32, 1, 64, 15, 1, 1, CONV_MISSING_NONE},
                             {LAYER, CONV_F32, 32, 10, 3, 1, 1, CONV_MISSING_NONE},
                             {GROUPED, CONV_F32, 16, 12, 3, 16, 1, CONV_MISSING_NONE},
                             {GROUPED, CONV_F32, 16, 12, 3, 4, 1, CONV_MISSING_NONE},
                             {TRANSPOSED, CONV_F32, 8, 12, 3, 1, 1, CONV_MISSING_NONE},
                             {POOLING, CONV_F32, 1, 64, 3, 1, 1, CONV_MISSING_NONE},
                             {POOLING, CONV_U16, 1, 64, 7, 1, 1, CONV_MISSING_NONE},
                             {PLANAR, CONV_F32, 6, 20, 3, 6, 1, CONV_MISSING_NONE},
                             {HALVING, CONV_F32, 1, 21, 3, 1, 1, CONV_MISSING_NONE},
                             {POOLING, CONV_F32, 16, 10, 3, 1, 1, CONV_MISSING_NONE},
                             {SHARED, CONV_U8, 1, 8, 3, 1, 20, CONV_MISSING_NONE},
                             {POOLING, CONV_F32, 1, 8, 3, 1, 20, CONV_MISSING_NONE},
                             {SEPARABLE, CONV_F32, 1, 40, 5, 1, 1, CONV_MISSING_NAN},
                             {POOLING, CONV_U8, 4, 40, 3, 1, 1, CONV_MISSING_ALPHA},
                             {TALL, CONV_F32, 1, 12, 3, 1, 1, CONV_MISSING_NONE},
                             {TALL_POOLING, CONV_U8, 1, 12, 3, 1, 1, CONV_MISSING_NONE},
                             {MEDIAN, CONV_U8, 1, 70, 3, 1, 1, CONV_MISSING_NONE},
                             {MEDIAN, CONV_U16, 1, 40, 9, 1, 1, CONV_MISSING_NONE},
                             {DILATION, CONV_U8, 1, 70, 3, 1, 1, CONV_MISSING_NONE},
                             {DISK_TOPHAT, CONV_F32, 1, 40, 3, 1, 1, CONV_MISSING_NONE},
                             {BOX, CONV_F32, 1, 64, 5, 1, 1, CONV_MISSING_NONE},
                             {BOX, CONV_U8, 3, 40, 3, 1, 1, CONV_MISSING_NONE},
                             {MAX_POOLING, CONV_U8, 1, 70, 3, 1, 1, CONV_MISSING_NONE},
                             {RESIZE, CONV_U8, 3, 40, 3, 1, 1, CONV_MISSING_NONE}};

static bool pools(const struct plan_problem *p)
{
    return p->kind == POOLING || p->kind == MAX_POOLING || p->kind == HALVING ||
           p->kind == TALL_POOLING;
}

static bool ranks(const struct plan_problem *p)
{
    return p->kind == MEDIAN || p->kind == DILATION || p->kind == DISK_TOPHAT;
}

static conv_rank_desc describe_rank(const struct plan_problem *p)
{
    static float disk[] = {0, 1, 0, 1, 1, 1, 0, 1, 0};
    conv_rank_desc desc = CONV_RANK_DESC_INIT;
    desc.height = desc.width = p->taps;
    desc.rank = p->kind == MEDIAN ? CONV_RANK_MEDIAN : CONV_RANK_MAX;
    if (p->kind == DISK_TOPHAT) {
        desc.rank = CONV_RANK_TOPHAT;
        desc.footprint = conv_tensor_matrix(disk, 3, 3);
    }
    return desc;
}

/* The caller frees the data of the weights, the row and the bias. */
static conv_desc describe(const struct plan_problem *p)
{
    conv_desc desc = CONV_DESC_INIT;
    desc.groups = p->groups;
    desc.missing = p->missing;
    desc.transposed = p->kind == TRANSPOSED;
    desc.window.stride_y = desc.window.stride_x = desc.transposed ? 2 : 1;
    desc.padding = desc.transposed ? CONV_PAD_EXPLICIT : CONV_PAD_SAME;
    if (p->kind == SEPARABLE || p->kind == BOX)
        desc.column = desc.row = workload_noise(conv_tensor_vector(NULL, p->taps), 1);
    else if (p->kind == SHARED || p->kind == TALL || p->kind == RESIZE ||
             ranks(p)) /* For the output's size. */
        desc.weights = workload_noise(conv_tensor_matrix(NULL, p->taps, p->taps), 1);
    else if (!pools(p))
        desc.weights = workload_noise(conv_tensor_planar(NULL, CONV_F32, p->channels,
                                                         p->channels / p->groups, p->taps, p->taps),
                                      1);
    for (int64_t i = 0; p->kind == BOX && desc.row.data && i < p->taps; i++)
        ((float *)desc.row.data)[i] = 0.25F;
    if (p->kind == LAYER)
        desc.bias = workload_noise(conv_tensor_vector(NULL, p->channels), 2);
    return desc;
}

static conv_tensor image_of(const struct plan_problem *p, int64_t channels, int64_t height,
                            int64_t width)
{
    return p->kind == PLANAR
               ? conv_tensor_planar(NULL, p->type, p->images, channels, height, width)
               : conv_tensor_interleaved(NULL, p->type, p->images, channels, height, width);
}

/* Hashes a planar copy of the output, so that a GPU also has to change the layout. */
static uint64_t run_and_hash(conv_context *ctx, conv_plan *plan, const conv_tensor *input,
                             const conv_tensor *output)
{
    const conv_tensor planar =
        workload_noise(conv_tensor_dense(NULL, output->type, 4, output->size), 3);
    conv_run_options options = CONV_RUN_OPTIONS_INIT;
    conv_buffer *locked;
    TRY(conv_stream_create(ctx, &options.stream));
    TRY(conv_buffer_lock(ctx, planar.data, packed_bytes(&planar), &locked));
    for (int run = 0; run < 2; run++)
        TRY(conv_plan_run(plan, input, output, &options));
    TRY(conv_copy(ctx, output, &planar, options.stream));
    TRY(conv_stream_wait(ctx, options.stream));
    const uint64_t hash = hash_bytes(1, planar.data, packed_bytes(&planar));
    conv_buffer_destroy(locked);
    conv_stream_destroy(options.stream);
    free(planar.data);
    return hash;
}

uint64_t plan_workload(conv_context *ctx, int variant)
{
    const struct plan_problem *p = &problems[variant / 2 % PLAN_PROBLEMS];
    const conv_desc desc = describe(p);
    const conv_rank_desc rank = describe_rank(p);
    const conv_resize_desc resize = CONV_RESIZE_DESC_INIT;
    conv_pool_desc pool = CONV_POOL_DESC_INIT;
    conv_plan_options options = CONV_PLAN_OPTIONS_INIT;
    pool.missing = p->missing;
    pool.pooling = p->kind == MAX_POOLING ? CONV_POOL_MAX : CONV_POOL_AVERAGE;
    pool.height = pool.width = p->taps;
    pool.window.stride_y = pool.window.stride_x = p->kind == HALVING ? 2 : 1;
    options.algorithm = conv_context_algorithm(ctx, variant / 2 / PLAN_PROBLEMS - 1);

    int64_t size[4];
    const int64_t height = p->kind == TALL || p->kind == TALL_POOLING ? 40 * p->side : p->side;
    conv_tensor input = workload_noise(image_of(p, p->channels, height, p->side), 4);
    workload_add_special_values(&input);
    TRY(pools(p) ? conv_pool_desc_output_size(&pool, &input, size)
                 : conv_desc_output_size(&desc, &input, size));
    if (p->kind == RESIZE)
        size[2] = size[3] = p->side / 3;
    conv_tensor output = workload_noise(image_of(p, size[1], size[2], size[3]), 5);
    void *const owned[] = {input.data, output.data, desc.weights.data, desc.row.data,
                           desc.bias.data};
    conv_buffer *in_buffer = workload_upload(ctx, variant % 2, &input);
    conv_buffer *out_buffer = workload_upload(ctx, variant % 2, &output);

    conv_plan *plan;
    TRY_OR(ranks(p) ? conv_plan_create_rank(ctx, &rank, &input, &output, &options, &plan)
           : p->kind == RESIZE
               ? conv_plan_create_resize(ctx, &resize, &input, &output, &options, &plan)
           : pools(p) ? conv_plan_create_pool(ctx, &pool, &input, &output, &options, &plan)
                      : conv_plan_create(ctx, &desc, &input, &output, &options, &plan),
           options.algorithm ? CONV_ERR_UNSUPPORTED : CONV_OK);
    const uint64_t hash = plan ? run_and_hash(ctx, plan, &input, &output) : 0;
    conv_plan_destroy(plan);
    conv_buffer_destroy(in_buffer);
    conv_buffer_destroy(out_buffer);
    for (int i = 0; i < COUNT_OF(owned); i++)
        free(owned[i]);
    return hash;
}
