/*
 * Each type's own arithmetic, and operators at the edges of their definitions. The expected values
 * are ONNX Runtime 1.32's, except where a comment says otherwise.
 */
#include "fixtures.h"

#include <stdlib.h>

#define F32 CONVI__ELEMENT__FLOAT
#define F64 CONVI__ELEMENT__DOUBLE
#define U8 CONVI__ELEMENT__UINT8
#define I8 CONVI__ELEMENT__INT8
#define U16 CONVI__ELEMENT__UINT16
#define I16 CONVI__ELEMENT__INT16
#define I32 CONVI__ELEMENT__INT32
#define I64 CONVI__ELEMENT__INT64
#define BOOL CONVI__ELEMENT__BOOL

enum { MAX_VALUES = 128 };

typedef struct operand {
    Convi__Element element;
    const char *values, *sizes; /* Without sizes, it is a list. */
} operand;

/* The operands are named a, b, c and d. The output is y. */
typedef struct example {
    operand operands[4];
    const char *nodes[5], *expected;
} example;

typedef struct numbers {
    float reals[MAX_VALUES];
    int64_t integers[MAX_VALUES], count;
    uint8_t bytes[MAX_VALUES];
} numbers;

static void parse(const char *text, numbers *n)
{
    char *end;
    for (n->count = 0; *text; text = end, n->count++) {
        n->integers[n->count] = strtoll(text, NULL, 10);
        n->bytes[n->count] = (uint8_t)n->integers[n->count];
        n->reals[n->count] = strtof(text, &end);
        REQUIRE(end != text);
    }
}

static Convi__Tensor *add_operand(writer *w, const char *name, const operand *given)
{
    Convi__Tensor *t =
        writer_values(w, name, given->element, given->sizes ? given->sizes : "1", given->values);
    if (!given->sizes)
        t->sizes[0] = (int64_t)(t->n_floats + t->n_doubles + t->n_int32s + t->n_int64s);
    return t;
}

/* Turns the initializer that was added last into an input, whose values go to `n`. */
static conv_tensor make_input(writer *w, const operand *given, numbers *n)
{
    const Convi__Tensor *t = w->graph.initializers[--w->graph.n_initializers];
    Convi__Value__TensorType *type = writer_input(w, t->name, "")->type->tensor;
    type->element = t->element;
    type->shape = NULL;
    parse(given->values, n);
    if (t->element == U8 || t->element == BOOL)
        return conv_tensor_dense(n->bytes, CONV_U8, (int)t->n_sizes, t->sizes);
    return t->element == I32 || t->element == I64
               ? conv_tensor_dense(n->integers, CONV_I64, (int)t->n_sizes, t->sizes)
               : conv_tensor_dense(n->reals, CONV_F32, (int)t->n_sizes, t->sizes);
}

/* Likewise, into a Constant node. */
static void make_constant_node(writer *w)
{
    Convi__Tensor *t = w->graph.initializers[--w->graph.n_initializers];
    Convi__Attribute *value = writer_node(w, "%s = Constant() value=0", t->name)->attributes[0];
    value->kind = CONVI__ATTRIBUTE__KIND__TENSOR;
    value->tensor = t;
}

typedef enum form { INITIALIZERS, CONSTANT_NODES, FIRST_IS_INPUT } form;

