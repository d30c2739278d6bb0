/** Linkage of the public functions. These macros serve conv's own headers alone. */
#ifndef CONV_API_H
#define CONV_API_H

#ifdef __cplusplus
#define CONV_LINKAGE extern "C"
#else
#define CONV_LINKAGE extern
#endif

#ifdef __GNUC__
#define CONV_API CONV_LINKAGE __attribute__((visibility("default")))
#define CONV_PRINTF_LIKE __attribute__((format(printf, 1, 2)))
#else
#define CONV_API CONV_LINKAGE
#define CONV_PRINTF_LIKE
#endif

#endif
