/* The one-call functions take no allocator, so this injects their faults in posix_memalign(). */
#define _GNU_SOURCE

#include "workload.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

static _Thread_local int fail_in; /* If positive, counts down to the call that fails. */

/* Replaces the C library's for the whole program. */
int posix_memalign(void **memptr, size_t alignment, size_t size)
{
    if (fail_in > 0 && --fail_in == 0)
        return ENOMEM;
    *memptr = memalign(alignment, size);
    return *memptr ? 0 : ENOMEM;
}

static conv_status call(int which, const conv_tensor *input, const conv_tensor *output)
{
    static const float kernel[] = {1, 2, 1, 2, 4, 2, 1, 2, 1};
    conv_pool_desc pool = CONV_POOL_DESC_INIT;
    pool.height = pool.width = 9;
    pool.padding = CONV_PAD_SAME;
    return which == 0 ? conv_filter(kernel, 3, 3, CONV_BORDER_WRAP, input, output)
           : which == 1
               ? conv_filter_separable(kernel, 9, kernel, 9, CONV_BORDER_WRAP, input, output)
               : conv_pool(&pool, input, output);
}

/* The sanitizers look for leaks. */
TEST(api_one_call_survives_each_failed_allocation)
{
    const conv_tensor input = workload_noise(conv_tensor_matrix(NULL, 12, 12), 1);
    const conv_tensor expected = workload_noise(input, 2);
    /* Its other rank keeps these calls from finding the plan of the expected result. */
    const conv_tensor actual = workload_noise(conv_tensor_planar(NULL, CONV_F32, 1, 1, 12, 12), 3);
    for (int which = 0; which < 3; which++) {
        REQUIRE_OK(call(which, &input, &expected));
        int faults = 0;
        for (bool failed = true; failed && !test_failed(); faults += failed) {
            test_note("call %d, allocation %d", which, faults + 1);
            fail_in = faults + 1;
            const conv_status status = call(which, &input, &actual);
            failed = fail_in == 0;
            fail_in = 0;
            CHECK_ERROR(status, failed ? CONV_ERR_MEMORY : CONV_OK, failed ? "allocate" : "");
        }
        CHECK_THAT(faults, >=, 3);
        CHECK(memcmp(actual.data, expected.data, packed_bytes(&actual)) == 0);
    }
    free(input.data);
    free(expected.data);
    free(actual.data);
}
