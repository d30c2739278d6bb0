/* Each struct's fields, in order, with their types and defaults: what a binding copies. */
#include "check.h"

static size_t end; /* Of the fields so far. */

/* Whether a field lies where C puts the next one. */
static int follows(size_t offset, size_t size, size_t alignment)
{
    const size_t expected = (end + alignment - 1) / alignment * alignment;
    end = offset + size;
    return offset == expected;
}

/* These are about the struct `s`. */
#define FIELD(T, name)                                                                             \
    CHECK(__builtin_types_compatible_p(__typeof__(s.name), T) &&                                   \
          follows((char *)&s.name - (char *)&s, sizeof(T), _Alignof(T)))
#define DEFAULT(T, name, value) (FIELD(T, name), CHECK(s.name == (value)))
#define NEVER_GROWS CHECK(sizeof s == end)

static void tensor(void)
{
    conv_tensor s = CONV_TENSOR_INIT;
    DEFAULT(void *, data, NULL);
    DEFAULT(int64_t, offset, 0);
    DEFAULT(conv_memory, memory, CONV_HOST);
    DEFAULT(conv_type, type, CONV_F32);
    DEFAULT(int64_t, rank, 0);
    FIELD(int64_t[8], size);
    FIELD(int64_t[8], stride);
    NEVER_GROWS;
}

static void window(void)
{
    conv_window s = CONV_WINDOW_INIT;
    DEFAULT(int64_t, stride_y, 1);
    DEFAULT(int64_t, stride_x, 1);
    DEFAULT(int64_t, dilation_y, 1);
    DEFAULT(int64_t, dilation_x, 1);
    DEFAULT(int64_t, pad_top, 0);
    DEFAULT(int64_t, pad_left, 0);
    DEFAULT(int64_t, pad_bottom, 0);
    DEFAULT(int64_t, pad_right, 0);
    NEVER_GROWS;
}

static void executor(void)
{
    conv_executor s = {0};
    FIELD(void (*)(void *, int, void (*)(void *, int), void *), run);
    FIELD(void *, user);
    NEVER_GROWS;
}

static void allocator(void)
{
    conv_allocator s = {0};
    FIELD(void *(*)(void *, size_t, size_t), allocate);
    FIELD(void (*)(void *, void *), release);
    FIELD(void *, user);
    NEVER_GROWS;
}

static void attribute(void)
{
    conv_attribute s = {0};
    FIELD(const char *, name);
    FIELD(conv_attribute_kind, kind);
    FIELD(size_t, count);
    FIELD(const int64_t *, ints);
    FIELD(const float *, floats);
    FIELD(const char *, text);
    FIELD(const conv_tensor *, tensor);
    NEVER_GROWS;
}

static void backend_info(void)
{
    conv_backend_info s = CONV_BACKEND_INFO_INIT;
    DEFAULT(size_t, struct_size, sizeof s);
    FIELD(int, built);
    FIELD(int, available);
    FIELD(int, is_gpu);
    FIELD(int, device_count);
    FIELD(char[512], reason);
}

static void device_info(void)
{
    conv_device_info s = CONV_DEVICE_INFO_INIT;
    DEFAULT(size_t, struct_size, sizeof s);
    FIELD(char[128], name);
    FIELD(char[128], platform);
    FIELD(char[256], features);
    FIELD(int64_t, memory_bytes);
    FIELD(int64_t, compute_units);
    FIELD(int, is_gpu);
    FIELD(int, platform_index);
}

static void platform_info(void)
{
    conv_platform_info s = CONV_PLATFORM_INFO_INIT;
    DEFAULT(size_t, struct_size, sizeof s);
    FIELD(const char *, name);
    FIELD(const char *, vendor);
    FIELD(const char *, version);
    FIELD(const char *, profile);
    FIELD(const char *, extensions);
}

