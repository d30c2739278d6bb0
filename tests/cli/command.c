/* Runs the command in a scratch folder, and checks its status, messages and files. */
#include "command.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static char scratch[PATH_MAX], line[2 * PATH_MAX];
static char *output, *messages;
static int last_status;

static void remove_scratch(void)
{
    if (chdir("/") != 0 || system("rm -rf \"$CONV_TEST_SCRATCH\"") != 0)
        perror(scratch);
}

static void make_absolute(const char *variable)
{
    const char *value = getenv(variable);
    char path[PATH_MAX];

    if (value && realpath(value, path))
        setenv(variable, path, 1);
}

/* Relative paths must be resolved before the working folder changes. */
__attribute__((constructor)) static void resolve_paths(void)
{
    char path[PATH_MAX + sizeof "conv"];

    if (realpath("/proc/self/exe", path)) {
        memcpy(strrchr(path, '/') + 1, "conv", sizeof "conv");
        setenv("CONV_TEST_COMMAND", path, 0);
    }
    setenv("CONV_TEST_EMULATOR", EMULATOR, 0);
    make_absolute("CONV_TEST_COMMAND");
    make_absolute("CONV_TEST_DATA");
}

static void enter_scratch(void)
{
    const char *parent = getenv("TMPDIR");

    if (*scratch)
        return;
    snprintf(scratch, sizeof scratch, "%s/conv-test-XXXXXX", parent && *parent ? parent : "/tmp");
    REQUIRE(mkdtemp(scratch) && chdir(scratch) == 0 && getcwd(scratch, sizeof scratch));
    setenv("CONV_TEST_SCRATCH", scratch, 1);
    atexit(remove_scratch);
}

/* Replaces `*bytes` with a file's, and a zero. A missing file is empty. */
static size_t read_file(const char *name, char **bytes)
{
    struct stat status;
    FILE *file = fopen(name, "rb");
    size_t size = file && fstat(fileno(file), &status) == 0 ? (size_t)status.st_size : 0;

    free(*bytes);
    *bytes = calloc(size + 1, 1);
    REQUIRE(*bytes);
    if (file) {
        size = fread(*bytes, 1, size, file);
        fclose(file);
    }
    return size;
}

int shell(const char *format, ...)
{
    char script[sizeof line + 128];
    va_list values;

    enter_scratch();
    va_start(values, format);
    vsnprintf(line, sizeof line, format, values);
    va_end(values);
    snprintf(script, sizeof script,
             "conv() { $CONV_TEST_EMULATOR \"$CONV_TEST_COMMAND\" \"$@\"; }\n"
             "(%s) >stdout 2>stderr",
             line);
    test_note("%s", line);
    const int status = system(script);
    read_file("stdout", &output);
    read_file("stderr", &messages);
    last_status = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    return last_status;
}

const char *last_output(void)
{
    return output;
}

const char *last_messages(void)
{
    return messages;
}

bool ended_with(int status, const char *message)
{
    if (last_status == status && (message ? strstr(messages, message) != NULL : !*messages))
        return true;
    FAIL("expected status %d and \"%s\", but got %d and \"%s\"", status, message ? message : "",
         last_status, messages);
    return false;
}

void write_file(const char *name, const void *data, size_t size)
{
    enter_scratch();
    FILE *file = fopen(name, "wb");
    REQUIRE(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
}

void write_text(const char *name, const char *text)
{
    write_file(name, text, strlen(text));
}

void write_npy(const char *name, const char *dtype, const char *fortran_order, const char *shape,
               const void *data, size_t size)
{
    char fields[118], header[129] = "\x93NUMPY\x01\x00\x76";

    snprintf(fields, sizeof fields, "{'descr': '%s', 'fortran_order': %s, 'shape': (%s), }", dtype,
             fortran_order, shape);
    snprintf(header + 10, sizeof header - 10, "%-117s\n", fields);
    write_file(name, header, 128);
    FILE *file = fopen(name, "ab");
    REQUIRE(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
}

conv_tensor read_npy(const char *name)
{
    static const char start[] = "{'descr': '<f4', 'fortran_order': False, 'shape': (";
    static char *bytes;
    const size_t size = read_file(name, &bytes);
    int64_t shape[4];
    int rank = 0;

    if (!CHECK(size > 128 && memcmp(bytes, "\x93NUMPY\x01\x00\x76\x00", 10) == 0) ||
        !CHECK(strncmp(bytes + 10, start, strlen(start)) == 0))
        return (conv_tensor)CONV_TENSOR_INIT;
    for (char *at = bytes + 10 + strlen(start); rank < 4 && *at != ')'; at += strspn(at, ", "))
        shape[rank++] = strtoll(at, &at, 10);
    const conv_tensor array = conv_tensor_dense(bytes + 128, CONV_F32, rank, shape);
    REQUIRE(128 + array.size[0] * array.stride[0] == (int64_t)size);
    return array;
}

static void append_number(char *text, size_t capacity, double value)
{
    const size_t used = strlen(text);
    snprintf(text + used, capacity - used, "%s%g", used ? " " : "", value + 0.0);
}

bool npy_holds(const char *name, const char *shape, const char *values)
{
    const conv_tensor array = read_npy(name);
    char own_shape[64] = "", own_values[1024] = "";

    for (int axis = 0; axis < array.rank; axis++)
        append_number(own_shape, sizeof own_shape, (double)array.size[axis]);
    for (int64_t i = 0; i < array.size[0] * array.stride[0] / 4; i++)
        append_number(own_values, sizeof own_values, ((const float *)array.data)[i]);
    return CHECK_TEXT(own_shape, shape) && CHECK_TEXT(own_values, values);
}

bool decodes_to(const char *name, const char *shape, const char *values)
{
    shell("conv filter '%s' decoded.npy --kernel box:1 --type f32", name);
    return ended_with(0, NULL) && npy_holds("decoded.npy", shape, values);
}

bool is_refused(const char *input, const char *options, int status, const char *message)
{
    static char *left;

    write_text("old.npy", "precious");
    shell("conv filter '%s' old.npy --kernel box:1 %s", input, options);
    read_file("old.npy", &left);
    return ended_with(status, message) && CHECK_TEXT(output, "") && CHECK_TEXT(left, "precious");
}

bool needs(bool present, const char *library)
{
    if (!present)
        test_skip("built without %s", library);
    return present;
}
