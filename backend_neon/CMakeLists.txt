conv_add_kernels(neon ${conv_neon_flags})
