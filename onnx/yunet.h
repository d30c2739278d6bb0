/* All that is particular to YuNet: the steps before the network, and the meaning of its outputs. */
#ifndef CONVI_ONNX_YUNET_H
#define CONVI_ONNX_YUNET_H

#include "model.h"

#include <conv/faces.h>

typedef struct convi_extent {
    int64_t height, width;
} convi_extent;

/*
 * YuNet sees faces of up to about 500 pixels, so a large image is searched as a pyramid. Level 0 is
 * the image, and each further level has a quarter of the side of the one before.
 */
enum { CONVI_FACE_LEVELS = 5, CONVI_FACE_LEVEL_RATIO = 4 };

/*
 * A net from an image to a table with a row for each cell of each stride. The first column is the
 * square of the score.
 *
 * With a pyramid, the net holds YuNet twice. The second copy runs on a mosaic of the levels from 1
 * on, one below the other, and its rows follow those of the first. So a GPU gets the image once.
 */
typedef struct convi_yunet {
    conv_net *net;
    int64_t max_side;
    convi_extent fixed; /* The one size that the graph can run at; zeros if it takes any. */
} convi_yunet;

/* One image's way through that net. `inputs` points into the struct. */
typedef struct convi_yunet_pass {
    convi_extent given, shrunk, padded, mosaic;
    int level_count;
    int64_t level_top[CONVI_FACE_LEVELS]; /* In the mosaic. */
    int64_t pads[CONVI_FACE_LEVELS][8], sizes[4], mosaic_rows;
    conv_tensor inputs[CONVI_FACE_LEVELS + 3];
    size_t input_count;
} convi_yunet_pass;

/* The caller destroys the net, even after a failure. */
conv_status convi_yunet_build(convi_model *model, int64_t max_side, convi_yunet *yunet);

/* Plans the net for a view of 1 x 3 x H x W, in the order B, G, R. */
conv_status convi_yunet_plan(const convi_yunet *yunet, const conv_tensor *picture,
                             convi_yunet_pass *pass);

/*
 * Reads a row of the table as a face in the given image. False if the row belongs to another level,
 * or if another level is the one to find faces of that size.
 */
bool convi_yunet_decode(const convi_yunet_pass *pass, int level, int64_t row, const float *values,
                        conv_face *face);

#endif
