/* Carries metadata from an input to its filtered output. */
#ifndef CONV_APPS_CARRY_H
#define CONV_APPS_CARRY_H

#include "files/formats.h"

/* How an output differs from its source. */
typedef struct image_change {
    const image *source;
    pixel_grid grid;
    int64_t pages_per_depth; /* With a `grid.z`: the output's pages, divided by its slices. */
    bool changes_range;      /* The source's display range does not suit the samples. */
    bool changes_unit; /* The samples were rescaled, so a calibration of values does not hold. */
    bool mixes_bands;  /* Band c is not made of the source's band c alone. */
    /* The offset of a calibration of values is multiplied by the sum of the weights. That is NaN
     * where it differs between the bands. */
    bool scales_offset;
    double weight_sum;
} image_change;

/* The output's offset, where a sample of the source stands for offset + scale * sample. */
static inline double carry_offset(const image_change *change, double offset)
{
    if (!change->scales_offset || offset == 0)
        return offset;
    return change->weight_sum == 0 ? 0 : offset * change->weight_sum;
}

/* The output's number of slices, if the change has a `grid.z`. */
static inline int64_t carry_depth(const image_change *change, const image *out)
{
    return out->view.size[AXIS_N] / change->pages_per_depth;
}

/*
 * Gives `out` the source's metadata, updated for the change, as far as the format holds it; or none
 * with `strip`. PART_OTHER then lists what was left out, and the warning names what was damaged.
 * The caller sets the nodata value and the alpha channel beforehand. The source must outlive `out`.
 */
void carry_metadata(const image_change *change, const image_format *format, bool strip, image *out);

/*
 * Converts premultiplied or white-is-zero samples for an image format that cannot flag them. `rows`
 * is the packed output or some of its rows, with its metadata from before carry_metadata().
 */
void carry_convert_samples(const image_change *change, const image_format *format, image *rows);

/* Each of these updates its own parts of `out`, which start as the source's. */
void exif_update(const image_format *format, image *out);
void geotiff_update(const image_change *change, image *out);
void imagej_update(const image_change *change, image *out);
void ome_update(const image_change *change, image *out);
void fits_update(const image_change *change, image *out);

#endif
