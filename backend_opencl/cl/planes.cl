/* Reads one plane of an image with its border, and writes one through the epilogue. */
#ifndef CONVI_PLANES_CL
#define CONVI_PLANES_CL

#include "common.cl"

typedef struct source {
    global const uchar *at;
    int type, h, w, h_stride, w_stride;
    int border, is_far, pixel;
    float border_value;
} source;

INLINE wide plane_offset(sampling how, const view *image, int n, int c)
{
    return (n * image->n_stride + c * image->c_stride) * type_bytes(how.type);
}

INLINE int column_stride(sampling how, const view *image)
{
    return how.is_packed ? 1 : image->w_stride;
}

INLINE source source_of(const traits *f, const views *v, global const uchar *in, int n, int c)
{
    const source made = {
        in + plane_offset(f->in, &v->in, n, c), f->in.type, v->in.h,   v->in.w,  v->in.h_stride,
        column_stride(f->in, &v->in),           f->border,  f->is_far, f->pixel, v->border_value};
    return made;
}

/*
 * Maps an index into the image without branches, so that many loads can be in flight at once. For
 * an index that no window reaches, the result is valid but arbitrary.
 */
INLINE int border_index(const source *s, int index, int size)
{
    if (s->border > REPLICATE) {
        const int mirror = s->border == REFLECT ? 2 * size - 1 : 2 * size - 2;
        const int period = s->border == WRAP ? size : s->border == REFLECT ? 2 * size : mirror;
        if (s->is_far)
            index %= max(period, 1);
        index += index < 0 ? period : 0;
        index = index < size ? index : s->border == WRAP ? index - size : mirror - index;
    }
    return clamp(index, 0, size - 1);
}

typedef struct column {
    global const uchar *at;
    bool is_constant;
} column;

INLINE column column_of(const source *s, int x)
{
    int inside = x;
    if (s->pixel == 1 || s->border == CONSTANT) {
        inside = border_index(s, x, s->w);
    } else if (!is_within(x, s->w)) {
        const int pixel = (x < 0 ? x - s->pixel + 1 : x) / s->pixel;
        inside += (border_index(s, pixel, s->w / s->pixel) - pixel) * s->pixel;
    }
    const column made = {s->at + (ptrdiff_t)(inside * s->w_stride) * type_bytes(s->type),
                         s->border == CONSTANT && inside != x};
    return made;
}

INLINE float sample_at(const source *s, column c, int y)
{
    const int row = border_index(s, y, s->h);
    const float sample = load(c.at, s->type, row * s->h_stride);
    return c.is_constant || (s->border == CONSTANT && row != y) ? s->border_value : sample;
}

/* Whether `rows` rows of a column can take the fast path, which has no border handling. */
INLINE bool is_inner(const source *s, column c, int top, int rows)
{
    return IS_SPECIALISED && top >= 0 && top + rows <= s->h && !c.is_constant;
}

INLINE float sample_below(const source *s, column c, int top, int down, bool is_inner)
{
    if (!is_inner)
        return sample_at(s, c, top + down);
    return load(c.at + (ptrdiff_t)(top * s->h_stride) * type_bytes(s->type), s->type,
                (ptrdiff_t)down * s->h_stride);
}

/* The addresses of one column of the output and of the residual. */
typedef struct epilogue {
    global uchar *out;
    global const uchar *residual;
} epilogue;

INLINE wide sample_offset(sampling how, const view *image, int n, int c, int y, int x)
{
    return plane_offset(how, image, n, c) +
           (wide)(y * image->h_stride + x * column_stride(how, image)) * type_bytes(how.type);
}

INLINE epilogue epilogue_of(const traits *f, const views *v, global uchar *out,
                            global const uchar *residual, int n, int c, int y, int x)
{
    const epilogue made = {out + sample_offset(f->out, &v->out, n, c, y, x),
                           residual + sample_offset(f->residual, &v->residual, n, c, y, x)};
    return made;
}

INLINE void store_output(const traits *f, const views *v, epilogue to, int down, float value)
{
    if (f->has_residual)
        value += load(to.residual, f->residual.type, (ptrdiff_t)down * v->residual.h_stride);
    if (f->has_activation)
        value = convi_activate(v->activation, value);
    store(to.out, f->out.type, (ptrdiff_t)down * v->out.h_stride, value);
}

typedef struct tap_group {
    int first, taps; /* Its taps are every `phases`-th from the first. There may be none. */
} tap_group;

INLINE tap_group tap_group_of(const axis_partition *partition, int index)
{
    const int each = partition->tap_groups / min(partition->phases, partition->taps);
    const int first = index / each + index % each * partition->group_taps * partition->phases;
    const tap_group made = {
        first, clamp((partition->taps - first + partition->phases - 1) / partition->phases, 0,
                     partition->group_taps)};
    return made;
}

#ifdef ROWS
/* A band is ROWS rows of outputs, which lie `spacing` apart. */
INLINE int band_top(const axis_partition *partition, int band)
{
    return band / partition->spacing * partition->spacing * ROWS + band % partition->spacing;
}

/* Undoes the scale of a filter's weights, which only f32 samples have, and adds its bias. */
INLINE void unscale_and_add_bias(const traits *f, const views *v, float *acc, float bias)
{
    const float factor = f->in.type == F32 ? inverse_of(v->scale) : 1;
    UNROLL
    for (int i = 0; i < ROWS; i++)
        acc[i] = (f->saturates ? saturated(acc[i], v->scale) : acc[i]) * factor + bias;
}

/* Shifts a window of registers by one sample. In an unrolled loop this costs nothing. */
INLINE void advance(float *window, float next)
{
    UNROLL
    for (int i = 0; i < ROWS - 1; i++)
        window[i] = window[i + 1];
    window[ROWS - 1] = next;
}
#endif

#endif
