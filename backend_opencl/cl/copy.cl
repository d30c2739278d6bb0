/* Strided copies, and stretching a map in place. */
#include "common.cl"

#include "backend/stretch.h"
#include "copy.h"

KERNEL copy(const copy_args args, INPUT(from), OUTPUT(to))
{
    FOR_EACH_INDEX (index, args.loops.count) {
        const loop_offsets at = locate(&args.loops, index);
        global const uchar *from = AT(const uchar, from) + at.in[0];
        global uchar *to = AT(uchar, to) + at.out;
        if (args.unit == 4)
            *(global uint *)to = *(global const uint *)from;
        else if (args.unit == 2)
            *(global ushort *)to = *(global const ushort *)from;
        else
            *to = *from;
    }
}

/* `ranks` start as 0, and receive those of the maximum score and of the negated minimum. */
KERNEL range(const stretch_args args, INPUT(map), OUTPUT(ranks))
{
    local float partials[GROUP];
    float max_score = -INFINITY, min_score = INFINITY;
    for (wide y = get_group_id(0); y < args.h; y += get_num_groups(0))
        for (wide x = ITEM; x < args.w; x += GROUP) {
            const float score = AT(const float, map)[y * args.row_stride + x];
            max_score = isfinite(score) ? fmax(max_score, score) : max_score;
            min_score = isfinite(score) ? fmin(min_score, score) : min_score;
        }
    max_score = team_reduce(partials, MAXIMUM, max_score, ITEM, GROUP, 1);
    min_score = -team_reduce(partials, MAXIMUM, -min_score, ITEM, GROUP, 1);
    if (ITEM == 0) {
        atomic_max(AT(uint, ranks), rank_of(max_score));
        atomic_max(AT(uint, ranks) + 1, rank_of(-min_score));
    }
}

/* A device's division need not give exactly 1 for equal numbers. */
KERNEL rescale(const stretch_args args, OUTPUT(map), INPUT(ranks))
{
    const float max_score = value_of(AT(const uint, ranks)[0]);
    const float min_score = -value_of(AT(const uint, ranks)[1]);
    for (wide y = get_group_id(0); y < args.h; y += get_num_groups(0))
        for (wide x = ITEM; x < args.w; x += GROUP) {
            global float *score = AT(float, map) + y * args.row_stride + x;
            const float stretched = convi_stretched(*score, min_score, max_score);
            *score =
                *score <= max_score && (stretched > 1 || (*score == max_score && stretched > 0))
                    ? 1
                    : stretched;
        }
}
