/* The part of vec.h that is the same for AVX2 and AVX-512. `vec` and vec_set() come first. */
#ifndef CONVI_X86_H
#define CONVI_X86_H

/* Pins a value in a register here, or gcc may repeat its load, or reorder FMAs and spill. */
INLINE vec vec_keep(vec a)
{
    __asm__ volatile("" : "+v"(a));
    return a;
}

/* Left to choose the instruction's form, gcc moves the sums between registers and spills them. */
INLINE vec vec_add_product(vec sum, vec a, vec b)
{
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

typedef vec vec_factor;

INLINE vec_factor vec_load_factor(const float *from)
{
    return vec_set(*from);
}

INLINE vec vec_add_scaled(vec sum, vec a, vec_factor b)
{
    return vec_add_product(sum, a, b);
}

/* clang 14 cannot print an address operand. */
#ifdef __clang__
#define PREFETCH(level, address) __builtin_prefetch((const void *)(address), 0, 3 - (level))
#else
#define PREFETCH(level, address) __asm__ volatile("prefetcht" #level " %a0" : : "p"(address))
#endif

/* Into the second-level cache, and into the first. Any address will do. */
INLINE void prefetch_far(uintptr_t address)
{
    PREFETCH(1, address);
}

INLINE void prefetch_near(uintptr_t address)
{
    PREFETCH(0, address);
}

INLINE void stream_fence(void)
{
    __asm__ volatile("sfence" : : : "memory");
}

#endif
