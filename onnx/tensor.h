/* Converts a model's tensors to those that a net takes. */
#ifndef CONVI_ONNX_TENSOR_H
#define CONVI_ONNX_TENSOR_H

#include "model.h"

/* Whether the element type is supported. If not, it joins the model's unsupported features. */
bool convi_element_check(convi_model *model, Convi__Element element);

/* Declares a value's element type. 16-bit floats and unsupported types are declared as float. */
conv_status convi_element_declare(conv_net *net, const char *name, Convi__Element element);

/*
 * Stores a packed view of f32, f64 or i64 that lasts as long as the model. A tensor of an
 * unsupported type becomes an empty one, so that loading goes on and lists all that is unsupported.
 */
conv_status convi_tensor_read(convi_model *model, const Convi__Tensor *stored, conv_tensor *view);

#endif
