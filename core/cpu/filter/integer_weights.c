/* Turns a filter's weights into whole numbers, and chooses the microkernels that can sum them. */
#include "cpu/filter/integer.h"

enum {
    MAX_DENOMINATOR = 1024, /* Of the ratio of two weights. */
    MAX_BYTE_WEIGHT = 64,   /* Two such products of bytes fit 16 bits. */
    MIN_TWO_PASS_TAPS = 13,
    ROW = CONVI_MAX_INTEGER_SIDE, /* Where a row's weights lie, after the column's. */
    ROUNDING_OPERATIONS = 10
};

/* A few roundings of a float. Three such errors stay within the 2e-6 of the bound on integers. */
static const double TOLERANCE = 5e-7;
static const double MAX_FIXED_POINT_ERROR = 0.049; /* The bound allows 0.05. */

/* Returns the least q up to `limit` for which x * q is whole, by continued fractions, or 0. */
static double denominator_of(double x, double limit)
{
    double before = 0, q = 1, rest = x;
    while (fabs(x * q - rint(x * q)) > TOLERANCE * x * q) {
        rest = 1 / (rest - floor(rest));
        const double next = floor(rest) * q + before;
        if (!(next <= limit))
            return 0;
        before = q;
        q = next;
    }
    return q;
}

/* Finds whole numbers such that weights = whole * unit, and returns the unit, or 0. */
static double find_whole(const float *weights, ptrdiff_t count, int16_t *whole)
{
    double least = INFINITY, multiple = 1;
    for (ptrdiff_t i = 0; i < count; i++)
        if (weights[i] != 0 && fabsf(weights[i]) < least)
            least = fabsf(weights[i]);
    for (ptrdiff_t i = 0; i < count && multiple > 0; i++)
        multiple *=
            denominator_of(fabsf(weights[i]) * multiple / least, MAX_DENOMINATOR / multiple);
    const double unit = least / multiple;
    if (!isfinite(unit))
        return 0;
    for (ptrdiff_t i = 0; i < count; i++) {
        const double nearest = rint(weights[i] / unit);
        if (!(fabs(nearest) <= INT16_MAX))
            return 0;
        whole[i] = (int16_t)nearest;
    }
    return unit;
}

typedef struct range {
    double low, high;
} range;

static double magnitude(range r)
{
    return r.high > -r.low ? r.high : -r.low;
}

static range add_product(range sum, double weight, range samples)
{
    return (range){sum.low + weight * (weight < 0 ? samples.high : samples.low),
                   sum.high + weight * (weight < 0 ? samples.low : samples.high)};
}

typedef struct summary {
    range sums;
    double total;
    int largest, nonzero;
    bool is_symmetric;
} summary;

static summary summarize(const int16_t *weights, ptrdiff_t count, range samples, double bias)
{
    summary s = {{bias, bias}, .is_symmetric = true};
    for (ptrdiff_t i = 0; i < count; i++) {
        s.sums = add_product(s.sums, weights[i], samples);
        s.total += weights[i];
        s.largest = (int)convi_max(s.largest, convi_abs(weights[i]));
        s.nonzero += weights[i] != 0;
        s.is_symmetric &= weights[i] == weights[count - 1 - i];
    }
    return s;
}

static int32_t wrapped(double whole)
{
    return (int32_t)(uint32_t)(int64_t)whole;
}

/* Chooses a multiplier that rounds every 16-bit sum up to `largest` as the odd divisor would. */
static bool find_multiplier(convi_integer_epilogue *e, double divisor, double largest)
{
    e->shift = ilogb(divisor) - 1;
    const double power = ldexp(1, 16 + e->shift), multiplier = rint(power / divisor);
    e->multiplier = (int)multiplier;
    return e->shift > 0 && multiplier <= INT16_MAX &&
           largest * fabs(multiplier * divisor - power) < power / 2;
}

