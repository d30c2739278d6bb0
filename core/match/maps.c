/* conv_matcher_maps(): its checks, the staging of host maps on a GPU, and stretching. */
#include "backend/stretch.h"
#include "base/error.h"
#include "base/float_mode.h"
#include "match/matcher.h"
#include "runtime/address.h"
#include "runtime/capture.h"
#include "runtime/stream.h"
#include "runtime/strips.h"

#include <stdio.h>

typedef struct request {
    conv_matcher *matcher;
    conv_map_options options;
    void *queue;
    convi_image frame;
    convi_image *given; /* The caller's maps. */
    convi_map *scored;  /* Where the device writes each. */
    bool is_staged;     /* Whether anything must cross to or from a GPU. */
} request;

static conv_status read_map(const request *job, const conv_tensor *tensor, ptrdiff_t index)
{
    const convi_packed_template *templ = &job->matcher->templates[index];
    const ptrdiff_t h = job->frame.layout.h - (job->options.same_size ? 0 : templ->h - 1);
    const ptrdiff_t w = job->frame.layout.w - (job->options.same_size ? 0 : templ->w - 1);
    convi_image *map = &job->given[index];
    const convi_layout *layout = &map->layout;
    char name[32];
    snprintf(name, sizeof name, "map %td", index);
    conv_status status = convi_image_read(name, tensor, map);
    if (status == CONV_OK)
        status = convi_layout_read_output(name, tensor, false, &map->layout);
    if (status != CONV_OK)
        return status;
    if (layout->c != 1 || layout->h != h || layout->w != w)
        return convi_fail(CONV_ERR_ARGUMENT, "%s is " CONVI_SIZES ", but must be 1x1x%tdx%td", name,
                          CONVI_SIZES_OF(layout), h, w);
    if (layout->type != CONV_F32 || (w > 1 && layout->w_stride != 1))
        return convi_fail(CONV_ERR_ARGUMENT, "the rows of %s must be adjacent f32 samples", name);
    if (layout->memory != CONV_HOST && !job->matcher->ctx->device->gpu)
        return convi_fail(CONV_ERR_ARGUMENT, "%s is in device memory, but back end %s has none",
                          name, job->matcher->ctx->backend);
    const convi_access access = job->options.stretch ? CONVI_READS_AND_WRITES : CONVI_WRITES;
    return convi_tensor_locate(job->matcher->ctx, name, access, tensor, &map->at);
}

static bool share_memory(const conv_context *ctx, const convi_image *a, const convi_image *b)
{
    return convi_share_memory(ctx, &a->layout, a->at, &b->layout, b->at);
}

static conv_status read_maps(request *job, const conv_tensor *maps)
{
    conv_matcher *matcher = job->matcher;
    conv_status status =
        convi_array_reserve(matcher->ctx, &matcher->windows, matcher->count, sizeof *job->given);
    if (status == CONV_OK)
        status =
            convi_array_reserve(matcher->ctx, &matcher->maps, matcher->count, sizeof *job->scored);
    job->given = matcher->windows.items;
    job->scored = matcher->maps.items;
    job->is_staged = job->frame.layout.memory != matcher->ctx->device->memory;
    for (ptrdiff_t i = 0; i < matcher->count && status == CONV_OK; i++) {
        const convi_image *map = &job->given[i];
        status = read_map(job, &maps[i], i);
        if (status != CONV_OK)
            break;
        if (share_memory(matcher->ctx, map, &job->frame))
            return convi_fail(CONV_ERR_ARGUMENT, "map %td overlaps the frame", i);
        if (i > 0 && share_memory(matcher->ctx, map, map - 1))
            return convi_fail(CONV_ERR_ARGUMENT, "map %td overlaps map %td", i, i - 1);
        job->is_staged |= map->layout.memory != matcher->ctx->device->memory;
    }
    return status;
}

/* Maps in the device's memory are written in place. The others get a buffer there. */
static conv_status place_maps(const request *job)
{
    conv_matcher *matcher = job->matcher;
    const conv_memory memory = matcher->ctx->device->memory;
    ptrdiff_t bytes = 0;
    for (ptrdiff_t i = 0; i < matcher->count; i++) {
        const convi_layout *layout = &job->given[i].layout;
        job->scored[i] =
            (convi_map){job->given[i].at, layout->h > 1 ? layout->h_stride : layout->w};
        if (layout->memory == memory)
            continue;
        const ptrdiff_t stride = convi_round_up(layout->w, CONVI_STRIP_ALIGNMENT / sizeof(float));
        job->scored[i] = (convi_map){{NULL, bytes}, stride};
        bytes += stride * layout->h * (ptrdiff_t)sizeof(float);
    }
    const conv_status status =
        convi_block_reserve(matcher->ctx, &matcher->transfers.maps, CONV_BUFFER_DEVICE, bytes);
    for (ptrdiff_t i = 0; i < matcher->count; i++)
        if (job->given[i].layout.memory != memory)
            job->scored[i].at.base = matcher->transfers.maps.memory;
    return status;
}

