/*
 * How a net represents each of ONNX's element types.
 *
 *     float                      f32; an input may be u8, u16 or i16
 *     8 and 16 bits, and bool    as float, which holds each of their values exactly
 *     int32 and int64            i64, and constant for each plan
 *     double                     f32, and also f64 where it is constant
 *
 * A value without a declared type is computed as float or as int64, whichever it is held as.
 */
#ifndef CONVI_NET_GRAPH_ELEMENT_H
#define CONVI_NET_GRAPH_ELEMENT_H

#include <conv/net.h>

#include <stdbool.h>

#define CONVI_ELEMENT_UNDECLARED ((conv_element)0)

static inline bool convi_is_narrow_integer(conv_element element)
{
    return element >= CONV_ELEMENT_UINT8 && element <= CONV_ELEMENT_INT16;
}

static inline bool convi_is_wide_integer(conv_element element)
{
    return element == CONV_ELEMENT_INT32 || element == CONV_ELEMENT_INT64;
}

static inline bool convi_is_element(conv_element element)
{
    return (element >= CONV_ELEMENT_FLOAT && element <= CONV_ELEMENT_INT64) ||
           element == CONV_ELEMENT_BOOL || element == CONV_ELEMENT_DOUBLE;
}

/* Wraps a value into the range of an integer type, in two's complement. */
static inline int64_t convi_wrap_integer(int64_t value, conv_element element)
{
    switch (element) {
    case CONV_ELEMENT_UINT8:
        return (uint8_t)value;
    case CONV_ELEMENT_INT8:
        return (int8_t)value;
    case CONV_ELEMENT_UINT16:
        return (uint16_t)value;
    case CONV_ELEMENT_INT16:
        return (int16_t)value;
    case CONV_ELEMENT_INT32:
        return (int32_t)value;
    default:
        return value;
    }
}

#endif
