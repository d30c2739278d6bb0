/* Creates and destroys a matcher, checks what it is given, and answers queries about it. */
#include "match/matcher.h"

#include "base/error.h"
#include "base/float_mode.h"
#include "base/input_limits.h"
#include "plan/job.h"
#include "runtime/address.h"

#include <inttypes.h>
#include <string.h>

static bool has_angles(const conv_matcher_options *options)
{
    return options->angle_from != 0 || options->angle_to != 0;
}

static conv_status check_threshold(conv_method method, double threshold)
{
    if (convi_is_normalised(method) && fabs(threshold) > 1)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "the threshold is %g, but normalised scores lie from -1 to 1", threshold);
    if (method == CONV_SSD && threshold < 0)
        return convi_fail(CONV_ERR_ARGUMENT, "the threshold is %g, but SSD is never negative",
                          threshold);
    return CONV_OK;
}

static conv_status check_options(const conv_matcher_options *options)
{
    if ((unsigned)options->method > CONV_SSD)
        return convi_fail(CONV_ERR_ARGUMENT, "the method %d is unknown", (int)options->method);
    if (!(options->max_overlap >= 0 && options->max_overlap <= 1))
        return convi_fail(CONV_ERR_ARGUMENT, "max_overlap is %g; it must be from 0 to 1",
                          options->max_overlap);
    if (options->max_hits < 0)
        return convi_fail(CONV_ERR_ARGUMENT, "max_hits is %" PRId64 "; it must not be negative",
                          options->max_hits);
    if (options->max_candidates < 1 || options->max_candidates > INT32_MAX)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "max_candidates is %" PRId64 "; it must be from 1 to %d",
                          options->max_candidates, INT32_MAX);
    if (!(fabs(options->angle_from) <= 360 && fabs(options->angle_to) <= 360))
        return convi_fail(CONV_ERR_ARGUMENT,
                          "the angles go from %g to %g; both must lie within -360 to 360",
                          options->angle_from, options->angle_to);
    if (options->angle_from > options->angle_to)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "the angles go down from %g to %g; they must rise, as 170 to 190 does",
                          options->angle_from, options->angle_to);
    return check_threshold(options->method, options->threshold);
}

/* The caller's array has a stride of its first element's `struct_size`. */
static conv_status read_template(const conv_template *templates, ptrdiff_t index,
                                 conv_template *known)
{
    *known = (conv_template)CONV_TEMPLATE_INIT;
    const char *given = (const char *)templates + index * templates->struct_size;
    return convi_struct_read("conv_template", given, known, sizeof *known);
}

static conv_status add_template(conv_matcher *matcher, const conv_template *given, ptrdiff_t index)
{
    const conv_method method = matcher->options.method;
    const convi_measure *measure = &convi_measures[method];
    if (check_threshold(method, given->threshold) != CONV_OK)
        return convi_fail(CONV_ERR_ARGUMENT, "template %td: %s", index, conv_last_error());
    const double chosen = isnan(given->threshold) ? matcher->options.threshold : given->threshold;
    const double threshold = isnan(chosen) ? measure->default_threshold : chosen;

    convi_prepared_template *prepared = &matcher->prepared[index];
    convi_packed_template *templ = &matcher->templates[index];
    conv_status status = convi_template_read(matcher, given, index);
    if (status == CONV_OK && measure->prepare)
        status = measure->prepare(templ, index);
    if (status != CONV_OK)
        return status;
    templ->threshold = threshold - (convi_is_normalised(method) ? CONVI_SCORE_MARGIN : 0);
    prepared->min_score = convi_signed_score(method, threshold);
    const double centre[] = {(double)(templ->h - 1) / 2, (double)(templ->w - 1) / 2};
    const bool aligns =
        templ->centred_energy != 0 && (matcher->options.subpixel || has_angles(&matcher->options));
    status = convi_prepared_create(matcher, templ, aligns ? centre : NULL, prepared);
    if (status == CONV_OK)
        matcher->inks[index] = convi_ink_of(&prepared->sparse);
    return status;
}

