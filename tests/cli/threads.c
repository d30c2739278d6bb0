/* Images and batches that are large enough to be partitioned among threads. */
#include "command.h"
#include "files/formats.h"
#include "files/parallel.h"

#include <stdlib.h>
#include <string.h>

static const read_options defaults = {.max_pixels = DEFAULT_MAX_PIXELS};

/* Incompressible noise with one constant run. Free the image even after a failure. */
static bool make_image(conv_type type, const int64_t size[4], image *out)
{
    uint32_t state = 1;

    *out = (image){0};
    if (!image_allocate(out, type, size, INT64_MAX))
        return false;
    const size_t total = view_bytes(&out->view);
    for (size_t i = 0; i < total; i++) {
        state = state * 1664525 + 1013904223;
        ((uint8_t *)out->storage)[i] =
            i > total / 2 && i < total / 4 * 3 ? 7 : (uint8_t)(state >> 24);
    }
    return true;
}

static void check_round_trip(const char *extension, conv_type type, const int64_t size[4])
{
    const image_format *format;
    image made, read;
    char name[16];

    shell("true"); /* Enters the scratch folder. */
    REQUIRE(format_of_output(extension, &format) && make_image(type, size, &made));
    for (int threads = 1; threads <= 3; threads += 2) {
        snprintf(name, sizeof name, "%d%s", threads, extension);
        parallel_set_threads(threads);
        CHECK(image_save(name, format, &made));
        if (CHECK(image_load(name, &defaults, &read)) &&
            CHECK(memcmp(read.view.size, size, 4 * sizeof *size) == 0))
            CHECK(memcmp(read.storage, made.storage, view_bytes(&made.view)) == 0);
        image_free(&read);
    }
    parallel_set_threads(1);
    image_free(&made);
    CHECK_EQUAL(shell("cmp 1%s 3%s", extension, extension), 0);
}

TEST(png_segments_join_into_one_stream)
{
    if (!needs(CONV_HAS_PNG, "libpng"))
        return;
    check_round_trip(".png", CONV_U8, (int64_t[]){1, 3, 1201, 1301});
    check_round_trip(".png", CONV_U16, (int64_t[]){1, 2, 701, 801});
    check_round_trip(".png", CONV_U8, (int64_t[]){1, 1, 2, PARALLEL_BYTES + 1});
}

TEST(tiff_pages_are_read_on_several_threads)
{
    if (needs(CONV_HAS_TIFF, "libtiff"))
        check_round_trip(".tif", CONV_U16, (int64_t[]){3, 3, 751, 801});
}

static bool fail_after_the_first(void *work, int64_t first, int64_t end)
{
    (void)work;
    failure_set("%d to %d", (int)first, (int)end);
    return first == 0;
}

TEST(the_first_task_that_fails_gives_the_error)
{
    parallel_set_threads(3);
    CHECK(!parallel_for(9, 9 * PARALLEL_BYTES, fail_after_the_first, NULL));
    CHECK_TEXT(failure_reason(), "3 to 6");
    parallel_set_threads(1);
}

TEST(clip_counts_and_ranges_cover_every_task)
{
    enum { SIDE = 900, LAST = SIDE * SIDE - 1 };
    static float values[SIDE * SIDE];

    values[1] = -300;
    values[LAST / 2] = NAN;
    values[LAST] = 700;
    write_npy("in.npy", "<f4", "False", "900, 900", values, sizeof values);
    shell("conv filter in.npy out.pgm --kernel box:1 --threads 3");
    ended_with(0, "2 of 810000 samples were clipped to 0..255 (they reach 700)");
    ended_with(0, "1 NaN");
    shell("conv filter in.npy out.npy --kernel box:1 --threads 3 --stretch");
    const float *stretched = read_npy("out.npy").data;
    REQUIRE(stretched);
    CHECK(stretched[0] == 0.3F && stretched[1] == 0 && stretched[LAST] == 1);
}

TEST(images_that_are_read_ahead_keep_their_order)
{
    static const char *const ways[] = {"conv match 1 2 cut 3 4", "echo 3 | conv match 1 2 cut - 4",
                                       "printf '1\\n2\\ncut\\n3\\n4' | conv match -",
                                       "cat 2 | conv match 1 /dev/stdin cut 3 4",
                                       "conv match 1 2 cut 3 4 --max-pixels 409600"};

    write_text("dot.pgm", "P2 3 1 255 0 9 0");
    shell("for x in 1 2 3 4; do { echo P5 640 640 255; head -c $x /dev/zero; printf a; "
          "head -c $((409599 - x)) /dev/zero; } >$x; done; head -c 400000 1 >cut");
    for (int i = 0; i < COUNT_OF(ways); i++) {
        shell("%s --template dot.pgm --threads 3 | cut -d, -f3", ways[i]);
        ended_with(0, "conv: cut: truncated");
        ended_with(0, "1 of 5 images failed");
        CHECK_TEXT(last_output(), "x\n0\n1\n2\n3\n");
    }
}

TEST(openmp_binding_loses_no_threads)
{
    static const char *const settings[] = {"OMP_PROC_BIND=true", "OMP_PROC_BIND=spread",
                                           "OMP_PLACES=threads"};

    for (int i = 0; i < COUNT_OF(settings); i++)
        CHECK_EQUAL(shell("conv info --backend cpu | grep Threads: >free && export %s && "
                          "conv info --backend cpu | grep Threads: | cmp - free",
                          settings[i]),
                    0);
}
