// OpenCV's share of a matching job: the maps alone, since it has no list of hits and no rotation.
#include <conv/conv.h>

extern "C" {
#include "bench/src/job_scene.h"
#include "files/failure.h"
}

#include <opencv2/imgproc.hpp>

static cv::Mat matrix(const conv_tensor &picture)
{
    return cv::Mat(int(picture.size[2]), int(picture.size[3]), CV_8U, picture.data);
}

bool opencv_match(const job_scene *scene, void **maps)
{
    try {
        if (!*maps)
            *maps = new cv::Mat[MAX_JOB_TEMPLATES];
        if (cv::getNumThreads() != 1)
            cv::setNumThreads(1);
        for (int i = 0; i < scene->part_count; i++)
            cv::matchTemplate(matrix(scene->frame), matrix(scene->parts[i].image),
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
