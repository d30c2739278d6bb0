/* Expands the operands into image paths, and hands them to a visitor in small groups. */
#include "inputs.h"

#include "protected_paths.h"
#include "read_ahead.h"
#include "stdin_list.h"

#include <inttypes.h>
#include <string.h>

/* The assumed length of a list on standard input, for choosing a back end. */
enum { GUESSED_LIST_LENGTH = 100 };

static bool is_list(const char *operand)
{
    return strcmp(operand, "-") == 0;
}

static bool protect_image(const char *path)
{
    return protect_path(path, "one of the images");
}

/* A folder without images stays in the list, and is reported later like any bad image. */
static bool add_images(path_list *to, const char *path, bool protect)
{
    const size_t first = to->count;
    bool ok = (!is_list(path) && path_list_add_images(to, path)) || path_list_add(to, path);

    for (size_t i = first; ok && protect && i < to->count; i++)
        ok = protect_image(to->paths[i]);
    return ok;
}

bool inputs_open(const arguments *given, inputs *all)
{
    *all = (inputs){.is_many = given->operand_count > 1};
    for (int i = 0; i < given->operand_count; i++) {
        const char *operand = given->operands[i];
        all->has_list |= is_list(operand);
        if (!add_images(&all->named, operand, true))
            return false;
        all->is_many |= all->has_list || strcmp(all->named.paths[0], operand) != 0;
    }
    return true;
}

static bool visit_paths(char **paths, size_t count, inputs_visitor *visit, void *work)
{
    const size_t capacity = (size_t)read_ahead_count();
    bool ok = true;

    for (size_t i = 0; ok && i < count; i += capacity)
        ok = visit(work, (const char *const *)paths + i,
                   (int)(count - i < capacity ? count - i : capacity));
    return ok;
}

/*
 * Each path is protected again when it is reached, because its file may not have existed when it
 * was listed. Without outputs nothing is recorded, so an endless list takes no memory.
 */
static bool visit_list(bool protect, inputs_visitor *visit, void *work)
{
    stdin_list lines = {.preview = protect ? protect_image : NULL};
    const char *next[MAX_READ_AHEAD];
    int count;
    bool ok;

    do {
        path_list found = {0};
        ok = stdin_list_next(&lines, next, read_ahead_count(), &count);
        for (int i = 0; ok && i < count; i++)
            ok = add_images(&found, next[i], protect);
        ok = ok && visit_paths(found.paths, found.count, visit, work);
        path_list_free(&found);
    } while (ok && count > 0);
    stdin_list_free(&lines);
    return ok;
}

bool inputs_visit(const inputs *all, inputs_visitor *visit, void *work)
{
    const path_list *named = &all->named;
    bool ok = true;

    for (size_t first = 0, end = 0; ok && first < named->count; first = ++end) {
        while (end < named->count && !is_list(named->paths[end]))
            end++;
        ok = visit_paths(named->paths + first, end - first, visit, work) &&
             (end == named->count || visit_list(all->has_outputs, visit, work));
    }
    return ok;
}

bool inputs_check(const char *path)
{
    path_list found = {0};
    const bool ok = !path_is_folder(path) || path_list_add_images(&found, path);

    path_list_free(&found);
    return ok;
}

double inputs_expected(const inputs *all)
{
    return all->has_list ? GUESSED_LIST_LENGTH : (double)all->named.count;
}

void inputs_show_progress(const inputs *all)
{
    if (all->has_list)
        progress_show("image %" PRId64, all->files_done + 1);
    else if (all->is_many)
        progress_show("image %" PRId64 " of %zu", all->files_done + 1, all->named.count);
}

void inputs_close(inputs *all)
{
    path_list_free(&all->named);
}
