/* A plugin that holds or links conv, for host.c. */
#include <conv/filter.h>

#include <stdbool.h>

bool filter_is_right(void);

/* The image is large enough for several threads. */
bool filter_is_right(void)
{
    enum { SIDE = 700 };
    static const float kernel[] = {1, 2, 3, 4, 0, 5, 6, 7, 9};
    static float in[SIDE * SIDE], out[SIDE * SIDE];
    for (int i = 0; i < SIDE * SIDE; i++) {
        in[i] = 2;
        out[i] = 0;
    }
    const conv_tensor input = conv_tensor_matrix(in, SIDE, SIDE);
    const conv_tensor output = conv_tensor_matrix(out, SIDE, SIDE);
    bool is_right = conv_filter(kernel, 3, 3, CONV_BORDER_REPLICATE, &input, &output) == CONV_OK;
    for (int i = 0; i < SIDE * SIDE; i++)
        is_right &= out[i] == 2 * 37;
    return is_right;
}
