conv_library_part(conv_gpu
  fft/repair.c
  fft/roots.c
  missing.c)
