// OpenCV's calls for the everyday filters, on one thread.
#include <conv/conv.h>

extern "C" {
#include "bench/src/everyday_case.h"
}

#include <opencv2/imgproc.hpp>

#include <cstdio>
#include <functional>
#include <vector>

struct opencv_call {
    const char *name;
    std::function<void(const cv::Mat &in, cv::Mat &out)> function;
    cv::Mat in{}, out{};
    bool uses_ipp = false;
};

namespace
{

using calls = std::vector<opencv_call>;
constexpr int border = cv::BORDER_REFLECT_101;

int depth_of(conv_type type)
{
    const int depths[] = {CV_32F, CV_8U, CV_16U, -1, CV_16S, CV_64F}; // Indexed by conv_type.
    return depths[type];
}

cv::Mat mat_of(const conv_tensor &t)
{
    return {int(t.size[2]), int(t.size[3]), CV_MAKETYPE(depth_of(t.type), int(t.size[1])), t.data};
}

cv::Mat copy_of(int rows, int columns, int type, const void *data)
{
    return cv::Mat(rows, columns, type, const_cast<void *>(data)).clone();
}

opencv_call filter_2d(const everyday_case *c)
{
    const cv::Mat kernel = copy_of(c->job->side, c->job->side, CV_32F, c->weights);
    return {"filter2D", [=](auto &in, auto &out) {
                cv::filter2D(in, out, out.depth(), kernel, {-1, -1}, 0, border);
            }};
}

calls gaussians(const everyday_case *c, double sigma)
{
    const cv::Size size(c->job->side, c->job->side);
    const cv::Mat taps = copy_of(1, c->job->side, CV_32F, c->weights);
    return {{"GaussianBlur",
             [=](auto &in, auto &out) { cv::GaussianBlur(in, out, size, sigma, sigma, border); }},
            {"sepFilter2D", [=](auto &in, auto &out) {
                 cv::sepFilter2D(in, out, -1, taps, taps, {-1, -1}, 0, border);
             }}};
}

// Of a symmetric footprint, the default border gives the result of a reflecting one, sooner.
opencv_call rank_filter(const everyday_case *c)
{
    const int side = c->job->side;
    if (c->job->rank == CONV_RANK_MEDIAN)
        return {"medianBlur", [=](auto &in, auto &out) { cv::medianBlur(in, out, side); }};
    const int operations[] = {-1,
                              cv::MORPH_ERODE,
                              cv::MORPH_DILATE,
                              cv::MORPH_OPEN,
                              cv::MORPH_CLOSE,
                              cv::MORPH_TOPHAT,
                              cv::MORPH_BLACKHAT}; // Indexed by conv_rank.
    const int operation = operations[c->job->rank];
    const cv::Mat footprint = copy_of(side, side, CV_8U, c->footprint);
    return {"morphologyEx",
            [=](auto &in, auto &out) { cv::morphologyEx(in, out, operation, footprint); }};
}

opencv_call resize(const char *name, int method)
{
    return {name, [=](auto &in, auto &out) { cv::resize(in, out, out.size(), 0, 0, method); }};
}

calls calls_for(const everyday_case *c)
{
    const cv::Size size(c->job->side, c->job->side);
    switch (c->job->kind) {
    case EVERYDAY_SHARPEN:
    case EVERYDAY_ANY:
        return {filter_2d(c)};
    case EVERYDAY_SOBEL:
        return {filter_2d(c),
                {"Sobel", [](auto &in, auto &out) { cv::Sobel(in, out, out.depth(), 1, 0); }}};
    case EVERYDAY_GAUSSIAN:
        return gaussians(c, 0);
    case EVERYDAY_BLUR:
        return gaussians(c, c->sigma);
    case EVERYDAY_BOX:
        return {{"blur", [=](auto &in, auto &out) { cv::blur(in, out, size, {-1, -1}, border); }}};
    case EVERYDAY_HALVE:
        return {resize("resize by area", cv::INTER_AREA),
                resize("linear resize", cv::INTER_LINEAR)};
    case EVERYDAY_RESIZE: {
        const int methods[] = {cv::INTER_LINEAR, cv::INTER_CUBIC, cv::INTER_AREA}; // As conv's.
        return {resize("resize", methods[c->job->method])};
    }
    case EVERYDAY_RANK:
    case EVERYDAY_RANK_DISK:
        return {rank_filter(c)};
    }
    return {};
}

} // namespace

opencv_call *opencv_call_create(const everyday_case *c, int index, char *name, size_t name_size)
{
    const calls all = calls_for(c);
    if (size_t(index / 2) >= all.size())
        return nullptr;
    auto *call = new opencv_call(all[size_t(index / 2)]);
    call->in = mat_of(c->input);
    call->out = mat_of(c->output);
    call->uses_ipp = index % 2 != 0;
    std::snprintf(name, name_size, "%s%s", call->name, call->uses_ipp ? ", IPP" : "");
    cv::setNumThreads(1);
    return call;
}

bool opencv_call_run(opencv_call *call, int64_t count)
try {
    cv::ipp::setUseIPP(call->uses_ipp);
    for (int64_t i = 0; i < count; i++)
        call->function(call->in, call->out);
    return true;
} catch (const cv::Exception &) {
    return false;
}

void opencv_call_destroy(opencv_call *call)
{
    delete call;
}
