/*
 * The row_blocks algorithm, for tall images whose rows are too short for vectors. The middle of an
 * image is viewed as a batch of overlapping blocks of rows, which need no vertical border, for the
 * batched algorithm. The top and bottom rows are copied into one short image, the "ends", which has
 * the same borders as the whole. An item is a plane, or an image of interleaved channels.
 */
#include "cpu/pool/pool.h"

#include <string.h>

enum {
    MAX_ROW_SAMPLES = 64,
    MIN_BLOCK_ROWS = 16, /* Of input. */
    MIN_BLOCK_BYTES = 512,
    MIN_BLOCKS = 16
};

enum { MIDDLE, ENDS }; /* The inner operations. */

typedef struct row_blocks_op {
    convi_cpu_op base;
    convi_layout in, out;
    convi_layout ends_in, ends_out;                             /* Of one item, in the workspace. */
    ptrdiff_t first_input, first_output, block_outputs, blocks; /* Rows of the middle. */
    ptrdiff_t top_inputs;          /* The rows of the ends that come from the top. */
    ptrdiff_t in_bytes, out_bytes; /* Of the ends. */
} row_blocks_op;
CONVI_ASSERT_CONFIG_FITS(row_blocks_op);

/* Copies an item's first `top` rows and its last rows into the ends if `packs`, or else back. */
static void copy_ends(const convi_layout *whole, char *item, const convi_layout *ends, char *packed,
                      ptrdiff_t top, bool packs)
{
    const ptrdiff_t bytes = convi_byte_offset(ends, 0, 0, 1, 0);
    for (ptrdiff_t y = 0; y < ends->h; y++, packed += bytes) {
        char *row = item + convi_byte_offset(whole, 0, 0, y < top ? y : y + whole->h - ends->h, 0);
        memcpy(packs ? packed : row, packs ? row : packed, bytes);
    }
}

/* The middle runs last, since it replaces the outputs whose windows span both parts of the ends. */
static void run_item(const void *self, convi_cpu_task task)
{
    const row_blocks_op *op = self;
    const convi_op *middle = op->base.inner[MIDDLE], *ends = op->base.inner[ENDS];
    const ptrdiff_t first = task.strip * op->ends_in.c, n = first / op->in.c, c = first % op->in.c;
    char *in = convi_element_at(task.operands->in, &op->in, n, c, 0, 0);
    char *out = convi_element_at(task.operands->out, &op->out, n, c, 0, 0);
    char *ends_out = task.memory + op->in_bytes, *workspace = ends_out + op->out_bytes;
    copy_ends(&op->in, in, &op->ends_in, task.memory, op->top_inputs, true);
    ends->run(ends,
              &(convi_operands){.in = {task.memory}, .out = {ends_out}, .workspace = {workspace}});
    copy_ends(&op->out, out, &op->ends_out, ends_out, op->first_output, false);
    const convi_operands blocks = {
        .in = {in, convi_byte_offset(&op->in, 0, 0, op->first_input, 0)},
        .out = {out, convi_byte_offset(&op->out, 0, 0, op->first_output, 0)},
        .workspace = {workspace}};
    middle->run(middle, &blocks); /* The CPU's operations cannot fail. */
}

static ptrdiff_t aligned_bytes(const convi_layout *l)
{
    return convi_round_up(convi_element_count(l) * convi_element_bytes(l), CONVI_ALIGNMENT);
}

/* A block is four windows high where possible, so that its halo adds about a third. */
static row_blocks_op choose_blocks(const convi_problem *p)
{
    const ptrdiff_t pixel = convi_pixel_samples(p), span = convi_window_span(&p->y);
    const ptrdiff_t stride = p->y.stride;
    const ptrdiff_t samples = convi_max(p->in.w, p->out.w) * pixel;
    const ptrdiff_t row_bytes = convi_max(samples * convi_element_bytes(&p->in), 1);
    const ptrdiff_t min_rows = convi_max(MIN_BLOCK_ROWS, MIN_BLOCK_BYTES / row_bytes);
    const ptrdiff_t rows =
        convi_min(convi_max(4 * span, convi_min(min_rows, p->in.h / (MIN_BLOCKS + 1))),
                  CONVI_MAX_BATCHED_SAMPLES / samples);
    row_blocks_op op = {.in = p->in, .out = p->out};
    op.first_output = convi_div_up(p->y.pad, stride);
    op.first_input = op.first_output * stride - p->y.pad;
    /* A mirrored border reads as many rows as it is high, and one more. */
    const ptrdiff_t below = convi_input_span(&p->y, p->out.h) - p->y.pad - p->in.h;
    const ptrdiff_t margin = convi_max(p->y.pad, below) + span + stride;
    if (rows < span + span / 2 || p->in.h <= 2 * margin)
        return op;

    op.block_outputs = (rows - span) / stride + 1;
    op.blocks = (p->in.h - op.first_input - span + stride) / stride / op.block_outputs;
    op.blocks = convi_min(op.blocks, (p->out.h - op.first_output) / op.block_outputs);
    /* The ends skip this many output rows. Their top and bottom parts each keep a margin. */
    const ptrdiff_t skipped = convi_min(op.blocks * op.block_outputs - convi_div_up(margin, stride),
                                        (p->in.h - 2 * margin) / stride);
    op.top_inputs = margin;
    op.ends_in = convi_packed_pixels(p->in.type, pixel, p->in.h - skipped * stride, p->in.w);
    op.ends_out = convi_packed_pixels(p->out.type, pixel, p->out.h - skipped, p->out.w);
    op.in_bytes = aligned_bytes(&op.ends_in);
    op.out_bytes = aligned_bytes(&op.ends_out);
    return op;
}

