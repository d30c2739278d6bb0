/* Combines the pooled rows of a streamed image into one pixel for each page. */
#include "global_pool.h"

#include <math.h>
#include <stdlib.h>

static const double SCALE = 0x1p-64; /* Of the sums, which f64 samples could otherwise overflow. */

/* The running reduction of one channel of a page. */
typedef struct accumulator {
    double weighted_sum, weight;
    double plain_sum; /* For a page whose alpha is 0 everywhere. */
    double max;       /* NaN until a row has a valid sample. */
} accumulator;

typedef struct reduction {
    transform *files;
    conv_pooling pooling;
    accumulator *channels;
    int64_t rows_done; /* Of the current page. */
} reduction;

static double row_result(const transform *files, int64_t c, int64_t y)
{
    return sample_get(view_row(&files->output.target, 0, c, y), files->output.target.type);
}

/* The weight of a row's mean: its number of valid samples, or its mean alpha, or 1. */
static double row_weight(const transform *files, int64_t c, int64_t y)
{
    const image *source = &files->source;
    const conv_tensor *view = &source->view;
    const char *row = view_row(view, 0, c, y);
    int64_t valid = 0;

    if (!source->meta.has_nodata)
        return files->weights_by_alpha && c < image_alpha_channel(source)
                   ? row_result(files, image_alpha_channel(source), y)
                   : 1;
    for (int64_t x = 0; x < view->size[AXIS_W]; x++)
        valid += !nodata_is_missing(source, sample_get(row + x * view->stride[AXIS_W], view->type));
    return (double)valid;
}

static void add_row(const reduction *state, int64_t c, int64_t y)
{
    accumulator *total = &state->channels[c];
    const double value = row_result(state->files, c, y);

    if (state->rows_done == 0)
        *total = (accumulator){.max = value};
    if (state->pooling == CONV_POOL_MAX) {
        /* NaN stands for a missing row if there is nodata. Otherwise it propagates. */
        const bool propagates =
            !state->files->source.meta.has_nodata && (isnan(value) || isnan(total->max));
        total->max = propagates ? NAN : fmax(total->max, value);
        return;
    }
    const double weight = row_weight(state->files, c, y);
    total->weighted_sum += weight != 0 ? weight * (value * SCALE) : 0;
    total->weight += weight;
    total->plain_sum += value * SCALE;
}

static double page_result(const reduction *state, const accumulator *total)
{
    if (state->pooling == CONV_POOL_MAX)
        return total->max;
    return (total->weight != 0 ? total->weighted_sum / total->weight
                               : total->plain_sum / (double)state->rows_done) /
           SCALE;
}

static bool reduce_strip(void *argument, strip_rows rows)
{
    reduction *state = argument;
    transform *files = state->files;
    const conv_tensor *pages = &files->output.floats.view;

    if (!transform_apply(files))
        return false;
    for (int64_t y = rows.first; y < rows.first + rows.count; y++, state->rows_done++)
        for (int64_t c = 0; c < pages->size[AXIS_C]; c++)
            add_row(state, c, y);
    if (state->rows_done < files->stream.reader->header.view.size[AXIS_H])
        return true;
    for (int64_t c = 0; c < pages->size[AXIS_C]; c++)
        sample_set(view_row(pages, rows.page, c, 0), pages->type,
                   page_result(state, &state->channels[c]));
    state->rows_done = 0;
    return true;
}

bool global_pool_run(transform *files, conv_pooling pooling)
{
    const size_t channels = (size_t)files->input.size[AXIS_C];
    reduction state = {files, pooling, calloc(channels, sizeof *state.channels), 0};
    const bool ok = state.channels ? strips_scan(&files->stream, &files->source, &files->output,
                                                 reduce_strip, &state)
                                   : FAIL("no memory for %zu channels", channels);

    free(state.channels);
    /* The metadata is updated from the size of the whole source. */
    files->source.view = files->stream.reader->header.view;
    return ok && result_save(&files->output);
}