static void job(void)
{
    conv_job s = CONV_JOB_INIT;
    DEFAULT(size_t, struct_size, sizeof s);
    DEFAULT(double, flops, 0);
    DEFAULT(double, bytes, 0);
    DEFAULT(int, on_device, 0);
    DEFAULT(int, threads, 0);
    DEFAULT(double, f64_share, 0);
}

static void context_options(void)
{
    conv_context_options s = CONV_CONTEXT_OPTIONS_INIT;
    DEFAULT(size_t, struct_size, sizeof s);
    DEFAULT(const char *, backend, NULL);
    DEFAULT(int, device, -1);
    DEFAULT(int, threads, 0);
    FIELD(conv_executor, executor);
    FIELD(conv_allocator, allocator);
    DEFAULT(void *, native, NULL);
    CHECK(!s.executor.run && !s.allocator.allocate && !s.allocator.release);
}

static void plan_options(void)
{
    conv_plan_options s = CONV_PLAN_OPTIONS_INIT;
    DEFAULT(size_t, struct_size, sizeof s);
    DEFAULT(const char *, algorithm, NULL);
    DEFAULT(size_t, workspace_limit, SIZE_MAX);
    DEFAULT(conv_precision, precision, CONV_PRECISION_F32);
    DEFAULT(int, reserved, 0);
}

static void run_options(void)
{
    conv_run_options s = CONV_RUN_OPTIONS_INIT;
    DEFAULT(size_t, struct_size, sizeof s);
    DEFAULT(conv_stream *, stream, NULL);
    DEFAULT(void *, workspace, NULL);
    DEFAULT(size_t, workspace_size, 0);
    DEFAULT(size_t, workspace_offset, 0);
}

static void desc(void)
{
    conv_desc s = CONV_DESC_INIT;
    DEFAULT(size_t, struct_size, sizeof s);
    FIELD(conv_tensor, weights);
    FIELD(conv_tensor, column);
    FIELD(conv_tensor, row);
    FIELD(conv_tensor, bias);
    FIELD(conv_tensor, residual);
    DEFAULT(int64_t, groups, 1);
    FIELD(conv_window, window);
    DEFAULT(conv_padding, padding, CONV_PAD_EXPLICIT);
    DEFAULT(conv_border, border, CONV_BORDER_CONSTANT);
    DEFAULT(float, border_value, 0);
    DEFAULT(int, flip, 0);
    DEFAULT(float, clamp_min, -INFINITY);
    DEFAULT(float, clamp_max, INFINITY);
    DEFAULT(int, transposed, 0);
    DEFAULT(int64_t, output_pad_y, 0);
    DEFAULT(int64_t, output_pad_x, 0);
    DEFAULT(conv_missing, missing, CONV_MISSING_NONE);
    DEFAULT(float, missing_value, 0);
    DEFAULT(double, border_value_f64, 0);
    DEFAULT(double, missing_value_f64, 0);
    DEFAULT(int64_t, volume, 0);
    FIELD(conv_depth_window, depth_window);
    DEFAULT(int64_t, output_pad_z, 0);
    FIELD(conv_tensor, tube);
}

static void depth_window(void)
{
    const conv_desc outer = CONV_DESC_INIT;
    conv_depth_window s = outer.depth_window;
    DEFAULT(int64_t, stride, 0);
    DEFAULT(int64_t, dilation, 0);
    DEFAULT(int64_t, pad_front, 0);
    DEFAULT(int64_t, pad_back, 0);
    NEVER_GROWS;
}

