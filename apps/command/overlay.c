/* Draws boxes, landmarks and labels on an 8-bit RGB copy of a frame. */
#include "overlay.h"

#include "pointwise.h"

#if CONV_HAS_BMP /* The font comes with stb_image. */
#include <stb_easy_font.h>
#endif

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The font is scaled so that an image is about this many font dots across. */
static const double DOTS_PER_SIDE = 900;

enum { LABEL_DOTS = 11, PALETTE_SIZE = 6 };

typedef struct colour {
    uint8_t rgb[3];
} colour;

/* The colours are all light, so that black text is legible on them. */
static const colour palette[PALETTE_SIZE] = {{{60, 255, 100}}, {{255, 210, 40}},
                                             {{70, 220, 255}}, {{255, 130, 230}},
                                             {{255, 140, 70}}, {{190, 170, 255}}};

typedef struct canvas {
    image img;
    int64_t height, width;
    int64_t dot;      /* The pixels across a line, and across a dot of the font. */
    uint8_t *covered; /* For each dot, whether a label lies on it. */
} canvas;

typedef struct area {
    int64_t top, left, height, width;
} area;

static int64_t clamp(int64_t value, int64_t min, int64_t max)
{
    return value > max && max >= min ? max : value < min || max < min ? min : value;
}

static void fill(const canvas *on, area box, colour ink)
{
    const int64_t bottom = clamp(box.top + box.height, 0, on->height);
    const int64_t right = clamp(box.left + box.width, 0, on->width);

    for (int64_t y = clamp(box.top, 0, bottom); y < bottom; y++) {
        uint8_t *row = view_row(&on->img.view, 0, 0, y);
        for (int64_t x = clamp(box.left, 0, right); x < right; x++)
            memcpy(row + 3 * x, ink.rgb, 3);
    }
}

/* 16-bit and float frames seldom fill their type's range, so they are stretched from min to max. */
static void paint_frame(const canvas *on, const frame *source)
{
    const bool is_colour = source->colours.size[AXIS_C] >= 3;
    conv_tensor from = conv_tensor_slice(source->colours, AXIS_C, 0, is_colour ? 3 : 1);
    const value_range range =
        from.type == CONV_U8 ? (value_range){0, source->maxval} : pointwise_finite_range(&from);
    const double span = (double)range.max - range.min;

    from.size[AXIS_C] = 3;
    if (!is_colour)
        from.stride[AXIS_C] = 0;
    pointwise_map(&from, (linear_map){.origin = range.min, .scale = span > 0 ? 255 / span : 0},
                  &on->img.view, UINT8_MAX);
}

/* Finds corner 0 to 3 of the rotated box, clockwise from its own top left. */
static void find_corner(const overlay_box *box, int corner, double *y, double *x)
{
    const double radians = box->angle * M_PI / 180;
    const double down = (corner & 2 ? 0.5 : -0.5) * (box->height - 1);
    const double right = ((corner + 1) & 2 ? 0.5 : -0.5) * (box->width - 1);

    *y = box->cy + down * cos(radians) - right * sin(radians);
    *x = box->cx + down * sin(radians) + right * cos(radians);
}

/* A rotated box has a blob on its own top left corner, to resolve the 180-degree ambiguity. */
static void draw_outline(const canvas *on, const overlay_box *box, colour ink)
{
    for (int side = 0; side < 4; side++) {
        double y, x, end_y, end_x;
        find_corner(box, side, &y, &x);
        find_corner(box, (side + 1) % 4, &end_y, &end_x);
        const int64_t steps = (int64_t)fmax(fabs(end_y - y), fabs(end_x - x)) + 1;
        for (int64_t i = 0; i < steps; i++) {
            const double along = (double)i / (double)steps;
            const int64_t pen = on->dot * (side == 0 && i == 0 && box->angle != 0 ? 5 : 1);
            fill(on,
                 (area){llround(y + along * (end_y - y)) - pen / 2,
                        llround(x + along * (end_x - x)) - pen / 2, pen, pen},
                 ink);
        }
    }
}

static void draw_marks(const canvas *on, const overlay_box *box)
{
    const int64_t pen = 3 * on->dot;

    for (int i = 0; i < box->mark_count; i++)
        fill(on,
             (area){llround(box->mark_y[i]) - pen / 2, llround(box->mark_x[i]) - pen / 2, pen, pen},
             palette[(i + 1) % PALETTE_SIZE]);
}

#if CONV_HAS_BMP

