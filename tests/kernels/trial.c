/* Runs the trials of trial.h: their random data, guarded buffers, comparison and coverage. */
#include "trial.h"

#include "backend/context.h"
#include "base/float_mode.h"
#include "guarded.h"
#include "reference.h"

#include <string.h>

/* A new table in convi_kernels needs checks, and a CHECK_CALLED() in the case of its family. */
ASSERT_MEMBERS(convi_kernels, 29, 2);

enum { MAX_BUFFERS = 16, MAX_BYTES = 1 << 19, CANARY_BYTES = 512, POISON = 0x7b, MAX_SLOTS = 512 };

typedef struct buffer {
    guarded pages; /* They are mapped once, and reused by every trial. */
    unsigned char *first, *end, *canaries_first, *canaries_end;
    conv_type type;
    bool is_compared;
} buffer;

struct trial trial;

static struct {
    const convi_kernels *scalar;
    buffer buffers[2][MAX_BUFFERS]; /* Indexed by trial.is_reference. */
    int buffer_count, index;
    rng random;
    double absolute, relative;
    const void *called[MAX_SLOTS];
    int called_count;
} state;

/* A table is a constant, so it outlives the context, which this destroys. */
static const convi_kernels *take_kernels(conv_context *ctx)
{
    const convi_kernels *kernels = ctx->kernels;
    conv_context_destroy(ctx);
    return kernels;
}

bool trials_begin(void)
{
    if (test_backend_is_gpu()) {
        test_skip("a GPU back end has no microkernels of its own");
        return false;
    }
    conv_context_options options = CONV_CONTEXT_OPTIONS_INIT;
    conv_context *scalar = NULL;
    options.backend = "scalar";
    REQUIRE_OK(conv_context_create(&options, &scalar));
    state.scalar = take_kernels(scalar);
    trial.tested = take_kernels(test_context(1));
    trial.lanes = trial.tested->lanes;
    return true;
}

static bool was_called(const void *slot)
{
    for (int i = state.called_count - 1; i >= 0; i--)
        if (state.called[i] == slot)
            return true;
    return false;
}

void mark_called(const void *slot)
{
    if (trial.is_reference || was_called(slot))
        return;
    REQUIRE(state.called_count < MAX_SLOTS);
    state.called[state.called_count++] = slot;
}

void check_called(const char *name, const void *slots, size_t bytes)
{
    void (*function)(void);
    test_note("row %d", trial.row);
    for (size_t at = 0; at < bytes; at += sizeof function) {
        memcpy(&function, (const char *)slots + at, sizeof function);
        if (function && !was_called((const char *)slots + at))
            FAIL("no check calls function %zu of %s", at / sizeof function, name);
    }
}

int draw(ptrdiff_t low, ptrdiff_t high)
{
    return (int)random_int(&state.random, low, high);
}

bool chance(int percent)
{
    return random_chance(&state.random, percent);
}

int sweep(int low, int high)
{
    return low + test_shuffled(state.index, high - low + 1);
}

int any_count(void)
{
    return sweep(1, 9 * trial.lanes + 8);
}

float fraction(void)
{
    return (float)((int)((random_bits(&state.random) >> 32) * 129 >> 32) - 64) / 64;
}

conv_type any_sample_type(void)
{
    conv_type type;
    do
        type = (conv_type)draw(0, 15);
    while (!convi_set_has_type(CONVI_TYPES_WITHIN_F32, type));
    return type;
}

convi_activation any_activation(void)
{
    return (convi_activation){chance(70) ? fraction() - 1 : -INFINITY,
                              chance(50) ? fraction() + 1 : INFINITY};
}

convi_area any_area(int rows, int min_columns, int unit)
{
    const ptrdiff_t columns = convi_round_up(min_columns - 1 + any_count(), unit);
    return (convi_area){rows, columns, columns + draw(0, 5)};
}

static void *allocate(conv_type type, ptrdiff_t count, bool is_aligned, bool is_compared)
{
    const ptrdiff_t size = (ptrdiff_t)conv_type_size(type), bytes = count * size;
    REQUIRE(state.buffer_count < MAX_BUFFERS && bytes >= 0 && bytes <= MAX_BYTES - CANARY_BYTES);
    buffer *b = &state.buffers[trial.is_reference][state.buffer_count++];
    if (!b->pages.memory)
        b->pages = guarded_create(conv_tensor_dense(NULL, CONV_U8, 1, &(int64_t){MAX_BYTES}),
                                  GUARD_AT_START);
    const int side = is_aligned ? 0 : draw(0, 3);
    const ptrdiff_t offset = side == 0 ? 0 : side == 1 ? draw(1, 63) * size : MAX_BYTES - bytes;
    b->first = b->pages.memory + offset;
    b->end = b->first + bytes;
    b->canaries_first = b->first - convi_min(offset, CANARY_BYTES);
    b->canaries_end = b->end + convi_min(MAX_BYTES - offset - bytes, CANARY_BYTES);
    b->type = type;
    b->is_compared = is_compared;
    memset(b->canaries_first, POISON, (size_t)(b->canaries_end - b->canaries_first));
    return b->first;
}

void *output(conv_type type, ptrdiff_t count)
{
    return allocate(type, count, false, true);
}

void *aligned_output(conv_type type, ptrdiff_t count)
{
    return allocate(type, count, true, true);
}

void *scratch(conv_type type, ptrdiff_t count)
{
    return allocate(type, count, false, false);
}

float *fractions(ptrdiff_t count)
{
    float *values = output(CONV_F32, count);
    for (ptrdiff_t i = 0; i < count; i++)
        values[i] = fraction();
    return values;
}

