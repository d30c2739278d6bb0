/*
 * Tests each CPU microkernel by itself, as dav1d's checkasm does.
 *
 * A check is a function that draws a random problem, allocates its buffers and calls one kernel. A
 * trial runs it twice from one seed: first as the reference, and then on the back end under test.
 * It then compares every buffer, and the canaries around each. The reference is the scalar back
 * end's kernel, or a plain loop where the operands' layout depends on the instruction set.
 */
#ifndef CONV_TESTS_KERNELS_TRIAL_H
#define CONV_TESTS_KERNELS_TRIAL_H

#include "base/arith.h"
#include "base/types.h"
#include "harness.h"
#include "kernels/kernels.h"

#include <float.h>

extern struct trial {
    const convi_kernels *tested, *active; /* `active` is the scalar table in the reference run. */
    bool is_reference;
    int lanes; /* Of the tested table, in both runs. */
    int row;   /* The row to test, in a table of kernels. */
} trial;

/* Finds the tables. Returns false, and skips the case, if the back end is a GPU. */
bool trials_begin(void);

enum { TRIALS = 160 };
void run_trials(const char *name, void (*check)(void), int count);
#define RUN(check) run_trials(#check, check, TRIALS)
/* Loops `trial.row` over a table that ends with a NULL `member`. */
#define FOR_EACH_KERNEL(table, member)                                                             \
    for (trial.row = 0; trial.tested->table[trial.row].member; trial.row++)

/* Coverage. USE() and CALL() yield a function pointer, and record that its slot was called. */
void mark_called(const void *slot);
#define USE(slot) (mark_called(&(slot)), (slot))
#define CALL(member) (mark_called(&trial.tested->member), trial.active->member)

/* Fails for each function pointer in `bytes` bytes that is neither NULL nor was called. */
void check_called(const char *name, const void *slots, size_t bytes);
#define CHECK_CALLED(slots) check_called(#slots, &(slots), sizeof(slots))

/* Stops the build when a struct that mixes pointers with data gains a member. */
#define ASSERT_MEMBERS(type, pointers, ints)                                                       \
    _Static_assert(sizeof(type) == ((pointers) + ((ints) * sizeof(int) + sizeof(void *) - 1) /     \
                                                     sizeof(void *)) *                             \
                                       sizeof(void *),                                             \
                   "tests/kernels must cover each member of " #type)

/* Random choices, which are the same in both runs. Ranges include both ends. */
int draw(ptrdiff_t low, ptrdiff_t high);
bool chance(int percent);
int sweep(int low, int high); /* Takes every value in turn, over the trials of a check. */
int any_count(void);          /* Sweeps from 1 to over two groups of four vectors. */
float fraction(void);         /* A multiple of 1/64 from -1 to 1. */
conv_type any_sample_type(void);
convi_activation any_activation(void);

/*
 * Buffers, which last for the trial. Each touches a guard page, or else starts at a random
 * misalignment. These three start as poison, which is a huge number in a floating-point type.
 */
void *output(conv_type type, ptrdiff_t count);
void *aligned_output(conv_type type, ptrdiff_t count);
void *scratch(conv_type type, ptrdiff_t count); /* Only its canaries are checked. */

/*
 * Fractions. Sums of up to 4096 of their products are exact in f32, in any order and with or
 * without FMA, so such results are compared exactly.
 */
float *fractions(ptrdiff_t count);
float *hard_fractions(ptrdiff_t count); /* Some trials add NaN, infinities and zeros. */
float *any_floats(ptrdiff_t count); /* Those too, with all 24 bits, a wide range and extremes. */
void *samples(conv_type type, ptrdiff_t count); /* Any integers, or fractions. */

double get(conv_type type, const void *array, ptrdiff_t index);
void put(conv_type type, void *array, ptrdiff_t index, double value); /* Rounds and saturates. */

/* Adds a kernel's return value to what is compared. */
void result(double value);

/* Leaves out of the comparison floats that a kernel may overwrite with anything. */
void discard(float *first, ptrdiff_t count);

/* Lets this trial's floating-point values differ by absolute + relative * abs(reference). */
void tolerate(double absolute, double relative);

/* The elements that `count` rows span, from the start of the first to the end of the last. */
static inline ptrdiff_t span(ptrdiff_t count, ptrdiff_t stride, ptrdiff_t length)
{
    return (count - 1) * stride + length;
}

static inline ptrdiff_t whole_vectors(ptrdiff_t count)
{
    return convi_round_up(count, trial.lanes);
}

/* Rows of at least `min_columns`, in steps of `unit`, with a random stride. */
convi_area any_area(int rows, int min_columns, int unit);

static inline ptrdiff_t area_span(convi_area area)
{
    return span(area.rows, area.stride, area.columns);
}

#endif