/* Sets up the exact division of sums in this range. Returns false if their lanes cannot do it. */
static bool set_epilogue(convi_integer_epilogue *e, const convi_problem *p, bool is_narrow,
                         range sums, double offset, double divisor)
{
    const double largest = magnitude(sums);
    *e = (convi_integer_epilogue){p->out.type, .offset = wrapped(offset),
                                  .scale = (float)(1 / divisor), .divisor = (float)divisor};
    if (is_narrow ? largest > INT16_MAX || divisor > INT16_MAX : largest + divisor / 2 > INT32_MAX)
        return false;
    if (!convi_is_integer(e->type))
        return !convi_has_activation(p);

    e->clamps = convi_has_activation(p) || (is_narrow && e->type == CONV_U16);
    e->min = convi_round_to(e->type, p->epilogue.activation.min);
    e->max = convi_round_to(e->type, p->epilogue.activation.max);
    if (is_narrow && e->min > INT16_MAX)
        return false;
    if (is_narrow && e->max > INT16_MAX)
        e->max = INT16_MAX;

    const int64_t whole = (int64_t)divisor;
    if ((whole & (whole - 1)) == 0) {
        e->shift = ilogb(divisor);
        e->rounding = whole > 1 ? CONVI_ROUND_EVEN : CONVI_ROUND_NONE;
        e->offset = wrapped(offset + (is_narrow ? 0 : floor(divisor / 2)));
        return true;
    }
    e->rounding = whole % 2 ? CONVI_ROUND_ODD : CONVI_ROUND_DIVIDE;
    return is_narrow ? whole % 2 && find_multiplier(e, divisor, largest) : largest < 0x1p22;
}

/* A search for a method, whose weights are already whole numbers. */
typedef struct search {
    const convi_integer_kernels *kernels;
    const convi_problem *p;
    convi_integer_method *m;
    int height, width;
    bool is_words;
    range samples;
    double origin;        /* The sample that the microkernels see as 0. */
    double bias, divisor; /* The bias is in units of the sums. */
} search;

static search search_of(const convi_integer_kernels *kernels, const convi_problem *p,
                        convi_integer_method *m)
{
    const convi_type_traits in = convi_traits(p->in.type);
    return (search){kernels,
                    p,
                    m,
                    (int)p->y.taps,
                    (int)p->x.taps,
                    .is_words = p->in.type != CONV_U8,
                    .samples = {in.min, in.max},
                    .origin = p->in.type == CONV_U16 ? 0x8000 : 0,
                    .bias = p->epilogue.bias ? p->epilogue.bias[0] : 0};
}

static void set_pass(const search *s, int index, convi_integer_kernel *kernel,
                     convi_tap_order order, int height, int width)
{
    convi_integer_pass *pass = s->m->passes + index;
    pass->kernel = kernel;
    pass->order = order;
    pass->first_weight = 0;
    pass->filter.height = height;
    pass->filter.width = width;
    pass->filter.sign_flip = (uint16_t)s->origin;
    s->m->pass_count = index + 1;
}

static convi_integer_epilogue *last_epilogue(const search *s)
{
    return &s->m->passes[s->m->pass_count - 1].filter.epilogue;
}

static convi_register_filter shape_of(const search *s)
{
    static const int16_t BINOMIAL[3][7] = {{1, 2, 1}, {1, 4, 6, 4, 1}}, BOX[7] = {1, 1, 1, 1, 1};
    const int16_t *column = s->m->weights, *row = column + ROW;
    const size_t bytes = s->width * sizeof *row;
    if (s->p->in.type != s->p->out.type || s->bias != 0 || convi_has_activation(s->p) ||
        memcmp(column, row, bytes) != 0 || s->width > 5 || s->samples.low < 0)
        return CONVI_ANY_TAPS;
    if (memcmp(row, BOX, bytes) == 0 && s->divisor == s->width * s->width)
        return CONVI_BOX_TAPS;
    return memcmp(row, BINOMIAL[s->width / 2 - 1], bytes) == 0 &&
                   s->divisor == 1 << 2 * (s->width - 1)
               ? CONVI_BINOMIAL_TAPS
               : CONVI_ANY_TAPS;
}

