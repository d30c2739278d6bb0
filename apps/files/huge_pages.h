/* Allocation of large image buffers. */
#ifndef CONV_APPS_HUGE_PAGES_H
#define CONV_APPS_HUGE_PAGES_H

#include <stddef.h>

/* malloc() for a buffer that will be filled at once. Huge pages take far fewer page faults. */
void *malloc_in_huge_pages(size_t bytes);

#endif
