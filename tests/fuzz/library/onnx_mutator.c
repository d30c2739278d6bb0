/*
 * Changing bytes seldom leaves a model that parses. So most of the time this changes one field of
 * the parsed model instead: a number, a name, or the length of a list.
 */
#include "random.h"
#include "schema.pb-c.h"

#include <math.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

enum { HEAP_BYTES = 1 << 20, MOST_SLOTS = 4096 };

typedef struct slot {
    const ProtobufCFieldDescriptor *field;
    char *value;
    char **list; /* NULL unless it is an element of a list. */
    size_t *count;
} slot;

static _Alignas(16) char heap[HEAP_BYTES];
static size_t heap_used;
static slot slots[MOST_SLOTS];
static int slot_count;

static void *take(void *user, size_t bytes)
{
    (void)user;
    bytes = (bytes + 15) / 16 * 16;
    if (bytes > HEAP_BYTES - heap_used)
        return NULL;
    heap_used += bytes;
    return heap + heap_used - bytes;
}

static void leave(void *user, void *memory)
{
    (void)user, (void)memory;
}

static size_t bytes_of(ProtobufCType type)
{
    return type == PROTOBUF_C_TYPE_BYTES ? sizeof(ProtobufCBinaryData)
           : type == PROTOBUF_C_TYPE_STRING || type == PROTOBUF_C_TYPE_MESSAGE ? sizeof(void *)
           : type == PROTOBUF_C_TYPE_INT64 || type == PROTOBUF_C_TYPE_DOUBLE   ? 8
                                                                               : 4;
}

/* Of a long list of weights, only the first few. */
static void gather(ProtobufCMessage *message)
{
    for (unsigned f = 0; message && f < message->descriptor->n_fields; f++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[f];
        char *member = (char *)message + field->offset;
        char *quantifier = (char *)message + field->quantifier_offset;
        const bool is_list = field->label == PROTOBUF_C_LABEL_REPEATED;
        const size_t count = is_list                    ? *(size_t *)quantifier
                             : field->quantifier_offset ? *(protobuf_c_boolean *)quantifier != 0
                                                        : 1;
        for (size_t i = 0; i < count && (i < 4 || field->type != PROTOBUF_C_TYPE_FLOAT); i++) {
            char *value = is_list ? *(char **)member + i * bytes_of(field->type) : member;
            if (slot_count < MOST_SLOTS)
                slots[slot_count++] =
                    (slot){field, value, is_list ? (char **)member : NULL, (size_t *)quantifier};
            if (field->type == PROTOBUF_C_TYPE_MESSAGE)
                gather(*(ProtobufCMessage **)value);
        }
    }
}

static const slot *any_slot(rng *random)
{
    return &slots[random_int(random, 0, slot_count - 1)];
}

static void change_length(const slot *at, rng *random)
{
    const size_t item = bytes_of(at->field->type), before = (size_t)(at->value - *at->list);
    const size_t after = *at->count * item - before;
    char *list = take(NULL, before + after + item);
    if (!list)
        return;
    const bool repeats = random_chance(random, 50);
    memcpy(list, *at->list, before + item);
    if (repeats)
        memcpy(list + before + item, at->value, after);
    else
        memcpy(list + before, at->value + item, after - item);
    *at->list = list;
    *at->count = repeats ? *at->count + 1 : *at->count - 1;
}

static void change_value(const slot *at, rng *random)
{
    static const float reals[] = {0, 0.5F, 1, 2, 3, -1, 0.3F, 1e-40F, 1e9F, 3e38F, INFINITY, NAN};
    const uint64_t power = UINT64_C(1) << random_int(random, 0, 63);
    const uint64_t near = power + (uint64_t)random_int(random, -1, 1);
    const uint64_t far = random_chance(random, 25) ? 0 - near : near;
    const int64_t number = random_chance(random, 80) ? random_int(random, -3, 9) : (int64_t)far;
    if (at->field->type == PROTOBUF_C_TYPE_INT64) {
        *(int64_t *)at->value = number;
    } else if (at->field->type == PROTOBUF_C_TYPE_ENUM) {
        *(int32_t *)at->value = (int32_t)random_int(random, 0, 17);
    } else if (at->field->type == PROTOBUF_C_TYPE_FLOAT) {
        *(float *)at->value = reals[random_int(random, 0, sizeof reals / sizeof *reals - 1)];
    } else { /* Takes the value of a like field: another operator, input or attribute. */
        const slot *other = any_slot(random);
        for (int i = 0; i < 100 && other->field != at->field; i++)
            other = any_slot(random);
        if (other->field == at->field)
            memmove(at->value, other->value, bytes_of(at->field->type));
    }
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    ProtobufCAllocator allocator = {take, leave, NULL};
    rng random = {seed};
    heap_used = 0;
    slot_count = 0;
    Convi__Model *model =
        random_chance(&random, 85) ? convi__model__unpack(&allocator, size, data) : NULL;
    if (model)
        gather(&model->base);
    if (slot_count == 0)
        return LLVMFuzzerMutate(data, size, max_size);

    const slot *at = any_slot(&random);
    for (int i = 0; i < 2 && at->field->type != PROTOBUF_C_TYPE_INT64; i++)
        at = any_slot(&random);
    if (at->list && random_chance(&random, 15))
        change_length(at, &random);
    else
        change_value(at, &random);
    return convi__model__get_packed_size(model) <= max_size ? convi__model__pack(model, data)
                                                            : size;
}
