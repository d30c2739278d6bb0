/* Small models, and ways to run one. */
#ifndef CONV_TESTS_ONNX_FIXTURES_H
#define CONV_TESTS_ONNX_FIXTURES_H

#include "harness.h"
#include "onnx_writer.h"

/* y = Relu(Conv(x, w)), for x of 1 x 1 x any x 3 and a w of [1 -10]. */
writer *small_filter(void);

/*
 * A model with YuNet's inputs and outputs, whose faces are blue cells. A cell's box is the cell,
 * and landmark k lies k / 8 of the way across it and k / 4 of the way down. Its score is the root
 * of its blueness, times 0.8, 1 and 0.5 at the strides 8, 16 and 32. The declared size is 96 x 64,
 * and with `has_fixed_size` the nodes allow no other.
 */
writer *small_yunet(bool has_fixed_size);

/* Loads from memory, and destroys the writer. */
conv_status load_written(conv_context *ctx, writer *w, conv_net **net);

enum { MAX_OUTPUTS = 12 };

typedef struct net_results {
    size_t count;
    conv_tensor views[MAX_OUTPUTS];
} net_results;

/* Runs a net into new memory. Free that even after a failure. */
conv_status run_net(conv_net *net, const conv_tensor *inputs, size_t count, net_results *results);
void results_free(net_results *results);

int64_t element_count(const conv_tensor *view);

/* Checks packed views for their type and sizes, and that |a - e| <= absolute + relative |e|. */
bool check_close(const conv_tensor *actual, const conv_tensor *expected, double absolute,
                 double relative);

#endif
