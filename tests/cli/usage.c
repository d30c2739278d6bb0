/* The command line, conv info and the choice of back end. */
#include "command.h"

#include <stdio.h>
#include <string.h>

TEST(help_has_an_example)
{
    static const char *const lines[] = {"--help",      "info --help",  "filter --help",
                                        "pool --help", "match --help", "digits --help"};

    for (int i = 0; i < COUNT_OF(lines); i++) {
        shell("conv %s", lines[i]);
        ended_with(0, NULL);
        CHECK(strstr(last_output(), "Example"));
    }
    shell("conv --version");
    CHECK(strstr(last_output(), conv_version()));
}

TEST(wrong_usage_exits_with_2)
{
    static const char *const lines[][2] = {
        {"", "Usage"},
        {"blur", "'blur' is not a command"},
        {"info extra", "'extra'"},
        {"filter in.pgm --kernel box:1", "too few arguments"},
        {"filter in.pgm out.npy", "--kernel is missing"},
        {"filter missing.pgm out.gif --kernel box:1", "out.gif"},
        {"filter missing.pgm out.pgm --kernel box:1 --type f32", "cannot hold --type f32"},
    };
    static const char *const options[][2] = {
        {"--colour", "'--colour'"},
        {"-x", "'-x'"},
        {"--stride", "--stride needs a value"},
        {"--stretch=1", "--stretch takes no value"},
        {"--stride 0", "--stride '0'"},
        {"--stride 2x", "'2x'"},
        {"--dilation 99999999999999999999", "'99999999999999999999'"},
        {"--pad 1,2,3", "T,L,B,R"},
        {"--pad -1", "'-1'"},
        {"--pad 1 --border valid", "--pad"},
        {"--border mirror", "reflect101"},
        {"--border constant:nan", "finite"},
        {"--kernel gauss:0", "sigma"},
        {"--kernel gauss:2048", "up to 2047"},
        {"--kernel gauss:1,", "gauss:1.5"},
        {"--kernel box:2.5", "'box:2.5'"},
        {"--type u32", "u8|u16|i16|f32|f64"},
        {"--backend metal", "'metal'"},
        {"--threads 1025", "1024"},
        {"--layout whc", "hwc|chw|nhw"},
    };

    write_text("in.pgm", "P2 1 1 255 7");
    for (int i = 0; i < COUNT_OF(lines); i++) {
        shell("conv %s", lines[i][0]);
        ended_with(2, lines[i][1]);
    }
    for (int i = 0; i < COUNT_OF(options); i++)
        is_refused("in.pgm", options[i][0], 2, options[i][1]);
}

TEST(missing_things_exit_with_1)
{
    write_text("in.pgm", "P2 1 1 255 7");
    is_refused("absent.png", "", 1, "absent.png: No such file");
    is_refused(".", "", 1, "Is a directory");
    is_refused("in.pgm", "--kernel absent.txt", 1, "absent.txt: No such file");
    is_refused("in.pgm", "--kernel sobel", 1, "sobel-x");
    is_refused("in.pgm", "--algorithm magic", 1, "magic");
    is_refused("in.pgm", "--device 99", 1, "conv: ");
}

#if !CONV_HAS_ONNX
TEST(networks_name_the_library_that_they_lack)
{
    shell("conv faces in.pgm --model yunet.onnx");
    ended_with(1, "conv::onnx");
    shell("conv run model.onnx in.npy --out results");
    ended_with(1, "conv::onnx");
}
#endif

TEST(info_agrees_with_the_library)
{
    char expected[1024];

    for (int i = 0; conv_backend_name(i); i++) {
        const char *name = conv_backend_name(i);
        conv_backend_info info = CONV_BACKEND_INFO_INIT;
        REQUIRE_OK(conv_backend_query(name, &info));

        shell("conv info");
        snprintf(expected, sizeof expected, "  %-8s %s%s\n", name,
                 info.available ? "available" : "unavailable: ", info.reason);
        CHECK(ended_with(0, NULL) && strstr(last_output(), expected));

        shell("conv info --json");
        snprintf(expected, sizeof expected,
                 "{\"name\":\"%s\",\"built\":%s,\"available\":%s,\"reason\":\"", name,
                 info.built ? "true" : "false", info.available ? "true" : "false");
        if (CONV_HAS_JSON)
            CHECK(ended_with(0, NULL) && strstr(last_output(), expected));
        else
            ended_with(1, "cJSON");
    }
}

TEST(a_named_backend_runs_or_gives_its_reason)
{
    static const char *const names[] = {"avx2", "avx512", "neon", "cuda", "opencl"};
    char text[600];

    write_text("in.pgm", "P2 1 1 255 7");
    for (int i = 0; i < COUNT_OF(names); i++) {
        conv_backend_info info = CONV_BACKEND_INFO_INIT;
        REQUIRE_OK(conv_backend_query(names[i], &info));
        if (info.available) {
            shell("conv filter in.pgm out.npy --kernel box:1 --explain --backend %s", names[i]);
            snprintf(text, sizeof text, "back end:  %s\n", names[i]);
            ended_with(0, text);
        } else {
            snprintf(text, sizeof text, "--backend %s", names[i]);
            is_refused("in.pgm", text, 1, info.reason);
        }
    }
}

TEST(the_environment_applies_where_nothing_is_chosen)
{
    write_text("in.pgm", "P2 1 1 255 7");
    shell("export CONV_BACKEND=scalar; conv filter in.pgm out.npy --kernel box:1 --explain "
          "--backend auto --threads 1");
    ended_with(0, "back end:  scalar\nalgorithm: ");
    ended_with(0, " bytes\nthreads:   1\ntime: ");
    shell("export CONV_BACKEND=metal; conv filter in.pgm out.npy --kernel box:1");
    ended_with(1, "metal");
    shell("export CONV_BACKEND=metal; conv filter in.pgm out.npy --kernel box:1 --backend cpu");
    ended_with(0, NULL);
}
