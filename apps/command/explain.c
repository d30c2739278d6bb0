/* Prints the reports of --explain on standard error. */
#include "explain.h"

#include "command.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

double clock_seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void explain_run(const conv_context *ctx, const char *algorithm, size_t workspace_bytes,
                 double setup_seconds, double run_seconds)
{
    progress_hide();
    fprintf(stderr,
            "back end:  %s\nalgorithm: %s\nworkspace: %zu bytes\nthreads:   %d\n"
            "time:      %.3f ms, after %.3f ms to set up\n",
            conv_context_backend(ctx), algorithm, workspace_bytes, conv_context_threads(ctx),
            1e3 * run_seconds, 1e3 * setup_seconds);
}

void explain_strips(int64_t strip_height, const char *unit)
{
    progress_hide();
    fprintf(stderr, "strips:    %" PRId64 " %s each\n", strip_height, unit);
}

void explain_nodes(const conv_net *net)
{
    conv_node_info node = CONV_NODE_INFO_INIT;

    progress_hide();
    fprintf(stderr, "%9s  %-18s  %-18s  %s\n", "ms", "operator", "algorithm", "node");
    for (size_t i = 0; i < conv_net_node_count(net); i++)
        if (conv_net_node_info(net, i, &node) == CONV_OK && strcmp(node.algorithm, "unused") != 0)
            fprintf(stderr, "%9.3f  %-18s  %-18s  %s\n", 1e3 * node.seconds, node.op,
                    node.algorithm, node.name);
}
