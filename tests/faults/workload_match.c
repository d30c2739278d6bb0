/* The matcher's workload: two templates, one with a mask, on frames of two sizes. */
#include "workload.h"

#include <stdlib.h>
#include <string.h>

enum { TEMPLATES = 2, MAX_HITS = 8, HEIGHT = 40, WIDTH = 52, SIDE = 20, BLOCK = 4 };

typedef enum match_call { FIND, READ, MAPS, FIND_ROTATED } match_call;

/* Blocks of noise, which survive a pyramid's first level. */
static conv_tensor make_frame(conv_type type)
{
    const conv_tensor frame =
        workload_noise(conv_tensor_planar(NULL, type, 1, 1, HEIGHT, WIDTH), 1);
    const size_t bytes = (size_t)conv_type_size(type);
    for (size_t y = 0; y < HEIGHT; y++)
        for (size_t x = 0; x < WIDTH; x++)
            memmove((char *)frame.data + (y * WIDTH + x) * bytes,
                    (char *)frame.data + ((y - y % BLOCK) * WIDTH + x - x % BLOCK) * bytes, bytes);
    workload_add_special_values(&frame);
    return frame;
}

static uint64_t hash_maps(conv_matcher *matcher, const conv_tensor *frame, uint64_t hash)
{
    conv_map_options options = CONV_MAP_OPTIONS_INIT;
    conv_tensor maps[TEMPLATES];
    options.same_size = options.stretch = 1;
    for (int i = 0; i < TEMPLATES; i++)
        maps[i] = workload_noise(conv_tensor_matrix(NULL, frame->size[2], frame->size[3]), 2);
    TRY(conv_matcher_maps(matcher, frame, maps, &options));
    for (int i = 0; i < TEMPLATES; i++) {
        hash = hash_bytes(hash, maps[i].data, packed_bytes(&maps[i]));
        free(maps[i].data);
    }
    return hash;
}

static uint64_t hash_hits(conv_matcher *matcher, const conv_tensor *frame, match_call call,
                          uint64_t hash)
{
    conv_hit hits[MAX_HITS];
    TRY((call == READ ? conv_matcher_read : conv_matcher_find)(matcher, frame, NULL, NULL));
    const size_t count = conv_matcher_hits(matcher, hits, sizeof *hits, MAX_HITS);
    CHECK(count == TEMPLATES);
    return hash_bytes(hash, hits, count * sizeof *hits);
}

uint64_t match_workload(conv_context *ctx, int variant)
{
    const match_call call = (match_call)(variant / 2 % 4);
    conv_tensor frame = make_frame(variant / 8 ? CONV_F32 : CONV_U8);
    void *const pixels = frame.data;
    conv_template templates[TEMPLATES] = {CONV_TEMPLATE_INIT, CONV_TEMPLATE_INIT};
    templates[0].image = conv_tensor_region(frame, 8, 4, SIDE, SIDE);
    templates[1].image = conv_tensor_region(frame, 12, 28, SIDE, SIDE - 2);
    templates[1].mask = workload_noise(conv_tensor_planar(NULL, CONV_U8, 1, 1, SIDE, SIDE - 2), 3);
    memset(templates[1].mask.data, 0, 3);

    conv_matcher_options options = CONV_MATCHER_OPTIONS_INIT;
    conv_matcher *matcher;
    options.algorithm = variant / 8 ? "fft" : "direct";
    options.subpixel = 1;
    options.max_candidates = 1000;
    options.angle_from = call == FIND_ROTATED ? -5 : 0;
    options.angle_to = call == FIND_ROTATED ? 5 : 0;
    TRY(conv_matcher_create(ctx, templates, TEMPLATES, &options, &matcher));
    conv_buffer *buffer = workload_upload(ctx, variant % 2, &frame);
    uint64_t hash = 1;
    for (int cut = 3; cut >= 0; cut -= 3) {
        const conv_tensor crop = conv_tensor_region(frame, 0, 0, HEIGHT - cut, WIDTH - cut);
        hash =
            call == MAPS ? hash_maps(matcher, &crop, hash) : hash_hits(matcher, &crop, call, hash);
    }
    conv_matcher_destroy(matcher);
    conv_buffer_destroy(buffer);
    free(templates[1].mask.data);
    free(pixels);
    return hash;
}
