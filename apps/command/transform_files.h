/* The operands of conv filter, pool and rank: IN OUT, or IN... with --out DIR. */
#ifndef CONV_APPS_TRANSFORM_FILES_H
#define CONV_APPS_TRANSFORM_FILES_H

#include "transform.h"

typedef struct transform_steps {
    /* Optional. Runs once, after the output has been checked. */
    bool (*start)(void *work);
    /* Reads, transforms and saves the file that `files` has been opened for. */
    bool (*process)(void *work);
} transform_steps;

/* Opens `files` for each input and processes it. With --out, a failure skips only that file. */
exit_status transform_all(const arguments *given, const result_settings *settings,
                          transform_steps steps, void *work, transform *files);

#endif
