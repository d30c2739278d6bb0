/*
 * The CPU's elementwise, reducing and resampling operations. Each tiles its two innermost loops,
 * and a task is a range of tiles.
 */
#include "cpu/graph/graph.h"
#include "cpu/op.h"
#include "kernels/graph/elementwise.h"

enum { TILE_FLOATS = 1024, TRANSPOSED_COLUMNS = 32, LONG_ROW = 32, TASK_FLOATS = 16 << 10 };

/* `in` and `out` are the offsets of its first element, in elements. */
typedef struct tile {
    ptrdiff_t in[CONVI_MAX_INPUTS], out;
    ptrdiff_t first[CONV_MAX_RANK]; /* Its index in each loop. */
    ptrdiff_t columns, rows;
} tile;

typedef struct tiled_op tiled_op;
struct tiled_op {
    convi_cpu_op base;
    void (*compute)(const tiled_op *self, const convi_operands *operands, const tile *t);
    convi_loops loops; /* At least two. */
    ptrdiff_t columns, rows, tiles, tiles_per_task;

    union {
        convi_elementwise elementwise;
        convi_reduce reduce;
        convi_resample resample;
    };
};

static tile find_tile(const tiled_op *self, ptrdiff_t index)
{
    const convi_loop *loop = self->loops.loop;
    tile t = {0};
    for (int i = 0; i < self->loops.rank; i++) {
        const ptrdiff_t side = i == 0 ? self->columns : i == 1 ? self->rows : 1;
        t.first[i] = side * convi_take_index(&index, convi_div_up(loop[i].count, side));
        for (int j = 0; j < CONVI_MAX_INPUTS; j++)
            t.in[j] += t.first[i] * loop[i].in_stride[j];
        t.out += t.first[i] * loop[i].out_stride;
    }
    t.columns = convi_min(self->columns, loop[0].count - t.first[0]);
    t.rows = convi_min(self->rows, loop[1].count - t.first[1]);
    return t;
}

static void run_task(const void *op, convi_cpu_task task)
{
    const tiled_op *self = op;
    const ptrdiff_t first = task.strip * self->tiles_per_task;
    for (ptrdiff_t i = first; i < convi_min(first + self->tiles_per_task, self->tiles); i++) {
        const tile t = find_tile(self, i);
        self->compute(self, task.operands, &t);
    }
}

/*
 * Makes an operation from `self`, which has its function, its loops and its part of the union.
 * Each output reads `depth` elements.
 */
static conv_status create(const conv_context *ctx, tiled_op *self, ptrdiff_t max_columns,
                          ptrdiff_t depth, convi_cpu_finish *finish, convi_op **op)
{
    self->base = convi_cpu_op_of(ctx, sizeof *self, run_task, finish);
    if (self->loops.rank == 1)
        self->loops.loop[self->loops.rank++] = (convi_loop){1};
    const convi_loop *loop = self->loops.loop;
    const ptrdiff_t outputs = convi_loops_count(&self->loops),
                    max_outputs = convi_max(TILE_FLOATS / depth, 1);
    self->columns = convi_min(loop[0].count, convi_min(max_columns, max_outputs));
    self->rows = convi_min(loop[1].count, max_outputs / self->columns);
    self->tiles = outputs / loop[0].count / loop[1].count *
                  convi_div_up(loop[0].count, self->columns) *
                  convi_div_up(loop[1].count, self->rows);
    self->tiles_per_task = convi_div_up(TASK_FLOATS, self->columns * self->rows * depth);
    const double bytes = (double)outputs * (double)depth * sizeof(float);
    const convi_work work = {bytes / CONVI_CPU_BYTES_PER_SECOND,
                             convi_div_up(self->tiles, self->tiles_per_task), 1};
    self->base.partition = convi_partition_work(ctx, &work, SIZE_MAX);
    return convi_cpu_prepare(ctx, NULL, self, op);
}

static convi_strided_rows input_rows(const tiled_op *self, const convi_operands *operands,
                                     const tile *t, int i)
{
    const convi_loop *loop = self->loops.loop;
    float *base = (float *)convi_pointer(convi_input_address(operands, i));
    return (convi_strided_rows){base + t->in[i], loop[0].in_stride[i], loop[1].in_stride[i]};
}

