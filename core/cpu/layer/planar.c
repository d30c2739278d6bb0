/* What the planar layer algorithms share: copying rows of planes, with their border, to lines. */
#include "base/border.h"
#include "cpu/layer/layer.h"

const char *convi_planar_layer_why_not(const convi_problem *p)
{
    const bool is_planar =
        convi_has_float_rows(&p->in) && convi_has_float_rows(&p->out) &&
        (!p->epilogue.has_residual || convi_has_float_rows(&p->epilogue.residual));
    return is_planar ? convi_layer_why_not(p) : "it needs planar f32 tensors";
}

void convi_fill_lines(const convi_layer *l, float value, convi_lines to)
{
    l->base.kernels->layer->gather(&value, 0, 0, &to);
}

void convi_gather_lines(const convi_layer *l, const float *rows, ptrdiff_t row_stride, ptrdiff_t x,
                        convi_lines to)
{
    const convi_problem *p = &l->problem;
    const ptrdiff_t stride = p->x.stride;
    for (ptrdiff_t left = to.length; left > 0; left -= to.length) {
        const bool inside = x >= 0 && x < p->in.w;
        if (inside || p->border == CONV_BORDER_CONSTANT)
            to.length = x < p->in.w
                            ? convi_min(convi_steps_to((inside ? p->in.w : 0) - x, stride), left)
                            : left;
        else
            to.length = 1;
        const ptrdiff_t source = convi_border_index(p->border, x, p->in.w);
        if (source >= 0)
            l->base.kernels->layer->gather(rows + source, row_stride, stride, &to);
        else
            convi_fill_lines(l, (float)p->border_value, to);
        x += to.length * stride;
        to.first += to.length;
    }
}
