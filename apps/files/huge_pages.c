/* Allocates large buffers with a hint to use transparent huge pages. */
#define _GNU_SOURCE
#include "files/huge_pages.h"

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

void *malloc_in_huge_pages(size_t bytes)
{
    const size_t huge_page = 2 << 20;
    char *memory = malloc(bytes);
    const size_t skipped = -(uintptr_t)memory % huge_page;

    if (memory && bytes >= skipped + huge_page)
        madvise(memory + skipped, (bytes - skipped) / huge_page * huge_page, MADV_HUGEPAGE);
    return memory;
}
