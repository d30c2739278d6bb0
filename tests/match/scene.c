/* Builds test scenes from noise, crops and masks. */
#include "scene.h"

#include "harness.h"
#include "reference.h"
#include "reference_match.h"

guarded noise_image(rng *random, conv_type type, int64_t channels, int64_t h, int64_t w,
                    unsigned layout, double low, double high)
{
    const guarded image = layout_create(random, type, (const int64_t[]){1, channels, h, w},
                                        layout & ~(unsigned)LAYOUT_LOW_RANK);
    tensor_fill(&image.view, random, low, high);
    return image;
}

scene scene_of(guarded frame)
{
    return (scene){.frame = frame,
                   .options = CONV_MATCHER_OPTIONS_INIT,
                   .find = CONV_FIND_OPTIONS_INIT,
                   .map = CONV_MAP_OPTIONS_INIT};
}

void scene_destroy(scene *s)
{
    guarded_destroy(&s->frame);
    for (int i = 0; i < s->count; i++) {
        guarded_destroy(&s->images[i]);
        guarded_destroy(&s->masks[i]);
    }
}

int scene_add(scene *s, guarded image)
{
    REQUIRE(s->count < MAX_PARTS);
    s->images[s->count] = image;
    s->parts[s->count] = (conv_template)CONV_TEMPLATE_INIT;
    s->parts[s->count].image = image.view;
    return s->count++;
}

int scene_cut(scene *s, int64_t y, int64_t x, int64_t h, int64_t w)
{
    const conv_tensor *frame = &s->frame.view;
    const guarded image = guarded_create(
        conv_tensor_planar(NULL, frame->type, 1, frame->size[1], h, w), GUARD_AT_END);
    FOR_EACH_ROW (image.view, n, c, row)
        for (int64_t column = 0; column < w; column++)
            tensor_store(&image.view, n, c, row, column,
                         reference_load(frame, n, c, y + row, x + column));
    return scene_add(s, image);
}

void scene_mask(scene *s, int index, rng *random, int holes)
{
    const int64_t h = s->parts[index].image.size[2], w = s->parts[index].image.size[3];
    const conv_type type = (conv_type)random_int(random, 0, 2);
    s->masks[index] = noise_image(random, type, 1, h, w, layout_any(random), 1, 255);
    const conv_tensor mask = s->parts[index].mask = s->masks[index].view;
    FOR_EACH_ROW (mask, n, c, y) {
        for (int64_t x = 0; x < w; x++) {
            const double radius =
                hypot((double)(2 * y + 1 - h) / (double)h, (double)(2 * x + 1 - w) / (double)w);
            const bool is_central = y == h / 2 && x == w / 2;
            if (!is_central && (radius > 1 || random_chance(random, holes)))
                tensor_store(&mask, n, c, y, x, 0);
        }
    }
}

void scene_paste(const scene *s, int index, int64_t y, int64_t x, rng *random, double noise)
{
    const conv_template *part = &s->parts[index];
    FOR_EACH_ROW (part->image, n, c, row)
        for (int64_t column = 0; column < part->image.size[3]; column++)
            if (part->mask.rank == 0 || reference_load(&part->mask, 0, 0, row, column) != 0)
                tensor_store(&s->frame.view, n, c, y + row, x + column,
                             reference_load(&part->image, n, c, row, column) +
                                 random_real(random, -noise, noise));
}

hit_list scene_hits(const scene *s)
{
    const conv_find_options *region = &s->find;
    conv_tensor frame = s->frame.view;
    if (region->height > 0)
        frame = conv_tensor_region(frame, region->top, region->left, region->height, region->width);
    hit_list hits;
    hits.at = reference_hits(s->parts, s->count, &s->options, &frame, &hits.count);
    for (conv_hit *hit = hits.at; hit < hits.at + hits.count; hit++) {
        hit->y += (double)region->top;
        hit->cy += (double)region->top;
        hit->x += (double)region->left;
        hit->cx += (double)region->left;
    }
    return hits;
}
