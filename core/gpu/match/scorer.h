/* What the files of the GPU scorers offer each other. Back ends need only gpu/match/device.h. */
#ifndef CONVI_GPU_MATCH_SCORER_H
#define CONVI_GPU_MATCH_SCORER_H

#include "gpu/match/device.h"

/* templates.c */

/* Templates of one class are near enough in size to share the frame's transforms. */
int convi_size_class(const convi_packed_template *given);
enum { CONVI_SIZE_CLASSES = 27 }; /* Enough for any side below 2^31. */

/* Sets the scorer's `templates` and `values`. */
void convi_gpu_templates_prepare(convi_resources *owner, convi_gpu_scorer *scorer);

/* banks.c. A bank goes through these in order; without FFTs, only the first and the third. */

/* A class of -1 takes every template. Leaves `first` 0, and `count` too if the class is empty. */
convi_template_bank convi_bank_gather(const conv_context *ctx, const convi_score_problem *problem,
                                      int size_class);
/* These two return false if the device cannot do it. */
bool convi_bank_choose_tiling(const conv_context *ctx, const convi_score_problem *problem,
                              convi_template_bank *bank);
bool convi_bank_lay_out(const conv_context *ctx, const convi_score_problem *problem, bool uses_fft,
                        convi_template_bank *bank);
void convi_bank_prepare(convi_resources *owner, const convi_gpu_scorer *scorer,
                        convi_template_bank *bank);

/*
 * frame.c. Queues all the work on a frame: into the step's maps or, without them, into its list.
 * `search` has all but the region and the templates.
 */
conv_status convi_gpu_score_frame(convi_score_step step, convi_search_args search);

#endif
