/*
 * The CPU's FFT convolution, by overlap-save. Each tile of the input is transformed once for all
 * its filters. If a tile's dynamic range is too wide for the error bounds, its samples are split
 * into bands of magnitude, which are convolved separately.
 */
#ifndef CONVI_CPU_FFT_CONVOLVE_H
#define CONVI_CPU_FFT_CONVOLVE_H

#include "backend/fft_weights.h"
#include "base/platform.h"
#include "cpu/fft/transform.h"
#include "cpu/op.h"
#include "cpu/rows.h"

#define convi_fft_tile_lay_out REAL_NAME(convi_fft_tile_lay_out)
#define convi_fft_read_row REAL_NAME(convi_fft_read_row)
#define convi_fft_compute REAL_NAME(convi_fft_compute)
#define convi_fft_spectra_create REAL_NAME(convi_fft_spectra_create)
#define convi_fft_spectra_of REAL_NAME(convi_fft_spectra_of)
#define convi_windows_reach REAL_NAME(convi_windows_reach)
#define convi_windows_hold_negatives REAL_NAME(convi_windows_hold_negatives)
#define convi_window_codes REAL_NAME(convi_window_codes)
#define convi_fft_by_bands REAL_NAME(convi_fft_by_bands)

typedef enum convi_spectrum_kind {
    CONVI_WEIGHTS_REAL,
    CONVI_WEIGHTS_F64, /* Only where reals are floats. */
    CONVI_SIGNS_F64,   /* The spectrum of convi_sign_weight(), to count infinities. */
    CONVI_SPECTRUM_KINDS
} convi_spectrum_kind;

/* Few inputs need the spectra in f64, so their memory is left untouched until a run asks. */
typedef struct convi_filter_spectra {
    convi_mutex mutex;
    bool is_ready[CONVI_SPECTRUM_KINDS];
    void *of_kind[CONVI_SPECTRUM_KINDS]; /* [distinct filters][channels] */
} convi_filter_spectra;

typedef struct convi_fft_op {
    convi_cpu_op base;
    convi_problem problem;
    convi_tiling tiling;
    convi_fft fft, fft_f64;
    ptrdiff_t channels, filters; /* Per group. */
    ptrdiff_t interleave;        /* Output channels that are stored together as pixels, or 1. */
    ptrdiff_t task_groups;       /* The groups of a task: all if they share pixels, or else 1. */
    ptrdiff_t planes;            /* Output planes: `interleave`, or the filters that share bands. */
    bool stores_directly;
    bool fits_reals;     /* The weights are within the range of a transform in reals. */
    bool needs_no_check; /* Any samples of the input's type meet the bound. */
    convi_filter_norm *norms, strictest;
    convi_filter_spectra *spectra;
} convi_fft_op;

/* One tile of one group's channels, and the workspace of the worker that computes it. */
typedef struct convi_fft_tile {
    const convi_fft_op *op;
    const convi_operands *operands;
    ptrdiff_t n, group, y, x; /* Its first output. */
    ptrdiff_t rows, columns;  /* The size of its output. */
    ptrdiff_t height, width;  /* The size of its input. */
    const char *corner;    /* Its first sample in channel 0; NULL if it reaches into the border. */
    convi_area windows;    /* All windows within the input, as if the stride were 1. */
    convi_fft_ahead ahead; /* The input of the tile that is likely to come next. */

    real *planes;
    void *spectra, *line, *work; /* With room for doubles. */
    real *row;
    uint16_t *codes; /* A plane. */
} convi_fft_tile;

static inline ptrdiff_t convi_fft_distinct_filter(const convi_fft_op *op, ptrdiff_t k)
{
    return convi_distinct_filters(&op->problem) > 1 ? k : 0;
}

static inline const convi_fft *convi_fft_of(const convi_fft_op *op, convi_spectrum_kind kind)
{
    return kind == CONVI_WEIGHTS_REAL ? &op->fft : &op->fft_f64;
}

/* convolve_run.c */

/* Points the tile's buffers into `memory`, which may be NULL. Returns their size in bytes. */
ptrdiff_t convi_fft_tile_lay_out(convi_fft_tile *tile, char *memory);
/* Reads row `y` of the tile in the group's channel `c`. */
void convi_fft_read_row(const convi_fft_tile *tile, ptrdiff_t c, ptrdiff_t y, real *row);
convi_cpu_compute convi_fft_compute;

/* spectra.c */

conv_status convi_fft_spectra_create(convi_fft_op *op);
/* Returns the spectra of filter `k`. The first call for a kind computes them in `plane`. */
const void *convi_fft_spectra_of(const convi_fft_op *op, convi_spectrum_kind kind, ptrdiff_t k,
                                 void *plane);

/* window_max.c */

/*
 * Whether every window holds a sample of at least this magnitude code, or a negative sample. Both
 * tests read only a few rows of each window, so they can give a false "no".
 */
bool convi_windows_reach(const convi_fft_tile *tile, unsigned code);
bool convi_windows_hold_negatives(const convi_fft_tile *tile);
/*
 * Sets `tile->codes` to the largest magnitude code in each window; the rest of each row repeats
 * its first code. Returns the signs of the tile's infinities.
 */
int convi_window_codes(const convi_fft_tile *tile);

/* bands.c */

/*
 * Computes `count` filters from `k` on into `planes`, for any samples. `whole_failed` means that
 * a transform of the whole tile has missed the bounds. Overwrites the tile's spectra.
 */
void convi_fft_by_bands(const convi_fft_tile *tile, ptrdiff_t k, ptrdiff_t count, bool whole_failed,
                        real *planes);

#endif
