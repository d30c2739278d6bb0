/* A run that returns only the rows of its output whose first value reaches a threshold. */
#include "base/arith.h"
#include "base/error.h"
#include "base/sort.h"
#include "net/run/execute.h"
#include "runtime/stream.h"

/* Below this size, a transfer's time is mostly its latency. */
enum { FIRST_BYTES = 32 << 10 };

typedef struct request {
    const convi_view *table;
    ptrdiff_t rows;
    float threshold;
    convi_selected_rows *kept;
} request;

static conv_status keep_row(const conv_context *ctx, convi_selected_rows *kept, ptrdiff_t index,
                            const float *row, ptrdiff_t stride)
{
    conv_status status = convi_array_reserve(ctx, &kept->rows, kept->count + 1, sizeof(int64_t));
    if (status == CONV_OK)
        status =
            convi_array_reserve(ctx, &kept->values, kept->count + 1, kept->columns * sizeof *row);
    if (status != CONV_OK)
        return status;
    float *values = (float *)kept->values.items + kept->count * kept->columns;
    for (ptrdiff_t i = 0; i < kept->columns; i++)
        values[i] = row[i * stride];
    ((int64_t *)kept->rows.items)[kept->count++] = index;
    return CONV_OK;
}

static conv_status select_on_host(convi_execution *run, const void *argument)
{
    const request *r = argument;
    const int last = r->table->rank - 1;
    const float *values =
        (const float *)convi_pointer(convi_buffer_address(r->table->buffer, run->arena));
    convi_view scores = convi_view_remove(*r->table, last);
    const bool is_evenly_spaced =
        convi_view_reshape(&scores, &(convi_view){.rank = 1, .size = {r->rows}});
    conv_status status = convi_queue_steps(run);
    for (ptrdiff_t i = 0; i < r->rows && status == CONV_OK; i++) {
        const float *row = values + (is_evenly_spaced ? scores.offset + i * scores.stride[0]
                                                      : convi_view_at(&scores, i));
        if (*row >= r->threshold)
            status = keep_row(run->program->ctx, r->kept, i, row, r->table->stride[last]);
    }
    return status;
}

static conv_status download(const convi_execution *run, ptrdiff_t begin, ptrdiff_t end)
{
    const conv_context *ctx = run->program->ctx;
    const convi_byte_range range = {begin, end};
    return convi_queue_finish(
        ctx, run->queue,
        convi_staging_transfer(ctx, &run->transfers->outputs, range, CONV_HOST, run->queue));
}

static bool has_lower_index(const void *a, const void *b)
{
    return *(const uint32_t *)a < *(const uint32_t *)b;
}

/*
 * Downloads a guess at the selection's size. A second transfer follows only if there are far more
 * rows than in the previous run.
 */
static conv_status select_on_device(convi_execution *run, const void *argument)
{
    const request *r = argument;
    const convi_program *p = run->program;
    convi_net_transfers *t = run->transfers;
    const ptrdiff_t word = sizeof(uint32_t), record = (r->kept->columns + 1) * word;
    const ptrdiff_t max_bytes = word + r->rows * record;
    const ptrdiff_t first = convi_min(max_bytes, FIRST_BYTES + 2 * t->selected_bytes);
    conv_status status =
        convi_block_reserve(p->ctx, &t->selected_rows, CONV_BUFFER_DEVICE, max_bytes);
    if (status == CONV_OK)
        status = convi_staging_reserve(p->ctx, &t->outputs, max_bytes);
    t->outputs.device = (convi_address){t->selected_rows.memory};
    const convi_select select = {convi_view_address(r->table, run->arena), t->outputs.device,
                                 r->rows, r->kept->columns, r->threshold};
    if (status == CONV_OK)
        status = convi_queue_steps(run);
    if (status == CONV_OK)
        status = p->ctx->device->net->select(p->ctx, &select, run->queue);
    if (status == CONV_OK)
        status = download(run, 0, first);
    if (status != CONV_OK)
        return status;

    const ptrdiff_t count = *(const uint32_t *)t->outputs.locked.memory;
    char *records = (char *)t->outputs.locked.memory + word;
    t->selected_bytes = count * record;
    if (word + t->selected_bytes > first)
        status = download(run, first, word + t->selected_bytes);
    if (status == CONV_OK)
        convi_sort(records, count, record, has_lower_index);
    for (ptrdiff_t i = 0; i < count && status == CONV_OK; i++, records += record)
        status = keep_row(p->ctx, r->kept, *(const uint32_t *)records,
                          (const float *)(records + word), 1);
    return status;
}

conv_status convi_execute_select(convi_execution *run, float threshold, convi_selected_rows *kept)
{
    const convi_program *p = run->program;
    const convi_view *table = p->outputs[0]->in;
    if (p->graph->outputs.count != 1)
        return convi_fail(CONV_ERR_ARGUMENT, "a selection needs one output, but the net has %td",
                          p->graph->outputs.count);
    if (table->buffer->type != CONV_F32 || table->rank == 0 || convi_view_count(table) == 0 ||
        convi_view_count(table) > INT32_MAX / 8)
        return convi_fail(CONV_ERR_ARGUMENT, "cannot select rows of floats from an output of %s",
                          convi_view_format(table).text);
    if (isnan(threshold))
        return convi_fail(CONV_ERR_ARGUMENT, "the threshold is NaN");
    kept->count = 0;
    kept->columns = table->size[table->rank - 1];
    const request r = {table, convi_view_count(table) / kept->columns, threshold, kept};
    run->waits = true;
    return convi_execute_with(run, p->ctx->device->gpu ? select_on_device : select_on_host, &r);
}
