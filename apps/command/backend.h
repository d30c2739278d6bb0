/* From the common options to a context. */
#ifndef CONV_APPS_BACKEND_H
#define CONV_APPS_BACKEND_H

#include "command.h"

#include <conv/conv.h>

/* Turns a library call's failure into ours. */
static inline bool library_ok(conv_status status)
{
    return status == CONV_OK || FAIL("%s", conv_last_error());
}

/* Makes a plan, or the like, on a context. It leaves nothing behind if it fails. */
typedef bool backend_preparer(conv_context *ctx, void *work);

/*
 * Opens the back end that the options name, and prepares the work on it. Where they name none it
 * picks one for the job, and takes the other kind of device if that one cannot do the work.
 * `prepare` may be NULL.
 */
bool backend_open(const common_settings *common, conv_job job, backend_preparer *prepare,
                  void *work, conv_context **ctx);

/* One thread of the CPU, on which input is checked before a frame has chosen the back end. */
bool backend_open_for_checks(const char *backend, conv_context **ctx);

typedef struct net_steps {
    backend_preparer *prepare; /* Loads and plans. */
    const conv_net *(*net)(const void *work);
    void (*release)(void *work);
} net_steps;

/*
 * As backend_open(), for so many passes through a net. Its job is known only once it is planned,
 * so it is prepared on the CPU first, and stays there unless a GPU would finish sooner.
 */
bool backend_open_for_net(const common_settings *common, net_steps steps, void *work, double passes,
                          conv_context **ctx);

#endif
