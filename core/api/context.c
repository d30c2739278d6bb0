/* Creates a context: picks its back end, threads and allocator, and opens its device. */
#include "backend/context.h"

#include "api/backends.h"
#include "base/error.h"
#include "base/platform.h"
#include "runtime/executor.h"

#include <stdatomic.h>
#include <string.h>

static atomic_bool gpu_started;

bool convi_gpu_started(void)
{
    return atomic_load(&gpu_started);
}

static conv_status find_backend(const conv_context_options *options,
                                const convi_backend_entry **entry)
{
    const char *name = options->backend;
    conv_status status = CONV_OK;
    if (!name || strcmp(name, "auto") == 0)
        status = convi_backend_from_environment(&name);
    if (status == CONV_OK)
        status = convi_backend_resolve(name ? name : "cpu", entry);
    if (status != CONV_OK)
        return status;
    if (options->native && !convi_backend_device((*entry)->backend)->has_native)
        return convi_fail(CONV_ERR_ARGUMENT, "the %s back end takes no native context",
                          (*entry)->name);
    return options->device == -1 ? CONV_OK : convi_backend_check_device(*entry, options->device);
}

/* Fills all of a context but its device's state. */
static conv_status configure(const conv_context_options *options, conv_context *ctx)
{
    if (!options->allocator.allocate != !options->allocator.release)
        return convi_fail(CONV_ERR_ARGUMENT, "an allocator needs both allocate and release");
    const convi_backend_entry *entry = NULL;
    const conv_status status = find_backend(options, &entry);
    if (status != CONV_OK)
        return status;

    const convi_backend_entry *kernels = entry->backend->kernels ? entry : convi_best_kernels();
    *ctx = (conv_context){
        .backend = entry->backend->device ? entry->name : kernels->name,
        .device = convi_backend_device(entry->backend),
        .native = options->native,
        .kernels = kernels->backend->kernels,
        .executor = options->executor,
        .allocator = options->allocator,
    };
    if (!ctx->executor.run)
        ctx->executor = convi_default_executor(entry->backend);
    if (!ctx->allocator.allocate)
        ctx->allocator = (conv_allocator){convi_system_allocate, convi_system_release, NULL};
    return convi_resolve_threads(options->threads, &ctx->threads);
}

conv_status conv_context_create(const conv_context_options *options, conv_context **ctx)
{
    if (!ctx)
        return convi_fail_null("the pointer to the context");
    *ctx = NULL;

    conv_context_options known = CONV_CONTEXT_OPTIONS_INIT;
    conv_context configured;
    conv_status status = convi_struct_read("conv_context_options", options, &known, sizeof known);
    if (status == CONV_OK)
        status = configure(&known, &configured);
    if (status != CONV_OK)
        return status;

    conv_context *made = convi_allocate(&configured, 1, sizeof *made);
    if (!made)
        return CONV_ERR_MEMORY;
    *made = configured;
    status = made->device->open(made, known.device);
    if (status != CONV_OK) {
        convi_free(&configured, made);
        return status;
    }
    if (made->device->memory == CONV_DEVICE)
        atomic_store(&gpu_started, true);
    *ctx = made;
    return CONV_OK;
}

void conv_context_destroy(conv_context *ctx)
{
    if (!ctx)
        return;
    ctx->device->close(ctx);
    convi_free(ctx, ctx);
}

const char *conv_context_backend(const conv_context *ctx)
{
    return ctx ? ctx->backend : NULL;
}

void *conv_context_native(const conv_context *ctx)
{
    return ctx ? ctx->native : NULL;
}

int conv_context_threads(const conv_context *ctx)
{
    return ctx ? ctx->threads : 0;
}

const conv_executor *conv_context_executor(const conv_context *ctx)
{
    return ctx ? &ctx->executor : NULL;
}

const conv_allocator *conv_context_allocator(const conv_context *ctx)
{
    return ctx ? &ctx->allocator : NULL;
}