static void pool_desc(void)
{
    conv_pool_desc s = CONV_POOL_DESC_INIT;
    DEFAULT(size_t, struct_size, sizeof s);
    DEFAULT(int64_t, height, CONV_POOL_GLOBAL);
    DEFAULT(int64_t, width, CONV_POOL_GLOBAL);
    FIELD(conv_window, window);
    DEFAULT(conv_pooling, pooling, CONV_POOL_AVERAGE);
    DEFAULT(conv_padding, padding, CONV_PAD_EXPLICIT);
    DEFAULT(int, ceil_mode, 0);
    DEFAULT(int, count_padding, 0);
    DEFAULT(conv_missing, missing, CONV_MISSING_NONE);
    DEFAULT(float, missing_value, 0);
    DEFAULT(double, missing_value_f64, 0);
    DEFAULT(int, has_border, 0);
    DEFAULT(conv_border, border, CONV_BORDER_CONSTANT);
    DEFAULT(double, border_value, 0);
    DEFAULT(int64_t, volume, 0);
    DEFAULT(int64_t, depth, 0);
    FIELD(conv_depth_window, depth_window);
}

static void rank_desc(void)
{
    conv_rank_desc s = CONV_RANK_DESC_INIT;
    DEFAULT(size_t, struct_size, sizeof s);
    DEFAULT(conv_rank, rank, CONV_RANK_MEDIAN);
    DEFAULT(conv_border, border, CONV_BORDER_REFLECT101);
    DEFAULT(double, border_value, 0);
    DEFAULT(int64_t, depth, 1);
    DEFAULT(int64_t, height, 3);
    DEFAULT(int64_t, width, 3);
    FIELD(conv_tensor, footprint);
    DEFAULT(int64_t, origin_z, 0);
    DEFAULT(int64_t, origin_y, 0);
    DEFAULT(int64_t, origin_x, 0);
    DEFAULT(int, volume, 0);
    DEFAULT(conv_missing, missing, CONV_MISSING_NONE);
    DEFAULT(double, missing_value, 0);
}

static void resize_desc(void)
{
    conv_resize_desc s = CONV_RESIZE_DESC_INIT;
    DEFAULT(size_t, struct_size, sizeof s);
    DEFAULT(conv_interpolation, method, CONV_RESIZE_LINEAR);
    DEFAULT(int, antialias, 1);
    DEFAULT(conv_resize_edge, edge, CONV_EDGE_EXCLUDE);
    DEFAULT(int, reserved, 0);
    DEFAULT(double, cubic_a, -0.5);
    DEFAULT(double, top, 0);
    DEFAULT(double, left, 0);
    DEFAULT(double, height, 0);
    DEFAULT(double, width, 0);
}

static void template(void)
{
    conv_template s = CONV_TEMPLATE_INIT;
    DEFAULT(size_t, struct_size, sizeof s);
    FIELD(conv_tensor, image);
    FIELD(conv_tensor, mask);
    FIELD(double, threshold);
    CHECK(isnan(s.threshold));
}

static void matcher_options(void)
{
    conv_matcher_options s = CONV_MATCHER_OPTIONS_INIT;
    DEFAULT(size_t, struct_size, sizeof s);
    DEFAULT(conv_method, method, CONV_ZNCC);
    DEFAULT(int, subpixel, 0);
    FIELD(double, threshold);
    DEFAULT(double, max_overlap, 0.3);
    DEFAULT(int64_t, max_hits, 0);
    DEFAULT(int, per_template, 0);
    DEFAULT(int, exhaustive, 0);
    DEFAULT(double, angle_from, 0);
    DEFAULT(double, angle_to, 0);
    DEFAULT(int64_t, max_candidates, 262144);
    DEFAULT(const char *, algorithm, NULL);
    CHECK(isnan(s.threshold));
}

static void find_options(void)
{
    conv_find_options s = CONV_FIND_OPTIONS_INIT;
    DEFAULT(size_t, struct_size, sizeof s);
    DEFAULT(conv_stream *, stream, NULL);
    DEFAULT(int64_t, top, 0);
    DEFAULT(int64_t, left, 0);
    DEFAULT(int64_t, height, 0);
    DEFAULT(int64_t, width, 0);
    DEFAULT(int64_t, mark_unread, 0);
}

static void map_options(void)
{
    conv_map_options s = CONV_MAP_OPTIONS_INIT;
    DEFAULT(size_t, struct_size, sizeof s);
    DEFAULT(conv_stream *, stream, NULL);
    DEFAULT(int, same_size, 0);
    DEFAULT(int, stretch, 0);
}

