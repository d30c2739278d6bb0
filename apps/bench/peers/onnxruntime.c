/* ONNX Runtime on the CPU: all graph optimisations, sizes known ahead, and bound tensors. */
#include "bench/src/net_driver.h"
#include "bench/src/problem.h"

#include <onnxruntime_c_api.h>

#include <stdio.h>
#include <string.h>

typedef struct ort_state {
    OrtEnv *environment;
    OrtSessionOptions *options;
    OrtSession *session;
    OrtIoBinding *binding;
    OrtAllocator *allocator;
    OrtValue *input, **outputs;
    size_t output_count;
} ort_state;

static const OrtApi *ort;

static bool ort_ok(OrtStatus *status)
{
    if (!status)
        return true;
    failure_set("ONNX Runtime: %s", ort->GetErrorMessage(status));
    ort->ReleaseStatus(status);
    return false;
}

static bool open_session(net_trial *a)
{
    static const char *const yunet_axes[] = {"batch", "channels", "height", "width"};
    ort_state *s = a->state;
    bool ok = ort_ok(ort->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "conv-bench", &s->environment)) &&
              ort_ok(ort->DisableTelemetryEvents(s->environment)) &&
              ort_ok(ort->GetAllocatorWithDefaultOptions(&s->allocator)) &&
              ort_ok(ort->CreateSessionOptions(&s->options)) &&
              ort_ok(ort->SetIntraOpNumThreads(s->options, a->threads)) &&
              ort_ok(ort->SetSessionGraphOptimizationLevel(s->options, ORT_ENABLE_ALL));
    for (int i = 0; ok && i < 4; i++)
        ok = ort_ok(
            ort->AddFreeDimensionOverrideByName(s->options, yunet_axes[i], a->input.size[i]));
    return ok &&
           ort_ok(ort->CreateSessionFromArray(s->environment, a->model, a->model_size, s->options,
                                              &s->session)) &&
           ort_ok(ort->CreateIoBinding(s->session, &s->binding));
}

static bool bind_input(net_trial *a)
{
    ort_state *s = a->state;
    char *name = NULL;
    void *data;
    const bool ok =
        ort_ok(ort->CreateTensorAsOrtValue(s->allocator, a->input.size, 4,
                                           ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &s->input)) &&
        ort_ok(ort->GetTensorMutableData(s->input, &data)) &&
        memcpy(data, a->input.data, tensor_bytes(&a->input)) &&
        ort_ok(ort->SessionGetInputName(s->session, 0, s->allocator, &name)) &&
        ort_ok(ort->BindInput(s->binding, name, s->input));
    s->allocator->Free(s->allocator, name);
    return ok;
}

/* Binds the outputs to the tensors of the first pass, or before that pass to the CPU. */
static bool bind_outputs(ort_state *s)
{
    size_t count;
    bool ok = ort_ok(ort->SessionGetOutputCount(s->session, &count));
    for (size_t i = 0; ok && i < count; i++) {
        char *name = NULL;
        ok = ort_ok(ort->SessionGetOutputName(s->session, i, s->allocator, &name)) &&
             ort_ok(s->outputs ? ort->BindOutput(s->binding, name, s->outputs[i])
                               : ort->BindOutputToDevice(s->binding, name,
                                                         s->allocator->Info(s->allocator)));
        s->allocator->Free(s->allocator, name);
    }
    return ok;
}

static bool run(net_trial *a, int64_t count)
{
    const ort_state *s = a->state;
    while (count-- > 0)
        if (!ort_ok(ort->RunWithBinding(s->session, NULL, s->binding)))
            return false;
    return true;
}

static bool prepare(net_trial *a)
{
    ort_state *s = a->state;
    ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    if (!ort)
        return FAIL("the ONNX Runtime that was loaded is older than its header");
    snprintf(a->label, sizeof a->label, "%s", OrtGetApiBase()->GetVersionString());
    return open_session(a) && bind_input(a) && bind_outputs(s) && run(a, 1) &&
           ort_ok(ort->GetBoundOutputValues(s->binding, s->allocator, &s->outputs,
                                            &s->output_count)) &&
           bind_outputs(s);
}

static bool fetch(net_trial *a, float *results, size_t *count)
{
    const ort_state *s = a->state;
    *count = 0;
    for (size_t i = 0; i < s->output_count; i++) {
        OrtTensorTypeAndShapeInfo *shape = NULL;
        size_t size;
        void *data;
        const bool ok = ort_ok(ort->GetTensorTypeAndShape(s->outputs[i], &shape)) &&
                        ort_ok(ort->GetTensorShapeElementCount(shape, &size)) &&
                        ort_ok(ort->GetTensorMutableData(s->outputs[i], &data));
        ort->ReleaseTensorTypeAndShapeInfo(shape);
        if (!ok)
            return false;
        if (size > MAX_NET_RESULTS - *count)
            return FAIL("the outputs are too large to check");
        memcpy(results + *count, data, size * sizeof *results);
        *count += size;
    }
    return true;
}

static void release(net_trial *a)
{
    ort_state *s = a->state;
    if (!ort)
        return;
    for (size_t i = 0; i < s->output_count; i++)
        ort->ReleaseValue(s->outputs[i]);
    if (s->outputs)
        s->allocator->Free(s->allocator, s->outputs);
    ort->ReleaseValue(s->input);
    ort->ReleaseIoBinding(s->binding);
    ort->ReleaseSession(s->session);
    ort->ReleaseSessionOptions(s->options);
    ort->ReleaseEnv(s->environment);
}

const net_driver onnxruntime_driver = {sizeof(ort_state), prepare, run, fetch, release};
