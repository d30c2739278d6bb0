/*
 * The streaming pipeline: double-buffered strips, which are read, filtered and written
 * concurrently.
 */
#include "strips.h"

#include "files/huge_pages.h"
#include "files/output.h"
#include "files/parallel.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>

/*
 * A strip has about STRIP_SAMPLES. One that will be compressed is larger, so that many threads can
 * work on it. A tall kernel makes a strip up to MAX_HALOS times its halo, to waste less work, but
 * only MIN_HALOS times if that is past MAX_STRIP_SAMPLES (four buffers of u16 then take 128 MiB).
 * Strips that are larger still get two buffers, because their filter takes most of the time anyway.
 */
enum { STRIP_SAMPLES = 4 << 20, COMPRESSED_STRIP_SAMPLES = 12 << 20, MAX_STRIP_SAMPLES = 16 << 20 };
enum { MIN_HALOS = 2, MAX_HALOS = 8 };

/* A smaller strip is read and written in less time than it takes to start a thread for that. */
enum { MIN_OVERLAPPED_BYTES = 256 << 10 };

typedef enum pass_kind {
    PASS_SCAN,    /* Only the step sees the output. */
    PASS_MEASURE, /* Finds the ranges for --stretch. */
    PASS_WRITE
} pass_kind;

/* The input rows from `top` on, which give the output rows from `first` up to `end`. */
typedef struct strip {
    int64_t page, top, first, end;
} strip;

typedef struct pipeline {
    const strips *stream;
    image *source;
    result *out;
    strip_step *step;
    void *work;
    pass_kind pass;
    int64_t output_height;
    image whole; /* The output. It has samples only if they cannot be written strip by strip. */
    FILE *file;
    int64_t samples_start;
    unsigned long checksum;             /* The format's running checksum. */
    void *next_input, *previous_output; /* NULL without double buffering. */
    strip current, next, finished;
    conv_tensor finished_rows; /* Output rows that are yet to be written; or rank 0. */
    bool is_output_at_fault;
} pipeline;

/* The reading or writing of one strip, possibly on its own thread. */
typedef struct transfer {
    bool (*run)(pipeline *job);
    pipeline *job;
    pthread_t thread;
    bool has_thread, ok;
    char reason[512];
} transfer;

static int64_t round_up(int64_t value, int64_t multiple)
{
    return (value + multiple - 1) / multiple * multiple;
}

/* Returns false if strips would save no memory. */
static bool choose_height(const conv_tensor *view, row_windows windows, const result *out,
                          strips *stream)
{
    const conv_window *w = &windows.window;
    const int64_t height = view->size[AXIS_H];
    const double extent = (double)(windows.taps - 1) * (double)w->dilation_y + 1;
    const double stride = (double)w->stride_y;
    const bool is_same = windows.padding == CONV_PAD_SAME;
    const double pad_top = is_same ? floor(extent / 2) : (double)w->pad_top;
    /* A strip starts at a multiple of the stride, which is up to `lead` rows before it needs to. */
    const double lead = ceil(pad_top / stride) * stride - pad_top;
    const double halo = fmax(lead + extent - stride, 0);
    const double row_samples = (double)view->size[AXIS_C] * (double)view->size[AXIS_W];
    const double usual = out->format->append_rows ? COMPRESSED_STRIP_SAMPLES : STRIP_SAMPLES;
    /* With a target of f32, the buffers for u16 take 12 bytes a sample instead of 8. */
    const double max_samples =
        MAX_STRIP_SAMPLES * (view->type == CONV_F64                     ? 0.5
                             : result_widens_to_floats(out, view->type) ? 8.0 / 12
                                                                        : 1);
    /* A strip holds a window, and all the rows that a reflected border repeats. */
    const double min_rows = fmax(fmax(lead + extent, MIN_HALOS * halo),
                                 fmax((double)w->pad_top, (double)w->pad_bottom) + 1);
    const double rows = fmax(fmax(usual / row_samples, min_rows),
                             fmin(MAX_HALOS * halo, max_samples / row_samples));

    stream->height = height;
    stream->stride = w->stride_y;
    stream->is_double_buffered = min_rows * row_samples <= max_samples;
    if (windows.taps == 0 || rows + stride >= (double)height)
        return view->size[AXIS_N] > 1; /* Each page is one strip. */
    /* The strips are evened out, since the last overlaps the one before by whatever is left. */
    const double rest = (double)height - halo;
    stream->height = (int64_t)fmax(ceil(rest / ceil(rest / (rows - halo))) + halo, min_rows);
    /* The last strip must both start at a multiple of the stride and end with the page. */
    stream->height += (height - stream->height) % stream->stride;
    stream->extent = (int64_t)extent;
    stream->pad_top = (int64_t)pad_top;
    stream->wraps = windows.wraps;
    stream->last_top = height - stream->height;
    if (stream->wraps)
        stream->last_top += round_up(is_same ? stream->extent / 2 : w->pad_bottom, stream->stride);
    return true;
}

