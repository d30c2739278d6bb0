/* The nodata value, which marks missing samples. It comes from --nodata or from the file. */
#ifndef CONV_APPS_NODATA_H
#define CONV_APPS_NODATA_H

#include "command.h"

#include <math.h>

typedef struct nodata_setting {
    bool given, is_none;
    double value;
} nodata_setting;

/* Fills a nodata_setting. */
value_parser parse_nodata;

/* Puts a value from the command line in place of the file's. */
void nodata_apply(const nodata_setting *setting, image *source);

static inline bool nodata_is_missing(const image *source, double sample)
{
    return source->meta.has_nodata && (isnan(sample) || sample == image_nodata(source));
}

/* Gives `stored` the nearest nodata value that its type holds. Returns whether that differs. */
bool nodata_fit(const image *source, image *stored);

/*
 * `floats` has NaN for missing samples, and has been converted into `stored`. Writes the nodata
 * value for those samples. A valid sample that equals it gets the adjacent value, as in the
 * library.
 */
void nodata_mark(const conv_tensor *floats, const image *stored);

#endif
