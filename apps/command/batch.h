/* The loop over images: paths from the arguments or standard input, pages, progress and errors. */
#ifndef CONV_APPS_BATCH_H
#define CONV_APPS_BATCH_H

#include "report.h"

/* One image: a file, or one of its pages. */
typedef struct frame {
    const char *path;
    const char *name;    /* The path, with the page as in stack.tif[0]. */
    conv_tensor colours; /* Without alpha. */
    int32_t maxval;
    int64_t page; /* -1 if the file has only one. */
    bool one_of_many;
} frame;

typedef struct batch_steps {
    /*
     * Is called once, with the first readable frame and an estimated count. A failure ends the
     * batch.
     */
    bool (*prepare)(void *work, const frame *first, double frame_count);
    /* Processes and reports a frame. A failure skips only that frame; the caller adds its name. */
    bool (*process)(void *work, const frame *each, report *out);
} batch_steps;

/* Expands the operands as inputs.h describes. Fails at the end if any image failed. */
bool batch_run(const arguments *given, batch_steps steps, void *work, report *out);

#endif
