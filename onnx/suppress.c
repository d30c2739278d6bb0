/* Orders faces, and gives base/nms.h their overlap metric: intersection over union (IoU). */
#include "suppress.h"

#include "base/nms.h"
#include "base/sort.h"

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

size_t convi_faces_suppress(conv_face *faces, size_t count, double max_overlap, void *workspace)
{
    convi_sort(faces, (ptrdiff_t)count, sizeof *faces, is_better);
    convi_nms nms = {faces, sizeof *faces, exceeds_iou, &max_overlap};
    convi_nms_begin(&nms, (ptrdiff_t)count, workspace);
    for (size_t i = 0; i < count; i++) {
        const conv_face *f = &faces[i];
        convi_nms_offer(&nms, (ptrdiff_t)i,
                        &(convi_nms_box){f->y, f->x, f->y + f->height, f->x + f->width});
    }
    return (size_t)nms.kept;
}
