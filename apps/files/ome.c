/* Updates the OME-XML of a microscope's TIFF. */
#include "files/carry.h"
#include "files/samples.h"
#include "files/xml.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct ome_edit {
    const image_change *change;
    const image *out;
    xml_span uuid; /* The source file's. */
    bool needs_other_files, lost_regions;
} ome_edit;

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
    else if (xml_equals(name, "Type") && view->type == CONV_F32)
        snprintf(text, capacity, "float");
    else if (xml_equals(name, "Type"))
        snprintf(text, capacity, "uint%zu", 8 * sample_bytes(view->type));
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
    if (item->is_attribute)
        return !xml_is_named(item->element, "Pixels") || edit_pixels_attribute(item, edit);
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
    if (edit.needs_other_files || change->source->meta.is_single_page ||
        change->source->view.size[AXIS_C] != out->view.size[AXIS_C])
        parts_lose(out, PART_BIT(PART_OME));
    else if (edit.lost_regions)
        part_list_as_lost(out, "regions of interest");
}
