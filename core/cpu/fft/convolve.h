/*
 * Convolution by overlap-save: each tile of the input is transformed once for all its filters. A
 * tile whose samples span too wide a range for that is convolved in bands of magnitude.
 */
#ifndef CONVI_FFT_CONVOLVE_H
#define CONVI_FFT_CONVOLVE_H

#include "backend/fft_weights.h"
#include "base/platform.h"
#include "cpu/fft/transform.h"
#include "cpu/rows.h"

typedef enum convi_spectrum_kind {
    CONVI_WEIGHTS_F32,
    CONVI_WEIGHTS_F64,
    CONVI_SIGNS_F64, /* Of convi_sign_weight(). */
    CONVI_SPECTRUM_KINDS
} convi_spectrum_kind;

/* Few inputs need the spectra in f64, so their memory is left untouched until a run asks. */
typedef struct convi_filter_spectra {
    convi_mutex mutex;
    bool is_ready[CONVI_SPECTRUM_KINDS];
    void *of_kind[CONVI_SPECTRUM_KINDS]; /* [distinct filters][channels] */
} convi_filter_spectra;

typedef struct convi_fft_op {
    convi_op op;
    const conv_context *ctx;
    convi_problem problem;
    convi_tiling tiling;
    convi_fft fft, fft_f64;
    ptrdiff_t channels, filters; /* Of a group. */
    /* Output channels written together, to make whole pixels; then a task has all groups. */
    ptrdiff_t bundle;
    ptrdiff_t planes; /* Of outputs: a bundle, or the filters that share a tile's bands. */
    bool stores_directly, streams;
    bool fits_f32;       /* The weights do. */
    bool needs_no_check; /* Any samples of the input's type meet the bound. */
    int workers;
    ptrdiff_t worker_bytes;
    float *weights;
    void *tables, *tables_f64;
    convi_filter_norm *norms, strictest;
    convi_filter_spectra *spectra;
} convi_fft_op;

/* One group's channels at one place, and a worker's memory. */
typedef struct convi_fft_tile {
    const convi_fft_op *op;
    const convi_operands *operands;
    ptrdiff_t n, group, y, x; /* Its first output. */
    ptrdiff_t rows, columns;  /* Of outputs. */
    ptrdiff_t height, width;  /* Of the samples that they read. */
    const char *corner;    /* Its first sample in channel 0; NULL if it reaches into the border. */
    convi_area windows;    /* All that fit those samples, as if the stride were 1. */
    convi_fft_ahead ahead; /* The input of the tile that is likely to come next. */

    float *planes;
    void *spectra, *line, *work; /* With room for doubles. */
    float *row;
    uint16_t *codes; /* A plane. */
} convi_fft_tile;

static inline ptrdiff_t convi_fft_distinct_filter(const convi_fft_op *op, ptrdiff_t k)
{
    return convi_distinct_filters(&op->problem) > 1 ? k : 0;
}

static inline const convi_fft *convi_fft_of(const convi_fft_op *op, convi_spectrum_kind kind)
{
    return kind == CONVI_WEIGHTS_F32 ? &op->fft : &op->fft_f64;
}

/* convolve_run.c */

ptrdiff_t convi_fft_task_count(const convi_fft_op *op);
/* Lays a tile's memory out from `memory`, which may be NULL. Returns its bytes. */
ptrdiff_t convi_fft_tile_lay_out(convi_fft_tile *tile, char *memory);
/* Reads row `y` of the tile in the group's channel `c`. */
void convi_fft_read_row(const convi_fft_tile *tile, ptrdiff_t c, ptrdiff_t y, float *row);
conv_status convi_fft_run(const convi_op *base, const convi_operands *operands);

/* spectra.c */

conv_status convi_fft_spectra_create(convi_fft_op *op);
void convi_fft_spectra_destroy(convi_fft_op *op);
/* Those of filter `k`. The first call for a kind computes them, and overwrites `plane`. */
const void *convi_fft_spectra_of(const convi_fft_op *op, convi_spectrum_kind kind, ptrdiff_t k,
                                 void *plane);

/* window_max.c */

/* The first two look at a few rows of each window, so they can give a false "no". */
bool convi_windows_reach(const convi_fft_tile *tile, unsigned code);
bool convi_windows_hold_negatives(const convi_fft_tile *tile);
/*
 * Sets `tile->codes` to the largest magnitude code in each window; the rest of each row repeats
 * its first code. Returns the signs of the tile's infinities.
 */
int convi_window_codes(const convi_fft_tile *tile);

/* bands.c */

/*
 * Computes `count` filters from `k` on into `planes`, whatever the samples. `f32_failed` says that
 * the whole tile has been tried in f32. Overwrites the tile's spectra.
 */
void convi_fft_by_bands(const convi_fft_tile *tile, ptrdiff_t k, ptrdiff_t count, bool f32_failed,
                        float *planes);

#endif
