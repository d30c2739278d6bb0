#include "backend_cuda/match/candidates.cuh"

#include <utility>

namespace convi::score
{
namespace
{

constexpr int THREADS = 256, ROWS = 8;
constexpr ptrdiff_t FIRST_ROOM = 16384; /* In candidates. */
constexpr ptrdiff_t FIRST_COPY = 1024;  /* That come back before their number is known. */

using counter = unsigned long long;

/* The best place of a template that has no threshold. */
struct record {
    counter
        key; /* In the current region: the merit's bits in order, then the position's inverted. */
    convi_peak best;
    bool has_best;
};

/* The list, on the device or in its copy: a count, the records, then the candidates. */
struct list_parts {
    counter *count;
    record *records;
    convi_peak *candidates;

    list_parts(char *memory, int record_count)
        : count(reinterpret_cast<counter *>(memory)),
          records(reinterpret_cast<record *>(count + 1)),
          candidates(reinterpret_cast<convi_peak *>(records + record_count))
    {
    }
};

struct search_job {
    region part;
    const templ *templates; /* The whole set. */
    scored_batch batch;
    const int *owners; /* If set, the template of each position of the one plane. */
    float sign;
    list_parts list;
    ptrdiff_t room;
};

/* A score that is not finite is no candidate, and beats none. */
__device__ float merit_of(float score, float sign)
{
    return isfinite(score) ? fmaf(score, sign, 0) : NAN; /* Without a negative zero. */
}

__device__ bool is_local_best(const search_job &job, const float *plane, int y, int x, float merit)
{
    const region &part = job.part;
    for (int row = max(y - 1, 0); row <= y + 1 && row < part.rows; row++)
        for (int column = max(x - 1, 0); column <= x + 1 && column < part.columns; column++) {
            const float other = merit_of(plane[row * part.pitch + column], job.sign);
            if (other > merit || (other == merit && (row < y || (row == y && column < x))))
                return false;
        }
    return true;
}

constexpr unsigned SIGN_BIT = 1u << 31;

__device__ void offer_best(record &of, int position, float merit)
{
    const unsigned bits = __float_as_uint(merit), rank = bits & SIGN_BIT ? ~bits : bits | SIGN_BIT;
    const counter key = counter(rank) << 32 | ~unsigned(position);
    if (key > __ldcg(&of.key)) /* It only grows, so most threads can spare the atomic. */
        atomicMax(&of.key, key);
}

/* A thread takes ROWS positions of one column. The grid is (blocks of those, planes). */
__global__ __launch_bounds__(THREADS) void search_kernel(search_job job)
{
    await_previous_kernel();
    const int own = job.batch.first + blockIdx.y;
    if (!job.owners)
        job.part = job.part.within(job.templates[own]);
    const int position = blockIdx.x * THREADS + threadIdx.x, pitch = job.part.pitch;
    const int top = position / pitch * ROWS, x = position % pitch;
    if (top >= job.part.rows || x >= job.part.columns)
        return;
    const float *plane = job.batch.planes + blockIdx.y * job.part.area;
    const float own_least = job.owners ? -INFINITY : job.templates[own].min_merit;
    float merits[ROWS];
#pragma unroll
    for (int i = 0; i < ROWS; i++)
        merits[i] = top + i < job.part.rows ? plane[(top + i) * pitch + x] : NAN;
    unsigned hopeful = 0;
#pragma unroll
    for (int i = 0; i < ROWS; i++)
        merits[i] = merit_of(merits[i], job.sign);
#pragma unroll
    for (int i = 0; i < ROWS; i++) {
        const bool beaten =
            (i > 0 && merits[i - 1] >= merits[i]) || (i + 1 < ROWS && merits[i + 1] > merits[i]);
        hopeful |= unsigned(!beaten && !isnan(merits[i]) && !(merits[i] < own_least)) << i;
    }

    for (; hopeful; hopeful &= hopeful - 1) {
        const int y = top + __ffs(hopeful) - 1, at = y * pitch + x;
        const int k = job.owners ? job.owners[at] : own;
        const float merit = merit_of(plane[at], job.sign), least = job.templates[k].min_merit;
        if (merit < least || !is_local_best(job, plane, y, x, merit))
            continue;
        if (isnan(least)) {
            offer_best(job.list.records[k], at, merit);
        } else if (const ptrdiff_t slot = atomicAdd(job.list.count, 1); slot < job.room) {
            job.list.candidates[slot] = {job.templates[k].index, job.part.top + y,
                                         job.part.left + x, plane[at]};
        }
    }
}

/* Moves each key into its record, if it is better. A thread for each record. */
__global__ __launch_bounds__(THREADS) void records_kernel(const search_job job, int records)
{
    await_previous_kernel();
    const int k = blockIdx.x * THREADS + threadIdx.x;
    if (k >= records || job.list.records[k].key == 0)
        return;
    record &of = job.list.records[k];
    const unsigned rank = unsigned(of.key >> 32);
    const int position = int(~unsigned(of.key));
    const float merit = __uint_as_float(rank & SIGN_BIT ? rank & ~SIGN_BIT : ~rank);
    const float old = of.best.score * job.sign;
    const int y = job.part.top + position / job.part.pitch;
    const int x = job.part.left + position % job.part.pitch;
    /* Regions come in row order, so of two places in one row the earlier came first. */
    if (!of.has_best || merit > old || (merit == old && y < of.best.y))
        of.best = {job.templates[k].index, y, x, merit * job.sign};
    of.has_best = true;
    of.key = 0;
}

/* Among equals the first template wins. A thread for each position. */
__global__ __launch_bounds__(THREADS) void compete_kernel(const search_job job, bool is_first,
                                                          const winners best)
{
    await_previous_kernel();
    const int at = blockIdx.x * THREADS + threadIdx.x;
    if (at >= job.part.rows * job.part.pitch || at % job.part.pitch >= job.part.columns)
        return;
    float merit = is_first ? NAN : merit_of(best.scores[at], job.sign);
    int owner = is_first ? job.batch.first : best.templates[at];
#pragma unroll 4
    for (int i = 0; i < job.batch.count; i++) {
        const int k = job.batch.first + i;
        const float other = merit_of(job.batch.planes[i * job.part.area + at], job.sign);
        if (isnan(merit) || other > merit ||
            (other == merit && job.templates[k].index < job.templates[owner].index)) {
            merit = other;
            owner = k;
        }
    }
    best.scores[at] = merit * job.sign;
    best.templates[at] = owner;
}

search_job make_job(const candidate_list &self, const region &part, const scored_batch &batch,
                    const int *owners)
{
    return {part, self.templates, batch, owners, self.sign, {self.device, self.records}, self.room};
}

void run_search(launch_sequence &work, const search_job &job, int records)
{
    const ptrdiff_t threads = convi_div_up(job.part.rows, ROWS) * job.part.pitch;
    work.launch(search_kernel, dim3(blocks_for(threads, THREADS), job.batch.count), THREADS, 0,
                job);
    if (records > 0)
        work.launch(records_kernel, blocks_for(records, THREADS), THREADS, 0, job, records);
}

} // namespace

conv_status candidate_list::prepare(const conv_context *context, const convi_score_problem &problem,
                                    const template_set &set)
{
    ctx = context;
    templates = set.device;
    sign = problem.method == CONV_SSD ? -1 : 1;
    for (ptrdiff_t i = 0; i < problem.count; i++)
        if (isnan(problem.templates[i].threshold))
            records = int(problem.count);
    return reserve(convi_min(problem.capacity, FIRST_ROOM));
}

size_t candidate_list::bytes(ptrdiff_t candidates) const
{
    return sizeof(counter) + records * sizeof(record) + candidates * sizeof(convi_peak);
}

/* The copy has room to add the records' candidates to the others. */
conv_status candidate_list::reserve(ptrdiff_t candidates)
{
    candidate_list larger = *this;
    larger.room = candidates;
    void *copy = nullptr;
    conv_status status = allocate(ctx, bytes(candidates), &larger.device);
    if (status == CONV_OK)
        status =
            ctx->device->allocate(ctx, CONV_BUFFER_PAGE_LOCKED, bytes(candidates + records), &copy);
    larger.host = static_cast<char *>(copy);
    if (status == CONV_OK)
        std::swap(*this, larger);
    larger.release();
    return status;
}

void candidate_list::release()
{
    convi_cuda_free(ctx, device);
    if (host)
        ctx->device->release(ctx, CONV_BUFFER_PAGE_LOCKED, host);
}

void candidate_list::begin(launch_sequence &work) const
{
    work.clear(device, bytes(0));
}

void candidate_list::search(launch_sequence &work, const region &part,
                            const scored_batch &batch) const
{
    run_search(work, make_job(*this, part, batch, nullptr), records);
}

void candidate_list::compete(launch_sequence &work, const region &part, const scored_batch &batch,
                             bool is_first, const winners &best) const
{
    work.launch(compete_kernel, blocks_for(part.rows * part.pitch, THREADS), THREADS, 0,
                make_job(*this, part, batch, nullptr), is_first, best);
}

void candidate_list::search_winners(launch_sequence &work, const region &part,
                                    const winners &best) const
{
    run_search(work, make_job(*this, part, {best.scores, 0, 1}, best.templates), records);
}

conv_status candidate_list::collect(launch_sequence &work, const convi_peak **found,
                                    ptrdiff_t *count) const
{
    const list_parts copy(host, records);
    work.download(host, device, bytes(convi_min(room, FIRST_COPY)));
    if (work.wait() != CONV_OK)
        return work.status;
    *found = nullptr;
    *count = ptrdiff_t(*copy.count);
    if (*count > room)
        return CONV_OK;
    if (*count > FIRST_COPY) {
        work.download(host, device, bytes(*count));
        work.wait();
    }
    for (const record *each = copy.records; each < copy.records + records; each++)
        if (each->has_best)
            copy.candidates[(*count)++] = each->best;
    *found = copy.candidates;
    return work.status;
}

} // namespace convi::score
