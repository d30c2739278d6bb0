conv_add_kernels(avx2 ${conv_avx2_flags})
