/*
 * Horizontal fusion. A detector's heads are several convolutions of a few filters each on one
 * input, often with a depthwise "tail" after each. Run separately, they leave most lanes of each
 * vector empty. So they are merged into one wider layer, and copies fill the old outputs from its
 * channels. Copy propagation then removes most of those copies.
 */
#include "net/ops/builder.h"
#include "net/passes/passes.h"

#include <string.h>

enum { FEW_FILTERS = 16, MAX_HEADS = 8 };

typedef struct group {
    convi_step *heads[MAX_HEADS], *tails[MAX_HEADS]; /* All have a tail, or none. */
    int count;
    ptrdiff_t filters;
} group;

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

/* Whether two layers, or their absence, differ only in their filters. */
static bool are_compatible(const convi_step *a, const convi_step *b)
{
    if (!a || !b)
        return a == b;
    const convi_problem *p = &a->layer.problem, *q = &b->layer.problem;
    return memcmp(&p->y, &q->y, sizeof p->y) == 0 && memcmp(&p->x, &q->x, sizeof p->x) == 0 &&
           convi_same_activation(p->epilogue.activation, q->epilogue.activation) &&
           a->out->size[2] == b->out->size[2] && a->out->size[3] == b->out->size[3];
}

static group find_group(const convi_program *p, ptrdiff_t first)
{
    const convi_step *leader = convi_step_at(p, first);
    group g = {0};
    for (ptrdiff_t i = first; i <= leader->in->buffer->last && g.count < MAX_HEADS; i++) {
        convi_step *step = convi_step_at(p, i);
        if (is_head(step) && convi_view_equal(step->in, leader->in) &&
            are_compatible(step, leader) && are_compatible(tail_of(p, step), tail_of(p, leader))) {
            g.heads[g.count] = step;
            g.tails[g.count++] = tail_of(p, step);
            g.filters += step->out->size[1];
        }
    }
    return g;
}

/* Emits one layer with the filters of all the parts, and returns its output. */
static convi_view add_wide_layer(convi_builder *b, const group *g, convi_step *const *parts,
                                 convi_view in)
{
    convi_view out = *parts[0]->out;
    out.size[1] = g->filters;
    out = convi_new_value(b, out, NULL, CONV_F32, false);
    convi_step wide = convi_step_of(CONVI_STEP_LAYER, &in, 1, &out);
    wide.layer = parts[0]->layer;
    const ptrdiff_t taps = wide.layer.problem.filter_stride;
    wide.layer.problem.groups = parts == g->tails ? g->filters : 1;
    wide.layer.parameters =
        convi_failed(b) ? NULL
                        : convi_allocate(b->program->ctx, g->filters, (taps + 1) * sizeof(float));
    if (!wide.layer.parameters)
        return convi_set_status(b, CONV_ERR_MEMORY);
    for (ptrdiff_t i = 0, k = 0; i < g->count; k += parts[i++]->out->size[1]) {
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
    void **steps = p->steps.items;
    for (; from < p->steps.count; from++, to++) {
        void *moved = steps[from];
        memmove(steps + to + 1, steps + to, (from - to) * sizeof *steps);
        steps[to] = moved;
    }
}

static conv_status merge(convi_program *p, const group *g, ptrdiff_t position)
{
    const ptrdiff_t old_count = p->steps.count;
    convi_builder b = {.program = p};
    convi_view out = add_wide_layer(&b, g, g->heads, *g->heads[0]->in);
    if (g->tails[0])
        out = add_wide_layer(&b, g, g->tails, out);
    for (ptrdiff_t i = 0, k = 0; i < g->count && !convi_failed(&b); i++) {
        convi_step *last = g->tails[i] ? g->tails[i] : g->heads[i];
        b.node = last->node;
        convi_copy_into(&b, convi_view_slice(out, 1, k, last->out->size[1]), *last->out);
        k += last->out->size[1];
        convi_step_remove(p->ctx, last);
        convi_step_remove(p->ctx, g->heads[i]);
    }
    move_back(p, old_count, position);
    return b.status;
}

conv_status convi_fuse_horizontally(convi_program *program)
{
    for (ptrdiff_t i = 0; i < program->steps.count; i++) {
        const convi_step *step = convi_step_at(program, i);
        if (!is_head(step) || !convi_may_scan(program, step->in->buffer->last - i))
            continue;
        const group g = find_group(program, i);
        if (g.count < 2 || !convi_may_scan(program, 2 * program->steps.count))
            continue;
        const conv_status status = merge(program, &g, i);
        if (status != CONV_OK)
            return status;
        convi_analyze_liveness(program);
    }
    return CONV_OK;
}