static void stretch_on_host(const void *argument, ptrdiff_t index, int worker)
{
    (void)worker;
    const convi_image *map = (const convi_image *)argument + index;
    float min_score = INFINITY, max_score = -INFINITY;
    for (ptrdiff_t y = 0; y < map->layout.h; y++) {
        const float *row = (const float *)convi_pixel(map, 0, y, 0);
        for (ptrdiff_t x = 0; x < map->layout.w; x++) {
            min_score = row[x] < min_score && isfinite(row[x]) ? row[x] : min_score;
            max_score = row[x] > max_score && isfinite(row[x]) ? row[x] : max_score;
        }
    }
    for (ptrdiff_t y = 0; y < map->layout.h; y++) {
        float *row = (float *)convi_pixel(map, 0, y, 0);
        for (ptrdiff_t x = 0; x < map->layout.w; x++)
            row[x] = convi_stretched(row[x], min_score, max_score);
    }
}

static conv_status stretch(const request *job, convi_address stretch_scratch)
{
    const conv_context *ctx = job->matcher->ctx;
    const convi_gpu *gpu = ctx->device->gpu;
    conv_status status = CONV_OK;
    if (!gpu)
        convi_parallel_for(ctx, ctx->threads, job->matcher->count, stretch_on_host, job->given);
    for (ptrdiff_t i = 0; gpu && i < job->matcher->count && status == CONV_OK; i++)
        status = gpu->stretch(ctx, job->scored[i], job->given[i].layout.h, job->given[i].layout.w,
                              stretch_scratch, job->queue);
    return status;
}

static conv_status score(request *job)
{
    conv_matcher *matcher = job->matcher;
    const convi_score_problem problem = {.frame = job->frame.layout,
                                         .method = matcher->options.method,
                                         .templates = matcher->templates,
                                         .count = matcher->count,
                                         .mode = CONVI_MAPS,
                                         .same_size = job->options.same_size != 0};
    convi_scoring *scoring = &matcher->scoring[CONVI_MAPS];
    convi_address stretch_scratch;
    conv_status status =
        convi_is_capturing(matcher->ctx, job->queue)
            ? convi_scoring_for_graph(matcher, job->queue, &problem, job->scored, &scoring)
            : convi_scoring_prepare(matcher, scoring, &problem);
    if (status == CONV_OK)
        status = convi_scratch_acquire(matcher->scratch, job->queue, &stretch_scratch);
    if (status != CONV_OK)
        return status;
    status = scoring->scorer->maps(scoring->scorer, job->frame.at, job->scored, job->queue);
    matcher->workspace_bytes = scoring->scorer->workspace_bytes;
    if (status == CONV_OK && job->options.stretch)
        status = stretch(job, stretch_scratch);
    matcher->is_busy = matcher->scratch && !job->is_staged;
    return convi_scratch_release(matcher->scratch, job->queue, status);
}

static conv_status score_staged(request *job)
{
    conv_matcher *matcher = job->matcher;
    if (convi_is_capturing(matcher->ctx, job->queue))
        return convi_fail(CONV_ERR_UNSUPPORTED,
                          "scoring with host tensors cannot be captured in a graph");
    conv_status status = convi_upload_image(&matcher->transfers, &job->frame, job->queue);
    if (status == CONV_OK)
        status = score(job);
    for (ptrdiff_t i = 0; i < matcher->count && status == CONV_OK; i++) {
        if (job->given[i].layout.memory != CONV_HOST)
            continue;
        convi_image scored = {.layout = job->given[i].layout, .at = job->scored[i].at};
        scored.layout.memory = CONV_DEVICE;
        scored.layout.h_stride = job->scored[i].stride;
        status = convi_transfer_image(&matcher->transfers, &scored, &job->given[i], job->queue);
    }
    return convi_queue_finish(matcher->ctx, job->queue, status);
}

conv_status conv_matcher_maps(conv_matcher *matcher, const conv_tensor *frame,
                              const conv_tensor *maps, const conv_map_options *options)
{
    if (!matcher || !maps)
        return convi_fail_null(matcher ? "the array of maps" : "the matcher");
    request job = {.matcher = matcher, .options = CONV_MAP_OPTIONS_INIT};
    conv_status status =
        convi_struct_read("conv_map_options", options, &job.options, sizeof job.options);
    if (status == CONV_OK)
        status = convi_stream_queue(matcher->ctx, job.options.stream, &job.queue);
    if (status == CONV_OK)
        status = convi_frame_read(matcher, frame, &job.frame);
    if (status == CONV_OK && !job.options.same_size)
        status = convi_check_fit(matcher, "frame", &job.frame.layout, false);
    if (status == CONV_OK)
        status = read_maps(&job, maps);
    if (status == CONV_OK)
        status = place_maps(&job);
    if (status != CONV_OK)
        return status;
    const convi_float_mode mode = convi_float_mode_enter();
    status = job.is_staged ? score_staged(&job) : score(&job);
    convi_float_mode_leave(mode);
    return status;
}
