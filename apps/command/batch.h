/* The loop over images: paths from the arguments or standard input, pages, progress and errors. */
#ifndef CONV_APPS_BATCH_H
#define CONV_APPS_BATCH_H

#include "report.h"

/* One picture: a file, or one of its pages. */
typedef struct frame {
    const char *path;
    const char *name;    /* The path, with the page as in stack.tif[0]. */
    conv_tensor colours; /* Without alpha. */
    int32_t maxval;
    int64_t page; /* -1 if the file has only one. */
    bool one_of_many;
} frame;

typedef struct batch_steps {
    /* Sees the first readable frame, and a guess at their number. A failure ends the batch. */
    bool (*prepare)(void *work, const frame *first, double frame_count);
    /* Reports a frame's results. A failure costs only that frame, and need not name it. */
    bool (*process)(void *work, const frame *each, report *out);
} batch_steps;

/* Takes the operands as inputs.h does. Fails at the end if any image did. */
bool batch_run(const arguments *given, batch_steps steps, void *work, report *out);

#endif