/* Reserves a label's area. Returns false if another label covers any of it. */
static bool claim(const canvas *on, area dots)
{
    const int64_t rows = on->height / on->dot, columns = on->width / on->dot;
    const int64_t bottom = clamp(dots.top + dots.height, 0, rows);
    const size_t width = (size_t)clamp(dots.width, 0, columns - dots.left);

    for (int64_t y = dots.top; y < bottom; y++)
        if (memchr(on->covered + y * columns + dots.left, 1, width))
            return false;
    for (int64_t y = dots.top; y < bottom; y++)
        memset(on->covered + y * columns + dots.left, 1, width);
    return true;
}

static void draw_text(const canvas *on, char *ascii, int64_t top, int64_t left)
{
    /* The font gives rectangles, each as four vertices of x, y, z and a colour. */
    float rectangles[1024][4][4];
    const int count = stb_easy_font_print(0, 0, ascii, NULL, rectangles, sizeof rectangles);

    for (int i = 0; i < count; i++) {
        const float *first = rectangles[i][0], *last = rectangles[i][2];
        fill(on,
             (area){(top + (int64_t)first[1]) * on->dot, (left + (int64_t)first[0]) * on->dot,
                    (int64_t)(last[1] - first[1]) * on->dot,
                    (int64_t)(last[0] - first[0]) * on->dot},
             (colour){{0}});
    }
}

/* Centres the text above the box for a `side` of -1, or below it for 1, within the image. */
static void draw_label(const canvas *on, const overlay_box *box, char *text, int side, colour ink)
{
    const double radians = box->angle * M_PI / 180, dot = (double)on->dot;
    const double half_height =
        (box->height * fabs(cos(radians)) + box->width * fabs(sin(radians))) / 2;
    const int64_t edge = llround((box->cy + 0.5 + side * half_height) / dot);
    size_t length = 0;

    /* The font is ASCII: any other character becomes one question mark. */
    for (const char *at = text; *at; at++)
        if ((*at & 0xC0) != 0x80)
            text[length++] = (char)(*at >= ' ' && *at <= '~' ? *at : '?');
    text[length] = '\0';

    area dots = {.height = LABEL_DOTS, .width = stb_easy_font_width(text) + 1};
    dots.top = clamp(side < 0 ? edge - LABEL_DOTS : edge, 0, on->height / on->dot - LABEL_DOTS);
    dots.left = clamp(llround((box->cx + 0.5) / dot - (double)dots.width / 2), 0,
                      on->width / on->dot - dots.width);
    if (length == 0 || !claim(on, dots))
        return;
    fill(on,
         (area){dots.top * on->dot, dots.left * on->dot, dots.height * on->dot,
                dots.width * on->dot},
         ink);
    draw_text(on, text, dots.top + 1, dots.left + 1);
}

#endif

static void draw_boxes(const canvas *on, overlay_source *box_at, const void *results, size_t count)
{
    for (size_t i = count; i-- > 0;) {
        const overlay_box box = box_at(results, i);
        draw_outline(on, &box, palette[box.kind % PALETTE_SIZE]);
        draw_marks(on, &box);
    }
#if CONV_HAS_BMP
    for (int side = -1; side <= 1; side += 2) {
        for (size_t i = 0; i < count; i++) {
            overlay_box box = box_at(results, i);
            draw_label(on, &box, side < 0 ? box.above : box.below, side,
                       palette[box.kind % PALETTE_SIZE]);
        }
    }
#endif
}

exit_status overlay_open(const char *path, destination *out)
{
    if (!CONV_HAS_BMP)
        notify("labels on an overlay need stb_easy_font, and this conv was built without it");
    return destination_open(path, ".png", ".ppm", out);
}

bool overlay_save(destination *to, const frame *source, overlay_source *box_at, const void *results,
                  size_t count)
{
    canvas on = {.height = source->colours.size[AXIS_H], .width = source->colours.size[AXIS_W]};
    const double height = (double)on.height, width = (double)on.width;

    /* A very elongated image is viewed in pieces, so its shorter side limits the font size. */
    on.dot =
        (int64_t)fmax(1, round(fmin(fmax(height, width), 2 * fmin(height, width)) / DOTS_PER_SIDE));
    on.covered = calloc((size_t)(on.height / on.dot), (size_t)(on.width / on.dot));
    bool ok = (on.covered || FAIL("no memory for the overlay")) &&
              image_allocate(&on.img, CONV_U8, (int64_t[]){1, 3, on.height, on.width}, INT64_MAX);
    if (ok) {
        paint_frame(&on, source);
        draw_boxes(&on, box_at, results, count);
        on.img.axes = AXES_HWC;
        ok = destination_save(to, source, "overlay", false, &on.img);
    }
    image_free(&on.img);
    free(on.covered);
    return ok;
}
