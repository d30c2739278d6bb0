#include "strips.h"

#include "files/huge_pages.h"
#include "files/output.h"
#include "files/parallel.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>

/* A strip has about this many samples, or this many times the rows that it shares with the next. */
enum { STRIP_SAMPLES = 4 << 20, STRIP_OVERLAPS = 4 };

/* A strip that is to be compressed is larger, to give many threads a share. */
enum { COMPRESSED_STRIP_SAMPLES = 12 << 20 };

/* Input rows from `top` on, of which come the output rows from `first` up to `end`. */
typedef struct strip {
    int64_t page, top, first, end;
} strip;

typedef struct pipeline {
    const strips *all;
    image *source;
    result *out;
    strip_step *step;
    void *work;
    image whole; /* The output, without samples. */
    FILE *file;
    int64_t samples_start;
    unsigned long checksum; /* The format's, of the rows so far. */
    void *spare_input, *spare_output;
    strip current, next, finished;
    conv_tensor finished_rows; /* They wait in the spare output. Rank 0 before the first. */
    bool is_output_at_fault;
} pipeline;

/* Reading or writing, on a thread of its own where there may be one. */
typedef struct transfer {
    bool (*run)(pipeline *line);
    pipeline *line;
    pthread_t thread;
    bool has_thread, ok;
    char reason[512];
} transfer;

/* The height is congruent to the image's modulo the stride, so the last strip ends with the image.
 */
static bool choose_height(const conv_tensor *view, row_windows windows, const image_format *output,
                          strips *all)
{
    const double samples = output->append_rows ? COMPRESSED_STRIP_SAMPLES : STRIP_SAMPLES;
    const conv_window *w = &windows.window;
    const int64_t height = view->size[AXIS_H];
    const double overlap = (double)(windows.taps - 1) * (double)w->dilation_y + (double)w->pad_top +
                           (double)w->pad_bottom + 2 * (double)w->stride_y;
    const double row_samples = (double)view->size[AXIS_C] * (double)view->size[AXIS_W];
    const double most = fmax(samples / row_samples, STRIP_OVERLAPS * overlap);

    all->height = height;
    all->stride = w->stride_y;
    if (windows.taps == 0 || most >= (double)height)
        return view->size[AXIS_N] > 1; /* Each page is one strip. */
    const double rest = (double)height - overlap;
    all->height = (int64_t)(ceil(rest / ceil(rest / (most - overlap))) + overlap);
    all->height += (height - all->height) % all->stride;
    all->extent = (windows.taps - 1) * w->dilation_y + 1;
    all->pad_top = windows.padding == CONV_PAD_SAME ? all->extent / 2 : w->pad_top;
    return true;
}

/* Alpha between other bands takes two plans, and carry_metadata() may convert an image's samples.
 */
static bool needs_whole_image(const image *header, const image_format *output)
{
    const metadata *meta = &header->meta;

    return meta->inner_alpha || (!(output->types & TYPE_BIT(CONV_F32)) &&
                                 (meta->premultiplied || meta->bands == BANDS_WHITE_IS_ZERO));
}

bool strips_open(const char *path, const read_options *options, row_windows windows,
                 const result *out, strips *all, image *source)
{
    *all = (strips){.path = path,
                    .max_pixels = options->is_limit_given ? options->max_pixels : INT64_MAX};
    if (!out->format->writes_rows || out->settings.stretch || output_is_stream(out->path))
        return true;
    all->reader = rows_open(path, options);
    const image *header = all->reader ? &all->reader->header : NULL;
    if (!header || needs_whole_image(header, out->format) ||
        !choose_height(&header->view, windows, out->format, all)) {
        strips_close(all);
        return true;
    }
    const int64_t *whole = header->view.size;
    const int64_t size[4] = {1, whole[AXIS_C], all->height, whole[AXIS_W]};
    *source = *header;
    source->part_list = NULL;
    if (!image_check_size(whole, all->max_pixels) ||
        !image_allocate(source, header->view.type, size, options->max_pixels))
        return FAIL_IN(path);
    source->maxval = header->maxval;
    /* One page of a batch must get the axes that the batch would. */
    if (whole[AXIS_N] > 1 && source->axes == AXES_ANY)
        source->axes = options->layout == AXES_NHW ? AXES_NHW : AXES_NCHW;
    return true;
}

double strips_count(const strips *all)
{
    const int64_t *size = all->reader->header.view.size;
    return (double)size[AXIS_N] * (double)size[AXIS_H] / (double)all->height;
}

/* The strip that gives the output rows from `first` on, or else the next page's first strip. */
static strip strip_from(const pipeline *line, int64_t page, int64_t first)
{
    const strips *all = line->all;
    const int64_t outputs = line->whole.view.size[AXIS_H];
    const int64_t last_top = all->reader->header.view.size[AXIS_H] - all->height;
    const bool ends_page = first == outputs;
    strip next = {.page = page + ends_page, .first = ends_page ? 0 : first, .end = outputs};

    if (next.first > 0)
        next.top = (next.first * all->stride - all->pad_top) / all->stride * all->stride;
    if (next.top < last_top)
        next.end = (next.top + all->height + all->pad_top - all->extent) / all->stride + 1;
    else
        next.top = last_top;
    return next;
}

