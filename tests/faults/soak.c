/* The soak test: memory stays flat over many frames of changing sizes. */
#define _POSIX_C_SOURCE 200809L

#include "alloc_faults.h"
#include "random.h"
#include "workload.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CHECKPOINTS = 10, LONG_RUN = 10000, LIST_BYTES = 8192, HEAP_SLACK_BYTES = 8 << 20 };

static long resident_bytes(void)
{
    char line[256] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    REQUIRE(file && fgets(line, sizeof line, file));
    fclose(file);
    return strtol(line + strcspn(line, " "), NULL, 10) * sysconf(_SC_PAGESIZE);
}

void check_flat_memory(frame_search *search, void *object, const conv_tensor *image,
                       int64_t min_side, int frames)
{
    rng random = {test_seed()};
    const size_t found = search(object, image);
    live_allocations first = {0}, live = {0};
    long first_resident = 0;
    CHECK_THAT(found, >, 0);
    for (int checkpoint = 0; checkpoint < CHECKPOINTS && !test_failed(); checkpoint++) {
        for (int frame = 0; frame < (frames + CHECKPOINTS - 1) / CHECKPOINTS; frame++) {
            const int64_t height = random_int(&random, min_side, image->size[2]);
            const int64_t width = random_int(&random, min_side, image->size[3]);
            const conv_tensor crop = conv_tensor_region(*image, 0, 0, height, width);
            search(object, &crop);
        }
        CHECK_EQUAL(search(object, image), found);
        live = alloc_faults_live();
        first = checkpoint == 0 ? live : first;
        first_resident = checkpoint == 0 ? resident_bytes() : first_resident;
        CHECK_THAT(live.count, <=, first.count);
        CHECK_THAT(live.bytes, <=, 1.01 * (double)first.bytes + LIST_BYTES);
    }
    if (frames < LONG_RUN)
        return;
    /* The resident size also shows heap fragmentation, and a driver's own memory. */
    CHECK_THAT(resident_bytes(), <=, first_resident + HEAP_SLACK_BYTES);
    printf("      after %d and %d frames: %zu and %zu bytes held, %ld and %ld resident\n",
           frames / CHECKPOINTS, frames, first.bytes, live.bytes, first_resident, resident_bytes());
}
