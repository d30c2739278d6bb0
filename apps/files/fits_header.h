/* The cards of a FITS header. Each has a keyword of 8 characters, "= ", a value and a comment. */
#ifndef CONV_APPS_FITS_HEADER_H
#define CONV_APPS_FITS_HEADER_H

#include "files/metadata.h"

#include <stdio.h>

enum { CARD_BYTES = 80, KEYWORD_BYTES = 8, FITS_MAX_AXES = 9 };

/* The axis, from 1, if the keyword is the root, a digit and perhaps a letter; otherwise 0. */
int card_axis(const char *card, const char *root);

/* NaN if the value is no number. */
double card_number(const char *card);

/* Writes the card with another number, and keeps its comment as far as there is room. */
void card_write_number(FILE *file, const char *card, double value);

/* The first card with the keyword that `card` begins with, or NULL. */
const char *header_find(blob header, const char *card);

#endif
