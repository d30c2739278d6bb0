/* Updates ImageJ's description, which has lines of key=value, and its properties. */
#include "files/imagej.h"

#include "files/carry.h"
#include "files/failure.h"
#include "files/parts.h"
#include "files/samples.h"
#include "files/stack.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAGIC = 0x494A494A,   /* IJIJ */
    INFO = 0x696E666F,    /* info */
    LABELS = 0x6C61626C,  /* labl */
    PAIRS = 0x70726F70,   /* prop */
    RANGES = 0x72616E67,  /* rang */
    ROI = 0x726F6920,     /* roi  */
    OVERLAY = 0x6F766572, /* over */
};

/* Text is UTF-16 and ranges are doubles. The other blocks do not depend on the file's order. */
static size_t element_bytes(uint32_t type)
{
    return type == INFO || type == LABELS || type == PAIRS ? 2 : type == RANGES ? 8 : 1;
}

static bool check_blocks(const uint32_t *sizes, size_t count, void *blocks, size_t size)
{
    const uint32_t *header = blocks;

    if (!blocks || !sizes || count == 0 || sizes[0] > size || sizes[0] % 8 != 4)
        return false;
    const bool is_swapped = header[0] != MAGIC;
    if (is_swapped)
        swap_bytes(blocks, sizes[0], sizeof *header);

    size_t block = 1, used = sizes[0];
    for (size_t run = 1; run < sizes[0] / sizeof *header; run += 2) {
        for (uint32_t i = 0; i < header[run + 1]; i++, used += sizes[block++]) {
            if (block == count || sizes[block] > size - used)
                return false;
            if (is_swapped)
                swap_bytes((uint8_t *)blocks + used, sizes[block], element_bytes(header[run]));
        }
    }
    return header[0] == MAGIC;
}

void imagej_check_properties(image *out)
{
    const blob sizes = out->meta.parts[PART_IMAGEJ_COUNTS];
    const blob blocks = out->meta.parts[PART_IMAGEJ_BLOCKS];

    if ((sizes.data || blocks.data) &&
        !check_blocks(sizes.data, sizes.size / sizeof(uint32_t),
                      part_set(out, PART_IMAGEJ_BLOCKS, blocks.data, blocks.size), blocks.size)) {
        part_set(out, PART_IMAGEJ_COUNTS, NULL, 0);
        part_set(out, PART_IMAGEJ_BLOCKS, NULL, 0);
        image_warn(out, "its damaged ImageJ properties were dropped");
    }
}

static bool keeps_blocks(const image_change *change, uint32_t type)
{
    if (type == ROI || type == OVERLAY)
        return grid_is_unchanged(&change->grid);
    if (type == LABELS)
        return change->grid.z.stride == 0;
    return type != RANGES || !change->changes_range;
}

static void copy_blocks(const image_change *change, image *out, FILE *new_sizes, FILE *new_blocks)
{
    const uint32_t *sizes = part_data(out, PART_IMAGEJ_COUNTS);
    const uint32_t *header = part_data(out, PART_IMAGEJ_BLOCKS);
    const size_t words = sizes[0] / sizeof *header;
    const char *block = (const char *)(header + words);
    uint32_t header_bytes = sizeof *header;

    fwrite(header, sizeof *header, 1, new_blocks);
    for (size_t run = 1; run < words; run += 2) {
        if (keeps_blocks(change, header[run]))
            header_bytes += (uint32_t)fwrite(header + run, 1, 2 * sizeof *header, new_blocks);
        else if (header[run] != RANGES)
            part_list_as_lost(out, header[run] == LABELS ? "the labels of the slices"
                                                         : "regions of interest");
    }
    fwrite(&header_bytes, sizeof header_bytes, 1, new_sizes);
    for (size_t run = 1; run < words; run += 2) {
        for (uint32_t i = 0; i < header[run + 1]; i++) {
            sizes++;
            if (keeps_blocks(change, header[run])) {
                fwrite(sizes, sizeof *sizes, 1, new_sizes);
                fwrite(block, 1, *sizes, new_blocks);
            }
            block += *sizes;
        }
    }
}

static void update_properties(const image_change *change, image *out)
{
    const uint64_t both = PART_RANGE(PART_IMAGEJ_COUNTS, PART_IMAGEJ_BLOCKS);
    part_stream sizes = {0}, blocks = {0};

    if (change->source->meta.is_single_page)
        parts_lose(out, both);
    if (!part_data(out, PART_IMAGEJ_COUNTS))
        return;
    if (part_stream_open(&sizes, out) && part_stream_open(&blocks, out))
        copy_blocks(change, out, sizes.file, blocks.file);
    part_stream_close(&sizes, out, PART_IMAGEJ_COUNTS);
    part_stream_close(&blocks, out, PART_IMAGEJ_BLOCKS);
    /* ImageJ refuses a header without any block. */
    if (out->meta.parts[PART_IMAGEJ_COUNTS].size <= sizeof(uint32_t)) {
        part_set(out, PART_IMAGEJ_COUNTS, NULL, 0);
        part_set(out, PART_IMAGEJ_BLOCKS, NULL, 0);
    }
}

