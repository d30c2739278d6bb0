/* All that is particular to YuNet: the steps before the network, and the meaning of its outputs. */
#ifndef CONVI_ONNX_YUNET_H
#define CONVI_ONNX_YUNET_H

#include "onnx/model.h"

#include <conv/faces.h>

typedef struct convi_extent {
    int64_t height, width;
} convi_extent;

/*
 * A net from a picture to a table with a row for each cell of each stride. The first column is the
 * square of the score.
 */
typedef struct convi_yunet {
    conv_net *net;
    int64_t max_side;
    convi_extent fixed; /* The one size that the graph can run at; zeros if it takes any. */
} convi_yunet;

/* One picture's way through that net. `inputs` points into the struct. */
typedef struct convi_yunet_pass {
    convi_extent given, shrunk, padded;
    int64_t pads[8], sizes[4];
    conv_tensor inputs[3];
    size_t input_count;
} convi_yunet_pass;

/* The caller destroys the net, even after a failure. */
conv_status convi_yunet_build(convi_model *model, int64_t max_side, convi_yunet *yunet);

/* Plans the net for a view of 1 x 3 x H x W, in the order B, G, R. */
conv_status convi_yunet_plan(const convi_yunet *yunet, const conv_tensor *picture,
                             convi_yunet_pass *pass);

conv_face convi_yunet_decode(const convi_yunet_pass *pass, int64_t row, const float *values);

#endif
