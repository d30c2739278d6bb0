/* Loads images from the folder of test data, through the command's readers. */
#ifndef CONV_TESTS_IMAGES_H
#define CONV_TESTS_IMAGES_H

#include "guarded.h"

/* False if this build cannot read the file; `*why` then says so. */
bool load_test_image(const char *path, guarded *out, const char **why);

#endif
