conv_add_kernels(avx512 ${conv_avx512_flags})
