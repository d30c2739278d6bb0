/*
 * The matcher's state, and the steps of a search. Inside a search every score is a signed score
 * (convi_signed_score()), so that higher is better for all methods.
 */
#ifndef CONVI_MATCHER_H
#define CONVI_MATCHER_H

#include "match/refine/pose.h"
#include "match/transfers.h"
#include "runtime/array.h"
#include "runtime/scratch.h"

/* Twice the error bound of a scorer's normalised score. */
#define CONVI_SCORE_MARGIN 2e-3

typedef struct convi_pose_search convi_pose_search;

/* A prepared scorer, cached for as long as the problem stays the same. */
typedef struct convi_scoring {
    convi_score_problem problem;
    convi_scorer *scorer;
    const char *algorithm;
} convi_scoring;

/* A rectangle: its centre, relative to the template's centre, and its size. */
typedef struct convi_box {
    double y, x, h, w;
} convi_box;

/* The ink of a symbol: what differs from the blank margins of its template. */
typedef struct convi_ink {
    convi_box box;
    bool is_tight; /* The ink touches a side, so the first pixel may be ink rather than blank. */
    ptrdiff_t pixels;
    double contrast[CONVI_MAX_TEMPLATE_CHANNELS]; /* The strongest ink minus the blank. */
} convi_ink;

typedef enum convi_candidate_state {
    CONVI_ACTIVE,
    CONVI_REJECTED,
    /* A deferred candidate is scored, but is refined at level 0 only if it survives NMS. */
    CONVI_DEFERRED_UPRIGHT, /* It comes from the upright search. */
    CONVI_DEFERRED_WEAK     /* It passes the threshold, but has a low ZNCC. */
} convi_candidate_state;

/* A template at a pose: what a search works on. Those that remain at its end become conv_hits. */
typedef struct convi_candidate {
    convi_pose pose; /* In the region's pixels, at level 0. */
    double score;    /* Signed; from the last level that scored it. */
    int32_t index;   /* Of the template. */
    int32_t area;    /* Of the template's box. Only the upright search sets it, for reading. */
    int32_t posed;   /* The convi_posed_template that found it, in a search over angles. */
    convi_candidate_state state;
    convi_value_range range;
} convi_candidate;

struct conv_matcher {
    const conv_context *ctx;
    conv_matcher_options options;
    ptrdiff_t count, channels;
    convi_zone zone; /* All that is made from the templates. */
    convi_prepared_template *prepared;
    convi_ink *inks;
    convi_packed_template *templates; /* Copies of each `sparse.dense`, for the scorers. */
    ptrdiff_t max_samples;            /* The largest convi_sparse_samples() of any template. */
    convi_pose_search *pose_search;   /* NULL without a range of angles. */

    convi_scoring scoring[CONVI_BEST_CANDIDATES + 1], strip_scoring; /* The first is by mode. */
    const char *algorithm;
    size_t workspace_bytes;
    convi_transfers transfers;
    convi_scratch *scratch;         /* On a GPU: orders the calls' work, and serves stretching. */
    bool is_busy;                   /* Whether a call left work on a queue. */
    struct convi_capture *captures; /* Of conv_matcher_maps(). Each owns a convi_scoring. */

    convi_array found, hits; /* The current search's convi_candidates, and then its conv_hits. */
    ptrdiff_t found_count, hit_count;
    convi_array maps, cursors, visited, windows, samples, table, top_peaks, counts, cutoffs;
};

/* One call of conv_matcher_find() or conv_matcher_read(). */
typedef struct convi_search {
    conv_matcher *matcher;
    convi_image frame; /* The region. It is downloaded once that is cheaper than its windows. */
    void *queue;
    bool is_reading, has_angles;
    double fetch_cost; /* What downloading windows has cost so far, in bytes. */
} convi_search;

/* matcher.c */

/* Checks that the tensor is a single image. */
conv_status convi_image_read(const char *name, const conv_tensor *tensor, convi_image *image);

/* Also checks that it suits the matcher. */
conv_status convi_frame_read(const conv_matcher *matcher, const conv_tensor *frame,
                             convi_image *image);

/* Checks that each template fits within `what`. */
conv_status convi_check_fit(const conv_matcher *matcher, const char *what, const convi_layout *size,
                            bool may_rotate);

/* measure.c */

/* A similarity measure: what a search needs of a conv_method on the host. */
typedef struct convi_measure {
    double default_threshold; /* NAN: without one, a search gives each template's best pose. */
    /* Checks that the measure can match template `index`. NULL if it takes any. */
    conv_status (*prepare)(const convi_packed_template *templ, ptrdiff_t index);
    /* Scores the samples from convi_gather_window() exactly, in double precision. */
    convi_window_score (*score)(const convi_compare_kernels *kernels,
                                const convi_sparse_template *sparse, const float *window);
    convi_refiner *refine;
} convi_measure;

