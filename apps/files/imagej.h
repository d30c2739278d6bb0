/*
 * ImageJ's properties: labels, display ranges, palettes and regions. One tag holds the blocks, and
 * another their sizes. The first block is "IJIJ", then a type and a count for each run of blocks.
 */
#ifndef CONV_APPS_IMAGEJ_H
#define CONV_APPS_IMAGEJ_H

#include "files/image.h"

/* Checks the two parts as they were read, and gives them the machine's byte order. */
void imagej_check_properties(image *out);

#endif
