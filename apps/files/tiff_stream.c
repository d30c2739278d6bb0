/* The I/O callbacks and error handlers of libtiff. */
#include "files/tiff_stream.h"

#include "files/failure.h"
#include "files/output.h"

#include <pthread.h>
#include <stdint.h>
#include <string.h>

/* Set by the first error, whose message is kept because libtiff's later ones are vaguer. */
static _Thread_local bool failed;

/* Set if `failed` is due to the latest read alone, which may have been for a tag of metadata. */
static _Thread_local bool failed_in_last_read;

static _Thread_local char dropped_tag[64];
static _Thread_local toff_t next_strip;

/* A sentinel address for strip data that the caller writes itself. */
static char absent_data;

/* Whether libtiff would decode different samples if it dropped this tag. */
static bool affects_samples(const char *name)
{
    static const char *const names[] = {"Color",  "Photometric", "Predictor",    "FillOrder",
                                        "Strip",  "Tile",        "Orientation",  "YCbCr",
                                        "JPEG",   "Group",       "ExtraSamples", "Reference",
                                        "InkSet", "SubIFD",      "SubfileType"};

    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strncmp(name, names[i], strlen(names[i])) == 0)
            return true;
    return false;
}

/* Takes a message such as: IO error during reading of "Artist"; tag ignored */
PRINTF_LIKE(1, 0) static bool drop_tag(const char *format, va_list arguments)
{
    char message[256], name[sizeof dropped_tag];
    va_list copy;

    va_copy(copy, arguments);
    vsnprintf(message, sizeof message, format, copy);
    va_end(copy);
    if (sscanf(message, "%*[^\"]\"%63[^\"]", name) != 1 || affects_samples(name))
        return false;
    memcpy(dropped_tag, name, sizeof name);
    failed &= !failed_in_last_read;
    failed_in_last_read = false;
    return true;
}

PRINTF_LIKE(2, 0) static void on_error(const char *module, const char *format, va_list arguments)
{
    char message[256];

    (void)module;
    /* A bad value in a tag such as the resolution, or no value at all, loses that tag alone. */
    if (strstr(format, "Bad value")) {
        drop_tag(format, arguments);
        return;
    }
    if (strstr(format, "Null count"))
        return;
    failed_in_last_read = false;
    if (failed)
        return;
    vsnprintf(message, sizeof message, format, arguments);
    failure_set("TIFF: %s", message);
    failed = true;
}

/*
 * Most warnings are about unknown tags. Those of codecs are errors, as libtiff then invents
 * samples.
 */
PRINTF_LIKE(2, 0) static void on_warning(const char *module, const char *format, va_list arguments)
{
    const bool from_decoder = module && (strstr(module, "JPEGLib") || strstr(module, "Fax") ||
                                         strstr(module, "PackBits"));

    if (strstr(format, "; tag ignored") && drop_tag(format, arguments))
        return;
    if (from_decoder || strstr(format, "IO error"))
        on_error(module, format, arguments);
}

/* A short read is a failure, because libtiff takes a truncated link for the end of the pages. */
static tmsize_t read_input(thandle_t handle, void *to, tmsize_t count)
{
    tiff_reader *in = handle;
    const size_t left = in->position < in->file->size ? in->file->size - (size_t)in->position : 0;
    const size_t got = left < (size_t)count ? left : (size_t)count;

    failed_in_last_read = got < (size_t)count && !failed;
    if (failed_in_last_read) {
        failure_set("truncated: the TIFF breaks off after %zu bytes", in->file->size);
        failed = true;
    }
    if (got > 0 && !input_read_at(in->file, to, got, in->position)) {
        failed = true;
        failed_in_last_read = false;
        return 0;
    }
    in->position += got;
    return (tmsize_t)got;
}

static toff_t input_size(thandle_t handle)
{
    return ((const tiff_reader *)handle)->file->size;
}

static toff_t seek_input(thandle_t handle, toff_t offset, int whence)
{
    tiff_reader *in = handle;

    failed_in_last_read = false;
    offset += whence == SEEK_SET ? 0 : whence == SEEK_CUR ? in->position : in->file->size;
    if (offset > in->file->size)
        return (toff_t)-1;
    return in->position = offset;
}

/* While writing, libtiff reads the directories to link a new one to the last. */
static tmsize_t read_back(thandle_t file, void *to, tmsize_t count)
{
    return (tmsize_t)fread(to, 1, (size_t)count, file);
}

static tmsize_t write_bytes(thandle_t file, void *from, tmsize_t count)
{
    if (from == &absent_data)
        return fseeko(file, count, SEEK_CUR) == 0 ? count : -1;
    failed = failed || !output_bytes(file, from, (size_t)count);
    return failed ? -1 : count;
}

static toff_t seek_to(thandle_t file, toff_t offset, int whence)
{
    if (whence == SEEK_END && next_strip) {
        offset = next_strip;
        whence = SEEK_SET;
    }
    return fseeko(file, (off_t)offset, whence) == 0 ? (toff_t)ftello(file) : (toff_t)-1;
}

static toff_t stream_size(thandle_t file)
{
    const toff_t position = seek_to(file, 0, SEEK_CUR), size = seek_to(file, 0, SEEK_END);

    seek_to(file, position, SEEK_SET);
    return size;
}

static int leave_open(thandle_t file)
{
    (void)file;
    return 0;
}

static void install_handlers(void)
{
    TIFFSetErrorHandler(on_error);
    TIFFSetWarningHandler(on_warning);
}

static void reset_errors(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    failed = false;
    *dropped_tag = '\0';
    pthread_once(&once, install_handlers);
}

bool tiff_open_reader(const input *file, tiff_reader *in)
{
    reset_errors();
    *in = (tiff_reader){.file = file};
    /* A handle that is opened for reading never calls its write function. */
    in->tiff = TIFFClientOpen("the file", "r", in, read_input, read_input, seek_input, leave_open,
                              input_size, NULL, NULL);
    tiff_check(in->tiff != NULL);
    return in->tiff != NULL;
}

void tiff_close_reader(tiff_reader *in)
{
    if (in->tiff)
        TIFFClose(in->tiff);
    in->tiff = NULL;
}

TIFF *tiff_open_writer(FILE *file, bool is_big_tiff)
{
    reset_errors();
    TIFF *tiff = TIFFClientOpen("the file", is_big_tiff ? "w8" : "w", file, read_back, write_bytes,
                                seek_to, leave_open, stream_size, NULL, NULL);
    tiff_check(tiff != NULL);
    return tiff;
}

void tiff_forget_failure(void)
{
    failed = false;
}

const char *tiff_dropped_tag(void)
{
    return *dropped_tag ? dropped_tag : NULL;
}

/* libtiff appends a strip at the end of the file, so seek_to() reports `offset` as that end. */
bool tiff_write_strip_at(TIFF *tiff, uint32_t strip, void *data, size_t size, uint64_t offset)
{
    next_strip = offset;
    const bool ok =
        tiff_check((data ? TIFFWriteEncodedStrip(tiff, strip, data, (tmsize_t)size)
                         : TIFFWriteRawStrip(tiff, strip, &absent_data, (tmsize_t)size)) >= 0);
    next_strip = 0;
    return ok;
}

bool tiff_check(bool succeeded)
{
    if (!succeeded && !failed)
        failure_set("TIFF: the data is damaged or truncated");
    failed = failed || !succeeded;
    return !failed;
}
