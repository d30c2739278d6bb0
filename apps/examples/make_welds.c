/*
 * Draws an inspection frame, brushed sheet metal with seams of weld spots under uneven light, and
 * a template of one spot, as PGM files. Prints where the spots are.
 */
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum { HEIGHT = 1080, WIDTH = 1920, SIDE = 63, SEAMS = 4, SPOTS_PER_SEAM = 10 };
enum { SEAM_SPACING = HEIGHT / SEAMS, SPOT_SPACING = WIDTH / SPOTS_PER_SEAM };

typedef struct spot {
    double y, x, radius, burn;
} spot;

/* A deterministic hash, from -1 to 1. */
static double hash(uint32_t a, uint32_t b, uint32_t salt)
{
    uint32_t bits = a * 0x9E3779B1U ^ b * 0x85EBCA77U ^ salt * 0xC2B2AE3DU;

    bits = (bits ^ bits >> 16) * 0x7FEB352DU;
    bits = (bits ^ bits >> 15) * 0x846CA68BU;
    return (bits ^ bits >> 16) / 2147483648.0 - 1;
}

/* Value noise: bilinear interpolation of the hashes at integer coordinates. */
static double smooth_noise(double y, double x, uint32_t salt)
{
    const uint32_t row = (uint32_t)y, column = (uint32_t)x;
    const double down = y - row, right = x - column;
    double sum = 0;

    for (uint32_t i = 0; i < 2; i++)
        for (uint32_t j = 0; j < 2; j++)
            sum +=
                hash(row + i, column + j, salt) * (i ? down : 1 - down) * (j ? right : 1 - right);
    return sum;
}

static double bump(double distance, double width)
{
    return exp(-distance * distance / (width * width));
}

/* The robot wanders a little, and misses a few welds: those have no radius. */
static spot spot_at(int seam, int index)
{
    return (spot){round((seam + 0.55) * SEAM_SPACING + 16 * hash(seam, index, 1)),
                  round((index + 0.5) * SPOT_SPACING + 26 * hash(seam, index, 2)),
                  hash(seam, index, 3) > 0.8 ? 0 : 21 + 1.6 * hash(seam, index, 4),
                  1 + 0.3 * hash(seam, index, 5)};
}

/* A dent in a dark ring of heat tint, whose rim catches the light from the upper left. */
static double weld(spot at, double y, double x, double metal, double roughness)
{
    const double dy = y - at.y, dx = x - at.x, distance = hypot(dy, dx) + 1e-9;
    const double r = distance / at.radius + 0.07 * roughness * smooth_noise(y / 6, x / 6, 6);
    const double facing = (0.8 * dy + 0.6 * dx) / distance;
    const double dent = 1 / (1 + exp(14 * (r - 0.9)));
    const double inside =
        0.72 + 0.4 * bump(r, 0.45) + 0.14 * roughness * smooth_noise(y / 2, x / 2, 7);

    return (metal + dent * (inside - metal)) * (1 - 0.42 * at.burn * bump(r - 1.15, 0.3)) +
           0.5 * facing * bump(r - 0.85, 0.12);
}

static double frame_pixel(int y, int x)
{
    const spot near = spot_at(y / SEAM_SPACING, x / SPOT_SPACING);
    const double from_edge = y % SEAM_SPACING - 36 - 0.004 * x; /* Of the sheet that laps over. */
    const double light = 60 + 125 * bump(hypot(x - 700, 1.2 * (y - 380)), 1050);
    double metal = 1 + 0.08 * smooth_noise(y, x / 90.0, 8) +
                   0.05 * smooth_noise(y / 4.0, x / 400.0, 9) +
                   0.05 * smooth_noise(y / 120.0, x / 160.0, 10) - 0.55 * bump(from_edge, 3) +
                   0.25 * bump(from_edge + 5, 2);

    if (near.radius > 0)
        metal = weld(near, y, x, metal, 1);
    return light * metal + 6 * hash(y, x, 11);
}

static double template_pixel(int y, int x)
{
    return 150 * weld((spot){(SIDE - 1) / 2.0, (SIDE - 1) / 2.0, 21, 1}, y, x, 1, 0);
}

static bool save(const char *path, int height, int width, double (*pixel)(int y, int x))
{
    FILE *file = fopen(path, "wb");

    if (file) {
        fprintf(file, "P5\n%d %d\n255\n", width, height);
        for (int y = 0; y < height; y++)
            for (int x = 0; x < width; x++)
                putc((int)fmin(fmax(pixel(y, x), 0), 255), file);
        const int failed = ferror(file);
        if (fclose(file) == 0 && !failed)
            return true;
    }
    perror(path);
    return false;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "Usage: %s FRAME.pgm TEMPLATE.pgm\n", argv[0]);
        return 2;
    }
    if (!save(argv[1], HEIGHT, WIDTH, frame_pixel) || !save(argv[2], SIDE, SIDE, template_pixel))
        return 1;
    puts("cx,cy");
    for (int i = 0; i < SEAMS * SPOTS_PER_SEAM; i++) {
        const spot each = spot_at(i / SPOTS_PER_SEAM, i % SPOTS_PER_SEAM);
        if (each.radius > 0)
            printf("%g,%g\n", each.x, each.y);
    }
    return 0;
}
