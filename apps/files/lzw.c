/*
 * An LZW decoder without a table of strings. Entry i is the output of the run's code i and the byte
 * after it, so it is copied from the output, as in LZ77.
 */
#include "files/lzw.h"

#include "files/failure.h"

#include <stdlib.h>
#include <string.h>

enum { CODE_CLEAR = 256, CODE_END, FIRST_ENTRY };

/* Like libtiff, this accepts a Clear code that comes up to 1024 codes after the table is full. */
enum { MAX_CODES = 4096 + 1024 - FIRST_ENTRY };

/* Most strings are short, and are copied as this many bytes. */
enum { SHORT_STRING = 16 };

/* No string is longer than the number of entries. */
static bool reserve_string(lzw_run *run, size_t used)
{
    if (used + MAX_CODES <= run->capacity)
        return true;
    const size_t capacity = 2 * (used + MAX_CODES);
    uint8_t *grown = realloc(run->bytes, capacity);
    if (!grown)
        return FAIL("no memory for %zu bytes of a TIFF", capacity);
    run->bytes = grown;
    run->capacity = capacity;
    return true;
}

/* TIFF widens its codes one entry before the table needs it. */
static unsigned code_width(unsigned index)
{
    const unsigned entries = FIRST_ENTRY + index;
    return 9U + (entries >= 512) + (entries >= 1024) + (entries >= 2048);
}

static unsigned code_at(const uint8_t *codes, size_t bit, unsigned width)
{
    const uint8_t *at = codes + bit / 8;
    const uint32_t word = (uint32_t)at[0] << 24 | at[1] << 16 | at[2] << 8 | at[3];

    return word << bit % 8 >> (32 - width);
}

bool lzw_decode_run(const uint8_t *codes, size_t size, size_t *bit, lzw_run *run)
{
    uint32_t starts[MAX_CODES]; /* Of each code's output. */
    size_t used = 0, at = *bit;
    unsigned code = CODE_END;

    for (unsigned i = 0;; i++) {
        const unsigned width = code_width(i);
        code = at + width <= 8 * size ? code_at(codes, at, width) : CODE_END;
        at += width;
        if (code == CODE_CLEAR || code == CODE_END || code >= FIRST_ENTRY + i || i == MAX_CODES)
            break;
        if (!reserve_string(run, used))
            return false;
        uint8_t *const bytes = run->bytes;
        starts[i] = (uint32_t)used;
        if (code < CODE_CLEAR) {
            bytes[used++] = (uint8_t)code;
            continue;
        }
        const size_t start = starts[code - FIRST_ENTRY], end = starts[code - FIRST_ENTRY + 1];
        if (end - start <= SHORT_STRING)
            memmove(bytes + used, bytes + start, SHORT_STRING);
        else
            memcpy(bytes + used, bytes + start, end - start);
        used += end - start;
        bytes[used++] = bytes[end]; /* This may be the first byte that was just copied. */
    }
    *bit = at;
    run->size = used;
    run->is_last = code != CODE_CLEAR;
    return true;
}
