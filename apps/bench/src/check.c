/* Checks a sample of a case's outputs against the float64 reference. */
#include "check.h"

#include "files/failure.h"
#include "lcg.h"
#include "operation.h"
#include "reference.h"

#include <inttypes.h>

enum { SAMPLES = 450 };

/* Relative L2 errors. The peers' tolerance allows for their FFT and Winograd, but not for TF32. */
static const double float_tolerance = 2e-5, peer_float_tolerance = 1e-4, tf32_tolerance = 2e-3;

/*
 * Errors of integers from the unrounded value: conv's documented bound, and more for peers, which
 * use fixed-point weights, and round between passes.
 */
static const double level_tolerance = 0.55, peer_level_tolerance = 2;

/* Picks an index: the first for `where` 0, the last for 1, and a random one for 2. */
static int64_t pick(int where, int64_t size, uint64_t *seed)
{
    return where == 0 ? 0 : where == 1 ? size - 1 : (int64_t)lcg_bits(seed) % size;
}

bool check_output(const problem *p, conv_border border, bool is_peer)
{
    const conv_tensor *output = &p->host_output;
    const double levels = is_peer ? peer_level_tolerance : level_tolerance;
    double error_squares = 0, exact_squares = 0;
    uint64_t seed = 3;

    for (int i = 0; i < SAMPLES; i++) {
        const bool on_grid = i < SAMPLES / 2; /* Corners, edges and the middle, in turn. */
        const int wheres[4] = {2, 2, on_grid ? i % 3 : 2, on_grid ? i / 3 % 3 : 2};
        int64_t at[4];
        for (int axis = 0; axis < 4; axis++)
            at[axis] = pick(wheres[axis], output->size[axis], &seed);

        const double exact = p->work->op->expect(p, border, at);
        const double found = reference_load(output, at[0], at[1], at[2], at[3]);
        const double error = fabs(found - exact);
        if (output->type == CONV_F32 ? !isfinite(found) : error > levels + float_tolerance * exact)
            return FAIL("output [%" PRId64 "][%" PRId64 "][%" PRId64 "][%" PRId64
                        "] is %g, and the reference gives %g",
                        at[0], at[1], at[2], at[3], found, exact);
        error_squares += error * error;
        exact_squares += exact * exact;
    }

    const double tolerance = is_peer             ? peer_float_tolerance
                             : p->settings->tf32 ? tf32_tolerance
                                                 : float_tolerance;
    if (output->type == CONV_F32 && sqrt(error_squares) > tolerance * sqrt(exact_squares))
        return FAIL("the relative error against the reference is %.2g, above %g",
                    sqrt(error_squares / exact_squares), tolerance);
    return true;
}
