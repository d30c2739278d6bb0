/* A model's tensors, as the net takes them. */
#ifndef CONVI_ONNX_TENSOR_H
#define CONVI_ONNX_TENSOR_H

#include "onnx/model.h"

/* Whether the type is a real number or an integer. If not, the model notes that it is lacking. */
bool convi_element_check(convi_model *model, Convi__Element element);

bool convi_element_is_narrow_integer(Convi__Element element);

/*
 * Gives a packed CONV_F32 or CONV_I64 view that lasts as long as the model. A tensor of a type that
 * is lacking becomes an empty one, so that loading goes on to list all else that is.
 */
conv_status convi_tensor_read(convi_model *model, const Convi__Tensor *stored, conv_tensor *view);

#endif
