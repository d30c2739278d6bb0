/* Parses the numbers, sizes, regions and choices that options take. */
#include "option_values.h"

#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Reads up to `capacity` separated integers. Returns their count, or 0 if the text is malformed. */
static int read_list(const char *text, char separator, int64_t *values, int capacity)
{
    for (int count = 0; count < capacity && isdigit((unsigned char)*text);) {
        char *end;
        errno = 0;
        values[count++] = strtoll(text, &end, 10);
        if (errno != 0 || (*end != '\0' && tolower((unsigned char)*end) != separator))
            return 0;
        if (*end == '\0')
            return count;
        text = end + 1;
    }
    return 0;
}

bool parse_integer(const char *text, int64_t min, int64_t max, int64_t *value)
{
    if (read_list(text, ',', value, 1) == 1 && *value >= min && *value <= max)
        return true;
    if (max == INT64_MAX)
        return FAIL("expected a whole number from %" PRId64, min);
    return FAIL("expected a whole number from %" PRId64 " to %" PRId64, min, max);
}

bool parse_choice(const char *text, const char *choices, int *index)
{
    *index = 0;
    for (const char *word = choices; *word; ++*index) {
        const size_t length = strcspn(word, "|");
        if (strlen(text) == length && strncmp(text, word, length) == 0)
            return true;
        word += length + (word[length] == '|');
    }
    return FAIL("expected %s", choices);
}

bool parse_switch(const char *text, void *field)
{
    (void)text;
    *(bool *)field = true;
    return true;
}

bool parse_text(const char *text, void *field)
{
    *(const char **)field = text;
    return *text || FAIL("the value is empty");
}

bool parse_another_text(const char *text, void *field)
{
    text_list *list = field;
    const char **grown = realloc(list->items, (list->count + 1) * sizeof *grown);

    if (!grown)
        return FAIL("no memory for the value");
    list->items = grown;
    return parse_text(text, &grown[list->count++]);
}

bool parse_count(const char *text, void *field)
{
    return parse_integer(text, 1, INT64_MAX, field);
}

bool parse_real(const char *text, void *field)
{
    double *value = field;
    char *end;

    *value = strtod(text, &end);
    return (end != text && *end == '\0' && fabs(*value) <= FLT_MAX) ||
           FAIL("expected a finite number, such as 1.5");
}

bool parse_fraction(const char *text, void *field)
{
    const double *value = field;
    return (parse_real(text, field) && *value >= 0 && *value <= 1) ||
           FAIL("expected a number from 0 to 1");
}

bool parse_region(const char *text, void *field)
{
    int64_t numbers[4];

    if (read_list(text, ',', numbers, 4) != 4 || numbers[2] == 0 || numbers[3] == 0)
        return FAIL("expected X,Y,W,H: whole numbers, with X and Y from 0 and W and H from 1");
    *(region *)field = (region){numbers[1], numbers[0], numbers[3], numbers[2]};
    return true;
}

bool parse_size(const char *text, void *field)
{
    int64_t sides[2];
    const int count = read_list(text, 'x', sides, 2);

    if (count == 0 || sides[0] == 0 || sides[count - 1] == 0)
        return FAIL("expected a whole number from 1, or HxW such as 3x5");
    *(size_2d *)field = (size_2d){sides[0], sides[count - 1]};
    return true;
}

bool parse_size_3d(const char *text, void *field)
{
    int64_t sides[3];
    const int count = read_list(text, 'x', sides, 3);

    if (count == 0 || sides[0] == 0 || sides[count / 2] == 0 || sides[count - 1] == 0)
        return FAIL("expected a whole number from 1, or HxW such as 3x5, or with --volume DxHxW");
    *(size_3d *)field =
        (size_3d){count == 2 ? 1 : sides[0], sides[count == 3], sides[count - 1], count == 3};
    return true;
}

bool parse_pad(const char *text, void *field)
{
    int64_t sides[6] = {0};
    const int count = read_list(text, ',', sides, 6);

    for (int i = 1; count == 1 && i < 6; i++)
        sides[i] = sides[0];
    if (count != 1 && count != 4 && count != 6)
        return FAIL("expected a whole number from 0, or four as T,L,B,R, or with --volume "
                    "T,L,B,R,FRONT,BACK");
    *(pad_setting *)field =
        (pad_setting){true, sides[0], sides[1], sides[2], sides[3], sides[4], sides[5], count == 6};
    return true;
}

bool parse_border(const char *text, void *field)
{
    enum { VALID = CONV_BORDER_WRAP + 1 };
    border_setting *setting = field;
    int index;

    *setting = (border_setting){.border = CONV_BORDER_CONSTANT};
    if (strncmp(text, "constant:", 9) == 0)
        return parse_real(text + 9, &setting->value);
    if (strcmp(text, "constant") == 0)
        return true;
    /* In the order of conv_border. */
    if (!parse_choice(text, "zero|replicate|reflect|reflect101|wrap|valid|constant:V", &index))
        return false;
    setting->valid = index == VALID;
    setting->border = setting->valid ? CONV_BORDER_CONSTANT : (conv_border)index;
    return true;
}

bool check_depth_has_volume(bool names_depth, bool is_volume)
{
    return is_volume || !names_depth || FAIL("a value for the depth needs --volume");
}

conv_depth_window depth_window_of(size_3d stride, size_3d dilation, pad_setting pad)
{
    return (conv_depth_window){stride.depth, dilation.depth, pad.front, pad.back};
}

conv_window window_of(size_3d stride, size_3d dilation, pad_setting pad)
{
    return (conv_window){stride.height, stride.width, dilation.height, dilation.width,
                         pad.top,       pad.left,     pad.bottom,      pad.right};
}