static bool fits_registers(const search *s)
{
    return s->height == s->width && s->width % 2 && s->width >= 3 &&
           s->width <= CONVI_MAX_REGISTER_TAPS;
}

static void use_registers(const search *s, convi_integer_kernel *kernel, int tap_operations)
{
    convi_integer_filter *f = &s->m->passes[0].filter;
    set_pass(s, 0, kernel, CONVI_TAPS_IN_FILTER, s->height, s->width);
    for (int i = 0; i < CONVI_COUNT(f->row); i++) {
        f->row[i] = (int16_t)(i < s->width ? s->m->weights[ROW + i] : 0);
        f->column[i] = (int16_t)(i < s->height ? s->m->weights[i] : 0);
    }
    s->m->operations = s->width * tap_operations + ROUNDING_OPERATIONS;
}

static bool try_registers(const search *s)
{
    const int taps = s->width;
    if (!fits_registers(s))
        return false;
    const convi_register_filter shape = shape_of(s);
    convi_integer_kernel *kernel = s->kernels->in_registers[s->is_words][taps / 2 - 1][shape];
    convi_integer_filter *f = &s->m->passes[0].filter;
    const summary row = summarize(s->m->weights + ROW, taps, s->samples, 0);
    const summary column = summarize(s->m->weights, taps, row.sums, s->bias);
    const bool fits = set_epilogue(&f->epilogue, s->p, !s->is_words, column.sums,
                                   s->bias + s->origin * row.total * column.total, s->divisor) &&
                      (s->is_words || row.largest <= MAX_BYTE_WEIGHT);
    if (!kernel || (shape == CONVI_ANY_TAPS && !fits))
        return false;
    use_registers(s, kernel, shape == CONVI_ANY_TAPS ? 7 : 5);
    return true;
}

static void use_dense(const search *s)
{
    const int pairs = (s->height / 2 + 1) * s->width;
    set_pass(s, 0, s->kernels->dense[s->is_words], CONVI_TAPS_DENSE, s->height, s->width);
    s->m->operations = (s->is_words ? 6 : 10) * (pairs + 1) + ROUNDING_OPERATIONS;
}

static bool try_one_pass(const search *s)
{
    convi_integer_epilogue *e = &s->m->passes[0].filter.epilogue;
    const summary all =
        summarize(s->m->weights, (ptrdiff_t)s->height * s->width, s->samples, s->bias);
    const double offset = s->bias + s->origin * all.total;
    const int listed_operations = (s->is_words ? 4 : 3) * (all.nonzero + 1) + ROUNDING_OPERATIONS;
    use_dense(s);
    if (listed_operations <= s->m->operations && (s->is_words || all.largest <= MAX_BYTE_WEIGHT) &&
        set_epilogue(e, s->p, !s->is_words, all.sums, offset, s->divisor)) {
        set_pass(s, 0, s->kernels->listed[s->is_words], CONVI_TAPS_LISTED, s->height, s->width);
        s->m->operations = listed_operations;
        return true;
    }
    return (s->is_words || convi_is_integer(s->p->out.type)) &&
           set_epilogue(e, s->p, false, all.sums, offset, s->divisor);
}

/* Lines hold (sum + offset) >> shift. A symmetric column may add two lines only if `has_room`. */
static void use_two_passes(const search *s, const summary *row, const summary *column,
                           double offset, int shift, bool has_room)
{
    const convi_integer_kernels *k = s->kernels;
    const bool is_narrow = shift == 0 && row->largest <= MAX_BYTE_WEIGHT;
    const bool folds_row = row->is_symmetric && !is_narrow;
    const bool folds_column = column->is_symmetric && has_room;
    if (fits_registers(s) && row->is_symmetric && folds_column) {
        convi_integer_kernel *const *kernels = k->symmetric_in_registers[s->width / 2 - 1];
        use_registers(s, kernels[is_narrow && kernels[1]], 10);
        s->m->passes[0].filter.line_offset = wrapped(offset);
        s->m->passes[0].filter.line_shift = shift;
        return;
    }
    set_pass(s, 0,
             is_narrow   ? k->narrow_to_lines
             : folds_row ? k->symmetric_to_lines
                         : k->wide_to_lines,
             folds_row ? CONVI_TAPS_SYMMETRIC : CONVI_TAPS_LISTED, 1, s->width);
    s->m->passes[0].first_weight = ROW;
    s->m->passes[0].filter.epilogue =
        (convi_integer_epilogue){CONV_I16, .offset = wrapped(offset), .shift = shift};
    set_pass(s, 1, folds_column ? k->symmetric_from_lines : k->dense_from_lines,
             folds_column ? CONVI_TAPS_SYMMETRIC : CONVI_TAPS_DENSE, s->height, 1);
    s->m->operations = (is_narrow   ? 3
                        : folds_row ? 5
                                    : 8) *
                           (s->width + 1) +
                       (folds_column ? 4 : 5) * (s->height + 1) + 2 * ROUNDING_OPERATIONS;
}

