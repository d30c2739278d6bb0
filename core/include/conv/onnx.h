/** Networks from ONNX files. These functions are in the optional library conv::onnx. */
#ifndef CONV_ONNX_H
#define CONV_ONNX_H

#include <conv/net.h>

typedef struct conv_onnx_options {
    size_t struct_size;
    const conv_net_options *net; /**< For the net that is made. */
    /**
     * The folder of the model's external data; no file outside it is read, through a link or
     * otherwise. NULL means the model's own folder, and for a model in memory refuses such data.
     */
    const char *folder;
    /** The limit on the file's size, and also on its tensors' once they are read and converted. */
    size_t max_bytes;
} conv_onnx_options;

/* clang-format off */
#define CONV_ONNX_OPTIONS_INIT {sizeof(conv_onnx_options), NULL, NULL, 2147483647}
/* clang-format on */

/**
 * Loads a model as a finished net. Its inputs are those of the model that have no stored value.
 * Several threads may load models on one context at once. Messages begin with the path.
 *
 * @param ctx  Must outlive the net.
 * @param net  Receives the net, or NULL on failure. Free it with conv_net_destroy().
 *
 * @retval CONV_OK
 * @retval CONV_ERR_ARGUMENT     The file cannot be read, is no model, or is a damaged one.
 * @retval CONV_ERR_UNSUPPORTED  The message lists all that the model uses and conv does not have.
 * @retval CONV_ERR_LIMIT        The model is larger than `max_bytes`.
 * @retval CONV_ERR_MEMORY
 */
CONV_API conv_status conv_onnx_load(conv_context *ctx, const char *path,
                                    const conv_onnx_options *options, conv_net **net);

/** As conv_onnx_load(), from a file's bytes, which may be freed on return. */
CONV_API conv_status conv_onnx_load_memory(conv_context *ctx, const void *data, size_t size,
                                           const conv_onnx_options *options, conv_net **net);

#endif
