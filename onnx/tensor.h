/* A model's tensors, as the net takes them. */
#ifndef CONVI_ONNX_TENSOR_H
#define CONVI_ONNX_TENSOR_H

#include "model.h"

/* Whether the type is a real number or an integer. If not, the model notes that it is lacking. */
bool convi_element_check(convi_model *model, Convi__Element element);

/* Tells the net a value's type. Floats of 16 bits, and types that are lacking, count as float. */
conv_status convi_element_declare(conv_net *net, const char *name, Convi__Element element);

/*
 * Gives a packed view of f32, f64 or i64 that lasts as long as the model. A tensor of a type that
 * is lacking becomes an empty one, so that loading goes on to list all else that is.
 */
conv_status convi_tensor_read(convi_model *model, const Convi__Tensor *stored, conv_tensor *view);

#endif
