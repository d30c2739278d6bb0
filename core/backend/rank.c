/* Converts a rank filter's values, and splits a compound filter into its passes. */
#include "backend/rank.h"

double convi_rank_convert(conv_type type, double value)
{
    if (convi_is_integer(type))
        return convi_round_to(type, value);
    return (conv_type_size(type) == sizeof(float) ? (float)value : value) + 0.0;
}

convi_problem convi_rank_pass(const convi_problem *compound, int index)
{
    const conv_rank operation = compound->rank.operation;
    const bool opens = operation == CONV_RANK_OPEN || operation == CONV_RANK_TOPHAT;
    convi_problem p = *compound;
    p.rank.operation = opens == (index == 0) ? CONV_RANK_MIN : CONV_RANK_MAX;
    if (p.rank.operation == CONV_RANK_MAX) {
        p.z.pad = p.z.taps - 1 - p.z.pad;
        p.y.pad = p.y.taps - 1 - p.y.pad;
        p.x.pad = p.x.taps - 1 - p.x.pad;
    }
    if (index == 0) {
        p.rank.marker = p.rank.missing_value;
    } else if (operation == CONV_RANK_TOPHAT || operation == CONV_RANK_BLACKHAT) {
        p.rank.sign = opens ? -1 : 1;
        p.epilogue.has_residual = true;
        p.epilogue.residual = compound->in;
    }
    return p;
}
