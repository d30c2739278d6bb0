/* conv rank: medians and flat morphology of images. */
#include "alpha.h"
#include "mask.h"
#include "transform_files.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { RANKS = CONV_RANK_BLACKHAT + 1, MAX_ELEMENTS = 1 << 26 };

typedef enum shape_kind { SHAPE_NONE, SHAPE_RECTANGLE, SHAPE_DISK, SHAPE_FILE } shape_kind;

typedef struct shape_spec {
    shape_kind kind;
    size_3d size;
    double radius;
    const char *path;
} shape_spec;

typedef struct rank_settings {
    shape_spec shapes[RANKS]; /* One is given. */
    border_setting border;
    result_settings output;
} rank_settings;

typedef struct rank_work {
    const shape_spec *shape;
    conv_rank_desc desc; /* It owns the footprint's data. */
    conv_desc identity;  /* A filter of 1x1, which converts to another type and aligns alpha. */
    transform files;
} rank_work;

/* A text of digits and x is a size. Any other that is no disk names a file. */
static bool parse_shape(const char *text, void *field)
{
    shape_spec *shape = field;

    if (shape->kind != SHAPE_NONE)
        return FAIL("give one operation, with one shape");
    *shape = (shape_spec){.kind = SHAPE_FILE, .path = text};
    if (strncmp(text, "disk:", 5) == 0) {
        shape->kind = SHAPE_DISK;
        return (parse_real(text + 5, &shape->radius) && shape->radius >= 0) ||
               FAIL("expected a radius from 0, such as disk:3");
    }
    if (text[strspn(text, "-0123456789x")] != '\0')
        return true;
    shape->kind = SHAPE_RECTANGLE;
    return parse_size_3d(text, &shape->size);
}

static bool choose_rank(const rank_settings *settings, rank_work *work)
{
    int count = 0;

    for (int rank = 0; rank < RANKS; rank++) {
        if (settings->shapes[rank].kind == SHAPE_NONE)
            continue;
        work->desc.rank = (conv_rank)rank;
        work->shape = &settings->shapes[rank];
        count++;
    }
    if (count != 1)
        return FAIL("give one of --median, --erode, --dilate, --open, --close, --tophat and "
                    "--blackhat");
    if (settings->border.valid)
        return FAIL("a rank filter keeps the size, so it takes no --border valid");
    return check_depth_has_volume(work->shape->size.names_depth, settings->output.volume);
}

/* A disk, or a ball, holds the elements up to `radius` from its centre. */
static bool make_disk(double radius, bool is_ball, conv_tensor *footprint)
{
    if (pow(2 * floor(radius) + 1, is_ball ? 3 : 2) > MAX_ELEMENTS)
        return FAIL("a %s of radius %g is past the limit of %d elements", is_ball ? "ball" : "disk",
                    radius, MAX_ELEMENTS);
    const int64_t reach = (int64_t)radius, side = 2 * reach + 1, depth = is_ball ? side : 1;
    uint8_t *next = malloc((size_t)(depth * side * side));

    *footprint = conv_tensor_dense(next, CONV_U8, 3, (const int64_t[]){depth, side, side});
    for (int64_t z = -(depth / 2); next && z <= depth / 2; z++)
        for (int64_t y = -reach; y <= reach; y++)
            for (int64_t x = -reach; x <= reach; x++)
                *next++ = (double)(z * z + y * y + x * x) <= radius * radius;
    return next || FAIL("no memory for a footprint of radius %g", radius);
}

static bool load_footprint(const char *path, bool is_volume, conv_tensor *footprint)
{
    if (access(path, F_OK) != 0 && errno == ENOENT)
        return FAIL("the shape '%s' is neither a file nor %s", path,
                    is_volume ? "N, HxW, DxHxW or disk:R, which is a ball" : "N, HxW or disk:R");
    if (!kernel_load_values(path, mask_to_footprint, footprint))
        return false;
    if (footprint->rank == 1)
        *footprint = conv_tensor_dense(footprint->data, footprint->type, 2,
                                       (const int64_t[]){1, footprint->size[0]});
    return footprint->rank == 2 ||
           (footprint->rank == 3 && (is_volume || footprint->size[0] == 1)) ||
           FAIL("%s: a footprint is H x W, or with --volume D x H x W, and this one has %d axes",
                path, (int)footprint->rank);
}