row_windows slab_windows(int64_t taps, conv_depth_window window, conv_padding padding, bool wraps)
{
    return (row_windows){taps,
                         {.stride_y = window.stride ? window.stride : 1,
                          .dilation_y = window.dilation ? window.dilation : 1,
                          .pad_top = window.pad_front,
                          .pad_bottom = window.pad_back},
                         padding,
                         wraps};
}

/* Finds the pages and rows that are cut, and returns false if strips do not suit them. */
static bool choose_strips(const image *header, row_windows windows, const result *out,
                          strips *stream)
{
    conv_tensor view = header->view;
    stack_axes axes;

    if (out->settings.volume) {
        if (!stack_find_axes(header, &axes))
            return false; /* The whole file is then read, and refused. */
        view = conv_tensor_planar(NULL, view.type, axes.outer, axes.inner * view.size[AXIS_C],
                                  axes.depth, view.size[AXIS_H] * view.size[AXIS_W]);
        stream->slice_pages = axes.inner;
    }
    stream->pages = view.size[AXIS_N];
    stream->page_rows = view.size[AXIS_H];
    return choose_height(&view, windows, out, stream);
}

/* The N, C, H, W of so many pages and rows, where a strip has the sizes of `part`. */
static void sizes_of(const strips *stream, const conv_tensor *part, int64_t pages, int64_t rows,
                     int64_t size[4])
{
    size[AXIS_N] = stream->slice_pages ? pages * rows * stream->slice_pages : pages;
    size[AXIS_C] = part->size[AXIS_C];
    size[AXIS_H] = stream->slice_pages ? part->size[AXIS_H] : rows;
    size[AXIS_W] = part->size[AXIS_W];
}

/* Takes over the reader, which may be NULL, and closes it if strips do not suit. */
static bool adopt_reader(row_reader *reader, row_windows windows, const result *out, strips *stream)
{
    stream->reader = reader;
    if (reader && !choose_strips(&reader->header, windows, out, stream))
        strips_close(stream);
    return stream->reader != NULL;
}

static bool allocate_strip(const read_options *options, const strips *stream, image *source)
{
    const image *header = &stream->reader->header;
    const int64_t *whole = header->view.size;
    int64_t size[4];
    sizes_of(stream, &header->view, 1, stream->height, size);
    *source = *header;
    source->part_list = NULL;
    if (!image_check_size(whole, stream->max_pixels) ||
        !image_allocate(source, header->view.type, size, options->max_pixels))
        return FAIL_IN(stream->path);
    source->maxval = header->maxval;
    /* One page of a batch must get the axes that the batch would. */
    if (whole[AXIS_N] > 1 && source->axes == AXES_ANY)
        source->axes = options->layout == AXES_NHW ? AXES_NHW : AXES_NCHW;
    return true;
}

bool strips_open(const char *path, const read_options *options, row_windows windows,
                 const result *out, strips *stream, image *source)
{
    *stream = (strips){.path = path,
                       .max_pixels = options->is_limit_given ? options->max_pixels : INT64_MAX,
                       .max_pixels_in_memory = options->max_pixels};
    return !adopt_reader(rows_open(path, options), windows, out, stream) ||
           allocate_strip(options, stream, source);
}

