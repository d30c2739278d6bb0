/* Halves an image by a 2x2 mean, which is given as an average or as a strided filter. */
#include "cpu/filter/integer.h"
#include "cpu/pool/pool.h"

enum { MAX_CHANNELS = 4, VECTOR_OPERATIONS = 20 };

typedef struct halving_op {
    convi_cpu_op base;
    convi_layout in, out;
    convi_halving halving;
    ptrdiff_t rows_ahead; /* The distance of the prefetch, in output rows, or 0. */
} halving_op;
CONVI_ASSERT_CONFIG_FITS(halving_op);

/* A single output has no stride. */
static bool halves_axis(const convi_axis *a, ptrdiff_t size, ptrdiff_t outputs)
{
    return a->taps == 2 && (a->stride == 2 || outputs == 1) && a->dilation == 1 && a->pad == 0 &&
           2 * outputs <= size;
}

bool convi_is_halving(const convi_problem *p)
{
    if (!halves_axis(&p->y, p->in.h, p->out.h) || !halves_axis(&p->x, p->in.w, p->out.w) ||
        p->in.type != p->out.type || convi_pixel_samples(p) > MAX_CHANNELS ||
        convi_has_activation(p))
        return false;
    for (int i = 0; i < 4 && convi_has_weights(p); i++)
        if (convi_weight(p, 0, 0, i / 2, i % 2) != 0.25f || p->epilogue.bias[0] != 0)
            return false;
    return true;
}

static void compute(const void *self, convi_cpu_task task)
{
    const halving_op *op = self;
    const ptrdiff_t c = convi_take_index(&task.strip, op->in.c / op->halving.channels);
    const ptrdiff_t n = task.strip, y = task.first_row;
    const ptrdiff_t in_stride = convi_byte_offset(&op->in, 0, 0, 1, 0);
    const ptrdiff_t out_stride = convi_byte_offset(&op->out, 0, 0, 1, 0);
    const convi_integer_tile tile = {convi_element_at(task.operands->in, &op->in, n, c, 2 * y, 0),
                                     convi_element_at(task.operands->out, &op->out, n, c, y, 0),
                                     in_stride,
                                     out_stride,
                                     task.end_row - y,
                                     op->out.w * op->halving.channels,
                                     2 * op->rows_ahead * in_stride,
                                     op->rows_ahead * out_stride};
    convi_halving halving = op->halving;
    halving.scale = task.scale;
    op->base.kernels->integer->halve(&halving, &tile);
}

convi_estimate convi_configure_halving(const conv_context *ctx, const convi_problem *p,
                                       void *config)
{
    const int channels = (int)convi_pixel_samples(p), bytes = (int)convi_element_bytes(&p->in);
    const int vector_bytes = convi_vector_bytes(ctx->kernels->lanes);
    if (!convi_is_integer(p->in.type) &&
        (channels * bytes > vector_bytes || p->out.w * channels * bytes < vector_bytes))
        return convi_decline("a pixel of reals must fit in a vector, and a row must fill one");
    halving_op *op = config;
    *op = (halving_op){convi_cpu_op_of(ctx, sizeof *op, compute, NULL), p->in, p->out,
                       convi_halving_of(p->in.type, channels)};
    op->base.overflow_scale = convi_is_integer(p->in.type) ? 1 : 0.25f;
    /* On Zen 5, prefetching f32 loses a tenth, both from L3 and from DRAM. */
    op->rows_ahead = convi_is_integer(p->in.type) &&
                     convi_problem_bytes(p) > (double)convi_cpu_tuning()->l2_bytes;
    const ptrdiff_t planes = p->in.n * p->in.c / channels;
    const ptrdiff_t vectors = p->out.w * channels * bytes / vector_bytes + 2;
    const double operations = (double)(planes * p->out.h) * (double)vectors * VECTOR_OPERATIONS;
    return convi_cpu_schedule(&op->base, p,
                              (convi_work){convi_integer_seconds(operations), planes, p->out.h});
}
