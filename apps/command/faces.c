/* conv faces: detects faces with YuNet. */
#include "backend.h"
#include "explain.h"
#include "option_values.h"
#include "overlay.h"
#include "pointwise.h"

#include <limits.h>
#include <stdlib.h>

typedef struct faces_settings {
    const char *model, *overlay;
    conv_detector_options detecting;
    bool json;
} faces_settings;

typedef struct face_search {
    const common_settings *common;
    const faces_settings *settings;
    conv_context *ctx;
    conv_detector *detector;
    destination overlays;
    conv_tensor img; /* The current frame, as u8. */
    image narrowed;
    conv_face *faces;
    bool is_profiled;
    double setup_seconds, run_seconds;
} face_search;

static const char *const columns[] = {"x",
                                      "y",
                                      "w",
                                      "h",
                                      "right_eye_x",
                                      "right_eye_y",
                                      "left_eye_x",
                                      "left_eye_y",
                                      "nose_x",
                                      "nose_y",
                                      "right_mouth_x",
                                      "right_mouth_y",
                                      "left_mouth_x",
                                      "left_mouth_y",
                                      "score",
                                      NULL};

static bool load_detector(const face_search *work, conv_context *ctx, const char *algorithm,
                          conv_detector **detector)
{
    conv_net_options net = CONV_NET_OPTIONS_INIT;
    conv_onnx_options onnx = CONV_ONNX_OPTIONS_INIT;
    conv_detector_options options = work->settings->detecting;

    net.algorithm = algorithm;
    onnx.net = &net;
    options.onnx = &onnx;
    return library_ok(conv_detector_load(ctx, work->settings->model, &options, detector));
}

/* Reports a bad model at once. The real back end is not chosen until the first frame arrives. */
static bool check_model(const face_search *work)
{
    conv_context *ctx = NULL;
    conv_detector *detector = NULL;

    const bool ok =
        backend_open_for_checks("cpu", &ctx) && load_detector(work, ctx, NULL, &detector);
    conv_detector_destroy(detector);
    conv_context_destroy(ctx);
    return ok;
}

static void release_detector(void *argument)
{
    face_search *work = argument;

    conv_detector_destroy(work->detector);
    work->detector = NULL;
}

static bool prepare_detector(conv_context *ctx, void *argument)
{
    face_search *work = argument;

    if (load_detector(work, ctx, work->common->algorithm, &work->detector) &&
        library_ok(conv_detector_plan(work->detector, &work->img, CONV_RGB)))
        return true;
    release_detector(work);
    return false;
}

static const conv_net *net_of_detector(const void *work)
{
    return conv_detector_net(((const face_search *)work)->detector);
}

static bool prepare_search(void *argument, const frame *first, double frame_count)
{
    face_search *work = argument;
    const int64_t *size = first->colours.size;
    const net_steps steps = {prepare_detector, net_of_detector, release_detector};
    const double start = clock_seconds();

    work->img = conv_tensor_interleaved(NULL, CONV_U8, 1, size[AXIS_C] == 1 ? 1 : 3, size[AXIS_H],
                                        size[AXIS_W]);
    const bool ok = backend_open_for_net(work->common, steps, work, frame_count, &work->ctx);
    work->setup_seconds = clock_seconds() - start;
    return ok;
}

/*
 * Whether the samples fit 0..white. The margin of 1/8 allows for the overshoot of resampling, and
 * YuNet needs only a quarter of the full contrast.
 */
static bool fills_range(value_range samples, double white)
{
    return samples.min >= -white / 8 && samples.max <= white * 9 / 8 &&
           (double)samples.max - samples.min >= white / 4;
}

/*
 * The sample type does not determine white: cameras store 10 or 12 bits in 16, and floats have any
 * unit. Samples that fit a common range are scaled by it, which keeps the exposure. Others are
 * stretched.
 */
static linear_map map_to_8_bits(const frame *each)
{
    const double whites[] = {each->maxval > 0 ? each->maxval : 1, 255, 1023, 4095, 16383, 65535};
    const value_range samples = pointwise_robust_range(&each->colours);
    const double span = (double)samples.max - samples.min;

    for (size_t i = 0; i < sizeof whites / sizeof *whites; i++)
        if (fills_range(samples, whites[i]))
            return (linear_map){.scale = 255 / whites[i]};
    return span > 0 ? (linear_map){.origin = samples.min, .scale = 255 / span}
                    : (linear_map){.scale = 255 / whites[0]};
}

static bool narrow_to_8_bits(face_search *work, const frame *each)
{
    const conv_tensor *from = &each->colours, *to = &work->narrowed.view;

    work->img = *from;
    if (from->type == CONV_U8 && each->maxval == 255)
        return true;
    image_free(&work->narrowed);
    if (!image_allocate(&work->narrowed, CONV_U8, from->size, INT64_MAX))
        return false;
    pointwise_map(from, map_to_8_bits(each), to, UINT8_MAX);
    work->img = *to;
    return true;
}

static bool find_faces(face_search *work, size_t *count)
{
    const double start = clock_seconds();
    const conv_status status =
        conv_detector_find(work->detector, &work->img, CONV_RGB, NULL, count);

    work->run_seconds += clock_seconds() - start;
    if (status == CONV_ERR_LIMIT)
        return FAIL("%s; raise --min-score or --max-candidates", conv_last_error());
    if (!library_ok(status))
        return false;
    free(work->faces);
    work->faces = calloc(*count + 1, sizeof *work->faces);
    conv_detector_faces(work->detector, work->faces, sizeof *work->faces, *count);
    return work->faces || FAIL("no memory for %zu faces", *count);
}

