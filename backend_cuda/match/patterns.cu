#include "backend_cuda/match/patterns.cuh"

#include <algorithm>
#include <tuple>

namespace convi::score
{
namespace
{

/* Only counts them if `spans` is NULL. */
ptrdiff_t list_spans(const convi_packed_template &given, span *spans)
{
    ptrdiff_t count = 0;
    for (int y = 0; y < given.h; y++)
        for (int x = 0; x < given.w; x++) {
            const int first = x;
            while (x < given.w && (!given.mask || given.mask[y * given.w + x]))
                x++;
            if (x > first && spans)
                spans[count] = {y, first, x - first};
            count += x > first;
        }
    return count;
}

int compare_windows(const convi_packed_template &a, const convi_packed_template &b)
{
    const auto key = [](const convi_packed_template &of) {
        return std::make_tuple(size_class(of.h, of.w), of.h, of.w, of.mask != nullptr);
    };
    if (key(a) != key(b))
        return key(a) < key(b) ? -1 : 1;
    return a.mask ? memcmp(a.mask, b.mask, a.h * a.w) : 0;
}

/* Allows for the scorer's error, which for an SSD is bounded by the SSD and the deviation. */
float min_merit(conv_method method, const convi_packed_template &given)
{
    const double threshold = given.threshold;
    const double merit = method == CONV_SSD
                             ? -threshold - 3e-5 * (fabs(threshold) + given.centred_energy)
                             : threshold;
    return nextafterf(float(merit), -INFINITY);
}

void describe(const convi_score_problem &problem, templ &made)
{
    const convi_packed_template &given = problem.templates[made.index];
    const int h = int(given.h), w = int(given.w);
    made.shape = {h,
                  w,
                  problem.same_size ? -(h / 2) : 0,
                  problem.same_size ? -(w / 2) : 0,
                  nullptr,
                  list_spans(given, nullptr),
                  given.pixels,
                  given.mask != nullptr};
    made.rows = int(map_side(problem, problem.frame.h, h));
    made.columns = int(map_side(problem, problem.frame.w, w));
    for (int c = 0; c < problem.frame.c; c++) {
        const double mean = made.mean[c] = given.mean[c];
        made.level[c] = {float(mean), float(mean - float(mean))};
    }
    made.deviation = given.centred_energy;
    made.energy = given.energy;
    made.sigma = float(sqrt(given.centred_energy / double(given.pixels)));
    made.rms = float(sqrt(given.energy / double(given.pixels)));
    made.ccorr_tolerance = convi_ccorr_tolerance(&given);
    made.inverse_rms = given.energy > 0 ? 1 / made.rms : 0;
    made.min_merit = problem.mode == CONVI_MAPS ? NAN : min_merit(problem.method, given);
}

/* Calls visit(template, what it was made from, the places of its spans and values), in order. */
template <class Visit>
auto for_templates(const convi_score_problem &problem, templ *templates, Visit visit)
{
    struct {
        ptrdiff_t spans, values;
    } total = {0, 0};
    const convi_packed_template *previous = nullptr;
    for (templ *each = templates; each < templates + problem.count; each++) {
        const convi_packed_template &given = problem.templates[each->index];
        if (!previous || compare_windows(*previous, given) != 0)
            total.spans += each->shape.span_count;
        visit(*each, given, total.spans - each->shape.span_count, total.values);
        total.values += problem.frame.c * given.h * given.w;
        previous = &given;
    }
    return total;
}

} // namespace

conv_status template_set::prepare(const conv_context *ctx, const convi_score_problem &problem)
{
    host = static_cast<templ *>(convi_allocate_zeroed(ctx, problem.count, sizeof(templ)));
    if (!host)
        return CONV_ERR_MEMORY;
    for (int i = 0; i < problem.count; i++) {
        host[i].index = i;
        describe(problem, host[i]);
    }
    std::sort(host, host + problem.count, [&](const templ &a, const templ &b) {
        const int order = compare_windows(problem.templates[a.index], problem.templates[b.index]);
        return order != 0 ? order < 0 : a.index < b.index;
    });

    const auto total = for_templates(problem, host, [](auto &&...) {});
    conv_status status = upload(ctx, total.spans, &spans, [&](span *list) {
        for_templates(problem, host,
                      [&](templ &, const convi_packed_template &given, ptrdiff_t at, auto) {
                          list_spans(given, list + at);
                      });
    });
    if (status == CONV_OK)
        status = upload(ctx, total.values, &values, [&](float *list) {
            for_templates(
                problem, host, [&](templ &, const convi_packed_template &given, auto, auto at) {
                    std::copy_n(given.values, problem.frame.c * given.h * given.w, list + at);
                });
        });
    if (status != CONV_OK)
        return status;
    for_templates(problem, host, [&](templ &each, auto &, ptrdiff_t span_at, ptrdiff_t value_at) {
        each.shape.spans = spans + span_at;
        each.values = values + value_at;
    });
    return upload(ctx, problem.count, &device,
                  [&](templ *list) { std::copy_n(host, problem.count, list); });
}

void template_set::release(const conv_context *ctx)
{
    convi_free(ctx, host);
    convi_cuda_free(ctx, device);
    convi_cuda_free(ctx, spans);
    convi_cuda_free(ctx, values);
}

} // namespace convi::score
