#include "api/backends.h"

#include "base/error.h"
#include "cpu/cpu.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LIST_BYTES = 512 };

static const char CPU[] = "cpu", GPU[] = "gpu", AUTO[] = "auto";

static const convi_backend_entry *find(const char *name)
{
    for (const convi_backend_entry *entry = convi_backends; entry->name; entry++)
        if (strcmp(entry->name, name) == 0)
            return entry;
    return NULL;
}

/* Replaces a name by the library's own copy of it. `source` names its origin in messages. */
static conv_status check_name(const char *source, const char **name)
{
    if (!*name)
        return convi_fail_null(source);
    const convi_backend_entry *entry = find(*name);
    const char *known = entry                      ? entry->name
                        : strcmp(*name, CPU) == 0  ? CPU
                        : strcmp(*name, GPU) == 0  ? GPU
                        : strcmp(*name, AUTO) == 0 ? AUTO
                                                   : NULL;
    if (known) {
        *name = known;
        return CONV_OK;
    }
    convi_set_message("%s is '%s', but must be one of %s, %s, %s", source, *name, AUTO, CPU, GPU);
    for (entry = convi_backends; entry->name; entry++)
        convi_set_message("%s, %s", conv_last_error(), entry->name);
    return CONV_ERR_ARGUMENT;
}

static bool runs_here(const convi_kernels *kernels)
{
    return (kernels->needs & ~convi_cpu_features()) == 0;
}

static conv_status check_usable(const convi_backend_entry *entry)
{
    const convi_backend *backend = entry->backend;
    if (!backend)
        return convi_fail(CONV_ERR_UNAVAILABLE, "the %s back end is not built: %s", entry->name,
                          entry->why_not_built);
    if (backend->kernels && !runs_here(backend->kernels)) {
        char missing[LIST_BYTES];
        convi_cpu_format_features(backend->kernels->needs & ~convi_cpu_features(), missing,
                                  sizeof missing);
        return convi_fail(CONV_ERR_UNAVAILABLE, "the %s back end cannot run: this CPU lacks %s",
                          entry->name, missing);
    }
    int devices;
    const conv_status status = backend->device ? backend->device->count(&devices) : CONV_OK;
    if (status != CONV_OK)
        return convi_fail(status, "the %s back end cannot run: %s", entry->name, conv_last_error());
    return CONV_OK;
}

/* A device that only emulates a GPU is slower than the CPU's own kernels. */
static conv_status check_real_gpu(const convi_backend_entry *entry)
{
    const convi_device *device = entry->backend->device;
    int count = 0;
    conv_status status = check_usable(entry);
    if (status != CONV_OK || !device->describe_platform)
        return status;
    status = device->count(&count);
    for (int i = 0; i < count && status == CONV_OK; i++) {
        conv_device_info info = CONV_DEVICE_INFO_INIT;
        if (device->describe(i, &info) == CONV_OK && info.is_gpu)
            return CONV_OK;
    }
    return convi_fail(CONV_ERR_UNAVAILABLE, "no device of the %s back end is a GPU", entry->name);
}

/* On failure, the message has the reason of each GPU back end. */
static conv_status find_gpu(const convi_backend_entry **found)
{
    char reasons[LIST_BYTES] = "";
    for (const convi_backend_entry *entry = convi_backends; entry->name; entry++) {
        if (!entry->backend || !entry->backend->device)
            continue;
        if (check_real_gpu(entry) == CONV_OK) {
            *found = entry;
            return CONV_OK;
        }
        const size_t used = strlen(reasons);
        snprintf(reasons + used, sizeof reasons - used, "%s%s", used ? "; " : "",
                 conv_last_error());
    }
    return convi_fail(CONV_ERR_UNAVAILABLE, "%s", *reasons ? reasons : "no GPU back end is built");
}

