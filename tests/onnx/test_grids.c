/* The nodes that PyTorch writes for the head of a detector such as YOLO. */
#include "fixtures.h"

#include <math.h>

enum { HEIGHT = 3, MAX_WIDTH = 19 };

/* y = (x's first row, on every row) ^ exponent + 8 * column. */
static writer *head(const char *exponent, const char *step)
{
    writer *w = writer_create(13);
    writer_input(w, "x", "1 1 ? ?");
    writer_values(w, "exponent", CONVI__ELEMENT__FLOAT, "", exponent);
    writer_values(w, "stride", CONVI__ELEMENT__FLOAT, "", "8");
    writer_values(w, "zero", CONVI__ELEMENT__INT64, "", "0");
    writer_values(w, "step", CONVI__ELEMENT__INT64, "", step);
    writer_values(w, "last", CONVI__ELEMENT__INT64, "", "-1");
    writer_values(w, "first", CONVI__ELEMENT__INT64, "1", "0");
    writer_values(w, "one", CONVI__ELEMENT__INT64, "1", "1");
    writer_values(w, "asked", CONVI__ELEMENT__INT64, "4", "1 -1 3 -1");
    writer_node(w, "open = Equal(asked,last)");
    writer_node(w, "shape = Where(open,one,asked)");
    writer_node(w, "row = Gather(x,first) axis=2");
    writer_node(w, "rows = Expand(row,shape)");
    writer_node(w, "powers = Pow(rows,exponent)");
    writer_node(w, "sizes = Shape(x)");
    writer_node(w, "width = Gather(sizes,last)");
    writer_node(w, "columns = Range(zero,width,step)");
    writer_node(w, "reals = Cast(columns) to=1");
    writer_node(w, "grid = Mul(reals,stride)");
    writer_node(w, "y = Add(powers,grid)");
    writer_output(w, "y");
    return w;
}

static void check_head(conv_net *net, int width, double exponent)
{
    float x[2 * MAX_WIDTH] = {0}, y[HEIGHT * MAX_WIDTH];
    for (int i = 0; i < HEIGHT * width; i++) {
        const int column = i % width;
        x[column] = (float)(column % 5) + 0.5F;
        y[i] = (float)(pow(x[column], exponent) + 8 * column);
    }
    const conv_tensor input = conv_tensor_planar(x, CONV_F32, 1, 1, 2, width);
    const conv_tensor expected = conv_tensor_planar(y, CONV_F32, 1, 1, HEIGHT, width);
    net_results results;
    if (CHECK_OK(run_net(net, &input, 1, &results)))
        check_close(&results.views[0], &expected, 0, 1e-6);
    results_free(&results);
}

static void check_exponent(const char *text, double exponent)
{
    conv_context *ctx = test_context(0);
    conv_net *net;
    REQUIRE_OK(load_written(ctx, head(text, "1"), &net));
    check_head(net, 4, exponent);
    check_head(net, MAX_WIDTH, exponent);
    conv_net_destroy(net);
    conv_context_destroy(ctx);
}

TEST(grid_follows_the_width)
{
    check_exponent("0.5", 0.5);
    check_exponent("1", 1);
    check_exponent("2", 2);
    check_exponent("3", 3);
    check_exponent("4", 4);
}

static void expect_no_plan(writer *w, conv_status status, const char *words)
{
    const conv_tensor input = conv_tensor_planar(NULL, CONV_F32, 1, 1, 2, 4);
    conv_context *ctx = test_context(0);
    conv_net *net;
    REQUIRE_OK(load_written(ctx, w, &net));
    CHECK_ERROR(conv_net_plan(net, &input, 1), status, words);
    conv_net_destroy(net);
    conv_context_destroy(ctx);
}

TEST(grid_operators_refuse_what_they_cannot_do)
{
    expect_no_plan(head("2.2", "1"), CONV_ERR_UNSUPPORTED, "powers_node Pow exponent");
    expect_no_plan(head("2", "0"), CONV_ERR_ARGUMENT, "columns_node Range by 0");

    writer *w = head("2", "1");
    w->graph.nodes[1]->inputs[1] = "stride";
    expect_no_plan(w, CONV_ERR_UNSUPPORTED, "shape_node Where integers floats");

    w = head("2", "1");
    w->graph.nodes[1]->inputs[1] = "last"; /* So the size -1 stays. */
    expect_no_plan(w, CONV_ERR_ARGUMENT, "rows_node Expand negative");
}
