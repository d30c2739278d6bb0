/**
 * Template matching: prepare the templates once, then search frame after frame.
 *
 * A matcher serves one call at a time, and allocates only when a frame's layout changes or it
 * finds more than it has before. Frames have the templates' channel count, and any type, strides
 * and memory. Types are not rescaled: 200 is the same sample in u8, u16, i16 and f32.
 */
#ifndef CONV_MATCH_H
#define CONV_MATCH_H

#include <conv/backend.h>
#include <conv/plan.h>

#include <math.h>

typedef struct conv_matcher conv_matcher;

/**
 * Sums run over the channels and the mask's pixels. Normalised scores lie within [-1, 1], and are
 * 0 for a window that is flat or holds a value that is not finite.
 */
typedef enum conv_method {
    CONV_ZNCC = 0,  /**< Normalised correlation, after subtracting each channel's mean. */
    CONV_NCC = 1,   /**< Normalised correlation. */
    CONV_CCORR = 2, /**< Plain correlation. */
    CONV_SSD = 3    /**< The sum of squared differences; lower is better. */
} conv_method;

typedef struct conv_template {
    size_t struct_size;
    conv_tensor image; /**< One image of 1 to 4 channels, in host memory. */
    conv_tensor mask;  /**< Optional: one channel of that size, nonzero where pixels count. */
    double threshold;  /**< NAN takes the matcher's. */
} conv_template;

typedef struct conv_matcher_options {
    size_t struct_size;
    conv_method method;
    /** Refine positions between whole pixels. With an angle range they always are. */
    int subpixel;
    /**
     * The worst score that is a hit. NAN means 0.8 for a normalised method, and only each
     * template's best hit for the others.
     */
    double threshold;
    /**
     * A hit is dropped if its intersection over union with a better one exceeds this. That is of
     * their masks, or of the box of a template that has none.
     */
    double max_overlap;
    int64_t max_hits; /**< 0 for all. */
    /** Apply `max_overlap` and `max_hits` to each template on its own. */
    int per_template;
    /** Try every angle at full resolution instead of searching a pyramid: far slower. */
    int exhaustive;
    /**
     * Degrees, counter-clockwise as seen, rising, within -360 to 360. 0 and 0 search upright; -180
     * and 180, every angle. A part beyond the range is no hit, unless the upright search finds it
     * too; it is then reported at its true angle.
     */
    double angle_from, angle_to;
    /** How many positions may pass the threshold in one frame, if all hits are wanted. */
    int64_t max_candidates;
    /** "direct" or "fft" to force how frames are scored; NULL or "auto" takes the fastest. */
    const char *algorithm;
} conv_matcher_options;

typedef struct conv_find_options {
    size_t struct_size;
    conv_stream *stream; /**< A frame on the device is read after the work that is on it. */
    /** Only windows within this region are scored, unless all four are 0. */
    int64_t top, left, height, width;
    /**
     * For conv_matcher_read(): also list the ink in a line that is no known symbol, as hits whose
     * `index` is CONV_UNREAD. Set it wherever a missing symbol must not pass unnoticed.
     */
    int64_t mark_unread;
} conv_find_options;

typedef struct conv_map_options {
    size_t struct_size;
    conv_stream *stream;
    /** Pad the frame with zeros as CONV_PAD_SAME does, so that maps have the frame's size. */
    int same_size;
    /** Scale each map's lowest and highest score to 0 and 1. */
    int stretch;
} conv_map_options;

/** The `index` of ink that was not read. Its hit has the ink's box, and a score of 0. */
#define CONV_UNREAD (-1)

/** Coordinates are the frame's, with the centre of its first pixel at (0, 0). */
typedef struct conv_hit {
    int64_t index; /**< Of the template; or CONV_UNREAD, only with `mark_unread`. */
    double y, x;   /**< The top-left pixel of the upright template, centred at cy, cx. */
    double cy, cx; /**< Where the template's centre, ((h - 1) / 2, (w - 1) / 2), lands. */
    double angle;
    double score;
    int64_t height, width; /**< Of the template. */
    int64_t line;          /**< From conv_matcher_read(): the line of text, from 0. Otherwise 0. */
} conv_hit;

