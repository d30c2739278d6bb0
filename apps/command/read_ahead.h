/* Decodes the next few images of a batch side by side, since most codecs use one thread. */
#ifndef CONV_APPS_READ_AHEAD_H
#define CONV_APPS_READ_AHEAD_H

#include "files/codecs.h"

enum { MAX_READ_AHEAD = 8 };

/* How many paths to give read_ahead(): 1 to MAX_READ_AHEAD. */
int read_ahead_room(void);

/*
 * Fills `pictures`, which together stay within the limit on pixels. One that is left zeroed, for
 * whatever reason, is for the caller to load in its turn.
 */
void read_ahead(const char *const *paths, int count, const read_options *options, image *pictures);

#endif
