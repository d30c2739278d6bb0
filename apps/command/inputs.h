/* The images that operands name: files, the images in folders, and `-` for a list of either. */
#ifndef CONV_APPS_INPUTS_H
#define CONV_APPS_INPUTS_H

#include "command.h"
#include "files/paths.h"

typedef struct inputs {
    path_list named; /* The operands, with each folder replaced by its images. */
    bool has_list;
    bool is_many;       /* The operands could name several images, even if only one is found. */
    bool has_outputs;   /* Set this if files are written, so that none replaces a listed image. */
    int64_t files_done; /* The visitor increments this. */
} inputs;

/* Protects each image from being overwritten. Call inputs_close() even after a failure. */
bool inputs_open(const arguments *given, inputs *all);

/* Takes at most MAX_READ_AHEAD paths. A failure ends the visit. */
typedef bool inputs_visitor(void *work, const char *const *paths, int count);

bool inputs_visit(const inputs *all, inputs_visitor *visit, void *work);

/* Fails if a visited path is a folder, which then holds no images. */
bool inputs_check(const char *path);

/* The number of files, or a guess if there is a list. */
double inputs_expected(const inputs *all);

/* Shows the number of the next file on a terminal. */
void inputs_show_progress(const inputs *all);

void inputs_close(inputs *all);

#endif
