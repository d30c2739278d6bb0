/* Uses of buffers and streams that are checked both on the real back ends and on the mock GPU. */
#ifndef CONV_TESTS_SCENARIOS_H
#define CONV_TESTS_SCENARIOS_H

#include "run_config.h"

#include <conv/buffer.h>

/* A "same" filter on interleaved or planar f32 images. */
problem filter_problem(rng *random, int64_t batch, int64_t height, int64_t width,
                       conv_border border, unsigned layout);

/* Device buffers for a problem's input and output, with padded rows, and a plan for those. */
typedef struct resident {
    conv_buffer *in_buffer, *out_buffer;
    conv_tensor in, out;
    conv_plan *plan;
} resident;

resident resident_create(conv_context *ctx, const problem *p);
void resident_destroy(resident *r);

/* Checks the problem's output against the reference, then poisons it. */
void check_output(const problem *p, const conv_plan *plan);

/* As run_config_check(), with the pages of the problem's host tensors locked. */
void check_locked(const run_config *r, const problem *p, const expected *e);

void check_random_copies(conv_context *ctx, int count);
void check_two_streams(conv_context *ctx);
void check_run_follows_its_stream(conv_context *ctx);
void check_two_threads(conv_context *ctx, int64_t height, int64_t width);

#endif
