// OpenCV. It filters one input with one kernel, so a bank is a sum of such calls.
#include <conv/conv.h>

extern "C" {
#include "bench/src/driver.h"
}

#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <cstdio>
#include <vector>

namespace
{

enum call { FILTER_2D, MATCH_TEMPLATE, SEP_FILTER_2D, GAUSSIAN_BLUR, BOX_FILTER, DILATE };

// Most of these calls use one thread, and a sum over channels goes through memory. Strips of
// rows cure both.
const struct method {
    const char *name;
    call function;
    bool in_strips;
} methods[] = {
    {"filter2D", FILTER_2D, false},
    {"filter2D in strips", FILTER_2D, true},
    {"matchTemplate", MATCH_TEMPLATE, false},
    {"matchTemplate in strips", MATCH_TEMPLATE, true},
    {"sepFilter2D", SEP_FILTER_2D, false},
    {"sepFilter2D in strips", SEP_FILTER_2D, true},
    {"GaussianBlur", GAUSSIAN_BLUR, false},
    {"boxFilter", BOX_FILTER, false},
    {"boxFilter in strips", BOX_FILTER, true},
    {"dilate", DILATE, false},
    {"dilate in strips", DILATE, true},
};

// From this many taps filter2D goes by FFT, but only on whole images; on parts it takes minutes.
constexpr int64_t fft_taps = 130;

// Indexed by conv_border and conv_type.
const int borders[] = {cv::BORDER_CONSTANT, cv::BORDER_REPLICATE, cv::BORDER_REFLECT,
                       cv::BORDER_REFLECT_101, cv::BORDER_WRAP};
const int depths[] = {CV_32F, CV_8U, CV_16U};

// Kept from run to run, so that no allocation of ours is timed.
struct scratch {
    std::vector<cv::Mat> padded;
    cv::Mat term;
};

std::vector<scratch> *&scratch_of(trial *a)
{
    return *static_cast<std::vector<scratch> **>(a->state);
}

int64_t terms(const workload *w)
{
    return is_pooling(w) ? 1 : w->c / w->groups;
}

bool fits_matrices(const workload *w)
{
    const bool is_bank = w->op->kind == OP_FILTER_BANK;
    return (is_convolution(w) || is_pooling(w)) && w->stride == 1 && w->dilation == 1 &&
           w->out_h <= w->h && w->out_w <= w->w && (terms(w) == 1 || w->type == CONV_F32) &&
           !(is_bank && w->interleaved && w->c * w->k > 1);
}

bool applies(const workload *w, int threads, int candidate)
{
    const method &m = methods[candidate];
    const bool strips_help = threads > 1 || (m.function == FILTER_2D && terms(w) > 1);
    if (w->op->kind == OP_ZNCC)
        return m.function == MATCH_TEMPLATE && w->type == CONV_F32 && w->c == 1 &&
               (!m.in_strips || strips_help);
    if (!fits_matrices(w) || (m.in_strips && !strips_help))
        return false;

    const bool is_gaussian = w->op->kind == OP_GAUSSIAN;
    const bool whole = !m.in_strips && keeps_size(w);
    switch (m.function) {
    case FILTER_2D:
        return !is_gaussian && w->op->kind != OP_MAX_POOL && (whole || w->kh * w->kw < fft_taps);
    case MATCH_TEMPLATE:
        return w->op->kind == OP_FILTER_BANK && w->type == CONV_F32 && w->kh * w->kw >= 64;
    case SEP_FILTER_2D:
        return is_gaussian;
    case GAUSSIAN_BLUR:
        return is_gaussian && whole && w->kh * w->kw % 2 == 1;
    case BOX_FILTER:
        return w->op->kind == OP_AVERAGE_POOL;
    case DILATE:
        return w->op->kind == OP_MAX_POOL;
    }
    return false;
}

// One plane, or all the channels of an interleaved image.
cv::Mat matrix(const workload *w, const conv_tensor &t, int64_t image, int64_t plane)
{
    const int type = CV_MAKETYPE(depths[t.type], w->interleaved ? int(t.size[1]) : 1);
    return cv::Mat(int(t.size[2]), int(t.size[3]), type, tensor_plane(&t, image, plane));
}

// The output of `source` under one kernel, for as many rows as `result` has, from row `top`.
void filter(const trial *a, const cv::Mat &source, int top, float *taps, cv::Mat &result)
{
    const workload *w = a->problem->work;
    const int kh = int(w->kh), kw = int(w->kw), border = borders[a->border];
    const cv::Point anchor(int(w->window.pad_left), int(w->window.pad_top));
    const cv::Rect part(0, top, result.cols, result.rows); // OpenCV reads on past a part's edges.

    switch (methods[a->candidate].function) {
    case FILTER_2D:
        cv::filter2D(source(part), result, -1, cv::Mat(kh, kw, CV_32F, taps), anchor, 0, border);
        break;
    case MATCH_TEMPLATE:
        cv::matchTemplate(source, cv::Mat(kh, kw, CV_32F, taps), result,
                          w->op->kind == OP_ZNCC ? cv::TM_CCOEFF_NORMED : cv::TM_CCORR);
        break;
    case SEP_FILTER_2D:
        cv::sepFilter2D(source(part), result, -1, cv::Mat(1, kw, CV_32F, taps + kh),
                        cv::Mat(kh, 1, CV_32F, taps), anchor, 0, border);
        break;
    case GAUSSIAN_BLUR:
        cv::GaussianBlur(source, result, {kw, kh}, gaussian_sigma(kw), gaussian_sigma(kh), border);
        break;
    case BOX_FILTER:
        cv::boxFilter(source(part), result, -1, {kw, kh}, anchor, true, border);
        break;
    case DILATE:
        cv::dilate(source(part), result, cv::Mat::ones(kh, kw, CV_8U), anchor);
        break;
    }
}

// matchTemplate has no border, so it gets a copy of the rows that it reads, with one round them.
cv::Mat with_border(const trial *a, const cv::Mat &plane, cv::Range rows, cv::Mat &copy)
{
    const workload *w = a->problem->work;
    const int pad = int(w->window.pad_top), first = rows.start - pad,
              end = rows.end - pad + int(w->kh) - 1;
    const int above = std::max(-first, 0), below = std::max(end - plane.rows, 0);
    cv::Mat inside = plane.rowRange(first + above, end - below);
    if (!is_padded(w))
        return inside;
    cv::copyMakeBorder(inside, copy, above, below, int(w->window.pad_left),
                       int(w->window.pad_right), borders[a->border]);
    return copy;
}

void filter_rows(const trial *a, int64_t image, cv::Range rows, scratch &kept)
{
    const problem *p = a->problem;
    const workload *w = p->work;
    std::vector<cv::Mat> sources(w->interleaved ? 1 : w->c);
    kept.padded.resize(sources.size());
    for (size_t c = 0; c < sources.size(); c++) {
        sources[c] = matrix(w, p->input, image, int64_t(c));
        if (methods[a->candidate].function == MATCH_TEMPLATE)
            sources[c] = with_border(a, sources[c], rows, kept.padded[c]);
    }

    const int64_t kernel_stride =
        w->op->kind == OP_FILTER_BANK || w->op->kind == OP_ZNCC ? w->kh * w->kw : 0;
    for (int64_t k = 0; k < (w->interleaved ? 1 : w->k); k++) {
        cv::Mat sum = matrix(w, p->output, image, k).rowRange(rows);
        const int64_t first = is_pooling(w) ? k : k / (w->k / w->groups) * terms(w);
        for (int64_t c = 0; c < terms(w); c++) {
            if (c > 0)
                kept.term.create(sum.size(), sum.type());
            float *taps = p->weights + (k * terms(w) + c) * kernel_stride;
            filter(a, sources[first + c], rows.start, taps, c == 0 ? sum : kept.term);
            if (c > 0)
                cv::add(sum, kept.term, sum);
        }
    }
}

// Filters partition `index` of `count` equal partitions of an image's rows.
void filter_partition(trial *a, int64_t image, int index, int count)
{
    const workload *w = a->problem->work;
    const method &m = methods[a->candidate];
    const int first = int(w->out_h * index / count), end = int(w->out_h * (index + 1) / count);
    const int strip_rows =
        m.in_strips && m.function == FILTER_2D && terms(w) > 1 ? 64 : end - first;
    for (int top = first; top < end; top += strip_rows)
        filter_rows(a, image, {top, std::min(top + strip_rows, end)}, (*scratch_of(a))[index]);
}

void filter_image(trial *a, int64_t image)
{
    if (!methods[a->candidate].in_strips)
        return filter_partition(a, image, 0, 1);
    cv::parallel_for_({0, a->threads}, [=](const cv::Range &partitions) {
        for (int index = partitions.start; index < partitions.end; index++)
            filter_partition(a, image, index, a->threads);
    });
}

bool prepare(trial *a)
{
    std::snprintf(a->label, sizeof a->label, "%s", methods[a->candidate].name);
    if (a->border == CONV_BORDER_WRAP) // Its filters refuse that.
        a->border = CONV_BORDER_REFLECT;
    return true;
}

bool run(trial *a)
{
    try {
        if (!scratch_of(a))
            scratch_of(a) = new std::vector<scratch>(a->threads);
        if (cv::getNumThreads() != a->threads) // It is global, and cases take turns.
            cv::setNumThreads(a->threads);
        for (int64_t image = 0; image < a->problem->batch; image++)
            filter_image(a, image);
        return true;
    } catch (const cv::Exception &error) {
        return FAIL("%s: %s", a->label, error.err.c_str());
    } catch (const std::exception &error) {
        return FAIL("%s: %s", a->label, error.what());
    }
}

void release(trial *a)
{
    delete scratch_of(a);
}

} // namespace

const driver opencv_driver = {
    ROLE_PEER, int(std::size(methods)), sizeof(void *), applies, prepare, run, nullptr, release};
