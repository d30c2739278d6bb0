#include "runtime/slot.h"

#include "base/arith.h"
#include "base/border.h"
#include "runtime/strided.h"

conv_status convi_slot_allocate(const conv_context *ctx, size_t bytes, bool for_host,
                                convi_slot *slot)
{
    const conv_status status = ctx->device->allocate(ctx, CONV_BUFFER_DEVICE, bytes, &slot->device);
    if (status != CONV_OK || !for_host)
        return status;
    return ctx->device->allocate(ctx, CONV_BUFFER_PAGE_LOCKED, bytes, &slot->locked);
}

void convi_slot_release(const conv_context *ctx, convi_slot *slot)
{
    if (slot->device)
        ctx->device->release(ctx, CONV_BUFFER_DEVICE, slot->device);
    if (slot->locked)
        ctx->device->release(ctx, CONV_BUFFER_PAGE_LOCKED, slot->locked);
}

convi_staged_view convi_staged_view_of(const conv_context *ctx, const convi_layout *layout,
                                       convi_address at)
{
    convi_staged_view view = {layout, at, false};
    if (layout->memory != CONV_HOST)
        return view;
    const ptrdiff_t reach[] = {convi_byte_offset(layout, layout->n - 1, 0, 0, 0),
                               convi_byte_offset(layout, 0, layout->c - 1, 0, 0),
                               convi_byte_offset(layout, 0, 0, layout->h - 1, 0),
                               convi_byte_offset(layout, 0, 0, 0, layout->w - 1)};
    ptrdiff_t bytes = convi_element_bytes(layout);
    for (int i = 0; i < CONVI_COUNT(reach); i++) {
        at.offset += convi_min(reach[i], 0);
        bytes += convi_abs(reach[i]);
    }
    view.is_locked = ctx->device->gpu->is_locked(ctx, convi_pointer(at), (size_t)bytes);
    return view;
}

/* Whether a copy between a view and a slot's device memory can do without the locked memory. */
static bool is_direct(const convi_staged_view *view, const convi_copy *copy)
{
    return view->layout->memory != CONV_HOST || (view->is_locked && convi_copy_is_direct(copy));
}

static convi_address address_in_view(const convi_staged_view *view, ptrdiff_t image, ptrdiff_t row)
{
    return (convi_address){view->at.base,
                           view->at.offset + convi_byte_offset(view->layout, image, 0, row, 0)};
}

/* The load of the slice's rows from `*done` on, as far as their sources are evenly spaced. */
static convi_copy next_rows(const convi_slot *slot, const convi_staged_view *view,
                            const convi_slice *slice, ptrdiff_t *done)
{
    const ptrdiff_t height = view->layout->h, row = slice->row + *done;
    if (height < 1) /* The layout has been checked, which analysers cannot see. */
        __builtin_unreachable();
    const ptrdiff_t first = convi_border_index(slice->border, row, height);
    const ptrdiff_t step = convi_border_index(slice->border, row + 1, height) - first;
    convi_layout from = *view->layout, to = *slice->packed;
    from.h_stride *= step;
    to.h = 1;
    while (*done + to.h < slice->packed->h &&
           convi_border_index(slice->border, row + to.h, height) == first + to.h * step)
        to.h++;

    const convi_address to_at = {slot->device, convi_byte_offset(&to, 0, 0, *done, 0)};
    *done += to.h;
    return convi_copy_between(&from, address_in_view(view, slice->image, first), &to, to_at);
}

conv_status convi_slot_load(const conv_context *ctx, const convi_slot *slot,
                            const convi_staged_view *view, const convi_slice *slice, void *queue)
{
    /* The locked memory goes first and as one block, which direct rows then overwrite. */
    bool gathered = false;
    for (ptrdiff_t done = 0; done < slice->packed->h;) {
        convi_copy copy = next_rows(slot, view, slice, &done);
        if (is_direct(view, &copy))
            continue;
        copy.to.base = slot->locked;
        copy.to_memory = CONV_HOST;
        convi_copy_on_host(ctx, &copy);
        gathered = true;
    }
    const convi_copy block = {.from = {slot->locked, 0},
                              .to = {slot->device, 0},
                              .from_memory = CONV_HOST,
                              .to_memory = CONV_DEVICE,
                              .run_bytes = (ptrdiff_t)slice->bytes};
    conv_status status = gathered ? convi_copy_queue(ctx, &block, queue) : CONV_OK;

    for (ptrdiff_t done = 0; done < slice->packed->h && status == CONV_OK;) {
        const convi_copy copy = next_rows(slot, view, slice, &done);
        if (is_direct(view, &copy))
            status = convi_copy_queue(ctx, &copy, queue);
    }
    return status;
}

conv_status convi_slot_store(const conv_context *ctx, convi_slot *slot,
                             const convi_staged_view *view, const convi_slice *slice, void *queue)
{
    convi_layout to = *view->layout;
    to.n = slice->packed->n;
    to.h = slice->packed->h;
    const convi_copy copy = convi_copy_between(slice->packed, (convi_address){slot->device, 0}, &to,
                                               address_in_view(view, slice->image, slice->row));
    if (is_direct(view, &copy))
        return convi_copy_queue(ctx, &copy, queue);

    slot->delivery = copy;
    slot->delivery.from.base = slot->locked;
    slot->delivery.from_memory = CONV_HOST;
    slot->must_deliver = true;
    const convi_copy block = {.from = {slot->device, 0},
                              .to = {slot->locked, 0},
                              .from_memory = CONV_DEVICE,
                              .to_memory = CONV_HOST,
                              .run_bytes = (ptrdiff_t)slice->bytes};
    return convi_copy_queue(ctx, &block, queue);
}

void convi_slot_deliver(const conv_context *ctx, convi_slot *slot)
{
    if (slot->must_deliver)
        convi_copy_on_host(ctx, &slot->delivery);
    slot->must_deliver = false;
}