static conv_status prepare(conv_matcher *matcher, const conv_template *templates, ptrdiff_t count)
{
    const conv_context *ctx = matcher->ctx;
    matcher->prepared =
        convi_zone_allocate_zeroed(&matcher->zone, count, sizeof *matcher->prepared);
    matcher->templates =
        convi_zone_allocate_zeroed(&matcher->zone, count, sizeof *matcher->templates);
    matcher->inks = convi_zone_allocate(&matcher->zone, count, sizeof *matcher->inks);
    if (!matcher->prepared || !matcher->templates || !matcher->inks)
        return CONV_ERR_MEMORY;
    matcher->count = count;

    conv_status status = CONV_OK;
    for (ptrdiff_t i = 0; i < count && status == CONV_OK; i++) {
        conv_template known;
        status = read_template(templates, i, &known);
        if (status == CONV_OK)
            status = add_template(matcher, &known, i);
    }
    if (status == CONV_OK && has_angles(&matcher->options))
        status = convi_pose_search_create(matcher);
    if (status == CONV_OK && ctx->device->gpu)
        status = convi_scratch_create(ctx, CONVI_STRETCH_BYTES, &matcher->scratch);
    return status;
}

static conv_status check_count(const conv_template *templates, size_t count)
{
    if (count < 1 || count > CONVI_MAX_TEMPLATES)
        return convi_fail(CONV_ERR_ARGUMENT, "there are %zu templates; there must be 1 to %d",
                          count, CONVI_MAX_TEMPLATES);
    return templates ? CONV_OK : convi_fail_null("the array of templates");
}

conv_status conv_matcher_create(conv_context *ctx, const conv_template *templates, size_t count,
                                const conv_matcher_options *options, conv_matcher **matcher)
{
    conv_matcher_options known = CONV_MATCHER_OPTIONS_INIT;
    conv_status status = convi_begin_creation(ctx, matcher, "matcher");
    if (status == CONV_OK)
        status = check_count(templates, count);
    if (status == CONV_OK)
        status = convi_struct_read("conv_matcher_options", options, &known, sizeof known);
    if (status == CONV_OK)
        status = convi_scoring_name(ctx, &known.algorithm);
    if (status != CONV_OK)
        return status;
    conv_matcher *made = convi_allocate(ctx, 1, sizeof *made);
    if (!made)
        return CONV_ERR_MEMORY;
    *made = (conv_matcher){.ctx = ctx, .options = known, .algorithm = "", .transfers.ctx = ctx};
    made->zone = (convi_zone){&ctx->allocator, SIZE_MAX};

    const convi_float_mode mode = convi_float_mode_enter();
    status = check_options(&known);
    if (status == CONV_OK)
        status = prepare(made, templates, (ptrdiff_t)count);
    convi_float_mode_leave(mode);
    if (status == CONV_OK)
        *matcher = made;
    else
        conv_matcher_destroy(made);
    return status;
}

void conv_matcher_destroy(conv_matcher *matcher)
{
    if (!matcher)
        return;
    const conv_context *ctx = matcher->ctx;
    for (int mode = 0; mode < CONVI_COUNT(matcher->scoring); mode++)
        convi_scoring_release(matcher, &matcher->scoring[mode]);
    convi_scoring_release_graphs(matcher);
    convi_scoring_release(matcher, &matcher->strip_scoring);
    convi_pose_search_destroy(matcher);
    convi_transfers_release(&matcher->transfers);
    convi_scratch_destroy(matcher->scratch);
    const convi_array arrays[] = {matcher->found,   matcher->hits,    matcher->maps,
                                  matcher->cursors, matcher->visited, matcher->windows,
                                  matcher->samples, matcher->table,   matcher->top_peaks,
                                  matcher->counts,  matcher->cutoffs};
    for (int i = 0; i < CONVI_COUNT(arrays); i++)
        convi_free(ctx, arrays[i].items);
    convi_zone_clear(&matcher->zone);
    convi_free(ctx, matcher);
}

