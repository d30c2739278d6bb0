/*
 * rank-general takes any rank filter, a window at a time, with no workspace. It orders samples by
 * integer keys. A median is a radix selection, which ends in a quickselect once the keys that are
 * left fit on the stack.
 */
#include "backend/rank.h"
#include "base/border.h"
#include "cpu/cpu.h"
#include "cpu/op.h"

enum { KEPT_KEYS = 1024, KEY_BITS = 64, DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };

typedef struct general_op {
    convi_cpu_op base;
    convi_problem problem;
} general_op;
CONVI_ASSERT_CONFIG_FITS(general_op);

typedef struct window {
    const char *volume; /* Of one channel of the input. */
    ptrdiff_t z, y, x;  /* Of the first tap. */
} window;

/* What one pass over a window finds of the valid keys whose first `known_bits` are `prefix`'s. */
typedef struct selection {
    uint64_t prefix;
    int known_bits;
    bool has_nan;
    ptrdiff_t count;
    uint64_t min, max, kept[KEPT_KEYS];
    ptrdiff_t histogram[DIGITS]; /* Of the next digit, of the keys that did not fit in `kept`. */
} selection;

/* Keys have the order of the numbers. */
static uint64_t key_of(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits >> (KEY_BITS - 1) ? ~bits : bits | UINT64_C(1) << (KEY_BITS - 1);
}

