/* The entry point of the conv command: picks the subcommand, parses its options and runs it. */
#include "command.h"
#include "files/parallel.h"

#include <conv/version.h>

#include <errno.h>
#include <signal.h>
#include <string.h>

static const command *const commands[] = {&info_command,  &filter_command, &pool_command,
                                          &rank_command,  &match_command,  &digits_command,
                                          &faces_command, &run_command,    NULL};

#if !CONV_HAS_ONNX
const command faces_command = {.name = "faces", .summary = "(not built)"};
const command run_command = {.name = "run", .summary = "(not built)"};
#endif

static void print_overview(FILE *to)
{
    fputs("Usage: conv COMMAND [OPTION...]\n"
          "Fast 2-D convolution on CPUs and GPUs.\n\n",
          to);
    for (const command *const *each = commands; *each; each++)
        fprintf(to, "  %-8s %s\n", (*each)->name, (*each)->summary);
    fputs("\n'conv COMMAND --help' describes one; 'conv --version' prints the version.\n\n"
          "Example:\n  conv filter photo.jpg blurred.png --kernel gauss:2\n",
          to);
}

/* conv info prints continuously, and time spent waiting for a list of paths is not progress. */
static bool wants_timer(const command *chosen, const arguments *given)
{
    for (int i = 0; i < given->operand_count; i++)
        if (strcmp(given->operands[i], "-") == 0)
            return false;
    return chosen != &info_command;
}

static exit_status run_subcommand(const command *chosen, int argc, char **argv)
{
    arguments given;
    exit_status status = EXIT_DONE;

    if (!chosen->run) {
        notify_of_failure("'conv %s' needs conv::onnx, and this conv was built without it",
                          chosen->name);
        return EXIT_FAILED;
    }
    if (!options_parse(chosen, argc, argv, &given)) {
        status = EXIT_USAGE;
    } else if (given.common.help) {
        options_print_help(chosen);
    } else {
        messages_set_quiet(given.common.quiet);
        parallel_set_threads(given.common.threads);
        if (!given.common.quiet)
            progress_begin(wants_timer(chosen, &given));
        status = chosen->run(&given);
        progress_end();
    }

    if (status != EXIT_DONE)
        notify_of_failure("%s", failure_reason());
    if (status == EXIT_USAGE)
        fprintf(stderr, "Try 'conv %s --help'.\n", chosen->name);
    return status;
}

static exit_status dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    const char *word = argv[1];
    for (const command *const *each = commands; *each; each++)
        if (strcmp(word, (*each)->name) == 0)
            return run_subcommand(*each, argc - 1, argv + 1);

    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0) {
        print_overview(stdout);
    } else if (strcmp(word, "--version") == 0) {
        printf("conv %s\n", conv_version());
    } else {
        notify_of_failure("'%s' is not a command\nTry 'conv --help'.", word);
        return EXIT_USAGE;
    }
    return EXIT_DONE;
}

int main(int argc, char **argv)
{
    /* A write to a closed pipe, or past the limit on a file's size, then fails with a reason. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    const exit_status status = dispatch(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        notify_of_failure("standard output: %s", strerror(errno));
        return EXIT_FAILED;
    }
    return (int)status;
}
