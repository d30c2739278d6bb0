/* The output of conv filter, pool or rank: its type, --stretch, and the report of what was lost. */
#ifndef CONV_APPS_RESULT_H
#define CONV_APPS_RESULT_H

#include "change.h"
#include "command.h"
#include "files/stack.h"
#include "nodata.h"
#include "pointwise.h"

typedef struct type_setting {
    bool given;
    conv_type type;
} type_setting;

/* Fills a type_setting. */
value_parser parse_type;

/* Fills an int64_t, from 1 to 100. */
value_parser parse_quality;

typedef struct result_settings {
    type_setting type;
    bool stretch, keep_alpha, plain_alpha, strip, volume;
    nodata_setting nodata;
    const char *folder; /* Of --out, or NULL. */
    int64_t quality;    /* Or 0. */
} result_settings;

/* Option rows for the output file. The subcommand's settings must have a member `output`. */
#define FILE_OPTIONS                                                                               \
    {"quality", "Q", parse_quality, AT(output.quality),                                            \
     "1 to 100 (default: JPEG 95, WebP lossless)"},                                                \
    {                                                                                              \
        "strip", NULL, parse_switch, AT(output.strip), "leave out the input's metadata"            \
    }

#define VOLUME_OPTION                                                                              \
    {                                                                                              \
        "volume", NULL, parse_switch, AT(output.volume), "take the pages of a stack as depth"      \
    }

/* What --stretch has seen of one channel. */
typedef struct channel_stats {
    value_range range;   /* Of the finite outputs. */
    double source_value; /* The source's first valid sample, or NaN before there is one. */
    bool source_varies;  /* The source has another valid value too. */
} channel_stats;

typedef struct result {
    conv_tensor target;    /* The view that the plan writes. */
    bool keeps_flat;       /* Set if a constant channel stays constant, up to rounding. */
    bool keeps_brightness; /* Set if the kernel sums to 1. */
    bool needs_floats;     /* Set to get a target of floats, with NaN for missing samples. */
    image_change change;   /* Set this before result_allocate(). */
    stack_axes stack;      /* With --volume: those of the part of the source that is in memory. */

    const char *path;
    const image_format *format;
    result_settings settings;
    const image *source;
    image stored; /* As the file will hold it. */
    image floats; /* An intermediate of f32, or of f64 if either image is, for values that are
                     stretched or may clip. */
    image alpha;  /* What is copied into the alpha channel, if anything. */
    bool copies_alpha, drops_alpha, shows_channel_as_alpha, changes_nodata;
    channel_stats *stats;   /* One for each channel of the target, with --stretch. */
    clip_stats lost;        /* In the rows that have been converted. */
    bool has_visible_pixel; /* Some alpha of those rows is not 0. Only set with --plain-alpha. */
} result;

/* Does the checks that need no input. Call result_free() even after a failure. */
exit_status result_open(const char *path, const result_settings *settings, result *out);

/*
 * Returns the channels to filter: all but an alpha channel that is copied, or that the output
 * format cannot hold.
 */
conv_tensor result_channels_to_process(result *out, const image *source);

/* Whether the options make a target of floats for a source of integers. */
bool result_widens_to_floats(const result *out, conv_type source_type);

/*
 * Allocates the target, of the given N, C, H, W. `gain` bounds its values as a multiple of the
 * source's maxval, and is infinite if they may be negative.
 */
bool result_allocate(result *out, const image *source, const int64_t size[4], double gain,
                     const read_options *limits);

bool result_save(result *out);

/* Some rows of a view or, with --volume, the pages of some slices. What follows counts rows
 * likewise. */
conv_tensor result_rows_of(const result *out, conv_tensor view, int64_t first, int64_t count);
int64_t result_count_rows(const result *out, const conv_tensor *view);

/* With --stretch, every row of the target must be measured before any is converted. */
void result_measure_rows(result *out, int64_t first, int64_t count);

/* Converts rows of the target to the stored samples, and counts those that are clipped. */
void result_convert_rows(result *out, int64_t first, int64_t count);

/* Reports what was lost in writing the file. `written` describes its whole image. */
void result_report(const result *out, const image *written);

void result_free(result *out);

#endif
