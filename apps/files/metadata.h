/* What a file says about its samples. Readers fill this record, and writers store what they can. */
#ifndef CONV_APPS_METADATA_H
#define CONV_APPS_METADATA_H

#include <stdbool.h>
#include <stdint.h>

/* The roles of the first bands. Any further band is alpha, or has no stated role. */
typedef enum band_roles {
    BANDS_UNSTATED, /* As in an array. */
    BANDS_GREY,
    BANDS_WHITE_IS_ZERO,
    BANDS_RGB
} band_roles;

typedef struct metadata {
    bool has_nodata;
    double nodata; /* The value that marks a missing sample; it may be NaN. */

    band_roles bands;
    int inner_alpha;    /* The alpha channel if other bands follow it, else 0. */
    bool premultiplied; /* The colour samples are multiplied by alpha. */
} metadata;

#endif
