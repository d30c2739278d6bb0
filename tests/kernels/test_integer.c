/* The microkernels that filter in integer lanes, against plain loops. */
#include "trial.h"

#include "base/border.h"

enum { MAX_SIDE = 9, MAX_PAIRS = (MAX_SIDE + 2) * MAX_SIDE };

/* A filter as the microkernels take it, and as a matrix of weights. */
typedef struct filter {
    convi_integer_filter packed;
    conv_type in;
    int weights[MAX_SIDE][MAX_SIDE];
    int divisor;
    convi_tap_pair pairs[MAX_PAIRS];
} filter;

static void draw_filter(filter *f, conv_type in, int height, int width)
{
    *f = (filter){{.height = height, width, draw(1, 4) * (ptrdiff_t)conv_type_size(in)}, .in = in};
    f->packed.sign_flip = in == CONV_U16 ? 0x8000 : 0;
    f->packed.pairs = f->pairs;
}

/* Divides by 2^shift. Call this after the weights are drawn. */
static void draw_epilogue(filter *f, bool is_narrow)
{
    const int shift = draw(1, 4);
    int total = 0;
    for (int i = 0; i < MAX_SIDE * MAX_SIDE; i++)
        total += f->weights[i / MAX_SIDE][i % MAX_SIDE];
    f->divisor = 1 << shift;
    f->packed.epilogue = (convi_integer_epilogue){
        f->in == CONV_U8 && chance(50) ? CONV_I16 : f->in, CONVI_ROUND_EVEN,
        f->packed.sign_flip * total + (is_narrow ? 0 : f->divisor / 2), .shift = shift};
}

static void draw_list(filter *f, bool is_symmetric)
{
    convi_integer_filter *p = &f->packed;
    p->pair_count = draw(1, 4);
    for (int i = 0; i < 2 * p->pair_count; i++) {
        const int y = draw(0, p->height - 1), x = draw(0, p->width - 1), weight = draw(-3, 4);
        f->pairs[i / 2].weights[i % 2] = (int16_t)weight;
        f->pairs[i / 2].y[i % 2] = (uint8_t)y;
        f->pairs[i / 2].x[i % 2] = (uint8_t)x;
        f->weights[y][x] += weight;
        f->weights[p->height - 1 - y][p->width - 1 - x] += is_symmetric && i > 0 ? weight : 0;
    }
}

static void draw_dense(filter *f)
{
    const int width = f->packed.width;
    for (int i = 0; i < f->packed.height * width; i++) {
        const int y = i / width, x = i % width;
        f->weights[y][x] = draw(-3, 4);
        f->pairs[(y / 2 * width + x) * 2].weights[y % 2] = (int16_t)f->weights[y][x];
        f->pairs[((y + 1) / 2 * width + x) * 2 + 1].weights[1 - y % 2] = (int16_t)f->weights[y][x];
    }
}

static convi_integer_tile draw_tile(conv_type in, conv_type out, int rows, ptrdiff_t count,
                                    int in_rows, ptrdiff_t in_count)
{
    const ptrdiff_t in_stride = in_count + draw(0, 3), out_stride = count + draw(0, 3);
    convi_integer_tile t = {.in = samples(in, span(in_rows, in_stride, in_count))};
    t.out = output(out, span(rows, out_stride, count));
    t.in_stride_bytes = in_stride * (ptrdiff_t)conv_type_size(in);
    t.out_stride_bytes = out_stride * (ptrdiff_t)conv_type_size(out);
    t.rows = rows;
    t.count = count;
    t.in_ahead_bytes = t.out_ahead_bytes = draw(0, 1);
    return t;
}

static convi_integer_tile draw_windows(const filter *f)
{
    const convi_integer_filter *p = &f->packed;
    const int bytes = (int)conv_type_size(f->in), group = convi_vector_bytes(trial.lanes) / bytes;
    const int rows = draw(1, 9), count = sweep(group, 3 * group) + (chance(15) ? 1024 : 0);
    return draw_tile(f->in, p->epilogue.type, rows, count, rows + p->height - 1,
                     count + (p->width - 1) * p->pixel_bytes / bytes);
}

static void filter_plainly(const filter *f, const convi_integer_tile *t)
{
    const convi_integer_filter *p = &f->packed;
    for (ptrdiff_t i = 0; i < t->rows * t->count; i++) {
        const ptrdiff_t y = i / t->count, x = i % t->count;
        double sum = 0;
        for (int row = 0; row < p->height; row++)
            for (int column = 0; column < p->width; column++)
                sum +=
                    f->weights[row][column] *
                    get(f->in, t->in + (y + row) * t->in_stride_bytes + column * p->pixel_bytes, x);
        put(p->epilogue.type, t->out + y * t->out_stride_bytes, x, sum / f->divisor);
    }
}

