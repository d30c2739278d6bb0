/* Symbols of different sizes, set closely, on sloping lines. */
#include "harness.h"
#include "match_config.h"

#include <stdlib.h>
#include <string.h>

enum { DOT = 2, MARGIN = 2, ROWS = 7, PAPER = 220, INK = 40 };

/* Drawn with dots of 2x2 pixels. The template leaves out the first `top` rows, which are blank. */
static const struct glyph {
    char name;
    int top;
    const char *rows[ROWS];
} GLYPHS[] = {
    {'H', 0, {"#...#", "#...#", "#...#", "#####", "#...#", "#...#", "#...#"}},
    {'E', 0, {"####", "#...", "#...", "###.", "#...", "#...", "####"}},
    {'F', 0, {"####", "#...", "#...", "###.", "#...", "#...", "#..."}},
    {'i', 0, {"#", ".", "#", "#", "#", "#", "#"}},
    {'o', 3, {"", "", "", ".##.", "#..#", "#..#", ".##."}},
    {':', 2, {"", "", "##", "##", "..", "##", "##"}},
    {'.', 5, {"", "", "", "", "", "##", "##"}},
};

static int width_of(const struct glyph *g)
{
    return DOT * (int)strlen(g->rows[ROWS - 1]);
}

static void print(const conv_tensor *page, const struct glyph *g, int64_t top, int64_t left,
                  rng *random, double noise)
{
    for (int y = DOT * g->top; y < DOT * ROWS; y++)
        for (int x = 0; x < width_of(g); x++)
            if (g->rows[y / DOT][x / DOT] == '#')
                tensor_store(page, 0, 0, top + y, left + x,
                             INK + random_real(random, -noise, noise));
}

static scene blank_page(rng *random, int64_t h, int64_t w)
{
    scene s = scene_of(noise_image(random, CONV_U8, 1, h, w, LAYOUT_PLANAR, PAPER - 8, PAPER + 8));
    for (const struct glyph *g = GLYPHS; g < GLYPHS + COUNT_OF(GLYPHS); g++) {
        const guarded image = noise_image(random, CONV_U8, 1, DOT * (ROWS - g->top) + 2 * MARGIN,
                                          width_of(g) + 2 * MARGIN, LAYOUT_PLANAR, PAPER, PAPER);
        print(&image.view, g, MARGIN - DOT * g->top, MARGIN, random, 0);
        scene_add(&s, image);
    }
    return s;
}

/* Neighbours share their margins, so that the boxes of two i's overlap by a third. */
static void print_text(const scene *s, const char *text, double top, double slope, rng *random)
{
    int64_t x = 5;
    for (; *text; text++) {
        const struct glyph *g = GLYPHS;
        while (*text != ' ' && *text != '\n' && g->name != *text)
            g++;
        if (*text == g->name)
            print(&s->frame.view, g, lround(top + slope * (double)x), x, random, 8);
        x = *text == '\n' ? 5 : x + width_of(g) + MARGIN;
        top += *text == '\n' ? 21 : 0;
    }
}

static void format_text(const hit_list *hits, char *text, const char *end)
{
    for (const conv_hit *hit = hits->at; hit < hits->at + hits->count && text + 2 < end; hit++) {
        if (hit > hits->at && hit->line != hit[-1].line && CHECK_EQUAL(hit->line, hit[-1].line + 1))
            *text++ = '\n';
        *text++ = (char)(hit->index == CONV_UNREAD ? '?' : GLYPHS[hit->index].name);
    }
    *text = '\0';
}

TEST(match_reads_narrow_and_small_symbols_on_sloping_lines)
{
    static const char PRINTED[] = ".HiiiF:Eo.EFoHHi:ooE.FHEiF\n"
                                  "EHoF.iiHE            oHF\n"
                                  "                   Fo:E\n"
                                  "oo..H";
    static const char READ[] = ".HiiiF:Eo.EFoHHi:ooE.FHEiF\nEHoF.iiHEoHF\nFo:E\noo..H";
    conv_context *ctx = test_context(2);
    rng random = {test_seed()};
    for (int slope = -1; slope <= 1; slope++) {
        test_note("slope %d", slope);
        scene s = blank_page(&random, 150, 280);
        print_text(&s, PRINTED, 32, 0.09 * slope, &random);
        s.find.mark_unread = 1;
        FOR_EACH_MATCH_CONFIG(w, ctx)
        {
            hit_list hits;
            char text[2 * sizeof PRINTED];
            if (!search_with(&w, &s, conv_matcher_read, &hits))
                continue;
            format_text(&hits, text, text + sizeof text);
            CHECK_TEXT(text, READ);
            free(hits.at);
        }
        scene_destroy(&s);
    }
    conv_context_destroy(ctx);
}

static void blot(const scene *s, int64_t y, int64_t x, int64_t h, int64_t w, rng *random)
{
    const conv_tensor box = conv_tensor_region(s->frame.view, y, x, h, w);
    tensor_fill(&box, random, INK - 8, INK + 8);
}

/* An H is 10 pixels wide and 14 high, and they are 12 apart. A space takes as much room. */
TEST(match_marks_the_ink_that_it_cannot_read)
{
    conv_context *ctx = test_context(2);
    rng random = {test_seed()};
    scene s = blank_page(&random, 110, 130);
    for (int line = 0; line < 3; line++)
        print_text(&s, line < 2 ? "HHHHHHH" : "HH HH", 12 + 34 * line, 0, &random);
    blot(&s, 12, 5, 14, 10, &random);   /* The first symbol, */
    blot(&s, 12, 41, 14, 22, &random);  /* two in the middle, */
    blot(&s, 46, 77, 14, 10, &random);  /* and the last. */
    blot(&s, 38, 29, 30, 10, &random);  /* Taller than the line. */
    blot(&s, 0, 104, 110, 26, &random); /* The dark around the label is no symbol, */
    blot(&s, 70, 33, 36, 2, &random);   /* and nor is a rule between two words. */
    for (int marks = 0; marks < 2; marks++) {
        s.find.mark_unread = marks;
        match_config w = match_config_default(ctx);
        w.frame = test_backend_is_gpu() ? ON_DEVICE : IN_PLACE;
        s.options.threshold = 0.9;
        hit_list hits;
        char text[64];
        if (search_with(&w, &s, conv_matcher_read, &hits)) {
            format_text(&hits, text, text + sizeof text);
            CHECK_TEXT(text, marks ? "?HH??HH\nHH?HHH?\nHHHH" : "HHHH\nHHHHH\nHHHH");
            if (marks && hits.count > 0)
                CHECK(hits.at->x == 5 && hits.at->y == 12 && hits.at->width == 10 &&
                      hits.at->height == 14 && hits.at->score == 0);
        }
        free(hits.at);
    }
    scene_destroy(&s);
    conv_context_destroy(ctx);
}

TEST(match_reads_nothing_on_a_blank_page)
{
    conv_context *ctx = test_context(1);
    rng random = {test_seed()};
    scene s = blank_page(&random, 40, 40);
    hit_list hits;
    if (search_with(&(match_config){.ctx = ctx}, &s, conv_matcher_read, &hits))
        CHECK_EQUAL(hits.count, 0);
    free(hits.at);
    scene_destroy(&s);
    conv_context_destroy(ctx);
}
