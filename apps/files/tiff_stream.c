#include "files/tiff_stream.h"

#include "files/failure.h"
#include "files/output.h"

#include <pthread.h>
#include <stdint.h>
#include <string.h>

/* The first reason is kept: libtiff follows it with vaguer ones. */
static _Thread_local bool failed;

PRINTF_LIKE(2, 0) static void on_error(const char *module, const char *format, va_list arguments)
{
    char message[256];

    (void)module;
    /* A bad value in a tag such as the resolution loses that tag alone. */
    if (failed || strstr(format, "Bad value"))
        return;
    vsnprintf(message, sizeof message, format, arguments);
    failure_set("TIFF: %s", message);
    failed = true;
}

/* Most warnings are about unknown tags. After these, libtiff makes up what is missing. */
PRINTF_LIKE(2, 0) static void on_warning(const char *module, const char *format, va_list arguments)
{
    const bool from_decoder = module && (strstr(module, "JPEGLib") || strstr(module, "Fax") ||
                                         strstr(module, "PackBits"));
    if (from_decoder || strstr(format, "IO error"))
        on_error(module, format, arguments);
}

/* libtiff takes a page whose link to the next is cut off for the last one. */
static tmsize_t read_bytes(thandle_t file, void *to, tmsize_t count)
{
    const size_t got = fread(to, 1, (size_t)count, file);

    if (got < (size_t)count && !failed) {
        failure_set("truncated: the TIFF breaks off after %jd bytes", (intmax_t)ftello(file));
        failed = true;
    }
    return (tmsize_t)got;
}

static tmsize_t write_bytes(thandle_t file, void *from, tmsize_t count)
{
    failed = failed || !output_bytes(file, from, (size_t)count);
    return failed ? -1 : count;
}

static toff_t seek_to(thandle_t file, toff_t offset, int whence)
{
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

static void declare_tags(TIFF *tiff)
{
    static char name[] = "GDAL's tag";
    static const TIFFFieldInfo tags[] = {
        {TIFFTAG_GDAL_NODATA, TIFF_VARIABLE, TIFF_VARIABLE, TIFF_ASCII, FIELD_CUSTOM, 1, 0, name}};

    TIFFMergeFieldInfo(tiff, tags, sizeof tags / sizeof *tags);
}

static void install_handlers(void)
{
    TIFFSetTagExtender(declare_tags);
    TIFFSetErrorHandler(on_error);
    TIFFSetWarningHandler(on_warning);
}

TIFF *tiff_open(FILE *file, const char *mode)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    failed = false;
    pthread_once(&once, install_handlers);
    TIFF *tiff = TIFFClientOpen("the file", mode, file, read_bytes, write_bytes, seek_to,
                                leave_open, stream_size, NULL, NULL);
    tiff_check(tiff != NULL);
    return tiff;
}

bool tiff_check(bool succeeded)
{
    if (!succeeded && !failed)
        failure_set("TIFF: the data is damaged or truncated");
    failed = failed || !succeeded;
    return !failed;
}