static void check_example(conv_context *ctx, const example *e, form how)
{
    numbers given, wanted;
    conv_tensor input;
    writer *w = writer_create(19);
    for (int i = 0; i < COUNT_OF(e->operands) && e->operands[i].values; i++) {
        add_operand(w, (char[]){(char)('a' + i), '\0'}, &e->operands[i]);
        if (how == FIRST_IS_INPUT && i == 0)
            input = make_input(w, &e->operands[i], &given);
        else if (how == CONSTANT_NODES)
            make_constant_node(w);
    }
    for (int i = 0; i < COUNT_OF(e->nodes) && e->nodes[i]; i++)
        writer_node(w, "%s", e->nodes[i]);
    writer_output(w, "y");
    test_note("%s of %s, in form %d", e->nodes[0], e->operands[0].values, (int)how);

    conv_net *net;
    net_results results = {0};
    parse(e->expected, &wanted);
    if (CHECK_OK(load_written(ctx, w, &net)) &&
        CHECK_OK(run_net(net, &input, how == FIRST_IS_INPUT, &results))) {
        const conv_tensor *y = results.views;
        const void *values = y->type == CONV_I64 ? (void *)wanted.integers : (void *)wanted.reals;
        const conv_tensor actual =
            conv_tensor_dense(y->data, y->type, 1, &(int64_t){element_count(y)});
        const conv_tensor expected = conv_tensor_dense(values, y->type, 1, &wanted.count);
        check_close(&actual, &expected, 0, 0);
    }
    results_free(&results);
    conv_net_destroy(net);
}

/* Each example is folded while planning, and also runs on the device wherever it can. */
static void check_examples(const example *examples, int count)
{
    conv_context *ctx = test_context(0);
    for (int i = 0; i < count; i++)
        for (int how = INITIALIZERS; how <= FIRST_IS_INPUT; how++)
            check_example(ctx, &examples[i], (form)how);
    conv_context_destroy(ctx);
}

/* clang-format off */

TEST(semantics_of_narrow_integers)
{
    static const example EXAMPLES[] = {
        {{{U8, "3 128 255"}, {U8, "128"}}, {"s = Sub(a,b)", "y = Cast(s) to=1"}, "131 0 127"},
        {{{U8, "7 255 2 49"}, {U8, "2 5 3 7"}}, {"s = Div(a,b)", "y = Cast(s) to=1"}, "3 51 0 7"},
        {{{U8, "200 16"}, {U8, "100 16"}}, {"s = Add(a,b)", "y = Mul(s,b)"}, "48 0"},
        {{{I8, "-128 127 -7"}, {I8, "1 -1 2"}}, {"y = Sub(a,b)"}, "127 -128 -9"},
        {{{I8, "-7 7 -100"}, {I8, "2 -2 -3"}}, {"y = Div(a,b)"}, "-3 -3 33"},
        {{{U16, "65535 40001"}, {U16, "65535 50003"}}, {"y = Mul(a,b)"}, "1 11283"},
        {{{I16, "-32767 32767"}, {I16, "32765 32767"}}, {"y = Mul(a,b)"}, "-3 1"},
        {{{U8, "1 250"}, {I64, "1 2"}, {U8, "114", ""}}, {"s = Pad(a,b,c)", "y = Add(s,s)"},
         "228 2 244 228 228"},
        {{{U8, "1 100 250"}, {U8, "16", ""}, {U8, "235", ""}}, {"y = Clip(a,b,c)"}, "16 100 235"},
        {{{U8, "1 250"}, {U8, "130"}}, {"s = Concat(a,b) axis=0", "y = Add(s,b)"}, "131 124 4"},
        {{{U8, "0 3 10", "1 3"}, {F32, "1 2"}}, {"y = Resize(a,b,b) mode=linear"}, "0 0 2 4 8 10"},
        {{{U8, "255 255 255", "1 3"}, {F32, "1 3.7"}}, {"y = Resize(a,b,b) mode=linear"},
         "255 255 255 255 255 255 255 255 255 255 255"},
        {{{U8, "0 0 255 255", "1 4"}, {F32, "1 2"}}, {"y = Resize(a,b,b) mode=cubic"},
         "0 0 0 58 197 255 255 255"},
        /* After the Cast, it is a float. */
        {{{U8, "3 7"}, {F32, "4"}}, {"s = Cast(a) to=1", "t = Sub(s,b)", "y = Div(t,b)"},
         "-0.25 0.75"},
        /* ONNX leaves this undefined. */
        {{{U8, "9"}, {U8, "0"}}, {"y = Div(a,b)"}, "0"}};
    check_examples(EXAMPLES, COUNT_OF(EXAMPLES));
}

