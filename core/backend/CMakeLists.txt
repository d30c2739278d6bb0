conv_library_part(conv_backend
  accuracy.c fft_weights.c problem.c resize.c rank.c)
