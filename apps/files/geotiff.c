/* Moves GeoTIFF's coordinates to the output's pixel grid, and updates GDAL's metadata. */
#include "files/carry.h"
#include "files/xml.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Raster coordinates refer to a pixel's corner, or to its centre with GeoTIFF's PixelIsPoint. */
static bool pixel_is_point(const image *source)
{
    enum { KEY_SHORTS = 4, RASTER_TYPE_KEY = 1025, PIXEL_IS_POINT = 2 };
    const uint16_t *keys = part_data(source, PART_GEO_KEYS);
    const size_t count = source->meta.parts[PART_GEO_KEYS].size / sizeof *keys;

    for (size_t i = KEY_SHORTS; i + KEY_SHORTS <= count; i += KEY_SHORTS)
        if (keys[i] == RASTER_TYPE_KEY)
            return keys[i + 3] == PIXEL_IS_POINT;
    return false;
}

/* Returns a writable copy of a part, which must hold at least `count` doubles. */
static double *doubles_of(image *out, metadata_part part, size_t count)
{
    const blob before = out->meta.parts[part];

    if (before.data && before.size < count * sizeof(double)) {
        part_drop_damaged(out, part);
        return NULL;
    }
    return part_set(out, part, before.data, before.size);
}

/* The input's raster coordinate is first + stride * the output's. */
static void move_model(grid_axis x, grid_axis y, image *out)
{
    enum { TIEPOINT_DOUBLES = 6 };
    double *scale = doubles_of(out, PART_GEO_SCALE, 2);
    double *matrix = doubles_of(out, PART_GEO_MATRIX, 16);
    double *points = doubles_of(out, PART_GEO_TIEPOINTS, TIEPOINT_DOUBLES);
    const size_t count = out->meta.parts[PART_GEO_TIEPOINTS].size / sizeof *points;

    for (size_t i = 0; points && i + TIEPOINT_DOUBLES <= count; i += TIEPOINT_DOUBLES) {
        double *point = points + i; /* I, J, K of the raster, then X, Y, Z of the model. */
        if (scale) {
            point[3] += (x.first + (x.stride - 1) * point[0]) * scale[0];
            point[4] -= (y.first + (y.stride - 1) * point[1]) * scale[1];
        } else {
            point[0] = (point[0] - x.first) / x.stride;
            point[1] = (point[1] - y.first) / y.stride;
        }
    }
    if (scale) {
        scale[0] *= x.stride;
        scale[1] *= y.stride;
    }
    for (int i = 0; matrix && i < 3; i++) {
        double *row = matrix + 4 * i;
        row[3] += row[0] * x.first + row[1] * y.first;
        row[0] *= x.stride;
        row[1] *= y.stride;
    }
}

/* The lines and samples of rational polynomial coefficients count from a pixel's centre. */
static void move_rpc(const pixel_grid *grid, image *out)
{
    enum { LINE_OFFSET = 2, SAMPLE_OFFSET, LINE_SCALE = 7, SAMPLE_SCALE, RPC_DOUBLES = 92 };
    double *rpc = doubles_of(out, PART_RPC, RPC_DOUBLES);

    if (!rpc)
        return;
    rpc[LINE_OFFSET] = (rpc[LINE_OFFSET] - grid->y.first) / grid->y.stride;
    rpc[SAMPLE_OFFSET] = (rpc[SAMPLE_OFFSET] - grid->x.first) / grid->x.stride;
    rpc[LINE_SCALE] /= grid->y.stride;
    rpc[SAMPLE_SCALE] /= grid->x.stride;
}

typedef struct gdal_edit {
    const image_change *change;
    bool lost_items;
} gdal_edit;

/* Returns false if the output has no single offset. */
static bool scale_offset(const image_change *change, xml_item *item)
{
    const double offset = carry_offset(change, strtod(item->value.start, NULL));

    if (change->scales_offset)
        snprintf(item->replacement, sizeof item->replacement, "%.15g", offset);
    return !change->scales_offset || isfinite(offset);
}

/* Statistics are a cache, which GDAL computes again. */
static bool edit_gdal_item(xml_item *item, void *context)
{
    gdal_edit *edit = context;

    if (item->is_attribute)
        return true;
    const xml_span name = xml_attribute(item, "name"), role = xml_attribute(item, "role");
    if (name.start && strncmp(name.start, "STATISTICS_", 11) == 0)
        return false;
    const bool is_calibration =
        xml_equals(role, "scale") || xml_equals(role, "offset") || xml_equals(role, "unittype");
    const bool is_stale = (edit->change->changes_unit && is_calibration) ||
                          (edit->change->mixes_bands && xml_attribute(item, "sample").start) ||
                          (xml_equals(role, "offset") && !scale_offset(edit->change, item));
    edit->lost_items |= is_stale;
    return !is_stale;
}

void geotiff_update(const image_change *change, image *out)
{
    grid_axis x = change->grid.x, y = change->grid.y;
    gdal_edit edit = {change, false};

    if (!pixel_is_point(out)) {
        x.first = grid_edge(x);
        y.first = grid_edge(y);
    }
    move_model(x, y, out);
    move_rpc(&change->grid, out);
    xml_edit_part(out, PART_GDAL, edit_gdal_item, &edit);
    if (edit.lost_items)
        part_list_as_lost(out, "GDAL's items on the values of bands");
}
