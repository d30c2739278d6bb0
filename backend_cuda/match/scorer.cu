/*
 * The scorers "fft" and "direct". Both go through the frame region by region, and through the
 * templates batch by batch, so their scratch memory depends on neither.
 */
#include "backend_cuda/algorithms.h"
#include "backend_cuda/match/stage.cuh"

namespace convi::score
{
namespace
{

constexpr int SIZE_CLASSES = 28; /* Enough for any side below 2^31. */

struct scorer {
    convi_scorer base;
    const conv_context *ctx;
    convi_score_problem problem;
    template_set set;
    candidate_list list;
    stage *stages;
    int stage_count;
    char *memory;
};

bool same_size(const templ &a, const templ &b)
{
    return a.shape.h == b.shape.h && a.shape.w == b.shape.w;
}

bool same_window(const templ &a, const templ &b)
{
    return a.shape.spans == b.shape.spans;
}

/* One stage's work on one region. */
struct region_pass {
    const scorer &self;
    const stage &step;
    launch_sequence &work;
    frame image;
    const convi_map *maps; /* NULL in a search. */
    region part;
    scratch memory;

    /* Calls body(first, count, their part of the region) for each run of like templates. */
    template <class Alike, class Body>
    void for_runs(int first, int end, Alike alike, Body body) const
    {
        const templ *templates = self.set.host;
        for (int next = first; first < end; first = next) {
            while (next < end && alike(templates[first], templates[next]))
                next++;
            const region own = part.within(templates[first]);
            if (own.rows > 0 && own.columns > 0)
                body(first, next - first, own);
        }
    }

    /* For some templates of the batch that begins at `batch`. */
    score_job make_job(int batch, int first, int count, const region &own) const
    {
        score_job job = {image, self.problem.method, own, self.set.device + first, count, {}};
        for (int i = 0; i < count; i++) {
            if (maps) {
                const convi_map &map = maps[self.set.host[first + i].index];
                const ptrdiff_t corner = (own.top * map.stride + own.left) * sizeof(float);
                job.maps.at[i] = reinterpret_cast<float *>(convi_pointer(map.at) + corner);
                job.maps.pitch[i] = map.stride;
            } else {
                job.maps.at[i] = plane(batch, first + i);
                job.maps.pitch[i] = own.pitch;
            }
        }
        return job;
    }

    float *plane(int batch, int k) const
    {
        return memory.planes + ptrdiff_t(k - batch) * part.area;
    }

    void begin_transforms()
    {
        const convi_axis &y = step.correlation.y, &x = step.correlation.x;
        if (!step.plan.is_fused())
            work.clear(memory.peaks, blocks_for(part.rows, step.plan.y.step) *
                                         blocks_for(part.columns, step.plan.x.step) *
                                         sizeof(float));
        memory.prefixes.top = part.top - int(y.pad);
        memory.prefixes.left = part.left - int(x.pad);
        memory.prefixes.rows = part.rows + int(y.taps) - 1;
        memory.prefixes.columns = part.columns + int(x.taps) - 1;
        if (step.has_spans)
            sum_rows(work, image, memory.prefixes);
    }

    void correlate(int first, int count) const
    {
        fft::job task = step.filters.whole;
        task.in.data = image.data;
        task.finish.out.data = memory.planes;
        task.finish.out.c_stride = part.area;
        task.finish.out.h_stride = part.pitch;
        task.y.first += part.top;
        task.x.first += part.left;
        task.y.outputs = part.rows;
        task.x.outputs = part.columns;
        task.spectra += ptrdiff_t(first - step.first) * task.terms * step.plan.area();
        task.group_filters = task.filters = count;
        task.peaks = memory.peaks;
        task.is_relative = true;
        task.any_border = !self.problem.same_size;
        step.filters.run(work, task, 1, memory.tiles);
    }

    void score_by_transforms(int batch, int end) const
    {
        correlate(batch, end - batch);
        for_runs(batch, end, same_window, [&](int first, int count, const region &own) {
            const templ *of = self.set.host + first;
            /* The last batch may have left the moments that this one begins with. */
            if (first == step.first || !same_window(of[-1], *of)) {
                if (is_box(of->shape.w, of->shape.is_masked))
                    measure_boxes(work, image, of->shape, own, self.problem.method, first == batch,
                                  memory.moments);
                else
                    measure_spans(work, image, of->shape, own, memory.prefixes, memory.moments);
            }
            const correlations found = {plane(batch, first),
                                        step.gains + (first - step.first),
                                        memory.peaks,
                                        make_divisor(step.plan.y.step),
                                        make_divisor(step.plan.x.step),
                                        int(blocks_for(part.columns, step.plan.x.step))};
            score_from_moments(work, make_job(batch, first, count, own), found, memory.moments);
        });
    }

