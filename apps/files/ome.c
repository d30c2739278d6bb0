/* Reads the axes in the OME-XML of a microscope's TIFF, and updates that XML. */
#include "files/carry.h"
#include "files/failure.h"
#include "files/samples.h"
#include "files/stack.h"
#include "files/xml.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct ome_edit {
    const image_change *change;
    const image *out;
    xml_span uuid; /* The source file's. */
    bool needs_other_files, lost_regions, lost_planes;
    int64_t images, tiff_data; /* The elements so far, if the depth changes. */
} ome_edit;

/* An attribute that is a count, or `absent`. Anything out of range gives -1. */
static int64_t count_of(const xml_item *item, const char *name, int64_t absent)
{
    const char *text = xml_attribute(item, name).start;
    const int64_t count = text ? strtoll(text, NULL, 10) : absent;
    return count >= 0 && count <= INT32_MAX ? count : -1;
}

/* The axis of a Pixels element that is the depth: Z, or T if there are times and no slices. */
static char depth_axis(const xml_item *pixels)
{
    return count_of(pixels, "SizeZ", 1) == 1 && count_of(pixels, "SizeT", 1) > 1 ? 'T' : 'Z';
}

typedef struct ome_search {
    int64_t samples; /* Of a page. They count among the channels. */
    stack_axes axes;
    char first[8]; /* The attribute of TiffData that gives a page's slice. */
    bool is_irregular;
} ome_search;

static stack_axes axes_of(const xml_item *pixels, int64_t samples)
{
    const xml_span order = xml_attribute(pixels, "DimensionOrder");
    stack_axes axes = {1, 1, 1};

    for (const char *axis = order.start; axis && axis < order.end; axis++) {
        const int64_t size = count_of(pixels, (char[]){'S', 'i', 'z', 'e', *axis, 0}, 1);
        if (*axis == depth_axis(pixels)) {
            axes.depth = size;
            break;
        }
        if ((*axis == 'C' || *axis == 'T') && axes.inner <= INT32_MAX)
            axes.inner *= *axis == 'C' && size >= samples ? size / samples : size;
    }
    return axes;
}

static bool visit_ome(xml_item *item, void *context)
{
    ome_search *search = context;
    const stack_axes known = search->axes;

    if (!item->is_attribute && xml_is_named(item->name, "Pixels")) {
        search->axes = axes_of(item, search->samples);
        snprintf(search->first, sizeof search->first, "First%c", depth_axis(item));
        search->is_irregular |= known.outer > 0 && memcmp(&known, &search->axes, sizeof known) != 0;
    } else if (!item->is_attribute && xml_is_named(item->name, "TiffData") && known.depth > 0 &&
               known.inner > 0) {
        search->is_irregular |= count_of(item, "IFD", 0) / known.inner % known.depth !=
                                count_of(item, search->first, 0);
    }
    return true;
}

bool ome_find_axes(const image *source, stack_axes *axes)
{
    ome_search search = {.samples = source->view.size[AXIS_C]};
    image copy = {0};

    copy.meta.parts[PART_OME] = source->meta.parts[PART_OME];
    xml_edit_part(&copy, PART_OME, visit_ome, &search);
    image_free(&copy);
    if (search.axes.outer > 0)
        *axes = search.axes;
    return !search.is_irregular ||
           FAIL("its OME-XML lists stacks of several depths, or pages out of their DimensionOrder");
}

/* Whether the attribute is the size or the spacing of the depth, which it then updates. */
static bool edit_depth_attribute(xml_item *item, const ome_edit *edit)
{
    const bool is_z = depth_axis(item) == 'Z';
    const double stride = edit->change->grid.z.stride;

    if (stride != 0 && xml_equals(item->name, is_z ? "SizeZ" : "SizeT"))
        snprintf(item->replacement, sizeof item->replacement, "%" PRId64,
                 carry_depth(edit->change, edit->out));
    else if (stride != 0 && xml_equals(item->name, is_z ? "PhysicalSizeZ" : "TimeIncrement"))
        snprintf(item->replacement, sizeof item->replacement, "%.15g",
                 stride * strtod(item->value.start, NULL));
    else
        return false;
    return true;
}

