/* Computes the score maps of conv match and saves them. */
#include "maps.h"

#include "explain.h"
#include "pointwise.h"

#include <inttypes.h>
#include <stdlib.h>

static bool holds_scores(const map_writer *to)
{
    return to->files.format->types & TYPE_BIT(CONV_F32);
}

/* Whether all the maps go into one .npy array, and not each into its own file. */
static bool is_stacked(const map_writer *to)
{
    return to->files.format->is_array && !to->files.is_folder;
}

static bool check_stack(const template_set *set, const char *path)
{
    const int64_t *first = set->own[0].image.size;

    for (size_t i = 1; i < set->count; i++) {
        const int64_t *size = set->own[i].image.size;
        if (size[AXIS_H] != first[AXIS_H] || size[AXIS_W] != first[AXIS_W])
            return FAIL("%s: one array cannot hold the maps of %s and %s, which differ in size; "
                        "add --same, or write .tif or a folder",
                        path, set->files.paths[0], set->files.paths[i]);
    }
    return true;
}

exit_status maps_open(const map_settings *settings, const search *work, map_writer *out)
{
    const char *path = settings->path;
    const exit_status status = settings->stretch
                                   ? destination_open(path, ".png", ".pgm", &out->files)
                                   : destination_open(path, ".tif", ".npy", &out->files);

    if (status != EXIT_DONE)
        return status;
    if (is_stacked(out) && !settings->same && !check_stack(&work->set, path))
        return EXIT_FAILED;
    out->options = (conv_map_options)CONV_MAP_OPTIONS_INIT;
    out->options.same_size = settings->same;
    out->options.stretch = settings->stretch || !holds_scores(out);
    if (out->options.stretch && !settings->stretch)
        notify("%s: %s cannot hold f32, so scores are stretched to u8; .tif or .npy keeps them",
               path, out->files.format->name);
    if (work->options.angle_from != 0 || work->options.angle_to != 0)
        notify("%s: maps are of the upright templates; --angle applies to the hits", path);
    return EXIT_DONE;
}

/* Allocates an image in `maps` for each output file, and a view in `views` for each template. */
static bool allocate_maps(const map_writer *to, const search *work, const conv_tensor *scored,
                          image *maps, conv_tensor *views)
{
    const int64_t count = (int64_t)work->set.count, limit = work->common->reading.max_pixels;
    int64_t left = limit; /* All the maps are in memory at once. */

    for (int64_t i = 0; i < count; i++) {
        const int64_t *own = work->set.own[i].image.size;
        int64_t size[4] = {is_stacked(to) ? count : 1, 1, scored->size[AXIS_H],
                           scored->size[AXIS_W]};
        for (int axis = AXIS_H; axis <= AXIS_W && !to->options.same_size; axis++)
            size[axis] -= own[axis] - 1;
        if (size[AXIS_H] < 1 || size[AXIS_W] < 1)
            return FAIL("the template %s fits only when it is rotated, so it has no map",
                        work->set.files.paths[i]);
        left -= size[AXIS_H] * size[AXIS_W];
        if (left < 0)
            return FAIL("%" PRId64 " maps are together past the limit of %" PRId64
                        " pixels; --max-pixels raises it",
                        count, limit);
        if (i == 0 || !is_stacked(to)) {
            maps[i].axes = is_stacked(to) ? AXES_NHW : AXES_HW;
            if (!image_allocate(&maps[i], CONV_F32, size, limit))
                return FAIL_IN(to->files.path);
        }
        views[i] = is_stacked(to) ? conv_tensor_slice(maps[0].view, AXIS_N, i, 1) : maps[i].view;
    }
    return true;
}

/* Converts a map from 0..1 to u8. */
static bool narrow(image *map)
{
    image narrowed = {.axes = map->axes};

    if (!image_allocate(&narrowed, CONV_U8, map->view.size, INT64_MAX))
        return false;
    pointwise_map(&map->view, (linear_map){.scale = UINT8_MAX}, &narrowed.view, UINT8_MAX);
    image_free(map);
    *map = narrowed;
    return true;
}

static bool score(const map_writer *to, search *work, image *maps, conv_tensor *views)
{
    const region roi = work->settings->roi;
    const conv_tensor scored =
        roi.width > 0 ? conv_tensor_region(work->searched, roi.top, roi.left, roi.height, roi.width)
                      : work->searched;
    const double start = clock_seconds();
    const bool ok = allocate_maps(to, work, &scored, maps, views) &&
                    templates_library_ok(
                        &work->set, conv_matcher_maps(work->matcher, &scored, views, &to->options));

    work->run_seconds += clock_seconds() - start;
    return ok;
}

bool maps_save(map_writer *to, search *work, const frame *each)
{
    const size_t count = work->set.count, files = is_stacked(to) ? 1 : count;
    image *maps = calloc(count, sizeof *maps);
    conv_tensor *views = calloc(count, sizeof *views);
    bool ok =
        ((maps && views) || FAIL("no memory for %zu maps", count)) && score(to, work, maps, views);

    for (size_t i = 0; maps && i < files; i++) {
        ok = ok && (holds_scores(to) || narrow(&maps[i])) &&
             destination_save(&to->files, each, work->set.items[i].name, files > 1, &maps[i]);
        image_free(&maps[i]);
    }
    free(maps);
    free(views);
    return ok;
}
