// Wraps Google Benchmark in the C interface of harness.h.
extern "C" {
#include "harness.h"
#include "files/failure.h"
}

#include <benchmark/benchmark.h>

#include <chrono>

static void time_case(benchmark::State &state, harness_prepare *prepare, harness_run *run,
                      void *argument)
{
    harness_report report = {};
    if (!prepare(argument, &report)) {
        state.SkipWithError(failure_reason());
        return;
    }

    // One batch holds all the iterations, so that a GPU is waited for only once.
    double seconds = 0;
    while (state.KeepRunningBatch(state.max_iterations)) {
        const double start = harness_seconds();
        if (!run(argument, state.max_iterations)) {
            state.SkipWithError(failure_reason());
            return;
        }
        seconds = harness_seconds() - start;
    }
    const double nanoseconds = 1e9 * seconds / double(state.max_iterations);

    state.SetLabel(report.label);
    state.counters["GFLOP/s"] = report.flops / nanoseconds;
    state.counters["GB/s"] = report.bytes / nanoseconds;
}

void harness_start(int *argc, char **argv, void (*usage)(void))
{
    benchmark::SetDefaultTimeUnit(benchmark::kMicrosecond);
    benchmark::Initialize(argc, argv, usage);
}

// UseRealTime() would add to the name. Without it the time and the rates are real time all the
// same, and only the number of iterations follows the CPU time of the calling thread.
void harness_add(const char *name, harness_prepare *prepare, harness_run *run, void *argument)
{
    // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the registry owns the case.
    benchmark::RegisterBenchmark(name, time_case, prepare, run, argument);
}

bool harness_finish(void)
{
    const size_t selected = benchmark::RunSpecifiedBenchmarks();
    benchmark::Shutdown();
    return selected > 0;
}

double harness_seconds(void)
{
    const auto now = std::chrono::steady_clock::now().time_since_epoch();
    return std::chrono::duration<double>(now).count();
}
