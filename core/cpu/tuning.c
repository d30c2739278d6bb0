/* The tuning table, and the choice of its row for this CPU. */
#include "cpu/tuning.h"

#include "base/platform.h"
#include "cpu/cpu.h"

#include <math.h>

enum {
    DEFAULT_L2_BYTES = 512 << 10, /* Where the system does not say, as on many ARM boards. */
    /* A larger L2 is usually shared by a cluster of cores. */
    MIN_L2_BYTES = 256 << 10,
    MAX_L2_BYTES = 2 << 20
};

static const convi_tuning table[] = {
    /* ARM's cores detect a stream of stores by themselves. */
    [CONVI_UARCH_GENERIC] = {.min_streamed_bytes = INFINITY,
                             .max_stencil_bytes = 256e3,
                             .integer_cost = 0.7,
                             .broadcast_cost = 1},
    /* On Zen 3, streamed rows that are nearly whole pages apart take up to five times as long. */
    [CONVI_UARCH_ZEN] = {.min_streamed_bytes = 12e6,
                         .max_multirow_input_bytes = 12e6,
                         .max_stencil_bytes = 6e6,
                         .has_separate_adders = true,
                         .has_4k_aliasing = true,
                         .integer_cost = 0.4,
                         .broadcast_cost = 1},
    /* Zen 4 multiplies half an AVX-512 vector at a time, so its loads keep up. */
    [CONVI_UARCH_ZEN4] = {.min_streamed_bytes = 12e6,
                          .max_multirow_input_bytes = 12e6,
                          .max_stencil_bytes = 6e6,
                          .has_separate_adders = true,
                          .integer_cost = 0.4,
                          .broadcast_cost = 1},
    [CONVI_UARCH_ZEN5] = {.min_streamed_bytes = 12e6,
                          .max_multirow_input_bytes = 12e6,
                          .max_stencil_bytes = 6e6,
                          .has_separate_adders = true,
                          .integer_cost = 0.4,
                          .broadcast_cost = 1.4},
    /* One core of a Xeon gains more from prefetching than from streaming stores. */
    [CONVI_UARCH_SKYLAKE_SERVER] = {.min_streamed_bytes = INFINITY,
                                    .max_stencil_bytes = 256e3,
                                    .has_slow_outer_caches = true,
                                    .integer_cost = 0.7,
                                    .broadcast_cost = 1},
};
_Static_assert(CONVI_COUNT(table) == CONVI_UARCHS, "each microarchitecture needs a row");

static convi_tuning chosen;

static void choose_row(void)
{
    const ptrdiff_t l2_bytes = convi_system_l2_bytes();
    chosen = table[convi_cpu_uarch()];
    chosen.l2_bytes =
        l2_bytes > 0 ? convi_clamp(l2_bytes, MIN_L2_BYTES, MAX_L2_BYTES) : DEFAULT_L2_BYTES;
}

const convi_tuning *convi_cpu_tuning(void)
{
    static convi_once once;
    convi_system_once(&once, choose_row);
    return &chosen;
}
