#include "files/tiff_metadata.h"

#include <stdlib.h>

static void read_nodata(TIFF *tiff, image *out)
{
    const char *text;
    char *end;

    if (!TIFFGetField(tiff, TIFFTAG_GDAL_NODATA, &text))
        return;
    out->meta.nodata = strtod(text, &end);
    out->meta.has_nodata = end != text;
    if (!out->meta.has_nodata)
        snprintf(out->warning, sizeof out->warning, "its nodata value is damaged, and was dropped");
}

void tiff_read_metadata(TIFF *tiff, image *out)
{
    read_nodata(tiff, out);
}

bool tiff_write_metadata(TIFF *tiff, const image *source)
{
    char text[32];

    snprintf(text, sizeof text, "%.17g", source->meta.nodata);
    return !source->meta.has_nodata || tiff_check(TIFFSetField(tiff, TIFFTAG_GDAL_NODATA, text));
}
