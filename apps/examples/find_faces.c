/*
 * Lists the faces in each frame of raw RGB video on standard input:
 *
 *     ffmpeg -i film.mp4 -s 640x480 -pix_fmt rgb24 -f rawvideo - | conv-example-find-faces MODEL
 */
#include <conv/conv.h>

#include <stdio.h>

enum { HEIGHT = 480, WIDTH = 640, MAX_FACES = 64 };

static uint8_t frame[HEIGHT][WIDTH][3];

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: %s YUNET.onnx <FRAMES.rgb\n", argv[0]);
        return 2;
    }
    const conv_tensor view = conv_tensor_interleaved(frame, CONV_U8, 1, 3, HEIGHT, WIDTH);
    conv_context *ctx = NULL;
    conv_detector *detector = NULL;

    conv_status status = conv_context_create(NULL, &ctx);
    if (status == CONV_OK)
        status = conv_detector_load(ctx, argv[1], NULL, &detector);
    for (int number = 0; status == CONV_OK && fread(frame, sizeof frame, 1, stdin); number++) {
        status = conv_detector_find(detector, &view, CONV_RGB, NULL, NULL);

        conv_face faces[MAX_FACES];
        const size_t count = conv_detector_faces(detector, faces, sizeof *faces, MAX_FACES);
        for (const conv_face *face = faces; face < faces + count; face++)
            printf("frame %d: a nose at %.0f, %.0f scores %.2f\n", number,
                   face->landmark_x[CONV_NOSE_TIP], face->landmark_y[CONV_NOSE_TIP], face->score);
    }

    if (status != CONV_OK)
        fprintf(stderr, "%s\n", conv_last_error());
    conv_detector_destroy(detector);
    conv_context_destroy(ctx);
    return status == CONV_OK ? 0 : 1;
}
