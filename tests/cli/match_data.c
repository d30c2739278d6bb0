/* conv match and conv digits on real images and on the demo's frame, on each back end. */
#include "command.h"
#include "files/table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Returns the number in a row's named column, or NAN if there is no such column. */
static double cell(const table *from, size_t row, const char *column)
{
    for (size_t i = 0; i < from->rows[0].cell_count && i < from->rows[row].cell_count; i++)
        if (strcmp(from->rows[0].cells[i], column) == 0)
            return strtod(from->rows[row].cells[i], NULL);
    return NAN;
}

static bool agrees(const table *expected, size_t e, const table *found, size_t f, double position,
                   double score)
{
    for (size_t i = 0; i < expected->rows[0].cell_count; i++) {
        const char *column = expected->rows[0].cells[i];
        if (!(fabs(cell(expected, e, column) - cell(found, f, column)) <=
              (strcmp(column, "score") == 0 ? score : position)))
            return false;
    }
    return true;
}

/* The last output has one hit for each row of a CSV file, and no others. */
static void check_hits(const char *path, double position_tolerance, double score_tolerance)
{
    table expected, found;

    if (!ended_with(0, NULL))
        return;
    REQUIRE(table_load(path, &expected) && expected.row_count > 1);
    REQUIRE(table_parse(last_output(), strlen(last_output()), &found));
    CHECK_EQUAL(found.row_count, expected.row_count);
    for (size_t e = 1; e < expected.row_count; e++) {
        int partners = 0;
        for (size_t f = 1; f < found.row_count; f++)
            partners += agrees(&expected, e, &found, f, position_tolerance, score_tolerance);
        if (partners != 1)
            FAIL("%d hits agree with row %zu of %s:\n%s", partners, e, path, last_output());
    }
    table_free(&expected);
    table_free(&found);
}

static bool load_cases(const char *name, table *cases)
{
    const char *path = needs(CONV_HAS_PNG, "libpng") ? test_data(name) : NULL;

    if (path)
        REQUIRE(table_load(path, cases) && cases->row_count > 1);
    return path != NULL;
}

TEST(values_of_hits_in_real_images)
{
    enum { IMAGE = 1, TEMPLATE, EXPECTED, ROTATED, MIN_SCORE };
    char name[256];
    table cases;

    if (!load_cases("match/cases.tsv", &cases))
        return;
    for (size_t i = 1; i < cases.row_count; i++) {
        char *const *cells = cases.rows[i].cells;
        const bool is_rotated = strcmp(cells[ROTATED], "yes") == 0;
        shell("cd \"$CONV_TEST_DATA/match\"; conv match %s --template %s --min-score %s %s "
              "--backend %s",
              cells[IMAGE], cells[TEMPLATE], cells[MIN_SCORE], is_rotated ? "--angle -180:180" : "",
              test_backend());
        snprintf(name, sizeof name, "match/%s", cells[EXPECTED]);
        check_hits(test_data(name), is_rotated ? 1 : 0, is_rotated ? 0.02 : 1e-4);
    }
    table_free(&cases);
}

TEST(values_of_digits)
{
    char expected[256];
    table cases;

    if (!load_cases("digits/expected.tsv", &cases))
        return;
    for (size_t i = 1; i < cases.row_count; i++) {
        snprintf(expected, sizeof expected, "%s\n", cases.rows[i].cells[1]);
        for (char *space; (space = strchr(expected, ' '));)
            *space = '\n';
        shell("cd \"$CONV_TEST_DATA/digits\"; conv digits %s --glyphs glyphs --backend %s",
              cases.rows[i].cells[0], test_backend());
        if (ended_with(0, NULL))
            CHECK_TEXT(last_output(), expected);
    }
    table_free(&cases);
}

TEST(values_of_a_scratched_number)
{
    if (!needs(CONV_HAS_PNG, "libpng") || !test_data("cases/scratched.png"))
        return;
    shell("cd \"$CONV_TEST_DATA/cases\"; "
          "conv digits scratched.png --glyphs scratched.glyphs --backend %s",
          test_backend());
    if (ended_with(0, NULL))
        CHECK_TEXT(last_output(), "8??2188500\n");
}

TEST(the_demo_finds_the_planted_welds)
{
    shell("$CONV_TEST_EMULATOR \"${CONV_TEST_COMMAND%%/*}/conv-example-make-welds\" frame.pgm "
          "weld.pgm >planted.csv && conv match frame.pgm --template weld.pgm");
    check_hits("planted.csv", 1, 0);
}
