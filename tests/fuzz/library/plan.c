/*
 * Fuzzes planning with any convolution or pooling. A small one is also run against the reference.
 */
#include "capped_context.h"
#include "draw.h"
#include "fuzz.h"
#include "reference.h"
#include "reference_pool.h"

enum { MAX_PRODUCTS = 300000, MAX_DISTANCE = 600, CHECKED_OUTPUTS = 4 };

typedef enum form { SHARED, SEPARABLE, FULL, POOLING, FORMS } form;

typedef struct request {
    bool pools;
    conv_desc desc;
    conv_pool_desc pool;
    conv_tensor input, output;
    int64_t height, width, depth; /* Of the window. */
} request;

static conv_window draw_window(source *from)
{
    conv_window w = CONV_WINDOW_INIT;
    int64_t *const spacings[] = {&w.stride_y, &w.stride_x, &w.dilation_y, &w.dilation_x};
    int64_t *const pads[] = {&w.pad_top, &w.pad_left, &w.pad_bottom, &w.pad_right};
    const int given = draw_below(from, 8);
    for (int i = 0; i < 4; i++) {
        *spacings[i] = given & (1 << i / 2) ? draw_number(from, 1, 5) : 1;
        *pads[i] = given & 4 ? draw_number(from, 0, 9) : 0;
    }
    return w;
}

/* The last `rank` axes of a new view. */
static conv_tensor draw_constant(source *from, const int64_t size[4], int rank)
{
    conv_tensor view = draw_view(from, size);
    for (int axis = 0; axis < rank; axis++) {
        view.size[axis] = view.size[4 - rank + axis];
        view.stride[axis] = view.stride[4 - rank + axis];
    }
    view.rank = rank;
    give_data(&view, 3);
    return view;
}

static void draw_convolution(source *from, form kind, request *r)
{
    conv_desc *d = &r->desc;
    const int64_t channels = r->input.size[1];
    const int flags = draw_below(from, 256);
    d->flip = flags & 1;
    d->transposed = (flags & 6) == 6;
    d->border = (conv_border)(d->transposed ? 0 : draw_below(from, 6));
    d->border_value = d->transposed ? 0 : (float)(flags >> 3 & 1);
    d->clamp_max = flags & 16 ? 60 : INFINITY;
    if (d->transposed && (flags & 32)) {
        d->output_pad_y = draw_number(from, 0, 3);
        d->output_pad_x = draw_number(from, 0, 3);
    }
    if (kind == SEPARABLE) {
        d->column = draw_constant(from, (int64_t[]){1, 1, 1, r->height}, 1);
        d->row = draw_constant(from, (int64_t[]){1, 1, 1, r->width}, 1);
    } else if (kind == SHARED) {
        d->weights = draw_constant(from, (int64_t[]){1, 1, r->height, r->width}, 2);
    } else {
        d->groups = (flags >> 6) == 3 ? channels : (flags >> 6) == 2 ? draw_number(from, 1, 4) : 1;
        r->depth = d->groups > 0 ? channels / d->groups : 1;
        const int64_t each = draw_number(from, 1, 40);
        const int64_t filters = (int64_t)((uint64_t)each * (uint64_t)d->groups);
        const int64_t size[4] = {d->transposed ? channels : filters,
                                 d->transposed ? each : r->depth, r->height, r->width};
        d->weights = draw_constant(from, size, 4);
    }
}

static bool draw_request(source *from, request *r)
{
    int64_t size[4];
    const form kind = (form)draw_below(from, FORMS);
    for (int axis = 0; axis < 4; axis++)
        size[axis] = draw_number(from, 1, axis == 0 ? 2 : axis == 3 ? 150 : 40);
    r->input = draw_view(from, size);
    r->pools = kind == POOLING;
    r->height = draw_number(from, 1, 20);
    r->width = draw_number(from, 1, 20);
    r->desc.window = r->pool.window = draw_window(from);
    r->desc.padding = r->pool.padding =
        draw_below(from, 4) == 3 ? CONV_PAD_SAME : CONV_PAD_EXPLICIT;
    if (r->pools) {
        const int flags = draw_below(from, 32);
        r->pool.pooling = (conv_pooling)(flags & 1);
        r->pool.ceil_mode = flags >> 1 & 1;
        r->pool.count_padding = flags >> 2 & 1;
        r->pool.height = r->height = flags & 8 ? size[2] : r->height;
        r->pool.width = r->width = flags & 16 ? size[3] : r->width;
    } else {
        draw_convolution(from, kind, r);
    }
    if (!succeeded(r->pools ? conv_pool_desc_output_size(&r->pool, &r->input, size)
                            : conv_desc_output_size(&r->desc, &r->input, size)))
        return false;
    r->output = draw_view(from, size);
    const int extras = r->pools ? 0 : draw_below(from, 4);
    if (extras & 1)
        r->desc.bias = draw_constant(from, (int64_t[]){1, 1, 1, size[1]}, 1);
    if (extras & 2)
        r->desc.residual = draw_view(from, size);
    return true;
}

