/* Parsers for the values of options, each with the type of the field that it fills. */
#ifndef CONV_APPS_OPTION_VALUES_H
#define CONV_APPS_OPTION_VALUES_H

#include "command.h"

#include <conv/convolution.h>

typedef struct size_2d {
    int64_t height, width;
} size_2d;

/* N gives all three sides, and HxW a depth of 1. Only a volume uses the depth. */
typedef struct size_3d {
    int64_t depth, height, width;
    bool names_depth; /* It was given as DxHxW. */
} size_3d;

typedef struct pad_setting {
    bool given;
    int64_t top, left, bottom, right;
    int64_t front, back; /* Only a volume uses these. */
    bool names_depth;    /* It was given as six numbers. */
} pad_setting;

typedef struct border_setting {
    conv_border border;
    double value;
    bool valid;
} border_setting;

/* The values of an option that may be repeated. It is never freed. */
typedef struct text_list {
    size_t count;
    const char **items;
} text_list;

typedef struct region {
    int64_t top, left, height, width;
} region;

value_parser parse_another_text; /* text_list */
value_parser parse_border;       /* border_setting */
value_parser parse_fraction;     /* double, from 0 to 1 */
value_parser parse_region;       /* region, from X,Y,W,H */
value_parser parse_switch;       /* bool */
value_parser parse_text;         /* const char * */
value_parser parse_count;        /* int64_t, from 1 */
value_parser parse_real;         /* double, finite in f32 */
value_parser parse_size;         /* size_2d, from N or HxW */
value_parser parse_size_3d;      /* size_3d, from N, HxW or DxHxW */
value_parser parse_pad;          /* pad_setting, from P, T,L,B,R or T,L,B,R,FRONT,BACK */

conv_window window_of(size_3d stride, size_3d dilation, pad_setting pad);
conv_depth_window depth_window_of(size_3d stride, size_3d dilation, pad_setting pad);

/* Refuses an option's value that names a depth, unless --volume is given. */
bool check_depth_has_volume(bool names_depth, bool is_volume);

bool parse_integer(const char *text, int64_t min, int64_t max, int64_t *value);

/* Finds the text among words separated by '|'. */
bool parse_choice(const char *text, const char *choices, int *index);

#endif
