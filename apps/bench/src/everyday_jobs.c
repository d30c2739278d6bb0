/* Lists the everyday jobs, makes their kernels, and calls conv as a user would. */
#include "everyday_jobs.h"

#include "lcg.h"

#include <string.h>

const everyday_job everyday_jobs[] = {
    {"sharpen3", EVERYDAY_SHARPEN, .side = 3},
    {"any5", EVERYDAY_ANY, .side = 5},
    {"any9", EVERYDAY_ANY, .side = 9},
    {"any15", EVERYDAY_ANY, .side = 15},
    {"any31", EVERYDAY_ANY, .side = 31},
    {"gauss3", EVERYDAY_GAUSSIAN, .side = 3},
    {"gauss5", EVERYDAY_GAUSSIAN, .side = 5},
    {"gauss7", EVERYDAY_GAUSSIAN, .side = 7},
    {"gauss31", EVERYDAY_GAUSSIAN, .side = 31},
    {"box3", EVERYDAY_BOX, .side = 3},
    {"box5", EVERYDAY_BOX, .side = 5},
    {"box15", EVERYDAY_BOX, .side = 15},
    {"box51", EVERYDAY_BOX, .side = 51},
    {"sobel", EVERYDAY_SOBEL, .side = 3},
    {"dilate3", EVERYDAY_RANK, 3, .rank = CONV_RANK_MAX},
    {"dilate15", EVERYDAY_RANK, 15, .rank = CONV_RANK_MAX},
    {"halve", EVERYDAY_HALVE, .side = 2},
    {"more/blur5", EVERYDAY_BLUR, .side = 5},
    {"more/blur9", EVERYDAY_BLUR, .side = 9},
    {"more/blur17", EVERYDAY_BLUR, .side = 17},
    {"more/median3", EVERYDAY_RANK, 3, .rank = CONV_RANK_MEDIAN},
    {"more/median5", EVERYDAY_RANK, 5, .rank = CONV_RANK_MEDIAN},
    {"more/median7", EVERYDAY_RANK, 7, .rank = CONV_RANK_MEDIAN},
    {"more/median15", EVERYDAY_RANK, 15, .rank = CONV_RANK_MEDIAN},
    {"more/median31", EVERYDAY_RANK, 31, .rank = CONV_RANK_MEDIAN},
    {"more/erode-disk5", EVERYDAY_RANK_DISK, 5, .rank = CONV_RANK_MIN},
    {"more/open-disk11", EVERYDAY_RANK_DISK, 11, .rank = CONV_RANK_OPEN},
    {"more/tophat-disk31", EVERYDAY_RANK_DISK, 31, .rank = CONV_RANK_TOPHAT},
    {"more/shrink-area", EVERYDAY_RESIZE, .method = CONV_RESIZE_AREA, .scale = 0.37},
    {"more/shrink-linear", EVERYDAY_RESIZE, .method = CONV_RESIZE_LINEAR, .scale = 0.37},
    {"more/shrink-cubic", EVERYDAY_RESIZE, .method = CONV_RESIZE_CUBIC, .scale = 0.61},
    {"more/enlarge-linear", EVERYDAY_RESIZE, .method = CONV_RESIZE_LINEAR, .scale = 1.5},
    {"more/enlarge-cubic", EVERYDAY_RESIZE, .method = CONV_RESIZE_CUBIC, .scale = 1.27},
    {.name = NULL}};

/* Up to 7 taps, OpenCV's Gaussians are whole numbers over a power of two. */
static void make_gaussian(everyday_case *c)
{
    static const float SMALL[][7] = {{16, 32, 16}, {4, 16, 24, 16, 4}, {2, 7, 14, 18, 14, 7, 2}};
    const int side = c->job->side, radius = side / 2;
    const bool is_blur = c->job->kind == EVERYDAY_BLUR;
    double taps[EVERYDAY_MAX_SIDE];
    c->sigma = is_blur ? radius / 4.0 : 0.3 * (radius - 1) + 0.8;
    conv_gaussian_taps(c->sigma, 0, side, taps);
    for (int i = 0; i < side; i++)
        c->weights[i] = !is_blur && side <= 7 ? SMALL[radius - 1][i] / 64 : (float)taps[i];
}

static void make_footprint(everyday_case *c)
{
    const int radius = c->job->side / 2;
    uint8_t *next = c->footprint;
    for (int y = -radius; y <= radius; y++)
        for (int x = -radius; x <= radius; x++)
            *next++ = c->job->kind == EVERYDAY_RANK || x * x + y * y <= radius * radius;
}

