/* How a filter or a pooling changes an image, as far as its metadata is concerned. */
#ifndef CONV_APPS_CHANGE_H
#define CONV_APPS_CHANGE_H

#include "files/carry.h"

#include <conv/conv.h>

image_change change_by_filter(const conv_desc *desc);

/* `size` is the input's N, C, H, W. */
image_change change_by_pooling(const conv_pool_desc *desc, const int64_t size[4]);

#endif
