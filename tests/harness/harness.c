/* The test harness: case registration, checks, and main(). harness.h describes the command line. */
#define _XOPEN_SOURCE 700

#include "harness.h"

#include <ctype.h>
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { EXIT_USAGE = 2, EXIT_SKIPPED = 77, MAX_REPORTS_PER_CASE = 10 };

static test_case *cases;
static const char *backend = "cpu";
static conv_backend_info backend_info = CONV_BACKEND_INFO_INIT;
static uint64_t seed = 1;
static double scale = 1;
static int passed, failed, skipped;

static const test_case *running;
static atomic_int failures;
static char heading[256], note[2048], skip_reason[640];

void test_register(test_case *test)
{
    test_case **place = &cases;
    while (*place && strcmp((*place)->name, test->name) < 0)
        place = &(*place)->next;
    test->next = *place;
    *place = test;
}

#define FORMAT_INTO(text, format)                                                                  \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    vsnprintf(text, sizeof(text), format, arguments);                                              \
    va_end(arguments)

void test_skip(const char *format, ...)
{
    FORMAT_INTO(skip_reason, format);
}

bool test_can_fork(void)
{
#ifdef UNDER_EMULATOR
    test_skip("qemu 7 aborts when the child of a process with threads starts one");
    return false;
#else
    return true;
#endif
}

bool test_has_huge_memory(void)
{
    const double memory = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    if (sizeof(size_t) >= 8 && memory >= 7e9)
        return true;
    test_skip("this needs 64-bit addresses and 7 GB of memory");
    return false;
}

void test_note(const char *format, ...)
{
    FORMAT_INTO(note, format);
}

void test_fail(const char *file, int line, const char *format, ...)
{
    char message[2048];
    FORMAT_INTO(message, format);
    if (atomic_fetch_add(&failures, 1) < MAX_REPORTS_PER_CASE)
        printf("%s:%d: %s\n    %s%s\n", file, line, message, heading, note);
}

bool test_failed(void)
{
    return failures > 0;
}

bool test_check(const char *file, int line, const char *source, bool held)
{
    if (!held)
        test_fail(file, line, "%s is false", source);
    return held;
}

bool test_compare(const char *file, int line, const char *source, double a, const char *relation,
                  double b)
{
    const bool held = strcmp(relation, "!=") == 0
                          ? a != b
                          : (a < b && strchr(relation, '<')) || (a > b && strchr(relation, '>')) ||
                                (a == b && strchr(relation, '='));
    if (!held)
        test_fail(file, line, "%s is %.17g, expected %s %.17g", source, a, relation, b);
    return held;
}

bool test_text(const char *file, int line, const char *source, const char *actual,
               const char *expected)
{
    const bool held = actual && strcmp(actual, expected) == 0;
    if (!held)
        test_fail(file, line, "%s is '%s', expected '%s'", source, actual ? actual : "NULL",
                  expected);
    return held;
}

/* Whether `text` contains `word`. A number does not match inside a longer number. */
static bool contains_word(const char *text, const char *word, size_t length)
{
    for (const char *at = text; *at; at++) {
        if (strncmp(at, word, length) != 0)
            continue;
        const bool cut =
            (at > text && isdigit((unsigned char)at[-1])) || isdigit((unsigned char)at[length]);
        if (!cut || !isdigit((unsigned char)word[length - 1]))
            return true;
    }
    return false;
}

bool test_status(const char *file, int line, const char *source, conv_status actual,
                 conv_status expected, const char *words)
{
    char message[1024];
    snprintf(message, sizeof message, "%s", actual == CONV_OK ? "" : conv_last_error());
    bool held = actual == expected && (actual == CONV_OK || *message);
    for (const char *word = words; *word; word += strspn(word, " ")) {
        const size_t length = strcspn(word, " ");
        held = held && contains_word(message, word, length);
        word += length;
    }
    if (!held)
        test_fail(file, line, "%s gave %s '%s', expected %s %s", source, conv_status_name(actual),
                  message, conv_status_name(expected), words);
    return held;
}

const char *test_backend(void)
{
    return backend;
}

bool test_backend_is_gpu(void)
{
    return backend_info.is_gpu;
}

conv_context *test_context(int threads)
{
    conv_context_options options = CONV_CONTEXT_OPTIONS_INIT;
    conv_context *ctx;
    options.backend = backend;
    options.threads = threads;
    REQUIRE_OK(conv_context_create(&options, &ctx));
    return ctx;
}

uint64_t test_seed(void)
{
    uint64_t hash = seed;
    for (const char *letter = running->name; *letter; letter++)
        hash = (hash ^ (unsigned char)*letter) * 0x100000001b3u;
    return hash;
}

int test_scaled(int count)
{
    return (int)fmin(fmax(count * scale, 1), INT32_MAX);
}

