/*
 * cfitsio, loaded when a FITS file first needs it. It depends on some thirty other libraries, and
 * linking them would slow down the start of every command.
 */
#ifndef CONV_APPS_FITS_LIBRARY_H
#define CONV_APPS_FITS_LIBRARY_H

#include <fitsio.h>

#include <stdbool.h>

#define CFITSIO_FUNCTIONS(X)                                                                       \
    X(fits_close_file)                                                                             \
    X(fits_hdr2str)                                                                                \
    X(fits_create_imgll)                                                                           \
    X(fits_create_memfile)                                                                         \
    X(fits_free_memory)                                                                            \
    X(fits_get_errstatus)                                                                          \
    X(fits_get_hduaddrll)                                                                          \
    X(fits_get_img_equivtype)                                                                      \
    X(fits_get_img_paramll)                                                                        \
    X(fits_get_keyclass)                                                                           \
    X(fits_is_compressed_image)                                                                    \
    X(fits_movabs_hdu)                                                                             \
    X(fits_open_diskfile)                                                                          \
    X(fits_open_memfile)                                                                           \
    X(fits_read_img)                                                                               \
    X(fits_read_key)                                                                               \
    X(fits_write_img)                                                                              \
    X(fits_write_key)                                                                              \
    X(fits_write_record)

/* fitsio.h defines these names as macros for the short names that the library exports. */
#define CFITSIO_MEMBER(name) __typeof__(name) *(name);
typedef struct cfitsio_functions {
    CFITSIO_FUNCTIONS(CFITSIO_MEMBER)
} cfitsio_functions;

/* Valid between a successful cfitsio_lock() and cfitsio_unlock(). */
extern cfitsio_functions cfitsio;

/* Loads the library, and keeps other threads out of it: not every build of it is reentrant. */
bool cfitsio_lock(void);
void cfitsio_unlock(void);

/* Whether the status is 0. If not, sets a reason. */
bool cfitsio_check(int status);

#endif
