/* Allocates guarded tensors with mmap() and mprotect(), and fills and compares tensor views. */
#define _DEFAULT_SOURCE

#include "guarded.h"

#include "harness.h"
#include "reference.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* A multiple of any page size, and long enough that a stray row rarely jumps over it. */
enum { GUARD_BYTES = 1 << 16 };

/*
 * The poison byte. 0xff is NaN in f32, but would often be the right value of a saturated integer.
 */
static int poison_of(conv_type type)
{
    return type == CONV_F32 || type == CONV_F64 ? 0xff : 0xa5;
}

guarded guarded_create(conv_tensor layout, guard_side side)
{
    int64_t below = 0, above = conv_type_size(layout.type);
    for (int axis = 0; axis < layout.rank; axis++) {
        const int64_t span = (layout.size[axis] - 1) * layout.stride[axis];
        if (span < 0)
            below -= span;
        else
            above += span;
    }
    const int64_t page = sysconf(_SC_PAGESIZE);
    const int64_t bytes = (below + above + page - 1) / page * page;
    const size_t mapped = (size_t)bytes + 2 * GUARD_BYTES;
    unsigned char *mapping = mmap(NULL, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(mapping != MAP_FAILED);

    guarded tensor = {layout, mapping + GUARD_BYTES, (size_t)bytes};
    REQUIRE(mprotect(tensor.memory, tensor.bytes, PROT_READ | PROT_WRITE) == 0);
    tensor.view.data = tensor.memory;
    tensor.view.offset = side == GUARD_AT_START ? below : bytes - above;
    tensor.view.memory = CONV_HOST;
    guarded_poison(&tensor);
    return tensor;
}

void guarded_destroy(guarded *tensor)
{
    if (tensor->memory)
        munmap(tensor->memory - GUARD_BYTES, tensor->bytes + 2 * GUARD_BYTES);
    *tensor = (guarded){0};
}

guarded guarded_copy(const guarded *tensor)
{
    const int64_t bytes = (int64_t)tensor->bytes;
    guarded copy = guarded_create(conv_tensor_dense(NULL, CONV_U8, 1, &bytes), GUARD_AT_START);
    memcpy(copy.memory, tensor->memory, tensor->bytes);
    copy.view = tensor->view;
    copy.view.data = copy.memory;
    return copy;
}

bool guarded_equal(const guarded *a, const guarded *b)
{
    return a->bytes == b->bytes && memcmp(a->memory, b->memory, a->bytes) == 0;
}

void guarded_poison(const guarded *tensor)
{
    memset(tensor->memory, poison_of(tensor->view.type), tensor->bytes);
}

bool guarded_is_untouched(const guarded *tensor)
{
    return tensor->memory[0] == poison_of(tensor->view.type) &&
           memcmp(tensor->memory, tensor->memory + 1, tensor->bytes - 1) == 0;
}

void guarded_erase_view(const guarded *tensor)
{
    const conv_tensor image = reference_image(&tensor->view);
    const int64_t size = conv_type_size(image.type);
    const int64_t run = image.stride[3] == size ? image.size[3] : 1;
    FOR_EACH_ROW (image, n, c, y) {
        char *row = reference_address(&image, n, c, y, 0);
        for (int64_t x = 0; x < image.size[3]; x += run)
            memset(row + x * image.stride[3], poison_of(image.type), (size_t)(run * size));
    }
}

static void store(void *element, conv_type type, double value)
{
    if (type == CONV_U8)
        *(uint8_t *)element = (uint8_t)reference_round(type, value);
    else if (type == CONV_U16)
        *(uint16_t *)element = (uint16_t)reference_round(type, value);
    else if (type == CONV_I16)
        *(int16_t *)element = (int16_t)reference_round(type, value);
    else if (type == CONV_F64)
        *(double *)element = value;
    else
        *(float *)element = (float)value;
}

void tensor_store(const conv_tensor *view, int64_t n, int64_t c, int64_t y, int64_t x, double value)
{
    store(reference_address(view, n, c, y, x), view->type, value);
}

void tensor_fill(const conv_tensor *view, rng *random, double low, double high)
{
    const conv_tensor image = reference_image(view);
    FOR_EACH_ROW (image, n, c, y) {
        char *row = reference_address(&image, n, c, y, 0);
        for (int64_t x = 0; x < image.size[3]; x++)
            store(row + x * image.stride[3], image.type, random_real(random, low, high));
    }
}

bool tensor_equal(const conv_tensor *a, const conv_tensor *b)
{
    const conv_tensor image = reference_image(a);
    const size_t size = (size_t)conv_type_size(a->type);
    FOR_EACH_ROW (image, n, c, y)
        for (int64_t x = 0; x < image.size[3]; x++)
            if (memcmp(reference_address(a, n, c, y, x), reference_address(b, n, c, y, x), size) !=
                0)
                return false;
    return true;
}

int64_t tensor_count_nonfinite(const conv_tensor *view)
{
    const conv_tensor image = reference_image(view);
    int64_t count = 0;
    if (image.type != CONV_F32 && image.type != CONV_F64)
        return 0;
    FOR_EACH_ROW (image, n, c, y) {
        const char *row = reference_address(&image, n, c, y, 0);
        for (int64_t x = 0; x < image.size[3]; x++)
            count += !isfinite(reference_sample(image.type, row + x * image.stride[3]));
    }
    return count;
}
