conv_library_part(conv_cpu
  algorithms.c detect.c device.c op.c partition.c rows.c tuning.c
  fft/bands.c fft/convolve_plan.c fft/convolve_run.c fft/spectra.c fft/tiling.c fft/transform.c
  fft/window_max.c
  filter/box_plan.c filter/box_run.c filter/column_tiles.c filter/low_rank.c filter/smooth.c
  filter/tile_rows.c
  filter/batched.c filter/general.c filter/line_buffer_plan.c filter/line_buffer_run.c
  filter/missing.c filter/planes.c filter/row_blocks.c
  filter/slices.c filter/stencil.c filter/symmetric.c
  filter/integer_plan.c filter/integer_run.c filter/integer_weights.c pool/halve.c
  graph/depth_first.c graph/operations.c
  layer/blocks_plan.c layer/blocks_run.c layer/depthwise_plan.c layer/depthwise_run.c
  layer/gemm_plan.c layer/gemm_run.c layer/planar.c layer/planar_depthwise.c layer/planar_gemm.c
  layer/stage.c layer/winograd_bound.c layer/winograd_plan.c layer/winograd_run.c
  match/direct.c match/estimate.c match/fft.c match/peaks.c match/plan.c match/run.c match/tile.c
  pool/blocks.c pool/direct.c pool/general.c pool/lines.c pool/pixels.c
  rank/median_histogram.c rank/median_network.c rank/median_ordinal.c rank/median_square.c
  rank/median_tiles.c rank/network_builder.c rank/radix_sort.c
  rank/extremum_pass.c rank/extremum_plan.c rank/extremum_steps.c rank/general.c
  resize/fused.c resize/general.c resize/separable_plan.c resize/separable_run.c)
conv_f64_sources(conv_cpu
  rows.c fft/bands.c fft/convolve_plan.c fft/convolve_run.c fft/spectra.c fft/window_max.c
  filter/general.c filter/line_buffer_plan.c filter/line_buffer_run.c filter/missing.c
  filter/slices.c filter/tile_rows.c pool/blocks.c pool/general.c)
