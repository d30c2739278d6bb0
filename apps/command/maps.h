/* Writes the score maps of conv match --maps. */
#ifndef CONV_APPS_MAPS_H
#define CONV_APPS_MAPS_H

#include "search.h"

typedef struct map_settings {
    const char *path;
    bool same, stretch;
} map_settings;

typedef struct map_writer {
    destination files;
    conv_map_options options;
} map_writer;

/* Does the checks that need no frame. Free `files` even after a failure. */
exit_status maps_open(const map_settings *settings, const search *work, map_writer *out);

/* Scores the frame that search_frame() has just searched, or its region, and saves the maps. */
bool maps_save(map_writer *to, search *work, const frame *each);

#endif
