# A folder includes only those before it: graph, ops, passes, run.
conv_library_part(conv_net
  net.c
  graph/graph.c graph/program.c graph/view.c
  ops/arithmetic.c ops/attributes.c ops/builder.c ops/casts.c ops/copies.c ops/fold.c ops/layers.c
  ops/logic.c ops/operators.c ops/resize.c ops/views.c
  passes/compile.c passes/horizontal_fusion.c passes/lower.c passes/memory_planner.c
  passes/optimize.c passes/prepare.c passes/validate.c
  run/execute.c run/profile.c run/select.c)
