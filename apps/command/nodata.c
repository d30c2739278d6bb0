/* Parses --nodata, and writes the nodata value into outputs that were computed as floats. */
#include "nodata.h"

#include "files/parallel.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

bool parse_nodata(const char *text, void *field)
{
    nodata_setting *setting = field;
    char *end;

    *setting = (nodata_setting){true, strcmp(text, "none") == 0, strtod(text, &end)};
    return setting->is_none || (end != text && *end == '\0') ||
           FAIL("expected a number such as -9999, nan or none");
}

void nodata_apply(const nodata_setting *setting, image *source)
{
    if (setting->given) {
        source->meta.has_nodata = !setting->is_none;
        source->meta.nodata = setting->value;
    }
}

bool nodata_fit(const image *source, image *stored)
{
    const double value = source->meta.nodata;

    stored->meta.has_nodata = source->meta.has_nodata;
    stored->meta.nodata = value;
    if (!source->meta.has_nodata || stored->view.type == CONV_F64)
        return false;
    if (stored->view.type == CONV_F32) {
        const bool overflows =
            source->view.type == CONV_F64 && isfinite(value) && isinf((float)value);
        stored->meta.nodata = overflows ? copysign(FLT_MAX, value) : value;
        return overflows;
    }
    /* NaN gives the smallest value. */
    stored->meta.nodata =
        fmin(fmax(nearbyint(value), traits_of(stored->view.type)->min), stored->maxval);
    return stored->meta.nodata != value;
}

typedef struct marking {
    const conv_tensor *floats, *to;
    double marker, below, above;
} marking;

static bool mark_rows(void *argument, int64_t first, int64_t end)
{
    const marking *m = argument;
    const int64_t *size = m->floats->size;

    for (int64_t row = first; row < end; row++) {
        const int64_t c = row % size[AXIS_C], y = row / size[AXIS_C] % size[AXIS_H];
        const int64_t n = row / size[AXIS_C] / size[AXIS_H];
        const char *from = view_row(m->floats, n, c, y);
        char *to = view_row(m->to, n, c, y);
        for (int64_t x = 0; x < size[AXIS_W]; x++, to += m->to->stride[AXIS_W]) {
            const double exact = sample_get(from + x * m->floats->stride[AXIS_W], m->floats->type);
            if (isnan(exact))
                sample_set(to, m->to->type, m->marker);
            else if (sample_get(to, m->to->type) == m->marker)
                sample_set(to, m->to->type, exact < m->marker ? m->below : m->above);
        }
    }
    return true;
}

void nodata_mark(const conv_tensor *floats, const image *stored)
{
    const double marker = image_nodata(stored);
    marking m = {floats, &stored->view, marker, marker - 1, marker + 1};

    if (stored->view.type == CONV_F32) {
        m.below = marker == 0 ? -FLT_MIN : nextafterf((float)marker, -INFINITY);
        m.above = marker == 0 ? FLT_MIN : nextafterf((float)marker, INFINITY);
    } else if (stored->view.type == CONV_F64) {
        m.below = marker == 0 ? -DBL_MIN : nextafter(marker, -INFINITY);
        m.above = marker == 0 ? DBL_MIN : nextafter(marker, INFINITY);
    } else if (marker == traits_of(stored->view.type)->min) {
        m.below = m.above;
    } else if (marker == stored->maxval) {
        m.above = m.below;
    }
    parallel_for(floats->size[AXIS_N] * floats->size[AXIS_C] * floats->size[AXIS_H],
                 (int64_t)view_bytes(floats), mark_rows, &m);
}
