/* Turns the decompressed bytes of a TIFF's row into samples. */
#ifndef CONV_APPS_TIFF_PREDICTOR_H
#define CONV_APPS_TIFF_PREDICTOR_H

#include "files/tiff_page.h"

/* Whether the page's predictor is defined for its samples. */
bool tiff_predictor_is_valid(const tiff_page *page);

/* Swaps whole-byte samples between the file's byte order and the machine's. */
void tiff_swap_samples(const tiff_page *page, uint8_t *samples, size_t size);

/* Undoes a valid predictor, and the file's byte order. `scratch` has room for a row. */
void tiff_restore_row(const tiff_page *page, uint8_t *row, size_t size, uint8_t *scratch);

#endif
