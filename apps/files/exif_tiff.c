/*
 * Copies the EXIF and GPS directories between a TIFF file and libexif. libtiff's functions for them
 * would round each rational to a float, and libexif reads only the first 64 KiB of a file.
 */
#include "files/exif.h"

#include "files/failure.h"
#include "files/output.h"
#include "files/parts.h"
#include "files/samples.h"

#if CONV_HAS_EXIF

#include <errno.h>
#include <string.h>

enum { MAX_EXIF_BYTES = 65000 };

static const ExifIfd directory_kinds[2] = {EXIF_IFD_EXIF, EXIF_IFD_GPS};

/* A directory is a count, entries, and a link. An entry is a tag, a type, a count and a value. */
typedef struct directory_layout {
    size_t count_bytes, word_bytes, entry_bytes;
} directory_layout;

static directory_layout layout_of(const exif_directories *where)
{
    return where->is_big_tiff ? (directory_layout){8, 8, 20} : (directory_layout){2, 4, 12};
}

typedef struct directory_reader {
    const input *file;
    bool is_big_endian;
    size_t capacity; /* What is left of MAX_EXIF_BYTES. */
    directory_layout layout;
    image *out;
} directory_reader;

/* Returns UINT64_MAX, which is no valid count or offset, if the file cannot be read. */
static uint64_t integer_at(const directory_reader *in, uint64_t offset, size_t bytes)
{
    uint8_t stored[sizeof(uint64_t)];
    uint64_t value = 0;

    if (!input_read_at(in->file, stored, bytes, offset))
        return UINT64_MAX;
    for (size_t i = 0; i < bytes; i++)
        value = value << 8 | stored[in->is_big_endian ? i : bytes - 1 - i];
    return value;
}

static bool read_entry(directory_reader *in, uint64_t at, ExifContent *directory)
{
    const size_t word = in->layout.word_bytes;
    const unsigned tag = (unsigned)integer_at(in, at, 2);
    const ExifFormat format = (ExifFormat)integer_at(in, at + 2, 2);
    const uint64_t count = integer_at(in, at + 4, word);
    const uint64_t size = count * exif_format_get_size(format);
    const uint64_t start = size > word ? integer_at(in, at + 4 + word, word) : at + 4 + word;

    if (tag == EXIF_TAG_INTEROPERABILITY_IFD_POINTER || size == 0)
        return true;
    if (count > in->file->size || start > in->file->size || size > in->file->size - start)
        return false;
    if (size + in->layout.entry_bytes > in->capacity) {
        part_list_as_lost(in->out, "EXIF past 64 KiB");
        return true;
    }
    in->capacity -= (size_t)size + in->layout.entry_bytes;
    uint8_t *bytes = exif_add(directory, tag, format, (size_t)count);
    return bytes && input_read_at(in->file, bytes, (size_t)size, start);
}

static bool read_directory(directory_reader *in, uint64_t offset, ExifContent *directory)
{
    if (offset > in->file->size || in->file->size - offset < in->layout.count_bytes)
        return false;
    const uint64_t count = integer_at(in, offset, in->layout.count_bytes);
    const uint64_t first = offset + in->layout.count_bytes;
    if (count > (in->file->size - first) / in->layout.entry_bytes)
        return false;
    bool ok = true;
    for (uint64_t i = 0; i < count; i++)
        ok &= read_entry(in, first + i * in->layout.entry_bytes, directory);
    return ok;
}

void exif_read_directories(const input *file, const exif_directories *where, image *out)
{
    directory_reader in = {file, where->is_big_endian, MAX_EXIF_BYTES, layout_of(where), out};
    ExifData *exif = exif_load(out);

    if (!exif) {
        part_list_as_lost(out, "EXIF");
        return;
    }
    exif_data_set_byte_order(exif,
                             in.is_big_endian ? EXIF_BYTE_ORDER_MOTOROLA : EXIF_BYTE_ORDER_INTEL);
    for (int i = 0; i < 2; i++)
        if (where->offsets[i] &&
            !read_directory(&in, where->offsets[i], exif->ifd[directory_kinds[i]]))
            image_warn(out, "a damaged part of its EXIF was dropped");
    if (in.capacity < MAX_EXIF_BYTES)
        exif_store(exif, out);
    else
        exif_data_unref(exif);
}

static bool write_integer(FILE *file, uint64_t value, size_t bytes)
{
    const size_t skipped = machine_is_little_endian() ? 0 : sizeof value - bytes;
    return output_bytes(file, (const char *)&value + skipped, bytes);
}

/* Values that are too long for their entries follow the directory, each at an even offset. */
static bool write_directory(FILE *file, const ExifContent *directory, directory_layout layout,
                            uint64_t *offset)
{
    const size_t word = layout.word_bytes;
    const off_t end = fseeko(file, 0, SEEK_END) == 0 ? ftello(file) : -1;

    if (end < 0)
        return FAIL("%s", strerror(errno));
    *offset = (uint64_t)(end + end % 2);
    uint64_t next = *offset + layout.count_bytes + directory->count * layout.entry_bytes + word;
    bool ok = write_integer(file, 0, (size_t)(end % 2)) &&
              write_integer(file, directory->count, layout.count_bytes);
    for (unsigned i = 0; ok && i < directory->count; i++) {
        const ExifEntry *entry = directory->entries[i];
        const size_t size = entry->size;
        ok = write_integer(file, entry->tag, 2) && write_integer(file, entry->format, 2) &&
             write_integer(file, entry->components, word) &&
             (size > word
                  ? write_integer(file, next, word)
                  : output_bytes(file, entry->data, size) && write_integer(file, 0, word - size));
        next += size > word ? size + size % 2 : 0;
    }
    ok = ok && write_integer(file, 0, word);
    for (unsigned i = 0; ok && i < directory->count; i++) {
        const ExifEntry *entry = directory->entries[i];
        ok = entry->size <= word || (output_bytes(file, entry->data, entry->size) &&
                                     write_integer(file, 0, entry->size % 2));
    }
    return ok;
}

/* libexif changes the byte order of integers and rationals only. */
static void swap_reals(ExifEntry *entry, void *unused)
{
    (void)unused;
    if (entry->format == EXIF_FORMAT_FLOAT || entry->format == EXIF_FORMAT_DOUBLE)
        swap_bytes(entry->data, entry->size, exif_format_get_size(entry->format));
}

bool exif_write_directories(const image *source, FILE *file, exif_directories *where)
{
    ExifData *exif = exif_load(source);
    bool ok = true;

    if (!exif)
        return FAIL("no memory for EXIF data");
    const ExifByteOrder order =
        machine_is_little_endian() ? EXIF_BYTE_ORDER_INTEL : EXIF_BYTE_ORDER_MOTOROLA;
    for (int i = 0; i < 2 && exif_data_get_byte_order(exif) != order; i++)
        exif_content_foreach_entry(exif->ifd[directory_kinds[i]], swap_reals, NULL);
    exif_data_set_byte_order(exif, order);
    for (int i = 0; ok && i < 2; i++) {
        const ExifContent *directory = exif->ifd[directory_kinds[i]];
        ok = directory->count == 0 ||
             write_directory(file, directory, layout_of(where), &where->offsets[i]);
    }
    exif_data_unref(exif);
    return ok;
}

#else

void exif_read_directories(const input *file, const exif_directories *where, image *out)
{
    (void)file;
    (void)where;
    part_list_as_lost(out, "EXIF (which needs libexif)");
}

bool exif_write_directories(const image *source, FILE *file, exif_directories *where)
{
    (void)source;
    (void)file;
    (void)where;
    return true;
}

#endif
