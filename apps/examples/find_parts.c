/* Prepares two templates once, and lists where they are in frame after frame. */
#include <conv/conv.h>

#include <stdio.h>
#include <stdlib.h>

enum { HEIGHT = 480, WIDTH = 640, SIDE = 41, RING = 0, CROSS = 1, PARTS = 2, MAX_HITS = 16 };

static const char *const names[PARTS] = {"ring", "cross"};
static uint8_t frame[HEIGHT][WIDTH], images[PARTS][SIDE][SIDE];

static uint8_t shade(int part, int y, int x)
{
    const int is_metal = part == RING ? abs(y * y + x * x - 200) < 90 : abs(y) < 4 || abs(x) < 4;
    return is_metal ? 200 : 60;
}

static void draw(int part, uint8_t *centre, ptrdiff_t stride_bytes)
{
    for (int y = -SIDE / 2; y <= SIDE / 2; y++)
        for (int x = -SIDE / 2; x <= SIDE / 2; x++)
            centre[y * stride_bytes + x] = shade(part, y, x);
}

/* Stands in for a camera: two parts that move over a patterned belt. */
static void capture(int number)
{
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++)
            frame[y][x] = (uint8_t)(55 + (x * 7 + y * 13) % 11);
    draw(RING, &frame[80][100 + 20 * number], WIDTH);
    draw(CROSS, &frame[300 - 5 * number][400], WIDTH);
}

int main(void)
{
    const conv_tensor view = conv_tensor_planar(frame, CONV_U8, 1, 1, HEIGHT, WIDTH);
    conv_template parts[PARTS] = {CONV_TEMPLATE_INIT, CONV_TEMPLATE_INIT};
    for (int part = 0; part < PARTS; part++) {
        draw(part, &images[part][SIDE / 2][SIDE / 2], SIDE);
        parts[part].image = conv_tensor_planar(images[part], CONV_U8, 1, 1, SIDE, SIDE);
    }
    conv_matcher_options options = CONV_MATCHER_OPTIONS_INIT;
    options.subpixel = 1;
    conv_context *ctx = NULL;
    conv_matcher *matcher = NULL;

    conv_status status = conv_context_create(NULL, &ctx);
    if (status == CONV_OK)
        status = conv_matcher_create(ctx, parts, PARTS, &options, &matcher);
    for (int number = 0; status == CONV_OK && number < 3; number++) {
        capture(number);
        status = conv_matcher_find(matcher, &view, NULL, NULL);

        conv_hit hits[MAX_HITS];
        const size_t count = conv_matcher_hits(matcher, hits, sizeof *hits, MAX_HITS);
        for (size_t i = 0; i < count; i++)
            printf("frame %d: %s at %.1f, %.1f scores %.3f\n", number, names[hits[i].index],
                   hits[i].cx, hits[i].cy, hits[i].score);
    }

    if (status != CONV_OK)
        fprintf(stderr, "%s\n", conv_last_error());
    conv_matcher_destroy(matcher);
    conv_context_destroy(ctx);
    return status == CONV_OK ? 0 : 1;
}