/*
 * Whether the reference is fast enough: it reads a window's whole span, and reflects or wraps a
 * distant position one image size at a time.
 */
static bool reference_is_quick(const request *r)
{
    const conv_window *w = &r->desc.window;
    const int64_t pads = w->pad_top | w->pad_left | w->pad_bottom | w->pad_right;
    const double span =
        (double)r->width * (double)w->dilation_x + (double)r->height * (double)w->dilation_y;
    return r->pools || (span < MAX_DISTANCE &&
                        (pads < MAX_DISTANCE || r->desc.border <= CONV_BORDER_REPLICATE));
}

static void check_outputs(const request *r)
{
    const int64_t *size = r->output.size, last = (int64_t)count_elements(&r->output) - 1;
    /* The error of FFT and Winograd scales with the largest sum that the window could give. */
    const double largest = r->pools ? 8 : 16 * (double)(r->height * r->width * r->depth);
    const double tolerance = 1e-4 * largest + (r->output.type == CONV_F32 ? 0 : 1);
    for (int i = 0; i < CHECKED_OUTPUTS && reference_is_quick(r); i++) {
        int64_t at[4], rest = last * i / (CHECKED_OUTPUTS - 1);
        for (int axis = 4; axis-- > 0; rest /= size[axis])
            at[axis] = rest % size[axis];
        double magnitude;
        const double expected = reference_round(
            r->output.type, r->pools
                                ? reference_pool_at(&r->pool, &r->input, at, &magnitude)
                                : reference_at(&r->desc, &r->input, at[0], at[1], at[2], at[3]));
        const double actual = reference_load(&r->output, at[0], at[1], at[2], at[3]);
        FUZZ_REQUIRE(fabs(actual - expected) <= tolerance);
    }
}

static void run_if_small(conv_plan *plan, request *r)
{
    conv_tensor *residual = r->desc.residual.rank ? &r->desc.residual : NULL;
    const double taps = (double)r->height * (double)r->width * (double)r->depth;
    if (count_elements(&r->output) * taps > MAX_PRODUCTS || !give_data(&r->input, 8) ||
        !give_data(&r->output, 200) || (residual && !give_data(residual, 8)))
        return;
    FUZZ_REQUIRE(conv_plan_run_residual(plan, &r->input, residual, &r->output, NULL) == CONV_OK);
    check_outputs(r);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const size_t limits[] = {SIZE_MAX, SIZE_MAX, 0, 20000};
    source from = {data, data + size};
    const int choices = draw_below(&from, 256);
    conv_context *ctx = capped_context_create(choices & 1 ? "scalar" : "cpu", choices & 2 ? 3 : 1);
    conv_plan_options options = CONV_PLAN_OPTIONS_INIT;
    options.workspace_limit = limits[choices >> 2 & 3];
    options.algorithm = conv_context_algorithm(ctx, (choices >> 4) - 1);

    request r = {.desc = CONV_DESC_INIT, .pool = CONV_POOL_DESC_INIT, .depth = 1};
    conv_plan *plan = NULL;
    if (draw_request(&from, &r) &&
        succeeded(r.pools
                      ? conv_plan_create_pool(ctx, &r.pool, &r.input, &r.output, &options, &plan)
                      : conv_plan_create(ctx, &r.desc, &r.input, &r.output, &options, &plan))) {
        FUZZ_REQUIRE(conv_plan_workspace_size(plan) <= options.workspace_limit);
        run_if_small(plan, &r);
    }
    conv_plan_destroy(plan);
    capped_context_destroy(ctx);
    const conv_tensor *const views[] = {&r.input,    &r.output,    &r.desc.weights, &r.desc.column,
                                        &r.desc.row, &r.desc.bias, &r.desc.residual};
    for (size_t i = 0; i < sizeof views / sizeof *views; i++)
        free(views[i]->data);
    return 0;
}
