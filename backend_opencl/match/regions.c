/*
 * A frame is scored region by region, and its templates batch by batch, so the scratch memory
 * depends on neither.
 */
#include "backend_opencl/match/scorer.h"

/* One stage's work on one region. */
typedef struct pass {
    const convi_cl_scorer *self;
    const convi_cl_stage *stage;
    convi_address frame;
    const convi_map *maps;
    void *queue;
    region part;
    int batch, end; /* The templates that now have planes. */
} pass;

static convi_address in_scratch(const pass *p, ptrdiff_t offset)
{
    return (convi_address){p->self->memory, offset};
}

static convi_address plane_of(const pass *p, int k)
{
    return in_scratch(p, (ptrdiff_t)sizeof(float) * (k - p->batch) * p->part.area);
}

static frame frame_of(const pass *p)
{
    const convi_layout *l = &p->self->problem.frame;
    return (frame){l->c_stride, l->h_stride, l->w_stride, (int)l->h, (int)l->w};
}

/* The part of the region that lies within a template's map, and whether there is any. */
static bool within(const pass *p, int k, region *part)
{
    const template_info *of = &p->self->set.host[k];
    *part = p->part;
    part->rows = (int)convi_min(part->rows, of->rows - part->top);
    part->columns = (int)convi_min(part->columns, of->columns - part->left);
    return part->rows > 0 && part->columns > 0;
}

/* The peaks of a region's first batch hold for its others too. */
static conv_status correlate(const pass *p)
{
    const convi_cl_stage *stage = p->stage;
    const convi_cl_scratch *at = &stage->scratch;
    convi_cl_correlation work = {
        stage->filters.whole,
        1,
        p->batch - stage->first,
        {p->frame, plane_of(p, p->batch), .workspace = in_scratch(p, at->tiles), .queue = p->queue},
        .peaks = in_scratch(p, at->peaks)};
    work.job.views.out.c_stride = p->part.area;
    work.job.views.out.h_stride = p->part.pitch;
    work.job.y.first += p->part.top;
    work.job.x.first += p->part.left;
    work.job.y.outputs = p->part.rows;
    work.job.x.outputs = p->part.columns;
    work.job.group_filters = p->end - p->batch;
    const conv_status status =
        p->batch > stage->first
            ? CONV_OK
            : convi_cl_clear(p->self->ctx, work.peaks, at->tiles - at->peaks, p->queue);
    return status == CONV_OK ? convi_cl_correlate(&stage->filters, work) : status;
}

static conv_status run_step(const pass *p, const template_info *of, region part,
                            const merge_step *step, bool is_box)
{
    const convi_cl_scorer *self = p->self;
    const convi_cl_scratch *at = &p->stage->scratch;
    const convi_cl_kernel *kernel = is_box ? &self->box : &self->merge;
    part = (region){part.top + of->top,
                    part.left + of->left,
                    part.rows + of->h - step->height,
                    part.columns + of->w - step->width,
                    p->stage->moment_stride,
                    p->stage->moment_area};
    const ptrdiff_t across =
        is_box ? convi_div_up(part.columns, box_width(kernel->group, of->w)) : part.pitch;
    const ptrdiff_t down = convi_div_up(part.rows, is_box ? BOX_RUN : 1);
    const merge_job job = {self->family, frame_of(p),        part,
                           *step,        divisor_of(across), divisor_of(down)};
    const convi_cl_launch launch = {
        &job,
        sizeof job,
        convi_div_up(self->problem.frame.c * down * across, is_box ? 1 : kernel->group),
        5,
        {p->frame,
         {self->moments.items},
         in_scratch(p, at->parts),
         in_scratch(p, at->variances),
         in_scratch(p, at->means)}};
    return convi_cl_run(self->ctx, kernel, &launch, p->queue);
}

