/* Expands the OUT of an option such as --overlay into one file name for each result. */
#ifndef CONV_APPS_DESTINATION_H
#define CONV_APPS_DESTINATION_H

#include "batch.h"
#include "files/formats.h"

typedef struct destination {
    const char *path;
    const image_format *format;
    const char *extension;
    bool is_folder;
    void *used; /* The names used so far, in a tsearch() tree. */
} destination;

/* Whether destination_open() has been called. */
bool destination_any_is_open(void);

/*
 * `path` is a file with a format's extension, or a folder, which is made if it is missing. Files in
 * a folder get the extension `preferred` if this build writes it, and else `otherwise`.
 */
exit_status destination_open(const char *path, const char *preferred, const char *otherwise,
                             destination *out);

/*
 * Saves an image made from a frame. In a folder its name is IMAGE.SUFFIX.EXT. For NAME.EXT it is
 * NAME.IMAGE.SUFFIX.EXT, without IMAGE if there is one frame, and without SUFFIX unless
 * `has_suffixes`. A repeated name gets a number. Protected paths and the frame's own file are
 * refused.
 */
bool destination_save(destination *to, const frame *source, const char *suffix, bool has_suffixes,
                      const image *img);

/* Accepts a zeroed destination. */
void destination_free(destination *to);

#endif
