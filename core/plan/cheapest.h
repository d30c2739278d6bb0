/* Picks the cheapest row of a table by its estimate: of algorithms, or of scorers. */
#ifndef CONVI_PLAN_CHEAPEST_H
#define CONVI_PLAN_CHEAPEST_H

#include "backend/estimate.h"

#include <conv/status.h>

/* A table of at most 64 rows, and a problem to offer them. Both are in `argument`. */
typedef struct convi_row_table {
    const char *(*name)(const void *argument, int row); /* NULL past the last row. */
    convi_estimate (*configure)(const void *argument, int row, void *config);
    conv_status (*prepare)(const void *argument, int row, const void *config);
    const void *argument;
} convi_row_table;

/*
 * Prepares the row of this name, which must be in the table. For NULL it prepares the cheapest row,
 * or the next cheapest if that fails with CONV_ERR_UNSUPPORTED: a row may find its workspace too
 * large, or learn from the device's compiler that it cannot run.
 */
conv_status convi_select_row(const convi_row_table *table, const char *name);

/* The lowest estimate; infinite if every row declines. */
double convi_min_seconds(const convi_row_table *table);

#endif
