/*
 * A network's small operations. Each cuts its first two loops into tiles, and hands runs of tiles
 * to the threads.
 */
#include "backend/context.h"
#include "base/arith.h"
#include "cpu/cpu.h"
#include "cpu/graph/graph.h"
#include "kernels/graph/elementwise.h"

#include <string.h>

enum { TILE_FLOATS = 1024, TURNED_COLUMNS = 32, LONG_ROW = 32, TASK_FLOATS = 16 << 10 };

/* Offsets are in elements. */
typedef struct tile {
    ptrdiff_t a, b, out;
    ptrdiff_t first[CONV_MAX_RANK]; /* Its index in each loop. */
    ptrdiff_t columns, rows;
} tile;

typedef struct tiled_op tiled_op;
struct tiled_op {
    convi_op op;
    const conv_context *ctx;
    void (*compute)(const tiled_op *self, const convi_operands *operands, const tile *t);
    convi_loops loops; /* Two at least. */
    ptrdiff_t columns, rows, tiles, tiles_per_task;
    int workers;

    convi_elementwise elementwise;
    convi_reduce reduce;
    int along;
    ptrdiff_t along_stride;
    convi_blend blends[];
};

typedef struct job {
    const tiled_op *self;
    const convi_operands *operands;
} job;

static tile find_tile(const tiled_op *self, ptrdiff_t index)
{
    const convi_loop *loop = self->loops.loop;
    tile t = {0};
    for (int i = 0; i < self->loops.rank; i++) {
        const ptrdiff_t side = i == 0 ? self->columns : i == 1 ? self->rows : 1;
        t.first[i] = side * convi_take_index(&index, convi_div_up(loop[i].count, side));
        t.a += t.first[i] * loop[i].a_stride;
        t.b += t.first[i] * loop[i].b_stride;
        t.out += t.first[i] * loop[i].out_stride;
    }
    t.columns = convi_min(self->columns, loop[0].count - t.first[0]);
    t.rows = convi_min(self->rows, loop[1].count - t.first[1]);
    return t;
}

static void run_task(const void *argument, ptrdiff_t task, int worker)
{
    (void)worker;
    const job *j = argument;
    const ptrdiff_t first = task * j->self->tiles_per_task;
    for (ptrdiff_t i = first; i < convi_min(first + j->self->tiles_per_task, j->self->tiles); i++) {
        const tile t = find_tile(j->self, i);
        j->self->compute(j->self, j->operands, &t);
    }
}

static conv_status run(const convi_op *op, const convi_operands *operands)
{
    const job j = {(const tiled_op *)op, operands};
    convi_parallel_for(j.self->ctx, j.self->workers,
                       convi_div_up(j.self->tiles, j.self->tiles_per_task), run_task, &j);
    return CONV_OK;
}

static void destroy(convi_op *op)
{
    convi_free(((tiled_op *)op)->ctx, op);
}

/* Each output reads `depth` elements. NULL on failure. */
static tiled_op *create(const conv_context *ctx, const convi_loops *loops, ptrdiff_t max_columns,
                        ptrdiff_t depth, ptrdiff_t blends)
{
    tiled_op *self = convi_allocate_zeroed(ctx, sizeof *self + blends * sizeof(convi_blend), 1);
    if (!self)
        return NULL;
    self->op = (convi_op){run, destroy};
    self->ctx = ctx;
    self->loops = *loops;
    if (loops->rank == 1)
        self->loops.loop[self->loops.rank++] = (convi_loop){1};
    const convi_loop *loop = self->loops.loop;
    const ptrdiff_t outputs = convi_loops_count(loops), most = convi_max(TILE_FLOATS / depth, 1);
    self->columns = convi_min(loop[0].count, convi_min(max_columns, most));
    self->rows = convi_min(loop[1].count, most / self->columns);
    self->tiles = outputs / loop[0].count / loop[1].count *
                  convi_div_up(loop[0].count, self->columns) *
                  convi_div_up(loop[1].count, self->rows);
    self->tiles_per_task = convi_div_up(TASK_FLOATS, self->columns * self->rows * depth);
    const double bytes = (double)outputs * (double)depth * sizeof(float);
    self->workers = convi_workers_for(ctx, bytes / CONVI_CPU_BYTES_PER_SECOND, 0, 0);
    return self;
}

static convi_strided_rows grid_at(convi_address address, ptrdiff_t offset, ptrdiff_t step,
                                  ptrdiff_t row_stride)
{
    return (convi_strided_rows){(float *)convi_pointer(address) + offset, step, row_stride};
}

