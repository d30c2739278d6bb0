/* Non-maximum suppression of detected faces. */
#ifndef CONVI_ONNX_SUPPRESS_H
#define CONVI_ONNX_SUPPRESS_H

#include <conv/faces.h>

/*
 * Moves the faces that are kept to the front, best first, and counts them. All boxes are finite.
 * `workspace` has CONVI_NMS_BYTES_PER_ITEM for each face.
 */
size_t convi_faces_suppress(conv_face *faces, size_t count, double max_overlap, void *workspace);

#endif