extern const convi_measure convi_measures[];

/* ccorr.c */

/* Computes CCORR by any device's convolutions. It is preferred wherever it applies. */
extern const convi_score_algorithm convi_score_by_convolution;

/* Whether such a scorer has plans for these maps' strides, so that a run would replace none. */
bool convi_ccorr_is_planned_for(const convi_scorer *scorer, const convi_map *maps);

/* scoring.c */

/* The device's scorer of this name, or NULL. */
const convi_score_algorithm *convi_scorer_named(const conv_context *ctx, const char *name);

/* Checks an algorithm's name, and replaces it by a static copy, or by NULL for "auto". */
conv_status convi_scoring_name(const conv_context *ctx, const char **name);

conv_status convi_scoring_prepare(conv_matcher *matcher, convi_scoring *scoring,
                                  const convi_score_problem *problem);
void convi_scoring_release(conv_matcher *matcher, convi_scoring *scoring);

/* Prepares a scorer that belongs to the GPU graph into which the queue is being captured. */
conv_status convi_scoring_for_graph(conv_matcher *matcher, void *queue,
                                    const convi_score_problem *problem, const convi_map *maps,
                                    convi_scoring **scoring);
void convi_scoring_release_graphs(conv_matcher *matcher);

/* Returns CONV_ERR_LIMIT, with the message that `max_candidates` is exceeded. */
conv_status convi_report_overflow(const conv_matcher *matcher);

/* search/top_peaks.c */

typedef struct convi_peak_request {
    convi_score_problem problem;
    convi_image image;
    convi_scoring *scoring, *strip_scoring;
    ptrdiff_t max_peaks; /* How many of each template's best peaks are wanted; 0 for all. */
} convi_peak_request;

typedef struct convi_peak_count {
    ptrdiff_t count;
    float best_dropped; /* A signed score; -INFINITY if all the template's peaks were kept. */
} convi_peak_count;

typedef struct convi_peak_list {
    const convi_peak *found;
    ptrdiff_t count;
    const convi_peak_count *counts; /* By template; NULL if nothing was dropped. */
    bool has_overflowed;            /* There were more than `max_candidates`. */
} convi_peak_list;

/* The list lasts until the next call. With a `max_peaks` of 0, an overflow is CONV_ERR_LIMIT. */
conv_status convi_top_peaks(const convi_search *search, const convi_peak_request *request,
                            convi_peak_list *list);

/* search/windows.c */

/* A parallel loop on the host over windows of a search's frame. */
typedef struct convi_visit {
    ptrdiff_t count;
    double seconds_per_sample; /* Of a window, on one thread. */
    void *argument;
    convi_image (*window)(const convi_search *search, void *argument, ptrdiff_t index);
    /* The window is in host memory. `samples` has room for the matcher's `max_samples`. */
    void (*work)(const conv_matcher *matcher, void *argument, ptrdiff_t index,
                 const convi_image *window, float *samples);
} convi_visit;

conv_status convi_visit_windows(convi_search *search, const convi_visit *visit);

/* search/coarse_to_fine.c */

/* Leaves the candidates that are hits in the matcher's `found`, best first. */
conv_status convi_search_frame(convi_search *search);

conv_status convi_add_candidate(conv_matcher *matcher, const convi_candidate *added);

/* Orders candidates by template, then by pose, and then best first. */
bool convi_candidate_precedes(const void *first, const void *second);

/* search/upright.c: likewise finds the upright hits at whole pixels. */
conv_status convi_search_upright(convi_search *search);

/* refine/subpixel.c: moves the upright candidates in `found` by less than a pixel. */
conv_status convi_refine_subpixel(convi_search *search);

/* nms.c: moves the `*kept` candidates of `found` that survive to the front, best first. */
conv_status convi_suppress(const convi_search *search, ptrdiff_t *kept);

/* templates/levels.c */

/* Sets the matcher's `pose_search`, which must be destroyed after a failure too. */
conv_status convi_pose_search_create(conv_matcher *matcher);
void convi_pose_search_destroy(conv_matcher *matcher);

/* text/lines.c */

/*
 * A symbol of at least this share of its line's height is full-size. Only those set the line's
 * course, from which a full stop or a dash would deviate.
 */
#define CONVI_FULL_SIZE 0.8

convi_ink convi_ink_of(const convi_sparse_template *sparse);

/* Puts the hits in reading order, and numbers their lines. */
conv_status convi_order_lines(conv_matcher *matcher);

/* Puts hits whose lines are known in reading order. */
void convi_sort_for_reading(conv_matcher *matcher);

/* text/unread.c: adds hits of CONV_UNREAD to those of a reading, which are in order. */
conv_status convi_mark_unread(convi_search *search);

#endif
