/*
 * 3x3 rank filters, and 5x5 minima and maxima of integers, from registers at the speed of memory. A
 * thread takes a vector of samples in each of a few rows. Short keys are packed, a vector's first
 * half with its second, so that a pixel's neighbours are whole words. Floats are their own keys.
 */
#include "backend_cuda/epilogue.cuh"
#include "backend_cuda/rank/kernels.cuh"
#include "backend_cuda/runtime/op.cuh"

namespace convi::rank
{
namespace
{

constexpr int THREADS = 128, WORDS = 4, MAX_PIXEL = 4;

/* A thread's rows. A small image is bound by the latency of one thread, so it gets fewer. */
constexpr int MANY_ROWS = 4, FEW_ROWS = 2;
constexpr ptrdiff_t SMALL_SAMPLES = 1 << 21;

/* The indices that a border reads at one and at two steps from an axis, or -1 for a constant. */
struct border_indices {
    int before[2], after[2];
};

struct vectors_arguments {
    convi_rank_args args;
    const void *in;
    void *out;
    border_indices y, x;
    int width, height; /* In samples. */
    int vector_bytes;
    bool has_vectors;
    convi_divisor vectors, bands, slices, planes;
    int threads;
};

template <int COUNT> struct alignas(4 * COUNT) words {
    unsigned at[COUNT];
};

template <int BYTES, int PIXEL, int RADIUS, int ROWS> struct vectors_code : code_for<BYTES> {
    using code = code_for<BYTES>;
    using sample = typename code::sample;
    /* In samples. A halo is a vector of whole words. */
    static constexpr int PER_WORD = 4 / BYTES, LENGTH = WORDS * code::LANES;
    static constexpr int REACH = RADIUS * PIXEL, LINES = ROWS + 2 * RADIUS;
    static constexpr int HALO = REACH > 4 ? 8 : REACH > 2 ? 4 : REACH > PER_WORD ? REACH : PER_WORD;
    static_assert(HALO <= LENGTH);
    using vector = words<LENGTH / PER_WORD>;
    using halo = words<HALO / PER_WORD>;

    /* Samples as they lie in memory. */
    struct row {
        halo left, right;
        vector middle;

        __device__ unsigned &word_of(int i)
        {
            return i < 0        ? left.at[(HALO + i) / PER_WORD]
                   : i < LENGTH ? middle.at[i / PER_WORD]
                                : right.at[(i - LENGTH) / PER_WORD];
        }
    };

    struct keys {
        unsigned at[WORDS + 2 * REACH];
    };

    INLINE unsigned repeated(convi_index bits)
    {
        return unsigned(bits) * (UINT_MAX / sample(-1));
    }

    /* Turns samples into keys, and back. For a float it also turns -0 into 0. */
    INLINE unsigned flipped(const vectors_arguments &a, unsigned bits)
    {
        return code::IS_FLOAT
                   ? __float_as_uint(fmaf(__uint_as_float(bits), a.args.flip ? -1 : 1, 0))
                   : bits ^ repeated(a.args.flip);
    }

    INLINE int source_row(const vectors_arguments &a, int y)
    {
        const int before = y == -1 ? a.y.before[0] : a.y.before[1];
        const int after = y == a.height ? a.y.after[0] : a.y.after[1];
        const int from = y < a.height ? y : after;
        return y < 0 ? before : from;
    }

    /* The sample that a row's border reads at `i`, which counts from either end of the row. */
    INLINE int border_column(const vectors_arguments &a, int i)
    {
        const int before = i < -PIXEL ? a.x.before[1] * PIXEL + PIXEL : a.x.before[0] * PIXEL;
        const int after = i < PIXEL ? a.x.after[0] * PIXEL : a.x.after[1] * PIXEL - PIXEL;
        return i < 0 ? before + PIXEL + i : after + min(i, REACH - 1);
    }

    template <bool IS_LEFT>
    INLINE void load_border(const vectors_arguments &a, const sample *const *lines, row *rows)
    {
        UNROLL
        for (int r = 0; r < LINES; r++) {
            (IS_LEFT ? rows[r].left : rows[r].right) = {};
            UNROLL
            for (int i = IS_LEFT ? -REACH : 0; i < (IS_LEFT ? 0 : REACH); i++)
                add_sample(a, lines[r], border_column(a, i), IS_LEFT ? i : LENGTH + i, rows[r]);
        }
    }

    /* A negative index is in a constant border. The load is made anyway, to avoid a branch. */
    INLINE void add_sample(const vectors_arguments &a, const sample *line, int from, int i, row &r)
    {
        const unsigned loaded = line[max(from, 0)];
        r.word_of(i) |= (from < 0 ? unsigned(a.args.border_bits) : loaded)
                        << (i + HALO) % PER_WORD * 8 * BYTES;
    }

    INLINE void load_vectors(const vectors_arguments &a, const sample *const *lines, int x,
                             row *rows)
    {
        const bool is_first = x == 0, is_last = x + LENGTH == a.width;
        UNROLL
        for (int r = 0; r < LINES; r++) {
            const sample *at = lines[r] + x;
            rows[r].left = *reinterpret_cast<const halo *>(at + (is_first ? 0 : -HALO));
            rows[r].middle = *reinterpret_cast<const vector *>(at);
            rows[r].right = *reinterpret_cast<const halo *>(at + (is_last ? 0 : LENGTH));
        }
        if (is_first)
            load_border<true>(a, lines, rows);
        if (is_last)
            load_border<false>(a, lines, rows);
    }

    INLINE void load_samples(const vectors_arguments &a, const sample *const *lines, int x,
                             row *rows)
    {
        UNROLL
        for (int r = 0; r < LINES; r++)
            rows[r] = {};
        UNROLL
        for (int i = -REACH; i < LENGTH + REACH; i++) {
            const int after = border_column(a, max(x + i - a.width, 0));
            const int inside = x + i < a.width ? x + i : after;
            const int from = i < 0 && x == 0 ? border_column(a, i) : inside;
            UNROLL
            for (int r = 0; r < LINES; r++)
                add_sample(a, lines[r], from, i, rows[r]);
        }
    }

    /* A byte fills its lane by being doubled. */
    INLINE keys keys_of(const vectors_arguments &a, row samples, bool is_constant)
    {
        keys k;
        UNROLL
        for (int i = -HALO; i < LENGTH + HALO; i += PER_WORD) {
            const unsigned bits = is_constant ? repeated(a.args.border_bits) : samples.word_of(i);
            samples.word_of(i) = flipped(a, bits);
        }
        UNROLL
        for (int i = -REACH; i < WORDS + REACH; i++) {
            const int first_byte = (i + HALO) % PER_WORD * BYTES;
            const int selector = first_byte * 0x1111 + (BYTES == 1 ? 0x4400 : 0x5410);
            k.at[REACH + i] = code::IS_FLOAT ? samples.word_of(i)
                                             : __byte_perm(samples.word_of(i),
                                                           samples.word_of(i + WORDS), selector);
        }
        return k;
    }

    INLINE vector vector_of(const vectors_arguments &a, const unsigned (&k)[WORDS])
    {
        constexpr int LOWS = 0x5410, HIGHS = 0x7632, BY_LANE = 0x6240;
        vector v;
        if constexpr (BYTES == 1) {
            const unsigned front = __byte_perm(k[0], k[1], BY_LANE);
            const unsigned back = __byte_perm(k[2], k[3], BY_LANE);
            v = {__byte_perm(front, back, LOWS), __byte_perm(front, back, HIGHS)};
        } else if constexpr (BYTES == 2) {
            v = {__byte_perm(k[0], k[1], LOWS), __byte_perm(k[2], k[3], LOWS),
                 __byte_perm(k[0], k[1], HIGHS), __byte_perm(k[2], k[3], HIGHS)};
        } else {
            v = {k[0], k[1], k[2], k[3]};
        }
        UNROLL
        for (unsigned &bits : v.at)
            bits = flipped(a, bits);
        return v;
    }

    /* Both of these pass NaN on. */
    INLINE unsigned upper(unsigned a, unsigned b)
    {
        return code::IS_FLOAT ? __float_as_uint(max_or_nan(__uint_as_float(a), __uint_as_float(b)))
                              : code::lanes_max(a, b);
    }

    INLINE unsigned lower(unsigned a, unsigned b)
    {
        return code::IS_FLOAT ? __float_as_uint(min_or_nan(__uint_as_float(a), __uint_as_float(b)))
                              : code::lanes_min(a, b);
    }

    INLINE unsigned lowest(unsigned a, unsigned b, unsigned c)
    {
        return lower(lower(a, b), c);
    }

    INLINE unsigned highest(unsigned a, unsigned b, unsigned c)
    {
        return upper(upper(a, b), c);
    }

    INLINE unsigned middle(unsigned a, unsigned b, unsigned c)
    {
        return code::IS_FLOAT ? upper(lower(a, b), lower(upper(a, b), c))
                              : a ^ b ^ c ^ lowest(a, b, c) ^ highest(a, b, c);
    }

    /* Once its rows are sorted, a window's median is that of a diagonal of its sorted columns. */
    INLINE unsigned median_word(const keys *rows, int i)
    {
        unsigned low[3], mid[3], high[3];
        UNROLL
        for (int r = 0; r < 3; r++) {
            const unsigned *taps = rows[r].at + i;
            low[r] = lowest(taps[0], taps[PIXEL], taps[2 * PIXEL]);
            mid[r] = middle(taps[0], taps[PIXEL], taps[2 * PIXEL]);
            high[r] = highest(taps[0], taps[PIXEL], taps[2 * PIXEL]);
        }
        return middle(highest(low[0], low[1], low[2]), middle(mid[0], mid[1], mid[2]),
                      lowest(high[0], high[1], high[2]));
    }

    /* Windows share the maxima of their rows as common subexpressions. */
    INLINE unsigned maximum_word(const keys *rows, int i)
    {
        unsigned all = 0;
        UNROLL
        for (int r = 0; r <= 2 * RADIUS; r++) {
            unsigned across = rows[r].at[i];
            UNROLL
            for (int tap = 1; tap <= 2 * RADIUS; tap++)
                across = upper(across, rows[r].at[i + tap * PIXEL]);
            all = r > 0 ? upper(all, across) : across;
        }
        return all;
    }

    template <bool IS_MEDIAN>
    INLINE void filter(const vectors_arguments &a, const sample *in, sample *out, int y, int x)
    {
        const sample *lines[LINES];
        UNROLL
        for (int r = 0; r < LINES; r++)
            lines[r] = in + ptrdiff_t(max(source_row(a, y + r - RADIUS), 0)) * int(a.args.in.y);
        const int beyond = a.width - x - LENGTH;
        row loaded[LINES];
        await_previous_kernel<TRIGGER_FIRST>();
        if (a.has_vectors && (beyond == 0 || beyond >= HALO))
            load_vectors(a, lines, x, loaded);
        else
            load_samples(a, lines, x, loaded);
        keys rows[LINES];
        UNROLL
        for (int r = 0; r < LINES; r++)
            rows[r] = keys_of(a, loaded[r], source_row(a, y + r - RADIUS) < 0);
        out += ptrdiff_t(y) * int(a.args.out.y) + x;
        UNROLL
        for (int r = 0; r < ROWS && y + r < a.height; r++, out += int(a.args.out.y)) {
            unsigned results[WORDS];
            UNROLL
            for (int i = 0; i < WORDS; i++)
                results[i] = IS_MEDIAN ? median_word(rows + r, i) : maximum_word(rows + r, i);
            const vector v = vector_of(a, results);
            if (a.has_vectors && x + LENGTH <= a.width) {
                *reinterpret_cast<vector *>(out) = v;
                continue;
            }
            UNROLL
            for (int i = 0; i < LENGTH; i++)
                if (x + i < a.width)
                    out[i] = sample(v.at[i / PER_WORD] >> i % PER_WORD * 8 * BYTES);
        }
    }
};

/* The resident blocks that leave a thread enough registers. */
constexpr int min_blocks(int halo_bytes, int rows)
{
    return halo_bytes > 4 && rows == MANY_ROWS ? 4 : 6;
}

template <int BYTES, int PIXEL, int RADIUS, int ROWS, bool IS_MEDIAN>
__global__ __launch_bounds__(THREADS, min_blocks(BYTES *PIXEL *RADIUS, ROWS)) void vectors_kernel(
    const __grid_constant__ vectors_arguments a)
{
    using code = vectors_code<BYTES, PIXEL, RADIUS, ROWS>;
    int index = blockIdx.x * THREADS + threadIdx.x;
    if (index >= a.threads)
        return;
    const int x = fast_divmod(index, a.vectors) * code::LENGTH;
    const int y = fast_divmod(index, a.bands) * ROWS;
    const auto *in = static_cast<const typename code::sample *>(a.in);
    auto *out = static_cast<typename code::sample *>(a.out);
    if (index > 0) {
        const int z = fast_divmod(index, a.slices), c = fast_divmod(index, a.planes);
        in += code::dot_point({index, c, z}, a.args.in);
        out += code::dot_point({index, c, z}, a.args.out);
    }
    code::template filter<IS_MEDIAN>(a, in, out, y, x);
}

void bind(vectors_arguments &a, const convi_operands &at)
{
    a.in = convi_pointer(at.in);
    a.out = convi_pointer(at.out);
    a.has_vectors &= (uintptr_t(a.in) | uintptr_t(a.out)) % a.vector_bytes == 0;
}

using vectors_plan = launch_plan<vectors_arguments>;

template <int BYTES, int PIXEL, int RADIUS> auto maximum_kernel(int rows)
{
    return rows == FEW_ROWS ? vectors_kernel<BYTES, PIXEL, RADIUS, FEW_ROWS, false>
                            : vectors_kernel<BYTES, PIXEL, RADIUS, MANY_ROWS, false>;
}

template <int PIXEL = MAX_PIXEL> auto kernel_for(const convi_problem &p, int pixel, int rows)
{
    if constexpr (PIXEL > 1)
        if (pixel < PIXEL)
            return kernel_for<PIXEL - 1>(p, pixel, rows);
    return with_bytes<4>(p.in.type, [&](auto bytes) {
        constexpr int BYTES = decltype(bytes)::value;
        if constexpr (BYTES < 4)
            if (p.x.taps == 5)
                return maximum_kernel<BYTES, PIXEL, 2>(rows);
        return convi_is_median(&p) ? vectors_kernel<BYTES, PIXEL, 1, MANY_ROWS, true>
                                   : maximum_kernel<BYTES, PIXEL, 1>(rows);
    });
}

border_indices border_of(const convi_problem &p, ptrdiff_t size)
{
    const auto at = [&](ptrdiff_t i) { return int(convi_border_index(p.border, i, size)); };
    return {{at(-1), at(-2)}, {at(size), at(size + 1)}};
}

bool has_vectors(const convi_layout &l, int pixel, int length)
{
    return (l.n_stride | (pixel > 1 ? 0 : l.c_stride) | l.d_stride | l.h_stride) % length == 0;
}

bool takes_window(const convi_problem &p)
{
    const bool may_be_5x5 = !convi_is_median(&p) && convi_is_integer(p.in.type);
    const ptrdiff_t side = may_be_5x5 && p.x.taps == 5 ? 5 : 3;
    return p.x.taps == side && p.y.taps == side && p.z.taps == 1 && p.x.pad == side / 2 &&
           p.y.pad == side / 2 && !p.rank.footprint;
}

convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    if (!takes_window(*p))
        return convi_decline("it needs a centred 3x3 square, or 5x5 for an extreme of integers");
    if (p->rank.skips_missing || p->epilogue.has_residual)
        return convi_decline("it takes no missing data and no top-hat");
    const bool merges = convi_is_interleaved(&p->in) && convi_is_interleaved(&p->out);
    if (merges ? p->in.c > MAX_PIXEL : p->in.w_stride != 1 || p->out.w_stride != 1)
        return convi_decline("it needs packed rows of up to 4 channels");
    if (const char *why_not = convi_rank_check_tiles(p))
        return convi_decline(why_not);
    const int pixel = merges ? int(p->in.c) : 1, width = int(p->in.w) * pixel;
    const int length = convi_is_integer(p->in.type) ? 2 * WORDS : WORDS;
    const bool is_small = convi_element_count(&p->in) < SMALL_SAMPLES;
    const int rows = is_small && !convi_is_median(p) ? FEW_ROWS : MANY_ROWS;
    const ptrdiff_t vectors = convi_div_up(width, length), bands = convi_div_up(p->in.h, rows);
    const ptrdiff_t threads = p->in.n * p->in.c / pixel * convi_slices(&p->in) * bands * vectors;
    if (!fits_views(*p, 1, 1) || threads > INT32_MAX - THREADS)
        return convi_decline(TOO_LARGE_FOR_INT);
    const vectors_arguments a = {convi_rank_start(p, CONVI_RANK_SQUARE).args,
                                 nullptr,
                                 nullptr,
                                 border_of(*p, p->in.h),
                                 border_of(*p, p->in.w),
                                 width,
                                 int(p->in.h),
                                 length * int(convi_element_bytes(&p->in)),
                                 has_vectors(p->in, pixel, length) &&
                                     has_vectors(p->out, pixel, length),
                                 convi_make_divisor(vectors),
                                 convi_make_divisor(bands),
                                 convi_make_divisor(convi_slices(&p->in)),
                                 convi_make_divisor(p->in.c / pixel),

                                 int(threads)};
    set_config(config,
               vectors_plan{kernel_for(*p, pixel, rows), a, blocks_for(threads, THREADS), THREADS});
    const convi_rank_limits limits = convi_cuda_rank.limits(ctx);
    /* A 5x5 of pixels over 4 bytes runs out of registers: 8.8 us at 640x480x3 u16 on an H100. */
    const double wide_cost = pixel * convi_element_bytes(&p->in) > 4 ? 5 : 1.7;
    const double cycles = rows * ((a.has_vectors ? 1 : 3) * (p->x.taps == 5 ? wide_cost : 1) +
                                  (convi_is_median(p) ? 0.75 : 0));
    return convi_takes(
        convi_rank_seconds(&limits, p, blocks_for(threads, THREADS), THREADS, 0, THREADS * cycles));
}

constexpr auto prepare = prepare_plan<vectors_plan>;

} // namespace
} // namespace convi::rank

const convi_algorithm convi_cuda_rank_vectors = {"rank-vectors", CONVI_TYPES_WITHIN_F32,
                                                 convi::rank::configure, convi::rank::prepare};
