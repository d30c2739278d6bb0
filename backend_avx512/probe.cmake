set(conv_avx512_flags -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma)
conv_probe_x86(__AVX512BW__ ${conv_avx512_flags})
