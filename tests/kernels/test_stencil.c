/* Checks the microkernels for small stencils and for symmetric separable filters. */
#include "trial.h"

ASSERT_MEMBERS(convi_stencil_kernel, 1, 3);

enum { MAX_LINES = 64 };

/* The sample under tap `kx` of output `x`, which the edge tables give for the outer vectors. */
static float stencil_sample(const convi_stencil_band *b, int side, const float *row, int kx,
                            ptrdiff_t x)
{
    REQUIRE(row);
    const ptrdiff_t at = x + (kx - side / 2) * b->spacing, right = b->width - trial.lanes;
    if (at >= 0 && at < b->width)
        return row[at];
    const convi_edge_tap *tap = b->edges + (at < 0 ? 0 : side) + kx;
    const ptrdiff_t lane = at < 0 ? x : x - right;
    return tap->is_border[lane] > 0 ? b->border_value : row[tap->first + tap->order[lane]];
}

static void plain_stencil(const convi_stencil_kernel *k, const convi_stencil_band *b)
{
    for (ptrdiff_t y = 0; y < b->rows; y++)
        for (ptrdiff_t x = 0; x < b->width; x++) {
            float sum = 0;
            for (int ky = 0; ky < k->side; ky++)
                for (int kx = 0; kx < k->side; kx++)
                    sum += stencil_sample(b, k->side, b->in[y + ky], kx, x) *
                           (k->is_separable ? b->weights[ky] * b->weights[k->side + kx]
                                            : b->weights[ky * k->side + kx]);
            b->out[y * b->out_stride + x] = sum;
        }
}

/* Lanes that lie outside the row read a random sample, or the constant. */
static void draw_edge_tap(ptrdiff_t first, ptrdiff_t width, convi_edge_tap *tap)
{
    tap->first = convi_clamp(first, 0, width - trial.lanes);
    for (int lane = 0; lane < trial.lanes; lane++) {
        const bool is_inside = first + lane >= 0 && first + lane < width;
        tap->order[lane] =
            is_inside ? (int32_t)(first + lane - tap->first) : draw(0, trial.lanes - 1);
        tap->is_border[lane] = !is_inside && chance(30) ? 1 : 0;
    }
}

static void check_stencil(void)
{
    const convi_stencil_kernel *k = &trial.tested->stencil[trial.row];
    const float *rows[MAX_LINES] = {NULL};
    convi_edge_tap edges[2 * CONVI_MAX_STENCIL_SIDE] = {{0}};
    convi_stencil_band b = {rows, .edges = edges, .border_value = fraction()};
    b.rows = sweep(1, k->rows);
    b.spacing = draw(1, trial.lanes / (k->side / 2 + 1));
    b.width = trial.lanes + (k->side - 1) * b.spacing + any_count() - 1;
    b.out_stride = b.width + draw(0, 3);
    b.weights = fractions(k->side * k->side);
    const float *in = hard_fractions((k->rows + k->side - 1) * b.width);
    for (int i = 0; i < k->rows + k->side - 1; i++)
        rows[i] = in + i * b.width;
    for (int i = 0; i < 2 * k->side; i++)
        draw_edge_tap(i / k->side * (b.width - trial.lanes) +
                          (i % k->side - k->side / 2) * b.spacing,
                      b.width, edges + i);
    b.out = output(CONV_F32, span(b.rows, b.out_stride, b.width));
    if (trial.is_reference)
        plain_stencil(k, &b);
    else
        USE(k->run)(&b);
}

static convi_symmetric_taps any_symmetric_taps(void)
{
    convi_symmetric_taps taps = {.radius = sweep(0, 20), .negates = chance(50)};
    taps.weights = fractions(taps.radius + 1);
    return taps;
}

static float plain_symmetric(const convi_symmetric_taps *taps, const float *first, ptrdiff_t stride)
{
    float sum = taps->weights[taps->radius] * first[taps->radius * stride];
    for (ptrdiff_t i = 0; i < taps->radius; i++)
        sum += taps->weights[i] * (first[i * stride] + (taps->negates ? -1.0F : 1.0F) *
                                                           first[(2 * taps->radius - i) * stride]);
    return sum;
}

static void check_symmetric_vertical(void)
{
    const convi_symmetric_taps taps = any_symmetric_taps();
    const ptrdiff_t lanes = trial.lanes, count = lanes * draw(1, 4),
                    depth = lanes + 2 * taps.radius;
    const float *lines[MAX_LINES] = {NULL}, *in = hard_fractions(depth * count);
    float *columns = output(CONV_F32, count * lanes);
    for (ptrdiff_t i = 0; i < depth; i++)
        lines[i] = in + i * count;
    for (ptrdiff_t i = 0; trial.is_reference && i < count * lanes; i++)
        columns[i] = plain_symmetric(&taps, in + i % lanes * count + i / lanes, count);
    if (!trial.is_reference)
        CALL(symmetric->vertical)(&taps, lines, count, columns);
}

static void check_symmetric_horizontal(void)
{
    const convi_symmetric_taps taps = any_symmetric_taps();
    const ptrdiff_t lanes = trial.lanes, count = lanes * draw(1, 3), spacing = draw(1, 4);
    const ptrdiff_t samples = count * spacing, stride = samples + draw(0, 3);
    const ptrdiff_t floats = (count + 2 * taps.radius) * spacing * lanes;
    float *columns = hard_fractions(floats), *rows = output(CONV_F32, span(lanes, stride, samples));
    for (ptrdiff_t i = 0; trial.is_reference && i < samples * lanes; i++)
        rows[i % lanes * stride + i / lanes] = plain_symmetric(&taps, columns + i, spacing * lanes);
    if (!trial.is_reference)
        CALL(symmetric->horizontal)
    (&taps, columns, count, spacing, rows, stride, &(convi_prefetch){0});
    discard(columns, samples * lanes);
}

TEST(kernels_stencil)
{
    if (!trials_begin())
        return;
    FOR_EACH_KERNEL (stencil, run) {
        RUN(check_stencil);
        CHECK_CALLED(trial.tested->stencil[trial.row].run);
    }
    if (trial.tested->symmetric->vertical) {
        RUN(check_symmetric_vertical);
        RUN(check_symmetric_horizontal);
    }
    CHECK_CALLED(*trial.tested->symmetric);
}
