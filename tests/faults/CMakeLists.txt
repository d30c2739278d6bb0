# The stress tests and the workloads' helpers. Fault injection needs core's internal headers.
add_library(conv_test_stress STATIC workload.c alloc_faults.c stress_float.c stress_process.c soak.c)
conv_target_defaults(conv_test_stress)
target_include_directories(conv_test_stress PUBLIC . PRIVATE "${PROJECT_SOURCE_DIR}/core")
target_link_libraries(conv_test_stress PUBLIC conv_test_harness -lm)

# These join the library's test program.
target_sources(conv-test-library PRIVATE workload_match.c workload_net.c workload_plan.c test_faults.c
                                         test_huge.c test_limits.c test_limits_net.c test_one_call.c)
target_link_libraries(conv-test-library PRIVATE conv_test_stress)
conv_add_test(faults PROGRAM library PER_BACKEND CASES faults_)
conv_add_test(limits PROGRAM library CASES limits_)

if(CONV_HAS_ONNX)
  target_sources(conv-test-onnx PRIVATE test_onnx_faults.c)
  target_link_libraries(conv-test-onnx PRIVATE conv_test_stress)
  conv_add_test(onnx-faults PROGRAM onnx PER_BACKEND CASES faults_)
  conv_add_test(onnx-huge PROGRAM onnx PER_BACKEND CASES huge_ LABELS slow)
endif()

# It compiles its own copy of the platform code, which the library does not export.
conv_add_test(quota SOURCES test_quota.c "${PROJECT_SOURCE_DIR}/core/base/platform_linux.c"
                    LIBRARIES ${CMAKE_DL_LIBS})
target_include_directories(conv-test-quota PRIVATE "${PROJECT_SOURCE_DIR}/core")

# The code that opens a CUDA device, on a mock runtime. It needs neither a GPU nor the library.
if(CONV_HAS_CUDA)
  add_executable(conv-test-cuda-devices test_cuda_devices.c)
  conv_target_defaults(conv-test-cuda-devices)
  foreach(source backend_cuda/runtime/device.c backend_cuda/runtime/runtime.c core/base/error.c
                 core/base/platform_linux.c)
    target_sources(conv-test-cuda-devices PRIVATE "${PROJECT_SOURCE_DIR}/${source}")
  endforeach()
  target_include_directories(conv-test-cuda-devices
    PRIVATE "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/core" "${PROJECT_SOURCE_DIR}/core/include")
  target_compile_definitions(conv-test-cuda-devices PRIVATE "CONVI_CUDA_ARCHITECTURES=\"86, 90a\"")
  target_link_libraries(conv-test-cuda-devices PRIVATE CUDA::toolkit Threads::Threads ${CMAKE_DL_LIBS})
  conv_register_test(cuda-devices unit conv-test-cuda-devices)
endif()
