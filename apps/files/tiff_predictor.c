/* The horizontal predictor of TIFF 6.0, and the floating-point one of Adobe's Technical Note 3. */
#include "files/tiff_predictor.h"

#include <string.h>

bool tiff_predictor_is_valid(const tiff_page *page)
{
    return page->predictor == PREDICTOR_NONE ||
           (page->predictor == PREDICTOR_HORIZONTAL && page->format.bits % 8 == 0) ||
           (page->predictor == PREDICTOR_FLOATINGPOINT && page->format.kind == 'f');
}

void tiff_swap_samples(const tiff_page *page, uint8_t *samples, size_t size)
{
    if (page->is_swapped && page->format.bits >= 16)
        swap_bytes(samples, size, (size_t)page->format.bits / 8);
}

/* A running sum along each channel, modulo the range of the type. */
#define PREFIX_SUMS(type)                                                                          \
    for (size_t c = 0; c < channels; c++) {                                                        \
        type sum = 0;                                                                              \
        for (size_t i = c; i < size / sizeof sum; i += channels)                                   \
            ((type *)row)[i] = sum = (type)(sum + ((type *)row)[i]);                               \
    }

static void sum_differences(void *row, size_t size, size_t channels, int bits)
{
    if (bits == 8)
        PREFIX_SUMS(uint8_t)
    else if (bits == 16)
        PREFIX_SUMS(uint16_t)
    else if (bits == 32)
        PREFIX_SUMS(uint32_t)
    else
        PREFIX_SUMS(uint64_t)
}

/* The row holds the most significant byte of every sample, then the next byte of each, and so on.
 */
static void interleave_bytes(const uint8_t *restrict from, size_t count, size_t width,
                             uint8_t *restrict to)
{
    for (size_t plane = 0; plane < width; plane++) {
        const size_t byte = machine_is_little_endian() ? width - 1 - plane : plane;
        for (size_t i = 0; i < count; i++)
            to[i * width + byte] = from[plane * count + i];
    }
}

void tiff_restore_row(const tiff_page *page, uint8_t *row, size_t size, uint8_t *scratch)
{
    const size_t channels = page->planar ? 1 : page->samples;
    const size_t width = (size_t)page->format.bits / 8;

    if (page->predictor == PREDICTOR_FLOATINGPOINT) {
        sum_differences(memcpy(scratch, row, size), size, channels, 8);
        interleave_bytes(scratch, size / width, width, row);
        return;
    }
    tiff_swap_samples(page, row, size);
    if (page->predictor == PREDICTOR_HORIZONTAL)
        sum_differences(row, size, channels, page->format.bits);
}
