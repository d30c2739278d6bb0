/* Random problems, drawn from families of shapes so that every tuned path is hit often. */
#ifndef CONV_TESTS_GENERATE_H
#define CONV_TESTS_GENERATE_H

#include "problem.h"

/* A valid problem whose image is shrunk until it takes about `budget` multiply-adds at most. */
problem generate_problem(rng *random, double budget);

/* As generate_problem(), but always a layer of a network. */
problem generate_layer(rng *random, double budget);

/* As generate_problem(), but always a tall image that is a few pixels wide. */
problem generate_tall(rng *random, double budget);

/* Any problem, with an input or an output in f64. */
problem generate_f64(rng *random, double budget);

#endif
