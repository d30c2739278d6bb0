/* conv match and conv digits on images that are small enough to read. */
#include "command.h"

#include <string.h>

#define HEADER "image,template,x,y,width,height,cx,cy,angle,score\n"
#define ELL ",ell,1,1,3,3,2,2,0,"
#define BAR ",bar,6,1,3,3,7,2,0,"
#define FIND_ELL "conv match in.pgm --template ell.pgm "
#define FIND_BOTH "conv match in.pgm --template parts "

/* in.pgm shows ell.pgm and bar.pgm, which are also in the folder parts. */
static void write_scene(void)
{
    shell("rm -rf ./*/ ./*.*");
    write_text("in.pgm", "P2 10 5 255\n"
                         "0 0 0 0 0 0 0 0 0 0\n"
                         "0 9 0 0 0 0 1 8 0 0\n"
                         "0 5 0 0 0 0 0 2 0 0\n"
                         "0 7 3 6 0 0 0 9 0 0\n"
                         "0 0 0 0 0 0 0 0 0 0\n");
    write_text("ell.pgm", "P2 3 3 255  9 0 0  5 0 0  7 3 6");
    write_text("bar.pgm", "P2 3 3 255  1 8 0  0 2 0  0 9 0");
    shell("mkdir parts && cp ell.pgm bar.pgm parts");
}

static bool prints(const char *line, const char *expected)
{
    shell("%s", line);
    return ended_with(0, NULL) && CHECK_TEXT(last_output(), expected);
}

TEST(match_options_choose_the_hits)
{
    static const char *const cases[][2] = {
        {FIND_ELL, HEADER "in.pgm" ELL "1\n"},
        {FIND_ELL "--roi 1,1,4,3", HEADER "in.pgm" ELL "1\n"},
        {FIND_ELL "--roi 4,0,6,5", HEADER},
        {FIND_ELL "--method ncc", HEADER "in.pgm" ELL "1\nin.pgm,ell,7,1,3,3,8,2,0,0.839962\n"},
        {FIND_ELL "--method ccorr", HEADER "in.pgm" ELL "200\n"},
        {FIND_ELL "--method ssd", HEADER "in.pgm" ELL "0\n"},
        {FIND_BOTH "--method ssd --max-score 1", HEADER "in.pgm" BAR "0\nin.pgm" ELL "0\n"},
        {FIND_BOTH "--method ccorr --min-score 149 --max-hits 1", HEADER "in.pgm" ELL "200\n"},
        {FIND_BOTH "--method ccorr --min-score 149 --max-hits 1 --per-template",
         HEADER "in.pgm" ELL "200\nin.pgm" BAR "150\n"},
        {FIND_BOTH "--method ccorr --min-score ell=201 --min-score 149",
         HEADER "in.pgm" BAR "150\n"},
        {"cp ell.pgm twin.pgm; " FIND_ELL "--template twin.pgm --max-overlap 1 | cut -d, -f2",
         "template\nell\ntwin\n"},
    };

    write_scene();
    for (int i = 0; i < COUNT_OF(cases); i++)
        prints(cases[i][0], cases[i][1]);
    write_text("peak.pgm", "P2 5 3 255  0 0 0 0 0  0 2 9 2 0  0 0 0 0 0");
    write_text("between.pgm", "P2 8 5 255  0 0 0 0 0 0 0 0  0 0 0 0 0 0 0 0  0 0 2 11 11 2 0 0"
                              "  0 0 0 0 0 0 0 0  0 0 0 0 0 0 0 0");
    prints("conv match between.pgm --template peak.pgm --min-score 0.5 --max-hits 1 --subpixel | "
           "cut -d, -f7 | grep -c '^3\\.[45]'",
           "1\n");
    write_text("lying.pgm", "P2 3 3 255  7 5 9  3 0 0  6 0 0");
    prints("conv match in.pgm --template lying.pgm --angle -360:360 --max-hits 1 | cut -d, -f9 | "
           "grep -c '^[89][0-9]'",
           "1\n");
    shell(FIND_ELL "--explain --backend scalar");
    ended_with(0, "back end:  scalar\nalgorithm: ");
}

