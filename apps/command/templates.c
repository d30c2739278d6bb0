/* Loads templates, builds their masks and luma, and applies per-template thresholds. */
#include "templates.h"

#include "files/formats.h"
#include "mask.h"
#include "pointwise.h"
#include "protected_paths.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool load_single_image(const char *path, const char *role, const read_options *options,
                              image *out)
{
    read_options whole = *options;

    whole.page_number = 0; /* --page is for the images. */
    if (!image_load_within_f32(path, &whole, out) || !protect_path(path, role))
        return false;
    notify_of_warning(path, out);
    return out->view.size[AXIS_N] == 1 ||
           FAIL("%s: this holds %" PRId64 " images, where a template or a mask is one", path,
                out->view.size[AXIS_N]);
}

/* A pixel counts unless it is transparent, or is black or transparent in `given`, if any. */
static bool make_mask(template_file *item, const image *given, int64_t *counted)
{
    const int64_t height = item->img.view.size[AXIS_H], width = item->img.view.size[AXIS_W];

    if (!image_allocate(&item->mask, CONV_U8, (int64_t[]){1, 1, height, width}, INT64_MAX))
        return false;
    *counted = 0;
    for (int64_t y = 0; y < height; y++) {
        uint8_t *row = view_row(&item->mask.view, 0, 0, y);
        for (int64_t x = 0; x < width; x++) {
            row[x] =
                mask_is_visible(&item->img, 0, y, x) && (!given || mask_is_set(given, 0, 0, y, x));
            *counted += row[x];
        }
    }
    if (*counted == height * width)
        image_free(&item->mask);
    return true;
}

static bool load_mask(template_file *item, const char *path, const char *mask_path,
                      const read_options *options)
{
    const int64_t *size = item->img.view.size;
    image given = {0};
    int64_t counted;
    bool ok = !mask_path || load_single_image(mask_path, "a mask", options, &given);

    if (ok && mask_path &&
        (given.view.size[AXIS_H] != size[AXIS_H] || given.view.size[AXIS_W] != size[AXIS_W]))
        ok = FAIL("%s: this mask is %" PRId64 " wide and %" PRId64 " high, but the template %s is "
                  "%" PRId64 " wide and %" PRId64 " high",
                  mask_path, given.view.size[AXIS_W], given.view.size[AXIS_H], path, size[AXIS_W],
                  size[AXIS_H]);
    ok = ok && make_mask(item, mask_path ? &given : NULL, &counted);
    image_free(&given);
    if (ok && counted == 0 && mask_path)
        return FAIL("%s: this mask is empty: it leaves no pixel of %s to match", mask_path, path);
    if (ok && counted == 0)
        return FAIL("%s: all of it is transparent, so its mask is empty", path);
    return ok;
}

static const char *find_stem(const path_list *list, const char *stem)
{
    for (size_t i = 0; i < list->count; i++) {
        const char *base = path_base(list->paths[i]);
        if (strncmp(base, stem, strlen(stem)) == 0 && base + strlen(stem) == path_extension(base))
            return list->paths[i];
    }
    return NULL;
}

/* Loads the files from `first` on. `masks` is a file, a folder or NULL. */
static bool load_files(template_set *set, size_t first, const char *masks,
                       const read_options *options)
{
    const bool by_name = masks && path_is_folder(masks);
    path_list mask_files = {0};
    bool ok = !by_name || path_list_add_images(&mask_files, masks), any_mask = false;

    for (size_t i = first; ok && i < set->count; i++) {
        template_file *item = &set->items[i];
        const char *path = set->files.paths[i], *base = path_base(path);
        item->name = strndup(base, (size_t)(path_extension(base) - base));
        ok = (item->name || FAIL("no memory for a name")) &&
             load_single_image(path, "a template", options, &item->img);
        const char *mask_path = ok && by_name ? find_stem(&mask_files, item->name) : masks;
        any_mask |= mask_path != NULL;
        if (ok && (mask_path || item->img.has_alpha))
            ok = load_mask(item, path, mask_path, options);
    }
    path_list_free(&mask_files);
    return ok && (!by_name || any_mask ||
                  FAIL("%s: no mask in this folder has a template's name, such as %s", masks,
                       path_base(set->files.paths[first])));
}

