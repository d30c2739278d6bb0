/* Decodes the next few images of a batch in parallel, since most codecs use one thread. */
#ifndef CONV_APPS_READ_AHEAD_H
#define CONV_APPS_READ_AHEAD_H

#include "files/codecs.h"

enum { MAX_READ_AHEAD = 8 };

/* How many paths to give read_ahead(): 1 to MAX_READ_AHEAD. */
int read_ahead_count(void);

/*
 * Fills `images`, which together stay within the limit on pixels. An image that is left zeroed, for
 * any reason, must be loaded by the caller.
 */
void read_ahead(const char *const *paths, int count, const read_options *options, image *images);

#endif
