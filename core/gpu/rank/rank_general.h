/*
 * The fallback for every rank filter, with 64-bit indices. A median is found by bisection on the
 * keys. The includer also defines divmod_wide() and store_converted(args, out, index, bits).
 */
#ifndef CONVI_GPU_RANK_GENERAL_H
#define CONVI_GPU_RANK_GENERAL_H

/* How a window's keys lie on either side of a pivot, which counts as below. */
typedef struct split {
    convi_index count_below;
    word max_below, min_above;
} split;

INLINE split split_window(const convi_rank_args *a, GLOBAL const sample *in,
                          GLOBAL const unsigned char *footprint, convi_rank_point at, word pivot)
{
    split s = {0, 0, TOP_KEY};
    convi_rank_point from = at;
    for (convi_index z = 0; z < a->z.taps; z++) {
        from.z = tap_index(a, &a->z, at.z, z);
        for (convi_index y = 0; y < a->y.taps; y++) {
            from.y = tap_index(a, &a->y, at.y, y);
            ROLLED
            for (convi_index x = 0; x < a->x.taps; x++) {
                if (a->boxes && !*footprint++)
                    continue;
                from.x = tap_index(a, &a->x, at.x, x);
                const word key = load_key(a, in, from);
                s.count_below += key <= pivot;
                s.max_below = max(s.max_below, key <= pivot ? key : 0);
                s.min_above = min(s.min_above, key <= pivot ? TOP_KEY : key);
            }
        }
    }
    return s;
}

INLINE word window_key(const convi_rank_args *a, GLOBAL const sample *in,
                       GLOBAL const unsigned char *footprint, convi_rank_point at)
{
    word high = split_window(a, in, footprint, at, TOP_KEY).max_below;
    if ((IS_FLOAT && high == TOP_KEY) || !a->is_median)
        return high;
    const split zeros = split_window(a, in, footprint, at, 0);
    const convi_index rank = (a->count + (a->nan_is_missing ? zeros.count_below : 0)) / 2;
    word low = zeros.count_below > rank ? high = 0 : zeros.min_above;
    while (low < high) {
        const split s = split_window(a, in, footprint, at, low + (high - low) / 2);
        high = s.count_below > rank ? s.max_below : high;
        low = s.count_below > rank ? low : s.min_above;
    }
    return high;
}

INLINE void rank_output(const convi_rank_args *a, GLOBAL const sample *in, GLOBAL sample *out,
                        GLOBAL const sample *residual, GLOBAL const unsigned char *footprint,
                        convi_index index)
{
    convi_rank_point at;
    at.c = divmod_wide(&index, a->out.c == 1 ? a->channels : 1);
    at.x = divmod_wide(&index, a->x.outputs);
    at.y = divmod_wide(&index, a->y.outputs);
    at.z = divmod_wide(&index, a->z.outputs);
    at.c += divmod_wide(&index, a->out.c == 1 ? 1 : a->channels);
    at.n = index;
    const sample bits = finish(a, in, residual, at, window_key(a, in, footprint, at));
    if (a->out_type < 0)
        out[dot_point(at, a->out)] = bits;
    else
        store_converted(a, out, dot_point(at, a->out), bits);
}

#endif