static bool try_two_passes(const search *s)
{
    const summary row = summarize(s->m->weights + ROW, s->width, s->samples, 0);
    const summary column = summarize(s->m->weights, s->height, row.sums, s->bias);
    const double spread = row.sums.high - row.sums.low;
    const double middle = ceil(row.sums.low + spread / 2);
    if (s->is_words || !convi_is_integer(s->p->out.type) || spread > UINT16_MAX)
        return false;
    use_two_passes(s, &row, &column, -middle, 0, spread < INT16_MAX);
    return set_epilogue(last_epilogue(s), s->p, false, column.sums, s->bias + middle * column.total,
                        s->divisor);
}

/* Replaces the column and the row by their products. */
static bool multiply_out(const search *s)
{
    int16_t factors[2 * ROW];
    if (s->height * s->width > CONVI_MAX_INTEGER_WEIGHTS)
        return false;
    memcpy(factors, s->m->weights, s->height * sizeof *factors);
    memcpy(factors + ROW, s->m->weights + ROW, s->width * sizeof *factors);
    for (int i = 0; i < s->height * s->width; i++) {
        const int product = factors[i / s->width] * factors[ROW + i % s->width];
        if (convi_abs(product) > INT16_MAX)
            return false;
        s->m->weights[i] = (int16_t)product;
    }
    return true;
}

/* Replaces whole weights by a column and a row, if they are the products of such. */
static bool factor_out(const search *s)
{
    int16_t *weights = s->m->weights, column[ROW], row[ROW];
    ptrdiff_t pivot = 0, common = 0;
    while (weights[pivot] == 0)
        pivot++;
    const ptrdiff_t pivot_x = pivot % s->width;
    const int16_t *pivot_row = weights + (pivot - pivot_x);
    for (int x = 0; x < s->width; x++)
        common = convi_gcd(convi_abs(pivot_row[x]), common);
    for (int x = 0; x < s->width; x++)
        row[x] = (int16_t)(pivot_row[x] / common);
    for (ptrdiff_t y = 0; y < s->height; y++) {
        column[y] = (int16_t)(weights[y * s->width + pivot_x] * common / weights[pivot]);
        for (int x = 0; x < s->width; x++)
            if (weights[y * s->width + x] != column[y] * row[x])
                return false;
    }
    memcpy(weights, column, s->height * sizeof *column);
    memcpy(weights + ROW, row, s->width * sizeof *row);
    return true;
}

/* Fills in whole weights, and returns the value of 1 in their sums, or 0. */
static double find_unit(const search *s)
{
    const convi_problem *p = s->p;
    int16_t *whole = s->m->weights;
    if (p->kind == CONVI_POOLING) {
        for (int i = 0; i < 2 * ROW; i++)
            whole[i] = 1;
        return 1.0 / (s->height * s->width);
    }
    if (p->weights)
        return find_whole(p->weights, p->y.taps * p->x.taps, whole);
    const double unit = find_whole(p->column, s->height, whole);
    return unit > 0 ? unit * find_whole(p->row, s->width, whole + ROW) : 0;
}