static bool is_one_run(convi_strided_rows grid, const tile *t)
{
    return (grid.step == 1 || t->columns == 1) && (grid.row_stride == t->columns || t->rows == 1);
}

/* A tile as one run: where it lies, or else copied to `spare`. */
static const float *as_run(const tiled_op *self, convi_strided_rows from, const tile *t,
                           float *spare)
{
    if (is_one_run(from, t))
        return from.at;
    self->ctx->kernels->elementwise->copy(from, (convi_strided_rows){spare, 1, t->columns},
                                          t->columns, t->rows);
    return spare;
}

static convi_strided_rows converted(const tiled_op *self, convi_address in, const tile *t,
                                    float *spare)
{
    const convi_loop *loop = self->loops.loop;
    const conv_type type = self->elementwise.type;
    for (ptrdiff_t y = 0; y < t->rows; y++)
        self->ctx->kernels->line->load(type,
                                       convi_pointer(in) + (t->a + y * loop[1].a_stride) *
                                                               (ptrdiff_t)conv_type_size(type),
                                       loop[0].a_stride, t->columns, spare + y * t->columns);
    return (convi_strided_rows){spare, 1, t->columns};
}

static void compute_elementwise(const tiled_op *self, const convi_operands *operands, const tile *t)
{
    const convi_elementwise_kernels *kernels = self->ctx->kernels->elementwise;
    const convi_elementwise *e = &self->elementwise;
    const convi_loop *loop = self->loops.loop;
    _Alignas(CONVI_ALIGNMENT) float spare_a[TILE_FLOATS], spare_b[TILE_FLOATS];
    const convi_strided_rows out =
        grid_at(operands->out, t->out, loop[0].out_stride, loop[1].out_stride);
    const convi_strided_rows a =
        e->type == CONV_F32 ? grid_at(operands->in, t->a, loop[0].a_stride, loop[1].a_stride)
                            : converted(self, operands->in, t, spare_a);
    const bool is_binary = e->function >= CONVI_ADD;
    const convi_strided_rows b =
        is_binary ? grid_at(operands->residual, t->b, loop[0].b_stride, loop[1].b_stride) : a;

    if (e->function == CONVI_COPY && e->low == -INFINITY && e->high == INFINITY) {
        kernels->copy(a, out, t->columns, t->rows);
    } else if (a.step == 1 && b.step == 1 && out.step == 1 && t->columns % LONG_ROW == 0) {
        for (ptrdiff_t y = 0; y < t->rows; y++)
            kernels->apply(e, a.at + y * a.row_stride, b.at + y * b.row_stride, t->columns,
                           out.at + y * out.row_stride);
    } else {
        const bool is_direct = is_one_run(out, t);
        kernels->apply(e, as_run(self, a, t, spare_a),
                       is_binary ? as_run(self, b, t, spare_b) : NULL, t->columns * t->rows,
                       is_direct ? out.at : spare_a);
        if (!is_direct)
            kernels->copy((convi_strided_rows){spare_a, 1, t->columns}, out, t->columns, t->rows);
    }
}

/* The loop that gives a tile its rows: one that turns the input, or else the first long one. */
static int choose_rows(const convi_loops *loops, bool *turns)
{
    const convi_loop *loop = loops->loop;
    for (int i = 1; i < loops->rank; i++)
        if ((*turns = convi_abs(loop[0].a_stride) > 1 && loop[i].a_stride == 1))
            return i;
    int best = 1;
    for (int i = 2; i < loops->rank && loop[best].count * loop[0].count < TILE_FLOATS; i++)
        best = loop[i].count > loop[best].count ? i : best;
    return best;
}

static conv_status prepare_elementwise(const conv_context *ctx, const convi_elementwise *e,
                                       convi_op **op)
{
    bool turns = false;
    const int rows = choose_rows(&e->loops, &turns);
    convi_loops loops = e->loops;
    loops.loop[rows] = e->loops.loop[1];
    loops.loop[1] = e->loops.loop[rows];
    const ptrdiff_t columns =
        turns ? convi_max(TURNED_COLUMNS, TILE_FLOATS / loops.loop[1].count) : TILE_FLOATS;
    tiled_op *self = create(ctx, &loops, columns, 1, 0);
    if (!self)
        return CONV_ERR_MEMORY;
    self->compute = compute_elementwise;
    self->elementwise = *e;
    *op = &self->op;
    return CONV_OK;
}