TEST(semantics_of_casts_and_int32)
{
    static const example EXAMPLES[] = {
        {{{I64, "4294967301 2147483648 -1"}}, {"y = Cast(a) to=6"}, "5 -2147483648 -1"},
        {{{I32, "2147483647 65536"}, {I32, "2 65537"}}, {"s = Mul(a,b)", "y = Cast(s) to=7"},
         "-2 65536"},
        {{{F32, "-2.7 2.7"}}, {"s = Cast(a) to=6", "y = Cast(s) to=1"}, "-2 2"},
        {{{U8, "3 200"}, {I32, "7"}}, {"s = Cast(a) to=6", "t = Sub(s,b)", "y = Div(t,b)"}, "0 27"},
        {{{F32, "-1.5 255.9 300 -200"}}, {"y = Cast(a) to=2"}, "255 255 44 56"},
        {{{F32, "-1.5 255.9 300 -200"}}, {"y = Cast(a) to=3"}, "-1 -1 44 56"},
        {{{I64, "-1 4294967297 40000"}}, {"y = Cast(a) to=5"}, "-1 1 -25536"},
        {{{F32, "0 -0.5 nan"}}, {"s = Cast(a) to=9", "y = Cast(s) to=1"}, "0 1 1"}};
    check_examples(EXAMPLES, COUNT_OF(EXAMPLES));
}

TEST(semantics_of_doubles_while_planning)
{
    static const example EXAMPLES[] = {
        {{{F32, "0 0 0 0 0 0 0 0 0 0"}, {F64, "0.69999999 0.7"}},
         {"s = Shape(a)", "t = Cast(s) to=11", "u = Mul(t,b)", "v = Floor(u)", "y = Cast(v) to=7"},
         "6 7"},
        {{{I64, "16777217 90"}, {F64, "1 0.7"}},
         {"s = Cast(a) to=11", "t = Mul(s,b)", "y = Cast(t) to=7"}, "16777217 62"},
        {{{F32, "1"}, {F64, "1e10"}},
         {"s = Cast(a) to=11", "t = Add(s,b)", "u = Sqrt(t)", "v = Mul(u,b)", "y = Cast(v) to=7"},
         "1000000000050000"},
        {{{I64, "1 0"}, {F64, "16777217 16777219"}}, {"s = Gather(b,a)", "y = Cast(s) to=7"},
         "16777219 16777217"},
        {{{I64, "1 0"}, {F64, "1"}, {F64, "16777217", ""}},
         {"s = Pad(b,a,c)", "t = MatMul(s,s)", "y = Cast(t) to=7"}, "281475010265090"},
        {{{F32, "1 1e9"}, {F64, "16777217", ""}, {F64, "16777219", ""}},
         {"s = Cast(a) to=11", "t = Clip(s,b,c)", "y = Cast(t) to=7"}, "16777217 16777219"},
        {{{I64, "16777216 16777217"}, {F64, "16777217"}},
         {"s = Cast(a) to=11", "y = Equal(s,b)"}, "0 1"},
        /* A Cast to float does round. */
        {{{I64, "16777217"}},
         {"s = Cast(a) to=11", "t = Cast(s) to=1", "u = Cast(t) to=11", "y = Cast(u) to=7"},
         "16777216"}};
    check_examples(EXAMPLES, COUNT_OF(EXAMPLES));
}

TEST(semantics_of_range)
{
    static const example EXAMPLES[] = {
        {{{F32, "0", ""}, {F32, "1", ""}, {F32, "0.01", ""}},
         {"s = Range(a,b,c)", "y = Shape(s)"}, "101"},
        {{{F32, "0.1", ""}, {F32, "0.4", ""}, {F32, "0.1", ""}},
         {"s = Range(a,b,c)", "y = Shape(s)"}, "3"},
        {{{F64, "0", ""}, {F64, "1", ""}, {F64, "0.01", ""}},
         {"s = Range(a,b,c)", "y = Shape(s)"}, "100"}};
    check_examples(EXAMPLES, COUNT_OF(EXAMPLES));
}