/* Grey and RGB templates can be mixed, as luma. Any other channel counts must be equal. */
static bool choose_channels(template_set *set)
{
    const int64_t first = image_colour_count(&set->items[0].img);
    char *const *paths = set->files.paths;

    set->channels = first;
    for (size_t i = 1; i < set->count; i++) {
        const int64_t own = image_colour_count(&set->items[i].img);
        if (own != first && own * first != 3)
            return FAIL("%s has %" PRId64 " channels and %s has %" PRId64
                        "; only grey and RGB can be mixed",
                        paths[0], first, paths[i], own);
    }
    for (size_t i = 1; i < set->count; i++) {
        const int64_t own = image_colour_count(&set->items[i].img);
        if (own != first) {
            notify("%s is grey, so colour templates such as %s are matched as luma too",
                   paths[own == 1 ? i : 0], paths[own == 1 ? 0 : i]);
            set->channels = 1;
            break;
        }
    }
    return true;
}

static bool describe(template_set *set)
{
    set->own = calloc(2 * set->count, sizeof *set->own);
    if (!set->own)
        return FAIL("no memory for %zu templates", set->count);
    set->grey = set->own + set->count;
    for (size_t i = 0; i < set->count; i++) {
        template_file *item = &set->items[i];
        conv_template own = CONV_TEMPLATE_INIT;
        own.image = conv_tensor_slice(item->img.view, AXIS_C, 0, image_colour_count(&item->img));
        if (item->mask.storage)
            own.mask = item->mask.view;
        set->grey[i] = own;
        if (image_colour_count(&item->img) == 3) {
            if (!pointwise_luma(&own.image, &item->luma))
                return false;
            set->grey[i].image = item->luma.view;
        }
        set->own[i] = set->channels == 1 ? set->grey[i] : own;
    }
    return true;
}

/* Adds `count` sources, which share their masks. */
static bool add_sources(template_set *set, const char *const *sources, size_t count,
                        const char *masks, const read_options *options)
{
    const size_t first = set->count;

    for (size_t i = 0; i < count; i++)
        if (!path_list_add_images(&set->files, sources[i]))
            return false;
    template_file *grown = realloc(set->items, set->files.count * sizeof *grown);
    if (!grown)
        return FAIL("no memory for %zu templates", set->files.count);
    set->items = grown;
    set->count = set->files.count;
    memset(grown + first, 0, (set->count - first) * sizeof *grown);
    return load_files(set, first, masks, options);
}

bool templates_load(const text_list *sources, const text_list *masks, const read_options *options,
                    template_set *out)
{
    const size_t group = masks->count > 1 ? 1 : sources->count;
    size_t done = 0;

    *out = (template_set){0};
    do {
        if (!add_sources(out, sources->items + done, group,
                         masks->count ? masks->items[done] : NULL, options))
            return false;
        done += group;
    } while (done < sources->count);
    return choose_channels(out) && describe(out);
}

void templates_free(template_set *set)
{
    for (size_t i = 0; i < set->count; i++) {
        free(set->items[i].name);
        image_free(&set->items[i].img);
        image_free(&set->items[i].luma);
        image_free(&set->items[i].mask);
    }
    free(set->items);
    free(set->own);
    path_list_free(&set->files);
}

static bool read_threshold(const char *text, double *value)
{
    const char *equals = strrchr(text, '=');
    return parse_real(equals ? equals + 1 : text, value);
}

bool parse_threshold(const char *text, void *field)
{
    double value;
    return read_threshold(text, &value) && parse_another_text(text, field);
}

bool templates_set_thresholds(template_set *set, const text_list *thresholds, double *common)
{
    for (size_t t = 0; t < thresholds->count; t++) {
        const char *text = thresholds->items[t], *equals = strrchr(text, '=');
        const size_t length = equals ? (size_t)(equals - text) : 0;
        bool is_known = !equals;
        double value;

        if (!read_threshold(text, equals ? &value : common))
            return false;
        for (size_t i = 0; equals && i < set->count; i++) {
            const char *name = set->items[i].name;
            if (strlen(name) == length && strncmp(name, text, length) == 0) {
                set->own[i].threshold = set->grey[i].threshold = value;
                is_known = true;
            }
        }
        if (!is_known)
            return FAIL("the threshold '%s' names no template; a name is a file's stem, such as %s",
                        text, set->items[0].name);
    }
    return true;
}

bool templates_library_ok(const template_set *set, conv_status status)
{
    static const char numbered[] = "template ", limit[] = "max_candidates";
    const char *message = conv_last_error();

    if (status == CONV_OK)
        return true;
    const char *option = strstr(message, limit);
    if (option)
        return FAIL("%.*s--max-candidates%s", (int)(option - message), message,
                    option + strlen(limit));
    if (strncmp(message, numbered, strlen(numbered)) == 0) {
        char *rest;
        const size_t index = strtoul(message + strlen(numbered), &rest, 10);
        if (rest > message + strlen(numbered) && index < set->count)
            return FAIL("the template %s%s", set->files.paths[index], rest);
    }
    return FAIL("%s", message);
}
