/* Real images, against results that other programs computed. */
#include "harness.h"
#include "images.h"
#include "match_config.h"
#include "reference.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LINE_BYTES = 256, MAX_FIELDS = 8 };

typedef struct table {
    FILE *file;
    char line[LINE_BYTES], *field[MAX_FIELDS];
} table;

static const char *data_path(const char *folder, const char *name)
{
    char relative[LINE_BYTES];
    snprintf(relative, sizeof relative, "%s/%s", folder, name);
    return test_data(relative);
}

/* Closes the table after its last row. */
static bool next_row(table *t)
{
    if (!fgets(t->line, sizeof t->line, t->file)) {
        fclose(t->file);
        return false;
    }
    char *at = t->line;
    for (int i = 0; i < MAX_FIELDS; i++) {
        t->field[i] = at;
        at += strcspn(at, "\t,\r\n");
        if (*at)
            *at++ = '\0';
    }
    return true;
}

/* Skips the case if the data or the reader is missing. */
static bool open_table(const char *folder, const char *name, table *t)
{
    if (!CONV_HAS_PNG)
        test_skip("this build reads no PNG");
    const char *path = CONV_HAS_PNG ? data_path(folder, name) : NULL;
    if (!path)
        return false;
    t->file = fopen(path, "r");
    REQUIRE(t->file && next_row(t));
    return true;
}

static double number(const table *t, int field)
{
    return strtod(t->field[field], NULL);
}

static guarded load(const char *folder, const char *name)
{
    guarded out;
    const char *why;
    if (!load_test_image(data_path(folder, name), &out, &why)) {
        FAIL("%s", why);
        test_abandon();
    }
    return out;
}

static void check_listed(const char *name, bool is_rotated, const hit_list *hits)
{
    table rows;
    int64_t count = 0;
    REQUIRE(open_table("match", name, &rows));
    for (; next_row(&rows); count++) {
        const double x = number(&rows, 0), y = number(&rows, 1);
        bool found = false;
        for (const conv_hit *hit = hits->at; hit < hits->at + hits->count; hit++)
            found |= is_rotated ? hypot(hit->cx - x, hit->cy - y) <= 1 &&
                                      fabs(hit->angle - number(&rows, 2)) <= 1 &&
                                      fabs(hit->score - number(&rows, 3)) <= 0.02
                                : hit->x == x && hit->y == y &&
                                      fabs(hit->score - number(&rows, 2)) <= 1e-5;
        if (!found)
            FAIL("no hit agrees with the one at x %g, y %g", x, y);
    }
    CHECK_EQUAL(hits->count, count);
}

TEST(data_gives_the_listed_hits)
{
    enum { NAME, IMAGE, TEMPLATE, EXPECTED, ROTATED, MIN_SCORE };
    table cases;
    if (!open_table("match", "cases.tsv", &cases))
        return;
    conv_context *ctx = test_context(2);
    while (next_row(&cases)) {
        scene s = scene_of(load("match", cases.field[IMAGE]));
        const conv_tensor part = s.parts[scene_add(&s, load("match", cases.field[TEMPLATE]))].image;
        const bool is_rotated = strcmp(cases.field[ROTATED], "yes") == 0;
        const bool is_large = s.frame.view.size[2] * part.size[2] > 100000;
        s.options.threshold = number(&cases, MIN_SCORE);
        s.options.angle_from = is_rotated ? -180 : 0;
        s.options.angle_to = is_rotated ? 180 : 0;
        FOR_EACH_MATCH_CONFIG(w, ctx)
        {
            test_note("%s, configuration %d", cases.field[NAME], w.index);
            hit_list hits = {0};
            const bool is_slow = is_large && w.algorithm && strcmp(w.algorithm, "direct") == 0;
            if (!is_slow && search_with(&w, &s, conv_matcher_find, &hits))
                check_listed(cases.field[EXPECTED], is_rotated, &hits);
            free(hits.at);
        }
        scene_destroy(&s);
    }
    conv_context_destroy(ctx);
}