TEST(match_reads_folders_and_masks)
{
    write_scene();
    prints("cd parts; mkdir old.png; touch ._ell.pgm notes.txt; cd ..; " FIND_BOTH
           "| cut -d, -f2 | sort",
           "bar\nell\ntemplate\n");

    shell("mkdir spoilt masks");
    write_text("spoilt/ell.pgm", "P2 3 3 255  9 0 99  5 0 0  7 3 6");
    write_text("masks/ell.pnm", "P2 3 3 255  1 1 0  1 1 1  1 1 255");
    prints("conv match in.pgm --template spoilt --roi 0,0,5,5", HEADER);
    prints("conv match in.pgm --template spoilt --mask masks", HEADER "in.pgm" ELL "1\n");
    prints("conv match in.pgm --template spoilt --mask masks/ell.pnm", HEADER "in.pgm" ELL "1\n");
}

TEST(match_takes_alpha_as_a_mask_and_ignores_a_frames)
{
    static const uint8_t spoilt[] = {9, 9, 0, 9, 99, 0, 5, 9, 0, 9, 0, 9, 7, 9, 3, 9, 6, 9};

    if (!needs(CONV_HAS_PNG, "libpng"))
        return;
    write_scene();
    write_npy("two.npy", "|u1", "False", "3, 3, 2", spoilt, sizeof spoilt);
    shell("conv filter two.npy ell.png --kernel box:1");
    prints("conv match in.pgm --template ell.png", HEADER "in.pgm" ELL "1\n");
    prints("conv match ell.png --template ell.pgm --method ssd | cut -d, -f10", "score\n9801\n");
}

TEST(match_uses_luma_where_grey_meets_colour)
{
    write_scene();
    write_text("rgb.ppm", "P3 3 1 255  100 0 0  0 100 0  0 0 100");
    write_text("one.pgm", "P2 1 1 255  1");
    write_text("red.ppm", "P3 1 1 255  100 0 0");
    shell("conv match rgb.ppm --template one.pgm --method ccorr --maps m.npy");
    npy_holds("m.npy", "1 1 3", "29.9 58.7 11.4");
    shell("conv match rgb.ppm one.pgm --template red.ppm --method ccorr --maps m.npy");
    ended_with(0, "one.pgm is grey, so colour templates are matched as luma");
    npy_holds("m.rgb.npy", "1 1 3", "10000 0 0");
    npy_holds("m.one.npy", "1 1 1", "29.9");
    shell("conv match rgb.ppm --template red.ppm --template one.pgm --method ccorr --maps m.npy");
    ended_with(0, "one.pgm is grey, so colour templates such as red.ppm");
    npy_holds("m.npy", "2 1 3", "894.01 1755.13 340.86 29.9 58.7 11.4");
}

TEST(match_writes_maps)
{
    shell("rm -rf ./*/ ./*.*");
    write_text("in.pgm", "P2 4 1 255  1 2 3 5");
    write_text("a.pgm", "P2 2 1 255  1 10");
    write_text("...pgm", "P2 1 1 255  2");
#define MAPS "conv match in.pgm --method ccorr --template a.pgm "
    shell(MAPS "--maps m.npy");
    npy_holds("m.npy", "1 1 3", "21 32 53");
    shell(MAPS "--maps m.npy --roi 1,0,3,1 --stretch");
    npy_holds("m.npy", "1 1 2", "0 1");
    shell(MAPS "--template ...pgm --maps m.npy --same");
    npy_holds("m.npy", "2 1 4", "10 21 32 53 2 4 6 10");
    shell(MAPS "--template ...pgm --maps m.npy");
    ended_with(1, "a.pgm and ...pgm, which differ in size; add --same");
    shell(MAPS "--template ...pgm --maps m.pgm");
    ended_with(0, "stretched to u8; .tif or .npy keeps them");
    decodes_to("m.a.pgm", "1 3", "0 88 255");
    prints(MAPS "--template ...pgm --template a.pgm --maps out >/dev/null; cd out; "
                "LC_ALL=C ls -A | sed 's/....$//'",
           "in...\nin.a-2\nin.a\n");
    decodes_to(CONV_HAS_TIFF ? "out/in.a.tif" : "out/in.a.npy", "1 3", "21 32 53");
}

