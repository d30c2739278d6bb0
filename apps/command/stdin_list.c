/* Splits standard input into paths as it arrives, and can read ahead of the caller. */
#include "stdin_list.h"

#include "files/failure.h"

#include <ctype.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BLOCK_BYTES = 1 << 16, MAX_AHEAD_BYTES = 16 << 20 };

/*
 * A writer such as find pauses between blocks, so a large block is followed by a short wait for
 * more. A writer of single paths gets no wait.
 */
enum { BULK_BYTES = 1024, PAUSE_MILLISECONDS = 200 };

static bool has_input(int milliseconds)
{
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    return poll(&input, 1, milliseconds) > 0;
}

static bool make_room(stdin_list *paths)
{
    if (paths->capacity - paths->size > BLOCK_BYTES)
        return true;

    const size_t kept = paths->size - paths->next, capacity = 2 * (kept + BLOCK_BYTES);
    char *bytes = malloc(capacity);
    if (!bytes)
        return FAIL("no memory for %zu bytes of paths", capacity);
    if (kept > 0)
        memcpy(bytes, paths->bytes + paths->next, kept);
    free(paths->bytes);
    paths->bytes = bytes;
    paths->capacity = capacity;
    paths->size = kept;
    paths->split -= paths->next;
    paths->next = 0;
    return true;
}

/* A line ends at LF or CR, so CR LF adds an empty one. Gives NULL if it has not ended yet. */
static char *find_line_end(char *line, size_t size)
{
    for (char *at = line; at < line + size; at++)
        if (*at == '\n' || *at == '\r')
            return at;
    return NULL;
}

/* Blanks at the end of a line are no part of its path, unless a file has that very name. */
static void trim_blanks(const char *line, char *end)
{
    if (end > line && isblank((unsigned char)end[-1]) && access(line, F_OK) != 0)
        while (end > line && isblank((unsigned char)end[-1]))
            *--end = '\0';
}

/* Windows may begin a file with a byte-order mark. */
static bool split_lines(stdin_list *paths)
{
    for (;;) {
        char *line = paths->bytes + paths->split;
        char *end = find_line_end(line, paths->size - paths->split);
        const size_t length = end ? (size_t)(end - line) : paths->size - paths->split;
        if (memchr(line, '\0', length))
            return FAIL("standard input holds a zero byte, where '-' expects a path on each line");
        if (!end)
            return length < BLOCK_BYTES ||
                   FAIL("standard input has a line of over %d bytes, where '-' expects a path",
                        BLOCK_BYTES);
        paths->split += length + 1;
        *end = '\0';
        if (strncmp(line, "\xEF\xBB\xBF", 3) == 0)
            line = (char *)memset(line, 0, 3) + 3;
        trim_blanks(line, end);
        if (*line && paths->preview && !paths->preview(line))
            return false;
    }
}

/* Blocks until some bytes arrive, or the input ends. */
static bool read_block(stdin_list *paths, size_t *count)
{
    ssize_t got;

    if (!make_room(paths))
        return false;
    do {
        got = read(STDIN_FILENO, paths->bytes + paths->size, BLOCK_BYTES);
    } while (got < 0 && (errno == EINTR || (errno == EAGAIN && has_input(-1))));
    if (got < 0)
        return FAIL("standard input: %s", strerror(errno));
    *count = (size_t)got;
    paths->size += *count;
    paths->has_ended = got == 0;
    if (paths->has_ended)
        paths->bytes[paths->size++] = '\n';
    return split_lines(paths);
}

static bool skip_to_path(stdin_list *paths)
{
    while (paths->next < paths->split && !paths->bytes[paths->next])
        paths->next++;
    return paths->next < paths->split;
}

static bool wants_more(stdin_list *paths, size_t last_count)
{
    if (!skip_to_path(paths) || paths->has_ended)
        return !paths->has_ended;
    return paths->preview && paths->size - paths->next < MAX_AHEAD_BYTES &&
           has_input(last_count >= BULK_BYTES ? PAUSE_MILLISECONDS : 0);
}

bool stdin_list_next(stdin_list *paths, const char **next, int capacity, int *count)
{
    for (size_t got = 0; wants_more(paths, got);)
        if (!read_block(paths, &got))
            return false;
    for (*count = 0; *count < capacity && skip_to_path(paths); ++*count) {
        next[*count] = paths->bytes + paths->next;
        paths->next += strlen(next[*count]);
    }
    return true;
}

void stdin_list_free(stdin_list *paths)
{
    free(paths->bytes);
    *paths = (stdin_list){0};
}