TEST(data_crops_on_white_and_black_are_found_over_angles)
{
    static const char *const PHOTOGRAPHS[] = {"coins.png", "text.png", "paper.png"};
    table cases;
    if (!open_table("match", "cases.tsv", &cases))
        return;
    fclose(cases.file);
    conv_context *ctx = test_context(2);
    const match_config w = match_config_default(ctx);
    rng random = {test_seed()};
    for (int i = 0; i < 3 + test_scaled(30) && !test_failed(); i++) {
        test_note("crop %d", i);
        scene s = scene_of(load("match", PHOTOGRAPHS[i % 3]));
        const int64_t side = random_int(&random, 24, 64);
        scene_cut(&s, random_int(&random, 0, 100), random_int(&random, 0, 300), side, side);
        guarded_destroy(&s.frame);
        s.frame =
            noise_image(&random, CONV_U8, 1, 120, 120, LAYOUT_PLANAR, i % 2 * 255, i % 2 * 255);
        const int64_t y = random_int(&random, 0, 120 - side),
                      x = random_int(&random, 0, 120 - side);
        scene_paste(&s, 0, y, x, &random, 0);
        s.options.angle_from = -10;
        s.options.angle_to = 10;
        hit_list hits;
        if (search_with(&w, &s, conv_matcher_find, &hits) && CHECK(hits.count > 0))
            CHECK(hits.at->y == (double)y && hits.at->x == (double)x && hits.at->angle == 0 &&
                  hits.at->score == 1);
        free(hits.at);
        scene_destroy(&s);
    }
    conv_context_destroy(ctx);
}

TEST(data_gives_the_stored_map)
{
    table cases;
    if (!open_table("match", "cases.tsv", &cases))
        return;
    fclose(cases.file);
    conv_context *ctx = test_context(2);
    scene s = scene_of(load("match", "text.png"));
    scene_add(&s, load("match", "text.template.png"));
    guarded stored = load("match", "text.zncc.npy");
    guarded map = guarded_create(
        conv_tensor_dense(NULL, CONV_F32, (int)stored.view.rank, stored.view.size), GUARD_AT_END);
    conv_matcher *matcher;
    REQUIRE_OK(conv_matcher_create(ctx, s.parts, 1, NULL, &matcher));
    CHECK_OK(conv_matcher_maps(matcher, &s.frame.view, &map.view, NULL));
    FOR_EACH_ROW (map.view, n, c, y)
        for (int64_t x = 0; x < map.view.size[3] && !test_failed(); x++)
            CHECK_THAT(fabs(reference_load(&map.view, n, c, y, x) -
                            reference_load(&stored.view, n, c, y, x)),
                       <=, 1e-3);
    conv_matcher_destroy(matcher);
    guarded_destroy(&map);
    guarded_destroy(&stored);
    scene_destroy(&s);
    conv_context_destroy(ctx);
}

TEST(data_gives_the_digits_that_were_drawn)
{
    table pages;
    if (!open_table("digits", "expected.tsv", &pages))
        return;
    conv_context *ctx = test_context(2);
    while (next_row(&pages)) {
        scene s = scene_of(load("digits", pages.field[0]));
        for (char name[] = "0.png"; name[0] <= '9'; name[0]++)
            scene_add(&s, load("digits/glyphs", name));
        FOR_EACH_MATCH_CONFIG(w, ctx)
        {
            hit_list hits;
            char text[LINE_BYTES] = "", *at = text;
            if (!search_with(&w, &s, conv_matcher_read, &hits))
                continue;
            for (int64_t i = 0; i < hits.count && i < LINE_BYTES / 2 - 1; i++) {
                if (i > 0 && hits.at[i].line != hits.at[i - 1].line)
                    *at++ = ' ';
                *at++ = (char)('0' + hits.at[i].index);
            }
            CHECK_TEXT(text, pages.field[1]);
            free(hits.at);
        }
        scene_destroy(&s);
    }
    conv_context_destroy(ctx);
}