TEST(match_draws_on_16_bit_frames)
{
    static float frame[60][60];

    write_scene();
    frame[0][0] = NAN;
    frame[0][1] = 0.25F;
    frame[30][30] = 1;
    write_npy("deep.npy", "<f4", "False", "60, 60", frame, sizeof frame);
    write_text("dot.pgm", "P2 3 3 255  0 0 0  0 1 0  0 0 0");
    shell("conv match deep.npy --template dot.pgm --overlay o.ppm && "
          "conv filter o.ppm o.npy --kernel box:1");
    const conv_tensor drawn = read_npy("o.npy");
    if (!CHECK(drawn.rank == 3 && drawn.size[0] == 60 && drawn.size[1] == 60))
        return;
    const float *rgb = drawn.data;
    CHECK(rgb[0] == 0 && rgb[3] == 64 && rgb[3 * (30 * 60 + 30)] == 255);
    CHECK(rgb[3 * (30 * 60 + 29)] == 60 && rgb[3 * (30 * 60 + 29) + 1] == 255);
    CHECK_EQUAL(rgb[3 * (18 * 60 + 30) + 1], CONV_HAS_BMP ? 255 : 0); /* The label's top row. */
    prints("mkdir b; cp in.pgm b; conv match in.pgm b/in.pgm --template ell.pgm --overlay o.ppm "
           ">/dev/null 2>&1; ls o.in.ppm o.in-2.ppm | wc -l",
           "2\n");
}

TEST(match_keeps_names_as_text)
{
    write_scene();
    prints("cp in.pgm 'a,\"b.pgm'; cp ell.pgm '=1+1.pgm'; conv match a,* --template =*",
           HEADER "\"a,\"\"b.pgm\",\"'=1+1\",1,1,3,3,2,2,0,1\n");
    if (needs(CONV_HAS_JSON, "cJSON"))
        prints("cp in.pgm 'x\xFC\"\xC3\xBC\xED\xA0\x80'; conv match x* --template =* --json",
               "{\"image\":\"x\uFFFD\\\"\u00FC\uFFFD\uFFFD\uFFFD\",\"results\":[{\"template\":"
               "\"=1+1\",\"x\":1,\"y\":1,\"width\":3,\"height\":3,\"cx\":2,\"cy\":2,\"angle\":0,"
               "\"score\":1}]}\n");
}

TEST(match_goes_on_after_a_bad_frame)
{
    static const uint8_t pages[2][9] = {{0}, {9, 0, 0, 5, 0, 0, 7, 3, 6}};

    write_scene();
    write_text("tiny.pgm", "P2 1 1 255 0");
    shell("printf 'tiny.pgm\\r\\n\\nin.pgm' | conv match absent.png - --template ell.pgm");
    ended_with(1, "conv: absent.png: No such file or directory\nconv: tiny.pgm: the template");
    ended_with(1, "\nconv: 2 of 3 images failed\n");
    CHECK(!strchr(last_messages(), '\r'));
    CHECK_TEXT(last_output(), HEADER "in.pgm" ELL "1\n");
    prints("conv match - --template ell.pgm </dev/null", HEADER);
    write_npy("n.npy", "|u1", "False", "2, 1, 3, 3", pages, sizeof pages);
    prints("conv match n.npy --template ell.pgm", HEADER "n.npy[1],ell,0,0,3,3,1,1,0,1\n");
    if (!needs(CONV_HAS_JSON, "cJSON"))
        return;
    shell("conv match absent.png bar.pgm --template ell.pgm --json");
    ended_with(1, "1 of 2 images failed");
    CHECK_TEXT(last_output(),
               "{\"image\":\"absent.png\",\"error\":\"absent.png: No such file or directory\"}\n"
               "{\"image\":\"bar.pgm\",\"results\":[]}\n");
    /* The list stays open until the first answer has come. */
    prints("mkfifo q.q; { echo bar.pgm; timeout 60 head -n 1 q.q >answer.txt; } | "
           "conv match - --template ell.pgm --json >q.q; cat answer.txt",
           "{\"image\":\"bar.pgm\",\"results\":[]}\n");
}

