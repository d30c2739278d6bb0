/* Runs a decoder in a child process, for a library that a damaged file can crash. */
#ifndef CONV_APPS_ISOLATE_H
#define CONV_APPS_ISOLATE_H

#include "files/codecs.h"

/* The decoder must start no threads, and make its samples with image_allocate(). */
bool decode_in_child(file_decoder *decode, const input *file, const read_options *options,
                     image *out);

#endif
