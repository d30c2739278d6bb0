// OpenCV's part of a matching job: the score maps alone, since it has no hit list and no rotation.
#include <conv/conv.h>

extern "C" {
#include "bench/src/job_scene.h"
#include "files/failure.h"
}

#include <opencv2/imgproc.hpp>

static cv::Mat matrix(const conv_tensor &image)
{
    return cv::Mat(int(image.size[2]), int(image.size[3]), CV_8U, image.data);
}

bool opencv_match(const job_scene *scene, void **maps)
{
    try {
        if (!*maps)
            *maps = new cv::Mat[MAX_JOB_TEMPLATES];
        if (cv::getNumThreads() != 1)
            cv::setNumThreads(1);
        for (int i = 0; i < scene->template_count; i++)
            cv::matchTemplate(matrix(scene->frame), matrix(scene->templates[i].image),
                              static_cast<cv::Mat *>(*maps)[i], cv::TM_CCOEFF_NORMED);
        return true;
    } catch (const std::exception &error) {
        return FAIL("matchTemplate: %s", error.what());
    }
}

void opencv_match_release(void *maps)
{
    delete[] static_cast<cv::Mat *>(maps);
}
