conv_bench_find_beside_cuda(cudnn.h cudnn)