/* Whether the line's key is one of `keys`, each of which ends in '='. */
static bool has_key(const char *line, const char *keys)
{
    for (size_t length; *keys; keys += length) {
        length = strcspn(keys, "=") + 1;
        if (strncmp(line, keys, length) == 0)
            return true;
    }
    return false;
}

/* The value of a key that ends in '=', or `absent`. */
static double value_of(const char *description, const char *key, double absent)
{
    for (const char *line = description; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        if (has_key(line, key))
            return strtod(line + strlen(key), NULL);
    }
    return absent;
}

/* A stack that has frames and no slices takes those as its depth. */
static bool has_frames_as_depth(const char *description)
{
    return value_of(description, "slices=", 1) == 1 && value_of(description, "frames=", 1) > 1;
}

bool imagej_find_axes(const char *description, int64_t pages, stack_axes *axes)
{
    const double channels = value_of(description, "channels=", 1);
    const double depth = value_of(
        description,
        has_frames_as_depth(description) ? "frames=" : "slices=", (double)pages / channels);

    if (!(channels >= 1 && depth >= 1 && channels * depth <= (double)pages))
        return FAIL("its ImageJ description gives %g slices of %g channels, but it has %" PRId64
                    " pages",
                    depth, channels, pages);
    axes->depth = (int64_t)depth;
    axes->inner = (int64_t)channels;
    return true;
}

/* The function cf=0 is the straight line c0 + c1 * sample. Only a mean keeps any other. */
static bool keeps_calibration(const image_change *change, const char *description)
{
    return !change->changes_unit &&
           (!change->scales_offset ||
            (value_of(description, "cf=", 0) == 0 &&
             isfinite(carry_offset(change, value_of(description, "c0=", 0)))));
}

static bool keeps_line(const image_change *change, const char *line, image *out)
{
    if (has_key(line, "cf=c0=c1=c2=c3=c4=vunit=zeroclip=") &&
        !keeps_calibration(change, part_data(out, PART_IMAGEJ))) {
        part_list_as_lost(out, "ImageJ's calibration of values");
        return false;
    }
    return !(change->changes_range && has_key(line, "min=max=")) &&
           !(change->source->meta.is_single_page &&
             has_key(line, "images=channels=slices=frames=hyperstack=mode="));
}

/* The origin is a position in pixels, from the image's corner. */
static void print_origin(FILE *file, const char *key, double origin, grid_axis axis)
{
    const double moved = (origin - grid_edge(axis)) / axis.stride;

    if (moved != 0)
        fprintf(file, "%s=%.15g\n", key, moved);
}

/* The keys that print_depth() writes anew. */
static const char *depth_keys(const char *description)
{
    return has_frames_as_depth(description) ? "images=frames=finterval="
                                            : "images=slices=spacing=zorigin=";
}

static void print_depth(FILE *file, const char *description, const image_change *change,
                        const image *out)
{
    const bool by_frames = has_frames_as_depth(description);
    const char *step_key = by_frames ? "finterval=" : "spacing=";
    /* With a unit, slices that state no spacing are one unit apart. */
    const double step =
        value_of(description, step_key, !by_frames && strstr(description, "\nunit="));

    fprintf(file, "images=%" PRId64 "\n%s=%" PRId64 "\n", out->view.size[AXIS_N],
            by_frames ? "frames" : "slices", carry_depth(change, out));
    if (step != 0)
        fprintf(file, "%s%.15g\n", step_key, step * change->grid.z.stride);
    if (!by_frames)
        print_origin(file, "zorigin", value_of(description, "zorigin=", 0), change->grid.z);
}

void imagej_update(const image_change *change, image *out)
{
    const char *const description = part_data(out, PART_IMAGEJ), *line = description;
    const bool changes_depth = change->grid.z.stride != 0;
    part_stream stream = {0};
    double x = 0, y = 0;

    update_properties(change, out);
    if (!line || !part_stream_open(&stream, out))
        return;
    for (size_t length; *line; line += length + (line[length] == '\n')) {
        length = strcspn(line, "\n");
        if (has_key(line, "xorigin=yorigin=")) {
            *(*line == 'x' ? &x : &y) = strtod(strchr(line, '=') + 1, NULL);
        } else if (keeps_line(change, line, out) &&
                   !(changes_depth && has_key(line, depth_keys(description)))) {
            if (change->scales_offset && has_key(line, "c0="))
                fprintf(stream.file, "c0=%.15g", carry_offset(change, value_of(line, "c0=", 0)));
            else
                fwrite(line, 1, length, stream.file);
            fputc('\n', stream.file);
        }
    }
    if (changes_depth)
        print_depth(stream.file, description, change, out);
    print_origin(stream.file, "xorigin", x, change->grid.x);
    print_origin(stream.file, "yorigin", y, change->grid.y);
    part_stream_close(&stream, out, PART_IMAGEJ);
}
