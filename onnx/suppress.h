/* Drops the faces that overlap a better one. */
#ifndef CONVI_ONNX_SUPPRESS_H
#define CONVI_ONNX_SUPPRESS_H

#include <conv/faces.h>

/*
 * Moves those that are kept to the front, best first, and counts them. Their boxes are finite.
 * `links` is room for twice as many numbers as there are faces.
 */
size_t convi_faces_suppress(conv_face *faces, size_t count, double max_overlap, ptrdiff_t *links);

#endif
