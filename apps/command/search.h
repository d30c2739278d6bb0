/* The template search that conv match and conv digits share. */
#ifndef CONV_APPS_SEARCH_H
#define CONV_APPS_SEARCH_H

#include "overlay.h"
#include "templates.h"

typedef struct search_settings {
    text_list templates, masks, thresholds;
    conv_matcher_options matching;
    region roi;
    const char *overlay;
    bool json;
} search_settings;

typedef struct search {
    const common_settings *common;
    const search_settings *settings;
    bool is_reading;
    template_set set;
    conv_matcher_options options;
    destination overlays;
    conv_context *ctx;
    conv_matcher *own, *grey; /* `grey` is created when colour templates get a grey frame. */
    bool warned_of_ranges;
    double setup_seconds, run_seconds;

    /* The state of the latest frame. */
    conv_matcher *matcher;
    conv_tensor searched;
    image luma;
    conv_hit *hits;
    size_t hit_count;
} search;

/* Fills the int64_t of --max-candidates. */
value_parser parse_candidates;

/* The columns of search_report(). */
extern const char *const search_columns[];

/* Loads and validates the templates. Call search_close() even after a failure. */
exit_status search_open(const common_settings *common, const search_settings *settings,
                        bool is_reading, search *out);

/* The `prepare` of a batch whose work begins with a search. */
bool search_prepare(void *work, const frame *first, double frame_count);

bool search_frame(search *work, const frame *each);

/* Returns the name of a hit's template, or "?" for ink that was not read. */
const char *search_name(const search *work, const conv_hit *hit);

/* Gives the hits to the report, and then draws any overlay. */
bool search_report(search *work, const frame *each, report *out);

/* Prints the report of --explain, and frees the search. */
void search_close(search *work);

#endif
