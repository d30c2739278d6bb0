/* The frames and templates of the matching jobs: 8-bit grey, with packed rows. */
#ifndef BENCH_JOB_SCENE_H
#define BENCH_JOB_SCENE_H

#include "settings.h"

#include <conv/conv.h>

enum { MAX_JOB_TEMPLATES = 3, MAX_JOB_HITS = 64 };

typedef struct job_scene {
    conv_tensor frame;
    conv_template templates[MAX_JOB_TEMPLATES];
    int template_count;
    conv_matcher_options options;
    conv_hit hits[MAX_JOB_HITS]; /* Where the templates were drawn. */
    int hit_count;
} job_scene;

/* Each fills a zeroed scene, which must be freed after a failure too. */
bool scene_of_welds(const settings *s, job_scene *scene);
bool scene_of_clips(const settings *s, job_scene *scene);
void job_scene_free(job_scene *scene);

/*
 * Runs matchTemplate once for each template, unrotated. `*maps`, at first NULL, keeps the score
 * maps.
 */
bool opencv_match(const job_scene *scene, void **maps);
void opencv_match_release(void *maps);

#endif
