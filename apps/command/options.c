/* One table of options drives both getopt_long() and the help. */
#include "option_values.h"

#include <conv/context.h>

#include <assert.h>
#include <getopt.h>
#include <limits.h>
#include <string.h>

#define BACKENDS "auto|cpu|gpu|scalar|avx2|avx512|neon|openmp|cuda|opencl"

enum { MAX_OPTIONS = 48, FIRST_OPTION_CODE = 256, HELP_COLUMN = 23 };

static bool parse_name_or_auto(const char *text, void *field)
{
    *(const char **)field = NULL;
    return strcmp(text, "auto") == 0 || parse_text(text, field);
}

static bool parse_backend(const char *text, void *field)
{
    int index;
    return parse_choice(text, BACKENDS, &index) && parse_name_or_auto(text, field);
}

static bool parse_int(const char *text, int min, int max, int *field)
{
    int64_t value;

    if (!parse_integer(text, min, max, &value))
        return false;
    *field = (int)value;
    return true;
}

static bool parse_device(const char *text, void *field)
{
    return parse_int(text, 0, INT_MAX, field);
}

static bool parse_threads(const char *text, void *field)
{
    return parse_int(text, 0, CONV_MAX_THREADS, field);
}

static bool parse_layout(const char *text, void *field)
{
    static const image_axes layouts[] = {AXES_HWC, AXES_CHW, AXES_NHW};
    int index;

    if (!parse_choice(text, "hwc|chw|nhw", &index))
        return false;
    *(image_axes *)field = layouts[index];
    return true;
}

static bool parse_max_pixels(const char *text, void *field)
{
    read_options *reading = field;

    reading->is_limit_given = true;
    return parse_count(text, &reading->max_pixels);
}

static bool parse_page(const char *text, void *field)
{
    int64_t *number = field;

    if (!parse_integer(text, 0, INT32_MAX, number))
        return false;
    ++*number;
    return true;
}

#define AT(field) offsetof(common_settings, field)

static const option_spec common_options[] = {
    {"backend", "NAME", parse_backend, AT(backend), BACKENDS},
    {"device", "N", parse_device, AT(device), "which GPU, from 0"},
    {"threads", "N", parse_threads, AT(threads), "the limit on CPU threads (default 0: all)"},
    {"algorithm", "NAME", parse_name_or_auto, AT(algorithm), "force one that 'conv info' lists"},
    {"explain", NULL, parse_switch, AT(explain), "print back end, algorithm, workspace and time"},
    {"quiet", NULL, parse_switch, AT(quiet), "print no notes or progress, only failures"},
    {"layout", "AXES", parse_layout, AT(reading.layout), "of a 3-D .npy array: hwc, chw or nhw"},
    {"page", "N", parse_page, AT(reading.page_number), "read only this page, from 0"},
    {"max-pixels", "N", parse_max_pixels, AT(reading),
     "the limit on an image's size (default 268435456)"},
    {"help", NULL, parse_switch, AT(help), "print this help"},
    {0},
};

typedef struct option_table {
    int count;
    struct option for_getopt[MAX_OPTIONS + 1];
    value_parser *parsers[MAX_OPTIONS];
    void *fields[MAX_OPTIONS];
} option_table;

static void add_options(option_table *table, const option_spec *specs, void *settings)
{
    for (const option_spec *spec = specs; spec->name; spec++) {
        const int i = table->count++;
        assert(i < MAX_OPTIONS);
        table->for_getopt[i] = (struct option){
            spec->name, spec->value ? required_argument : no_argument, NULL, FIRST_OPTION_CODE + i};
        table->parsers[i] = spec->parse;
        table->fields[i] = (char *)settings + spec->offset;
    }
}

static bool refuse_option(const option_table *table, int code, const char *word)
{
    if (optopt >= FIRST_OPTION_CODE)
        return FAIL("--%s %s", table->for_getopt[optopt - FIRST_OPTION_CODE].name,
                    code == ':' ? "needs a value" : "takes no value");
    if (optopt != 0)
        return FAIL("unknown option '-%c'", optopt);
    return FAIL("unknown option '%s'", word);
}

bool options_parse(const command *chosen, int argc, char **argv, arguments *given)
{
    option_table table = {0};

    *given = (arguments){.common = {.device = -1, .reading.max_pixels = DEFAULT_MAX_PIXELS},
                         .settings = chosen->settings};
    add_options(&table, chosen->options, chosen->settings);
    add_options(&table, common_options, &given->common);

    for (int code; (code = getopt_long(argc, argv, ":h", table.for_getopt, NULL)) != -1;) {
        const int i = code - FIRST_OPTION_CODE;
        if (code == 'h')
            given->common.help = true;
        else if (i < 0)
            return refuse_option(&table, code, argv[optind - 1]);
        else if (!table.parsers[i](optarg, table.fields[i]))
            return FAIL("--%s '%s': %s", table.for_getopt[i].name, optarg, failure_reason());
        if (given->common.help)
            return true;
    }

    given->operands = argv + optind;
    given->operand_count = argc - optind;
    if (given->operand_count > chosen->max_operands)
        return FAIL("unexpected argument '%s'", given->operands[chosen->max_operands]);
    return given->operand_count >= chosen->min_operands ||
           FAIL("too few arguments for: conv %s %s", chosen->name, chosen->usage);
}

static void print_options(const char *heading, const option_spec *specs)
{
    printf("\n%s:\n", heading);
    for (const option_spec *spec = specs; spec->name; spec++) {
        const int used = printf("  --%s %s", spec->name, spec->value ? spec->value : "");
        printf("%*s%s\n", used < HELP_COLUMN ? HELP_COLUMN - used : 1, "", spec->help);
    }
}

void options_print_help(const command *chosen)
{
    printf("Usage: conv %s %s\n%s\n", chosen->name, chosen->usage, chosen->summary);
    print_options("Options", chosen->options);
    print_options("Common options", common_options);
    printf("\n%s", chosen->details);
}
