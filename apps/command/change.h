/* How a filter or a pooling changes an image, as far as its metadata is concerned. */
#ifndef CONV_APPS_CHANGE_H
#define CONV_APPS_CHANGE_H

#include "files/carry.h"

#include <conv/conv.h>

image_change change_by_filter(const conv_desc *desc);

/* `source` is the whole image or, for a pooling of volumes, one with rank 5. */
image_change change_by_pooling(const conv_pool_desc *desc, const conv_tensor *source);

/* A kernel's width for a `from_last` of 0, its height for 1, and its depth for 2. */
int64_t filter_taps(const conv_desc *desc, int from_last);

#endif
