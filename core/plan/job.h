/* The work that a caller adds up for conv_backend_choose(). */
#ifndef CONVI_PLAN_JOB_H
#define CONVI_PLAN_JOB_H

#include <conv/backend.h>

#include <stdbool.h>

/* Adds to the caller's `job`, after checking its struct_size. */
conv_status convi_job_add(conv_job *job, double flops, double bytes, bool on_device);

#endif
