/* Rank filters whose outputs are known without the reference. */
#include "harness.h"
#include "rank.h"

enum { HEIGHT = 3, WIDTH = 5, SAMPLES = HEIGHT * WIDTH };

static const double IMAGE[SAMPLES] = {8, 0, 1, 2, 1, 8, 8, 5, 0, 0, 3, 4, 6, 4, 2};

static void check_known(conv_rank_desc desc, const double wanted[SAMPLES])
{
    conv_context *ctx = test_context(0);
    rng random = {1};
    const rank_shape shape = {.type = CONV_F32, .height = HEIGHT, .width = WIDTH};
    problem p = rank_create(&random, shape, desc);
    for (int i = 0; i < SAMPLES; i++)
        tensor_store(&p.input.view, 0, 0, i / WIDTH, i % WIDTH, IMAGE[i]);
    FOR_EACH_RUN_CONFIG (r, ctx)
        rank_check(&r, &p, wanted);
    problem_destroy(&p);
    conv_context_destroy(ctx);
}

/* The footprint has even sizes and no symmetry, so that any shift or reflection shows. */
TEST(rank_equals_scipy)
{
    /* From median_filter, minimum_filter, maximum_filter, grey_opening, grey_closing,
     * white_tophat and black_tophat, with origin=(0, -1) and mode="mirror". */
    static const double WANTED[][SAMPLES] = {{8, 1, 1, 1, 1, 1, 5, 1, 1, 1, 5, 5, 4, 2, 2},
                                             {0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 3, 0, 0, 0, 0},
                                             {8, 8, 8, 5, 5, 8, 8, 5, 2, 2, 8, 8, 8, 5, 5},
                                             {1, 1, 1, 1, 0, 1, 3, 3, 0, 0, 3, 3, 1, 1, 0},
                                             {8, 6, 6, 5, 5, 8, 8, 5, 5, 6, 8, 6, 6, 5, 5},
                                             {7, -1, 0, 1, 1, 7, 5, 2, 0, 0, 0, 1, 5, 3, 2},
                                             {0, 6, 5, 3, 4, 0, 0, 0, 5, 6, 5, 2, 0, 1, 3}};
    float footprint[] = {1, 0, 1, 1, 0, 1, 1, 0};
    conv_rank_desc desc = CONV_RANK_DESC_INIT;
    desc.footprint = conv_tensor_matrix(footprint, 2, 4);
    desc.origin_x = -1;
    for (int rank = 0; rank < COUNT_OF(WANTED); rank++) {
        desc.rank = (conv_rank)rank;
        check_known(desc, WANTED[rank]);
    }
}

TEST(rank_takes_the_largest_rectangle_at_once)
{
    double largest[SAMPLES] = {0};
    for (int i = 0; i < SAMPLES * SAMPLES; i++)
        largest[i / SAMPLES] = fmax(largest[i / SAMPLES], IMAGE[i % SAMPLES]);
    conv_rank_desc desc = CONV_RANK_DESC_INIT;
    desc.rank = CONV_RANK_MAX;
    desc.height = desc.width = 1 << 26;
    check_known(desc, largest);
}

/* The CPU filters a long single column as a row. On a ramp, an extreme is one end of the window. */
TEST(rank_of_a_column_keeps_its_origin)
{
    enum { LENGTH = 300 };
    conv_context *ctx = test_context(0);
    rng random = {1};
    conv_rank_desc desc = CONV_RANK_DESC_INIT;
    desc.rank = CONV_RANK_MAX;
    desc.border = CONV_BORDER_WRAP;
    desc.height = 7;
    desc.origin_y = 1;
    problem p =
        rank_create(&random, (rank_shape){.type = CONV_U16, .height = LENGTH, .width = 1}, desc);
    double wanted[LENGTH];
    for (int y = 0; y < LENGTH; y++) {
        tensor_store(&p.input.view, 0, 0, y, 0, y);
        wanted[y] = y < 4 || y + 2 >= LENGTH ? LENGTH - 1 : y + 2;
    }
    FOR_EACH_RUN_CONFIG (r, ctx)
        rank_check(&r, &p, wanted);
    problem_destroy(&p);
    conv_context_destroy(ctx);
}