TEST(match_protects_every_image_of_a_list)
{
    static const char *const lists[] = {"in.pgm\\no.in.ppm", "o.in.ppm\\nin.pgm"};

    write_scene();
    for (int i = 0; i < COUNT_OF(lists); i++) {
        shell("cp in.pgm o.in.ppm; printf '%s' | conv match - --template ell.pgm --overlay o.ppm",
              lists[i]);
        ended_with(1, "the output o.in.ppm would replace one of the images");
        CHECK_EQUAL(shell("cmp in.pgm o.in.ppm"), 0);
    }
    /* A path that arrives after an output has replaced its file is reported, not searched. */
    shell("mkfifo q.q; { echo in.pgm; read -r header; echo o.in.ppm; exec >&-; cat >rest.txt; } "
          "<q.q | "
          "conv match - --template ell.pgm --overlay o.ppm >q.q");
    ended_with(1, "o.in.ppm: this run has written that file");
}

TEST(match_takes_lists_as_they_come)
{
    write_scene();
    prints("printf '\\357\\273\\277in.pgm\\r\\n' | conv match - --template ell.pgm",
           HEADER "in.pgm" ELL "1\n");
    /* The paths straddle the blocks in which the list is read. */
    prints("yes $(printf './%.0s' $(seq 1500))in.pgm 2>/dev/null | head -n 100 | "
           "conv match - --template ell.pgm | grep -c '/in.pgm" ELL "1$'",
           "100\n");
    shell("printf 'in.pgm\\0' | conv match - --template ell.pgm");
    ended_with(1, "a zero byte");
    shell("head -c 70000 /dev/zero | tr '\\0' x 2>/dev/null | conv match - --template ell.pgm");
    ended_with(1, "a line of over 65536 bytes");
}

TEST(match_counts_all_maps_against_the_limit)
{
    write_scene();
    shell(FIND_BOTH "--maps maps/ --same --max-pixels 99");
    ended_with(1, "2 maps are together past the limit of 99 pixels");
    shell(FIND_BOTH "--maps maps/ --same --max-pixels 100");
    ended_with(0, NULL);
}

TEST(match_stops_when_its_output_is_lost)
{
    write_scene();
    shell(FIND_ELL "absent.png >/dev/full");
    ended_with(1, "standard output");
    CHECK_TEXT(last_messages(), "conv: standard output: No space left on device\n");
    shell("yes in.pgm 2>/dev/null | { " FIND_ELL "-; echo $? >&2; } | true");
    ended_with(0, "conv: standard output: Broken pipe\n1\n");
}

TEST(digits_prints_lines)
{
    write_scene();
    prints("conv digits in.pgm --glyphs parts", "ellbar\n");
    prints("conv digits in.pgm bar.pgm --glyphs parts", "in.pgm\tellbar\nbar.pgm\tbar\n");
    prints("mv parts/bar.pgm parts/..pgm; conv digits in.pgm --glyphs parts", "ell.\n");
    prints("conv digits bar.pgm --glyphs ell.pgm", "");
    if (needs(CONV_HAS_JSON, "cJSON"))
        prints("conv digits in.pgm --glyphs parts --roi 0,0,5,5 --json | cut -d, -f1-4",
               "{\"image\":\"in.pgm\",\"text\":\"ell\",\"results\":[{\"symbol\":\"ell\",\"x\":1\n");
}

