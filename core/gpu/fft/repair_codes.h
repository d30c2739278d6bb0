/*
 * Device code for CUDA and OpenCL: the first two steps of a repair. They find the largest magnitude
 * code in each window of a tile, by a sliding maximum along the rows and then down the columns.
 */
#ifndef CONVI_GPU_FFT_REPAIR_CODES_H
#define CONVI_GPU_FFT_REPAIR_CODES_H

#include "gpu/fft/repair_tile.h"

/* A work-group is one of `parts` that work on the tile in a slot. */
typedef struct repair_team {
    int slot, slots; /* The latter counts those in use. */
    int part, parts;
} repair_team;

#define IN_SLOT(type, run, team, part)                                                             \
    PLACED(type, (run)->workspace,                                                                 \
           (size_t)(run)->job->scratch + (size_t)(team)->slot * (run)->job->slot_size + (part))

/* For words that other work-groups change by atomic operations. */
INLINE unsigned read_word(GLOBAL const unsigned *word)
{
    return *(volatile GLOBAL const unsigned *)word;
}

INLINE GLOBAL convi_tile_record *record_of(const repair_run *run, const repair_tile *tile)
{
    return IN_WORKSPACE(convi_tile_record, run, records) + tile->index;
}

/* Of the inputs under `taps` taps of `outputs` windows. */
INLINE int reach(const convi_repair_axis *axis, int outputs, int taps)
{
    return outputs + (taps - 1) * axis->dilation;
}

INLINE int taps_in_piece(const convi_repair_axis *axis, int piece)
{
    return min(axis->piece_taps, axis->taps - piece * axis->piece_taps);
}

INLINE int piece_start(const convi_repair_axis *axis, int piece)
{
    return piece * axis->piece_taps * axis->dilation;
}

/* A work-item holds the codes at member + i * members of a row. Called by the whole group. */
INLINE void slide_along_row(const convi_repair_axis *axis, int taps, LOCAL unsigned short *row,
                            unsigned *codes)
{
    const int members = axis->size / POINTS, member = ITEM % members;
    for (int covered = 1; covered < taps; covered *= 2) {
        const int shift = min(covered, taps - covered) * axis->dilation;
        SYNC();
        UNROLL
        for (int i = 0; i < POINTS; i++)
            row[member + i * members] = (unsigned short)codes[i];
        SYNC();
        UNROLL
        for (int i = 0; i < POINTS; i++)
            codes[i] =
                max(codes[i], (unsigned)row[min(member + i * members + shift, axis->size - 1)]);
    }
}

/* The maximum over the channels, in one piece of row `y`. Returns the signs of its infinities. */
INLINE unsigned encode_row(const repair_run *run, const repair_tile *tile, int y, int piece,
                           unsigned *codes)
{
    const convi_repair_axis *axis = &run->job->x;
    const int width = reach(axis, tile->columns, taps_in_piece(axis, piece));
    unsigned infinities = 0;
    UNROLL
    for (int i = 0; i < POINTS; i++)
        codes[i] = 0;
    for (int c = 0; c < run->job->channels; c++) {
        float samples[POINTS];
        tile_samples(run, tile, c, y, piece_start(axis, piece), width, samples);
        UNROLL
        for (int i = 0; i < POINTS; i++) {
            codes[i] = max(codes[i], convi_magnitude_code(samples[i]));
            infinities |= (samples[i] == INFINITY) + 2 * (samples[i] == -INFINITY);
        }
    }
    return infinities;
}

/* `lines` is local memory for GROUP * POINTS codes. */
INLINE void code_rows(const repair_run *run, const repair_team *team, const repair_tile *tile,
                      LOCAL unsigned short *lines)
{
    const convi_repair_args *job = run->job;
    const int members = job->x.size / POINTS, member = ITEM % members, rows = GROUP / members;
    const int height = reach(&job->y, tile->rows, job->y.taps);
    GLOBAL unsigned short *row_codes = IN_SLOT(unsigned short, run, team, job->row_codes);
    unsigned infinities = 0;
    for (int top = team->part * rows; top < height; top += team->parts * rows) {
        const int y = top + ITEM / members;
        for (int piece = 0; piece < job->x.pieces; piece++) {
            unsigned codes[POINTS];
            infinities |= encode_row(run, tile, min(y, height - 1), piece, codes);
            slide_along_row(&job->x, taps_in_piece(&job->x, piece),
                            lines + ITEM / members * job->x.size, codes);
            GLOBAL unsigned short *to = row_codes + (size_t)y * job->x.step + member;
            UNROLL
            for (int i = 0; i < POINTS; i++)
                if (y < height && member + i * members < tile->columns)
                    to[i * members] =
                        (unsigned short)max(codes[i], piece > 0 ? to[i * members] : 0u);
        }
    }
    if (infinities != 0)
        ATOMIC_OR(&record_of(run, tile)->infinities, infinities);
}

/* The maxima of `count` windows of a column, up to POINTS, that lie a dilation apart. */
INLINE void slide_down_column(GLOBAL const unsigned short *column, size_t stride, int taps,
                              int count, unsigned *codes)
{
    const int shared_begin = min(count - 1, taps), end = taps + count - 1;
    unsigned shared = 0;
    UNROLL_BY_8
    for (int tap = shared_begin; tap < taps; tap++)
        shared = max(shared, (unsigned)column[tap * stride]);
    UNROLL
    for (int i = 0; i < POINTS; i++)
        codes[i] = shared;
    UNROLL
    for (int k = 0; k < POINTS - 1; k++) {
        const unsigned above = k < shared_begin ? column[k * stride] : 0;
        const unsigned below = taps + k < end ? column[(taps + k) * stride] : 0;
        UNROLL
        for (int i = 0; i < POINTS; i++) {
            const unsigned outer = i <= k ? above : i <= taps + k ? below : 0;
            codes[i] = max(codes[i], outer);
        }
    }
}

