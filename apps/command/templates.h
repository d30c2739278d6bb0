/* Templates from files and folders, with their masks and thresholds. */
#ifndef CONV_APPS_TEMPLATES_H
#define CONV_APPS_TEMPLATES_H

#include "files/paths.h"
#include "option_values.h"

#include <conv/match.h>

typedef struct template_file {
    char *name; /* The file's stem. */
    image img, luma, mask;
} template_file;

typedef struct template_set {
    path_list files;
    size_t count;
    template_file *items;
    int64_t channels;          /* The channels of `own`: 1 if any template is grey. */
    conv_template *own, *grey; /* For the library. `grey` has luma in place of RGB. */
} template_set;

/*
 * `masks` has no entry, one for all the sources, or one for each. Call templates_free() even after
 * a failure.
 */
bool templates_load(const text_list *sources, const text_list *masks, const read_options *options,
                    template_set *out);
void templates_free(template_set *set);

/* Adds S, or NAME=S, to a text_list. */
value_parser parse_threshold;

/* Applies what parse_threshold() took. A plain S goes to `common`. */
bool templates_set_thresholds(template_set *set, const text_list *thresholds, double *common);

/* As library_ok(), but the message names files and options, not indices and struct fields. */
bool templates_library_ok(const template_set *set, conv_status status);

#endif