bool strips_cut(const read_options *options, row_windows windows, const result *out, strips *stream,
                image *source)
{
    const int64_t *size = source->view.size;
    const int64_t page_samples = size[AXIS_C] * size[AXIS_H] * size[AXIS_W];

    if (size[AXIS_N] * page_samples < 2 * (int64_t)STRIP_SAMPLES ||
        page_samples < ROWS_MIN_BYTES / ROWS_MIN_PAGE_FRACTION ||
        !adopt_reader(rows_open_image(source), windows, out, stream))
        return true;
    stream->loaded = *source;
    return allocate_strip(options, stream, source);
}

double strips_count(const strips *stream)
{
    return (double)stream->pages * (double)stream->page_rows / (double)stream->height;
}

/* The strip that gives the output rows from `first` on, or else the next page's first strip. */
static strip strip_from(const pipeline *job, int64_t page, int64_t first)
{
    const strips *stream = job->stream;
    const int64_t outputs = job->output_height;
    const bool ends_page = first == outputs;
    strip next = {.page = page + ends_page, .first = ends_page ? 0 : first, .end = outputs};

    if (next.first > 0 || stream->wraps)
        next.top = next.first * stream->stride - round_up(stream->pad_top, stream->stride);
    if (next.top < stream->last_top)
        next.end =
            (next.top + stream->height + stream->pad_top - stream->extent) / stream->stride + 1;
    else
        next.top = stream->last_top;
    return next;
}

static int64_t page_count(const pipeline *job)
{
    return job->stream->pages;
}

/* Where the first of some rows lies in a file whose pages, or volumes, have `height` rows. */
typedef struct file_position {
    int64_t page, top;
} file_position;

static file_position position_of(const strips *stream, int64_t height, int64_t page, int64_t row)
{
    return stream->slice_pages ? (file_position){(page * height + row) * stream->slice_pages, 0}
                               : (file_position){page, row};
}

static conv_tensor page_of(const conv_tensor *view, int64_t page)
{
    return conv_tensor_slice(*view, AXIS_N, page, 1);
}

/* Rows above and below the page are taken from its other end. */
static bool read_wrapped(const pipeline *job, int64_t page, int64_t top, const conv_tensor *to)
{
    const int64_t height = job->stream->page_rows, total = result_count_rows(job->out, to);

    for (int64_t done = 0, count; done < total; done += count) {
        const int64_t row = ((top + done) % height + height) % height;
        const file_position at = position_of(job->stream, height, page, row);
        count = height - row < total - done ? height - row : total - done;
        const conv_tensor rows = result_rows_of(job->out, *to, done, count);
        for (int64_t i = 0; i < rows.size[AXIS_N]; i++) {
            const conv_tensor one = page_of(&rows, i);
            if (!rows_read(job->stream->reader, at.page + i, at.top, &one))
                return false;
        }
    }
    return true;
}

/* The rows that two strips share are copied, and not read again. */
static bool read_next(pipeline *job)
{
    const strip now = job->current, next = job->next;
    const int64_t height = job->stream->height;
    const int64_t shared = next.page == now.page ? now.top + height - next.top : 0;
    const int64_t kept = shared > 0 ? shared : 0;
    conv_tensor to = job->source->view;

    if (next.page == page_count(job))
        return true;
    if (job->next_input)
        to.data = job->next_input;
    if (kept > 0) {
        const conv_tensor from = result_rows_of(job->out, job->source->view, height - kept, kept);
        const conv_tensor start = result_rows_of(job->out, to, 0, kept);
        rows_copy(&from, &start);
    }
    if (kept == height)
        return true;
    to = result_rows_of(job->out, to, kept, height - kept);
    return read_wrapped(job, next.page, next.top + kept, &to);
}

static bool write_rows(pipeline *job, file_position at, const conv_tensor *rows)
{
    const image_format *format = job->out->format;

    if (job->whole.storage) {
        const conv_tensor to = conv_tensor_slice(page_of(&job->whole.view, at.page), AXIS_H, at.top,
                                                 rows->size[AXIS_H]);
        rows_copy(rows, &to);
        return true;
    }
    if (format->append_rows)
        return format->append_rows(job->file, rows, at.top, job->whole.view.size[AXIS_H],
                                   &job->checksum);
    return rows_write(job->file, job->samples_start, &job->whole.view, at.page, at.top, rows);
}

