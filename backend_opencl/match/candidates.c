#include "backend_opencl/match/candidates.h"

#include <string.h>

enum {
    FIRST_ROOM = 16384, /* In candidates. */
    FIRST_COPY = 1024   /* That come back before their number is known. */
};

_Static_assert(sizeof(candidate) == sizeof(convi_peak), "the list is handed to core as it is");

size_t convi_cl_list_bytes(const convi_cl_list *list, ptrdiff_t candidates)
{
    return sizeof(list_head) + list->records * sizeof(record) + candidates * sizeof(candidate);
}

static void release_memory(const conv_context *ctx, void *device, void *host)
{
    convi_cl_free(device);
    if (host)
        convi_cl_release(ctx, CONV_BUFFER_PAGE_LOCKED, host);
}

/* The host's copy has room to add the records' candidates to the others. */
conv_status convi_cl_list_reserve(convi_cl_list *list, ptrdiff_t room)
{
    void *device = NULL, *host = NULL;
    if (room > INT32_MAX / (ptrdiff_t)sizeof(candidate))
        return convi_fail(CONV_ERR_MEMORY, "no list can hold %td candidates", room);
    conv_status status =
        convi_cl_allocate(list->ctx, CONV_BUFFER_DEVICE, convi_cl_list_bytes(list, room), &device);
    if (status == CONV_OK)
        status = convi_cl_allocate(list->ctx, CONV_BUFFER_PAGE_LOCKED,
                                   convi_cl_list_bytes(list, room + list->records), &host);
    if (status != CONV_OK) {
        release_memory(list->ctx, device, host);
        return status;
    }
    release_memory(list->ctx, list->device, list->host);
    list->device = device;
    list->host = host;
    list->room = room;
    return CONV_OK;
}

conv_status convi_cl_list_prepare(const conv_context *ctx, const convi_score_problem *problem,
                                  const convi_cl_templates *set, convi_cl_list *list)
{
    list->ctx = ctx;
    list->templates = set->device;
    list->sign = problem->method == CONV_SSD ? -1 : 1;
    for (ptrdiff_t i = 0; i < problem->count; i++)
        if (isnan(problem->templates[i].threshold))
            list->records = (int)problem->count;

    const convi_cl_build build = {convi_cl_source_search, convi_cl(ctx)->group, .is_elastic = true};
    conv_status status = convi_cl_kernel_create(ctx, &build, "search", &list->search);
    if (status == CONV_OK)
        status = convi_cl_kernel_create(ctx, &build, "settle", &list->settle);
    if (status == CONV_OK)
        status = convi_cl_kernel_create(ctx, &build, "compete", &list->compete);
    return status == CONV_OK ? convi_cl_list_reserve(list, convi_min(problem->capacity, FIRST_ROOM))
                             : status;
}

void convi_cl_list_release(convi_cl_list *list)
{
    convi_cl_kernel_release(&list->search);
    convi_cl_kernel_release(&list->settle);
    convi_cl_kernel_release(&list->compete);
    release_memory(list->ctx, list->device, list->host);
}

conv_status convi_cl_list_begin(const convi_cl_list *list, void *queue)
{
    return convi_cl_clear(list->ctx, (convi_address){list->device}, convi_cl_list_bytes(list, 0),
                          queue);
}

static search_job job_for(const convi_cl_list *list, const convi_cl_scored *scored)
{
    const ptrdiff_t items = convi_div_up(scored->part.rows, SEARCH_ROWS) * scored->part.pitch;
    return (search_job){scored->part,
                        scored->first,
                        scored->count,
                        (int)convi_div_up(items, list->search.group),
                        .records = list->records,
                        .room = (int)list->room,
                        .sign = list->sign};
}

static conv_status run(const convi_cl_list *list, const convi_cl_kernel *kernel,
                       const search_job *job, const convi_cl_scored *scored, ptrdiff_t groups)
{
    const convi_cl_launch launch = {
        job,
        sizeof *job,
        groups,
        4,
        {{list->templates}, scored->planes, {list->device}, scored->winners}};
    return convi_cl_run(list->ctx, kernel, &launch, scored->queue);
}

static conv_status search(const convi_cl_list *list, const convi_cl_scored *scored, bool has_owners)
{
    search_job job = job_for(list, scored);
    const ptrdiff_t groups = (ptrdiff_t)job.blocks * (has_owners ? 1 : scored->count);
    job.has_owners = has_owners;
    conv_status status = run(list, &list->search, &job, scored, groups);
    if (status != CONV_OK || list->records == 0)
        return status;
    job.is_second = true;
    status = run(list, &list->search, &job, scored, groups);
    if (status != CONV_OK)
        return status;
    return run(list, &list->settle, &job, scored, convi_div_up(list->records, list->settle.group));
}

conv_status convi_cl_list_search(const convi_cl_list *list, const convi_cl_scored *scored)
{
    return search(list, scored, false);
}

conv_status convi_cl_list_compete(const convi_cl_list *list, const convi_cl_scored *scored,
                                  bool is_first, bool is_last)
{
    search_job job = job_for(list, scored);
    job.is_second = !is_first;
    const conv_status status =
        run(list, &list->compete, &job, scored,
            convi_div_up((ptrdiff_t)job.part.rows * job.part.pitch, list->compete.group));
    return status == CONV_OK && is_last ? search(list, scored, true) : status;
}

static conv_status fetch(const convi_cl_list *list, ptrdiff_t candidates, void *queue)
{
    return CONVI_CL(clEnqueueReadBuffer, convi_cl_queue(list->ctx, queue), list->device, CL_TRUE, 0,
                    convi_cl_list_bytes(list, candidates), list->host, 0, NULL, NULL);
}

conv_status convi_cl_list_collect(const convi_cl_list *list, void *queue, const convi_peak **found,
                                  ptrdiff_t *count)
{
    list_head *head = list->host;
    record *records = (record *)(head + 1);
    convi_peak *candidates = (convi_peak *)(records + list->records);
    conv_status status = fetch(list, convi_min(list->room, FIRST_COPY), queue);
    *found = NULL;
    *count = status == CONV_OK ? (ptrdiff_t)fmin(head->count, INT32_MAX) : 0;
    if (status != CONV_OK || *count > list->room)
        return status;
    if (*count > FIRST_COPY)
        status = fetch(list, *count, queue);
    for (int i = 0; i < list->records; i++)
        if (records[i].has_best)
            memcpy(&candidates[(*count)++], &records[i].best, sizeof *candidates);
    *found = candidates;
    return status;
}
