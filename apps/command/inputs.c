#include "inputs.h"

#include "list.h"
#include "read_ahead.h"
#include "spared.h"

#include <inttypes.h>
#include <string.h>

/* A list is taken to be this long, since it is read only as it comes. */
enum { GUESSED_LIST_LENGTH = 100 };

static bool is_list(const char *operand)
{
    return strcmp(operand, "-") == 0;
}

static bool spare_image(const char *path)
{
    return spared_add(path, "one of the images");
}

/* A folder without images stays in the list, to be reported in its turn like any bad image. */
static bool add_images(path_list *to, const char *path, bool spare)
{
    const size_t first = to->count;
    bool ok = (!is_list(path) && path_list_add_pictures(to, path)) || path_list_add(to, path);

    for (size_t i = first; ok && spare && i < to->count; i++)
        ok = spare_image(to->paths[i]);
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
    const size_t room = (size_t)read_ahead_room();
    bool ok = true;

    for (size_t i = 0; ok && i < count; i += room)
        ok =
            visit(work, (const char *const *)paths + i, (int)(count - i < room ? count - i : room));
    return ok;
}

/* Paths are spared again as they come up, since one may have been listed before its file was made.
 * Without outputs nothing is noted, so an endless list takes no memory. */
static bool visit_list(bool spare, inputs_visitor *visit, void *work)
{
    list lines = {.preview = spare ? spare_image : NULL};
    const char *next[MAX_READ_AHEAD];
    int count;
    bool ok;

    do {
        path_list found = {0};
        ok = list_next(&lines, next, read_ahead_room(), &count);
        for (int i = 0; ok && i < count; i++)
            ok = add_images(&found, next[i], spare);
        ok = ok && visit_paths(found.paths, found.count, visit, work);
        path_list_free(&found);
    } while (ok && count > 0);
    list_free(&lines);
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
    const bool ok = !path_is_folder(path) || path_list_add_pictures(&found, path);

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
