/* Fits polynomials to the squares of a filter's Toeplitz matrix, and filters with them. */
#include "cpu/filter/low_rank.h"

#include "base/arith.h"

enum { BLOCK_MULTIPLE = 16, MAX_BLOCK = 128, MIN_RANK = 2, MAX_RANK = 12 };
enum { MAX_POINTS = 2 * MAX_BLOCK - 1 };

/* A least-squares fit to a square's taps, as a function of (input - output) / block. */
typedef struct fit {
    const float *taps;
    ptrdiff_t points, rank;
    double residual[MAX_POINTS];
    double polynomial[MAX_RANK];
    /* The latest two of Gram's orthogonal polynomials, by the parity of their degree. */
    double values[2][MAX_POINTS], monomials[2][MAX_RANK + 1], norms[2];
    double limit, floor; /* The error allowed at any tap, and in any case. */
    bool has_positive, has_negative, has_zero;
} fit;

static void start_fit(const convi_low_rank *a, const float *weights, ptrdiff_t square, fit *f)
{
    f->taps = weights + (square - 1) * a->block + 1;
    f->points = 2 * a->block - 1;
    f->rank = 0;
    f->has_positive = f->has_negative = f->has_zero = false;
    for (ptrdiff_t i = 0; i < f->points; i++) {
        f->residual[i] = f->taps[i];
        f->values[0][i] = 1;
        f->values[1][i] = 0;
        f->has_positive |= f->taps[i] > 0;
        f->has_negative |= f->taps[i] < 0;
        f->has_zero |= f->taps[i] == 0;
    }
    memset(f->polynomial, 0, sizeof f->polynomial);
    memset(f->monomials, 0, sizeof f->monomials);
    f->monomials[0][0] = f->norms[1] = 1;
    /* Half of the bound is spread evenly over the taps, and half by their magnitudes. */
    const double mean = a->gain / (double)a->taps;
    f->limit = a->bounds.total * (mean + convi_l1_norm(f->taps, f->points) / (double)f->points) / 2;
    f->floor = a->bounds.is_relative ? 1e-13 * mean : f->limit;
}

/* Raises the degree by one, and returns whether the polynomial is then within the bounds. */
static bool extend_fit(fit *f)
{
    static const double RELATIVE_ERROR = 3e-4; /* Two axes must stay within 1e-3. */
    const ptrdiff_t now = f->rank % 2, middle = f->points / 2;
    const double *q = f->values[now], step = 1 / (double)(middle + 1);
    double *other = f->values[!now], norm = 0, product = 0;
    for (ptrdiff_t i = 0; i < f->points; i++) {
        norm += q[i] * q[i];
        product += q[i] * f->residual[i];
    }
    const double factor = product / norm, ratio = norm / f->norms[!now];
    bool misses = false;
    for (ptrdiff_t i = 0; i < f->points; i++) {
        const double error = fabs(f->residual[i] -= factor * q[i]);
        misses |= (error > f->limit) | (error > f->floor + RELATIVE_ERROR * fabsf(f->taps[i]));
        other[i] = (double)(i - middle) * step * q[i] - ratio * other[i];
    }
    f->norms[now] = norm;
    f->rank++;
    for (ptrdiff_t n = 0; n < f->rank; n++)
        f->polynomial[n] += factor * f->monomials[now][n];
    for (ptrdiff_t n = 0; n <= f->rank; n++)
        f->monomials[!now][n] =
            (n > 0 ? f->monomials[now][n - 1] : 0) - ratio * f->monomials[!now][n];
    return !misses;
}

static bool has_mixed_signs(const fit *f)
{
    return f->has_positive + f->has_negative + f->has_zero > 1;
}

/* Returns the least rank of a square, or MAX_RANK + 1. */
static ptrdiff_t least_rank(const convi_low_rank *a, const float *weights, ptrdiff_t square)
{
    fit f;
    start_fit(a, weights, square, &f);
    if (a->bounds.has_infinities && has_mixed_signs(&f))
        return MAX_RANK + 1;
    while (f.rank < MAX_RANK)
        if (extend_fit(&f))
            return f.rank;
    return MAX_RANK + 1;
}

/* For one output, if so many squares are low in rank. */
static double multiply_adds(ptrdiff_t taps, ptrdiff_t block, double rank, ptrdiff_t low)
{
    const double direct = (double)(taps - low * block + 2 * CONVI_PRODUCT_ROWS);
    /* A translation reads its moments from beyond the L2 cache, at the cost of a few more terms. */
    return low > 0 ? direct + 2 * rank + (double)low * rank * (rank + 6) / (double)block : direct;
}

