/* Pictures from the folder of test data, through the command's readers. */
#ifndef CONV_TESTS_PICTURES_H
#define CONV_TESTS_PICTURES_H

#include "guarded.h"

/* False if this build cannot read the file; `*why` then says so. */
bool picture_load(const char *path, guarded *picture, const char **why);

#endif
