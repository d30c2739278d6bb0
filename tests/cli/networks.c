/* conv run and conv faces. */
#include "command.h"
#include "fixtures.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define FACES_HEADER                                                                               \
    "image,x,y,w,h,right_eye_x,right_eye_y,left_eye_x,left_eye_y,nose_x,nose_y,right_mouth_x,"     \
    "right_mouth_y,left_mouth_x,left_mouth_y,score\n"
#define BLUE_FACE ",32,16,16,16,32,16,34,20,36,24,38,28,40,32,1\n"
#define FIND "conv faces --model yunet.onnx --max-overlap 0.2 "

static void write_model(const char *name, writer *w)
{
    const ProtobufCBinaryData bytes = writer_pack(w);
    write_file(name, bytes.data, bytes.len);
    writer_destroy(w);
}

static void write_filter_and_input(void)
{
    static const float x[] = {1, 0, 2, 30, 1, 0};
    write_model("filter.onnx", small_filter());
    write_npy("x.npy", "<f4", "False", "1, 1, 2, 3", x, sizeof x);
}

TEST(values_of_a_net)
{
    write_filter_and_input();
    shell("conv run filter.onnx x.npy --out results --backend %s", test_backend());
    CHECK(ended_with(0, NULL) && npy_holds("results/output_y.npy", "1 1 2 2", "1 0 20 1"));

    write_npy("bytes.npy", "|u1", "True", "1, 1, 2, 3", BYTES("\1\36\0\1\2\0"));
    shell("conv run filter.onnx bytes.npy --out again/ --explain --backend %s", test_backend());
    CHECK(npy_holds("again/output_y.npy", "1 1 2 2", "1 0 20 1"));
    CHECK(ended_with(0, "  Conv  ") && ended_with(0, "  y_node\n") &&
          ended_with(0, "\nworkspace: "));
}

TEST(run_takes_and_gives_scalars_and_integers)
{
    writer *w = writer_create(13);
    writer_input(w, "table", "3");
    writer_input(w, "index", "")->type->tensor->element = CONVI__ELEMENT__INT32;
    writer_node(w, "picked = Gather(table,index)");
    writer_node(w, "size = Shape(table)");
    writer_output(w, "picked");
    writer_output(w, "size");
    write_model("pick.onnx", w);
    write_npy("table.npy", "<f8", "False", "3,", (double[]){5, 6, 7}, 3 * sizeof(double));
    write_npy("index.npy", ">i4", "False", "", BYTES("\xFF\xFF\xFF\xFE"));

    shell("conv run pick.onnx table.npy index.npy --out . && "
          "grep -ao \"'descr.*}\" output_picked.npy output_size.npy && "
          "tail -c 4 output_picked.npy | od -An -tf4 | xargs && "
          "tail -c 8 output_size.npy | od -An -td8 | xargs");
    ended_with(0, NULL);
    CHECK_TEXT(last_output(),
               "output_picked.npy:'descr': '<f4', 'fortran_order': False, 'shape': (), }\n"
               "output_size.npy:'descr': '<i8', 'fortran_order': False, 'shape': (1,), }\n6\n3\n");
}

TEST(run_keeps_outputs_in_their_folder_and_apart)
{
    write_filter_and_input();
    writer *w = small_filter();
    w->graph.nodes[1]->outputs[0] = w->graph.outputs[0]->name = "/../größe:0";
    write_model("odd.onnx", w);
    shell("conv run odd.onnx x.npy --out odd && ls odd");
    CHECK_TEXT(last_output(), "output__.._gr__e_0.npy\n");

    w = small_filter();
    writer_node(w, "a/b = Relu(x)");
    writer_node(w, "a:b = Relu(y)");
    writer_output(w, "a/b");
    writer_output(w, "a:b");
    write_model("twins.onnx", w);
    shell("conv run twins.onnx x.npy --out twins; status=$?; ls twins; exit $status");
    ended_with(1, "'a/b' and 'a:b' would both be twins/output_a_b.npy");
    CHECK_TEXT(last_output(), "");
}