static bool load_shape(void *argument)
{
    rank_work *work = argument;
    const shape_spec *shape = work->shape;
    conv_rank_desc *desc = &work->desc;
    conv_tensor *footprint = &desc->footprint;

    if (shape->kind == SHAPE_RECTANGLE) {
        desc->depth = desc->volume ? shape->size.depth : 1;
        desc->height = shape->size.height;
        desc->width = shape->size.width;
        return true;
    }
    if (!(shape->kind == SHAPE_DISK ? make_disk(shape->radius, desc->volume, footprint)
                                    : load_footprint(shape->path, desc->volume, footprint)))
        return false;
    desc->depth = footprint->rank == 3 ? footprint->size[0] : 1;
    desc->height = footprint->size[footprint->rank - 2];
    return true;
}

/* Each of a compound's two passes widens the rows that an output depends on. */
static row_windows windows_of(const conv_rank_desc *desc)
{
    const int64_t side = desc->volume ? desc->depth : desc->height;
    const int64_t taps = desc->rank > CONV_RANK_MAX ? 2 * side - 1 : side;

    return slab_windows(taps, (conv_depth_window){0}, CONV_PAD_SAME,
                        desc->border == CONV_BORDER_WRAP);
}

static bool make_plan(conv_context *ctx, void *argument)
{
    rank_work *work = argument;
    transform *files = &work->files;
    const bool converts = files->unconverted.storage != NULL;
    const conv_tensor *ranked = converts ? &files->unconverted.view : &files->output.target;
    const conv_tensor source = transform_view(files, files->input);
    const conv_tensor target = transform_view(files, *ranked);

    work->identity.missing = files->missing;
    work->desc.missing =
        converts && files->missing != CONV_MISSING_NONE ? CONV_MISSING_VALUE : files->missing;
    work->desc.missing_value = files->source.meta.nodata;
    work->identity.missing_value_f64 = files->source.meta.nodata;
    conv_status status =
        conv_plan_create_rank(ctx, &work->desc, &source, &target, &files->options, &files->plan);
    if (status == CONV_OK && converts)
        status = conv_plan_create(ctx, &work->identity, ranked, &files->output.target, NULL,
                                  &files->conversion);
    if (status != CONV_OK) {
        conv_plan_destroy(files->plan);
        files->plan = NULL;
    }
    return library_ok(status);
}

static bool allocate_images(rank_work *work)
{
    const conv_rank_desc *desc = &work->desc;
    transform *files = &work->files;
    const conv_tensor *from = &files->input;
    const bool border_is_in_range = desc->border_value >= traits_of(from->type)->min &&
                                    desc->border_value <= files->source.maxval;

    files->output.change = change_by_filter(&work->identity);
    if (!result_allocate(&files->output, &files->source, from->size,
                         border_is_in_range ? 1 : INFINITY, &files->common->reading))
        return false;
    files->output.change.changes_range |= desc->rank >= CONV_RANK_TOPHAT;
    files->output.change.scales_offset = desc->rank >= CONV_RANK_TOPHAT; /* By a sum of 0. */
    files->unconverted.axes = files->source.axes;
    return files->output.target.type == from->type ||
           image_allocate(&files->unconverted, from->type, from->size, INT64_MAX);
}

