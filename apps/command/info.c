/* conv info: lists the version, CPU, file formats, back ends and devices. */
#include "backend.h"
#include "files/formats.h"
#include "option_values.h"

#if CONV_HAS_JSON
#include <cjson/cJSON.h>
#endif

#include <inttypes.h>

static conv_backend_info query_backend(const char *name)
{
    conv_backend_info info = CONV_BACKEND_INFO_INIT;

    if (conv_backend_query(name, &info) != CONV_OK)
        snprintf(info.reason, sizeof info.reason, "%s", conv_last_error());
    return info;
}

static bool query_device(const char *backend, int index, conv_device_info *info)
{
    *info = (conv_device_info)CONV_DEVICE_INFO_INIT;
    return conv_device_query(backend, index, info) == CONV_OK;
}

static bool query_platform(const char *backend, int index, conv_platform_info *info)
{
    *info = (conv_platform_info)CONV_PLATFORM_INFO_INIT;
    return conv_platform_query(backend, index, info) == CONV_OK;
}

static void print_backend(const char *name)
{
    const conv_backend_info info = query_backend(name);
    conv_platform_info platform;
    conv_device_info device;

    printf("  %-8s %s%s\n", name, info.available ? "available" : "unavailable: ", info.reason);
    for (int i = 0; query_platform(name, i, &platform); i++)
        printf("           platform %s (%s; %s; %s)\n", platform.name, platform.vendor,
               platform.version, platform.profile);
    for (int i = 0; info.is_gpu && i < info.device_count && query_device(name, i, &device); i++)
        printf("           %d: %s (%s; %s), %" PRId64 " compute units, %" PRId64 " MiB\n", i,
               device.name, device.platform, device.features, device.compute_units,
               device.memory_bytes >> 20);
}

static void print_text(const conv_context *ctx)
{
    conv_device_info cpu;

    printf("conv %s\n\n", conv_version());
    if (query_device("cpu", 0, &cpu))
        printf("CPU:        %s (%s)\nFeatures:   %s\n", cpu.name, cpu.platform, cpu.features);
    if (ctx) {
        printf("Threads:    %d\nSelected:   %s\nAlgorithms:", conv_context_threads(ctx),
               conv_context_backend(ctx));
        for (int i = 0; conv_context_algorithm(ctx, i); i++)
            printf(" %s", conv_context_algorithm(ctx, i));
        putchar('\n');
    }
    fputs("Files:     ", stdout);
    for (size_t i = 0; format_at(i); i++) {
        if (format_at(i)->decode)
            printf(" %s", format_at(i)->name);
        else
            printf(" (no %s: needs %s)", format_at(i)->name, format_at(i)->library);
    }
    puts(CONV_HAS_EXIF ? "" : " (no EXIF: needs libexif)");
    puts("\nBack ends:");
    for (int i = 0; conv_backend_name(i); i++)
        print_backend(conv_backend_name(i));
}

#if CONV_HAS_JSON

static cJSON *device_json(int index, const conv_device_info *device)
{
    cJSON *object = cJSON_CreateObject();

    cJSON_AddNumberToObject(object, "index", index);
    cJSON_AddStringToObject(object, "name", device->name);
    cJSON_AddStringToObject(object, "platform", device->platform);
    cJSON_AddNumberToObject(object, "platform_index", device->platform_index);
    cJSON_AddBoolToObject(object, "is_gpu", device->is_gpu);
    cJSON_AddStringToObject(object, "features", device->features);
    cJSON_AddNumberToObject(object, "compute_units", (double)device->compute_units);
    cJSON_AddNumberToObject(object, "memory_bytes", (double)device->memory_bytes);
    return object;
}

