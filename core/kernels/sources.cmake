# Each instruction set compiles these. See conv_add_kernels().
set(conv_kernel_sources
  table.c
  fft/bands.c fft/fft.c
  filter/band.c filter/box.c
  filter/direct.c filter/line.c filter/missing.c filter/planes.c filter/row.c
  filter/stencil.c filter/symmetric.c
  filter/integer.c filter/stage_border.c pool/halve.c
  graph/elementwise.c
  layer/depthwise.c layer/gemm.c layer/layer.c layer/sliding.c layer/winograd.c
  match/compare.c match/resample.c match/score.c
  pool/lines.c pool/pixels.c pool/pool.c
  rank/median.c rank/median_8.c rank/median_16.c rank/median_32.c rank/median_64.c
  rank/median_histogram.c rank/median_ordinal.c
  rank/extremum_8.c rank/extremum_16.c rank/extremum_32.c rank/extremum_64.c
  resize/resize.c)

# These are also compiled for doubles.
set(conv_f64_kernel_sources
  table.c fft/bands.c fft/fft.c filter/direct.c filter/line.c filter/missing.c filter/row.c
  filter/box.c pool/pool.c)