TEST(match_names_bad_input)
{
    static const uint8_t planes[18] = {1, 2, 3};
    static const struct {
        int status;
        const char *line, *message;
    } cases[] = {
        {1, "conv match ell.pgm --template in.pgm",
         "ell.pgm: the template in.pgm is 10 wide and 5 high, larger than"},
        {1, FIND_ELL "--template flat.pgm", "the template flat.pgm is flat"},
        {1, "conv match - --template zero.pgm --method ncc </dev/null", "zero.pgm is all zero"},
        {1, FIND_ELL "--mask zero.pgm", "zero.pgm: this mask is empty"},
        {1, FIND_ELL "--mask in.pgm", "in.pgm: this mask is 10 wide and 5 high, but the template"},
        {1, "conv match in.pgm --template in.pgm --mask parts", "parts: no mask in this folder"},
        {1, "conv match two.npy --template ell.pgm", "two.npy: the image has 2 channels"},
        {1, FIND_ELL "--template two.npy", "ell.pgm has 1 channels and two.npy has 2"},
        {1, FIND_ELL "--template pages.npy", "pages.npy: this holds 2 images"},
        {1, FIND_ELL "--template empty", "empty: this folder holds no images"},
        {1, FIND_ELL "--template absent.png", "absent.png: No such file"},
        {1, FIND_ELL "--roi 8,0,5,5", "in.pgm: the region at x 8, y 0, 5 wide"},
        {1, FIND_ELL "--roi 0,0,2,2", "larger than the region"},
        {1, FIND_BOTH "--min-score -1 --max-candidates 1", "raise --max-candidates"},
        {1, FIND_ELL "--algorithm magic", "magic"},
        {1, FIND_ELL "--overlay absent/o.ppm", "absent/o.ppm: cannot write"},
        {1, FIND_ELL "--overlay ./in.pgm", "would replace this image"},
        {1, FIND_BOTH "--overlay parts/ell.pgm", "parts/ell.pgm would replace a template"},
        {1, FIND_ELL "--mask bar.pgm --maps ./bar.pgm", "./bar.pgm would replace a mask"},
        {1, "cp ell.pgm t.ell.pgm; " FIND_ELL "--template t.ell.pgm --maps t.pgm",
         "t.ell.pgm would replace a template"},
        {1, "cp in.pgm o.in.pgm; " FIND_ELL "o.in.pgm --overlay o.pgm",
         "o.in.pgm would replace one of the images"},
        {1, FIND_ELL "--overlay both.ppm --maps both.ppm", "both.ppm would replace another output"},
        {1, "printf 'a\\0b' | conv match - --template ell.pgm", "zero byte"},
        {1, "conv digits in.pgm --glyphs empty", "empty: this folder holds no images"},
        {2, "conv digits in.pgm", "--glyphs is missing"},
        {2, "conv match in.pgm", "--template is missing"},
        {2, "conv match --template ell.pgm", "too few arguments"},
        {2, FIND_ELL "--method sad", "zncc|ncc|ccorr|ssd"},
        {2, FIND_ELL "--min-score 80", "--min-score is 80"},
        {2, FIND_ELL "--min-score 0,8", "'0,8'"},
        {2, FIND_ELL "--min-score elk=0.5", "'elk=0.5' names no template"},
        {2, FIND_ELL "--max-score 1", "--max-score is for --method ssd"},
        {2, FIND_ELL "--method ssd --min-score 1", "takes --max-score"},
        {2, FIND_ELL "--method ssd --max-score -1", "never negative"},
        {2, FIND_ELL "--max-overlap 30", "from 0 to 1"},
        {2, FIND_ELL "--angle 10", "FROM:TO"},
        {2, FIND_ELL "--angle 10:-10", "must rise"},
        {2, FIND_ELL "--roi 0,0,0,0", "X,Y,W,H"},
        {2, FIND_ELL "--same", "--same applies to --maps"},
        {2, FIND_ELL "--mask a --mask b", "2 --mask for 1 --template"},
        {2, FIND_ELL "--overlay o.gif", "o.gif"},
    };

    write_scene();
    shell("mkdir empty");
    write_text("flat.pgm", "P2 2 1 255 7 7");
    write_text("zero.pgm", "P2 3 3 255 0 0 0 0 0 0 0 0 0");
    write_npy("two.npy", "|u1", "False", "3, 3, 2", planes, sizeof planes);
    write_npy("pages.npy", "|u1", "False", "2, 1, 3, 3", planes, sizeof planes);
    for (int i = 0; i < COUNT_OF(cases); i++) {
        shell("%s", cases[i].line);
        ended_with(cases[i].status, cases[i].message);
    }
}