void everyday_describe(everyday_case *c, uint64_t *seed)
{
    static const float SHARPEN[] = {0, -1, 0, -1, 5, -1, 0, -1, 0},
                       SOBEL[] = {-1, 0, 1, -2, 0, 2, -1, 0, 1};
    const int side = c->job->side;
    const int64_t *size = c->input.size;
    double scale = 1;
    conv_type type = c->input.type;
    c->border = CONV_BORDER_REFLECT101;
    switch (c->job->kind) {
    case EVERYDAY_SHARPEN:
        memcpy(c->weights, SHARPEN, sizeof SHARPEN);
        break;
    case EVERYDAY_ANY:
        for (int i = 0; i < side * side; i++)
            c->weights[i] = (1 + 2 * lcg_signed(seed)) / (float)(side * side);
        break;
    case EVERYDAY_SOBEL: /* The output's type must hold the gradient. */
        memcpy(c->weights, SOBEL, sizeof SOBEL);
        type = type == CONV_U8 ? CONV_I16 : type == CONV_U16 ? CONV_F32 : type;
        break;
    case EVERYDAY_GAUSSIAN:
    case EVERYDAY_BLUR:
        make_gaussian(c);
        break;
    case EVERYDAY_BOX:
        break;
    case EVERYDAY_HALVE:
        scale = 0.5;
        c->input =
            conv_tensor_interleaved(NULL, type, 1, size[1], size[2] / 2 * 2, size[3] / 2 * 2);
        break;
    case EVERYDAY_RESIZE:
        scale = c->job->scale;
        break;
    case EVERYDAY_RANK:
    case EVERYDAY_RANK_DISK:
        make_footprint(c);
        if (c->job->rank == CONV_RANK_MEDIAN) /* OpenCV's has no other border. */
            c->border = CONV_BORDER_REPLICATE;
        break;
    }
    c->output = conv_tensor_interleaved(NULL, type, 1, size[1], lround(scale * (double)size[2]),
                                        lround(scale * (double)size[3]));
}

static conv_pool_desc pooling_of(const everyday_case *c)
{
    conv_pool_desc desc = CONV_POOL_DESC_INIT;
    desc.height = desc.width = c->job->side;
    if (c->job->kind == EVERYDAY_HALVE) {
        desc.window.stride_y = desc.window.stride_x = 2;
    } else {
        desc.padding = CONV_PAD_SAME;
        desc.has_border = 1;
        desc.border = c->border;
    }
    return desc;
}

static conv_resize_desc resize_of(const everyday_case *c)
{
    conv_resize_desc desc = CONV_RESIZE_DESC_INIT;
    desc.method = c->job->method;
    desc.antialias = 0;
    desc.edge = CONV_EDGE_REPLICATE;
    desc.cubic_a = -0.75;
    return desc;
}

conv_status everyday_call(const everyday_case *c)
{
    const conv_tensor *in = &c->input, *out = &c->output;
    const int side = c->job->side;
    switch (c->job->kind) {
    case EVERYDAY_SHARPEN:
    case EVERYDAY_ANY:
    case EVERYDAY_SOBEL:
        return conv_filter(c->weights, side, side, c->border, in, out);
    case EVERYDAY_GAUSSIAN:
        return conv_filter_separable(c->weights, side, c->weights, side, c->border, in, out);
    case EVERYDAY_BLUR:
        return conv_gaussian(c->sigma, c->sigma, 0, 0, c->border, in, out);
    case EVERYDAY_BOX:
        return conv_box(side, side, c->border, in, out);
    case EVERYDAY_HALVE: {
        const conv_pool_desc desc = pooling_of(c);
        return conv_pool(&desc, in, out);
    }
    case EVERYDAY_RESIZE: {
        const conv_resize_desc desc = resize_of(c);
        return conv_resize_with(&desc, in, out);
    }
    case EVERYDAY_RANK:
        return conv_morphology(c->job->rank, NULL, side, side, c->border, in, out);
    case EVERYDAY_RANK_DISK:
        return conv_morphology(c->job->rank, c->footprint, side, side, c->border, in, out);
    }
    return CONV_ERR_ARGUMENT;
}

conv_status everyday_plan(conv_context *ctx, const everyday_case *c, const char *algorithm,
                          conv_plan **plan)
{
    const int64_t side = c->job->side;
    const conv_pool_desc pool = pooling_of(c);
    const conv_resize_desc resize = resize_of(c);
    conv_plan_options options = CONV_PLAN_OPTIONS_INIT;
    conv_rank_desc rank = CONV_RANK_DESC_INIT;
    conv_desc desc = CONV_DESC_INIT;
    options.algorithm = algorithm;
    desc.padding = CONV_PAD_SAME;
    desc.border = rank.border = c->border;
    switch (c->job->kind) {
    case EVERYDAY_SHARPEN:
    case EVERYDAY_ANY:
    case EVERYDAY_SOBEL:
        desc.weights = conv_tensor_matrix(c->weights, side, side);
        break;
    case EVERYDAY_GAUSSIAN:
    case EVERYDAY_BLUR:
        desc.column = desc.row = conv_tensor_vector(c->weights, side);
        break;
    case EVERYDAY_BOX:
    case EVERYDAY_HALVE:
        return conv_plan_create_pool(ctx, &pool, &c->input, &c->output, &options, plan);
    case EVERYDAY_RESIZE:
        return conv_plan_create_resize(ctx, &resize, &c->input, &c->output, &options, plan);
    case EVERYDAY_RANK:
    case EVERYDAY_RANK_DISK:
        rank.rank = c->job->rank;
        rank.footprint = conv_tensor_dense(c->footprint, CONV_U8, 2, (const int64_t[]){side, side});
        return conv_plan_create_rank(ctx, &rank, &c->input, &c->output, &options, plan);
    }
    return conv_plan_create(ctx, &desc, &c->input, &c->output, &options, plan);
}
