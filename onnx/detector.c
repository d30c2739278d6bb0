/* The face detector's public functions: argument checks, candidate decoding and NMS. */
#include "base/float_mode.h"
#include "base/nms.h"
#include "base/sort.h"
#include "yunet.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

struct conv_detector {
    convi_zone own, results;
    conv_detector_options options;
    convi_yunet yunet;
    conv_face *faces; /* In `results`; the workspace of NMS follows. */
    size_t count, capacity;
};

static conv_status read_options(const conv_detector_options *given, conv_detector_options *options)
{
    const conv_status status =
        convi_struct_read("conv_detector_options", given, options, sizeof *options);
    if (status != CONV_OK)
        return status;
    if (!(options->threshold >= 0 && options->threshold <= 1))
        return convi_fail(CONV_ERR_ARGUMENT, "threshold is %g; it must be 0 to 1",
                          options->threshold);
    if (!(options->max_overlap >= 0 && options->max_overlap <= 1))
        return convi_fail(CONV_ERR_ARGUMENT, "max_overlap is %g; it must be 0 to 1",
                          options->max_overlap);
    if (options->max_side < 0)
        return convi_fail(CONV_ERR_ARGUMENT, "max_side is %" PRId64 "; it must be 0 or more",
                          options->max_side);
    if (options->max_candidates < 1)
        return convi_fail(CONV_ERR_ARGUMENT, "max_candidates is %" PRId64 "; it must be 1 or more",
                          options->max_candidates);
    return CONV_OK;
}

static conv_status create(convi_model *model, const conv_detector_options *options,
                          conv_detector **detector)
{
    const convi_zone empty = {.allocator = model->zone.allocator, .budget = SIZE_MAX};
    convi_zone own = empty;
    conv_detector *created = convi_zone_allocate(&own, 1, sizeof *created);
    if (!created)
        return CONV_ERR_MEMORY;
    *created = (conv_detector){.own = own, .results = empty, .options = *options};
    const conv_status status = convi_yunet_build(model, options->max_side, &created->yunet);
    if (status == CONV_OK)
        *detector = created;
    else
        conv_detector_destroy(created);
    return status;
}

static conv_status load(conv_context *ctx, convi_model_source source,
                        const conv_detector_options *given, conv_detector **detector)
{
    if (!detector)
        return convi_fail_null("the pointer to the detector");
    *detector = NULL;
    conv_detector_options options = CONV_DETECTOR_OPTIONS_INIT;
    const convi_float_mode mode = convi_float_mode_enter();
    conv_status status = read_options(given, &options);
    if (status == CONV_OK) {
        convi_model model;
        status = convi_model_open(ctx, source, options.onnx, &model);
        if (status == CONV_OK)
            status = create(&model, &options, detector);
        status = convi_model_close(&model, source, status);
    }
    convi_float_mode_leave(mode);
    return status;
}

conv_status conv_detector_load(conv_context *ctx, const char *path,
                               const conv_detector_options *options, conv_detector **detector)
{
    return load(ctx, (convi_model_source){.path = path}, options, detector);
}

conv_status conv_detector_load_memory(conv_context *ctx, const void *data, size_t size,
                                      const conv_detector_options *options,
                                      conv_detector **detector)
{
    return load(ctx, (convi_model_source){.data = data, .size = size}, options, detector);
}

void conv_detector_destroy(conv_detector *detector)
{
    if (!detector)
        return;
    conv_net_destroy(detector->yunet.net);
    convi_zone_clear(&detector->results);
    convi_zone own = detector->own;
    convi_zone_clear(&own);
}

