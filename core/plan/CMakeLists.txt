conv_library_part(conv_plan
  axis.c cheapest.c factor.c job.c missing.c missing_lower.c plan.c pooling.c pooling_border.c
  problem.c rank.c rank_compound.c resize.c select.c simplify.c transposed.c weights.c
  volume/lower.c volume/run.c volume/simplify.c volume/steps.c volume/tap_sum.c volume/tiling.c)
conv_f64_sources(conv_plan missing_lower.c)