bool convi_find_exact_method(const convi_integer_kernels *kernels, const convi_problem *p,
                             convi_integer_method *m)
{
    search s = search_of(kernels, p, m);
    const double unit = find_unit(&s);
    const double factor = unit > 0x1p-24 ? denominator_of(1 / unit, UINT8_MAX) : 0;
    s.divisor = factor > 0 ? rint(factor / unit) : 0;
    s.bias *= s.divisor;
    if (s.divisor == 0 || s.divisor > 0x1p24 || s.bias != rint(s.bias) || fabs(s.bias) > INT32_MAX)
        return false;
    for (int i = 0; factor > 1 && i < s.height * (p->weights ? s.width : 1); i++) {
        if (fabs(m->weights[i] * factor) > INT16_MAX)
            return false;
        m->weights[i] = (int16_t)(m->weights[i] * factor);
    }
    if (p->weights && !factor_out(&s))
        return try_one_pass(&s);
    const bool is_large = s.height > 1 && s.width > 1 && s.height * s.width >= MIN_TWO_PASS_TAPS;
    return try_registers(&s) || (is_large && try_two_passes(&s)) ||
           (multiply_out(&s) && try_one_pass(&s));
}

/* The range of a sum of real weights. Its magnitude is not finite if a weight is not. */
static range range_of(const float *weights, ptrdiff_t count, range samples, double bias)
{
    range sums = {bias, bias};
    for (ptrdiff_t i = 0; i < count; i++)
        sums = add_product(sums, weights[i], samples);
    return sums;
}

/* whole = weights * scale * 2^shift, rounded. */
typedef struct quantized {
    int shift;
    double total; /* Of the weights times `scale`. */
    double error; /* The sum of the roundings' magnitudes, in those units. Infinite if none fit. */
} quantized;

/* Takes the largest shift that the weights, and sums of up to `largest_sum`, leave room for. */
static quantized quantize(const float *weights, ptrdiff_t count, double scale, double largest_sum,
                          int16_t *whole)
{
    float largest = 0; /* gcc 12 for AArch64 fails to vectorise an fmax() of widened floats. */
    for (ptrdiff_t i = 0; i < count; i++)
        largest = fabsf(weights[i]) > largest ? fabsf(weights[i]) : largest;
    const double room = fmin(INT16_MAX / fabs(largest * scale), INT32_MAX / (largest_sum + 0.75));
    if (!(room >= 2 && isfinite(largest_sum)))
        return (quantized){.error = INFINITY};
    quantized q = {.shift = (int)convi_min(ilogb(room), 30)};
    const double power = ldexp(1, q.shift);
    for (ptrdiff_t i = 0; i < count; i++) {
        whole[i] = (int16_t)rint(weights[i] * scale * power);
        q.total += weights[i] * scale;
        q.error += fabs(whole[i] / power - weights[i] * scale);
    }
    return q;
}

/*
 * Returns the offset that adds `bias`, and that cancels the weights' roundings on samples equal to
 * `middle`. Their error then grows only with a sample's distance from that.
 */
static double offset_for(const quantized *q, const summary *whole, double middle, double bias)
{
    return rint(ldexp(bias + q->total * middle, q->shift) - whole->total * middle);
}

static bool set_shift(const search *s, const quantized *q, double offset, double error)
{
    convi_integer_epilogue *e = last_epilogue(s);
    set_epilogue(e, s->p, false, (range){0, 0}, offset, ldexp(1, q->shift));
    e->rounding = error > 0 ? CONVI_ROUND_DOWN : CONVI_ROUND_EVEN;
    return error + ldexp(0.5, -q->shift) <= MAX_FIXED_POINT_ERROR;
}

static bool fixed_point_in_one_pass(const search *s)
{
    const ptrdiff_t count = (ptrdiff_t)s->height * s->width;
    const double middle = s->samples.high / 2;
    const range sums = range_of(s->p->weights, count, s->samples, s->bias);
    const quantized q = quantize(s->p->weights, count, 1, magnitude(sums), s->m->weights);
    if (!isfinite(q.error))
        return false;
    const summary whole = summarize(s->m->weights, count, s->samples, 0);
    use_dense(s);
    return set_shift(s, &q, offset_for(&q, &whole, middle, s->bias), q.error * middle);
}

