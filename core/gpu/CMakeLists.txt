conv_library_part(conv_gpu
  filter.c missing.c resize.c resources.c
  fft/convolve.c fft/correlator.c fft/repair.c fft/tiling.c fft/twiddles.c
  match/banks.c match/frame.c match/scorer.c match/templates.c
  rank/dilate.c rank/general.c rank/networks.c rank/plan.c rank/separable.c rank/sorted.c
  rank/tiles.c)
conv_f64_sources(conv_gpu missing.c)
