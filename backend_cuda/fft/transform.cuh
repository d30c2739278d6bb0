/* Fourier transforms of the points that one thread holds in registers. None is scaled. */
#ifndef CONVI_CUDA_TRANSFORM_CUH
#define CONVI_CUDA_TRANSFORM_CUH

namespace convi::fft
{

enum direction { FORWARD, INVERSE };

/* Returns a * b for FORWARD, and a * conj(b) for INVERSE. */
template <direction DIRECTION> __device__ __forceinline__ float2 multiply(float2 a, float2 b)
{
    const float sine = DIRECTION == FORWARD ? b.y : -b.y;
    return {fmaf(a.x, b.x, -a.y * sine), fmaf(a.x, sine, a.y * b.x)};
}

/* cos(2 pi i / 32) for |i| <= 16. In an unrolled loop it folds to a constant. */
__device__ __forceinline__ float cosine(int i)
{
    const float quarter[] = {1,
                             0.98078528040f,
                             0.92387953251f,
                             0.83146961230f,
                             0.70710678119f,
                             0.55557023302f,
                             0.38268343237f,
                             0.19509032202f,
                             0};
    i = i < 0 ? -i : i;
    return i <= 8 ? quarter[i] : -quarter[16 - i];
}

/*
 * A radix-2 FFT of up to 32 points, STRIDE apart, in place and in natural order. A butterfly is 4
 * adds or 6 FMAs.
 */
template <int POINTS, int STRIDE, direction DIRECTION>
__device__ __forceinline__ void transform(float2 *v)
{
    if constexpr (POINTS > 1) {
        transform<POINTS / 2, 2 * STRIDE, DIRECTION>(v);
        transform<POINTS / 2, 2 * STRIDE, DIRECTION>(v + STRIDE);
        float2 joined[POINTS];
#pragma unroll
        for (int k = 0; k < POINTS / 2; k++) {
            const float2 even = v[2 * STRIDE * k];
            float2 odd = v[2 * STRIDE * k + STRIDE];
            float2 &sum = joined[k], &difference = joined[k + POINTS / 2];
            if (4 * k == POINTS)
                odd = DIRECTION == FORWARD ? float2{odd.y, -odd.x} : float2{-odd.y, odd.x};
            if (k == 0 || 4 * k == POINTS) {
                sum = {even.x + odd.x, even.y + odd.y};
                difference = {even.x - odd.x, even.y - odd.y};
            } else {
                const float c = cosine(32 / POINTS * k);
                const float s = (DIRECTION == FORWARD ? -1.f : 1.f) * cosine(8 - 32 / POINTS * k);
                sum = {fmaf(c, odd.x, fmaf(-s, odd.y, even.x)),
                       fmaf(c, odd.y, fmaf(s, odd.x, even.y))};
                difference = {fmaf(2, even.x, -sum.x), fmaf(2, even.y, -sum.y)};
            }
        }
#pragma unroll
        for (int k = 0; k < POINTS; k++)
            v[STRIDE * k] = joined[k];
    }
}

} // namespace convi::fft

#endif