static bool write_finished(pipeline *job)
{
    const conv_tensor *rows = &job->finished_rows;
    file_position at =
        position_of(job->stream, job->output_height, job->finished.page, job->finished.first);
    bool ok = true;

    for (int64_t i = 0; ok && rows->rank > 0 && i < rows->size[AXIS_N]; i++, at.page++) {
        const conv_tensor one = page_of(rows, i);
        ok = write_rows(job, at, &one);
    }
    return ok;
}

static void *run_transfer(void *argument)
{
    transfer *task = argument;

    task->ok = task->run(task->job);
    if (!task->ok)
        snprintf(task->reason, sizeof task->reason, "%s", failure_reason());
    return NULL;
}

static void start_transfer(transfer *task, bool wants_thread)
{
    task->has_thread = wants_thread && pthread_create(&task->thread, NULL, run_transfer, task) == 0;
}

static void run_here_unless_started(transfer *task)
{
    if (!task->has_thread)
        run_transfer(task);
}

static void join_transfer(const transfer *task)
{
    if (task->has_thread)
        pthread_join(task->thread, NULL);
}

static void swap_storage(image *strip_image, void **spare)
{
    void *used = strip_image->storage;

    if (!*spare)
        return;
    strip_image->storage = strip_image->view.data = *spare;
    *spare = used;
}

/* Hands the strip's output to the writer, and points the result at the other buffer. */
static void swap_outputs(pipeline *job, strip_rows rows)
{
    result *out = job->out;

    if (job->pass != PASS_WRITE)
        return;
    job->finished = job->current;
    job->finished_rows = result_rows_of(out, out->stored.view, rows.first, rows.count);
    swap_storage(&out->stored, &job->previous_output);
    if (!out->floats.storage)
        out->target.data = out->stored.view.data;
}

static bool process(pipeline *job, strip_rows rows)
{
    if (!job->step(job->work, rows))
        return false;
    if (job->pass == PASS_MEASURE)
        result_measure_rows(job->out, rows.first, rows.count);
    if (job->pass == PASS_WRITE)
        result_convert_rows(job->out, rows.first, rows.count);
    return true;
}

/*
 * Processes the next strip, while the one after it is read and the one before it is written. A
 * codec that is parallel itself runs afterwards instead, or it would find the thread pool taken.
 * Without double buffering, the strip is processed first, and then written while the next is read.
 */
static bool advance(pipeline *job)
{
    transfer reading = {.run = read_next, .job = job};
    transfer writing = {.run = write_finished, .job = job};
    const strip now = job->next;
    const strip_rows rows = {now.page, now.first - now.top / job->stream->stride,
                             now.end - now.first};
    const bool is_double_buffered = job->stream->is_double_buffered;
    const bool overlaps =
        parallel_threads() > 1 && view_bytes(&job->source->view) >= MIN_OVERLAPPED_BYTES;

    swap_storage(job->source, &job->next_input);
    job->current = now;
    job->next = strip_from(job, now.page, now.end);
    if (!is_double_buffered) {
        job->is_output_at_fault = false;
        if (!process(job, rows))
            return false;
        swap_outputs(job, rows);
    }
    start_transfer(&reading, overlaps && !job->stream->reader->is_parallel);
    start_transfer(&writing, overlaps && job->pass == PASS_WRITE && !job->out->format->append_rows);
    const bool processed = !is_double_buffered || process(job, rows);
    run_here_unless_started(&reading);
    run_here_unless_started(&writing);
    join_transfer(&reading);
    join_transfer(&writing);

    job->finished_rows.rank = 0;
    if (is_double_buffered)
        swap_outputs(job, rows);
    job->is_output_at_fault = processed && reading.ok;
    return processed && (reading.ok || FAIL("%s: %s", job->stream->path, reading.reason)) &&
           (writing.ok || FAIL("%s", writing.reason));
}