/* It assumes the ranks that a Gaussian of 8 sigma needs. */
static ptrdiff_t choose_block(ptrdiff_t taps)
{
    ptrdiff_t best = BLOCK_MULTIPLE;
    double least = INFINITY;
    for (ptrdiff_t block = BLOCK_MULTIPLE; block <= MAX_BLOCK; block += BLOCK_MULTIPLE) {
        const double rank = 4 + 30 * sqrt((double)block) / pow((double)taps, 0.62);
        const double cost = multiply_adds(taps, block, rank, (taps - 1) / block - 1);
        if (rank <= MAX_RANK - 2 && cost < least) {
            least = cost;
            best = block;
        }
    }
    return best;
}

static convi_low_rank choose_rank(convi_low_rank a, const float *weights, ptrdiff_t block)
{
    const ptrdiff_t taps = a.taps;
    a.block = block;
    a.squares = convi_div_up(taps - 1, block) + 1;
    /* The squares that each rank serves: their number, and their range. */
    ptrdiff_t count[MAX_RANK + 1] = {0}, first[MAX_RANK + 1] = {0}, end[MAX_RANK + 1] = {0};
    for (ptrdiff_t square = 1; (square + 1) * a.block <= taps; square++)
        for (ptrdiff_t rank = least_rank(&a, weights, square); rank <= MAX_RANK; rank++) {
            first[rank] = count[rank]++ ? first[rank] : square;
            end[rank] = square + 1;
        }
    a.multiply_adds = multiply_adds(taps, a.block, 0, 0);
    for (ptrdiff_t rank = MIN_RANK; rank <= MAX_RANK; rank++) {
        const double cost = multiply_adds(taps, a.block, (double)rank, count[rank]);
        if (cost < a.multiply_adds) {
            a.multiply_adds = cost;
            a.rank = rank;
        }
    }
    a.first = first[a.rank];
    a.end = end[a.rank];
    a.fetches = (double)(taps - 1) / (double)a.block + 1 - (double)count[a.rank] + (a.rank > 0);
    return a;
}

convi_low_rank convi_low_rank_configure(const float *weights, ptrdiff_t taps,
                                        convi_fit_bounds bounds)
{
    convi_low_rank a = {taps, .bounds = bounds, .gain = convi_l1_norm(weights, taps)};
    a.scale = a.gain > 0 ? ldexp(1, -ilogb(a.gain) - 2) : 1;
    for (ptrdiff_t i = 0; i < taps; i++)
        a.sum += weights[i];
    /* Smaller blocks serve where more squares than those at the ends would be summed directly. */
    const ptrdiff_t block = choose_block(taps);
    const convi_low_rank usual = choose_rank(a, weights, block);
    if (block == BLOCK_MULTIPLE || (usual.rank > 0 && usual.fetches < 4))
        return usual;
    const convi_low_rank finer = choose_rank(a, weights, convi_round_up(block / 2, BLOCK_MULTIPLE));
    return finer.multiply_adds < usual.multiply_adds ? finer : usual;
}

/*
 * Writes the coefficients of polynomial(s - t) for the Bernstein polynomials of t, in rows, and of
 * s. Returns whether they have the taps' sign, where those have one.
 */
static bool write_translation(const fit *f, double scale, float *to, ptrdiff_t row_stride)
{
    const ptrdiff_t rank = f->rank;
    double basis[MAX_RANK][MAX_RANK]; /* s^n is the sum of basis[m][n] * B_m(s). */
    for (ptrdiff_t m = 0; m < rank; m++)
        for (ptrdiff_t n = 0; n < rank; n++)
            basis[m][n] = n == 0 ? 1 : basis[m][n - 1] * (double)(m - n + 1) / (double)(rank - n);
    bool keeps_sign = true;
    for (ptrdiff_t row = 0; row < rank; row++) {
        double powers[MAX_RANK] = {0}; /* Of s. */
        for (ptrdiff_t n = 0; n < rank; n++) {
            double binomial = 1;
            for (ptrdiff_t e = 0; n + e < rank; e++) {
                powers[n] += f->polynomial[n + e] * binomial * basis[row][e];
                binomial *= -(double)(n + e + 1) / (double)(e + 1);
            }
        }
        for (ptrdiff_t m = 0; m < rank; m++) {
            double sum = 0;
            for (ptrdiff_t n = 0; n < rank; n++)
                sum += powers[n] * basis[m][n];
            const float weight = to[row * row_stride + m] = (float)(sum * scale);
            keeps_sign &= (weight > 0) == f->has_positive && (weight < 0) == f->has_negative;
        }
    }
    return keeps_sign || has_mixed_signs(f);
}

