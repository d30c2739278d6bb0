/* Registers, checks and times the cases that run whole networks. */
#include "nets.h"

#include "files/input.h"
#include "harness.h"
#include "implementations.h"
#include "lcg.h"
#include "net_driver.h"
#include "net_models.h"
#include "problem.h"

#ifdef BENCH_HAS_STB
#include <stb_image.h>
#endif

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

typedef struct network {
    const char *name;
    writer *(*write)(bool any_batch); /* NULL for YuNet. */
    int batch, height, width;
    bool finds_faces;
} network;

typedef struct net_case {
    const network *network;
    const net_driver *driver;
    net_trial trial; /* Has state while the case is set up. */
    char skipped[256];
    bool is_wrong;
} net_case;

/*
 * A network's model, input and expected output. A batch repeats one image, so the reference runs
 * only one.
 */
typedef struct network_data {
    const network *network;
    writer *written;
    input file;
    net_trial blank;
    size_t expected_count;
    float expected[MAX_NET_RESULTS];
} network_data;

static const network networks[] = {
    {"net_yunet_640", NULL, 1, 480, 640, false},
    {"net_yunet_320", NULL, 1, 256, 320, false},
    {"net_faces_640", NULL, 1, 480, 640, true},
    {"net_resnet50", write_resnet50, 1, 224, 224, false},
    {"net_mobilenetv2", write_mobilenetv2, 1, 224, 224, false},
    {"net_resnet50_x32", write_resnet50, 32, 224, 224, false},
    {"net_mobilenetv2_x32", write_mobilenetv2, 32, 224, 224, false},
};

enum { NETWORK_COUNT = sizeof networks / sizeof *networks };

/* Each thread count on each CPU back end and on ONNX Runtime, and then the GPUs. */
static net_case cases[NETWORK_COUNT * (MAX_THREAD_COUNTS * (CPU_BACKEND_COUNT + 1) + 2)];
static int case_count;
static const settings *chosen;
static network_data current; /* Only the network that ran last holds memory. */

static void release(const net_driver *d, net_trial *a)
{
    if (a->state)
        d->release(a);
    free(a->state);
    a->state = NULL;
}

static void free_network_data(void)
{
    for (net_case *c = cases; c < cases + case_count; c++)
        release(c->driver, &c->trial);
    writer_destroy(current.written);
    input_free(&current.file);
    free(current.blank.input.data);
    memset(&current, 0, sizeof current);
}

static bool make_model(const network *n)
{
    ProtobufCBinaryData bytes;
    if (n->write) {
        current.written = n->write(n->batch > 1);
        bytes = writer_pack(current.written);
    } else if (!chosen->yunet) {
        return FAIL("give --yunet=yunet_n_dynamic.onnx");
    } else if (input_read(chosen->yunet, &current.file)) {
        bytes = (ProtobufCBinaryData){current.file.size, current.file.data};
    } else {
        return FAIL_IN(chosen->yunet);
    }
    current.blank.model = bytes.data;
    current.blank.model_size = bytes.len;
    return true;
}

/* The photo's top-left corner, on black if it is smaller. */
static bool paste_photo(uint8_t *rgb, int height, int width)
{
#ifdef BENCH_HAS_STB
    int h, w, channels;
    if (!chosen->photo)
        return FAIL("give --photo=FILE.png, with faces in it");
    uint8_t *pixels = stbi_load(chosen->photo, &w, &h, &channels, 3);
    if (!pixels)
        return FAIL("%s: %s", chosen->photo, stbi_failure_reason());
    for (size_t y = 0; y < (size_t)(h < height ? h : height); y++)
        memcpy(rgb + 3 * y * width, pixels + 3 * y * w, 3 * (size_t)(w < width ? w : width));
    stbi_image_free(pixels);
    return true;
#else
    (void)rgb, (void)height, (void)width;
    return FAIL("this build has no stb_image to read a photo with");
#endif
}

static bool make_input(const network *n)
{
    conv_tensor *view = &current.blank.input;
    *view = n->finds_faces ? conv_tensor_interleaved(NULL, CONV_U8, 1, 3, n->height, n->width)
                           : conv_tensor_planar(NULL, CONV_F32, n->batch, 3, n->height, n->width);
    float *values = view->data = calloc(1, tensor_bytes(view));
    if (!values)
        return FAIL("no memory for the input");
    if (n->finds_faces)
        return paste_photo(view->data, n->height, n->width);
    for (int image = 0; image < n->batch; image++) {
        uint64_t seed = 1;
        for (int i = 0; i < 3 * n->height * n->width; i++)
            *values++ = n->write ? lcg_signed(&seed) : 127 * (1 + lcg_signed(&seed));
    }
    return true;
}

static const net_driver *conv_driver_for(const network *n)
{
    return n->finds_faces ? &conv_face_driver : &conv_net_driver;
}

