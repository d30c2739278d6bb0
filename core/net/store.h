/* Host memory that is taken piece by piece, and freed all at once. */
#ifndef CONVI_NET_STORE_H
#define CONVI_NET_STORE_H

#include "backend/context.h"

typedef struct convi_store {
    const conv_context *ctx;
    void *last; /* Each piece begins with the address of the one before. */
} convi_store;

/* Zeroed and aligned memory, also for a count of 0; or NULL, with the message set. */
void *convi_store_take(convi_store *store, size_t count, size_t item_bytes);

/* Likewise, filled with a copy. */
void *convi_store_copy(convi_store *store, const void *items, size_t count, size_t item_bytes);
char *convi_store_text(convi_store *store, const char *text);

void convi_store_clear(convi_store *store);

#endif
