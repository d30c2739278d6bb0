/**
 * Face detection with YuNet, whose weights are the caller's ONNX file. These functions are in the
 * optional library conv::onnx.
 *
 * A detector serves one call at a time, and allocates only when an image's layout changes or it
 * finds more than it has before. An image is one u8 image of any size, strides and memory, with 1
 * channel, 3, or 4 of which the last is ignored.
 */
#ifndef CONV_FACES_H
#define CONV_FACES_H

#include <conv/onnx.h>

typedef struct conv_detector conv_detector;

/** A grey image may be given as either. */
typedef enum conv_channel_order { CONV_RGB = 0, CONV_BGR = 1 } conv_channel_order;

typedef struct conv_detector_options {
    size_t struct_size;
    const conv_onnx_options *onnx; /**< For loading the model. */
    double threshold;              /**< The lowest score of a face, from 0 to 1. */
    /** A face is dropped if its box and a better one's exceed this intersection over union. */
    double max_overlap;
    /** An image with a longer side is shrunk to this first. 0 keeps every image's size. */
    int64_t max_side;
    /** How many candidates may reach `threshold` in one image. */
    int64_t max_candidates;
} conv_detector_options;

/** Right and left are the person's own. */
typedef enum conv_landmark {
    CONV_RIGHT_EYE = 0,
    CONV_LEFT_EYE = 1,
    CONV_NOSE_TIP = 2,
    CONV_RIGHT_MOUTH_CORNER = 3,
    CONV_LEFT_MOUTH_CORNER = 4
} conv_landmark;

/** In pixels of the image as it was given, from its top-left corner. A box may leave it. */
typedef struct conv_face {
    double y, x, height, width;
    double landmark_y[5], landmark_x[5]; /**< By conv_landmark. */
    double score;
} conv_face;

/* clang-format off */
#define CONV_DETECTOR_OPTIONS_INIT {sizeof(conv_detector_options), NULL, 0.6, 0.3, 0, 65536}
/* clang-format on */

/**
 * Loads a YuNet model, of any declared size. It fails as conv_onnx_load() does, and with
 * CONV_ERR_ARGUMENT for a model of another kind or an option out of range.
 *
 * @param ctx       Must outlive the detector.
 * @param detector  Receives the detector, or NULL on failure. Free it with conv_detector_destroy().
 */
CONV_API conv_status conv_detector_load(conv_context *ctx, const char *path,
                                        const conv_detector_options *options,
                                        conv_detector **detector);

/** As conv_detector_load(), from a file's bytes, which may be freed on return. */
CONV_API conv_status conv_detector_load_memory(conv_context *ctx, const void *data, size_t size,
                                               const conv_detector_options *options,
                                               conv_detector **detector);

CONV_API void conv_detector_destroy(conv_detector *detector);

/**
 * Finds the faces in an image. On a GPU its bytes are uploaded, and only the candidates are
 * downloaded. The call returns complete; conv_detector_faces() gives the faces, best first.
 *
 * @param count  Receives their number, unless it is NULL.
 *
 * @retval CONV_OK
 * @retval CONV_ERR_ARGUMENT  The view is not such an image.
 * @retval CONV_ERR_LIMIT     More candidates reach the threshold than `max_candidates`.
 * @retval CONV_ERR_MEMORY
 * @retval CONV_ERR_DEVICE
 */
CONV_API conv_status conv_detector_find(conv_detector *detector, const conv_tensor *image,
                                        conv_channel_order order, const conv_run_options *options,
                                        size_t *count);

/**
 * Copies up to @p capacity faces of the last search, and returns how many.
 *
 * @param face_size  sizeof(conv_face), which may grow.
 */
CONV_API size_t conv_detector_faces(const conv_detector *detector, conv_face *faces,
                                    size_t face_size, size_t capacity);

/** As conv_net_plan(): prepares for images like this one, whose `data` may be NULL. */
CONV_API conv_status conv_detector_plan(conv_detector *detector, const conv_tensor *image,
                                        conv_channel_order order);

/** As conv_net_profile(). */
CONV_API conv_status conv_detector_profile(conv_detector *detector, const conv_tensor *image,
                                           conv_channel_order order);

/** The detector's own net, for conv_net_job(), conv_net_node_info() and the like. */
CONV_API const conv_net *conv_detector_net(const conv_detector *detector);

#endif
