/*
 * Global pooling of a streamed image. The plan pools each row to one pixel, and this module
 * reduces those pixels over the page, in double precision.
 */
#ifndef CONV_APPS_GLOBAL_POOL_H
#define CONV_APPS_GLOBAL_POOL_H

#include "transform.h"

/*
 * Scans the strips and saves the result. The result was allocated with `needs_floats`, and a pixel
 * for each page. Its target has since been replaced by f32 rows of one pixel, a strip high.
 */
bool global_pool_run(transform *files, conv_pooling pooling);

#endif