static bool rank_file(void *argument)
{
    rank_work *work = argument;
    transform *files = &work->files;
    conv_job job = CONV_JOB_INIT;

    files->filter = &work->identity;
    files->output.keeps_flat = work->desc.border != CONV_BORDER_CONSTANT;
    files->output.keeps_brightness = work->desc.rank < CONV_RANK_TOPHAT;
    if (!transform_read(files, windows_of(&work->desc)))
        return false;
    files->weights_by_alpha = alpha_choose(&files->output, &files->source, OPERATION_COPIES_ALPHA);
    files->input = result_channels_to_process(&files->output, &files->source);
    if (!allocate_images(work))
        return false;
    const conv_tensor source = transform_view(files, files->input);
    return (library_ok(conv_rank_desc_job(&work->desc, &source, &source, &job)) ||
            FAIL_IN(files->path)) &&
           transform_run(files, job, make_plan, work);
}

static exit_status run_rank(const arguments *given)
{
    static const float one = 1;
    const rank_settings *settings = given->settings;
    rank_work work = {.desc = CONV_RANK_DESC_INIT, .identity = CONV_DESC_INIT};

    if (!choose_rank(settings, &work))
        return EXIT_USAGE;
    work.desc.border = settings->border.border;
    work.desc.border_value = settings->border.value;
    work.desc.volume = settings->output.volume;
    work.identity.weights = conv_tensor_matrix(&one, 1, 1);
    const exit_status status = transform_all(
        given, &settings->output, (transform_steps){load_shape, rank_file}, &work, &work.files);
    free(work.desc.footprint.data);
    return status;
}

#define AT(field) offsetof(rank_settings, field)

static const option_spec options[] = {
    {"median", "SHAPE", parse_shape, AT(shapes[CONV_RANK_MEDIAN]), "the median of each window"},
    {"erode", "SHAPE", parse_shape, AT(shapes[CONV_RANK_MIN]), "its minimum"},
    {"dilate", "SHAPE", parse_shape, AT(shapes[CONV_RANK_MAX]), "its maximum"},
    {"open", "SHAPE", parse_shape, AT(shapes[CONV_RANK_OPEN]), "erode, and then dilate"},
    {"close", "SHAPE", parse_shape, AT(shapes[CONV_RANK_CLOSE]), "dilate, and then erode"},
    {"tophat", "SHAPE", parse_shape, AT(shapes[CONV_RANK_TOPHAT]), "the image less its opening"},
    {"blackhat", "SHAPE", parse_shape, AT(shapes[CONV_RANK_BLACKHAT]),
     "the closing less the image"},
    {"border", "B", parse_border, AT(border), "as for conv filter (default: reflect101)"},
    {"stretch", NULL, parse_switch, AT(output.stretch),
     "scale each channel to 0..1, or to its type's range"},
    {"type", "T", parse_type, AT(output.type), "the output's type, as for conv filter"},
    {"plain-alpha", NULL, parse_switch, AT(output.plain_alpha), "treat alpha as one more channel"},
    {"nodata", "V", parse_nodata, AT(output.nodata), "missing samples: a number, nan or none"},
    {"out", "DIR", parse_text, AT(output.folder), "take many inputs, and write into this folder"},
    VOLUME_OPTION,
    FILE_OPTIONS,
    {0},
};

static rank_settings settings = {.border.border = CONV_BORDER_REFLECT101};

const command rank_command = {
    .name = "rank",
    .summary = "Take the median of each window, or erode, dilate, open or close.",
    .usage = "(IN OUT | IN... --out DIR) --OPERATION SHAPE [OPTION...]",
    .details = "IN and OUT are as for conv filter. The size is kept, and alpha is copied.\n"
               "Samples with the file's nodata value are left out, and stay missing.\n"
               "\n"
               "Shapes:\n"
               "  N, HxW   a rectangle; with --volume a cube, or DxHxW\n"
               "  disk:R   the pixels up to R from the centre; with --volume a ball\n"
               "  FILE     what is white in an image, or not 0 in a table or a .npy array\n"
               "\n"
               "Examples:\n"
               "  conv rank noisy.png clean.png --median 5\n"
               "  conv rank cells.tif spots.tif --tophat disk:12\n"
               "  conv rank stack.tif solid.tif --volume --close disk:2\n",
    .options = options,
    .settings = &settings,
    .min_operands = 1,
    .max_operands = INT_MAX,
    .run = run_rank,
};
