conv_library_part(conv_net
  builder.c check.c fold.c graph.c lower.c net.c op_arithmetic.c op_casts.c op_copies.c op_grids.c
  op_layers.c op_views.c operators.c pass.c place.c prepare.c profile.c program.c read.c rewrite.c
  select.c siblings.c store.c view.c ../cpu/net/chain.c ../cpu/net/operations.c)

# The time goes to the kernels that this calls, and it is under half the size this way.
target_compile_options(conv_net PRIVATE $<$<NOT:$<CONFIG:Debug>>:-Os>)
