/* The kernels that check and repair an FFT. Their work is in core/gpu. */
#include "repair_types.cl"

#include "gpu/fft/repair_check.h"
#include "gpu/fft/repair_steps.h"

#define REPAIR_BUFFERS                                                                             \
    INPUT(in), OUTPUT(out), OUTPUT(residual), INPUT(constants), OUTPUT(spectra), OUTPUT(workspace)

#define DECLARE_RUN                                                                                \
    const repair_images images = {&job.traits, &job.views, AT(const uchar, in), AT(uchar, out),    \
                                  AT(uchar, residual)};                                            \
    const repair_run run = {&job.repair, &images, AT(const uchar, constants), AT(uchar, spectra),  \
                            AT(uchar, workspace)}

#if HAS_F64
KERNEL spectra_rows(const repair_arguments job, REPAIR_BUFFERS)
{
    local complex_real exchange[EXCHANGE];
    DECLARE_RUN;
    spectrum_rows(&run, get_group_id(0), exchange);
}

KERNEL spectra_columns(const repair_arguments job, REPAIR_BUFFERS)
{
    local complex_real exchange[EXCHANGE];
    DECLARE_RUN;
    spectrum_columns(&run, get_group_id(0), exchange);
}
#endif

KERNEL check(const repair_arguments job, REPAIR_BUFFERS)
{
    DECLARE_RUN;
    check_cells(&run, get_global_id(0));
}

/*
 * Work-groups cannot wait for each other, so a team takes one step in a launch, and keeps its
 * cursor for the next. The cursors alternate between two arrays, since all its members read them.
 */
KERNEL repair(const repair_arguments job, REPAIR_BUFFERS)
{
    local complex_real exchange[EXCHANGE];
    DECLARE_RUN;
    if (count_listed(&run) == 0)
        return;
    repair_team team = team_of(&run, get_group_id(0), get_num_groups(0));
    team.parts = job.is_last ? 1 : team.parts;
    if (team.part >= team.parts)
        return;
    global convi_repair_cursor *cursors =
        IN_WORKSPACE(convi_repair_cursor, &run, cursors) + 2 * team.slot;
    convi_repair_cursor cursor = {CONVI_REPAIR_START};
    if (job.launch > 0)
        cursor = cursors[(job.launch - 1) % 2];
    advance_cursor(&run, &team, &cursor);
    if (team.part == 0 && ITEM == 0)
        cursors[job.launch % 2] = cursor;
    while (cursor.step != CONVI_REPAIR_DONE) {
        run_step(&run, &team, &cursor, exchange);
        if (!job.is_last)
            return;
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        advance_cursor(&run, &team, &cursor);
    }
}
