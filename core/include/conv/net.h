/**
 * Networks: a graph of ONNX operators that runs on one device, in one arena.
 *
 * Add inputs, constants, nodes and outputs in any order, call conv_net_finish(), and run. Values
 * go by name, as in ONNX, and the net keeps its own copy of all that it is given. It serves one
 * call at a time, and allocates only in a new plan's first run, or to select more rows than before.
 *
 * Here a tensor has ONNX's axes, and rank 0 is a scalar. Data is computed in f32; u8, u16 and i16
 * become f32 without scaling. CONV_I64 is for shapes, axes and indices. For the arithmetic of
 * ONNX's other types, see conv_net_declare_element().
 *
 * Calls fail with CONV_ERR_ARGUMENT, CONV_ERR_UNSUPPORTED, CONV_ERR_MEMORY or CONV_ERR_DEVICE, and
 * a message that names the node or the value at fault. The net stays usable.
 */
#ifndef CONV_NET_H
#define CONV_NET_H

#include <conv/backend.h>
#include <conv/plan.h>

typedef struct conv_net conv_net;

typedef struct conv_net_options {
    size_t struct_size;
    /**
     * A name from conv_context_algorithm(), for each convolution or pooling that it applies to.
     * On the CPU also "chain", which fuses layers depth first, row by row, wherever it can. NULL or
     * "auto" takes the fastest.
     */
    const char *algorithm;
    conv_precision precision; /**< Of each layer. */
    int reserved;             /**< Must be 0. */
} conv_net_options;

/** ONNX's types of elements, by the numbers that its files and its Cast have for them. */
typedef enum conv_element {
    CONV_ELEMENT_FLOAT = 1,
    CONV_ELEMENT_UINT8 = 2,
    CONV_ELEMENT_INT8 = 3,
    CONV_ELEMENT_UINT16 = 4,
    CONV_ELEMENT_INT16 = 5,
    CONV_ELEMENT_INT32 = 6,
    CONV_ELEMENT_INT64 = 7,
    CONV_ELEMENT_BOOL = 9,
    CONV_ELEMENT_DOUBLE = 11
} conv_element;

typedef enum conv_attribute_kind {
    CONV_ATTRIBUTE_INTS = 0,   /**< `count` values at `ints`; ONNX's INT is a list of one. */
    CONV_ATTRIBUTE_FLOATS = 1, /**< `count` values at `floats`; likewise for FLOAT. */
    CONV_ATTRIBUTE_TEXT = 2,
    CONV_ATTRIBUTE_TENSOR = 3, /**< In host memory. */
    CONV_ATTRIBUTE_OTHER = 4   /**< Such as a graph: conv_net_finish() lists it as unsupported. */
} conv_attribute_kind;

typedef struct conv_attribute {
    const char *name;
    conv_attribute_kind kind;
    size_t count;
    const int64_t *ints;
    const float *floats;
    const char *text;
    const conv_tensor *tensor;
} conv_attribute;

typedef struct conv_node {
    size_t struct_size;
    const char *op;   /**< ONNX's name of the operator, such as "Conv". */
    const char *name; /**< For messages. NULL or "" takes the name of the first output. */
    int64_t opset;    /**< The version of ONNX's operator set that gives the node its meaning. */
    /** Names of values. NULL or "" leaves an optional one out. */
    const char *const *inputs;
    size_t input_count;
    const char *const *outputs;
    size_t output_count;
    const conv_attribute *attributes;
    size_t attribute_count;
} conv_node;

/** What became of a node in the present plan. The texts last until the net plans again. */
typedef struct conv_node_info {
    size_t struct_size;
    const char *op, *name;
    /**
     * The algorithm that runs it; or "fused" (into another node), "view" (no data moves),
     * "constant" (computed while planning) or "unused".
     */
    const char *algorithm;
    double seconds; /**< From conv_net_profile(), with the nodes fused into it. Otherwise 0. */
} conv_node_info;

/** The rows of an output that conv_net_select() kept. The arrays last until the net's next call. */
typedef struct conv_selection {
    size_t struct_size;
    size_t count, columns;
    const int64_t *rows; /**< [count]: their indices, rising. */
    const float *values; /**< [count][columns] */
} conv_selection;

/** As a declared size or rank: whatever a run brings. */
#define CONV_NET_ANY (-1)

/* clang-format off */
#define CONV_NET_OPTIONS_INIT {sizeof(conv_net_options), NULL, CONV_PRECISION_F32, 0}
#define CONV_NODE_INIT {sizeof(conv_node), NULL, NULL, 21, NULL, 0, NULL, 0, NULL, 0}
#define CONV_NODE_INFO_INIT {sizeof(conv_node_info), NULL, NULL, NULL, 0}
#define CONV_SELECTION_INIT {sizeof(conv_selection), 0, 0, NULL, NULL}
/* clang-format on */

/**
 * @param ctx  Must outlive the net.
 * @param net  Receives an empty net, or NULL on failure. Free it with conv_net_destroy().
 */
CONV_API conv_status conv_net_create(conv_context *ctx, const conv_net_options *options,
                                     conv_net **net);

