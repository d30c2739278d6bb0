/* The list of candidates: filling it on the device, and fetching it. */
#ifndef CONVI_CL_MATCH_CANDIDATES_H
#define CONVI_CL_MATCH_CANDIDATES_H

#include "backend_opencl/match/patterns.h"

/* Starts as zeros, and may be released in any state. */
typedef struct convi_cl_list {
    const conv_context *ctx;
    convi_cl_kernel search, settle, compete;
    void *templates;
    float sign;
    int records;
    ptrdiff_t room;
    void *device, *host;
} convi_cl_list;

/* Planes of scores for a region. */
typedef struct convi_cl_scored {
    region part;
    int first, count; /* Their templates. */
    convi_address planes, winners;
    void *queue;
} convi_cl_scored;

conv_status convi_cl_list_prepare(const conv_context *ctx, const convi_score_problem *problem,
                                  const convi_cl_templates *set, convi_cl_list *list);
void convi_cl_list_release(convi_cl_list *list);

/* The list stays as it was on failure. */
conv_status convi_cl_list_reserve(convi_cl_list *list, ptrdiff_t room);
size_t convi_cl_list_bytes(const convi_cl_list *list, ptrdiff_t candidates);

conv_status convi_cl_list_begin(const convi_cl_list *list, void *queue);
conv_status convi_cl_list_search(const convi_cl_list *list, const convi_cl_scored *scored);

/* For templates of one size, batch by batch. The last batch searches the winners. */
conv_status convi_cl_list_compete(const convi_cl_list *list, const convi_cl_scored *scored,
                                  bool is_first, bool is_last);

/* Waits. `*found` is NULL if the count is past the room. */
conv_status convi_cl_list_collect(const convi_cl_list *list, void *queue, const convi_peak **found,
                                  ptrdiff_t *count);

#endif
