/**
 * conv: 2-D convolution, pooling, template matching and networks on CPUs and GPUs. This header
 * includes all the others.
 *
 * Rules that hold for every call:
 * - A call that can fail returns a conv_status, and conv_last_error() then names the cause.
 * - Arguments come in this order: the object, what to do, inputs, outputs, options, and what the
 *   call gives back. Heights come before widths. A flag is an int, and any value but 0 sets it.
 * - A pointer to an options struct may be NULL, which means the defaults.
 * - What a call is given may be freed on return, except for the objects that it builds on, and
 *   memory that is locked or that queued work uses. A text that it returns is never the caller's
 *   to free, and lasts as long as its object unless the call says otherwise.
 * - Calls on different objects may run at once. Each header says if one object can be shared.
 * - The *_destroy() functions accept NULL. No other call may be using the object.
 *
 * How later versions grow:
 * - A struct that begins with `struct_size` starts from its CONV_*_INIT macro and grows only at
 *   its end. Fields past a smaller size take their defaults. A larger size is accepted if all
 *   that this version does not know is zero.
 * - conv_hit and conv_face grow too, and are fetched with their size. No other struct changes.
 * - Enumerations gain values, such as types and statuses, and keep the size of an int.
 * - Defaults never change, and inline functions only fill in a view, so a binding may copy both.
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
#include <conv/rank.h>
#include <conv/resize.h>
#include <conv/status.h>
#include <conv/stream.h>
#include <conv/tensor.h>
#include <conv/version.h>

#endif
