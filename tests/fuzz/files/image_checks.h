/* What must hold for whatever a decoder accepts. Both abort if it does not. */
#ifndef CONV_TESTS_FUZZ_IMAGE_CHECKS_H
#define CONV_TESTS_FUZZ_IMAGE_CHECKS_H

#include "files/formats.h"
#include "fuzz.h"

/* Small, so that the fuzzer's time goes into headers and not into pixels. */
enum { FUZZ_MAX_PIXELS = 1 << 14 };

/* Decodes bytes that begin like the named format, and skips others. */
void check_image(const char *format_name, const uint8_t *data, size_t size, image_axes layout);

/* Reads every element of a view of any rank. Integers must not exceed `maxval`. */
void check_elements(const conv_tensor *view, int32_t maxval);

#endif
