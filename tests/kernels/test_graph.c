/* Checks the microkernels of core/kernels/graph: elementwise functions and copies. */
#include "kernels/graph/elementwise.h"
#include "trial.h"

#define LIST(name, arity, formula) name,
static const convi_function FUNCTIONS[] = {CONVI_FUNCTIONS(LIST)};

static void check_apply(void)
{
    const convi_elementwise e = {.function = FUNCTIONS[trial.row],
                                 .activation =
                                     chance(70) ? convi_no_activation() : any_activation(),
                                 .type = CONV_F32};
    const bool wraps = e.function == CONVI_WRAP_UNSIGNED || e.function == CONVI_WRAP_SIGNED;
    const ptrdiff_t columns = any_count(), rows = draw(1, 3), count = columns * rows;
    convi_strided_rows in[CONVI_MAX_INPUTS] = {0};
    for (int i = 0; i < convi_arity(e.function); i++)
        in[i] = (convi_strided_rows){chance(50) ? any_floats(count) : hard_fractions(count), 1,
                                     i == 0 || chance(70) ? columns : 0};
    for (ptrdiff_t i = 0; wraps && in[1].at && i < count; i++) /* The modulus. */
        in[1].at[i] = chance(50) ? 256 : 65536;
    const convi_strided_rows out = {chance(30) ? in[0].at : output(CONV_F32, count), 1, columns};
    CALL(elementwise->apply)(&e, in, out, columns, rows);
    /* These use FMA where there is one. The last two subtract numbers near 1. */
    if (e.function == CONVI_EXP || e.function == CONVI_SIGMOID)
        tolerate(0, 4 * FLT_EPSILON);
    if (e.function == CONVI_TANH || e.function == CONVI_HARD_SWISH)
        tolerate(2 * FLT_EPSILON, 2 * FLT_EPSILON);
}

/* The source is contiguous, broadcast, transposed, or has any strides, even negative ones. */
static void check_copy(void)
{
    const ptrdiff_t columns = sweep(1, 2 * trial.lanes + 9), rows = draw(1, 2 * trial.lanes + 1);
    const ptrdiff_t strides[][2] = {
        {1, columns + 1}, {0, 1}, {rows + 1, 1}, {draw(-3, 3), draw(-50, 50)}};
    const ptrdiff_t *s = strides[draw(0, 3)], across = (columns - 1) * s[0],
                    down = (rows - 1) * s[1];
    const ptrdiff_t before = -convi_min(across, 0) - convi_min(down, 0);
    float *from = hard_fractions(before + convi_max(across, 0) + convi_max(down, 0) + 1);
    convi_strided_rows to = {NULL, chance(80) ? 1 : 2, 0};
    to.row_stride = columns * to.stride + draw(0, 3);
    to.at = output(CONV_F32, span(rows, to.row_stride, span(columns, to.stride, 1)));
    CALL(elementwise->copy)((convi_strided_rows){from + before, s[0], s[1]}, to, columns, rows);
}

TEST(kernels_graph)
{
    if (!trials_begin())
        return;
    for (trial.row = 0; trial.row < COUNT_OF(FUNCTIONS); trial.row++)
        RUN(check_apply);
    RUN(check_copy);
    CHECK_CALLED(*trial.tested->elementwise);
}
