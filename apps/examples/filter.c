/* Filters an image in one call. */
#include <conv/conv.h>

#include <stdio.h>

int main(void)
{
    const uint8_t image[3][4] = {{0, 0, 0, 0}, {0, 160, 0, 0}, {0, 0, 0, 0}};
    uint8_t blurred[3][4] = {{0}};

    const float kernel[3][3] = {{0, 0.125F, 0}, {0.125F, 0.5F, 0.125F}, {0, 0.125F, 0}};
    const conv_tensor input = conv_tensor_interleaved(image, CONV_U8, 1, 1, 3, 4);
    const conv_tensor output = conv_tensor_interleaved(blurred, CONV_U8, 1, 1, 3, 4);
    if (conv_filter(kernel[0], 3, 3, CONV_BORDER_REPLICATE, &input, &output) != CONV_OK) {
        fprintf(stderr, "%s\n", conv_last_error());
        return 1;
    }

    for (int y = 0; y < 3; y++)
        printf("%2d %2d %2d %2d\n", blurred[y][0], blurred[y][1], blurred[y][2], blurred[y][3]);
    return 0;
}
