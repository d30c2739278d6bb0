/* What --explain prints. */
#ifndef CONV_APPS_EXPLAIN_H
#define CONV_APPS_EXPLAIN_H

#include <conv/conv.h>

/* Seconds on a monotonic clock. */
double clock_seconds(void);

void explain_run(const conv_context *ctx, const char *algorithm, size_t workspace_bytes,
                 double setup_seconds, double run_seconds);

/* Reports that the image was streamed. */
void explain_strips(int64_t strip_height, const char *unit);

/* Lists the nodes of a net that has been profiled. */
void explain_nodes(const conv_net *net);

#endif
