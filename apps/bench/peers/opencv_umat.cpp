// OpenCV's OpenCL path, on images that stay in its device's memory.
#include <conv/conv.h>

extern "C" {
#include "bench/src/driver.h"
}

#include <opencv2/core/ocl.hpp>
#include <opencv2/imgproc.hpp>

#include <cstdio>
#include <vector>

namespace
{

enum call { FILTER_2D, SEP_FILTER_2D, GAUSSIAN_BLUR };
const char *const names[] = {"filter2D", "sepFilter2D", "GaussianBlur"};

struct images {
    std::vector<cv::UMat> inputs, outputs;
    cv::UMat term;
};

images *&images_of(trial *a)
{
    return *static_cast<images **>(a->state);
}

// Its threads are the driver's, so there is one case. Outputs are made whole, and then cut.
bool applies(const workload *w, int threads, int candidate)
{
    const bool is_bank = w->op->kind == OP_FILTER_BANK;
    return threads == 1 && is_convolution(w) && w->stride == 1 && w->dilation == 1 &&
           w->border == CONV_BORDER_CONSTANT && w->out_h <= w->h && w->out_w <= w->w &&
           w->type != CONV_U16 && !(is_bank && w->interleaved) &&
           (candidate != FILTER_2D) == (w->op->kind == OP_GAUSSIAN);
}

cv::Mat matrix(const workload *w, const conv_tensor &t, int64_t plane)
{
    const int type =
        CV_MAKETYPE(t.type == CONV_U8 ? CV_8U : CV_32F, w->interleaved ? int(w->c) : 1);
    return cv::Mat(int(t.size[2]), int(t.size[3]), type, tensor_plane(&t, 0, plane));
}

void filter(const trial *a, const cv::UMat &source, float *taps, cv::UMat &result)
{
    const workload *w = a->problem->work;
    const int kh = int(w->kh), kw = int(w->kw), border = cv::BORDER_CONSTANT;
    const cv::Point anchor(int(w->window.pad_left), int(w->window.pad_top));
    if (a->candidate == FILTER_2D)
        cv::filter2D(source, result, -1, cv::Mat(kh, kw, CV_32F, taps), anchor, 0, border);
    else if (a->candidate == SEP_FILTER_2D)
        cv::sepFilter2D(source, result, -1, cv::Mat(1, kw, CV_32F, taps + kh),
                        cv::Mat(kh, 1, CV_32F, taps), anchor, 0, border);
    else
        cv::GaussianBlur(source, result, {kw, kh}, gaussian_sigma(kw), gaussian_sigma(kh), border);
}

template <class Work> bool guarded(trial *a, Work work)
{
    try {
        return work(a->problem, a->problem->work);
    } catch (const std::exception &error) {
        return FAIL("%s: %s", a->label, error.what());
    }
}

bool prepare(trial *a)
{
    std::snprintf(a->label, sizeof a->label, "%s", names[a->candidate]);
    return guarded(a, [a](const problem *p, const workload *w) {
        if (!cv::ocl::useOpenCL())
            return FAIL("OpenCV has no OpenCL device; OPENCV_OPENCL_DEVICE=:CPU: names a CPU");
        if (p->batch != 1)
            return FAIL("it takes one image");
        images *kept = images_of(a) = new images;
        kept->inputs.resize(w->interleaved ? 1 : w->c);
        kept->outputs.resize(w->interleaved ? 1 : w->k);
        for (size_t c = 0; c < kept->inputs.size(); c++)
            matrix(w, p->input, int64_t(c)).copyTo(kept->inputs[c]);
        return true;
    });
}

bool run(trial *a)
{
    return guarded(a, [a](const problem *p, const workload *w) {
        images &kept = *images_of(a);
        const int64_t terms = w->c / w->groups;
        const int64_t kernel_stride = w->op->kind == OP_FILTER_BANK ? w->kh * w->kw : 0;
        for (int64_t k = 0; k < int64_t(kept.outputs.size()); k++)
            for (int64_t c = 0; c < terms; c++) {
                filter(a, kept.inputs[k / (w->k / w->groups) * terms + c],
                       p->weights + (k * terms + c) * kernel_stride,
                       c == 0 ? kept.outputs[k] : kept.term);
                if (c > 0)
                    cv::add(kept.outputs[k], kept.term, kept.outputs[k]);
            }
        cv::ocl::finish();
        return true;
    });
}

bool fetch(trial *a)
{
    return guarded(a, [a](const problem *p, const workload *w) {
        const cv::Rect part(0, 0, int(w->out_w), int(w->out_h));
        for (size_t k = 0; k < images_of(a)->outputs.size(); k++)
            images_of(a)->outputs[k](part).copyTo(matrix(w, p->output, int64_t(k)));
        return true;
    });
}

void release(trial *a)
{
    delete images_of(a);
}

} // namespace

const driver opencv_umat_driver = {
    ROLE_PEER, int(std::size(names)), sizeof(void *), applies, prepare, run, fetch, release};
