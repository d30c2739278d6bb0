# These join the library's test program.
target_sources(conv-test-library PRIVATE
  mock_net.c random_net.c run.c net_builder.c
  test_net_bad_input.c test_net_cases.c test_net_functions.c test_net_gpu.c test_net_random.c)
conv_add_test(net PROGRAM library PER_BACKEND CASES net_)

if(CONV_HAS_CUDA)
  target_sources(conv-test-library PRIVATE test_net_cuda.c)
endif()
