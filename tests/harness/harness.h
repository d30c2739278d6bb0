/*
 * Named test cases, and the main() that runs them:
 *
 *     PROGRAM [--backend NAME] [--list] [PREFIX ...] [-PREFIX ...]
 *
 * runs the cases whose names begin with any PREFIX (by default all) and with no -PREFIX. The exit
 * status is 1 if a case failed, 77 if all were skipped, and 2 for a wrong command line.
 * CONV_TEST_SEED sets the seed, and CONV_TEST_SCALE multiplies the number of random problems. An
 * OpenCL device that is no GPU gets a tenth of them.
 */
#ifndef CONV_TESTS_HARNESS_H
#define CONV_TESTS_HARNESS_H

#include <conv/conv.h>

#include <stdbool.h>

#define TEST_PRINTF(index) __attribute__((format(printf, index, (index) + 1)))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

typedef struct test_case {
    const char *name;
    void (*run)(void);
    struct test_case *next;
} test_case;

void test_register(test_case *test);

/* Defines a case; the body follows. */
#define TEST(name)                                                                                 \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void register_##name(void)                                 \
    {                                                                                              \
        static test_case test = {#name, name, NULL};                                               \
        test_register(&test);                                                                      \
    }                                                                                              \
    static void name(void)

/* Each check returns whether it held. A failed check fails the case, which continues. */
#define FAIL(...) test_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) test_check(__FILE__, __LINE__, #condition, condition)
#define CHECK_THAT(a, relation, b)                                                                 \
    test_compare(__FILE__, __LINE__, #a, (double)(a), #relation, (double)(b))
#define CHECK_EQUAL(actual, expected) CHECK_THAT(actual, ==, expected)
#define CHECK_TEXT(actual, expected) test_text(__FILE__, __LINE__, #actual, actual, expected)
#define CHECK_OK(call) test_status(__FILE__, __LINE__, #call, call, CONV_OK, "")
/* `words` are separated by spaces, and conv_last_error() must hold each. */
#define CHECK_ERROR(call, status, words) test_status(__FILE__, __LINE__, #call, call, status, words)

/* For preconditions: a failure ends the program. */
#define REQUIRE(condition) ((condition) ? (void)0 : (FAIL("%s", #condition), test_abandon()))
#define REQUIRE_OK(call) (CHECK_OK(call) ? (void)0 : test_abandon())

/* Marks the case as skipped; it should then return. */
void test_skip(const char *format, ...) TEST_PRINTF(1);

/* Sets the context that is printed with any failure or crash that follows. */
void test_note(const char *format, ...) TEST_PRINTF(1);

/* Whether the running case has failed. */
bool test_failed(void);

/* The argument of --backend, which is available; "cpu" without one. */
const char *test_backend(void);
bool test_backend_is_gpu(void);

/* Creates a context on that back end. A count of 0 takes the default number of threads. */
conv_context *test_context(int threads);

/* A seed derived from the running case's name, so that a case is the same whichever others run. */
uint64_t test_seed(void);

/* `count` times CONV_TEST_SCALE, and at least 1. */
int test_scaled(int count);

/* A permutation of 0 to `count` - 1, so that a scaled-down loop still covers varied indices. */
static inline int test_shuffled(int step, int count)
{
    return (int)((int64_t)step * 1000003 % count);
}

/*
 * Returns the path of a file under CONV_TEST_DATA, which is valid until the next call. If the file
 * is missing, returns NULL and skips the case.
 */
const char *test_data(const char *name);

/* Whether the child of a process with threads can start threads here. If not, the case skips. */
bool test_can_fork(void);

/* Whether there is room for tensors of over 2^31 elements. If not, the case skips. */
bool test_has_huge_memory(void);

/* What the macros call. Checks may be made from any thread. */
void test_fail(const char *file, int line, const char *format, ...) TEST_PRINTF(3);
bool test_check(const char *file, int line, const char *source, bool held);
bool test_compare(const char *file, int line, const char *source, double a, const char *relation,
                  double b);
bool test_text(const char *file, int line, const char *source, const char *actual,
               const char *expected);
bool test_status(const char *file, int line, const char *source, conv_status actual,
                 conv_status expected, const char *words);
_Noreturn void test_abandon(void);

#endif