const char *test_data(const char *name)
{
    static char path[4096];
    const char *folder = getenv("CONV_TEST_DATA");
    snprintf(path, sizeof path, "%s/%s", folder ? folder : "", name);
    if (folder && *folder && access(path, R_OK) == 0)
        return path;
    test_skip("CONV_TEST_DATA does not name a folder that holds %s", name);
    return NULL;
}

static int summarize(void)
{
    printf("%d passed, %d failed, %d skipped\n", passed, failed, skipped);
    return failed ? EXIT_FAILURE : passed ? EXIT_SUCCESS : EXIT_SKIPPED;
}

void test_abandon(void)
{
    printf("FAIL  %s, and the remaining cases were not run\n", running->name);
    failed++;
    summarize();
    _Exit(EXIT_FAILURE);
}

static struct sigaction earlier_fault_action;

/*
 * The SIGSEGV handler. It restores the earlier one, so the fault recurs for a sanitizer or a core
 * dump.
 */
static void report_fault(int signal_number)
{
    const char *const parts[] = {"memory fault\n    ", heading, note, "\n"};
    for (int i = 0; i < COUNT_OF(parts); i++)
        if (write(STDOUT_FILENO, parts[i], strlen(parts[i])) < 0)
            break;
    sigaction(signal_number, &earlier_fault_action, NULL);
}

static void run_case(const test_case *test)
{
    running = test;
    failures = 0;
    *note = *skip_reason = '\0';
    snprintf(heading, sizeof heading, "in %s on %s, CONV_TEST_SEED=%" PRIu64 ". ", test->name,
             backend, seed);
    if (backend_info.available)
        test->run();
    else
        test_skip("%s", backend_info.reason);

    if (failures) {
        failed++;
        printf("FAIL  %s\n", test->name);
    } else if (*skip_reason) {
        skipped++;
        printf("skip  %s: %s\n", test->name, skip_reason);
    } else {
        passed++;
        printf("ok    %s\n", test->name);
    }
}

static bool begins_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_selected(const test_case *test, char **prefixes)
{
    bool any_named = false, named = false;
    for (; *prefixes; prefixes++) {
        if (**prefixes != '-') {
            any_named = true;
            named = named || begins_with(test->name, *prefixes);
        } else if (begins_with(test->name, *prefixes + 1)) {
            return false;
        }
    }
    return named || !any_named;
}

static _Noreturn void usage_error(const char *problem, const char *value)
{
    fprintf(stderr, "%s: %s\narguments: [--backend NAME] [--list] [PREFIX ...] [-PREFIX ...]\n",
            problem, value);
    exit(EXIT_USAGE);
}

static void read_environment(void)
{
    char *end;
    const char *text = getenv("CONV_TEST_SEED");
    if (text && *text) {
        seed = strtoull(text, &end, 10);
        if (*end)
            usage_error("CONV_TEST_SEED is not a whole number", text);
    }
    text = getenv("CONV_TEST_SCALE");
    if (text && *text) {
        scale = strtod(text, &end);
        if (*end || !(scale > 0))
            usage_error("CONV_TEST_SCALE is not a positive number", text);
    }
}

/* Whether the GPU back end has only CPU devices, as with PoCL. Those are many times slower. */
static bool has_only_cpu_devices(void)
{
    conv_device_info device = CONV_DEVICE_INFO_INIT;
    for (int i = 0; i < backend_info.device_count && !device.is_gpu; i++)
        conv_device_query(backend, i, &device);
    return backend_info.is_gpu && !device.is_gpu;
}

int main(int argc, char **argv)
{
    bool list = false;
    char **prefixes = argv + (argc > 0);
    for (; *prefixes && begins_with(*prefixes, "--"); prefixes++) {
        if (strcmp(*prefixes, "--list") == 0)
            list = true;
        else if (strcmp(*prefixes, "--backend") == 0 && prefixes[1])
            backend = *++prefixes;
        else
            usage_error("unknown or incomplete option", *prefixes);
    }
    for (char **prefix = prefixes; *prefix; prefix++) {
        const test_case *test = cases;
        while (test && !begins_with(test->name, *prefix))
            test = test->next;
        if (!test && **prefix != '-')
            usage_error("no case begins with", *prefix);
    }
    read_environment();
    if (conv_backend_query(backend, &backend_info) != CONV_OK)
        usage_error("--backend", conv_last_error());

    scale *= has_only_cpu_devices() ? 0.1 : 1;

    setvbuf(stdout, NULL, _IOLBF, 0);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = report_fault}, &earlier_fault_action);
    for (const test_case *test = cases; test; test = test->next) {
        if (is_selected(test, prefixes) && list)
            puts(test->name);
        else if (is_selected(test, prefixes))
            run_case(test);
    }
    return list ? EXIT_SUCCESS : summarize();
}
