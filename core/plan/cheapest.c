#include "plan/cheapest.h"

#include "base/error.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

typedef struct choice {
    int row; /* -1 if every row declines. `estimate` then has the last one's reason. */
    convi_estimate estimate;
    int slot; /* Which of `configs` is the row's. The next row is configured in the other. */
    convi_config configs[2];
} choice;

/* Considers the rows whose bit in `excluded` is clear, and that have the name if one is given. */
static void find_cheapest(const convi_row_table *table, const char *name, uint64_t excluded,
                          choice *best)
{
    best->row = -1;
    best->estimate = convi_decline("");
    best->slot = 0;
    const char *row_name;
    for (int row = 0; (row_name = table->name(table->argument, row)); row++) {
        if ((excluded >> row & 1) || (name && strcmp(row_name, name) != 0))
            continue;
        const convi_estimate estimate =
            table->configure(table->argument, row, &best->configs[!best->slot]);
        if (best->row >= 0 && (estimate.why_not || !(estimate.seconds < best->estimate.seconds)))
            continue;
        best->row = estimate.why_not ? -1 : row;
        best->estimate = estimate;
        best->slot = !best->slot;
    }
}

conv_status convi_select_row(const convi_row_table *table, const char *name)
{
    choice best;
    find_cheapest(table, name, 0, &best);
    if (best.row < 0)
        return convi_fail(CONV_ERR_UNSUPPORTED, "the %s algorithm does not apply: %s",
                          name ? name : "last", best.estimate.why_not);
    for (uint64_t tried = 0; best.row >= 0; find_cheapest(table, name, tried, &best)) {
        const conv_status status =
            table->prepare(table->argument, best.row, &best.configs[best.slot]);
        if (status != CONV_ERR_UNSUPPORTED)
            return status;
        tried |= UINT64_C(1) << best.row;
    }
    return CONV_ERR_UNSUPPORTED; /* With the message of the last row that was prepared. */
}

double convi_min_seconds(const convi_row_table *table)
{
    choice best;
    find_cheapest(table, NULL, 0, &best);
    return best.row < 0 ? INFINITY : best.estimate.seconds;
}
