#include "runtime/packed.h"

#include "base/arith.h"
#include "base/error.h"

#include <math.h>

bool convi_packs_interleaved(const convi_layout *layout)
{
    if (layout->c_stride == 0)
        return false;
    if (layout->w == 1 && layout->h == 1)
        return layout->d <= 1 || convi_abs(layout->c_stride) < convi_abs(layout->d_stride);
    return convi_abs(layout->c_stride) <
           convi_abs(layout->w > 1 ? layout->w_stride : layout->h_stride);
}

double convi_packed_row_bytes(const convi_layout *layout, ptrdiff_t alignment)
{
    const ptrdiff_t side_by_side = convi_packs_interleaved(layout) ? layout->c : 1;
    const ptrdiff_t planes = layout->c / side_by_side;
    const double run = (double)(layout->w * side_by_side) * (double)convi_element_bytes(layout);
    return ceil(run / (double)alignment) * (double)alignment * (double)planes;
}

conv_status convi_layout_pack(convi_layout *layout, ptrdiff_t alignment, size_t *bytes)
{
    const ptrdiff_t rows = convi_slices(layout) * layout->h;
    const double total = convi_packed_row_bytes(layout, alignment) * (double)(layout->n * rows);
    if (total >= (double)PTRDIFF_MAX)
        return convi_fail(CONV_ERR_MEMORY, CONVI_SIZES " elements need %.3g bytes",
                          CONVI_SIZES_OF(layout), total);

    const bool interleaved = convi_packs_interleaved(layout);
    const ptrdiff_t element = convi_element_bytes(layout);
    if (element == 0) /* The layout has been checked, which analysers cannot see. */
        __builtin_unreachable();
    const ptrdiff_t pixel = interleaved ? layout->c : 1;
    const ptrdiff_t row = convi_round_up(layout->w * pixel * element, alignment) / element;
    const ptrdiff_t image = row * rows * (interleaved ? 1 : layout->c);
    layout->w_stride = layout->w > 1 ? pixel : 0;
    layout->h_stride = layout->h > 1 ? row : 0;
    layout->c_stride = layout->c == 1 ? 0 : interleaved ? 1 : row * rows;
    layout->d_stride = layout->d > 1 ? row * layout->h : 0;
    layout->n_stride = layout->n > 1 ? image : 0;
    *bytes = (size_t)(layout->n * image * element);
    return CONV_OK;
}