static cJSON *platform_json(int index, const conv_platform_info *platform)
{
    cJSON *object = cJSON_CreateObject();

    cJSON_AddNumberToObject(object, "index", index);
    cJSON_AddStringToObject(object, "name", platform->name);
    cJSON_AddStringToObject(object, "vendor", platform->vendor);
    cJSON_AddStringToObject(object, "version", platform->version);
    cJSON_AddStringToObject(object, "profile", platform->profile);
    cJSON_AddStringToObject(object, "extensions", platform->extensions);
    return object;
}

static cJSON *backend_json(const char *name)
{
    const conv_backend_info info = query_backend(name);
    cJSON *object = cJSON_CreateObject();
    conv_platform_info platform;
    conv_device_info device;

    cJSON_AddStringToObject(object, "name", name);
    cJSON_AddBoolToObject(object, "built", info.built);
    cJSON_AddBoolToObject(object, "available", info.available);
    cJSON_AddStringToObject(object, "reason", info.reason);
    cJSON *platforms = cJSON_AddArrayToObject(object, "platforms");
    for (int i = 0; query_platform(name, i, &platform); i++)
        cJSON_AddItemToArray(platforms, platform_json(i, &platform));
    cJSON *devices = cJSON_AddArrayToObject(object, "devices");
    for (int i = 0; info.is_gpu && i < info.device_count && query_device(name, i, &device); i++)
        cJSON_AddItemToArray(devices, device_json(i, &device));
    return object;
}

static bool print_json(const conv_context *ctx)
{
    cJSON *root = cJSON_CreateObject();
    conv_device_info cpu;

    cJSON_AddStringToObject(root, "version", conv_version());
    if (query_device("cpu", 0, &cpu))
        cJSON_AddItemToObject(root, "cpu", device_json(0, &cpu));
    if (ctx) {
        cJSON_AddNumberToObject(root, "threads", conv_context_threads(ctx));
        cJSON_AddStringToObject(root, "selected", conv_context_backend(ctx));
        cJSON *algorithms = cJSON_AddArrayToObject(root, "algorithms");
        for (int i = 0; conv_context_algorithm(ctx, i); i++)
            cJSON_AddItemToArray(algorithms, cJSON_CreateString(conv_context_algorithm(ctx, i)));
    }
    cJSON *formats = cJSON_AddArrayToObject(root, "formats");
    for (size_t i = 0; format_at(i); i++)
        if (format_at(i)->decode)
            cJSON_AddItemToArray(formats, cJSON_CreateString(format_at(i)->name));
    cJSON *backends = cJSON_AddArrayToObject(root, "backends");
    for (int i = 0; conv_backend_name(i); i++)
        cJSON_AddItemToArray(backends, backend_json(conv_backend_name(i)));

    char *text = cJSON_PrintUnformatted(root);
    cJSON_Delete(root);
    if (!text)
        return FAIL("no memory for the JSON text");
    puts(text);
    cJSON_free(text);
    return true;
}

#else

static bool print_json(const conv_context *ctx)
{
    (void)ctx;
    return FAIL("--json needs cJSON, and this conv was built without it");
}

#endif

/* If the selected back end cannot be opened, this fails after printing the report on why. */
static exit_status run_info(const arguments *given)
{
    const bool *json = given->settings;
    conv_context *ctx;
    bool ok = backend_open(&given->common, (conv_job)CONV_JOB_INIT, NULL, NULL, &ctx);

    if (*json)
        ok = print_json(ctx) && ok;
    else
        print_text(ctx);
    conv_context_destroy(ctx);
    return ok ? EXIT_DONE : EXIT_FAILED;
}

static const option_spec options[] = {
    {"json", NULL, parse_switch, 0, "print one JSON object"},
    {0},
};

static bool wants_json;

const command info_command = {
    .name = "info",
    .summary = "List the back ends, devices and file formats that work here.",
    .usage = "[--json]",
    .details = "The threads and algorithms are those of the back end that the options select.\n"
               "\n"
               "Example:\n"
               "  conv info --json\n",
    .options = options,
    .settings = &wants_json,
    .run = run_info,
};
