/* The value that marks missing samples, on its way from --nodata or a file to the output. */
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

static inline bool nodata_is_missing(const image *source, float sample)
{
    return source->meta.has_nodata && (isnan(sample) || sample == (float)source->meta.nodata);
}

/* Gives `stored` the nearest nodata value that its type holds. Returns whether that differs. */
bool nodata_fit(const image *source, image *stored);

/*
 * `exact` has NaN for missing samples, and has been converted into `stored`. Marks those samples
 * there, and gives any other that equals the marker the next value, as the library does.
 */
void nodata_mark(const conv_tensor *exact, const image *stored);

#endif
