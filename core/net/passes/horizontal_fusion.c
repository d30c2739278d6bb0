/*
 * A detector's heads are several layers of a few filters each on one input, often with a depthwise
 * layer after each. Apart, they leave most of each vector empty; so they become one wider layer,
 * from whose channels copies fill the old outputs. Later rewrites remove most of those copies.
 */
#include "net/ops/builder.h"
#include "net/passes/passes.h"

#include <string.h>

enum { FEW_FILTERS = 16, MAX_SIBLINGS = 8 };

typedef struct family {
    convi_step *heads[MAX_SIBLINGS], *tails[MAX_SIBLINGS]; /* All have a tail, or none. */
    int count;
    ptrdiff_t filters;
} family;

static bool is_plain_layer(const convi_step *step)
{
    return step->kind == CONVI_STEP_LAYER && step->layer.problem.kind == CONVI_CONVOLUTION &&
           !convi_step_has_residual(step);
}

static bool is_head(const convi_step *step)
{
    return is_plain_layer(step) && step->layer.problem.groups == 1 &&
           step->out->size[1] < FEW_FILTERS;
}

static convi_step *tail_of(const convi_program *p, const convi_step *head)
{
    convi_step *next = convi_next_layer(p, head);
    const ptrdiff_t channels = head->out->size[1];
    return next && is_plain_layer(next) && next->layer.problem.groups == channels &&
                   next->out->size[1] == channels
               ? next
               : NULL;
}

/* Whether they differ only in their filters. */
static bool alike(const convi_step *a, const convi_step *b)
{
    if (!a || !b)
        return a == b;
    const convi_problem *p = &a->layer.problem, *q = &b->layer.problem;
    return memcmp(&p->y, &q->y, sizeof p->y) == 0 && memcmp(&p->x, &q->x, sizeof p->x) == 0 &&
           convi_same_activation(p->epilogue.activation, q->epilogue.activation) &&
           a->out->size[2] == b->out->size[2] && a->out->size[3] == b->out->size[3];
}

static family find_family(const convi_program *p, ptrdiff_t first)
{
    const convi_step *eldest = convi_step_at(p, first);
    family f = {0};
    for (ptrdiff_t i = first; i <= eldest->in->buffer->last && f.count < MAX_SIBLINGS; i++) {
        convi_step *step = convi_step_at(p, i);
        if (is_head(step) && convi_view_equal(step->in, eldest->in) && alike(step, eldest) &&
            alike(tail_of(p, step), tail_of(p, eldest))) {
            f.heads[f.count] = step;
            f.tails[f.count++] = tail_of(p, step);
            f.filters += step->out->size[1];
        }
    }
    return f;
}

/* Adds one layer with the filters of all the parts, and returns its output. */
static convi_view add_wide_layer(convi_builder *b, const family *f, convi_step *const *parts,
                                 convi_view in)
{
    convi_view out = *parts[0]->out;
    out.size[1] = f->filters;
    out = convi_new_value(b, out, NULL, CONV_F32, false);
    convi_step wide = convi_step_of(CONVI_STEP_LAYER, &in, 1, &out);
    wide.layer = parts[0]->layer;
    const ptrdiff_t taps = wide.layer.problem.filter_stride;
    wide.layer.problem.groups = parts == f->tails ? f->filters : 1;
    wide.layer.parameters =
        convi_failed(b) ? NULL
                        : convi_allocate(b->program->ctx, f->filters, (taps + 1) * sizeof(float));
    if (!wide.layer.parameters)
        return convi_set_status(b, CONV_ERR_MEMORY);
    for (ptrdiff_t i = 0, k = 0; i < f->count; k += parts[i++]->out->size[1]) {
        const size_t bytes = parts[i]->out->size[1] * sizeof(float);
        memcpy(wide.layer.parameters + k * taps, parts[i]->layer.parameters, bytes * taps);
        memcpy(convi_step_bias(&wide) + k, convi_step_bias(parts[i]), bytes);
    }
    b->node = parts[0]->node;
    return convi_emit(b, wide);
}

/* Moves the steps from `from` on to just before step `to`. */
static void move_back(convi_program *p, ptrdiff_t from, ptrdiff_t to)
{
    void **steps = p->steps.array.items;
    for (; from < p->steps.count; from++, to++) {
        void *moved = steps[from];
        memmove(steps + to + 1, steps + to, (from - to) * sizeof *steps);
        steps[to] = moved;
    }
}

static conv_status join(convi_program *p, const family *f, ptrdiff_t place)
{
    const ptrdiff_t old_count = p->steps.count;
    convi_builder b = {.program = p};
    convi_view out = add_wide_layer(&b, f, f->heads, *f->heads[0]->in);
    if (f->tails[0])
        out = add_wide_layer(&b, f, f->tails, out);
    for (ptrdiff_t i = 0, k = 0; i < f->count && !convi_failed(&b); i++) {
        convi_step *last = f->tails[i] ? f->tails[i] : f->heads[i];
        b.node = last->node;
        convi_copy_into(&b, convi_view_slice(out, 1, k, last->out->size[1]), *last->out);
        k += last->out->size[1];
        convi_step_remove(p->ctx, last);
        convi_step_remove(p->ctx, f->heads[i]);
    }
    move_back(p, old_count, place);
    return b.status;
}

conv_status convi_fuse_horizontally(convi_program *program)
{
    for (ptrdiff_t i = 0; i < program->steps.count; i++) {
        const convi_step *step = convi_step_at(program, i);
        if (!is_head(step) || !convi_may_scan(program, step->in->buffer->last - i))
            continue;
        const family f = find_family(program, i);
        if (f.count < 2 || !convi_may_scan(program, 2 * program->steps.count))
            continue;
        const conv_status status = join(program, &f, i);
        if (status != CONV_OK)
            return status;
        convi_analyze_liveness(program);
    }
    return CONV_OK;
}
