/* Loads cfitsio with dlopen(), and serialises calls to it. */
#include "files/fits_library.h"

#include "files/failure.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#define QUOTE(text) #text
#define QUOTE_EXPANDED(macro) QUOTE(macro)
#define LIBRARY "libcfitsio.so." QUOTE_EXPANDED(CFITSIO_SONAME)

cfitsio_functions cfitsio;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static bool load(void)
{
#define CFITSIO_ROW(name) {QUOTE_EXPANDED(name), (void *)&cfitsio.name},
    static const struct {
        const char *name;
        void *member;
    } rows[] = {CFITSIO_FUNCTIONS(CFITSIO_ROW)};
    void *library = dlopen(LIBRARY, RTLD_LAZY | RTLD_LOCAL);

    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        void *address = library ? dlsym(library, rows[i].name) : NULL;
        if (!address)
            return FAIL("FITS needs cfitsio: %s", dlerror());
        memcpy(rows[i].member, (const void *)&address, sizeof address);
    }
    return true;
}

bool cfitsio_lock(void)
{
    static bool is_loaded;

    pthread_mutex_lock(&lock);
    is_loaded = is_loaded || load();
    if (is_loaded)
        return true;
    pthread_mutex_unlock(&lock);
    return false;
}

void cfitsio_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

bool cfitsio_check(int status)
{
    char message[FLEN_STATUS];

    if (status == 0)
        return true;
    cfitsio.fits_get_errstatus(status, message);
    return FAIL("%s: %s", status == END_OF_FILE || status == READ_ERROR ? "truncated" : "FITS",
                message);
}