/* clang-format off */
#define CONV_TEMPLATE_INIT {sizeof(conv_template), CONV_TENSOR_INIT, CONV_TENSOR_INIT, NAN}
#define CONV_MATCHER_OPTIONS_INIT \
    {sizeof(conv_matcher_options), CONV_ZNCC, 0, NAN, 0.3, 0, 0, 0, 0, 0, 262144, NULL}
#define CONV_FIND_OPTIONS_INIT {sizeof(conv_find_options), NULL, 0, 0, 0, 0, 0}
#define CONV_MAP_OPTIONS_INIT {sizeof(conv_map_options), NULL, 0, 0}
/* clang-format on */

/**
 * Prepares templates of any sizes, which lie `struct_size` apart. The matcher keeps its own copies.
 *
 * @param ctx      Must outlive the matcher.
 * @param matcher  Receives the matcher, or NULL on failure. Free it with conv_matcher_destroy().
 *
 * @retval CONV_OK
 * @retval CONV_ERR_ARGUMENT  A template is flat (ZNCC), all zero (NCC) or not finite; a mask is
 *                            empty or of another size; the channel counts differ; or the templates
 *                            are too many or too large. The message begins "template N", where one
 *                            is at fault.
 * @retval CONV_ERR_UNSUPPORTED  The forced algorithm is not on this device.
 * @retval CONV_ERR_MEMORY
 * @retval CONV_ERR_DEVICE
 */
CONV_API conv_status conv_matcher_create(conv_context *ctx, const conv_template *templates,
                                         size_t count, const conv_matcher_options *options,
                                         conv_matcher **matcher);

CONV_API void conv_matcher_destroy(conv_matcher *matcher);

/**
 * Finds the 3x3 local best scores that pass the threshold, and drops those that overlap a better
 * one. No score map is made. The call returns complete; conv_matcher_hits() gives the hits, best
 * first, and among equals by template, y and x. @p count, unless NULL, receives their number.
 *
 * @retval CONV_OK
 * @retval CONV_ERR_ARGUMENT  A template is larger than the frame or the region, the region leaves
 *                            the frame, or the channel counts differ.
 * @retval CONV_ERR_LIMIT     More positions pass the threshold than `max_candidates`, and the best
 * of them do not fill a list of `max_hits`.
 * @retval CONV_ERR_MEMORY
 * @retval CONV_ERR_DEVICE
 */
CONV_API conv_status conv_matcher_find(conv_matcher *matcher, const conv_tensor *frame,
                                       const conv_find_options *options, size_t *count);

/**
 * As conv_matcher_find(), for templates that are the symbols of a script: each position keeps its
 * best symbol, and the hits come in reading order, line by line and left to right. `max_overlap`
 * limits the share of the smaller symbol's ink box that another covers. Symbols are upright.
 */
CONV_API conv_status conv_matcher_read(conv_matcher *matcher, const conv_tensor *frame,
                                       const conv_find_options *options, size_t *count);

/**
 * Copies up to @p capacity hits of the last search, and returns how many.
 *
 * @param hit_size  sizeof(conv_hit), which may grow.
 */
CONV_API size_t conv_matcher_hits(const conv_matcher *matcher, conv_hit *hits, size_t hit_size,
                                  size_t capacity);

/**
 * Scores each upright template at every position. With the frame and the maps in device memory,
 * the work is only queued on the stream. Fails as conv_matcher_find() does.
 *
 * @param maps  One f32 view for each template, of H - h + 1 rows and W - w + 1 columns, or of the
 *              frame's size with `same_size`. The samples of a row are adjacent.
 */
CONV_API conv_status conv_matcher_maps(conv_matcher *matcher, const conv_tensor *frame,
                                       const conv_tensor *maps, const conv_map_options *options);

/**
 * The name of the algorithm that scored the last frame, and the scratch memory that it took. The
 * name is "direct", "fft" or, for CONV_CCORR, "convolution".
 */
CONV_API const char *conv_matcher_algorithm(const conv_matcher *matcher);
CONV_API size_t conv_matcher_workspace_size(const conv_matcher *matcher);

/** Adds one frame to @p job, for conv_backend_choose(). Fails only with CONV_ERR_ARGUMENT. */
CONV_API conv_status conv_match_job(const conv_template *templates, size_t count,
                                    const conv_tensor *frame, conv_job *job);

#endif
