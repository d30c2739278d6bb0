/* Turns a rank filter into a kernel's arguments, and estimates its time. */
#include "gpu/rank/plan.h"

static convi_rank_point strides_of(const convi_layout *l)
{
    return (convi_rank_point){l->n_stride, l->c_stride, l->d_stride, l->h_stride, l->w_stride};
}

static convi_rank_axis axis_of(const convi_axis *axis, ptrdiff_t inputs, ptrdiff_t outputs)
{
    return (convi_rank_axis){inputs, outputs, axis->taps, axis->stride, axis->dilation, axis->pad};
}

/* Hosts and devices are little-endian. */
static convi_index bits_of(conv_type type, double value)
{
    convi_config stored;
    convi_index bits = 0;
    convi_store_sample(type, &stored, value);
    memcpy(&bits, &stored, (size_t)conv_type_size(type));
    return bits;
}

static convi_index flip_of(const convi_problem *p)
{
    const convi_type_traits traits = convi_traits(p->in.type);
    const bool is_min = p->rank.operation == CONV_RANK_MIN;
    if (traits.is_integer)
        return bits_of(p->in.type, is_min ? traits.max : traits.min);
    return is_min ? bits_of(p->in.type, -0.0) : 0;
}

convi_rank_launch convi_rank_start(const convi_problem *p, convi_rank_kernel kernel)
{
    const conv_type type = p->in.type;
    const bool skips = p->rank.skips_missing, has_residual = p->epilogue.has_residual;
    const convi_rank_args args = {.in = strides_of(&p->in),
                                  .out = strides_of(&p->out),
                                  .residual =
                                      strides_of(has_residual ? &p->epilogue.residual : &p->in),
                                  .z = axis_of(&p->z, convi_slices(&p->in), convi_slices(&p->out)),
                                  .y = axis_of(&p->y, p->in.h, p->out.h),
                                  .x = axis_of(&p->x, p->in.w, p->out.w),
                                  .channels = p->out.c,
                                  .outputs = convi_element_count(&p->out),
                                  .count = p->rank.count,
                                  .border_bits = bits_of(type, p->rank.border_value),
                                  .missing_bits = bits_of(type, p->rank.missing_value),
                                  .marker_bits = bits_of(type, skips ? p->rank.marker : NAN),
                                  .substitute_bits = bits_of(type, p->rank.substitute),
                                  .flip = flip_of(p),
                                  .border = p->border,
                                  .is_median = convi_is_median(p),
                                  .is_signed = convi_traits(type).min < 0,
                                  .sign = has_residual ? p->rank.sign : 0,
                                  .skips_missing = skips,
                                  .marks_input = skips,
                                  .nan_is_missing = skips,
                                  .out_type = p->out.type == type ? -1 : (int)p->out.type,
                                  .out_bytes = (int)convi_element_bytes(&p->out)};
    return (convi_rank_launch){kernel, 1, type, args};
}

const char *convi_rank_check_tiles(const convi_problem *p)
{
    enum { MAX_COORDINATE = 1 << 28 };
    const convi_axis *const axes[] = {&p->x, &p->y, &p->z};
    const ptrdiff_t sizes[] = {p->in.w * p->in.c, p->in.h, p->in.d};
    for (int i = 0; i < CONVI_COUNT(axes); i++) {
        const convi_axis *axis = axes[i];
        if (axis->stride != 1 || axis->dilation != 1 || axis->pad < 0 || axis->pad >= axis->taps)
            return "it needs a stride and a dilation of 1, and a window around its output";
        if (sizes[i] > MAX_COORDINATE || axis->taps > MAX_COORDINATE / p->in.c)
            return "its coordinates do not fit in 32 bits";
    }
    if (p->out.type != p->in.type || !convi_same_sizes(&p->in, &p->out))
        return "it needs an output of the input's type and sizes";
    return NULL;
}

void convi_rank_cut(convi_rank_axis *axis, ptrdiff_t outputs, ptrdiff_t inputs, int lanes,
                    ptrdiff_t *groups)
{
    axis->tiles = convi_make_divisor(convi_div_up((ptrdiff_t)axis->outputs, outputs * lanes));
    axis->tile_outputs = convi_make_divisor(outputs);
    axis->tile_inputs = convi_make_divisor(inputs);
    *groups *= axis->tiles.value;
}

/* The rates are an H100's. Only the order of the estimates matters. */
double convi_rank_seconds(const convi_rank_limits *limits, const convi_problem *p, double groups,
                          int group, double local_bytes, double cycles)
{
    const double launch = 2e-6, clock = 1.7e9, unit_bytes_per_second = 2.3e10;
    const double max_items = 1024; /* On a compute unit. Fewer leave latency exposed. */
    const double turns = ceil(groups / limits->units);
    const double resident =
        fmin(fmin(floor(limits->local_bytes / (local_bytes + 1)), max_items / group), turns);
    /* A group that is alone on its unit leaves it idle at each barrier. */
    const double efficiency =
        sqrt(fmax(resident, 1) * group / max_items) / (1 + 0.5 / fmax(resident, 1));
    return launch + hypot(turns * cycles / efficiency / clock,
                          convi_problem_bytes(p) / limits->units / unit_bytes_per_second);
}

bool convi_rank_next_run(const convi_problem *p, convi_tap_box *run)
{
    if (!p->rank.footprint) {
        const bool is_first = run->size[0] == 0;
        *run = (convi_tap_box){{0}, {p->x.taps, p->y.taps, p->z.taps}};
        return is_first;
    }
    const ptrdiff_t width = p->x.taps, end = convi_footprint_box(p);
    ptrdiff_t at = (run->first[2] * p->y.taps + run->first[1]) * width + run->first[0];
    for (at += run->size[0]; at < end && !p->rank.footprint[at];)
        at++;
    *run = (convi_tap_box){{at % width, at / width % p->y.taps, at / width / p->y.taps}, {0, 1, 1}};
    for (ptrdiff_t x = run->first[0]; at < end && x < width && p->rank.footprint[at]; x++, at++)
        run->size[0]++;
    return run->size[0] > 0;
}
