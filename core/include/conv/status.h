/** How calls report failure. The library never prints, exits or aborts. */
#ifndef CONV_STATUS_H
#define CONV_STATUS_H

#include <conv/api.h>

typedef enum conv_status {
    CONV_OK = 0,
    CONV_ERR_ARGUMENT = 1,    /**< The request is wrong, on any back end. */
    CONV_ERR_UNSUPPORTED = 2, /**< The request is valid, but cannot be served as it was asked. */
    CONV_ERR_UNAVAILABLE = 3, /**< The back end is not built, or this machine cannot run it. */
    CONV_ERR_MEMORY = 4,      /**< An allocation failed, on the host or on the device. */
    CONV_ERR_DEVICE = 5,      /**< The device or its driver reported an error. */
    CONV_ERR_LIMIT = 6        /**< The data exceeded a limit that the caller can raise. */
} conv_status;

/** The enumerator's name, such as "CONV_ERR_MEMORY". Never NULL. */
CONV_API const char *conv_status_name(conv_status status);

/**
 * The cause of the failure that a call has just returned to this thread, with the values at fault.
 * Never NULL. The text is valid until this thread's next call into conv.
 */
CONV_API const char *conv_last_error(void);

/**
 * Sets that text, as printf() would write it, for a library that builds on conv and reports
 * failures in the same way. The arguments may include conv_last_error(), to add to a message.
 */
CONV_API void conv_set_last_error(const char *format, ...) CONV_PRINTF_LIKE;

#endif
