#include "files/codecs.h"
#include "files/failure.h"

#if CONV_HAS_EXIF

#include <libexif/exif-data.h>

#include <string.h>

bool exif_read_orientation(const uint8_t *data, size_t size, int *orientation)
{
    /* libexif wants JPEG's form of the block: marked, and within 64 KiB. */
    enum { MARK_BYTES = 6 };
    uint8_t block[1 << 16] = "Exif";

    size = size < sizeof block - MARK_BYTES ? size : sizeof block - MARK_BYTES;
    memcpy(block + MARK_BYTES, data, size);
    ExifData *exif = exif_data_new_from_data(block, (unsigned)(MARK_BYTES + size));
    if (!exif)
        return FAIL("no memory for %zu bytes of EXIF data", size);

    const ExifEntry *entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    const ExifByteOrder order = exif_data_get_byte_order(exif);
    *orientation = 1;
    if (entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= 2)
        *orientation = exif_get_short(entry->data, order);
    else if (entry && entry->format == EXIF_FORMAT_LONG && entry->size >= 4)
        *orientation = (int)exif_get_long(entry->data, order);
    exif_data_unref(exif);
    return true;
}

#else

bool exif_read_orientation(const uint8_t *data, size_t size, int *orientation)
{
    (void)data;
    (void)size;
    (void)orientation;
    return FAIL("its EXIF orientation needs libexif, and this conv was built without it");
}

#endif
