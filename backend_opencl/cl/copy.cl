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

/* `ranks` start as 0, and receive those of the greatest score and the greatest negated one. */
KERNEL range(const stretch_job args, INPUT(map), OUTPUT(ranks))
{
    local float partials[GROUP];
    float greatest = -INFINITY, least = INFINITY;
    for (wide y = get_group_id(0); y < args.h; y += get_num_groups(0))
        for (wide x = ITEM; x < args.w; x += GROUP) {
            const float score = AT(const float, map)[y * args.row_stride + x];
            greatest = isfinite(score) ? fmax(greatest, score) : greatest;
            least = isfinite(score) ? fmin(least, score) : least;
        }
    greatest = team_reduce(partials, MAXIMUM, greatest, ITEM, GROUP, 1);
    least = -team_reduce(partials, MAXIMUM, -least, ITEM, GROUP, 1);
    if (ITEM == 0) {
        atomic_max(AT(uint, ranks), rank_of(greatest));
        atomic_max(AT(uint, ranks) + 1, rank_of(-least));
    }
}

/* A device's division need not give exactly 1 for equal numbers. */
KERNEL rescale(const stretch_job args, OUTPUT(map), INPUT(ranks))
{
    const float greatest = value_of(AT(const uint, ranks)[0]);
    const float least = -value_of(AT(const uint, ranks)[1]);
    for (wide y = get_group_id(0); y < args.h; y += get_num_groups(0))
        for (wide x = ITEM; x < args.w; x += GROUP) {
            global float *score = AT(float, map) + y * args.row_stride + x;
            const float stretched = convi_stretched(*score, least, greatest);
            *score = *score <= greatest && (stretched > 1 || (*score == greatest && stretched > 0))
                         ? 1
                         : stretched;
        }
}
