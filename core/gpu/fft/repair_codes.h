/*
 * Device code for CUDA and OpenCL: the first two stages of a repair. They find the largest
 * magnitude code (see backend/fft_error.h) in each window of a tile, by a sliding maximum along the
 * rows and then down the columns.
 */
#ifndef CONVI_GPU_FFT_REPAIR_CODES_H
#define CONVI_GPU_FFT_REPAIR_CODES_H

#include "gpu/fft/repair_tile.h"

/* The work-groups that share the tile in one slot. This one is number `rank` of `size`. */
typedef struct repair_cluster {
    int slot, slots; /* The latter counts those in use. */
    int rank, size;
} repair_cluster;

#define IN_SLOT(type, run, cluster, field)                                                         \
    PLACED(type, (run)->workspace,                                                                 \
           (size_t)(run)->args->scratch + (size_t)(cluster)->slot * (run)->args->slot_size +       \
               (field))

/* For words that other work-groups change by atomic operations. */
INLINE unsigned read_word(GLOBAL const unsigned *word)
{
    return *(volatile GLOBAL const unsigned *)word;
}

INLINE GLOBAL convi_tile_record *record_of(const repair_run *run, const repair_tile *tile)
{
    return IN_WORKSPACE(convi_tile_record, run, records) + tile->index;
}

/* The length of the input under `taps` taps of `outputs` adjacent windows. */
INLINE int input_extent(const convi_repair_axis *axis, int outputs, int taps)
{
    return outputs + (taps - 1) * axis->dilation;
}

INLINE int taps_in_partition(const convi_repair_axis *axis, int partition)
{
    return min(axis->partition_taps, axis->taps - partition * axis->partition_taps);
}

INLINE int partition_start(const convi_repair_axis *axis, int partition)
{
    return partition * axis->partition_taps * axis->dilation;
}

/*
 * A sliding maximum by doubling. A work-item holds the codes at lane + i * lanes of a row. The
 * whole work-group must call this.
 */
INLINE void slide_along_row(const convi_repair_axis *axis, int taps, LOCAL unsigned short *row,
                            unsigned *codes)
{
    const int lanes = axis->size / POINTS, lane = ITEM % lanes;
    for (int covered = 1; covered < taps; covered *= 2) {
        const int shift = min(covered, taps - covered) * axis->dilation;
        SYNC();
        UNROLL
        for (int i = 0; i < POINTS; i++)
            row[lane + i * lanes] = (unsigned short)codes[i];
        SYNC();
        UNROLL
        for (int i = 0; i < POINTS; i++)
            codes[i] = max(codes[i], (unsigned)row[min(lane + i * lanes + shift, axis->size - 1)]);
    }
}

/*
 * Stores the maximum code over the channels, in one partition of row `y`. Returns the signs of its
 * infinities, as in convi_tile_record.
 */
INLINE unsigned encode_row(const repair_run *run, const repair_tile *tile, int y, int partition,
                           unsigned *codes)
{
    const convi_repair_axis *axis = &run->args->x;
    const int width = input_extent(axis, tile->columns, taps_in_partition(axis, partition));
    unsigned infinities = 0;
    UNROLL
    for (int i = 0; i < POINTS; i++)
        codes[i] = 0;
    for (int c = 0; c < run->args->channels; c++) {
        real samples[POINTS];
        tile_samples(run, tile, c, y, partition_start(axis, partition), width, samples);
        UNROLL
        for (int i = 0; i < POINTS; i++) {
            codes[i] = max(codes[i], convi_magnitude_code(samples[i]));
            infinities |= (samples[i] == INFINITY) + 2 * (samples[i] == -INFINITY);
        }
    }
    return infinities;
}