/* Half of the buffers get none, and the others few enough that most sums stay finite. */
static float *add_special_values(float *values, ptrdiff_t count, bool has_extremes)
{
    static const float SPECIAL[] = {NAN,     INFINITY, -INFINITY, 0,      -0.0f,   FLT_MAX,
                                    FLT_MIN, -FLT_MAX, 0x1p31f,   255.5f, 65535.5f};
    for (int left = count > 0 && chance(50) ? draw(1, 6) : 0; left > 0; left--)
        values[draw(0, count - 1)] = SPECIAL[draw(0, has_extremes ? COUNT_OF(SPECIAL) - 1 : 4)];
    return values;
}

float *hard_fractions(ptrdiff_t count)
{
    return add_special_values(fractions(count), count, false);
}

float *any_floats(ptrdiff_t count)
{
    float *values = output(CONV_F32, count);
    for (ptrdiff_t i = 0; i < count; i++) /* Halves are the ties of rounding to an integer. */
        values[i] = chance(20) ? (float)draw(-9, 600) / 2
                               : (float)ldexp(random_real(&state.random, -1, 1), draw(-6, 18));
    return add_special_values(values, count, true);
}

void *samples(conv_type type, ptrdiff_t count)
{
    if (type == CONV_F64) {
        double *values = output(type, count);
        for (ptrdiff_t i = 0; i < count; i++)
            values[i] = fraction();
        return values;
    }
    if (!convi_is_integer(type))
        return hard_fractions(count);
    unsigned char *bytes = output(type, count);
    const bool is_white = chance(5);
    for (size_t i = 0; i < (size_t)count * conv_type_size(type); i++)
        bytes[i] = is_white ? UINT8_MAX : (unsigned char)random_bits(&state.random);
    return bytes;
}

double get(conv_type type, const void *array, ptrdiff_t index)
{
    const char *at = (const char *)array + index * (ptrdiff_t)conv_type_size(type);
    return type == CONV_F64 ? *(const double *)at : convi_sample(type, at);
}

void put(conv_type type, void *array, ptrdiff_t index, double value)
{
    switch (type) {
    case CONV_F32:
        ((float *)array)[index] = (float)value;
        break;
    case CONV_F64:
        ((double *)array)[index] = value;
        break;
    case CONV_U8:
        ((uint8_t *)array)[index] = (uint8_t)reference_round(type, value);
        break;
    case CONV_U16:
        ((uint16_t *)array)[index] = (uint16_t)reference_round(type, value);
        break;
    case CONV_I16:
        ((int16_t *)array)[index] = (int16_t)reference_round(type, value);
        break;
    case CONV_I64:
        FAIL("no kernel takes i64");
    }
}

void result(double value)
{
    *(double *)output(CONV_F64, 1) = value;
}

void discard(float *first, ptrdiff_t count)
{
    memset(first, POISON, (size_t)count * sizeof *first);
}

void tolerate(double absolute, double relative)
{
    state.absolute = absolute;
    state.relative = relative;
}

static bool is_poison(const unsigned char *first, const unsigned char *end)
{
    return first == end ||
           (*first == POISON && memcmp(first, first + 1, (size_t)(end - first - 1)) == 0);
}

/*
 * Any NaN equals any other, and the signs of zero are equal. Floats may differ by a denormal, which
 * ARMv7 flushes to zero in vectors but not in scalars.
 */
static bool is_close(conv_type type, double actual, double expected)
{
    if (convi_is_integer(type) || !isfinite(expected))
        return actual == expected || (isnan(actual) && isnan(expected));
    const double denormal = type == CONV_F32 ? FLT_MIN : 0;
    return fabs(actual - expected) <= denormal + state.absolute + state.relative * fabs(expected);
}

static bool compare(int index)
{
    const buffer *actual = &state.buffers[0][index], *expected = &state.buffers[1][index];
    const size_t bytes = (size_t)(actual->end - actual->first);
    if (!is_poison(actual->canaries_first, actual->first) ||
        !is_poison(actual->end, actual->canaries_end)) {
        FAIL("a write outside buffer %d", index);
        return false;
    }
    if (!actual->is_compared || memcmp(actual->first, expected->first, bytes) == 0)
        return true;
    const conv_type type = actual->type;
    const ptrdiff_t count = (ptrdiff_t)(bytes / conv_type_size(type));
    for (ptrdiff_t i = 0; i < count; i++) {
        const double a = get(type, actual->first, i), e = get(type, expected->first, i);
        if (!is_close(type, a, e)) {
            FAIL("element %td of %td in buffer %d is %.9g, not %.9g", i, count, index, a, e);
            return false;
        }
    }
    return true;
}

static void run_check(const char *name, void (*check)(void), bool is_reference, uint64_t seed)
{
    test_note("%s, row %d, trial %d%s", name, trial.row, state.index,
              is_reference ? ", as the reference" : "");
    trial.is_reference = is_reference;
    trial.active = is_reference ? state.scalar : trial.tested;
    state.random = (rng){seed};
    state.buffer_count = 0;
    tolerate(0, 0);
    const convi_float_mode mode = convi_float_mode_enter();
    check();
    CALL(fence)();
    convi_float_mode_leave(mode);
}

/* Stops at the first trial that fails. CONV_TEST_SCALE only adds trials, to keep each sweep whole.
 */
void run_trials(const char *name, void (*check)(void), int count)
{
    rng seeds = {test_seed() + (uint64_t)trial.row};
    for (state.index = 0; state.index < convi_max(count, test_scaled(count)); state.index++) {
        const uint64_t seed = random_bits(&seeds);
        run_check(name, check, true, seed);
        const int buffer_count = state.buffer_count;
        run_check(name, check, false, seed);
        REQUIRE(state.buffer_count == buffer_count);
        for (int i = 0; i < buffer_count; i++)
            if (!compare(i))
                return;
    }
}
