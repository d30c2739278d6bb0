# The microkernels are reached through a context, so this needs core's headers but no symbol of it.
conv_add_test(kernels PER_BACKEND SOURCES trial.c test_box.c test_fft.c test_filter.c test_graph.c
                                          test_extremum.c test_integer.c
                                          test_layer.c test_match.c test_median.c test_pool.c
                                          test_resize.c test_stencil.c)
target_include_directories(conv-test-kernels PRIVATE "${PROJECT_SOURCE_DIR}/core")
