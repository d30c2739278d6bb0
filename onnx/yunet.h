/* What is specific to YuNet: its preprocessing, and the decoding of its outputs. */
#ifndef CONVI_ONNX_YUNET_H
#define CONVI_ONNX_YUNET_H

#include "model.h"

#include <conv/faces.h>

typedef struct convi_image_size {
    int64_t height, width;
} convi_image_size;

/*
 * YuNet sees faces of up to about 500 pixels, so a large image is searched as a pyramid. Level 0 is
 * the image, and each further level has a quarter of the side of the one before.
 */
enum { CONVI_FACE_LEVELS = 5, CONVI_FACE_LEVEL_RATIO = 4 };

/*
 * A net from an image to a table with one row for each cell of each stride. The first column is the
 * square of the score.
 *
 * With a pyramid, the net holds YuNet twice. The second copy runs on a mosaic of the levels from 1
 * up, stacked vertically, and its rows follow those of the first. So a GPU gets the image once.
 */
typedef struct convi_yunet {
    conv_net *net;
    int64_t max_side;
    convi_image_size fixed; /* The one size that the graph can run at; zeros if it takes any. */
} convi_yunet;

/* The geometry and the net's inputs for one image. `inputs` points into the struct. */
typedef struct convi_yunet_frame {
    convi_image_size given, shrunk, padded, mosaic;
    int level_count;
    int64_t level_top[CONVI_FACE_LEVELS]; /* In the mosaic. */
    int64_t pads[CONVI_FACE_LEVELS][8], sizes[4], mosaic_rows;
    conv_tensor inputs[CONVI_FACE_LEVELS + 3];
    size_t input_count;
} convi_yunet_frame;

/* The caller destroys the net, even after a failure. */
conv_status convi_yunet_build(convi_model *model, int64_t max_side, convi_yunet *yunet);

/* Plans the net for a view of 1 x 3 x H x W, in the order B, G, R. */
conv_status convi_yunet_plan(const convi_yunet *yunet, const conv_tensor *image,
                             convi_yunet_frame *frame);

/*
 * Decodes a row of the table as a face in the caller's image. Returns false if the row belongs to
 * another level, or if the face's size is another level's to detect.
 */
bool convi_yunet_decode(const convi_yunet_frame *frame, int level, int64_t row, const float *values,
                        conv_face *face);

#endif
