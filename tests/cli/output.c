/* What is written, what is reported as lost, and that files appear whole or not at all. */
#define _GNU_SOURCE
#include "files/output.h"
#include "command.h"
#include "sanitizer.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

TEST(image_formats_keep_the_type)
{
    static const struct {
        bool present;
        const char *name;
    } outputs[] = {{true, "out.PPM"}, {CONV_HAS_PNG, "out.png"}, {CONV_HAS_TIFF, "out.tiff"}};

    write_text("deep.ppm", "P3 2 1 65535 1 258 65535 4 5 6");
    for (int i = 0; i < COUNT_OF(outputs); i++) {
        shell("conv filter deep.ppm %s --kernel box:1", outputs[i].name);
        if (!outputs[i].present)
            ended_with(1, "built without");
        else if (ended_with(0, NULL))
            decodes_to(outputs[i].name, "1 2 3", "1 258 65535 4 5 6");
    }
}

TEST(clipping_is_reported_and_stretch_avoids_it)
{
    write_text("in.pgm", "P2 4 1 255 0 100 20 10");
    shell("conv filter in.pgm out.pgm --kernel sobel-x");
    if (ended_with(0, "1 of 4 samples were clipped to 0..255 (they reach -360); --stretch"))
        decodes_to("out.pgm", "1 4", "0 80 0 0");
    shell("conv filter in.pgm out.pgm --kernel sobel-x --stretch");
    if (ended_with(0, NULL))
        decodes_to("out.pgm", "1 4", "209 255 0 209");

    write_text("in.ppm", "P3 3 1 255 0 9 40 1 9 20 4 9 30");
    shell("conv filter in.ppm out.npy --kernel box:1 --stretch");
    if (ended_with(0, NULL))
        npy_holds("out.npy", "1 3 3", "0 0 1 0.25 0 0 1 0 0.5");
}

TEST(stretch_leaves_flat_channels_flat)
{
    enum { PIXELS = 37 * 41 };
    uint8_t grey_and_alpha[2 * PIXELS];

    if (!needs(CONV_HAS_PNG, "libpng"))
        return;
    for (int i = 0; i < 2 * PIXELS; i++)
        grey_and_alpha[i] = i % 2 ? 255 : 100;
    write_npy("in.npy", "|u1", "False", "37, 41, 2", grey_and_alpha, sizeof grey_and_alpha);
    shell("conv filter in.npy flat.png --kernel box:1");
    for (int i = 0; i < 2; i++) {
        shell("conv filter flat.png out.npy --stretch --algorithm fft --kernel %s",
              i ? "laplace" : "gauss:3");
        const conv_tensor out = read_npy("out.npy");
        int right = 0;
        for (int at = 0; out.rank && at < 2 * PIXELS; at++)
            right += ((const float *)out.data)[at] == (float)(at % 2);
        CHECK_EQUAL(right, 2 * PIXELS);
    }
}

TEST(floats_round_to_even_in_an_integer_format)
{
    const float values[] = {0.5F, 1.5F, 2.5F, NAN, 255.4F, INFINITY};

    write_npy("in.npy", "<f4", "False", "1, 6", values, sizeof values);
    shell("conv filter in.npy out.pgm --kernel box:1");
    if (ended_with(0, "rounded to u8") && ended_with(0, "1 NaN") && ended_with(0, "1 of 6"))
        decodes_to("out.pgm", "1 6", "0 2 2 0 255 255");
}

TEST(pgm_keeps_its_maxval)
{
    write_text("in.pgm", "P2 2 1 4095 1 4000");
    write_text("twice.txt", "2");
    shell("conv filter in.pgm out.pgm --kernel twice.txt && head -n 3 out.pgm");
    if (ended_with(0, "clipped to 0..4095") && CHECK_TEXT(last_output(), "P5\n2 1\n4095\n"))
        decodes_to("out.pgm", "1 2", "2 4095");
    shell("conv filter in.pgm out.pgm --kernel twice.txt --type u16");
    if (ended_with(0, NULL))
        decodes_to("out.pgm", "1 2", "2 8000");
}

TEST(white_stays_white_in_fewer_bits)
{
    if (!needs(CONV_HAS_JPEG, "libjpeg-turbo"))
        return;
    write_text("in.pgm", "P2 1 1 4095 2056");
    shell("conv filter in.pgm out.jpg --kernel box:1");
    if (ended_with(0, "scaled to u8"))
        decodes_to("out.jpg", "1 1", "128");
    shell("conv filter in.pgm out.jpg --kernel box:1 --type u8");
    if (ended_with(0, "clipped"))
        decodes_to("out.jpg", "1 1", "255");
}

