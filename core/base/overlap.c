/*
 * Two views may interleave without touching: the halves of an image, or two of its channels. So
 * overlap is decided element by element, by a search for a solution of the bounded linear
 * Diophantine equation that the strides of both views give.
 */
#include "base/arith.h"
#include "base/layout.h"

enum { AXES = 5, MAX_TRIES = 4096 /* Views of one array need a handful. */ };

/* The sum of stride[i] * x[i], with each x[i] in 0..last[i]. Strides are distinct, and in
 * descending order. */
typedef struct sum {
    int terms;
    uint64_t stride[2 * AXES], last[2 * AXES];
} sum;

static void add_term(sum *s, uint64_t stride, uint64_t last)
{
    if (stride == 0 || last == 0)
        return;
    int at = 0;
    while (at < s->terms && s->stride[at] > stride)
        at++;
    if (at < s->terms && s->stride[at] == stride) {
        s->last[at] += last;
        return;
    }
    for (int i = s->terms++; i > at; i--) {
        s->stride[i] = s->stride[i - 1];
        s->last[i] = s->last[i - 1];
    }
    s->stride[at] = stride;
    s->last[at] = last;
}

/* Adds a view's axes, with their strides made positive. Returns how many bytes it reaches below its
 * first element. */
static uint64_t add_axes(sum *s, const convi_layout *layout)
{
    const ptrdiff_t size[AXES] = {layout->n, layout->c, convi_slices(layout), layout->h, layout->w};
    const ptrdiff_t element_stride[AXES] = {layout->n_stride, layout->c_stride, layout->d_stride,
                                            layout->h_stride, layout->w_stride};
    uint64_t below = 0;
    for (int axis = 0; axis < AXES; axis++) {
        const uint64_t stride = convi_abs(element_stride[axis]) * convi_element_bytes(layout);
        add_term(s, stride, size[axis] - 1);
        below += element_stride[axis] < 0 ? stride * (size[axis] - 1) : 0;
    }
    return below;
}

static uint64_t max_sum(const sum *s, int first_term)
{
    uint64_t total = 0;
    for (int i = first_term; i < s->terms; i++)
        total += s->stride[i] * s->last[i];
    return total;
}

/* Whether the terms from `term` on can come to between `target` - `slack` and `target`. */
static bool reaches(const sum *s, int term, uint64_t target, uint64_t slack, int *tries)
{
    if (term == s->terms)
        return target <= slack;
    const uint64_t stride = s->stride[term], rest = max_sum(s, term + 1) + slack;
    const uint64_t first = target > rest ? (target - rest - 1) / stride + 1 : 0;
    for (uint64_t x = first; x <= s->last[term] && x * stride <= target; x++)
        if (++*tries > MAX_TRIES || reaches(s, term + 1, target - x * stride, slack, tries))
            return true;
    return false;
}

bool convi_overlap(const convi_layout *a, convi_address a_at, const convi_layout *b,
                   convi_address b_at)
{
    if (a->memory != b->memory)
        return false;

    /* They share a byte if (offset in a from its lowest byte) + (offset in b from its highest byte)
     * can equal b_high - a_low. */
    sum s = {0};
    const uint64_t b_below = add_axes(&s, b);
    const uint64_t b_high = (uint64_t)(uintptr_t)b_at.base + b_at.offset - b_below +
                            max_sum(&s, 0) + convi_element_bytes(b) - 1;
    const uint64_t a_low = (uint64_t)(uintptr_t)a_at.base + a_at.offset - add_axes(&s, a);
    const uint64_t slack = convi_element_bytes(a) + convi_element_bytes(b) - 2;
    int tries = 0;
    return b_high >= a_low && reaches(&s, 0, b_high - a_low, slack, &tries);
}

/* They cannot if each stride exceeds the reach of all the other axes whose strides are no larger.
 */
bool convi_overlaps_itself(const conv_tensor *tensor)
{
    for (int axis = 0; axis < tensor->rank; axis++) {
        const ptrdiff_t stride = convi_abs(convi_element_stride(tensor, axis));
        ptrdiff_t reach = 0;
        for (int other = 0; other < tensor->rank; other++) {
            const ptrdiff_t inner = convi_abs(convi_element_stride(tensor, other));
            if (other != axis && inner <= stride)
                reach += inner * (ptrdiff_t)(tensor->size[other] - 1);
        }
        if (tensor->size[axis] > 1 && stride <= reach)
            return true;
    }
    return false;
}
