/* The kernels that check and repair an FFT. Their work is in core/gpu. */
#include "repair_types.cl"

#include "gpu/fft/repair_check.h"
#include "gpu/fft/repair_stages.h"

#define REPAIR_BUFFERS                                                                             \
    INPUT(in), OUTPUT(out), OUTPUT(residual), INPUT(constants), OUTPUT(spectra), OUTPUT(workspace)

#define DECLARE_RUN                                                                                \
    const repair_images images = {&args.traits, &args.views, AT(const uchar, in), AT(uchar, out),  \
                                  AT(uchar, residual)};                                            \
    const repair_run run = {&args.repair, &images, AT(const uchar, constants), AT(uchar, spectra), \
                            AT(uchar, workspace)}

#if HAS_F64
KERNEL spectra_rows(const repair_kernel_args args, REPAIR_BUFFERS)
{
    local complex_real exchange[EXCHANGE];
    DECLARE_RUN;
    spectrum_rows(&run, get_group_id(0), exchange);
}

KERNEL spectra_columns(const repair_kernel_args args, REPAIR_BUFFERS)
{
    local complex_real exchange[EXCHANGE];
    DECLARE_RUN;
    spectrum_columns(&run, get_group_id(0), exchange);
}
#endif

KERNEL check(const repair_kernel_args args, REPAIR_BUFFERS)
{
    DECLARE_RUN;
    check_cells(&run, get_global_id(0));
}

/*
 * Work-groups cannot wait for each other, so a cluster does one stage in a launch, and saves its
 * cursor for the next. Cursors are double-buffered, since the whole cluster reads them.
 */
KERNEL repair(const repair_kernel_args args, REPAIR_BUFFERS)
{
    local complex_real exchange[EXCHANGE];
    DECLARE_RUN;
    if (count_listed(&run) == 0)
        return;
    repair_cluster cluster = cluster_of(&run, get_group_id(0), get_num_groups(0));
    cluster.size = args.is_last ? 1 : cluster.size;
    if (cluster.rank >= cluster.size)
        return;
    global convi_repair_cursor *cursors =
        IN_WORKSPACE(convi_repair_cursor, &run, cursors) + 2 * cluster.slot;
    convi_repair_cursor cursor = {CONVI_REPAIR_START};
    if (args.launch > 0)
        cursor = cursors[(args.launch - 1) % 2];
    advance_cursor(&run, &cluster, &cursor);
    if (cluster.rank == 0 && ITEM == 0)
        cursors[args.launch % 2] = cursor;
    while (cursor.stage != CONVI_REPAIR_DONE) {
        run_stage(&run, &cluster, &cursor, exchange);
        if (!args.is_last)
            return;
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        advance_cursor(&run, &cluster, &cursor);
    }
}
