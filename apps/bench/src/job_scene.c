#include "job_scene.h"

#include "files/failure.h"
#include "random.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef BENCH_HAS_STB
#include <stb_image.h>
#endif

static const double PI = 3.14159265358979323846;

static bool allocate(int64_t h, int64_t w, int value, conv_tensor *picture)
{
    *picture = conv_tensor_planar(NULL, CONV_U8, 1, 1, h, w);
    picture->data = malloc((size_t)(h * w));
    if (!picture->data)
        return FAIL("no memory for a picture");
    memset(picture->data, value, (size_t)(h * w));
    return true;
}

/* A grey level, by the distance from the part's centre. */
typedef double shading(int64_t index, double y, double x);

/* Adds the part to what is there, out to `reach` pixels from its centre. */
static void draw(const conv_tensor *picture, shading *shade, const conv_hit *pose, int64_t reach)
{
    const double cosine = cos(pose->angle * PI / 180), sine = sin(pose->angle * PI / 180);
    for (int64_t row = (int64_t)pose->cy - reach; row <= (int64_t)pose->cy + reach; row++) {
        for (int64_t col = (int64_t)pose->cx - reach; col <= (int64_t)pose->cx + reach; col++) {
            const double y = (double)row - pose->cy, x = (double)col - pose->cx;
            uint8_t *pixel = (uint8_t *)picture->data + row * picture->size[3] + col;
            const double added = shade(pose->index, y * cosine + x * sine, x * cosine - y * sine);
            *pixel = (uint8_t)fmin(fmax(*pixel + added + 0.5, 0), 255);
        }
    }
}

static bool add_part(job_scene *scene, int64_t side, int background, shading *shade)
{
    const int index = scene->part_count++;
    const double centre = (double)(side - 1) / 2;
    scene->parts[index] = (conv_template)CONV_TEMPLATE_INIT;
    if (!allocate(side, side, background, &scene->parts[index].image))
        return false;
    draw(&scene->parts[index].image, shade, &(conv_hit){.index = index, .cy = centre, .cx = centre},
         (side - 1) / 2);
    return true;
}

static double weld(int64_t index, double y, double x)
{
    const double radius = hypot(y, x);
    return 90 * cos(radius * (0.3 + 0.2 * (double)index)) * exp(-radius * radius / 700);
}

bool scene_of_welds(const settings *s, job_scene *scene)
{
    enum { SIDE = 5120, PART = 63, ROWS = 6, COLUMNS = 8, GREY = 120, NOISE = 16 };
    (void)s;
    scene->options = (conv_matcher_options)CONV_MATCHER_OPTIONS_INIT;
    bool ok = allocate(SIDE, SIDE, 0, &scene->frame);
    while (ok && scene->part_count < MAX_JOB_TEMPLATES)
        ok = add_part(scene, PART, GREY, weld);
    if (!ok)
        return false;

    uint64_t random = 1;
    uint8_t *pixel = scene->frame.data;
    for (int y = 0; y < SIDE; y++)
        for (int x = 0; x < SIDE; x++)
            *pixel++ = (uint8_t)(GREY + (x - y) / 200 + (int)(NOISE * random_signed(&random)));
    for (int i = 0; i < ROWS * COLUMNS; i++) {
        const uint32_t y = 100 + i / COLUMNS * 800 + random_bits(&random) % 500;
        const uint32_t x = 100 + i % COLUMNS * 600 + random_bits(&random) % 500;
        scene->hits[i] = (conv_hit){.index = i % MAX_JOB_TEMPLATES, .cy = y, .cx = x};
        draw(&scene->frame, weld, &scene->hits[scene->hit_count++], PART / 2);
    }
    return true;
}

/* A black open ring with a tooth inside. */
static double clip(int64_t index, double y, double x)
{
    (void)index;
    const double ring = fmin(11 - fabs(hypot(y, x) - 77), fmax(fabs(x) - 40, -y));
    return -255 * fmin(fmax(fmax(ring, 14 - hypot(y + 58, x)) + 0.5, 0), 1);
}

static bool load(const char *folder, const char *name, conv_tensor *picture)
{
#ifdef BENCH_HAS_STB
    char path[4096];
    int w, h, channels;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    void *pixels = stbi_load(path, &w, &h, &channels, 1);
    if (!pixels)
        return FAIL("%s: %s", path, stbi_failure_reason());
    *picture = conv_tensor_planar(pixels, CONV_U8, 1, 1, h, w);
    return true;
#else
    (void)picture;
    return FAIL("%s/%s: this build has no stb_image to read it with", folder, name);
#endif
}

bool scene_of_clips(const settings *s, job_scene *scene)
{
    static const conv_hit POSES[] = {{.cy = 344.80, .cx = 168.56, .angle = -12.91},
                                     {.cy = 168.75, .cx = 355.97, .angle = 25.57},
                                     {.cy = 197.84, .cx = 464.94, .angle = 68.14}};
    scene->options = (conv_matcher_options)CONV_MATCHER_OPTIONS_INIT;
    scene->options.threshold = 0.7;
    scene->options.angle_from = -180;
    scene->options.angle_to = 180;
    scene->hit_count = sizeof POSES / sizeof *POSES;
    memcpy(scene->hits, POSES, sizeof POSES);
    if (s->clips) {
        scene->parts[scene->part_count++] = (conv_template)CONV_TEMPLATE_INIT;
        return load(s->clips, "clips.png", &scene->frame) &&
               load(s->clips, "clips.template.png", &scene->parts[0].image);
    }
    if (!allocate(480, 640, 255, &scene->frame) || !add_part(scene, 200, 255, clip))
        return false;
    for (int i = 0; i < scene->hit_count; i++)
        draw(&scene->frame, clip, &POSES[i], 100);
    return true;
}

void job_scene_free(job_scene *scene)
{
    free(scene->frame.data);
    for (int i = 0; i < scene->part_count; i++)
        free(scene->parts[i].image.data);
    *scene = (job_scene){.part_count = 0};
}