static bool run_first_pass(const net_driver *d, net_trial *a, float *results, size_t *count)
{
    a->state = calloc(1, d->state_size);
    if (!a->state)
        return FAIL("no memory for the case");
    return d->prepare(a) && d->run(a, 1) && d->fetch(a, results, count);
}

/*
 * Computes the expected output with ONNX Runtime if it is built, and else with conv's scalar back
 * end.
 */
static bool make_expected(const network *n)
{
    const net_driver *d = conv_driver_for(n);
#ifdef BENCH_HAS_ONNXRUNTIME
    d = n->finds_faces ? d : &onnxruntime_driver;
#endif
    net_trial a = current.blank;
    a.input.size[0] = 1;
    a.backend = "scalar";
    const bool ok = run_first_pass(d, &a, current.expected, &current.expected_count);
    release(d, &a);
    return ok;
}

static bool check_results(const network *n, const float *results, size_t count)
{
    if (count != current.expected_count * n->batch)
        return FAIL("%zu results, against the reference's %zu", count,
                    current.expected_count * n->batch);
    double error = 0, size = 0;
    for (size_t i = 0; i < count; i++) {
        const double expected = current.expected[i % current.expected_count];
        error += (results[i] - expected) * (results[i] - expected);
        size += expected * expected;
    }
    return sqrt(error) < (chosen->tf32 ? 1e-2 : 1e-4) * sqrt(size) ||
           FAIL("a relative error of %.2g against the reference", sqrt(error / size));
}

static bool set_up(net_case *c)
{
    static float results[MAX_NET_RESULTS];
    const network *n = c->network;
    if (current.network != n) {
        free_network_data();
        if (!make_model(n) || !make_input(n) || !make_expected(n))
            return false;
        current.network = n;
    }
    c->trial.model = current.blank.model;
    c->trial.model_size = current.blank.model_size;
    c->trial.input = current.blank.input;
    size_t count;
    if (!run_first_pass(c->driver, &c->trial, results, &count))
        return false;
    const bool is_right = check_results(n, results, count);
    c->is_wrong = !is_right && c->trial.backend;
    return is_right;
}

static bool prepare(void *argument, harness_report *report)
{
    net_case *c = argument;
    if (!c->trial.state && !c->skipped[0] && !set_up(c))
        snprintf(c->skipped, sizeof c->skipped, "%s", failure_reason());
    if (c->skipped[0])
        return FAIL("%s", c->skipped);
    /* The threads of the case before this one spin for a while, and would take a core. */
    nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
    *report =
        (harness_report){c->trial.label, c->trial.flops, (double)tensor_bytes(&c->trial.input)};
    return true;
}

static bool run(void *argument, int64_t count)
{
    net_case *c = argument;
    return c->driver->run(&c->trial, count);
}

/* Without a back end, the case is ONNX Runtime's. */
static void add_case(const network *n, const net_driver *d, const char *backend, int threads)
{
    net_case *c = &cases[case_count++];
    *c = (net_case){.network = n, .driver = d};
    c->trial = (net_trial){.backend = backend,
                           .algorithm = chosen->algorithm,
                           .precision = chosen->tf32 ? CONV_PRECISION_TF32 : CONV_PRECISION_F32,
                           .threads = threads};
    char name[64];
    snprintf(name, sizeof name, "%s/%s%s/t%d", n->name, backend ? "conv_" : "onnxruntime",
             backend ? backend : "", threads);
    harness_add(name, prepare, run, c);
}

static void add_cpu_cases(const network *n, const net_driver *d, const char *backend)
{
    int threads[MAX_THREAD_COUNTS];
    const int count = n->batch > 1 ? 0 : cpu_thread_counts(backend ? backend : "cpu", threads);
    for (int t = 0; t < count; t++)
        add_case(n, d, backend, threads[t]);
}

void nets_add(const settings *s)
{
    chosen = s;
    for (const network *n = networks; n < networks + NETWORK_COUNT; n++) {
        for (int i = 0; i < CPU_BACKEND_COUNT; i++)
            add_cpu_cases(n, conv_driver_for(n), cpu_backends[i]);
#ifdef BENCH_HAS_ONNXRUNTIME
        if (!n->finds_faces)
            add_cpu_cases(n, &onnxruntime_driver, NULL);
#endif
#ifdef BENCH_HAS_CUDA
        add_case(n, conv_driver_for(n), "cuda", 1);
#endif
#ifdef BENCH_HAS_OPENCL
        add_case(n, conv_driver_for(n), "opencl", 1);
#endif
    }
}

bool nets_finish(void)
{
    int wrong = 0;
    free_network_data();
    for (const net_case *c = cases; c < cases + case_count; c++)
        wrong += c->is_wrong;
    return wrong == 0 || FAIL("conv's networks were wrong in %d of the cases", wrong);
}