static double reduce_run(convi_reduction reduction, const convi_loop *loop, const float *a,
                         const float *b, double total)
{
    for (ptrdiff_t i = 0; i < loop->count; i++) {
        const double value = a[i * loop->a_stride];
        if (reduction == CONVI_REDUCTION_MAX)
            total = value > total || isnan(value) ? value : total;
        else
            total += reduction == CONVI_REDUCTION_DOT ? value * b[i * loop->b_stride] : value;
    }
    return total;
}

/* Large reductions in networks are poolings and pointwise layers, so these can be plain. */
static void compute_reduce(const tiled_op *self, const convi_operands *operands, const tile *t)
{
    const convi_loops *reduced = &self->reduce.reduced;
    const convi_loop *loop = self->loops.loop;
    const convi_reduction reduction = self->reduce.reduction;
    const ptrdiff_t count = convi_loops_count(reduced), runs = count / reduced->loop[0].count;
    const float *in = (const float *)convi_pointer(operands->in);
    const float *other =
        reduction == CONVI_REDUCTION_DOT ? (float *)convi_pointer(operands->residual) : in;
    float *out = (float *)convi_pointer(operands->out) + t->out;
    for (ptrdiff_t y = 0; y < t->rows; y++)
        for (ptrdiff_t x = 0; x < t->columns; x++) {
            double total = reduction == CONVI_REDUCTION_MAX ? -INFINITY : 0;
            for (ptrdiff_t r = 0; r < runs; r++) {
                ptrdiff_t a = t->a + y * loop[1].a_stride + x * loop[0].a_stride;
                ptrdiff_t b = t->b + y * loop[1].b_stride + x * loop[0].b_stride, rest = r;
                for (int i = 1; i < reduced->rank; i++) {
                    const ptrdiff_t index = convi_take_index(&rest, reduced->loop[i].count);
                    a += index * reduced->loop[i].a_stride;
                    b += index * reduced->loop[i].b_stride;
                }
                total = reduce_run(reduction, reduced->loop, in + a, other + b, total);
            }
            out[y * loop[1].out_stride + x * loop[0].out_stride] =
                (float)(reduction == CONVI_REDUCTION_MEAN ? total / (double)count : total);
        }
}

static conv_status prepare_reduce(const conv_context *ctx, const convi_reduce *r, convi_op **op)
{
    tiled_op *self = create(ctx, &r->kept, TILE_FLOATS, convi_loops_count(&r->reduced), 0);
    if (!self)
        return CONV_ERR_MEMORY;
    self->compute = compute_reduce;
    self->reduce = *r;
    *op = &self->op;
    return CONV_OK;
}

static void compute_resample(const tiled_op *self, const convi_operands *operands, const tile *t)
{
    const convi_elementwise_kernels *kernels = self->ctx->kernels->elementwise;
    const convi_loop *loop = self->loops.loop;
    const ptrdiff_t step = self->along_stride;
    for (ptrdiff_t y = 0; y < t->rows; y++) {
        const convi_blend *blend =
            self->blends + t->first[self->along] + (self->along == 1 ? y : 0);
        convi_strided_rows a =
            grid_at(operands->in, t->a + y * loop[1].a_stride, loop[0].a_stride, 0);
        const convi_strided_rows out =
            grid_at(operands->out, t->out + y * loop[1].out_stride, loop[0].out_stride, 0);
        if (self->along > 0 && a.step == 1 && out.step == 1) {
            a.at += blend->index * step;
            if (blend->weight == 0)
                kernels->copy(a, out, t->columns, 1);
            else
                kernels->blend(a.at, a.at + step, blend->weight, t->columns, out.at);
            continue;
        }
        for (ptrdiff_t x = 0; x < t->columns; x++, blend += self->along == 0) {
            const float *at = a.at + x * a.step + blend->index * step;
            out.at[x * out.step] =
                blend->weight == 0 ? *at : convi_lerp(*at, at[step], blend->weight);
        }
    }
}

static conv_status prepare_resample(const conv_context *ctx, const convi_resample *r, convi_op **op)
{
    const convi_loop *along = &r->loops.loop[r->along];
    tiled_op *self = create(ctx, &r->loops, TILE_FLOATS, 1, along->count);
    if (!self)
        return CONV_ERR_MEMORY;
    self->compute = compute_resample;
    self->along = r->along;
    self->along_stride = along->a_stride;
    self->loops.loop[r->along].a_stride = 0;
    memcpy(self->blends, r->blends, along->count * sizeof *r->blends);
    *op = &self->op;
    return CONV_OK;
}

const convi_net_device convi_cpu_net = {
    .elementwise = prepare_elementwise,
    .reduce = prepare_reduce,
    .resample = prepare_resample,
    .fusable_layers = convi_cpu_fusable_layers,
    .depth_first = convi_cpu_depth_first,
};
