/* Runs a layer: each task stages, computes and writes out its blocks. */
#include "cpu/layer/layer.h"

static convi_block_extent extent_of(const convi_block_axis *a, const convi_axis *axis,
                                    ptrdiff_t first, ptrdiff_t outputs, ptrdiff_t size)
{
    convi_block_extent e = {.outputs = convi_min(a->size, outputs - first)};
    e.end = convi_inputs_under(a, axis, e.outputs);
    if (!a->has_border) {
        const ptrdiff_t start = first * axis->stride - axis->pad;
        e.begin = convi_clamp(-start, 0, e.end);
        e.end = convi_clamp(size - start, e.begin, e.end);
    }
    return e;
}

static void find_input(const convi_layer *l, const convi_operands *operands, convi_block_origin at,
                       convi_layer_block *b)
{
    const convi_problem *p = &l->problem;
    const ptrdiff_t y = convi_clamp(at.y * p->y.stride - p->y.pad, 0, p->in.h - 1);
    const ptrdiff_t x = convi_clamp(at.x * p->x.stride - p->x.pad, 0, p->in.w - 1);
    b->in = convi_element_at(operands->in, &p->in, at.n, 0, y, x);

    const ptrdiff_t rows = l->y.size * p->y.stride, next = y + convi_max(rows, p->y.taps);
    if (l->x.count == 1 && p->in.c_stride <= 1 && p->in.h_stride == p->in.w * p->in.c &&
        next < p->in.h)
        b->next_input = (convi_prefetch_range){
            (uintptr_t)convi_element_at(operands->in, &p->in, at.n, 0, next, 0),
            convi_byte_offset(&p->in, 0, 0, convi_min(rows, p->in.h - next), 0)};
}

static convi_kernel_epilogue epilogue_of(const convi_layer *l, const convi_operands *operands,
                                         convi_block_origin at, float *staged)
{
    const convi_problem *p = &l->problem;
    convi_kernel_epilogue epilogue = {staged, NULL, convi_has_activation(p),
                                      p->epilogue.activation};
    if (l->stages_output) {
        epilogue.activates &= !p->epilogue.has_residual;
        return epilogue;
    }
    epilogue.out = convi_element_at(operands->out, &p->out, at.n, 0, at.y, at.x);
    if (p->epilogue.has_residual)
        epilogue.residual =
            convi_element_at(operands->residual, &p->epilogue.residual, at.n, 0, at.y, at.x);
    return epilogue;
}

static void run_block(const convi_layer *l, const convi_cpu_task *task, ptrdiff_t index,
                      ptrdiff_t first_unit, ptrdiff_t end_unit)
{
    const convi_problem *p = &l->problem;
    convi_block_origin at;
    at.x = convi_take_index(&index, l->x.count) * l->x.size;
    at.y = convi_take_index(&index, l->y.count) * l->y.size;
    at.n = index;

    convi_layer_block block = {.at = at,
                               .y = extent_of(&l->y, &p->y, at.y, p->out.h, p->in.h),
                               .x = extent_of(&l->x, &p->x, at.x, p->out.w, p->in.w),
                               .first_filter = first_unit * l->unit_filters,
                               .end_filter = convi_min(end_unit * l->unit_filters, p->out.c)};
    char *output = task->memory ? task->memory + l->staged_input_bytes : NULL;
    block.scratch = output ? output + l->staged_output_bytes : NULL;
    block.epilogue = epilogue_of(l, task->operands, at, (float *)output);
    if (l->is_planar)
        block.in = (const float *)convi_pointer(task->operands->in) + at.n * p->in.n_stride;
    else
        find_input(l, task->operands, at, &block);
    if (l->stages_input) {
        convi_stage_input(l, task->operands, &block, (float *)task->memory);
        block.in = (const float *)task->memory;
    }
    l->compute(l, &block);
    if (l->stages_output)
        convi_unstage_output(l, task->operands, &block);
}

void convi_layer_run_blocks(const void *self, convi_cpu_task task)
{
    const convi_layer *l = self;
    const ptrdiff_t units = convi_filter_units(l), all = convi_block_count(l) * units;
    const ptrdiff_t each = all / l->base.partition.tasks, longer = all % l->base.partition.tasks;
    const ptrdiff_t first = task.strip * each + convi_min(task.strip, longer);
    const ptrdiff_t end = first + each + (task.strip < longer);
    for (ptrdiff_t block = first / units; block * units < end; block++)
        run_block(l, &task, block, convi_max(first - block * units, 0),
                  convi_min(end - block * units, units));
}
