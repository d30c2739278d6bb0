/* Creates the library's context from the common options. */
#ifndef CONV_APPS_BACKEND_H
#define CONV_APPS_BACKEND_H

#include "command.h"

#include <conv/conv.h>

/* Returns whether a library call succeeded, and otherwise records its error message. */
static inline bool library_ok(conv_status status)
{
    return status == CONV_OK || FAIL("%s", conv_last_error());
}

/* Creates a plan, matcher or net on a context. On failure it frees what it made. */
typedef bool backend_preparer(conv_context *ctx, void *work);

/*
 * Opens the back end that the options name, and calls `prepare`, which may be NULL. If they name
 * none, it picks one for the job, and falls back between CPU and GPU if `prepare` fails.
 */
bool backend_open(const common_settings *common, conv_job job, backend_preparer *prepare,
                  void *work, conv_context **ctx);

/* Opens a single-threaded CPU context, to validate inputs before the back end is chosen. */
bool backend_open_for_checks(const char *backend, conv_context **ctx);

typedef struct net_steps {
    backend_preparer *prepare; /* Loads and plans the net. */
    const conv_net *(*net)(const void *work);
    void (*release)(void *work);
} net_steps;

/*
 * As backend_open(), for `passes` runs of a net. A net's cost is known only after planning, so it
 * is planned on the CPU first, and moves to a GPU only if that would finish sooner.
 */
bool backend_open_for_net(const common_settings *common, net_steps steps, void *work, double passes,
                          conv_context **ctx);

#endif