/* Converts an edge coordinate to a pixel-centre one, and clamps it to near the image. */
static double drawn(double coordinate, int64_t size)
{
    return fmin(fmax(coordinate, -(double)size), 2 * (double)size) - 0.5;
}

static overlay_box box_of_face(const void *argument, size_t index)
{
    const face_search *work = argument;
    const conv_face *face = &work->faces[index];
    const int64_t height = work->img.size[AXIS_H], width = work->img.size[AXIS_W];
    const double top = drawn(face->y, height), bottom = drawn(face->y + face->height, height);
    const double left = drawn(face->x, width), right = drawn(face->x + face->width, width);
    overlay_box box = {.cy = (top + bottom) / 2,
                       .cx = (left + right) / 2,
                       .height = bottom - top,
                       .width = right - left,
                       .mark_count = 5};

    for (int i = 0; i < box.mark_count; i++) {
        box.mark_y[i] = drawn(face->landmark_y[i], height);
        box.mark_x[i] = drawn(face->landmark_x[i], width);
    }
    snprintf(box.above, sizeof box.above, "%.2f", face->score);
    return box;
}

static void report_face(const conv_face *face, report *out)
{
    double numbers[15] = {face->x, face->y, face->width, face->height};

    for (int i = 0; i < 5; i++) {
        numbers[4 + 2 * i] = face->landmark_x[i];
        numbers[5 + 2 * i] = face->landmark_y[i];
    }
    for (int i = 0; i < 14; i++)
        numbers[i] = rounded(numbers[i], 1e3);
    numbers[14] = rounded(face->score, 1e6);
    report_result(out, NULL, numbers);
}

static bool search_frame_for_faces(void *argument, const frame *each, report *out)
{
    face_search *work = argument;
    size_t count;

    if (!narrow_to_8_bits(work, each) || !find_faces(work, &count))
        return false;
    if (work->common->explain && !work->is_profiled) {
        if (!library_ok(conv_detector_profile(work->detector, &work->img, CONV_RGB)))
            return false;
        explain_nodes(conv_detector_net(work->detector));
        work->is_profiled = true;
    }
    for (size_t i = 0; i < count; i++)
        report_face(&work->faces[i], out);
    return !work->settings->overlay ||
           overlay_save(&work->overlays, each, box_of_face, work, count);
}

static exit_status run_faces(const arguments *given)
{
    const faces_settings *settings = given->settings;
    face_search work = {.common = &given->common, .settings = settings};
    report out = {.format = settings->json ? REPORT_JSON : REPORT_CSV, .number_columns = columns};

    if (!settings->model) {
        failure_set("--model is missing");
        return EXIT_USAGE;
    }
    exit_status status = check_model(&work) ? EXIT_DONE : EXIT_FAILED;
    if (status == EXIT_DONE && settings->overlay)
        status = overlay_open(settings->overlay, &work.overlays);
    if (status == EXIT_DONE &&
        !batch_run(given, (batch_steps){prepare_search, search_frame_for_faces}, &work, &out))
        status = EXIT_FAILED;
    if (work.is_profiled)
        explain_run(work.ctx, "by node", conv_net_arena_size(net_of_detector(&work)),
                    work.setup_seconds, work.run_seconds);
    release_detector(&work);
    conv_context_destroy(work.ctx);
    destination_free(&work.overlays);
    image_free(&work.narrowed);
    free(work.faces);
    return status;
}

#define AT(field) offsetof(faces_settings, field)

static const option_spec options[] = {
    {"model", "FILE", parse_text, AT(model), "YuNet, as an ONNX file"},
    {"min-score", "S", parse_fraction, AT(detecting.threshold), "the minimum score, up to 1 (0.6)"},
    {"max-overlap", "F", parse_fraction, AT(detecting.max_overlap),
     "the maximum intersection over union with a better face (0.3)"},
    {"max-side", "N", parse_count, AT(detecting.max_side),
     "shrink larger images to this before the search"},
    {"max-candidates", "N", parse_count, AT(detecting.max_candidates),
     "the limit on positions that reach the score (65536)"},
    {"json", NULL, parse_switch, AT(json), "print a line of JSON for each image"},
    {"overlay", "OUT", parse_text, AT(overlay), "draw the faces on a copy of the image"},
    {0},
};

static faces_settings settings = {.detecting = CONV_DETECTOR_OPTIONS_INIT};

const command faces_command = {
    .name = "faces",
    .summary = "Find faces, with their eyes, nose and mouth.",
    .usage = "IMAGE... --model FILE.onnx [OPTION...]",
    .details = "Prints CSV, a face to a row and best first: the box x,y,w,h, five landmarks\n"
               "and the score, in pixels of the image as it was given. Images and OUT are as\n"
               "for 'conv match'. YuNet's authors publish the model in the folder onnx of\n"
               "https://github.com/ShiqiYu/libfacedetection.train\n"
               "\n"
               "Example:\n"
               "  conv faces party.jpg --model yunet_n_dynamic.onnx --overlay faces.png\n",
    .options = options,
    .settings = &settings,
    .min_operands = 1,
    .max_operands = INT_MAX,
    .run = run_faces,
};