TEST(semantics_of_where)
{
    static const example EXAMPLES[] = {
        {{{BOOL, "1 0 1 0"}, {F32, "2 nan -inf inf"}, {F32, "nan 3 inf -1"}}, {"y = Where(a,b,c)"},
         "2 3 -inf -1"},
        {{{BOOL, "1 0", "2 1"}, {I64, "16777217 2"}, {I64, "-1"}}, {"y = Where(a,b,c)"},
         "16777217 2 -1 -1"},
        {{{U8, "0 9 255"}, {U8, "255"}, {U8, "7"}},
         {"s = Equal(a,b)", "t = Where(s,c,a)", "y = Add(t,b)"}, "255 8 6"}};
    check_examples(EXAMPLES, COUNT_OF(EXAMPLES));
}

TEST(semantics_of_resize_and_gemm)
{
    static const example EXAMPLES[] = {
        {{{F32, "1 2 10 20", "1 2 1 2"}, {F32, "1 1 1 2"}},
         {"y = Resize(a,b,b) mode=linear coordinate_transformation_mode=tf_half_pixel_for_nn"},
         "1.25 1.75 2 2 12.5 17.5 20 20"},
        {{{F32, "1 2 10 20", "1 2 1 2"}, {F32, "1 1 1 2"}},
         {"y = Resize(a,b,b) nearest_mode=ceil "
          "coordinate_transformation_mode=tf_half_pixel_for_nn"}, "2 2 2 2 20 20 20 20"},
        {{{F32, "0 1 2 3 4", "1 5"}, {F32, "1 1.3"}},
         {"y = Resize(a,b,b) nearest_mode=floor "
          "coordinate_transformation_mode=half_pixel_symmetric"}, "0 0 1 2 3 3"},
        {{{F32, "4 8 inf 8 4", "1 5"}, {F32, "1 2"}}, {"y = Resize(a,b,b) mode=linear"},
         "4 5 7 inf inf inf inf 7 5 4"},
        /* Along the columns, so that the rows fill a vector of any width. */
        {{{F32, "-inf 0 0x1p127 0 0 0 0 0 0 0 0 0 0 0 0 0 inf 1 8 -0x1p127 0 0 0 0 0 0 0 0 0 0 0 "
                "0 0 1", "2 17"}, {F32, "0.5 1"}}, {"y = Resize(a,b,b) mode=linear"},
         "-inf 4 0 0 0 0 0 0 0 0 0 0 0 0 0 0 inf"},
        {{{F32, "8 0 16 32", "1 4"}, {F32, "1 0.5"}}, {"y = Resize(a,b,b) mode=linear antialias=1"},
         "6 22"},
        {{{F32, "0 8 16 24", "1 4"}, {F32, "0 1.5 1 0"}, {F32, "1 1"}},
         {"y = Resize(a,b,c) mode=linear extrapolation_value=7.0 "
          "coordinate_transformation_mode=tf_crop_and_resize"}, "7 24 12 0"},
        {{{F32, "1 2 3 4 5 6 7 8", "2 4"}, {F32, "", "0"}, {I64, "2 2"}},
         {"y = Resize(a,b,b,c) mode=linear keep_aspect_ratio_policy=not_larger"}, "3.5 5.5"},
        {{{F32, "1 2", "1 2"}, {F32, "1 0 3 1", "2 2"}, {F32, "nan inf"}},
         {"y = Gemm(a,b,c) beta=0.0"}, "7 2"},
        {{{F32, "nan inf"}, {F32, "1 2", "1 2"}, {F32, "1 0 3 1", "2 2"}},
         {"y = Gemm(b,c,a) beta=0.0"}, "7 2"}};
    check_examples(EXAMPLES, COUNT_OF(EXAMPLES));
}

/* clang-format on */
