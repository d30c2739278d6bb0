set(conv_avx2_flags -mavx2 -mfma)
conv_probe_x86(__AVX2__ ${conv_avx2_flags})