static void run_filter(convi_integer_kernel *kernel, const filter *f)
{
    const convi_integer_tile t = draw_windows(f);
    if (trial.is_reference)
        filter_plainly(f, &t);
    else
        kernel(&f->packed, &t);
}

static conv_type any_type_of(bool is_words)
{
    return !is_words ? CONV_U8 : chance(50) ? CONV_U16 : CONV_I16;
}

static void check_in_registers(void)
{
    static const int BINOMIAL[3][7] = {{1, 2, 1}, {1, 4, 6, 4, 1}};
    const int shape = trial.row % 3, size = trial.row / 3 % 3, is_words = trial.row / 9;
    const int taps = 3 + 2 * size, *binomial = BINOMIAL[size];
    filter f;
    draw_filter(&f, is_words && shape != CONVI_ANY_TAPS ? CONV_U16 : any_type_of(is_words), taps,
                taps);
    int total = 0;
    for (int i = 0; i < taps; i++) {
        f.packed.row[i] = (int16_t)draw(-2, 2);
        f.packed.column[i] = (int16_t)draw(-2, 2);
    }
    for (int y = 0; y < taps; y++)
        for (int x = 0; x < taps; x++)
            total += f.weights[y][x] = shape == CONVI_BOX_TAPS ? 1
                                       : shape == CONVI_BINOMIAL_TAPS
                                           ? binomial[y] * binomial[x]
                                           : f.packed.column[y] * f.packed.row[x];
    draw_epilogue(&f, !is_words);
    if (shape != CONVI_ANY_TAPS) {
        f.divisor = total;
        f.packed.epilogue.type = f.in;
    }
    run_filter(USE(trial.tested->integer->in_registers[is_words][size][shape]), &f);
}

static void check_symmetric_in_registers(void)
{
    const int size = draw(0, 2), taps = 3 + 2 * size;
    convi_integer_kernel *const *kernels = trial.tested->integer->symmetric_in_registers[size];
    const bool is_narrow = chance(50) && kernels[1];
    filter f;
    convi_integer_filter *p = &f.packed;
    draw_filter(&f, CONV_U8, taps, taps);
    p->line_shift = is_narrow ? 0 : draw(0, 8);
    p->line_offset = draw(0, (1 << p->line_shift) - 1);
    for (int i = 0; i <= taps / 2; i++) {
        p->row[i] = p->row[taps - 1 - i] = (int16_t)(draw(-2, 4) * (1 << p->line_shift));
        p->column[i] = p->column[taps - 1 - i] = (int16_t)draw(-2, 4);
    }
    for (int i = 0; i < taps * taps; i++)
        f.weights[i / taps][i % taps] =
            p->column[i / taps] * p->row[i % taps] / (1 << p->line_shift);
    draw_epilogue(&f, false);
    run_filter(USE(kernels[is_narrow]), &f);
}

static void check_one_pass(void)
{
    const int height = draw(1, MAX_SIDE), width = draw(1, MAX_SIDE), is_words = draw(0, 1);
    const bool is_dense = chance(50);
    const convi_integer_kernels *k = trial.tested->integer;
    filter f;
    draw_filter(&f, any_type_of(is_words), height, width);
    if (is_dense)
        draw_dense(&f);
    else
        draw_list(&f, false);
    draw_epilogue(&f, !is_dense && !is_words);
    run_filter(is_dense ? USE(k->dense[is_words]) : USE(k->listed[is_words]), &f);
}

/* The order of a line depends on the instruction set, so the two passes are checked together. */
static void check_two_passes(void)
{
    const int height = draw(1, MAX_SIDE), width = draw(1, MAX_SIDE), kind = draw(0, 2);
    const bool is_dense = chance(50);
    const convi_integer_kernels *k = trial.tested->integer;
    filter row, column, both;
    draw_filter(&both, CONV_U8, height, width);
    draw_filter(&row, CONV_U8, 1, width);
    draw_filter(&column, CONV_U8, height, 1);
    row.packed.pixel_bytes = both.packed.pixel_bytes;
    draw_list(&row, kind == 2);
    if (is_dense)
        draw_dense(&column);
    else
        draw_list(&column, true);
    for (int i = 0; i < height * width; i++)
        both.weights[i / width][i % width] =
            column.weights[i / width][0] * row.weights[0][i % width];
    draw_epilogue(&both, false);
    column.packed.epilogue = both.packed.epilogue;

    convi_integer_tile second = draw_windows(&both), first = second;
    first.rows += height - 1;
    first.out_stride_bytes = 2 * convi_round_up(first.count, convi_vector_bytes(trial.lanes));
    first.out = scratch(CONV_U8, first.rows * first.out_stride_bytes);
    if (trial.is_reference) {
        filter_plainly(&both, &second);
        return;
    }
    second.in = first.out;
    second.in_stride_bytes = first.out_stride_bytes;
    (kind == 0   ? USE(k->narrow_to_lines)
     : kind == 1 ? USE(k->wide_to_lines)
                 : USE(k->symmetric_to_lines))(&row.packed, &first);
    (is_dense ? USE(k->dense_from_lines) : USE(k->symmetric_from_lines))(&column.packed, &second);
}