TEST(quality_is_for_lossy_formats)
{
    write_text("in.pgm", "P2 4 2 255 0 90 3 250 7 200 40 9");
    is_refused("in.pgm", "--quality 50", 2, "takes no --quality");
    if (!needs(CONV_HAS_JPEG, "libjpeg-turbo"))
        return;
    shell("conv filter in.pgm a.jpg --kernel box:1 --quality 10 && conv filter in.pgm b.jpg "
          "--kernel box:1 --quality 100 && test $(wc -c <a.jpg) -lt $(wc -c <b.jpg)");
    ended_with(0, NULL);
}

TEST(jpeg_is_reported_as_lossy)
{
    if (!needs(CONV_HAS_JPEG, "libjpeg-turbo"))
        return;
    write_text("in.pgm", "P2 2 1 255 90 90");
    shell("conv filter in.pgm out.jpg --kernel box:1");
    if (ended_with(0, "JPEG is lossy"))
        decodes_to("out.jpg", "1 2", "90 90");
}

TEST(alpha_is_filtered_kept_or_dropped)
{
    if (!needs(CONV_HAS_PNG, "libpng"))
        return;
    write_npy("in.npy", "|u1", "False", "1, 2, 2", BYTES("\7\xFF\7\xFF"));
    shell("conv filter in.npy alpha.png --kernel box:1");
    ended_with(0, "as alpha");
    shell("conv filter alpha.png out.png --kernel laplace");
    if (ended_with(0, NULL))
        decodes_to("out.png", "1 2 2", "0 255 0 255");
    shell("conv filter alpha.png out.png --kernel laplace --plain-alpha");
    if (ended_with(0, "--keep-alpha"))
        decodes_to("out.png", "1 2 2", "0 0 0 0");
    shell("conv filter alpha.png out.png --kernel laplace --keep-alpha --type u16");
    if (ended_with(0, NULL))
        decodes_to("out.png", "1 2 2", "0 65535 0 65535");
    shell("conv filter alpha.png out.pgm --kernel box:1");
    if (ended_with(0, "dropped"))
        decodes_to("out.pgm", "1 2", "7 7");
}

TEST(many_channels_need_a_format_that_holds_them)
{
    write_text("in.pgm", "P2 1 1 255 2");
    write_npy("eight.npy", "|u1", "False", "8, 1, 1, 1", BYTES("\1\2\3\4\5\6\7\10"));
    shell("conv filter in.pgm out.ppm --kernel eight.npy");
    ended_with(1, "cannot hold 8 channels; write .tif or .npy");
    shell("conv filter in.pgm out.tif --kernel eight.npy");
    if (CONV_HAS_TIFF && ended_with(0, NULL))
        decodes_to("out.tif", "1 1 8", "2 4 6 8 10 12 14 16");
}

TEST(a_bad_folder_is_reported_before_the_work)
{
    shell("conv filter absent.pgm nowhere/out.npy --kernel box:1");
    ended_with(1, "nowhere/: No such file");
    shell("mkdir folder.npy; conv filter absent.pgm folder.npy --kernel box:1");
    ended_with(1, "folder.npy: Is a directory");
}

static bool write_word(FILE *file, const void *word)
{
    return fputs(word, file) >= 0;
}

TEST(a_read_only_folder_or_file_is_left_alone)
{
    const bool is_root = geteuid() == 0;
    const uid_t nobody = 65534;

    shell("chmod 711 .; mkdir locked; mkdir -m 777 open; echo old | tee locked/a >open/a; "
          "chmod 666 locked/a; chmod 444 open/a; chmod 555 locked");
    if (is_root && setresuid(nobody, nobody, 0) != 0) {
        test_skip("root may write anywhere");
        return;
    }
    CHECK(!output_write("locked/a", write_word, "new"));
    CHECK_TEXT(failure_reason(), "cannot write in the folder locked/: Permission denied");
    CHECK(!output_write("open/a", write_word, "new"));
    CHECK_TEXT(failure_reason(), "Permission denied");
    REQUIRE(!is_root || setresuid(0, 0, 0) == 0);
    shell("chmod 755 locked; ls -A locked open; cat locked/a open/a");
    CHECK_TEXT(last_output(), "locked:\na\n\nopen:\na\nold\nold\n");
}

TEST(links_and_permissions_survive)
{
    write_text("in.pgm", "P2 1 1 255 2");
    shell("mkdir real && cp in.pgm real/a.pgm && chmod 660 real/a.pgm && ln -s a.pgm real/b.pgm && "
          "ln -s real/b.pgm link.pgm && ln -s real/new.pgm dangling.pgm && umask 027 && "
          "conv filter link.pgm link.pgm --kernel box:1 --pad 0,1,0,0 && "
          "conv filter in.pgm dangling.pgm --kernel box:1 && test -L link.pgm && "
          "stat -c %%a real/a.pgm real/new.pgm");
    if (ended_with(0, NULL) && CHECK_TEXT(last_output(), "660\n640\n"))
        decodes_to("real/a.pgm", "1 2", "2 2");
}