static convi_strided_rows output_rows(const tiled_op *self, const convi_operands *operands,
                                      const tile *t)
{
    const convi_loop *loop = self->loops.loop;
    return (convi_strided_rows){(float *)convi_pointer(operands->out) + t->out, loop[0].out_stride,
                                loop[1].out_stride};
}

static bool is_contiguous(convi_strided_rows rows, const tile *t)
{
    return (rows.stride == 1 || t->columns == 1) && (rows.row_stride == t->columns || t->rows == 1);
}

/* Returns the tile as a contiguous array: in place, or else copied to `scratch`. */
static convi_strided_rows as_contiguous(const tiled_op *self, convi_strided_rows from,
                                        const tile *t, float *scratch)
{
    if (is_contiguous(from, t))
        return from;
    const convi_strided_rows packed = {scratch, 1, t->columns};
    self->base.kernels->elementwise->copy(from, packed, t->columns, t->rows);
    return packed;
}

static convi_strided_rows converted(const tiled_op *self, convi_address in, const tile *t,
                                    float *scratch)
{
    const convi_loop *loop = self->loops.loop;
    const conv_type type = self->elementwise.type;
    for (ptrdiff_t y = 0; y < t->rows; y++)
        self->base.kernels->line->load(type,
                                       convi_pointer(in) + (t->in[0] + y * loop[1].in_stride[0]) *
                                                               (ptrdiff_t)conv_type_size(type),
                                       loop[0].in_stride[0], t->columns, scratch + y * t->columns);
    return (convi_strided_rows){scratch, 1, t->columns};
}

static void compute_elementwise(const tiled_op *self, const convi_operands *operands, const tile *t)
{
    const convi_elementwise_kernels *kernels = self->base.kernels->elementwise;
    const convi_elementwise *e = &self->elementwise;
    _Alignas(CONVI_ALIGNMENT) float scratch[CONVI_MAX_INPUTS][TILE_FLOATS];
    const convi_strided_rows out = output_rows(self, operands, t);
    convi_strided_rows in[CONVI_MAX_INPUTS] = {e->type == CONV_F32
                                                   ? input_rows(self, operands, t, 0)
                                                   : converted(self, operands->in, t, scratch[0])};
    if (e->function == CONVI_COPY && convi_is_identity(e->activation)) {
        kernels->copy(in[0], out, t->columns, t->rows);
        return;
    }
    const int arity = convi_arity(e->function);
    bool has_long_rows = out.stride == 1 && in[0].stride == 1 && t->columns % LONG_ROW == 0;
    for (int i = 1; i < arity; i++) {
        in[i] = input_rows(self, operands, t, i);
        has_long_rows &= in[i].stride == 1;
    }

    if (has_long_rows) {
        kernels->apply(e, in, out, t->columns, t->rows);
        return;
    }
    for (int i = 0; i < arity; i++) /* The whole tile becomes one row. */
        in[i] = as_contiguous(self, in[i], t, scratch[i]);
    const convi_strided_rows packed = {scratch[0], 1, t->columns};
    kernels->apply(e, in, is_contiguous(out, t) ? out : packed, t->columns * t->rows, 1);
    if (!is_contiguous(out, t))
        kernels->copy(packed, out, t->columns, t->rows);
}

/*
 * Chooses the loop for a tile's rows: one along which a transposed input is contiguous, or else the
 * first that is long enough to fill the tile.
 */
static int choose_rows(const convi_loops *loops, bool *transposes)
{
    const convi_loop *loop = loops->loop;
    for (int i = 1; i < loops->rank; i++)
        if ((*transposes = convi_abs(loop[0].in_stride[0]) > 1 && loop[i].in_stride[0] == 1))
            return i;
    int best = 1;
    for (int i = 2; i < loops->rank && loop[best].count * loop[0].count < TILE_FLOATS; i++)
        best = loop[i].count > loop[best].count ? i : best;
    return best;
}

static conv_status prepare_elementwise(const conv_context *ctx, const convi_elementwise *e,
                                       convi_op **op)
{
    bool transposes = false;
    const int rows = choose_rows(&e->loops, &transposes);
    convi_loops loops = e->loops;
    loops.loop[rows] = e->loops.loop[1];
    loops.loop[1] = e->loops.loop[rows];
    const ptrdiff_t columns =
        transposes ? convi_max(TRANSPOSED_COLUMNS, TILE_FLOATS / loops.loop[1].count) : TILE_FLOATS;
    tiled_op given = {.compute = compute_elementwise, .loops = loops, .elementwise = *e};
    return create(ctx, &given, columns, 1, NULL, op);
}

