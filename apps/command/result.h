/* An image on its way to a file: its type, --stretch, and telling the user what was lost. */
#ifndef CONV_APPS_RESULT_H
#define CONV_APPS_RESULT_H

#include "change.h"
#include "command.h"
#include "levels.h"
#include "nodata.h"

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
    bool stretch, keep_alpha, plain_alpha, strip;
    nodata_setting nodata;
    const char *folder; /* Of --out, or NULL. */
    int64_t quality;    /* Or 0. */
} result_settings;

/* The options on the output file, for a table in which AT() finds `output`. */
#define FILE_OPTIONS                                                                               \
    {"quality", "Q", parse_quality, AT(output.quality),                                            \
     "1 to 100 (default: JPEG 95, WebP lossless)"},                                                \
    {                                                                                              \
        "strip", NULL, parse_switch, AT(output.strip), "leave out the input's metadata"            \
    }

/* What --stretch has seen of one channel. */
typedef struct channel_stats {
    level_range range;  /* Of the finite outputs. */
    float source_level; /* The source's first valid sample, or NaN before there is one. */
    bool source_varies; /* The source has another valid value too. */
} channel_stats;

typedef struct result {
    conv_tensor target;  /* Where the work is to put its output. */
    bool keeps_flat;     /* Set if, but for rounding, a flat channel of the source stays flat. */
    bool keeps_levels;   /* Set if it also keeps its level, which --stretch would shift. */
    bool needs_exact;    /* Set to get a target of f32, with NaN for missing samples. */
    image_change change; /* The caller's to set, before result_allocate(). */

    const char *path;
    const image_format *format;
    result_settings settings;
    const image *source;
    image stored; /* As the file will hold it. */
    image exact;  /* In f32 first, where values are to be stretched or may not fit. */
    image alpha;  /* What is copied into the alpha channel, if anything. */
    bool copies_alpha, drops_alpha, invents_alpha, changes_nodata;
    channel_stats *stats; /* One for each channel of the target, with --stretch. */
    level_losses lost;    /* In the rows that have been converted. */
    bool shows_alpha;     /* Their alpha is not all 0. Only --plain-alpha looks. */
} result;

/* Checks all that can be checked before any work. Call result_free() even after a failure. */
exit_status result_open(const char *path, const result_settings *settings, result *out);

/*
 * The channels of an image to work on, one by one: all, less an alpha channel that is to be
 * copied or that the file cannot hold.
 */
conv_tensor result_channels_to_process(result *out, const image *source);

/*
 * Makes the target, of the given N, C, H, W. `gain` bounds its values as a multiple of the source's
 * maxval, and is infinite if they may be negative.
 */
bool result_allocate(result *out, const image *source, const int64_t size[4], double gain,
                     const read_options *limits);

bool result_save(result *out);

/* With --stretch, every row of the target must be measured before any is converted. */
void result_measure_rows(result *out, int64_t first, int64_t count);

/* For strips: turns some rows of the target into the stored samples, and counts their losses. */
void result_convert_rows(result *out, int64_t first, int64_t count);

/* Tells the user what was lost on the way into the file, whose whole image is `written`. */
void result_report(const result *out, const image *written);

void result_free(result *out);

#endif
