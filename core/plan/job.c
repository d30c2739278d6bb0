/* The work of convolutions and poolings, for the choice of a back end. */
#include "plan/job.h"

#include "base/error.h"
#include "plan/problem.h"

static conv_status add(conv_job *job, double flops, bool is_f64, double bytes, bool on_device)
{
    conv_job sum = CONV_JOB_INIT;
    const conv_status status =
        job ? convi_struct_read("conv_job", job, &sum, sizeof sum) : convi_fail_null("the job");
    if (status != CONV_OK)
        return status;
    const double f64_flops = sum.flops * sum.f64_share + (is_f64 ? flops : 0);
    sum.flops += flops;
    sum.f64_share = f64_flops > 0 ? f64_flops / sum.flops : 0;
    sum.bytes += bytes;
    sum.on_device |= on_device;
    return convi_struct_write("conv_job", job, &sum, sizeof sum);
}

conv_status convi_job_add(conv_job *job, double flops, double bytes, bool on_device)
{
    return add(job, flops, false, bytes, on_device);
}

static conv_status add_to_job(const convi_problem *problem, double flops, conv_job *job)
{
    const int passes = 1 + convi_missing_has_weights(problem->missing.method);
    return add(job, passes * flops, convi_is_f64(problem), convi_problem_bytes(problem),
               convi_problem_uses(problem, CONV_DEVICE));
}

conv_status conv_desc_job(const conv_desc *desc, const conv_tensor *input,
                          const conv_tensor *output, conv_job *job)
{
    conv_desc known;
    convi_problem p;
    conv_status status = convi_desc_read(desc, &known);
    if (status == CONV_OK)
        status = convi_problem_read(&known, input, output, &p);
    if (status != CONV_OK)
        return status;

    /* An FFT, for a kernel of any size, costs about as much as this many taps for each channel and
     * input pixel. */
    static const double FFT_TAPS = 120;
    const bool is_separable = known.weights.rank == 0;
    const ptrdiff_t channels = p.in.c / p.groups * (is_separable ? 1 : p.z.taps);
    const double taps =
        fmin(is_separable ? (double)(p.z.taps - 1 + p.y.taps + p.x.taps) : convi_filter_taps(&p),
             FFT_TAPS * (double)channels * (double)p.y.stride * (double)p.x.stride);
    const double phases =
        known.transposed ? (double)p.z.stride * (double)p.y.stride * (double)p.x.stride : 1;
    return add_to_job(&p, 2 * taps / phases * (double)convi_element_count(&p.out), job);
}

conv_status conv_pool_desc_job(const conv_pool_desc *desc, const conv_tensor *input,
                               const conv_tensor *output, conv_job *job)
{
    enum { FLOPS_PER_AXIS = 3 }; /* For each sample, whatever the window. */
    convi_problem p;
    const conv_status status = convi_pooling_read(desc, input, output, &p);
    return status == CONV_OK
               ? add_to_job(
                     &p, FLOPS_PER_AXIS * (p.in.d > 0 ? 3 : 2) * (double)convi_element_count(&p.in),
                     job)
               : status;
}

conv_status conv_rank_desc_job(const conv_rank_desc *desc, const conv_tensor *input,
                               const conv_tensor *output, conv_job *job)
{
    conv_rank_desc known;
    convi_problem p;
    conv_status status = convi_rank_desc_read(desc, &known);
    if (status == CONV_OK)
        status = convi_rank_read(&known, input, output, &p);
    return status == CONV_OK
               ? add_to_job(&p, (double)p.rank.count * (double)convi_element_count(&p.in), job)
               : status;
}

conv_status conv_resize_desc_job(const conv_resize_desc *desc, const conv_tensor *input,
                                 const conv_tensor *output, conv_job *job)
{
    convi_problem p;
    const conv_status status = convi_resize_read(desc, input, output, &p);
    if (status != CONV_OK)
        return status;
    const double terms = (double)(p.y.taps + p.x.taps) * (double)convi_element_count(&p.out);
    return add_to_job(&p, 2 * terms * fmax((double)p.in.w / (double)p.out.w, 1), job);
}