/* `lines` is local memory for GROUP * POINTS codes. */
INLINE void code_rows(const repair_run *run, const repair_cluster *cluster, const repair_tile *tile,
                      LOCAL unsigned short *lines)
{
    const convi_repair_args *args = run->args;
    const int lanes = args->x.size / POINTS, lane = ITEM % lanes, rows = GROUP / lanes;
    const int height = input_extent(&args->y, tile->rows, args->y.taps);
    GLOBAL unsigned short *row_codes = IN_SLOT(unsigned short, run, cluster, args->row_codes);
    unsigned infinities = 0;
    for (int top = cluster->rank * rows; top < height; top += cluster->size * rows) {
        const int y = top + ITEM / lanes;
        for (int partition = 0; partition < args->x.partitions; partition++) {
            unsigned codes[POINTS];
            infinities |= encode_row(run, tile, min(y, height - 1), partition, codes);
            slide_along_row(&args->x, taps_in_partition(&args->x, partition),
                            lines + ITEM / lanes * args->x.size, codes);
            GLOBAL unsigned short *to = row_codes + (size_t)y * args->x.step + lane;
            UNROLL
            for (int i = 0; i < POINTS; i++)
                if (y < height && lane + i * lanes < tile->columns)
                    to[i * lanes] =
                        (unsigned short)max(codes[i], partition > 0 ? to[i * lanes] : 0u);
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

/* Positions in a tile: from (y, x) on, in strides of (down, across). */
typedef struct output_positions {
    int y, x, down, across;
    unsigned chosen; /* A bit for each of POINTS. */
} output_positions;

INLINE void write_sums(const repair_run *run, const repair_tile *tile, int filter,
                       output_positions at, const real *sums)
{
    const int k = tile->group * run->args->group_filters + filter;
    const real bias = IN_CONSTANTS(convi_output_terms, run, output_terms)[k].bias;
    real biased[POINTS];
    UNROLL
    for (int i = 0; i < POINTS; i++)
        biased[i] = sums[i] + bias;
    write_outputs(run->images, tile->n, k, tile->top + at.y, tile->left + at.x, at.down, at.across,
                  at.chosen, biased);
}

INLINE int distinct_filter(const convi_repair_args *args, const repair_tile *tile, int filter)
{
    return args->distinct_filters > 1 ? tile->group * args->group_filters + filter : 0;
}

/* [channel][y][x] */
INLINE GLOBAL const real *weights_of(const repair_run *run, int distinct)
{
    const convi_repair_args *args = run->args;
    return IN_CONSTANTS(real, run, weights) +
           (size_t)distinct * args->channels * args->y.taps * args->x.taps;
}

#if !HAS_F64
/* A device without f64 has no bands. It sums each window, with Kahan's compensation. */
INLINE float sum_window(const repair_run *run, const repair_tile *tile, int filter, int y, int x,
                        unsigned code)
{
    const convi_repair_args *args = run->args;
    GLOBAL const float *weights = weights_of(run, distinct_filter(args, tile, filter));
    /* sum(abs(weights)) is below 2^40, so at this scale no partial sum overflows. */
    const float scale = code > convi_magnitude_code(0x1p80f) ? 0x1p-41f : 1;
    long_sum sum = {0, 0};
    const int first = args->x.first + tile->left + x,
              last = first + input_extent(&args->x, 0, args->x.taps);
    for (int row = 0; row < args->channels * args->y.taps; row++, weights += args->x.taps)
        for (int tap = 0; tap < args->x.taps; tap += POINTS) {
            float samples[POINTS];
            read_samples(run->images, tile->n, tile->group * args->channels + row / args->y.taps,
                         args->y.first + tile->top + y + row % args->y.taps * args->y.dilation,
                         first + tap * args->x.dilation, args->x.dilation, last, samples);
            for (int i = 0; i < POINTS && tap + i < args->x.taps; i++)
                add_to(&sum, weights[tap + i] * (samples[i] * scale));
        }
    const bool nearly_fits = fabs(sum.total) * (1 / CONVI_SATURATION) <= FLT_MAX * scale;
    return (nearly_fits ? saturated(sum.total, scale) : sum.total) * inverse_of(scale);
}
#endif

/*
 * Writes the outputs that need no band: of windows that are all zero or hold a NaN, and without f64
 * of all.
 */
INLINE void write_unbanded(const repair_run *run, const repair_tile *tile, output_positions at,
                           const unsigned *codes)
{
    for (int filter = 0; filter < run->args->group_filters && at.chosen != 0; filter++) {
        real sums[POINTS];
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

INLINE void code_columns(const repair_run *run, const repair_cluster *cluster,
                         const repair_tile *tile)
{
    const convi_repair_args *args = run->args;
    const int dilation = args->y.dilation, stride = args->x.step;
    const int items = count_blocks(&args->y, tile->rows, POINTS) * tile->columns;
    GLOBAL const unsigned short *row_codes = IN_SLOT(unsigned short, run, cluster, args->row_codes);
    GLOBAL unsigned short *window_codes = IN_SLOT(unsigned short, run, cluster, args->codes);
    unsigned top = 0;
    for (int item = cluster->rank * GROUP + ITEM; item < items; item += cluster->size * GROUP) {
        const int x = item % tile->columns;
        const int first = block_start(&args->y, tile->rows, POINTS, item / tile->columns);
        const int count = min((int)POINTS, count_dilated(&args->y, tile->rows - first));
        unsigned codes[POINTS];
        if (count <= 0)
            continue;
        slide_down_column(row_codes + first * stride + x, (size_t)dilation * stride, args->y.taps,
                          count, codes);
        output_positions unbanded = {first, x, dilation, 0, 0};
        UNROLL
        for (int i = 0; i < POINTS; i++) {
            const unsigned code = HAS_F64 && codes[i] <= CONVI_CODE_INFINITY ? codes[i] : 0;
            if (i < count) {
                window_codes[(first + i * dilation) * stride + x] = (unsigned short)code;
                unbanded.chosen |= (code == 0) << i;
                top = max(top, code < CONVI_CODE_INFINITY ? code : 0u);
            }
        }
        write_unbanded(run, tile, unbanded, codes);
    }
    if (top > 0)
        ATOMIC_MAX(&record_of(run, tile)->top, top);
}

#endif
