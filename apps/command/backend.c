/* Chooses and opens a back end, with a fallback from one kind of device to the other. */
#include "backend.h"

#include <stdlib.h>
#include <string.h>

static bool try_backend(const common_settings *common, const char *backend,
                        backend_preparer *prepare, void *work, conv_context **ctx)
{
    conv_context_options options = CONV_CONTEXT_OPTIONS_INIT;

    options.backend = backend;
    options.device = common->device;
    options.threads = common->threads;
    if (library_ok(conv_context_create(&options, ctx)) && (!prepare || prepare(*ctx, work)))
        return true;
    conv_context_destroy(*ctx);
    *ctx = NULL;
    return false;
}

bool backend_open_for_checks(const char *backend, conv_context **ctx)
{
    return try_backend(&(common_settings){.device = -1, .threads = 1}, backend, NULL, NULL, ctx);
}

static bool environment_names_backend(void)
{
    const char *name = getenv("CONV_BACKEND");
    return name && *name && strcmp(name, "auto") != 0;
}

static bool names_gpu(const char *backend)
{
    conv_backend_info info = CONV_BACKEND_INFO_INIT;

    return strcmp(backend, "gpu") == 0 ||
           (conv_backend_query(backend, &info) == CONV_OK && info.is_gpu);
}

bool backend_open(const common_settings *common, conv_job job, backend_preparer *prepare,
                  void *work, conv_context **ctx)
{
    const char *first = "gpu"; /* --device without --backend implies a GPU. */
    char reason[1024];

    *ctx = NULL;
    if (common->backend || environment_names_backend())
        return try_backend(common, common->backend, prepare, work, ctx);

    job.threads = common->threads;
    if (common->device < 0 && !library_ok(conv_backend_choose(&job, &first)))
        return false;
    if (try_backend(common, first, prepare, work, ctx))
        return true;

    snprintf(reason, sizeof reason, "%.1000s", failure_reason());
    const bool was_gpu = names_gpu(first);
    if (!was_gpu && !common->algorithm)
        return FAIL("%s", reason);
    if (!try_backend(common, was_gpu ? "cpu" : "gpu", prepare, work, ctx))
        return FAIL("%s", reason);
    if (was_gpu && !common->algorithm)
        notify("using the CPU: %s", reason);
    return true;
}

bool backend_open_for_net(const common_settings *common, net_steps steps, void *work, double passes,
                          conv_context **ctx)
{
    conv_job job = CONV_JOB_INIT;
    const char *best = "cpu";

    if (common->backend || environment_names_backend() || common->device >= 0)
        return backend_open(common, job, steps.prepare, work, ctx);
    if (!try_backend(common, "cpu", steps.prepare, work, ctx))
        return common->algorithm && backend_open(common, job, steps.prepare, work, ctx);
    if (!library_ok(conv_net_job(steps.net(work), &job)))
        return false;
    job.flops *= passes;
    job.bytes *= passes;
    job.threads = common->threads;
    if (!library_ok(conv_backend_choose(&job, &best)))
        return false;
    if (!names_gpu(best))
        return true;
    steps.release(work);
    conv_context_destroy(*ctx);
    return backend_open(common, job, steps.prepare, work, ctx);
}