TEST(run_names_what_is_wrong)
{
    static const struct {
        const char *operands, *message;
    } cases[] = {
        {"filter.onnx",
         "filter.onnx: the model takes 1 input, not 0\n  input 'x' of 1 x 1 x any x 3: not given"},
        {"filter.onnx x.npy x.npy", "takes 1 input, not 2"},
        {"filter.onnx flat.npy", "input 'x' of 1 x 1 x any x 3: flat.npy"},
        {"filter.onnx whole.npy", "whole.npy, whose integers are taken as sizes or indices"},
        {"filter.onnx absent.npy", "absent.npy: No such file"},
        {"filter.onnx pointer.onnx", "pointer.onnx: not a .npy array"},
        {"x.npy x.npy", "x.npy: the file"},
        {"pointer.onnx x.npy", "pointer.onnx: the file (43 bytes) is a Git LFS pointer"},
        {"filter.onnx x.npy --max-model-bytes 9", "--max-model-bytes"},
        {"filter.onnx x.npy --algorithm magic", "magic"},
    };
    write_filter_and_input();
    write_npy("flat.npy", "|u1", "False", "2, 3", BYTES("abcdef"));
    write_npy("whole.npy", "<i4", "False", "1, 1, 1, 3", (int32_t[3]){0}, 3 * sizeof(int32_t));
    write_text("pointer.onnx", "version https://git-lfs.github.com/spec/v1\n");
    for (int i = 0; i < COUNT_OF(cases); i++) {
        shell("conv run %s --out never; status=$?; test -e never || exit $status",
              cases[i].operands);
        ended_with(1, cases[i].message);
    }
    shell("conv run filter.onnx x.npy --out x.npy");
    ended_with(1, "x.npy: cannot make this folder");
    shell("conv run filter.onnx x.npy");
    ended_with(2, "--out is missing");
    shell("conv run --help && conv faces --help");
    CHECK(strstr(last_output(), "Example:\n  conv run") &&
          strstr(last_output(), "Example:\n  conv faces"));
}

/* 50 x 40, black but for one cell: blue in colour, and white in grey. */
static void write_image(const char *name, int channels, int maxval)
{
    static char text[40 * 50 * 3 * 6 + 32];
    int used = sprintf(text, "P%d 50 40 %d\n", channels == 3 ? 3 : 2, maxval);
    for (int y = 0; y < 40; y++)
        for (int i = 0; i < 50 * channels; i++) {
            const bool is_lit = y / 16 == 1 && i / channels / 16 == 2 && (i + 1) % channels == 0;
            used += sprintf(text + used, "%d ", is_lit ? maxval : 0);
        }
    write_text(name, text);
    write_model("yunet.onnx", small_yunet(false));
}

TEST(values_of_faces_at_any_depth)
{
    write_image("a.ppm", 3, 255);
    write_image("deep.ppm", 3, 4095);
    write_image("grey.pgm", 1, 200);
    shell("conv filter a.ppm bytes.npy --kernel box:1 && "
          "conv filter grey.pgm unit.npy --kernel box:1 --stretch && " FIND
          "a.ppm deep.ppm grey.pgm bytes.npy unit.npy --backend %s",
          test_backend());
    ended_with(0, NULL);
    CHECK_TEXT(last_output(),
               FACES_HEADER "a.ppm" BLUE_FACE "deep.ppm" BLUE_FACE "grey.pgm" BLUE_FACE
                            "bytes.npy" BLUE_FACE "unit.npy" BLUE_FACE);
}

/* As write_image() in grey, on a dark ramp. The last row is `fill`. */
static void write_floats(const char *name, float black, float white, float fill)
{
    static float samples[40][50];
    for (int y = 0; y < 40; y++)
        for (int x = 0; x < 50; x++) {
            const bool is_lit = y / 16 == 1 && x / 16 == 2;
            const float value = is_lit ? 1 - (float)x / 1000 : (float)x / 1000;
            samples[y][x] = y == 39 ? fill : black + (white - black) * value;
        }
    write_npy(name, "<f4", "False", "40, 50", samples, sizeof samples);
}

