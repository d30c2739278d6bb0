/* conv-bench: times conv and its peers side by side. */
#include "cases.h"
#include "everyday.h"
#include "files/failure.h"
#include "harness.h"
#include "jobs.h"
#include "nets.h"
#include "survey.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

enum { EXIT_USAGE = 2 };

static void print_usage(void)
{
    puts("usage: conv-bench [OPTION]...\n"
         "Times conv and its peers. A case is named ROW/IMPLEMENTATION/tTHREADS.\n"
         "\n"
         "  --workloads=FILE   time this table in place of the built-in one\n"
         "  --algorithm=NAME   force one of conv's algorithms\n"
         "  --survey=BACKEND   time each row briefly, beside its peers and other algorithms\n"
         "  --everyday=REGEX   time one call beside OpenCV's, on the cases that match\n"
         "  --seed=N           vary the sizes of those cases' images\n"
         "  --tf32             let conv multiply in TF32\n"
         "  --clips=DIR        take clips.png and clips.template.png from this folder\n"
         "  --yunet=FILE       YuNet's export with free sizes, for its network cases\n"
         "  --photo=FILE       a PNG with faces, for net_faces_640\n"
         "  --malloc           take images from plain malloc, not aligned on huge pages\n"
         "\n"
         "All of Google Benchmark's flags work too, among them:\n"
         "  --benchmark_list_tests\n"
         "  --benchmark_filter=REGEX\n"
         "  --benchmark_min_time=SECONDS\n"
         "  --benchmark_repetitions=N\n"
         "  --benchmark_enable_random_interleaving\n"
         "  --benchmark_format=console|json|csv\n"
         "\n"
         "Example: conv-bench --benchmark_filter='gray_5x5/(conv_cpu|opencv)/'");
}

static bool read_settings(int argc, char **argv, settings *s)
{
    static const struct option options[] = {{"workloads", required_argument, NULL, 'w'},
                                            {"algorithm", required_argument, NULL, 'a'},
                                            {"survey", required_argument, NULL, 's'},
                                            {"everyday", required_argument, NULL, 'e'},
                                            {"seed", required_argument, NULL, 'r'},
                                            {"tf32", no_argument, NULL, 't'},
                                            {"clips", required_argument, NULL, 'c'},
                                            {"yunet", required_argument, NULL, 'y'},
                                            {"photo", required_argument, NULL, 'p'},
                                            {"malloc", no_argument, NULL, 'm'},
                                            {NULL, 0, NULL, 0}};
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == 'w')
            s->workloads = optarg;
        else if (option == 'a')
            s->algorithm = optarg;
        else if (option == 's')
            s->survey = optarg;
        else if (option == 'e')
            s->everyday = optarg;
        else if (option == 'r')
            s->seed = strtoull(optarg, NULL, 10);
        else if (option == 't')
            s->tf32 = true;
        else if (option == 'c')
            s->clips = optarg;
        else if (option == 'y')
            s->yunet = optarg;
        else if (option == 'p')
            s->photo = optarg;
        else if (option == 'm')
            s->plain_malloc = true;
        else
            return FAIL("--help lists the options");
    }
    return optind == argc || FAIL("unexpected argument '%s'; see --help", argv[optind]);
}

static bool run(const settings *s, workload_list *list)
{
    if (s->everyday)
#ifdef BENCH_HAS_OPENCV
        return everyday_run(s);
#else
        return FAIL("--everyday needs OpenCV, which this build lacks");
#endif
    if (!workloads_read(s->workloads, list))
        return false;
    if (s->survey)
        return survey_run(list, s);
    if (!s->workloads)
        jobs_add(s);
#ifdef BENCH_HAS_ONNX
    if (!s->workloads)
        nets_add(s);
#endif
    bool ok = cases_run(list, s);
#ifdef BENCH_HAS_ONNX
    ok = nets_finish() && ok;
#endif
    return jobs_finish() && ok;
}

int main(int argc, char **argv)
{
    settings s = {0};
    workload_list list = {0};
    int status = EXIT_SUCCESS;

    harness_start(&argc, argv, print_usage);
    if (!read_settings(argc, argv, &s))
        status = EXIT_USAGE;
    else if (!run(&s, &list))
        status = EXIT_FAILURE;
    if (status != EXIT_SUCCESS)
        fprintf(stderr, "conv-bench: %s\n", failure_reason());
    free(list.rows);
    return status;
}
