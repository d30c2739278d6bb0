/* Classifiers for 224x224 images, with seeded weights into which the batch norms are folded. */
#ifndef BENCH_NET_MODELS_H
#define BENCH_NET_MODELS_H

#include "onnx_writer.h"

writer *write_resnet50(bool any_batch);
writer *write_mobilenetv2(bool any_batch);

#endif
