/* conv match: finds templates in images. */
#include "maps.h"

#include <limits.h>
#include <stdlib.h>

typedef struct match_settings {
    search_settings search;
    text_list max_scores;
    map_settings maps;
} match_settings;

typedef struct match_work {
    search search; /* It is the first member, because search_prepare() is given the whole struct. */
    map_writer maps;
} match_work;

static bool parse_method(const char *text, void *field)
{
    int index; /* In the order of conv_method. */

    if (!parse_choice(text, "zncc|ncc|ccorr|ssd", &index))
        return false;
    *(conv_method *)field = (conv_method)index;
    return true;
}

static bool parse_angles(const char *text, void *field)
{
    conv_matcher_options *options = field;
    char *colon;

    options->angle_from = strtod(text, &colon);
    if (colon == text || *colon != ':' || !parse_real(colon + 1, &options->angle_to) ||
        !(fabs(options->angle_from) <= 360 && fabs(options->angle_to) <= 360))
        return FAIL("expected FROM:TO in degrees from -360 to 360, such as -15:15");
    return options->angle_from <= options->angle_to ||
           FAIL("the angles must rise, as in 170:190 or -10:10");
}

static bool parse_int_switch(const char *text, void *field)
{
    (void)text;
    *(int *)field = 1;
    return true;
}

static bool check_usage(const match_settings *settings)
{
    const bool is_ssd = settings->search.matching.method == CONV_SSD;

    if (settings->search.templates.count == 0)
        return FAIL("--template is missing");
    if (is_ssd && settings->search.thresholds.count > 0)
        return FAIL("lower is better for ssd, so it takes --max-score, not --min-score");
    if (!is_ssd && settings->max_scores.count > 0)
        return FAIL("--max-score is for --method ssd; the others take --min-score");
    return settings->maps.path || !(settings->maps.same || settings->maps.stretch) ||
           FAIL("--%s applies to --maps, which is missing",
                settings->maps.same ? "same" : "stretch");
}

static bool match_frame(void *argument, const frame *each, report *out)
{
    match_work *work = argument;

    return search_frame(&work->search, each) && search_report(&work->search, each, out) &&
           (!work->maps.files.path || maps_save(&work->maps, &work->search, each));
}

static exit_status run_match(const arguments *given)
{
    const match_settings *settings = given->settings;
    search_settings searching = settings->search;
    match_work work = {0};
    report out = {.format = searching.json ? REPORT_JSON : REPORT_CSV,
                  .name_column = "template",
                  .number_columns = search_columns};

    if (!check_usage(settings))
        return EXIT_USAGE;
    if (settings->max_scores.count > 0)
        searching.thresholds = settings->max_scores;
    exit_status status = search_open(&given->common, &searching, false, &work.search);
    if (status == EXIT_DONE && settings->maps.path)
        status = maps_open(&settings->maps, &work.search, &work.maps);
    if (status == EXIT_DONE &&
        !batch_run(given, (batch_steps){search_prepare, match_frame}, &work, &out))
        status = EXIT_FAILED;

    destination_free(&work.maps.files);
    search_close(&work.search);
    return status;
}

#define AT(field) offsetof(match_settings, field)
#define MATCHING(field) AT(search.matching.field)

static const option_spec options[] = {
    {"template", "PATH", parse_another_text, AT(search.templates),
     "an image, or a folder of them; may be repeated"},
    {"mask", "PATH", parse_another_text, AT(search.masks),
     "black where pixels do not count; a folder goes by name"},
    {"method", "M", parse_method, MATCHING(method), "zncc (default), ncc, ccorr or ssd"},
    {"min-score", "S", parse_threshold, AT(search.thresholds),
     "the minimum score of a hit; NAME=S for one template"},
    {"max-score", "S", parse_threshold, AT(max_scores), "the same for ssd, where lower is better"},
    {"max-overlap", "F", parse_fraction, MATCHING(max_overlap),
     "with a better hit, as intersection over union (0.3)"},
    {"max-hits", "N", parse_count, MATCHING(max_hits), "keep the best N of each image"},
    {"per-template", NULL, parse_int_switch, MATCHING(per_template),
     "apply those two limits to each template on its own"},
    {"angle", "FROM:TO", parse_angles, AT(search.matching),
     "degrees counter-clockwise; -180:180 is every angle"},
    {"exhaustive", NULL, parse_int_switch, MATCHING(exhaustive),
     "try every angle at full resolution: far slower"},
    {"subpixel", NULL, parse_int_switch, MATCHING(subpixel), "refine positions between pixels"},
    {"roi", "X,Y,W,H", parse_region, AT(search.roi), "search only this region"},
    {"max-candidates", "N", parse_candidates, MATCHING(max_candidates),
     "the limit on positions that pass the threshold (262144)"},
    {"json", NULL, parse_switch, AT(search.json), "print a line of JSON for each image, not CSV"},
    {"overlay", "OUT", parse_text, AT(search.overlay), "draw the hits on a copy of the image"},
    {"maps", "OUT", parse_text, AT(maps.path), "write the score at every position"},
    {"same", NULL, parse_switch, AT(maps.same), "pad with zeros, so maps have the image's size"},
    {"stretch", NULL, parse_switch, AT(maps.stretch), "scale each map to 0..1, or to 0..255"},
    {0},
};

static match_settings settings = {.search.matching = CONV_MATCHER_OPTIONS_INIT};

const command match_command = {
    .name = "match",
    .summary = "Find templates in images.",
    .usage = "IMAGE... --template FILE|DIR [OPTION...]",
    .details = "Prints CSV, best first: image,template,x,y,width,height,cx,cy,angle,score.\n"
               "x,y is the upright template's top-left corner, and cx,cy its centre.\n"
               "zncc and ncc score from -1 to 1, and a hit needs 0.8. ccorr and ssd have no\n"
               "default threshold, and list each template's best hit.\n"
               "\n"
               "A template's alpha is its mask. Grey is matched against a colour's luma.\n"
               "The image - reads paths from standard input. A bad image is reported and\n"
               "skipped, and the exit status is then 1.\n"
               "\n"
               "OUT is a file or a folder. With several images, out.png becomes out.IMAGE.png.\n"
               "--maps OUT.npy is templates x H x W; otherwise each template has an image.\n"
               "\n"
               "Examples:\n"
               "  conv match frame.png --template weld.png --overlay found.png\n"
               "  conv match tray.png --template parts/ --angle -180:180 --min-score clip=0.7\n"
               "  find frames -name '*.tif' | conv match - --template welds/ --json\n",
    .options = options,
    .settings = &settings,
    .min_operands = 1,
    .max_operands = INT_MAX,
    .run = run_match,
};
