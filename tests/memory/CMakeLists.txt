# These join the library's test program. The mock GPU needs core's headers, but none of its symbols.
target_sources(conv-test-library PRIVATE mock_gpu.c scenarios.c test_buffers.c test_staging.c)
target_include_directories(conv-test-library PRIVATE ../library "${PROJECT_SOURCE_DIR}/core")
conv_add_test(memory PROGRAM library PER_BACKEND CASES memory_)
conv_add_test(staging PROGRAM library CASES mock_)

if(CONV_HAS_CUDA)
  target_sources(conv-test-library PRIVATE test_cuda.c)
  target_link_libraries(conv-test-library PRIVATE CUDA::cudart_static)
  conv_register_test(interop.cuda gpu conv-test-library --backend cuda cuda_)
endif()