/* The row is scaled so that lines span 15 bits around 0, and two of them can be added. */
static bool fixed_point_in_two_passes(const search *s)
{
    enum { LINE_MAGNITUDE = 16384, LINE_SPREAD = 2 * LINE_MAGNITUDE - 256 };
    const convi_problem *p = s->p;
    const range rows = range_of(p->row, s->width, s->samples, 0);
    const range sums = range_of(p->column, s->height, rows, s->bias);
    const double scale = LINE_SPREAD / (rows.high - rows.low), middle = s->samples.high / 2;
    if (!(scale > 0 && isfinite(scale)))
        return false;
    const quantized x = quantize(p->row, s->width, scale, LINE_MAGNITUDE, s->m->weights + ROW);
    const quantized y = quantize(p->column, s->height, 1 / scale, magnitude(sums), s->m->weights);
    if (!isfinite(x.error + y.error))
        return false;
    const summary row = summarize(s->m->weights + ROW, s->width, s->samples, 0);
    const summary column = summarize(s->m->weights, s->height, s->samples, 0);
    const double origin = x.total * middle;
    const double line_error = 0.5 + ldexp(0.5, -x.shift) + x.error * middle;
    use_two_passes(s, &row, &column, offset_for(&x, &row, middle, 0.5 - origin), x.shift, true);
    return line_error < LINE_MAGNITUDE - 1 - LINE_SPREAD / 2.0 &&
           set_shift(s, &y, offset_for(&y, &column, 0, s->bias + y.total * origin),
                     line_error * convi_l1_norm(p->column, s->height) / scale +
                         y.error * LINE_MAGNITUDE);
}

bool convi_find_fixed_point_method(const convi_integer_kernels *kernels, const convi_problem *p,
                                   convi_integer_method *m)
{
    const search s = search_of(kernels, p, m);
    return p->weights ? fixed_point_in_one_pass(&s) : fixed_point_in_two_passes(&s);
}

static int pack_dense(const int16_t *weights, int height, int width, convi_tap_pair *pairs)
{
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++)
            for (int odd = 0; odd < 2; odd++)
                pairs[2 * ((y + odd) / 2 * width + x) + odd].weights[(y + odd) % 2] =
                    weights[y * width + x];
    return 2 * (height / 2 + 1) * width;
}

/* A symmetric list starts with the middle tap, which is 0 if there is none. */
static int pack_list(const int16_t *weights, int taps, int width, bool is_symmetric,
                     convi_tap_pair *pairs)
{
    int count = 0;
    for (int i = is_symmetric ? taps / 2 : taps - 1; i >= 0; i--) {
        const bool is_middle = is_symmetric && count == 0;
        if (weights[i] == 0 && !is_middle)
            continue;
        convi_tap_pair *pair = pairs + count / 2;
        pair->weights[count % 2] = (int16_t)(is_middle && taps % 2 == 0 ? 0 : weights[i]);
        pair->y[count % 2] = (uint8_t)(i / width);
        pair->x[count++ % 2] = (uint8_t)(i % width);
    }
    return (count + 1) / 2;
}

void convi_pack_integer_pass(const convi_integer_method *m, convi_integer_pass *pass,
                             convi_zone *zone)
{
    convi_integer_filter *f = &pass->filter;
    const int16_t *weights = m->weights + pass->first_weight;
    if (pass->order == CONVI_TAPS_IN_FILTER)
        return;
    convi_tap_pair *pairs =
        convi_zone_allocate_zeroed(zone, (ptrdiff_t)(f->height + 2) * f->width, sizeof *pairs);
    if (!pairs)
        return;
    f->pairs = pairs;
    f->pair_count = pass->order == CONVI_TAPS_DENSE
                        ? pack_dense(weights, f->height, f->width, pairs)
                        : pack_list(weights, f->height * f->width, f->width,
                                    pass->order == CONVI_TAPS_SYMMETRIC, pairs);
}