const convi_backend_entry *convi_best_kernels(void)
{
    const convi_backend_entry *entry = convi_backends;
    while (!entry->backend || !entry->backend->kernels || !runs_here(entry->backend->kernels))
        entry++; /* The scalar kernels, which are always built, need nothing. */
    return entry;
}

const convi_device *convi_backend_device(const convi_backend *backend)
{
    return backend->device ? backend->device : &convi_cpu_device;
}

conv_status convi_backend_resolve(const char *name, const convi_backend_entry **entry)
{
    const conv_status status = check_name("the back end", &name);
    if (status != CONV_OK)
        return status;
    if (name == GPU)
        return find_gpu(entry);
    *entry = name == CPU || name == AUTO ? convi_best_kernels() : find(name);
    return check_usable(*entry);
}

conv_status convi_backend_from_environment(const char **name)
{
    const char *value = getenv("CONV_BACKEND");
    *name = NULL;
    if (!value || !*value)
        return CONV_OK;
    const conv_status status = check_name("CONV_BACKEND", &value);
    if (status == CONV_OK && value != AUTO)
        *name = value;
    return status;
}

const char *conv_backend_name(int index)
{
    const convi_backend_entry *entry = convi_backends;
    for (int i = 0; i != index && entry->name; i++)
        entry++;
    return entry->name;
}

static bool any_gpu_built(void)
{
    for (const convi_backend_entry *entry = convi_backends; entry->name; entry++)
        if (entry->backend && entry->backend->device)
            return true;
    return false;
}

conv_status conv_backend_query(const char *backend, conv_backend_info *info)
{
    conv_status status = check_name("the back end", &backend);
    if (status != CONV_OK)
        return status;

    const convi_backend_entry *entry = find(backend);
    conv_backend_info found = CONV_BACKEND_INFO_INIT;
    found.built = entry ? entry->backend != NULL : backend != GPU || any_gpu_built();
    found.is_gpu = entry ? entry->backend && entry->backend->device : backend == GPU;
    status = convi_backend_resolve(backend, &entry);
    if (status == CONV_OK)
        status = convi_backend_device(entry->backend)->count(&found.device_count);
    found.available = status == CONV_OK;
    if (!found.available)
        snprintf(found.reason, sizeof found.reason, "%s", conv_last_error());
    return convi_struct_write("conv_backend_info", info, &found, sizeof found);
}

conv_status convi_backend_check_device(const convi_backend_entry *entry, int index)
{
    int count;
    const conv_status status = convi_backend_device(entry->backend)->count(&count);
    if (status == CONV_OK && (index < 0 || index >= count))
        return convi_fail(CONV_ERR_UNAVAILABLE,
                          "the %s back end has no device %d; it has %d, numbered from 0",
                          entry->name, index, count);
    return status;
}

conv_status conv_platform_query(const char *backend, int platform, conv_platform_info *info)
{
    conv_platform_info found = CONV_PLATFORM_INFO_INIT;
    conv_status status = check_name("the back end", &backend);
    if (status != CONV_OK)
        return status;
    const convi_backend_entry *entry = find(backend);
    const convi_device *device = entry && entry->backend ? entry->backend->device : NULL;
    if (!device || !device->describe_platform)
        return convi_fail(CONV_ERR_UNAVAILABLE, "the %s back end has no platforms", backend);
    status = device->describe_platform(platform, &found);
    return status == CONV_OK ? convi_struct_write("conv_platform_info", info, &found, sizeof found)
                             : status;
}

conv_status conv_device_query(const char *backend, int device, conv_device_info *info)
{
    const convi_backend_entry *entry = NULL;
    conv_device_info found = CONV_DEVICE_INFO_INIT;
    conv_status status = convi_backend_resolve(backend, &entry);
    if (status == CONV_OK)
        status = convi_backend_check_device(entry, device);
    if (status == CONV_OK)
        status = convi_backend_device(entry->backend)->describe(device, &found);
    if (status == CONV_OK)
        status = convi_struct_write("conv_device_info", info, &found, sizeof found);
    return status;
}
