/* Draws a 1920x1080 image to filter, a spiral of the Mandelbrot set, as a PPM file. */
#include <math.h>
#include <stdint.h>
#include <stdio.h>

enum { HEIGHT = 1080, WIDTH = 1920, MAX_STEPS = 600, STOPS = 6 };

/* Colours that the shading cycles through: night, sea, foam, sand, ember and wine. */
static const double palette[STOPS][3] = {{8, 16, 56},    {24, 108, 180}, {226, 246, 250},
                                         {255, 190, 70}, {214, 72, 40},  {64, 14, 60}};

static void shade(double real, double imaginary, double pixel_size, uint8_t rgb[3])
{
    double x = 0, y = 0, derivative_x = 0, derivative_y = 0;
    int steps = 0;

    /* Iterates z = z^2 + c, along with the derivative dz/dc. */
    for (; steps < MAX_STEPS && x * x + y * y < 1e4; steps++) {
        const double next_derivative_x = 2 * (x * derivative_x - y * derivative_y) + 1;
        const double next_x = x * x - y * y + real;
        derivative_y = 2 * (x * derivative_y + y * derivative_x);
        derivative_x = next_derivative_x;
        y = 2 * x * y + imaginary;
        x = next_x;
    }
    if (steps == MAX_STEPS) {
        rgb[0] = rgb[1] = rgb[2] = 0;
        return;
    }

    /* Darkening by the distance to the set draws its threads without speckle. */
    const double radius = hypot(x, y);
    const double distance = radius * log(radius) / hypot(derivative_x, derivative_y) / pixel_size;
    const double light = pow(fmin(distance, 1), 0.3);
    const double phase = 3.2 * log(steps + 4 - log2(log(radius))) + 0.6;
    const double blend = phase - floor(phase);
    const double *from = palette[(int)phase % STOPS], *to = palette[((int)phase + 1) % STOPS];
    for (int c = 0; c < 3; c++)
        rgb[c] = (uint8_t)(light * (from[c] + blend * (to[c] - from[c])));
}

int main(int argc, char **argv)
{
    const double centre_real = -0.74535, centre_imaginary = 0.11262, pixel_size = 0.0032 / WIDTH;
    uint8_t row[WIDTH][3];

    if (argc != 2) {
        fprintf(stderr, "Usage: %s OUT.ppm\n", argv[0]);
        return 2;
    }
    FILE *file = fopen(argv[1], "wb");
    if (!file) {
        perror(argv[1]);
        return 1;
    }
    fprintf(file, "P6\n%d %d\n255\n", WIDTH, HEIGHT);
    for (int y = 0; y < HEIGHT; y++) {
        for (int x = 0; x < WIDTH; x++)
            shade(centre_real + (x - WIDTH / 2.0) * pixel_size,
                  centre_imaginary - (y - HEIGHT / 2.0) * pixel_size, pixel_size, row[x]);
        fwrite(row, sizeof row, 1, file);
    }
    const int failed = ferror(file);
    if (fclose(file) != 0 || failed) {
        perror(argv[1]);
        return 1;
    }
    return 0;
}
