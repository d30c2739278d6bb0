/* The entry points of gpu/resize_kernels.h. */
#include "resize_types.cl"

#include "gpu/resize_kernels.h"

#define TABLES AT(const uchar, weights)

KERNEL resize_tiles(const convi_resize_pass pass, OPERANDS)
{
    local float tile[TILE_ROWS * TILE_COLUMNS];
    resize_tile(&pass, AT(const uchar, in), TABLES, AT(uchar, out), get_group_id(0), tile);
}

typedef struct passes {
    convi_resize_pass pass[2];
} passes;

INLINE void run_pass(const convi_resize_pass *pass, global const uchar *in,
                     global const uchar *tables, global uchar *out, local precise *partials)
{
    for (wide group = get_group_id(0); group < pass->groups; group += get_num_groups(0))
        resize_outputs(pass, in, tables, out, group, partials);
}

/* It writes to the workspace if a second pass follows. */
KERNEL resize_first(const passes args, OPERANDS, OUTPUT(middle))
{
    local precise partials[GROUP];
    run_pass(&args.pass[0], AT(const uchar, in), TABLES,
             args.pass[1].groups > 0 ? AT(uchar, middle) : AT(uchar, out), partials);
}

KERNEL resize_second(const passes args, OPERANDS, OUTPUT(middle))
{
    local precise partials[GROUP];
    run_pass(&args.pass[1], AT(const uchar, middle), TABLES, AT(uchar, out), partials);
}