    void search_best(int batch, int end) const
    {
        for_runs(batch, end, same_size, [&](int first, int count, const region &own) {
            const templ *of = self.set.host + first;
            const bool is_first = first == step.first || !same_size(of[-1], *of);
            self.list.compete(work, own, {plane(batch, first), first, count}, is_first,
                              memory.best);
            if (first + count == step.first + step.count || !same_size(of[count], *of))
                self.list.search_winners(work, own, memory.best);
        });
    }

    void run()
    {
        if (step.has_transforms)
            begin_transforms();
        for (int batch = step.first; batch < step.first + step.count; batch += step.batch) {
            const int end = int(convi_min(batch + step.batch, step.first + step.count));
            if (step.has_transforms)
                score_by_transforms(batch, end);
            else
                score_directly(work, make_job(batch, batch, end - batch, part));
            if (self.problem.mode == CONVI_CANDIDATES)
                self.list.search(work, part, {memory.planes, batch, end - batch});
            else if (self.problem.mode == CONVI_BEST_CANDIDATES)
                search_best(batch, end);
        }
    }
};

void score_frame(const scorer &self, launch_sequence &work, convi_address at, const convi_map *maps)
{
    const frame image = {self.problem.frame, convi_pointer(at)};
    for (const stage *step = self.stages; step < self.stages + self.stage_count; step++) {
        const scratch memory = step->carve(self.problem, self.memory);
        region part = step->shape;
        for (ptrdiff_t top = 0; top < step->rows; top += step->shape.rows)
            for (ptrdiff_t left = 0; left < step->columns; left += step->shape.columns) {
                part.top = int(top);
                part.left = int(left);
                part.rows = int(convi_min(step->shape.rows, step->rows - top));
                part.columns = int(convi_min(step->shape.columns, step->columns - left));
                region_pass{self, *step, work, image, maps, part, memory}.run();
            }
    }
}

conv_status make_maps(convi_scorer *base, convi_address at, const convi_map *maps, void *queue)
{
    const auto &self = *reinterpret_cast<scorer *>(base);
    launch_sequence work(self.ctx, queue);
    score_frame(self, work, at, maps);
    return work.status;
}

/* A list that was too short grows, and the frame is scored again. */
conv_status find_candidates(convi_scorer *base, convi_address at, void *queue,
                            const convi_peak **found, ptrdiff_t *count)
{
    auto &self = *reinterpret_cast<scorer *>(base);
    launch_sequence work(self.ctx, queue);
    for (;;) {
        self.list.begin(work);
        score_frame(self, work, at, nullptr);
        conv_status status = self.list.collect(work, found, count);
        if (status != CONV_OK || *found || *count > self.problem.capacity)
            return status;
        base->workspace_bytes -= self.list.bytes(self.list.room);
        status = self.list.reserve(convi_min(2 * *count, self.problem.capacity));
        base->workspace_bytes += self.list.bytes(self.list.room);
        if (status != CONV_OK)
            return status;
    }
}

void destroy(convi_scorer *base)
{
    auto *self = reinterpret_cast<scorer *>(base);
    const conv_context *ctx = self->ctx;
    for (int i = 0; i < self->stage_count; i++)
        self->stages[i].release(ctx);
    self->list.release();
    self->set.release(ctx);
    convi_cuda_free(ctx, self->memory);
    convi_free(ctx, self->stages);
    convi_free(ctx, self);
}

/* Calls `body` with each stage, in the order of the template set. */
template <bool TRANSFORMS, class Body>
void for_stages(const conv_context *ctx, const convi_score_problem &problem, Body body)
{
    for (int size = TRANSFORMS ? 0 : -1, first = 0; first < problem.count; size++) {
        stage step = stage::lay_out(ctx, problem, size);
        step.first = first;
        first += step.count;
        if (step.count > 0)
            body(step);
    }
}

conv_status prepare_parts(scorer &self)
{
    size_t &bytes = self.base.workspace_bytes;
    conv_status status = self.set.prepare(self.ctx, self.problem);
    for (int i = 0; i < self.stage_count && status == CONV_OK; i++) {
        status = self.stages[i].prepare(self.ctx, self.problem, self.set);
        bytes = convi_max(bytes, self.stages[i].carve(self.problem, nullptr).bytes);
    }
    if (status == CONV_OK)
        status = allocate(self.ctx, bytes, &self.memory);
    if (status != CONV_OK || self.problem.mode == CONVI_MAPS)
        return status;
    status = self.list.prepare(self.ctx, self.problem, self.set);
    bytes += self.list.bytes(self.list.room);
    return status;
}

template <bool TRANSFORMS>
conv_status prepare(const conv_context *ctx, const convi_score_problem *problem,
                    convi_scorer **made)
{
    auto *self = static_cast<scorer *>(convi_allocate_zeroed(ctx, 1, sizeof(scorer)));
    if (!self)
        return CONV_ERR_MEMORY;
    self->base = {make_maps, find_candidates, destroy, 0};
    self->ctx = ctx;
    self->problem = *problem;
    self->stages = static_cast<stage *>(convi_allocate(ctx, SIZE_CLASSES, sizeof(stage)));
    conv_status status = CONV_ERR_MEMORY;
    if (self->stages) {
        for_stages<TRANSFORMS>(
            ctx, *problem, [&](const stage &step) { self->stages[self->stage_count++] = step; });
        status = prepare_parts(*self);
    }
    if (status == CONV_OK)
        *made = &self->base;
    else
        destroy(&self->base);
    return status;
}

/* Times on an H100, those of work for one multiprocessor. */
constexpr double LAUNCH = 3e-6;
constexpr double DIRECT_SAMPLE = 0.11e-9, DIRECT_LATENCY = 70e-9; /* For each sample of a window. */
constexpr double MOMENTS_POSITION = 1e-9, MOMENTS_SPAN = 0.3e-9;

double positions_per_multiprocessor(const conv_context *ctx, const convi_score_problem &problem,
                                    const convi_packed_template &of)
{
    return double(map_side(problem, problem.frame.h, of.h)) *
           double(map_side(problem, problem.frame.w, of.w)) / convi_cuda(ctx)->multiprocessors;
}

double direct_cost(const conv_context *ctx, const convi_score_problem *problem)
{
    double seconds = LAUNCH * double(convi_div_up(problem->count, BATCH));
    for (const convi_packed_template *of = problem->templates;
         of < problem->templates + problem->count; of++)
        seconds += double(problem->frame.c * of->pixels) *
                   (positions_per_multiprocessor(ctx, *problem, *of) * DIRECT_SAMPLE +
                    DIRECT_LATENCY / double(convi_min(problem->count, BATCH)));
    return seconds;
}

double fft_cost(const conv_context *ctx, const convi_score_problem *problem)
{
    double seconds = 0;
    for_stages<true>(ctx, *problem, [&](const stage &step) { seconds += step.plan.seconds; });
    for (const convi_packed_template *of = problem->templates;
         of < problem->templates + problem->count; of++) {
        const bool is_shared =
            of > problem->templates && !of->mask && of[-1].h == of->h && of[-1].w == of->w;
        const double spans = is_box(of->w, of->mask) ? 0 : double(problem->frame.c * of->h);
        seconds += (is_shared ? 0 : 3 * LAUNCH) + positions_per_multiprocessor(ctx, *problem, *of) *
                                                      (MOMENTS_POSITION + spans * MOMENTS_SPAN);
    }
    return seconds;
}

bool fft_applies(const conv_context *ctx, const convi_score_problem *problem, const char **why)
{
    *why = "the frame's coordinates or the templates' spectra are too large";
    return isfinite(fft_cost(ctx, problem));
}

bool direct_applies(const conv_context *, const convi_score_problem *, const char **)
{
    return true;
}

CONVI_ADAPT_SCORER(fft_row, "fft", fft_applies, fft_cost, prepare<true>);
CONVI_ADAPT_SCORER(direct_row, "direct", direct_applies, direct_cost, prepare<false>);

} // namespace
} // namespace convi::score

const convi_score_algorithm *const convi_cuda_scorers[] = {&convi::score::fft_row,
                                                           &convi::score::direct_row, nullptr};
