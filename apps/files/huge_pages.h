#ifndef CONV_APPS_HUGE_PAGES_H
#define CONV_APPS_HUGE_PAGES_H

#include <stddef.h>

/* malloc() for what is about to be filled: it asks for huge pages, which fault far less often. */
void *malloc_in_huge_pages(size_t bytes);

#endif