/* Places in a tile: from (y, x) on, in steps of (down, across). */
typedef struct output_places {
    int y, x, down, across;
    unsigned chosen; /* A bit for each of POINTS. */
} output_places;

INLINE void write_sums(const repair_run *run, const repair_tile *tile, int filter, output_places at,
                       const float *sums)
{
    const int k = tile->group * run->job->group_filters + filter;
    const float bias = IN_CONSTANTS(convi_output_terms, run, output_terms)[k].bias;
    float biased[POINTS];
    UNROLL
    for (int i = 0; i < POINTS; i++)
        biased[i] = sums[i] + bias;
    write_outputs(run->images, tile->n, k, tile->top + at.y, tile->left + at.x, at.down, at.across,
                  at.chosen, biased);
}

INLINE int distinct_filter(const convi_repair_args *job, const repair_tile *tile, int filter)
{
    return job->distinct_filters > 1 ? tile->group * job->group_filters + filter : 0;
}

/* [channel][y][x] */
INLINE GLOBAL const float *weights_of(const repair_run *run, int distinct)
{
    const convi_repair_args *job = run->job;
    return IN_CONSTANTS(float, run, weights) +
           (size_t)distinct * job->channels * job->y.taps * job->x.taps;
}

#if !HAS_F64
/* A device without f64 has no bands. It sums each window, with Kahan's compensation. */
INLINE float sum_window(const repair_run *run, const repair_tile *tile, int filter, int y, int x,
                        unsigned code)
{
    const convi_repair_args *job = run->job;
    GLOBAL const float *weights = weights_of(run, distinct_filter(job, tile, filter));
    /* S is below 2^40, so no partial sum of a window of huge samples overflows at this scale. */
    const float scale = code > convi_magnitude_code(0x1p80f) ? 0x1p-41f : 1;
    long_sum sum = {0, 0};
    const int first = job->x.first + tile->left + x, last = first + reach(&job->x, 0, job->x.taps);
    for (int row = 0; row < job->channels * job->y.taps; row++, weights += job->x.taps)
        for (int tap = 0; tap < job->x.taps; tap += POINTS) {
            float samples[POINTS];
            read_samples(run->images, tile->n, tile->group * job->channels + row / job->y.taps,
                         job->y.first + tile->top + y + row % job->y.taps * job->y.dilation,
                         first + tap * job->x.dilation, job->x.dilation, last, samples);
            for (int i = 0; i < POINTS && tap + i < job->x.taps; i++)
                add_to(&sum, weights[tap + i] * (samples[i] * scale));
        }
    const bool nearly_fits = fabs(sum.total) * (1 / CONVI_SATURATION) <= FLT_MAX * scale;
    return (nearly_fits ? saturated(sum.total, scale) : sum.total) * inverse_of(scale);
}
#endif

/* Writes the outputs of windows that need no band. */
INLINE void settle_windows(const repair_run *run, const repair_tile *tile, output_places at,
                           const unsigned *codes)
{
    for (int filter = 0; filter < run->job->group_filters && at.chosen != 0; filter++) {
        float sums[POINTS];
        UNROLL
        for (int i = 0; i < POINTS; i++)
            sums[i] = codes[i] == 0 ? 0 : NAN;
#if !HAS_F64
        for (int i = 0; i < POINTS; i++)
            if ((at.chosen >> i & 1) && codes[i] != 0 && codes[i] <= CONVI_CODE_INFINITY)
                sums[i] = sum_window(run, tile, filter, at.y + i * at.down, at.x, codes[i]);
#endif
        write_sums(run, tile, filter, at, sums);
    }
}

INLINE void code_columns(const repair_run *run, const repair_team *team, const repair_tile *tile)
{
    const convi_repair_args *job = run->job;
    const int dilation = job->y.dilation, pitch = job->x.step;
    const int items = count_blocks(&job->y, tile->rows, POINTS) * tile->columns;
    GLOBAL const unsigned short *row_codes = IN_SLOT(unsigned short, run, team, job->row_codes);
    GLOBAL unsigned short *window_codes = IN_SLOT(unsigned short, run, team, job->codes);
    unsigned top = 0;
    for (int item = team->part * GROUP + ITEM; item < items; item += team->parts * GROUP) {
        const int x = item % tile->columns;
        const int first = block_start(&job->y, tile->rows, POINTS, item / tile->columns);
        const int count = min((int)POINTS, count_dilated(&job->y, tile->rows - first));
        unsigned codes[POINTS];
        if (count <= 0)
            continue;
        slide_down_column(row_codes + first * pitch + x, (size_t)dilation * pitch, job->y.taps,
                          count, codes);
        output_places settled = {first, x, dilation, 0, 0};
        UNROLL
        for (int i = 0; i < POINTS; i++) {
            const unsigned code = HAS_F64 && codes[i] <= CONVI_CODE_INFINITY ? codes[i] : 0;
            if (i < count) {
                window_codes[(first + i * dilation) * pitch + x] = (unsigned short)code;
                settled.chosen |= (code == 0) << i;
                top = max(top, code < CONVI_CODE_INFINITY ? code : 0u);
            }
        }
        settle_windows(run, tile, settled, codes);
    }
    if (top > 0)
        ATOMIC_MAX(&record_of(run, tile)->top, top);
}

#endif