/** The net's runs must be complete. */
CONV_API void conv_net_destroy(conv_net *net);

/** Declares the next input of a run. The rank and each size may be CONV_NET_ANY. */
CONV_API conv_status conv_net_add_input(conv_net *net, const char *name, int64_t rank,
                                        const int64_t *size);

/**
 * Has runs refuse integers for an input that is declared CONV_F32, or all else for CONV_I64, since
 * they divide differently. u8, u16 and i16 pass as f32. An input takes any type until it is
 * declared.
 */
CONV_API conv_status conv_net_declare_type(conv_net *net, const char *name, conv_type type);

/**
 * Has nodes compute on a value as ONNX does for this type: integers wrap round and divide towards
 * zero, and doubles that are known while planning keep their precision. Results inherit the type.
 *
 * The value is an input, a stored value, or the output of a Constant or a ConstantOfShape, and has
 * been added. Its elements must lie in the type's range. They are CONV_I64 for int32 and int64,
 * and may be CONV_F64 for a stored double. An output of 8 or 16 bits is CONV_F32.
 */
CONV_API conv_status conv_net_declare_element(conv_net *net, const char *name,
                                              conv_element element);

/** Stores weights, or any other value in host memory. Sizes may be 0. */
CONV_API conv_status conv_net_add_constant(conv_net *net, const char *name,
                                           const conv_tensor *value);

/** Accepts any operator and attribute: conv_net_finish() lists those that are not supported. */
CONV_API conv_status conv_net_add_node(conv_net *net, const conv_node *node);

/** Declares the next output of a run. Only what the outputs depend on is computed. */
CONV_API conv_status conv_net_add_output(conv_net *net, const char *name);

/**
 * Checks the graph, and closes it to additions.
 *
 * @retval CONV_OK
 * @retval CONV_ERR_UNSUPPORTED  The message lists all the operators, attributes, modes and outputs
 *                               that conv does not have.
 * @retval CONV_ERR_ARGUMENT     A cycle, a value that nothing makes, a missing input or attribute,
 *                               or no output.
 * @retval CONV_ERR_MEMORY
 */
CONV_API conv_status conv_net_finish(conv_net *net);

/** The name of input or output 0, 1, ...; NULL past the last. */
CONV_API const char *conv_net_input_name(const conv_net *net, size_t index);
CONV_API const char *conv_net_output_name(const conv_net *net, size_t index);

/** An input's declared type, rank and sizes, in a view with no data and no strides. */
CONV_API conv_status conv_net_input_shape(const conv_net *net, size_t index, conv_tensor *shape);

/**
 * Plans for inputs of these types, sizes, strides and memory, unless that is the present plan.
 * Runs do so too; call it to learn the outputs' sizes, or before a CUDA graph capture.
 *
 * Their `data` may be NULL, except where planning needs the values: of CONV_I64 inputs, and of
 * those that give weights, limits, scales or integers of 32 or 64 bits. These lie in host memory;
 * new values mean a new plan.
 */
CONV_API conv_status conv_net_plan(conv_net *net, const conv_tensor *inputs, size_t input_count);

/** An output's type and sizes in the present plan, as a packed host view with no data. */
CONV_API conv_status conv_net_output_shape(const conv_net *net, size_t index, conv_tensor *shape);

/**
 * Runs one pass. Inputs and outputs have any strides, in host or device memory; each output has
 * the type and sizes of conv_net_output_shape(). Results are the same, bit for bit, from run to
 * run and for any number of threads, but for a NaN's own bits.
 *
 * With all tensors in device memory the work is only queued on the stream, and can be captured in
 * a CUDA graph. Otherwise the outputs are complete on return. A workspace in @p options, of
 * conv_net_arena_size() bytes, takes the place of the net's own arena.
 */
CONV_API conv_status conv_net_run(conv_net *net, const conv_tensor *inputs, size_t input_count,
                                  const conv_tensor *outputs, size_t output_count,
                                  const conv_run_options *options);

/**
 * Runs a net whose one output is a table: the last axis holds a row, and a row's first value is
 * its score. Only the rows that score at least @p threshold leave the device, so a detector gets
 * its candidates and nothing else. The call returns complete.
 */
CONV_API conv_status conv_net_select(conv_net *net, const conv_tensor *inputs, size_t input_count,
                                     float threshold, const conv_run_options *options,
                                     conv_selection *selection);

/** Runs a few passes node by node, and keeps each node's shortest time for conv_net_node_info(). */
CONV_API conv_status conv_net_profile(conv_net *net, const conv_tensor *inputs, size_t input_count);

/** Nodes count in the order in which they were added. Their info needs a plan. */
CONV_API size_t conv_net_node_count(const conv_net *net);
CONV_API conv_status conv_net_node_info(const conv_net *net, size_t index, conv_node_info *info);

/** The bytes that the present plan's values and workspaces take on the device; 0 with no plan. */
CONV_API size_t conv_net_arena_size(const conv_net *net);

/** Adds one pass of the present plan, on any back end, to @p job, for conv_backend_choose(). */
CONV_API conv_status conv_net_job(const conv_net *net, conv_job *job);

#endif
