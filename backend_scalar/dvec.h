/* Vectors of doubles with one lane, which ARMv7 uses too, and their contracts for all back ends. */
#ifndef CONVI_DVEC_H
#define CONVI_DVEC_H

#define DOUBLE_LANES 1

typedef double dvec; /* Takes the operators +, - and *. */

INLINE dvec dvec_set(double a)
{
    return a;
}

INLINE dvec dvec_load(const double *from)
{
    return *from;
}

INLINE void dvec_store(double *to, dvec a)
{
    *to = a;
}

INLINE dvec dvec_load_f32(const float *from)
{
    return *from;
}

INLINE void dvec_store_f32(float *to, dvec a)
{
    *to = (float)a;
}

/* a * b + c, fused where the instruction set can. */
INLINE dvec dvec_fma(dvec a, dvec b, dvec c)
{
    return a * b + c;
}

/* As vec_add_product(). */
INLINE dvec dvec_add_product(dvec sum, dvec a, dvec b)
{
    return a * b + sum;
}

/* Transposes DOUBLE_LANES rows of as many doubles. */
INLINE void dvec_transpose(double *to, ptrdiff_t to_stride, const double *from,
                           ptrdiff_t from_stride)
{
    (void)to_stride, (void)from_stride;
    *to = *from;
}

/* The inclusive prefix sum of the lanes. */
INLINE dvec dvec_running_sum(dvec a)
{
    return a;
}

/* Broadcasts the last lane. */
INLINE dvec dvec_last(dvec a)
{
    return a;
}

#endif
