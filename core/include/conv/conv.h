/**
 * conv: 2-D convolution on CPUs and GPUs. This header includes all the others.
 *
 * Rules that hold for every call:
 * - A call that can fail returns a conv_status, and conv_last_error() then names the cause.
 * - Heights come before widths, and inputs before outputs.
 * - A pointer to an options struct may be NULL, which means the defaults.
 * - A struct that begins with `struct_size` starts from its CONV_*_INIT macro and grows only at
 *   its end. Fields past a smaller size take their defaults. A larger size is accepted if all
 *   that this version does not know is zero.
 * - The *_destroy() functions accept NULL.
 */
#ifndef CONV_CONV_H
#define CONV_CONV_H

#include <conv/backend.h>
#include <conv/buffer.h>
#include <conv/context.h>
#include <conv/convolution.h>
#include <conv/faces.h>
#include <conv/filter.h>
#include <conv/match.h>
#include <conv/net.h>
#include <conv/onnx.h>
#include <conv/plan.h>
#include <conv/pool.h>
#include <conv/status.h>
#include <conv/stream.h>
#include <conv/tensor.h>
#include <conv/version.h>

#endif
