conv_add_kernels(scalar)
