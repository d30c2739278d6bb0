/*
 * Decodes TIFF's LZW one run at a time. A run is the codes up to the next Clear code, and depends
 * on no other run.
 */
#ifndef CONV_APPS_LZW_H
#define CONV_APPS_LZW_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* No run has more bytes of codes. The decoder reads up to LZW_SLACK_BYTES past the codes. */
enum { LZW_MAX_RUN_BYTES = 8192, LZW_SLACK_BYTES = 4 };

typedef struct lzw_run {
    uint8_t *bytes; /* Grows as needed. The caller frees it. */
    size_t size, capacity;
    bool is_last; /* It ended with the End code, an invalid code, or the end of the input. */
} lzw_run;

/* Old versions of libtiff packed codes from the low bit, so their strips begin otherwise. */
static inline bool lzw_begins_with_clear(const uint8_t head[2])
{
    return head[0] == 0x80 && head[1] < 0x80;
}

/* Replaces `run` with the one that starts at `*bit`, and advances that. Fails only for memory. */
bool lzw_decode_run(const uint8_t *codes, size_t size, size_t *bit, lzw_run *run);

#endif