/* The rows that two strips share are copied, and not read again. */
static bool read_next(pipeline *line)
{
    const strip now = line->current, next = line->next;
    const int64_t height = line->all->height;
    const int64_t shared = next.page == now.page ? now.top + height - next.top : 0;
    const int64_t kept = shared > 0 ? shared : 0;
    conv_tensor to = line->source->view;

    if (next.page == line->whole.view.size[AXIS_N])
        return true;
    to.data = line->spare_input;
    if (kept > 0) {
        const conv_tensor from = conv_tensor_slice(line->source->view, AXIS_H, height - kept, kept);
        const conv_tensor start = conv_tensor_slice(to, AXIS_H, 0, kept);
        rows_copy(&from, &start);
    }
    if (kept == height)
        return true;
    to = conv_tensor_slice(to, AXIS_H, kept, height - kept);
    return rows_read(line->all->reader, next.page, next.top + kept, &to);
}

static bool write_finished(pipeline *line)
{
    const image_format *format = line->out->format;

    if (line->finished_rows.rank == 0)
        return true;
    if (format->append_rows)
        return format->append_rows(line->file, &line->finished_rows, line->finished.first,
                                   line->whole.view.size[AXIS_H], &line->checksum);
    return rows_write(line->file, line->samples_start, &line->whole.view, line->finished.page,
                      line->finished.first, &line->finished_rows);
}

static void *run_transfer(void *argument)
{
    transfer *task = argument;

    task->ok = task->run(task->line);
    if (!task->ok)
        snprintf(task->reason, sizeof task->reason, "%s", failure_reason());
    return NULL;
}

static void start_transfer(transfer *task)
{
    task->has_thread =
        parallel_threads() > 1 && pthread_create(&task->thread, NULL, run_transfer, task) == 0;
    if (!task->has_thread)
        run_transfer(task);
}

static void finish_transfer(const transfer *task)
{
    if (task->has_thread)
        pthread_join(task->thread, NULL);
}

static void swap_storage(image *strip_image, void **spare)
{
    void *used = strip_image->storage;

    strip_image->storage = strip_image->view.data = *spare;
    *spare = used;
}

/* Processes the next strip, while the one after it is read and the one before it is written. */
static bool advance(pipeline *line)
{
    transfer reading = {.run = read_next, .line = line};
    transfer writing = {.run = write_finished, .line = line};
    const strip now = line->next;
    const int64_t skipped = now.first - now.top / line->all->stride, count = now.end - now.first;
    result *out = line->out;

    swap_storage(line->source, &line->spare_input);
    line->current = now;
    line->next = strip_from(line, now.page, now.end);
    start_transfer(&reading);
    start_transfer(&writing);
    const bool processed = line->step(line->work);
    if (processed)
        result_convert_rows(out, skipped, count);
    finish_transfer(&reading);
    finish_transfer(&writing);

    line->finished = now;
    line->finished_rows = conv_tensor_slice(out->stored.view, AXIS_H, skipped, count);
    swap_storage(&out->stored, &line->spare_output);
    if (!out->exact.storage)
        out->target.data = out->stored.view.data;
    line->is_output_at_fault = processed && reading.ok;
    return processed && (reading.ok || FAIL("%s: %s", line->all->path, reading.reason)) &&
           (writing.ok || FAIL("%s", writing.reason));
}

static bool fill_file(FILE *file, const void *content)
{
    pipeline *line = *(pipeline *const *)content;
    const int64_t *size = line->whole.view.size;

    if (!(line->out->format->append_rows ||
          output_check_room(file, view_bytes(&line->whole.view))) ||
        !line->out->format->encode(&line->whole, file))
        return false;
    line->file = file;
    line->checksum = 1;
    line->samples_start = ftello(file);
    line->current.page = -1;
    line->next = strip_from(line, 0, 0);
    if (!read_next(line)) {
        line->is_output_at_fault = false;
        return FAIL_IN(line->all->path);
    }
    while (line->next.page < size[AXIS_N]) {
        if (!advance(line))
            return false;
        const double pages =
            (double)line->next.page + (double)line->next.first / (double)size[AXIS_H];
        progress_set_fraction(pages / (double)size[AXIS_N]);
    }
    return write_finished(line);
}

/* The metadata follows the sizes of the whole input and the whole output. */
static bool describe_output(pipeline *line)
{
    const strips *all = line->all;
    result *out = line->out;
    const conv_tensor *part = &out->stored.view;
    image source = *line->source;

    source.view = all->reader->header.view;
    const int64_t more_rows = (source.view.size[AXIS_H] - all->height) / all->stride;
    const int64_t size[4] = {source.view.size[AXIS_N], part->size[AXIS_C],
                             part->size[AXIS_H] + more_rows, part->size[AXIS_W]};
    line->whole = out->stored;
    line->whole.storage = NULL;
    if (!format_check_size(out->format, size) ||
        !image_describe(&line->whole, part->type, size, all->max_pixels))
        return false;
    image_change change = out->change;
    change.source = &source;
    carry_metadata(&change, out->format, out->settings.strip, &line->whole);
    return true;
}

bool strips_run(const strips *all, image *source, result *out, strip_step *step, void *work)
{
    pipeline line = {.all = all, .source = source, .out = out, .step = step, .work = work};
    pipeline *const content = &line;

    line.is_output_at_fault = true;
    line.spare_input = malloc_in_huge_pages(view_bytes(&source->view));
    line.spare_output = malloc_in_huge_pages(view_bytes(&out->stored.view));
    const bool ok = ((line.spare_input && line.spare_output) || FAIL("no memory for a strip")) &&
                    describe_output(&line) &&
                    output_write(out->path, fill_file, (const void *)&content);
    if (ok) {
        notify_of_warning(all->path, &all->reader->chunk);
        result_report(out, &line.whole);
    }
    free(line.spare_input);
    free(line.spare_output);
    image_free(&line.whole);
    return ok || (line.is_output_at_fault && FAIL_IN(out->path));
}

void strips_close(strips *all)
{
    rows_close(all->reader);
    all->reader = NULL;
}