/* Moments are divided by MAX_BLOCK, so that they cannot overflow. */
static void write_bases(const convi_low_rank *a, float *moments, float *evaluation)
{
    for (ptrdiff_t i = 0; i < a->block; i++) {
        const double t = ((double)i + 0.5) / (double)a->block;
        double value = pow(1 - t, (double)a->rank - 1);
        for (ptrdiff_t m = 0; m < a->rank; m++) {
            evaluation[i * a->rank + m] = (float)value;
            moments[m * a->block + i] = (float)(value / MAX_BLOCK);
            value *= t / (1 - t) * (double)(a->rank - 1 - m) / (double)(m + 1);
        }
    }
}

void convi_low_rank_prepare(convi_low_rank *a, const float *weights, convi_zone *zone)
{
    const ptrdiff_t basis = a->rank * a->block, row = (a->end - a->first) * a->rank;
    /* The last square points up to a block past the taps. */
    const ptrdiff_t floats = a->taps + 2 * basis + a->rank * row + a->block;
    float *scaled = convi_zone_allocate(zone, floats, sizeof *scaled);
    bool *is_low = convi_zone_allocate_zeroed(zone, a->squares, sizeof *is_low);
    if (!scaled || !is_low)
        return;
    float *moments = scaled + a->taps, *evaluation = moments + basis;
    float *translations = evaluation + basis;
    for (ptrdiff_t i = 0; i < a->taps; i++)
        scaled[i] = (float)(weights[i] * a->scale);
    write_bases(a, moments, evaluation);
    for (ptrdiff_t square = a->first; square < a->end; square++) {
        fit f;
        start_fit(a, weights, square, &f);
        while (f.rank < a->rank)
            is_low[square] = extend_fit(&f);
        is_low[square] &= !(a->bounds.has_infinities && has_mixed_signs(&f)) &&
                          write_translation(&f, a->scale * MAX_BLOCK,
                                            translations + (square - a->first) * a->rank, row);
    }
    a->weights = scaled;
    a->moments = moments;
    a->evaluation = evaluation;
    a->translations = translations;
    a->is_low = is_low;
}

static convi_band_product dense_product(const convi_low_rank_panel *p, const float *weights,
                                        ptrdiff_t rows, ptrdiff_t terms, const float *in,
                                        float *out)
{
    return (convi_band_product){weights,  in,    out,       rows,  terms,
                                p->width, terms, p->stride, -rows, terms};
}

/* Sums the low-rank squares into `out`. The moments are in a ring, by their input block. */
static void sum_low_rank(const convi_low_rank *a, const convi_low_rank_panel *p, ptrdiff_t block,
                         bool continues, float *out)
{
    const ptrdiff_t slots = a->end - a->first, slot_floats = a->rank * p->stride;
    for (ptrdiff_t source = block + (continues ? a->end - 1 : a->first); source < block + a->end;
         source++) {
        const convi_band_product moments = dense_product(
            p, a->moments, a->rank, a->block, p->fetch(p->source, source * a->block, a->block),
            p->moments + source % slots * slot_floats);
        p->kernel(&moments);
    }
    for (ptrdiff_t square = a->first, count; square < a->end; square += convi_max(count, 1)) {
        const ptrdiff_t slot = (block + square) % slots;
        for (count = 0; a->is_low[square + count] && slot + count < slots;)
            count++;
        convi_band_product translation =
            dense_product(p, a->translations + (square - a->first) * a->rank, a->rank,
                          count * a->rank, p->moments + slot * slot_floats, p->coefficients);
        translation.weight_stride = slots * a->rank;
        translation.accumulates = square > a->first;
        p->kernel(&translation);
    }
    const convi_band_product outputs =
        dense_product(p, a->evaluation, a->block, a->rank, p->coefficients, out);
    p->kernel(&outputs);
}

void convi_low_rank_run(const convi_low_rank *a, const convi_low_rank_panel *p, ptrdiff_t block,
                        bool continues, float *out)
{
    if (a->rank > 0)
        sum_low_rank(a, p, block, continues, out);
    for (ptrdiff_t square = 0; square < a->squares; square++) {
        if (a->is_low[square])
            continue;
        const ptrdiff_t tap = square * a->block;
        const ptrdiff_t terms = convi_min(a->block, a->taps + a->block - 1 - tap);
        p->kernel(&(convi_band_product){.weights = a->weights + tap,
                                        .in = p->fetch(p->source, block * a->block + tap, terms),
                                        .out = out,
                                        .rows = a->block,
                                        .terms = terms,
                                        .width = p->width,
                                        .weight_stride = -1,
                                        .stride = p->stride,
                                        .first = -tap,
                                        .end = a->taps - tap,
                                        .accumulates = a->rank > 0 || square > 0});
    }
}
