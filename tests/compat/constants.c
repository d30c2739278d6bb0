/* The value of each enumerator and constant, and what the inline functions fill in. */
#include "check.h"

static void enumerators(void)
{
    CHECK(CONV_OK == 0 && CONV_ERR_ARGUMENT == 1 && CONV_ERR_UNSUPPORTED == 2);
    CHECK(CONV_ERR_UNAVAILABLE == 3 && CONV_ERR_MEMORY == 4 && CONV_ERR_DEVICE == 5);
    CHECK(CONV_ERR_LIMIT == 6);
    CHECK(CONV_F32 == 0 && CONV_U8 == 1 && CONV_U16 == 2 && CONV_I64 == 3);
    CHECK(CONV_HOST == 0 && CONV_DEVICE == 1);
    CHECK(CONV_BUFFER_DEVICE == 0 && CONV_BUFFER_PAGE_LOCKED == 1);
    CHECK(CONV_ROWS_PACKED == 0 && CONV_ROWS_PITCHED == 1);
    CHECK(CONV_PRECISION_F32 == 0 && CONV_PRECISION_TF32 == 1);
    CHECK(CONV_BORDER_CONSTANT == 0 && CONV_BORDER_REPLICATE == 1 && CONV_BORDER_REFLECT == 2);
    CHECK(CONV_BORDER_REFLECT101 == 3 && CONV_BORDER_WRAP == 4);
    CHECK(CONV_PAD_EXPLICIT == 0 && CONV_PAD_SAME == 1);
    CHECK(CONV_POOL_AVERAGE == 0 && CONV_POOL_MAX == 1);
    CHECK(CONV_MISSING_NONE == 0 && CONV_MISSING_NAN == 1 && CONV_MISSING_VALUE == 2);
    CHECK(CONV_MISSING_VALUE_TO_NAN == 3 && CONV_MISSING_ALPHA == 4);
    CHECK(CONV_I16 == 4);
    CHECK(CONV_RESIZE_LINEAR == 0 && CONV_RESIZE_CUBIC == 1 && CONV_RESIZE_AREA == 2);
    CHECK(CONV_RESIZE_NEAREST == 3 && CONV_EDGE_EXCLUDE == 0 && CONV_EDGE_REPLICATE == 1);
    CHECK(CONV_RANK_MEDIAN == 0 && CONV_RANK_MIN == 1 && CONV_RANK_MAX == 2);
    CHECK(CONV_RANK_OPEN == 3 && CONV_RANK_CLOSE == 4);
    CHECK(CONV_RANK_TOPHAT == 5 && CONV_RANK_BLACKHAT == 6);
    CHECK(CONV_ZNCC == 0 && CONV_NCC == 1 && CONV_CCORR == 2 && CONV_SSD == 3);
    CHECK(CONV_UNREAD == -1);
    CHECK(CONV_F64 == 5 && CONV_ELEMENT_FLOAT == 1 && CONV_ELEMENT_DOUBLE == 11);
    CHECK(CONV_ELEMENT_UINT8 == 2 && CONV_ELEMENT_INT8 == 3 && CONV_ELEMENT_BOOL == 9);
    CHECK(CONV_ELEMENT_UINT16 == 4 && CONV_ELEMENT_INT16 == 5);
    CHECK(CONV_ELEMENT_INT32 == 6 && CONV_ELEMENT_INT64 == 7);
    CHECK(CONV_ATTRIBUTE_INTS == 0 && CONV_ATTRIBUTE_FLOATS == 1 && CONV_ATTRIBUTE_TEXT == 2);
    CHECK(CONV_ATTRIBUTE_TENSOR == 3 && CONV_ATTRIBUTE_OTHER == 4);
    CHECK(CONV_RGB == 0 && CONV_BGR == 1);
    CHECK(CONV_RIGHT_EYE == 0 && CONV_LEFT_EYE == 1 && CONV_NOSE_TIP == 2);
    CHECK(CONV_RIGHT_MOUTH_CORNER == 3 && CONV_LEFT_MOUTH_CORNER == 4);
    CHECK(sizeof(conv_status) == sizeof(int) && sizeof(conv_type) == sizeof(int));
}

static void macros(void)
{
    CHECK(CONV_MAX_RANK == 8 && CONV_MAX_THREADS >= 1024);
    CHECK(CONV_POOL_GLOBAL + 1 == 0);
    CHECK(CONV_NET_ANY + 1 == 0);

    char version[64];
    snprintf(version, sizeof version, "%d.%d.%d", CONV_VERSION_MAJOR, CONV_VERSION_MINOR,
             CONV_VERSION_PATCH);
    CHECK_TEXT(conv_version(), version);
}

static int has_axes(const int64_t *axes, int64_t n, int64_t c, int64_t h, int64_t w)
{
    return axes[0] == n && axes[1] == c && axes[2] == h && axes[3] == w;
}

static void views(void)
{
    static float data[120];
    CHECK(conv_type_size(CONV_F32) == 4 && conv_type_size(CONV_U8) == 1);
    CHECK(conv_type_size(CONV_U16) == 2 && conv_type_size(CONV_I64) == 8);

    conv_tensor t = conv_tensor_dense(data, CONV_U16, 3, (const int64_t[]){2, 3, 4});
    CHECK(t.data == data && t.offset == 0 && t.memory == CONV_HOST && t.type == CONV_U16);
    CHECK(t.rank == 3 && has_axes(t.size, 2, 3, 4, 0) && has_axes(t.stride, 24, 8, 2, 0));
    t = conv_tensor_vector(data, 7);
    CHECK(t.rank == 1 && t.type == CONV_F32 && t.size[0] == 7 && t.stride[0] == 4);
    t = conv_tensor_matrix(data, 2, 3);
    CHECK(t.rank == 2 && has_axes(t.size, 2, 3, 0, 0) && has_axes(t.stride, 12, 4, 0, 0));
    t = conv_tensor_planar(data, CONV_U8, 2, 3, 4, 5);
    CHECK(t.rank == 4 && has_axes(t.size, 2, 3, 4, 5) && has_axes(t.stride, 60, 20, 5, 1));
    t = conv_tensor_interleaved(data, CONV_U8, 2, 3, 4, 5);
    CHECK(has_axes(t.size, 2, 3, 4, 5) && has_axes(t.stride, 60, 1, 15, 3));
    t = conv_tensor_pitched(data, CONV_U8, 3, 4, 5, 16);
    CHECK(has_axes(t.size, 1, 3, 4, 5) && t.stride[1] == 1 && t.stride[2] == 16);
    t = conv_tensor_slice(t, 1, 1, 2);
    CHECK(t.offset == 1 && has_axes(t.size, 1, 2, 4, 5));
    t = conv_tensor_region(t, 1, 2, 3, 2);
    CHECK(t.data == data && t.offset == 23 && has_axes(t.size, 1, 2, 3, 2));
}

int main(void)
{
    enumerators();
    macros();
    views();
    return 0;
}