/* Views any image as 1 x 3 x H x W in the order B, G, R, without copying. */
static conv_status view_as_bgr(const conv_tensor *image, conv_channel_order order,
                               conv_tensor *view)
{
    if (image->rank < 2 || image->rank > 4)
        return convi_fail(CONV_ERR_ARGUMENT, "the image has %" PRId64 " axes, not 2, 3 or 4",
                          image->rank);
    if (image->type != CONV_U8)
        return convi_fail(CONV_ERR_ARGUMENT, "the image's samples must be u8");
    if (order != CONV_RGB && order != CONV_BGR)
        return convi_fail(CONV_ERR_ARGUMENT, "%d is not a channel order", (int)order);
    *view = *image;
    view->rank = 4;
    for (int64_t axis = 0, from = image->rank - 4; axis < 4; axis++, from++) {
        view->size[axis] = from < 0 ? 1 : image->size[from];
        view->stride[axis] = from < 0 ? 0 : image->stride[from];
    }

    const int64_t *size = view->size, channels = size[1];
    if (size[0] != 1 || channels < 1 || channels == 2 || channels > 4 || size[2] < 1 ||
        size[3] < 1 || size[2] > INT32_MAX || size[3] > INT32_MAX)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "the view is %" PRId64 " x %" PRId64 " x %" PRId64 " x %" PRId64
                          ", not one image of 1, 3 or 4 channels",
                          size[0], channels, size[2], size[3]);
    view->size[1] = 3;
    if (channels == 1) {
        view->stride[1] = 0;
    } else if (order == CONV_RGB) {
        /* Unsigned, since the net has yet to check that the strides do not overflow. */
        view->offset = (int64_t)((uint64_t)view->offset + 2 * (uint64_t)view->stride[1]);
        view->stride[1] = (int64_t)(0 - (uint64_t)view->stride[1]);
    }
    return CONV_OK;
}

static conv_status plan(conv_detector *detector, const conv_tensor *image, conv_channel_order order,
                        convi_yunet_frame *frame)
{
    if (!detector || !image)
        return convi_fail_null(detector ? "the image" : "the detector");
    conv_tensor view;
    conv_status status = view_as_bgr(image, order, &view);
    const convi_float_mode mode = convi_float_mode_enter();
    if (status == CONV_OK)
        status = convi_yunet_plan(&detector->yunet, &view, frame);
    convi_float_mode_leave(mode);
    return status;
}

conv_status conv_detector_plan(conv_detector *detector, const conv_tensor *image,
                               conv_channel_order order)
{
    convi_yunet_frame frame;
    return plan(detector, image, order, &frame);
}

conv_status conv_detector_profile(conv_detector *detector, const conv_tensor *image,
                                  conv_channel_order order)
{
    convi_yunet_frame frame;
    const conv_status status = plan(detector, image, order, &frame);
    if (status != CONV_OK)
        return status;
    return conv_net_profile(detector->yunet.net, frame.inputs, frame.input_count);
}

static conv_status reserve_faces(conv_detector *detector, size_t count)
{
    if ((uint64_t)count > (uint64_t)detector->options.max_candidates)
        return convi_fail(CONV_ERR_LIMIT,
                          "%zu places score at least %g, and max_candidates is %" PRId64, count,
                          detector->options.threshold, detector->options.max_candidates);
    if (count <= detector->capacity)
        return CONV_OK;
    convi_zone_clear(&detector->results);
    detector->results.budget = SIZE_MAX;
    detector->faces = convi_zone_allocate(&detector->results, 2 * count,
                                          sizeof(conv_face) + CONVI_NMS_BYTES_PER_ITEM);
    detector->capacity = detector->faces ? 2 * count : 0;
    return detector->faces ? CONV_OK : CONV_ERR_MEMORY;
}

static bool is_finite(const conv_face *face)
{
    double sum = face->y + face->x + face->height * face->width;
    for (int i = 0; i < 5; i++)
        sum += face->landmark_y[i] + face->landmark_x[i];
    return isfinite(sum);
}

/* Whether the centre of `part` is in the ellipse inscribed in a face with at least its score. */
static bool is_part_of_any(const conv_face *part, const conv_face *faces, size_t count)
{
    for (const conv_face *face = faces; face < faces + count; face++) {
        const double y = (part->y + part->height / 2 - face->y) / face->height - 0.5;
        const double x = (part->x + part->width / 2 - face->x) / face->width - 0.5;
        if (face->score >= part->score && y * y + x * x < 0.25)
            return true;
    }
    return false;
}

static bool is_better(const void *first, const void *second)
{
    const conv_face *a = first, *b = second;
    if (a->score != b->score)
        return a->score > b->score;
    return a->y != b->y ? a->y < b->y : a->x < b->x;
}