static convi_problem describe_ends(const row_blocks_op *op, const convi_problem *p)
{
    const size_t own_bytes = (size_t)(op->in_bytes + op->out_bytes) + CONVI_ALIGNMENT;
    convi_problem q = *p;
    q.in = op->ends_in;
    q.out = op->ends_out;
    q.groups = q.in.c;
    q.workspace_limit = p->workspace_limit > own_bytes ? p->workspace_limit - own_bytes : 0;
    return q;
}

static void cut_into_blocks(convi_layout *l, const convi_layout *whole, ptrdiff_t blocks,
                            ptrdiff_t rows, ptrdiff_t distance)
{
    l->n = blocks;
    l->n_stride = distance * whole->h_stride;
    l->h = rows;
    l->h_stride = rows > 1 ? whole->h_stride : 0;
}

static convi_problem describe_middle(const row_blocks_op *op, const convi_problem *p)
{
    const ptrdiff_t outputs = op->block_outputs;
    convi_problem q = describe_ends(op, p);
    cut_into_blocks(&q.in, &p->in, op->blocks, convi_input_span(&p->y, outputs),
                    outputs * p->y.stride);
    cut_into_blocks(&q.out, &p->out, op->blocks, outputs, outputs);
    q.y.pad = q.pooling.pad_bottom = 0;
    return q;
}

static const convi_algorithm *batched_for(const convi_problem *p)
{
    return convi_has_weights(p) ? &convi_cpu_batched : &convi_cpu_pool_batched;
}

static conv_status finish(void *self, const convi_problem *p)
{
    row_blocks_op *op = self;
    convi_op **inner = op->base.inner;
    const convi_problem middle = describe_middle(op, p), ends = describe_ends(op, p);
    conv_status status =
        convi_op_create(op->base.ctx, &middle, batched_for(p)->name, &inner[MIDDLE]);
    if (status == CONV_OK)
        status = convi_op_create(op->base.ctx, &ends, NULL, &inner[ENDS]);
    if (status != CONV_OK)
        return status;
    const ptrdiff_t inner_bytes = convi_max((ptrdiff_t)inner[MIDDLE]->workspace_bytes,
                                            (ptrdiff_t)inner[ENDS]->workspace_bytes);
    /* An estimate of 0 s gives one worker, which leaves the threads to the inner operations. */
    const convi_work work = {0, p->in.n * p->in.c / op->ends_in.c, 1,
                             .worker_bytes = op->in_bytes + op->out_bytes + inner_bytes};
    convi_cpu_schedule(&op->base, p, work);
    return CONV_OK;
}

static convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    const char *why = convi_why_not_batched(p);
    if (why)
        return convi_decline(why);
    why = "it needs rows of up to 64 samples, and an image that is many windows high";
    if (convi_max(p->in.w, p->out.w) > MAX_ROW_SAMPLES / convi_pixel_samples(p))
        return convi_decline(why);
    row_blocks_op *op = config;
    *op = choose_blocks(p);
    op->base = convi_cpu_op_of(ctx, sizeof *op, run_item, finish);
    if (op->blocks < MIN_BLOCKS || 2 * op->ends_in.h >= p->in.h)
        return convi_decline(why);

    const convi_problem middle = describe_middle(op, p), ends = describe_ends(op, p);
    const ptrdiff_t items = p->in.n * p->in.c / op->ends_in.c;
    convi_config unused;
    convi_estimate estimate = batched_for(p)->configure(ctx, &middle, &unused);
    estimate.seconds = (double)items * (estimate.seconds + convi_min_cost(ctx, &ends));
    return estimate;
}

const convi_algorithm convi_cpu_row_blocks = {"row_blocks", CONVI_TYPES_WITHIN_F32, configure,
                                              convi_cpu_prepare};
const convi_algorithm convi_cpu_pool_row_blocks = {"pool-row-blocks", CONVI_TYPES_WITHIN_F32,
                                                   configure, convi_cpu_prepare};
