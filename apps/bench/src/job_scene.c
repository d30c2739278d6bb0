/* Draws or loads the frames and templates of the matching jobs. */
#include "job_scene.h"

#include "files/failure.h"
#include "lcg.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef BENCH_HAS_STB
#include <stb_image.h>
#endif

static const double PI = 3.14159265358979323846;

static bool allocate(int64_t h, int64_t w, int value, conv_tensor *image)
{
    *image = conv_tensor_planar(NULL, CONV_U8, 1, 1, h, w);
    image->data = malloc((size_t)(h * w));
    if (!image->data)
        return FAIL("no memory for an image");
    memset(image->data, value, (size_t)(h * w));
    return true;
}

/* Returns what template `index` adds to the grey level at (y, x) from its centre. */
typedef double shading(int64_t index, double y, double x);

/* Adds a template to the image at a pose, out to `radius` pixels from its centre. */
static void draw(const conv_tensor *image, shading *shade, const conv_hit *pose, int64_t radius)
{
    const double cosine = cos(pose->angle * PI / 180), sine = sin(pose->angle * PI / 180);
    for (int64_t row = (int64_t)pose->cy - radius; row <= (int64_t)pose->cy + radius; row++) {
        for (int64_t col = (int64_t)pose->cx - radius; col <= (int64_t)pose->cx + radius; col++) {
            const double y = (double)row - pose->cy, x = (double)col - pose->cx;
            uint8_t *pixel = (uint8_t *)image->data + row * image->size[3] + col;
            const double added = shade(pose->index, y * cosine + x * sine, x * cosine - y * sine);
            *pixel = (uint8_t)fmin(fmax(*pixel + added + 0.5, 0), 255);
        }
    }
}

static bool add_template(job_scene *scene, int64_t side, int background, shading *shade)
{
    const int index = scene->template_count++;
    const double centre = (double)(side - 1) / 2;
    scene->templates[index] = (conv_template)CONV_TEMPLATE_INIT;
    if (!allocate(side, side, background, &scene->templates[index].image))
        return false;
    draw(&scene->templates[index].image, shade,
         &(conv_hit){.index = index, .cy = centre, .cx = centre}, (side - 1) / 2);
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
    while (ok && scene->template_count < MAX_JOB_TEMPLATES)
        ok = add_template(scene, PART, GREY, weld);
    if (!ok)
        return false;

    uint64_t random = 1;
    uint8_t *pixel = scene->frame.data;
    for (int y = 0; y < SIDE; y++)
        for (int x = 0; x < SIDE; x++)
            *pixel++ = (uint8_t)(GREY + (x - y) / 200 + (int)(NOISE * lcg_signed(&random)));
    for (int i = 0; i < ROWS * COLUMNS; i++) {
        const uint32_t y = 100 + i / COLUMNS * 800 + lcg_bits(&random) % 500;
        const uint32_t x = 100 + i % COLUMNS * 600 + lcg_bits(&random) % 500;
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

static bool load(const char *folder, const char *name, conv_tensor *image)
{
#ifdef BENCH_HAS_STB
    char path[4096];
    int w, h, channels;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    void *pixels = stbi_load(path, &w, &h, &channels, 1);
    if (!pixels)
        return FAIL("%s: %s", path, stbi_failure_reason());
    *image = conv_tensor_planar(pixels, CONV_U8, 1, 1, h, w);
    return true;
#else
    (void)image;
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
        scene->templates[scene->template_count++] = (conv_template)CONV_TEMPLATE_INIT;
        return load(s->clips, "clips.png", &scene->frame) &&
               load(s->clips, "clips.template.png", &scene->templates[0].image);
    }
    if (!allocate(480, 640, 255, &scene->frame) || !add_template(scene, 200, 255, clip))
        return false;
    for (int i = 0; i < scene->hit_count; i++)
        draw(&scene->frame, clip, &POSES[i], 100);
    return true;
}

void job_scene_free(job_scene *scene)
{
    free(scene->frame.data);
    for (int i = 0; i < scene->template_count; i++)
        free(scene->templates[i].image.data);
    *scene = (job_scene){.template_count = 0};
}