TEST(an_access_control_list_survives)
{
    /* user::rw- user:1234:rw- group::--- mask::rw- other::--- */
    static const char list[] = "\2\0\0\0\1\0\6\0\xFF\xFF\xFF\xFF\2\0\6\0\xD2\4\0\0"
                               "\4\0\0\0\xFF\xFF\xFF\xFF\x10\0\6\0\xFF\xFF\xFF\xFF"
                               "\x20\0\0\0\xFF\xFF\xFF\xFF";
    static const char name[] = "system.posix_acl_access";
    char after[sizeof list] = "";

    write_text("in.pgm", "P2 1 1 255 2");
    if (setxattr("in.pgm", name, list, sizeof list - 1, 0) != 0) {
        test_skip("this file system has no access control lists");
        return;
    }
    shell("conv filter in.pgm in.pgm --kernel box:1");
    if (ended_with(0, NULL))
        CHECK(getxattr("in.pgm", name, after, sizeof after) > 0 &&
              !memcmp(after, list, sizeof list));
}

TEST(a_failed_write_leaves_the_old_file)
{
    static const struct {
        bool present;
        const char *name;
    } outputs[] = {{true, "a.npy"},
                   {true, "a.pgm"},
                   {CONV_HAS_PNG, "a.png"},
                   {CONV_HAS_JPEG, "a.jpg"},
                   {CONV_HAS_TIFF, "a.tif"}};

    write_text("in.pgm", "P2 5 1 255 0 200 30 250 90");
    for (int i = 0; i < COUNT_OF(outputs); i++) {
        if (!outputs[i].present)
            continue;
        /* A limit on the size of files stands in for a full disk. */
        shell("f=%s; rm -rf full; mkdir full; echo old >full/$f; (ulimit -f 4; "
              "conv filter in.pgm full/$f --kernel box:1 --border wrap --pad 300); "
              "status=$?; ls -A full | wc -l; cat full/$f; exit $status",
              outputs[i].name);
        ended_with(1, "File too large");
        CHECK_TEXT(last_output(), "1\nold\n");
    }
}

TEST(a_full_device_and_a_closed_pipe_are_reported)
{
    write_text("in.pgm", "P2 1 1 255 7");
    shell("ln -s /dev/full device.pgm; conv filter in.pgm device.pgm --kernel box:1");
    ended_with(1, "device.pgm: No space left on device");
    shell("ln -s /dev/null device.tif; conv filter in.pgm device.tif --kernel box:1");
    ended_with(1, CONV_HAS_TIFF ? "not a pipe or a device" : "built without");
    shell("ln -s /dev/stdout pipe.npy; "
          "{ conv filter in.pgm pipe.npy --kernel box:1 --border zero --pad 400; echo $? >&2; } | "
          "true");
    ended_with(0, "pipe.npy: Broken pipe\n1\n");
}

static bool write_then_die(FILE *file, const void *number)
{
    return fputs("new", file) >= 0 && fflush(file) == 0 && raise(*(const int *)number) == 0;
}

static void check_signal(int number)
{
    int status = 0;

    shell("mkdir -p signalled; echo old >signalled/a.npy");
    const pid_t child = fork();
    if (child == 0) {
        signal(number, SIG_DFL);
        _exit(output_write("signalled/a.npy", write_then_die, &number));
    }
    REQUIRE(child > 0 && waitpid(child, &status, 0) == child);
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == number);
    shell("ls -A signalled; cat signalled/a.npy");
    CHECK_TEXT(last_output(), "a.npy\nold\n");
}

TEST(a_signal_leaves_the_old_file)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGVTALRM};

    if (UNDER_THREAD_SANITIZER) {
        test_skip("ThreadSanitizer holds back signals in the child of a process with threads");
        return;
    }
    for (int i = 0; i < COUNT_OF(signals); i++)
        check_signal(signals[i]);
}

TEST(sigkill_leaves_no_temporary_file)
{
    shell("true"); /* Enters the scratch folder. */
    const int unnamed = open(".", O_RDWR | O_TMPFILE, 0600);
    if (unnamed < 0) {
        test_skip("this file system has no O_TMPFILE");
        return;
    }
    close(unnamed);
    check_signal(SIGKILL);
}

/* The job cannot end before its input comes, which is once the terminal shows progress. */
TEST(a_long_job_shows_progress_on_a_terminal)
{
    const int terminal = posix_openpt(O_RDWR | O_NOCTTY);

    REQUIRE(terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0);
    REQUIRE(dup2(terminal, 9) == 9);
    shell("{ timeout 60 head -c 7 <&9 >shown; echo P2 1 1 9 5; } | "
          "conv pool /dev/stdin out.npy --max 1 2>%s && cat shown",
          ptsname(terminal));
    CHECK_TEXT(last_output(), "working");
    close(9);
    close(terminal);
}