TEST(values_of_faces_in_any_range)
{
    static const float ranges[][3] = {{0, 4095, 0},    {0, 1, 2.5F},     {0, 1, -9999},
                                      {0, 1, NAN},     {0, 1e-5F, 0},    {-1, 1, -1},
                                      {0, 255, 1e37F}, {20000, 20255, 0}};
    uint16_t ten_bits[40][50] = {{0}};
    for (int i = 0; i < 16 * 16; i++)
        ten_bits[16 + i / 16][32 + i % 16] = 1023;
    write_npy("ten.npy", "<u2", "False", "40, 50", ten_bits, sizeof ten_bits);
    write_model("yunet.onnx", small_yunet(false));
    shell(FIND "ten.npy --backend %s", test_backend());
    CHECK_TEXT(last_output(), FACES_HEADER "ten.npy" BLUE_FACE);
    for (int i = 0; i < COUNT_OF(ranges); i++) {
        test_note("%g to %g, with %g", ranges[i][0], ranges[i][1], ranges[i][2]);
        write_floats("a.npy", ranges[i][0], ranges[i][1], ranges[i][2]);
        shell(FIND "a.npy --min-score 0.9 --backend %s | cut -d, -f2-5", test_backend());
        CHECK_TEXT(last_output(), "x,y,w,h\n32,16,16,16\n");
    }
}

TEST(faces_skip_a_bad_image)
{
    write_image("a.ppm", 3, 255);
    write_text("dot.pgm", "P2 1 1 255 7");
    write_npy("two.npy", "|u1", "False", "1, 1, 2", BYTES("ab"));
    shell("printf 'two.npy\\nabsent.png\\ndot.pgm\\na.ppm\\n' | " FIND "-");
    CHECK(ended_with(1, "two.npy: ") && ended_with(1, "2 of 4 images failed"));
    CHECK_TEXT(last_output(), FACES_HEADER "a.ppm" BLUE_FACE);
    if (!CONV_HAS_JSON)
        return;
    shell(FIND "dot.pgm a.ppm --json");
    ended_with(0, NULL);
    CHECK(strstr(last_output(), "{\"image\":\"dot.pgm\",\"results\":[]}\n{\"image\":\"a.ppm\","
                                "\"results\":[{\"x\":32,\"y\":16,\"w\":16,\"h\":16,"));
}

TEST(faces_follow_their_options)
{
    write_image("a.ppm", 3, 255);
    shell("conv faces a.ppm --model yunet.onnx | wc -l; " FIND
          "a.ppm --max-side 25 --min-score 0.7");
    ended_with(0, NULL);
    CHECK_TEXT(last_output(),
               "6\n" FACES_HEADER "a.ppm,32,16,16,16,32,16,34,20,36,24,38,28,40,32,0.8\n");
    shell(FIND "a.ppm --explain");
    CHECK(ended_with(0, "  AveragePool  ") && ended_with(0, "\ntime: "));
    shell(FIND "a.ppm --max-candidates 4");
    ended_with(1, "--max-candidates");
    shell(FIND "a.ppm --min-score 60");
    ended_with(2, "--min-score");
    shell("conv faces a.ppm");
    ended_with(2, "--model is missing");
    write_model("filter.onnx", small_filter());
    shell("conv faces absent.png --model filter.onnx");
    ended_with(1, "filter.onnx: not a YuNet face detector");
}

TEST(faces_are_drawn)
{
    write_image("a.ppm", 3, 255);
    shell(FIND "a.ppm --overlay drawn.ppm && conv filter drawn.ppm drawn.npy --kernel box:1");
    const conv_tensor drawn = read_npy("drawn.npy");
    REQUIRE(drawn.rank == 3 && drawn.size[0] == 40 && drawn.size[1] == 50);
    const float *green = (const float *)drawn.data + 1;
    CHECK_EQUAL(green[3 * (26 * 50 + 47)], 255); /* The box's right side. */
    CHECK_EQUAL(green[3 * (26 * 50 + 44)], 0);
    CHECK_EQUAL(green[3 * (24 * 50 + 36)], 130); /* The nose. */
}

TEST(faces_example_follows_frames)
{
    write_model("yunet.onnx", small_yunet(false));
    shell("{ head -c 921600 /dev/zero; head -c 30720 /dev/zero | tr '\\0' '\\377'; "
          "head -c 890880 /dev/zero; } | "
          "$CONV_TEST_EMULATOR \"$CONV_TEST_COMMAND-example-find-faces\" yunet.onnx | sed -n 1p");
    ended_with(0, NULL);
    CHECK_TEXT(last_output(), "frame 1: a nose at 4, 8 scores 1.00\n");
}