conv_status convi_image_read(const char *name, const conv_tensor *tensor, convi_image *image)
{
    *image = (convi_image){.top = 0};
    const convi_layout *layout = &image->layout;
    const conv_status status = convi_layout_read(name, tensor, &image->layout);
    if (status != CONV_OK)
        return status;
    if (!convi_set_has_type(CONVI_TYPES_WITHIN_F32, layout->type))
        return convi_fail(CONV_ERR_ARGUMENT, "%s is %s; matching takes f32, u8, u16 or i16", name,
                          convi_traits(layout->type).name);
    if (layout->n != 1)
        return convi_fail(CONV_ERR_ARGUMENT, "%s is a batch of %td images; it must be one", name,
                          layout->n);
    if (layout->h > INT32_MAX || layout->w > INT32_MAX)
        return convi_fail(CONV_ERR_ARGUMENT, "%s is %td wide and %td high; the limit is %d", name,
                          layout->w, layout->h, INT32_MAX);
    return convi_address_read(name, tensor, &image->at);
}

conv_status convi_frame_read(const conv_matcher *matcher, const conv_tensor *frame,
                             convi_image *image)
{
    conv_status status = convi_image_read("the frame", frame, image);
    if (status == CONV_OK)
        status = convi_tensor_locate(matcher->ctx, "the frame", CONVI_READS, frame, &image->at);
    if (status != CONV_OK)
        return status;
    if (image->layout.c != matcher->channels)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "the frame has %td channels, but the templates have %td", image->layout.c,
                          matcher->channels);
    if (image->layout.memory != CONV_HOST && !matcher->ctx->device->gpu)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "the frame is in device memory, but back end %s has none",
                          matcher->ctx->backend);
    return CONV_OK;
}

conv_status convi_check_fit(const conv_matcher *matcher, const char *what, const convi_layout *size,
                            bool may_rotate)
{
    for (ptrdiff_t i = 0; i < matcher->count; i++) {
        const ptrdiff_t h = matcher->templates[i].h, w = matcher->templates[i].w;
        if ((h > size->h || w > size->w) && (!may_rotate || w > size->h || h > size->w))
            return convi_fail(CONV_ERR_ARGUMENT,
                              "template %td is %td wide and %td high, larger than the %s, which is "
                              "%td wide and %td high",
                              i, w, h, what, size->w, size->h);
    }
    return CONV_OK;
}

size_t conv_matcher_hits(const conv_matcher *matcher, conv_hit *hits, size_t hit_size,
                         size_t capacity)
{
    if (!matcher || !hits)
        return 0;
    const conv_hit *found = matcher->hits.items;
    size_t count = 0;
    for (; count < capacity && count < (size_t)matcher->hit_count; count++) {
        char *to = memset((char *)hits + count * hit_size, 0, hit_size);
        memcpy(to, &found[count], hit_size < sizeof *found ? hit_size : sizeof *found);
    }
    return count;
}

const char *conv_matcher_algorithm(const conv_matcher *matcher)
{
    return matcher ? matcher->algorithm : "";
}

size_t conv_matcher_workspace_size(const conv_matcher *matcher)
{
    return matcher ? matcher->workspace_bytes : 0;
}

conv_status conv_match_job(const conv_template *templates, size_t count, const conv_tensor *frame,
                           conv_job *job)
{
    /* Per sample and template, the FFT costs about as much as a direct window of this many taps. */
    enum { TRANSFORM_TAPS = 100 };
    double flops = 0;
    convi_layout image, part;
    conv_status status = check_count(templates, count);
    if (status == CONV_OK)
        status = convi_layout_read("the frame", frame, &image);
    for (size_t i = 0; i < count && status == CONV_OK; i++) {
        conv_template known;
        status = read_template(templates, (ptrdiff_t)i, &known);
        if (status == CONV_OK)
            status = convi_layout_read("a template", &known.image, &part);
        if (status == CONV_OK)
            flops += 2 * (double)convi_element_count(&image) *
                     (double)convi_min(part.h * part.w, TRANSFORM_TAPS);
    }
    if (status != CONV_OK)
        return status;
    return convi_job_add(job, flops, convi_packed_bytes(&image), image.memory != CONV_HOST);
}