static bool run_pass(pipeline *job, pass_kind pass)
{
    const double passes = job->out->settings.stretch ? 2 : 1;
    const double passes_done = pass == PASS_WRITE ? passes - 1 : 0;

    job->pass = pass;
    job->current.page = -1;
    job->next = strip_from(job, 0, 0);
    if (!read_next(job)) {
        job->is_output_at_fault = false;
        return FAIL_IN(job->stream->path);
    }
    while (job->next.page < page_count(job)) {
        if (!advance(job))
            return false;
        const double pages =
            (double)job->next.page + (double)job->next.first / (double)job->output_height;
        progress_set_fraction((passes_done + pages / (double)page_count(job)) / passes);
    }
    return write_finished(job);
}

static bool run_passes(pipeline *job)
{
    return (!job->out->settings.stretch || run_pass(job, PASS_MEASURE)) &&
           run_pass(job, PASS_WRITE);
}

static bool fill_file(FILE *file, const void *content)
{
    pipeline *job = *(pipeline *const *)content;
    const image_format *format = job->out->format;

    if (job->whole.storage)
        return run_passes(job) && format->encode(&job->whole, file);
    if (!(format->append_rows || output_check_space(file, view_bytes(&job->whole.view))) ||
        !format->encode(&job->whole, file))
        return false;
    job->file = file;
    job->checksum = 1;
    job->samples_start = ftello(file);
    return run_passes(job);
}

/* Describes the whole output, and updates its metadata from the size of the whole input. */
static bool describe_output(pipeline *job)
{
    const strips *stream = job->stream;
    result *out = job->out;
    const conv_tensor *part = &out->stored.view;
    image source = *job->source;

    source.view = stream->reader->header.view;
    int64_t size[4];
    sizes_of(stream, part, stream->pages, job->output_height, size);
    job->whole = out->stored;
    job->whole.storage = NULL;
    if (!format_check_size(out->format, size) ||
        !(out->format->writes_rows && !output_is_stream(out->path)
              ? image_describe(&job->whole, part->type, size, stream->max_pixels)
              : image_allocate(&job->whole, part->type, size, stream->max_pixels_in_memory)))
        return false;
    job->whole.maxval = out->stored.maxval;
    job->whole.quality = (int)out->settings.quality;
    image_change change = out->change;
    change.source = &source;
    change.pages_per_depth = stream->pages * stream->slice_pages;
    carry_metadata(&change, out->format, out->settings.strip, &job->whole);
    return true;
}

static pipeline make_pipeline(const strips *stream, image *source, result *out, strip_step *step,
                              void *work)
{
    const int64_t more_rows = (stream->page_rows - stream->height) / stream->stride;

    return (pipeline){.stream = stream,
                      .source = source,
                      .out = out,
                      .step = step,
                      .work = work,
                      .output_height = result_count_rows(out, &out->target) + more_rows};
}

static bool allocate_spare(const strips *stream, const image *strip_image, void **spare)
{
    if (!stream->is_double_buffered)
        return true;
    *spare = malloc_in_huge_pages(view_bytes(&strip_image->view));
    return *spare || FAIL("no memory for a strip");
}

bool strips_scan(const strips *stream, image *source, result *out, strip_step *step, void *work)
{
    pipeline job = make_pipeline(stream, source, out, step, work);
    const bool ok = allocate_spare(stream, source, &job.next_input) && run_pass(&job, PASS_SCAN);

    if (ok)
        notify_of_warning(stream->path, &stream->reader->chunk);
    free(job.next_input);
    return ok;
}

bool strips_run(const strips *stream, image *source, result *out, strip_step *step, void *work)
{
    pipeline job = make_pipeline(stream, source, out, step, work);
    pipeline *const content = &job;

    job.is_output_at_fault = true;
    const bool ok = allocate_spare(stream, source, &job.next_input) &&
                    allocate_spare(stream, &out->stored, &job.previous_output) &&
                    describe_output(&job) &&
                    output_write(out->path, fill_file, (const void *)&content);
    if (ok) {
        notify_of_warning(stream->path, &stream->reader->chunk);
        result_report(out, &job.whole);
    }
    free(job.next_input);
    free(job.previous_output);
    image_free(&job.whole);
    return ok || (job.is_output_at_fault && FAIL_IN(out->path));
}

void strips_close(strips *stream)
{
    rows_close(stream->reader);
    stream->reader = NULL;
    image_free(&stream->loaded);
}