static void hit(void)
{
    conv_hit s = {0};
    FIELD(int64_t, index);
    FIELD(double, y);
    FIELD(double, x);
    FIELD(double, cy);
    FIELD(double, cx);
    FIELD(double, angle);
    FIELD(double, score);
    FIELD(int64_t, height);
    FIELD(int64_t, width);
    FIELD(int64_t, line);
}

static void net_options(void)
{
    conv_net_options s = CONV_NET_OPTIONS_INIT;
    DEFAULT(size_t, struct_size, sizeof s);
    DEFAULT(const char *, algorithm, NULL);
    DEFAULT(conv_precision, precision, CONV_PRECISION_F32);
    DEFAULT(int, reserved, 0);
}

static void node(void)
{
    conv_node s = CONV_NODE_INIT;
    DEFAULT(size_t, struct_size, sizeof s);
    DEFAULT(const char *, op, NULL);
    DEFAULT(const char *, name, NULL);
    DEFAULT(int64_t, opset, 21);
    DEFAULT(const char *const *, inputs, NULL);
    DEFAULT(size_t, input_count, 0);
    DEFAULT(const char *const *, outputs, NULL);
    DEFAULT(size_t, output_count, 0);
    DEFAULT(const conv_attribute *, attributes, NULL);
    DEFAULT(size_t, attribute_count, 0);
}

static void node_info(void)
{
    conv_node_info s = CONV_NODE_INFO_INIT;
    DEFAULT(size_t, struct_size, sizeof s);
    FIELD(const char *, op);
    FIELD(const char *, name);
    FIELD(const char *, algorithm);
    FIELD(double, seconds);
}

static void selection(void)
{
    conv_selection s = CONV_SELECTION_INIT;
    DEFAULT(size_t, struct_size, sizeof s);
    FIELD(size_t, count);
    FIELD(size_t, columns);
    FIELD(const int64_t *, rows);
    FIELD(const float *, values);
}

static void onnx_options(void)
{
    conv_onnx_options s = CONV_ONNX_OPTIONS_INIT;
    DEFAULT(size_t, struct_size, sizeof s);
    DEFAULT(const conv_net_options *, net, NULL);
    DEFAULT(const char *, folder, NULL);
    DEFAULT(size_t, max_bytes, 2147483647);
}

static void detector_options(void)
{
    conv_detector_options s = CONV_DETECTOR_OPTIONS_INIT;
    DEFAULT(size_t, struct_size, sizeof s);
    DEFAULT(const conv_onnx_options *, onnx, NULL);
    DEFAULT(double, threshold, 0.6);
    DEFAULT(double, max_overlap, 0.3);
    DEFAULT(int64_t, max_side, 0);
    DEFAULT(int64_t, max_candidates, 65536);
}

static void face(void)
{
    conv_face s = {0};
    FIELD(double, y);
    FIELD(double, x);
    FIELD(double, height);
    FIELD(double, width);
    FIELD(double[5], landmark_y);
    FIELD(double[5], landmark_x);
    FIELD(double, score);
}

int main(void)
{
    void (*const structs[])(void) = {tensor,
                                     window,
                                     executor,
                                     allocator,
                                     attribute,
                                     backend_info,
                                     device_info,
                                     platform_info,
                                     job,
                                     context_options,
                                     plan_options,
                                     run_options,
                                     desc,
                                     depth_window,
                                     pool_desc,
                                     rank_desc,
                                     resize_desc,
                                     template,
                                     matcher_options,
                                     find_options,
                                     map_options,
                                     hit,
                                     net_options,
                                     node,
                                     node_info,
                                     selection,
                                     onnx_options,
                                     detector_options,
                                     face};
    for (size_t i = 0; i < sizeof structs / sizeof *structs; i++) {
        end = 0;
        structs[i]();
    }
    return 0;
}