static void check_halve(void)
{
    const conv_type type = chance(20) ? CONV_F64 : any_sample_type();
    const int channels = draw(1, convi_min(4, 4 * trial.lanes / (int)conv_type_size(type)));
    const int pixel_bytes = channels * (int)conv_type_size(type);
    const int min_width = convi_is_integer(type) ? 1 : (4 * trial.lanes - 1) / pixel_bytes + 1;
    const int rows = draw(1, 3), count = channels * (min_width + sweep(0, 149));
    convi_halving h = convi_halving_of(type, channels);
    h.scale = chance(50) ? 1 : 0.25f;
    const convi_integer_tile t = draw_tile(type, type, rows, count, 2 * rows, 2 * count);
    if (!trial.is_reference)
        USE(trial.tested->integer->halve)(&h, &t);
    for (int i = 0; trial.is_reference && i < rows * count; i++) {
        const int y = i / count, x = i % count;
        double sum = 0;
        for (int tap = 0; tap < 4; tap++)
            sum += get(type, t.in + (2 * y + tap / 2) * t.in_stride_bytes,
                       (x / channels * 2 + tap % 2) * channels + x % channels);
        put(type, t.out + y * t.out_stride_bytes, x, sum / 4);
    }
}

/* One whole piece lies on each side, and the rows to stage reach past both ends of the image. */
static void check_stage(void)
{
    enum { PIECE = 16 };
    const int bytes = sweep(PIECE, 200), height = draw(1, 5), rows = height + 4;
    convi_border_piece pieces[2] = {{.to = -PIECE}, {.to = bytes}};
    for (int i = 0; i < 2 * PIECE; i++) {
        pieces[i / PIECE].from = draw(-1, bytes - PIECE);
        pieces[i / PIECE].indices[i % PIECE] = (uint8_t)draw(0, PIECE - 1);
    }
    convi_staging s = {samples(CONV_U8, height * bytes),
                       bytes,
                       height,
                       bytes,
                       .top = -2,
                       .rows = rows,
                       .begin = -PIECE,
                       .end = bytes + PIECE,
                       .pieces = {pieces, pieces + 1},
                       .piece_counts = {1, 1},
                       .to_stride_bytes = bytes + 2 * PIECE};
    s.border = (conv_border)draw(CONV_BORDER_REPLICATE, CONV_BORDER_WRAP);
    s.to = output(CONV_U8, rows * s.to_stride_bytes);
    if (!trial.is_reference)
        USE(trial.tested->integer->stage)(&s);
    for (ptrdiff_t i = 0; trial.is_reference && i < rows * s.to_stride_bytes; i++) {
        const ptrdiff_t x = i % s.to_stride_bytes - PIECE, y = i / s.to_stride_bytes + s.top;
        const char *row = s.image + convi_border_index(s.border, y, height) * bytes;
        const convi_border_piece *piece = x < 0 ? pieces : x >= bytes ? pieces + 1 : NULL;
        const int index = piece ? piece->indices[x - piece->to] : 0;
        s.to[i] = (char)(!piece ? row[x] : piece->from < 0 ? index : row[piece->from + index]);
    }
}

TEST(kernels_integer)
{
    if (!trials_begin())
        return;
    if (!trial.tested->integer->stage) {
        test_skip("the scalar back end has no integer lanes");
        return;
    }
    for (trial.row = 0; trial.row < 2 * 3 * CONVI_REGISTER_FILTERS; trial.row++)
        if (trial.tested->integer->in_registers[trial.row / 9][trial.row / 3 % 3][trial.row % 3])
            RUN(check_in_registers);
    RUN(check_symmetric_in_registers);
    RUN(check_one_pass);
    RUN(check_two_passes);
    RUN(check_halve);
    RUN(check_stage);
    CHECK_CALLED(*trial.tested->integer);
}