static double value_of(uint64_t key)
{
    const uint64_t bits = key >> (KEY_BITS - 1) ? key << 1 >> 1 : ~key;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static unsigned next_digit(const selection *s, uint64_t key)
{
    return (unsigned)(key << s->known_bits >> (KEY_BITS - DIGIT_BITS));
}

static void add_key(selection *s, uint64_t key)
{
    if (s->known_bits > 0 && (key ^ s->prefix) >> (KEY_BITS - s->known_bits) != 0)
        return;
    s->min = key < s->min ? key : s->min;
    s->max = key > s->max ? key : s->max;
    if (s->count == KEPT_KEYS)
        memset(s->histogram, 0, sizeof s->histogram);
    if (s->count < KEPT_KEYS)
        s->kept[s->count] = key;
    else
        s->histogram[next_digit(s, key)]++;
    s->count++;
}

/* Returns the sample at a place that may lie in the border. */
static double sample_at(const convi_problem *p, const char *volume, ptrdiff_t z, ptrdiff_t y,
                        ptrdiff_t x)
{
    z = convi_border_index(p->border, z, convi_slices(&p->in));
    y = convi_border_index(p->border, y, p->in.h);
    x = convi_border_index(p->border, x, p->in.w);
    if (z < 0 || y < 0 || x < 0)
        return p->rank.border_value;
    return convi_sample_f64(p->in.type, volume + convi_slice_offset(&p->in, z) +
                                            convi_byte_offset(&p->in, 0, 0, y, x));
}

static void scan(const convi_problem *p, const window *w, selection *s)
{
    s->count = 0;
    s->min = UINT64_MAX;
    s->max = 0;
    for (ptrdiff_t k = 0; k < p->z.taps; k++)
        for (ptrdiff_t i = 0; i < p->y.taps; i++)
            for (ptrdiff_t j = 0; j < p->x.taps; j++) {
                if (!convi_footprint_has(p, k, i, j))
                    continue;
                const double sample = sample_at(p, w->volume, w->z + k * p->z.dilation,
                                                w->y + i * p->y.dilation, w->x + j * p->x.dilation);
                if (convi_rank_is_missing(&p->rank, sample))
                    continue;
                s->has_nan |= isnan(sample);
                add_key(s, key_of(sample));
            }
}

/* Hoare's selection of the key that `rank` others precede. It reorders the keys. */
static uint64_t quickselect(uint64_t *keys, ptrdiff_t count, ptrdiff_t rank)
{
    for (ptrdiff_t low = 0, high = count - 1; low < high;) {
        const uint64_t pivot = keys[rank];
        ptrdiff_t i = low, j = high;
        while (i <= j) {
            while (keys[i] < pivot)
                i++;
            while (keys[j] > pivot)
                j--;
            if (i <= j) {
                const uint64_t key = keys[i];
                keys[i++] = keys[j];
                keys[j--] = key;
            }
        }
        low = j < rank ? i : low;
        high = rank < i ? j : high;
    }
    return keys[rank];
}

/* `s` holds the first pass over the window. */
static uint64_t select_median(const convi_problem *p, const window *w, selection *s)
{
    ptrdiff_t rank = s->count / 2;
    while (s->count > KEPT_KEYS && s->min != s->max) {
        for (int i = 0; i < KEPT_KEYS; i++)
            s->histogram[next_digit(s, s->kept[i])]++;
        uint64_t digit = 0;
        while (rank >= s->histogram[digit])
            rank -= s->histogram[digit++];
        s->known_bits += DIGIT_BITS;
        s->prefix |= digit << (KEY_BITS - s->known_bits);
        if (s->known_bits == KEY_BITS)
            return s->prefix;
        scan(p, w, s);
    }
    return s->min == s->max ? s->min : quickselect(s->kept, s->count, rank);
}

/* Returns false if the output is missing. */
static bool filter_window(const convi_problem *p, const window *w, double *result)
{
    if (p->rank.skips_missing &&
        convi_rank_is_missing(
            &p->rank, sample_at(p, w->volume, w->z + p->z.pad, w->y + p->y.pad, w->x + p->x.pad)))
        return false;
    selection s;
    s.prefix = 0;
    s.known_bits = 0;
    s.has_nan = false;
    scan(p, w, &s);
    if (s.count == 0)
        return false;
    *result = s.has_nan                            ? NAN
              : p->rank.operation == CONV_RANK_MIN ? value_of(s.min)
              : p->rank.operation == CONV_RANK_MAX ? value_of(s.max)
                                                   : value_of(select_median(p, w, &s));
    return true;
}

typedef struct position {
    ptrdiff_t n, c, z, y, x;
} position;

static char *element_at(convi_address address, const convi_layout *l, position at)
{
    return (char *)convi_element_at(address, l, at.n, at.c, at.y, at.x) +
           convi_slice_offset(l, at.z);
}

static double filter_output(const convi_problem *p, const convi_operands *operands, position at)
{
    const window w = {convi_element_at(operands->in, &p->in, at.n, at.c, 0, 0),
                      at.z * p->z.stride - p->z.pad, at.y * p->y.stride - p->y.pad,
                      at.x * p->x.stride - p->x.pad};
    const convi_layout *residual = &p->epilogue.residual;
    double result;
    if (!filter_window(p, &w, &result))
        return p->rank.marker;
    if (p->epilogue.has_residual)
        result = p->rank.sign *
                 (result -
                  convi_sample_f64(residual->type, element_at(operands->residual, residual, at)));
    result = convi_rank_convert(p->out.type, result);
    if (!p->rank.skips_missing)
        return result;
    return isnan(result) ? p->rank.marker : result == p->rank.marker ? p->rank.substitute : result;
}

/* The rows of the partition are single outputs. */
static void filter_outputs(const void *self, convi_cpu_task task)
{
    const convi_problem *p = &((const general_op *)self)->problem;
    for (ptrdiff_t i = task.first_row; i < task.end_row; i++) {
        position at = {.n = i};
        at.x = convi_take_index(&at.n, p->out.w);
        at.y = convi_take_index(&at.n, p->out.h);
        at.z = convi_take_index(&at.n, convi_slices(&p->out));
        at.c = convi_take_index(&at.n, p->out.c);
        convi_store_sample(p->out.type, element_at(task.operands->out, &p->out, at),
                           filter_output(p, task.operands, at));
    }
}

static conv_status keep_footprint(void *self, const convi_problem *p)
{
    general_op *op = self;
    op->problem = *p;
    if (p->rank.footprint)
        op->problem.rank.footprint =
            convi_zone_copy(&op->base.zone, p->rank.footprint, convi_footprint_box(p), 1);
    return op->base.zone.status;
}

static convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    const double per_output = CONVI_CYCLES(100);
    const double per_sample = CONVI_CYCLES(p->rank.operation == CONV_RANK_MEDIAN ? 40 : 12);
    general_op *op = config;
    op->base = convi_cpu_op_of(ctx, sizeof *op, filter_outputs, keep_footprint);
    const ptrdiff_t outputs = convi_element_count(&p->out);
    const convi_work work = {(double)outputs * (per_output + per_sample * (double)p->rank.count), 1,
                             outputs};
    return convi_cpu_schedule(&op->base, p, work);
}

const convi_algorithm convi_cpu_rank_general = {"rank-general", CONVI_SAMPLE_TYPES, configure,
                                                convi_cpu_prepare};