static bool edit_pixels_attribute(xml_item *item, const ome_edit *edit)
{
    const conv_tensor *view = &edit->out->view;
    const pixel_grid *grid = &edit->change->grid;
    const xml_span name = item->name;
    const double stride = xml_equals(name, "PhysicalSizeX")   ? grid->x.stride
                          : xml_equals(name, "PhysicalSizeY") ? grid->y.stride
                                                              : 1;
    char *text = item->replacement;
    const size_t capacity = sizeof item->replacement;

    if (stride != 1)
        snprintf(text, capacity, "%.15g", stride * strtod(item->value.start, NULL));
    else if (xml_equals(name, "SizeX") || xml_equals(name, "SizeY"))
        snprintf(text, capacity, "%" PRId64, view->size[name.end[-1] == 'X' ? AXIS_W : AXIS_H]);
    else if (xml_equals(name, "Type"))
        snprintf(text, capacity, "%s", traits_of(view->type)->ome_name);
    else if (xml_equals(name, "BigEndian"))
        snprintf(text, capacity, "%s", machine_is_little_endian() ? "false" : "true");
    else if (xml_equals(name, "Interleaved") && view->size[AXIS_C] > 1)
        snprintf(text, capacity, "true");
    return !xml_equals(name, "SignificantBits") ||
           (view->type == edit->change->source->view.type && !edit->change->changes_range);
}

static bool is_own_uuid(const ome_edit *edit, xml_span uuid)
{
    const ptrdiff_t length = uuid.end - uuid.start;

    return edit->uuid.start && edit->uuid.end - edit->uuid.start == length &&
           memcmp(edit->uuid.start, uuid.start, (size_t)length) == 0;
}

/* The entries for single planes go. One bare TiffData stays, which means all pages in order. */
static bool keeps_with_new_depth(const xml_item *item, ome_edit *edit)
{
    if (item->is_attribute)
        return !xml_is_named(item->element, "TiffData");
    edit->images += xml_is_named(item->name, "Pixels");
    edit->lost_planes |= xml_is_named(item->name, "Plane");
    return !xml_is_named(item->name, "Plane") &&
           !(xml_is_named(item->name, "TiffData") && edit->tiff_data++ > 0);
}

/* A UUID names the source file, which a reader would open. Without one, planes lie in this file. */
static bool edit_ome(xml_item *item, void *context)
{
    ome_edit *edit = context;

    if (xml_is_named(item->name, "UUID")) {
        if (item->is_attribute && xml_is_named(item->element, "OME"))
            edit->uuid = item->value;
        else
            edit->needs_other_files |= !is_own_uuid(edit, item->value);
        return false;
    }
    if (edit->change->grid.z.stride != 0 && !keeps_with_new_depth(item, edit))
        return false;
    if (item->is_attribute)
        return !xml_is_named(item->element, "Pixels") || edit_depth_attribute(item, edit) ||
               edit_pixels_attribute(item, edit);
    if ((xml_is_named(item->name, "ROI") || xml_is_named(item->name, "ROIRef")) &&
        !grid_is_unchanged(&edit->change->grid)) {
        edit->lost_regions = true;
        return false;
    }
    return true;
}

void ome_update(const image_change *change, image *out)
{
    ome_edit edit = {.change = change, .out = out};

    xml_edit_part(out, PART_OME, edit_ome, &edit);
    if (edit.needs_other_files || edit.images > 1 || change->source->meta.is_single_page ||
        change->source->view.size[AXIS_C] != out->view.size[AXIS_C])
        parts_lose(out, PART_BIT(PART_OME));
    else if (edit.lost_regions)
        part_list_as_lost(out, "regions of interest");
    if (edit.lost_planes && part_data(out, PART_OME))
        part_list_as_lost(out, "the positions and times of single planes");
}