/* Reduces the terms of one output, whose first are at `a` and `b`, in f64. */
static float reduce_terms(const convi_reduce *r, const float *a, const float *b)
{
    const convi_loop *loop = r->reduced.loop;
    const convi_reduction reduction = r->reduction;
    const ptrdiff_t count = convi_loops_count(&r->reduced);
    double total = convi_reduction_identity(reduction);
    for (ptrdiff_t done = 0, row = 0; done < count; done += loop[0].count, row++) {
        const float *x = a, *y = b;
        for (ptrdiff_t i = 1, rest = row; i < r->reduced.rank; i++) {
            const ptrdiff_t index = convi_take_index(&rest, loop[i].count);
            x += index * loop[i].in_stride[0];
            y += index * loop[i].in_stride[1];
        }
        for (ptrdiff_t i = 0; i < loop[0].count; i++) {
            const double term = x[i * loop[0].in_stride[0]];
            total = convi_reduction_add(
                reduction, total,
                reduction == CONVI_REDUCTION_DOT ? term * y[i * loop[0].in_stride[1]] : term);
        }
    }
    return (float)(reduction == CONVI_REDUCTION_MEAN ? total / (double)count : total);
}

/* It is scalar: the large reductions in CNNs are lowered to poolings and pointwise layers. */
static void compute_reduce(const tiled_op *self, const convi_operands *operands, const tile *t)
{
    const convi_strided_rows a = input_rows(self, operands, t, 0),
                             out = output_rows(self, operands, t);
    const convi_strided_rows b =
        self->reduce.reduction == CONVI_REDUCTION_DOT ? input_rows(self, operands, t, 1) : a;
    for (ptrdiff_t y = 0; y < t->rows; y++)
        for (ptrdiff_t x = 0; x < t->columns; x++)
            out.at[y * out.row_stride + x * out.stride] =
                reduce_terms(&self->reduce, a.at + y * a.row_stride + x * a.stride,
                             b.at + y * b.row_stride + x * b.stride);
}

static conv_status prepare_reduce(const conv_context *ctx, const convi_reduce *r, convi_op **op)
{
    tiled_op given = {.compute = compute_reduce, .loops = r->kept, .reduce = *r};
    return create(ctx, &given, TILE_FLOATS, convi_loops_count(&r->reduced), NULL, op);
}

static void compute_resample(const tiled_op *self, const convi_operands *operands, const tile *t)
{
    const convi_elementwise_kernels *kernels = self->base.kernels->elementwise;
    const int table_loop = self->resample.table_loop;
    const ptrdiff_t stride = self->resample.index_stride;
    for (ptrdiff_t y = 0; y < t->rows; y++) {
        const int32_t *index =
            self->resample.indices + t->first[table_loop] + (table_loop == 1 ? y : 0);
        convi_strided_rows a = input_rows(self, operands, t, 0),
                           out = output_rows(self, operands, t);
        a.at += y * a.row_stride;
        out.at += y * out.row_stride;
        if (table_loop > 0 && a.stride == 1 && out.stride == 1) {
            a.at += *index * stride;
            kernels->copy(a, out, t->columns, 1);
            continue;
        }
        for (ptrdiff_t x = 0; x < t->columns; x++, index += table_loop == 0)
            out.at[x * out.stride] = a.at[x * a.stride + *index * stride];
    }
}

static conv_status keep_indices(void *op, const convi_problem *none)
{
    tiled_op *self = op;
    convi_resample *r = &self->resample;
    (void)none;
    r->indices = convi_zone_copy(&self->base.zone, r->indices, r->loops.loop[r->table_loop].count,
                                 sizeof *r->indices);
    return self->base.zone.status;
}

static conv_status prepare_resample(const conv_context *ctx, const convi_resample *r, convi_op **op)
{
    tiled_op given = {.compute = compute_resample, .loops = r->loops, .resample = *r};
    return create(ctx, &given, TILE_FLOATS, 1, keep_indices, op);
}

const convi_net_device convi_cpu_net = {
    .elementwise = prepare_elementwise,
    .reduce = prepare_reduce,
    .resample = prepare_resample,
    .fusable_layers = convi_cpu_fusable_layers,
    .depth_first = convi_cpu_depth_first,
};
