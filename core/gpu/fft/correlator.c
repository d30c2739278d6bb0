/* Packs and uploads the filters of a correlation, and has the device transform them. */
#include "gpu/fft/device.h"

/* Writes [filter][channel][partition y][partition x][y][x] over zeros, which fill any dilation. */
static void pack_partitions(const convi_problem *p, const convi_fft_tiling *t, float scale,
                            float *packed)
{
    const ptrdiff_t channels = p->in.c / p->groups;
    const ptrdiff_t h = t->y.partition_size, w = t->x.partition_size;
    for (ptrdiff_t plane = 0; plane < convi_weight_planes(p); plane++)
        for (ptrdiff_t i = 0; i < p->y.taps; i++)
            for (ptrdiff_t j = 0; j < p->x.taps; j++) {
                const ptrdiff_t y = i * p->y.dilation, x = j * p->x.dilation;
                const ptrdiff_t image = (plane * t->y.partitions + y / h) * t->x.partitions + x / w;
                packed[(image * h + y % h) * w + x % w] =
                    scale * convi_weight(p, plane / channels, plane % channels, i, j);
            }
}

void *convi_correlator_prepare(convi_resources *owner, const convi_problem *problem,
                               const convi_fft_tiling *tiling, convi_fft_tracking tracking,
                               void *gains)
{
    const conv_context *ctx = owner->ctx;
    const convi_fft_device *device = ctx->device->fft;
    const int h = tiling->y.partition_size, w = tiling->x.partition_size;
    const ptrdiff_t count = convi_distinct_filters(problem) * tiling->terms;
    const convi_problem partitions = {.in = {CONV_F32, CONV_DEVICE, count, 1, h, w, h * w, 0, w, 1},
                                      .out = {CONV_F32, CONV_DEVICE, count, 1, 1, 1},
                                      .y = {h, 1, 1, 0},
                                      .x = {w, 1, 1, 0},
                                      .groups = 1,
                                      .border = CONV_BORDER_CONSTANT};
    convi_correlator_setup setup = {
        problem,
        *tiling,
        tracking,
        &partitions,
        {{tiling->y.size, 1, h, 1}, {tiling->x.size, 1, w, 1}, .terms = 1},
        .spectra = convi_own_device(owner, count * convi_fft_tile_bytes(tiling)),
        .gains = gains};

    convi_resources packing = {ctx, owner->status};
    float *packed = convi_own_host(&packing, count * h * w, sizeof *packed);
    const float area = (float)(tiling->y.size * tiling->x.size);
    if (packed)
        pack_partitions(problem, tiling, device->scales_weights ? 1 / area : 1, packed);
    setup.weights = convi_own_upload(&packing, packed, count * h * w * sizeof *packed);
    owner->status = packing.status;
    void *correlator = setup.weights ? device->prepare_correlator(owner, &setup) : NULL;
    convi_resources_release(packing);
    return correlator;
}
