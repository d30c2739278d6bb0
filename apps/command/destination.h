/* The files that an option such as --overlay OUT stands for, when there may be many. */
#ifndef CONV_APPS_DESTINATION_H
#define CONV_APPS_DESTINATION_H

#include "batch.h"
#include "files/formats.h"

typedef struct destination {
    const char *path;
    const image_format *format;
    const char *extension;
    bool is_folder;
    void *used; /* A tree of tsearch(). */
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
 * Saves what was made from a frame: in a folder as IMAGE.PART.EXT, and for NAME.EXT as
 * NAME.IMAGE.PART.EXT, without IMAGE if there is one frame and PART if `has_parts` is false.
 * A name that this run has used is numbered. The frame's own file is refused, as are spared ones
 * and those that another destination has written.
 */
bool destination_save(destination *to, const frame *source, const char *part, bool has_parts,
                      const image *picture);

/* Accepts a zeroed destination. */
void destination_free(destination *to);

#endif
