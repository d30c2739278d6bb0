/* conv digits: reads lines of symbols by matching a template of each. */
#include "search.h"

#include <limits.h>
#include <stdlib.h>

static bool report_lines(const search *work, report *out)
{
    char *lines = NULL;
    size_t size;
    FILE *text = open_memstream(&lines, &size);

    for (size_t i = 0; text && i < work->hit_count; i++) {
        const conv_hit *hit = &work->hits[i];
        fprintf(text, "%s%s", i > 0 && hit->line != hit[-1].line ? "\n" : "",
                search_name(work, hit));
    }
    const bool ok = text && fclose(text) == 0;
    if (ok)
        report_text(out, lines);
    free(lines);
    return ok || FAIL("no memory for the text");
}

static bool read_frame(void *work, const frame *each, report *out)
{
    return search_frame(work, each) && report_lines(work, out) && search_report(work, each, out);
}

static exit_status run_digits(const arguments *given)
{
    const search_settings *settings = given->settings;
    search work;
    report out = {.format = settings->json ? REPORT_JSON : REPORT_TEXT,
                  .name_column = "symbol",
                  .number_columns = search_columns};

    if (settings->templates.count == 0) {
        failure_set("--glyphs is missing");
        return EXIT_USAGE;
    }
    exit_status status = search_open(&given->common, settings, true, &work);
    if (status == EXIT_DONE &&
        !batch_run(given, (batch_steps){search_prepare, read_frame}, &work, &out))
        status = EXIT_FAILED;
    search_close(&work);
    return status;
}

#define AT(field) offsetof(search_settings, field)

static const option_spec options[] = {
    {"glyphs", "DIR", parse_another_text, AT(templates),
     "an image of each symbol, named after it; may be repeated"},
    {"min-score", "S", parse_threshold, AT(thresholds),
     "the minimum score, up to 1 (0.8); NAME=S for one symbol"},
    {"max-overlap", "F", parse_fraction, AT(matching.max_overlap),
     "the share of a symbol that a better one may cover (0.3)"},
    {"roi", "X,Y,W,H", parse_region, AT(roi), "read only this region"},
    {"max-candidates", "N", parse_candidates, AT(matching.max_candidates),
     "the limit on positions that pass the threshold (262144)"},
    {"json", NULL, parse_switch, AT(json), "print a line of JSON for each image"},
    {"overlay", "OUT", parse_text, AT(overlay), "draw the symbols on a copy of the image"},
    {0},
};

static search_settings settings = {.matching = CONV_MATCHER_OPTIONS_INIT};

const command digits_command = {
    .name = "digits",
    .summary = "Read digits, or any symbols, from images of each.",
    .usage = "IMAGE... --glyphs DIR [OPTION...]",
    .details = "Prints a line for each row of symbols, left to right; with several images,\n"
               "after the image's path and a tab. Glyphs must be upright, and of the size that\n"
               "they have in the image. Ink in a line that cannot be read is printed as ?.\n"
               "Images and OUT are as for 'conv match'.\n"
               "\n"
               "Example:\n"
               "  conv digits meter.png --glyphs font/ --overlay read.png\n",
    .options = options,
    .settings = &settings,
    .min_operands = 1,
    .max_operands = INT_MAX,
    .run = run_digits,
};
