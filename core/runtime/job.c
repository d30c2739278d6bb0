#include "runtime/job.h"

#include "base/error.h"

conv_status convi_job_add(conv_job *job, double flops, double bytes, bool on_device)
{
    conv_job sum = CONV_JOB_INIT;
    const conv_status status =
        job ? convi_struct_read("conv_job", job, &sum, sizeof sum) : convi_fail_null("the job");
    if (status != CONV_OK)
        return status;
    sum.flops += flops;
    sum.bytes += bytes;
    sum.on_device |= on_device;
    return convi_struct_write("conv_job", job, &sum, sizeof sum);
}