/* With maps, the count is 1, since each may lie in another buffer. */
static conv_status score(const pass *p, int first, int count)
{
    const convi_cl_scorer *self = p->self;
    const convi_cl_stage *stage = p->stage;
    const region *part = &p->part;
    convi_map to = {plane_of(p, first), part->pitch};
    if (p->maps) {
        to = p->maps[self->set.host[first].index];
        to.at.offset += (part->top * to.stride + part->left) * (ptrdiff_t)sizeof(float);
    }
    const ptrdiff_t bands = convi_div_up(part->rows, stage->has_transforms ? SCORE_ROWS : 1);
    const int step = (int)convi_max(stage->tiling.x.step, 1);
    const score_job job = {self->family,
                           frame_of(p),
                           to.stride,
                           part->area,
                           *part,
                           first,
                           divisor_of(convi_div_up(bands * part->pitch, self->score.group)),
                           divisor_of(part->pitch),
                           stage->moment_stride,
                           stage->moment_area,
                           divisor_of(convi_max(stage->tiling.y.step, 1)),
                           divisor_of(step),
                           (int)convi_div_up(part->columns, step)};
    const convi_cl_launch launch = {
        &job,
        sizeof job,
        (ptrdiff_t)job.blocks.value * count,
        9,
        {p->frame,
         {self->set.device},
         {self->set.values},
         to.at,
         plane_of(p, first),
         in_scratch(p, stage->scratch.variances),
         in_scratch(p, stage->scratch.means),
         {stage->gains, (ptrdiff_t)sizeof(float) * (first - stage->first)},
         in_scratch(p, stage->scratch.peaks)}};
    return convi_cl_run(self->ctx, &self->score, &launch, p->queue);
}

/* A window's moments are measured for its first template, and last through the batches. */
static conv_status score_batch(const pass *p)
{
    const convi_cl_merges *merges = p->self->moments.merges;
    conv_status status = p->stage->has_transforms ? correlate(p) : CONV_OK;
    for (int first = p->batch, next; first < p->end && status == CONV_OK; first = next) {
        for (next = first + 1; !p->maps && next < p->end && (!merges || merges[next].count == 0);)
            next++;
        region part;
        if (merges && !within(p, first, &part))
            continue;
        for (int i = 0; merges && i < merges[first].count && status == CONV_OK; i++)
            status = run_step(p, &p->self->set.host[first], part, &merges[first].step[i],
                              merges[first].is_box);
        if (status == CONV_OK)
            status = score(p, first, next - first);
    }
    return status;
}

static bool same_size(const pass *p, int a, int b)
{
    const template_info *templates = p->self->set.host;
    const int first = p->stage->first;
    return b >= first && b < first + p->stage->count && templates[a].h == templates[b].h &&
           templates[a].w == templates[b].w;
}

static conv_status search_best(const pass *p)
{
    conv_status status = CONV_OK;
    for (int first = p->batch, next; first < p->end && status == CONV_OK; first = next) {
        for (next = first + 1; next < p->end && same_size(p, first, next);)
            next++;
        convi_cl_scored scored = {p->part,
                                  first,
                                  next - first,
                                  plane_of(p, first),
                                  in_scratch(p, p->stage->scratch.winners),
                                  p->queue};
        if (within(p, first, &scored.part))
            status = convi_cl_list_compete(&p->self->list, &scored, !same_size(p, first, first - 1),
                                           !same_size(p, first, next));
    }
    return status;
}

static conv_status run_region(pass *p)
{
    const int end = p->stage->first + p->stage->count;
    const convi_score_mode mode = p->self->problem.mode;
    conv_status status = CONV_OK;
    for (p->batch = p->stage->first; p->batch < end && status == CONV_OK; p->batch = p->end) {
        p->end = (int)convi_min(p->batch + p->stage->batch, end);
        const convi_cl_scored scored = {p->part, p->batch, p->end - p->batch, plane_of(p, p->batch),
                                        .queue = p->queue};
        status = score_batch(p);
        if (status == CONV_OK && mode == CONVI_CANDIDATES)
            status = convi_cl_list_search(&p->self->list, &scored);
        if (status == CONV_OK && mode == CONVI_BEST_CANDIDATES)
            status = search_best(p);
    }
    return status;
}

conv_status convi_cl_score_frame(const convi_cl_scorer *self, convi_address at,
                                 const convi_map *maps, void *queue)
{
    conv_status status = CONV_OK;
    for (const convi_cl_stage *stage = self->stages; stage < self->stages + self->stage_count;
         stage++) {
        const region *shape = &stage->shape;
        pass p = {self, stage, at, maps, queue, *shape};
        for (ptrdiff_t top = 0; top < stage->rows; top += shape->rows)
            for (ptrdiff_t left = 0; left < stage->columns && status == CONV_OK;
                 left += shape->columns) {
                p.part.top = (int)top;
                p.part.left = (int)left;
                p.part.rows = (int)convi_min(shape->rows, stage->rows - top);
                p.part.columns = (int)convi_min(shape->columns, stage->columns - left);
                status = run_region(&p);
            }
    }
    return status;
}
