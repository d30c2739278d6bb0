/* Computes the twiddle factors of gpu/fft/stockham.h, stage by stage. */
#include "gpu/fft/device.h"
#include "gpu/fft/line_points.h"

#include <math.h>

void convi_fill_twiddles(int size, size_t element_bytes, void *twiddles)
{
    const double full_circle = -2 * acos(-1);
    int done = size, count = 0;
    while (done > POINTS)
        done /= POINTS;
    for (; done < size; done *= POINTS)
        for (int i = 1; i < POINTS; i++)
            for (int part = 0; part < 2 * done; part++, count++) {
                const int position = part / 2;
                const double angle = full_circle * i * position / (POINTS * done);
                const double value = part % 2 ? sin(angle) : cos(angle);
                if (element_bytes == sizeof(float))
                    ((float *)twiddles)[count] = (float)value;
                else
                    ((double *)twiddles)[count] = value;
            }
}