static double shared_length(double a, double a_length, double b, double b_length)
{
    const double a_end = a + a_length, b_end = b + b_length;
    return (a_end < b_end ? a_end : b_end) - (a > b ? a : b);
}

/* The overlap metric of NMS: intersection over union (IoU). */
static bool exceeds_iou(const void *max_overlap, const void *first, const void *second)
{
    const conv_face *a = first, *b = second;
    const double limit = *(const double *)max_overlap;
    const double height = shared_length(a->y, a->height, b->y, b->height);
    if (height <= 0)
        return false;
    const double shared = height * shared_length(a->x, a->width, b->x, b->width);
    return shared > limit * (a->height * a->width + b->height * b->width - shared);
}

/* Keeps those of the first `count` faces that survive NMS, best first. All boxes are finite. */
static void suppress(conv_detector *detector, size_t count)
{
    conv_face *faces = detector->faces;
    convi_sort(faces, (ptrdiff_t)count, sizeof *faces, is_better);
    convi_nms nms = {faces, sizeof *faces, exceeds_iou, &detector->options.max_overlap};
    convi_nms_begin(&nms, (ptrdiff_t)count, faces + detector->capacity);
    for (size_t i = 0; i < count; i++) {
        const conv_face *f = &faces[i];
        convi_nms_offer(&nms, (ptrdiff_t)i,
                        &(convi_nms_box){f->y, f->x, f->y + f->height, f->x + f->width});
    }
    detector->count = (size_t)nms.kept;
}

/*
 * Adds one pyramid level's faces to those of the coarser levels. It drops candidates inside those
 * faces, since a fine level may detect a part of a large face as a face.
 */
static void add_faces_of_level(conv_detector *detector, const convi_yunet_frame *frame, int level,
                               const conv_selection *cells)
{
    size_t count = detector->count;
    for (size_t i = 0; i < cells->count; i++) {
        conv_face face;
        if (convi_yunet_decode(frame, level, cells->rows[i], cells->values + i * cells->columns,
                               &face) &&
            face.score >= detector->options.threshold && is_finite(&face) &&
            !is_part_of_any(&face, detector->faces, detector->count))
            detector->faces[count++] = face;
    }
    suppress(detector, count);
}

static conv_status find(conv_detector *detector, const conv_tensor *image, conv_channel_order order,
                        const conv_run_options *options)
{
    const double threshold = detector->options.threshold;
    const float min_square = nextafterf((float)(threshold * threshold), 0);
    convi_yunet_frame frame;
    conv_selection cells = CONV_SELECTION_INIT;
    conv_status status = plan(detector, image, order, &frame);
    if (status == CONV_OK)
        status = conv_net_select(detector->yunet.net, frame.inputs, frame.input_count, min_square,
                                 options, &cells);
    if (status == CONV_OK)
        status = reserve_faces(detector, cells.count);
    if (status != CONV_OK || cells.count == 0)
        return status;

    for (int level = frame.level_count; level-- > 0;)
        add_faces_of_level(detector, &frame, level, &cells);
    return CONV_OK;
}

conv_status conv_detector_find(conv_detector *detector, const conv_tensor *image,
                               conv_channel_order order, const conv_run_options *options,
                               size_t *count)
{
    size_t unwanted;
    count = count ? count : &unwanted;
    *count = 0;
    if (!detector)
        return convi_fail_null("the detector");
    detector->count = 0;
    const convi_float_mode mode = convi_float_mode_enter();
    const conv_status status = find(detector, image, order, options);
    convi_float_mode_leave(mode);
    *count = detector->count;
    return status;
}

size_t conv_detector_faces(const conv_detector *detector, conv_face *faces, size_t face_size,
                           size_t capacity)
{
    if (!detector || !faces)
        return 0;
    const size_t count = detector->count < capacity ? detector->count : capacity;
    for (size_t i = 0; i < count; i++) {
        char *to = memset((char *)faces + i * face_size, 0, face_size);
        memcpy(to, &detector->faces[i], face_size < sizeof *faces ? face_size : sizeof *faces);
    }
    return count;
}

const conv_net *conv_detector_net(const conv_detector *detector)
{
    return detector ? detector->yunet.net : NULL;
}
