/*
 * A structure-aware mutator for libFuzzer. Changing bytes seldom leaves a model that parses, so
 * this usually changes one field of the parsed model: a number, a name, or the length of a list.
 */
#include "random.h"
#include "schema.pb-c.h"

#include <math.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

enum { ARENA_BYTES = 1 << 20, MAX_FIELDS = 4096 };

typedef struct field_ref {
    const ProtobufCFieldDescriptor *field;
    char *value;
    char **list; /* NULL unless it is an element of a list. */
    size_t *count;
} field_ref;

static _Alignas(16) char arena[ARENA_BYTES];
static size_t arena_used;
static field_ref field_refs[MAX_FIELDS];
static int field_count;

static void *arena_allocate(void *user, size_t bytes)
{
    (void)user;
    bytes = (bytes + 15) / 16 * 16;
    if (bytes > ARENA_BYTES - arena_used)
        return NULL;
    arena_used += bytes;
    return arena + arena_used - bytes;
}

static void arena_free(void *user, void *memory)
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

/*
 * Lists a message's fields recursively in `field_refs`. Of a list of floats it takes the first
 * four.
 */
static void list_fields(ProtobufCMessage *message)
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
            if (field_count < MAX_FIELDS)
                field_refs[field_count++] = (field_ref){
                    field, value, is_list ? (char **)member : NULL, (size_t *)quantifier};
            if (field->type == PROTOBUF_C_TYPE_MESSAGE)
                list_fields(*(ProtobufCMessage **)value);
        }
    }
}

static const field_ref *any_field(rng *random)
{
    return &field_refs[random_int(random, 0, field_count - 1)];
}

static void change_length(const field_ref *at, rng *random)
{
    const size_t item = bytes_of(at->field->type), before = (size_t)(at->value - *at->list);
    const size_t after = *at->count * item - before;
    char *list = arena_allocate(NULL, before + after + item);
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

static void change_value(const field_ref *at, rng *random)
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
    } else { /* Copies the same field of another operator, input or attribute. */
        const field_ref *other = any_field(random);
        for (int i = 0; i < 100 && other->field != at->field; i++)
            other = any_field(random);
        if (other->field == at->field)
            memmove(at->value, other->value, bytes_of(at->field->type));
    }
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    ProtobufCAllocator allocator = {arena_allocate, arena_free, NULL};
    rng random = {seed};
    arena_used = 0;
    field_count = 0;
    Convi__Model *model =
        random_chance(&random, 85) ? convi__model__unpack(&allocator, size, data) : NULL;
    if (model)
        list_fields(&model->base);
    if (field_count == 0)
        return LLVMFuzzerMutate(data, size, max_size);

    const field_ref *at = any_field(&random);
    for (int i = 0; i < 2 && at->field->type != PROTOBUF_C_TYPE_INT64; i++)
        at = any_field(&random);
    if (at->list && random_chance(&random, 15))
        change_length(at, &random);
    else
        change_value(at, &random);
    return convi__model__get_packed_size(model) <= max_size ? convi__model__pack(model, data)
                                                            : size;
}
