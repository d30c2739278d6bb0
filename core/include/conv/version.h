/** The version of the headers, and of the library that is running. */
#ifndef CONV_VERSION_H
#define CONV_VERSION_H

#include <conv/api.h>

#define CONV_VERSION_MAJOR 1
#define CONV_VERSION_MINOR 0
#define CONV_VERSION_PATCH 0

/** The running library's version, as "major.minor.patch". */
CONV_API const char *conv_version(void);

#endif
