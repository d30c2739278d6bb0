file(READ workloads/workloads.tsv bytes HEX)
string(REGEX REPLACE ".." "0x\\0," bytes "${bytes}")
configure_file(src/builtin_workloads.c.in builtin_workloads.c @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS workloads/workloads.tsv)

function(conv_bench_defaults target)
  conv_target_defaults(${target})
  set_target_properties(${target} PROPERTIES CXX_STANDARD 17 CXX_EXTENSIONS OFF)
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/apps")
  target_link_libraries(${target} PRIVATE conv::conv)
endfunction()

# The table reader alone: the rest of the command's readers would bring their image libraries.
set(table_reader failure.c huge_pages.c input.c table.c text.c)
list(TRANSFORM table_reader PREPEND "${PROJECT_SOURCE_DIR}/apps/files/")

add_executable(conv-bench
  src/autotune.c src/cases.c src/check.c src/conv_driver.c src/copy_driver.c src/harness.cpp
  src/implementations.c src/main.c src/operation.c src/problem.c src/survey.c src/workload.c
  "${CMAKE_CURRENT_BINARY_DIR}/builtin_workloads.c" ${table_reader})
conv_bench_defaults(conv-bench)
target_compile_definitions(conv-bench PRIVATE
  _XOPEN_SOURCE=700 _FILE_OFFSET_BITS=64 $<$<BOOL:${CONV_HAS_CUDA}>:BENCH_HAS_CUDA>
  $<$<BOOL:${CONV_HAS_OPENCL}>:BENCH_HAS_OPENCL>)
target_link_libraries(conv-bench PRIVATE conv_reference benchmark::benchmark Iconv::Iconv)

include(peers/peers.cmake)

target_sources(conv-bench PRIVATE src/job_scene.c src/jobs.c)
if(TARGET conv_bench_opencv)
  target_sources(conv_bench_opencv PRIVATE peers/opencv_everyday.cpp peers/opencv_match.cpp
                                           peers/opencv_umat.cpp)
  target_sources(conv-bench PRIVATE src/everyday.c src/everyday_jobs.c)
endif()
if(CONV_HAS_APPS AND CONV_BMP_INCLUDE_DIR)
  target_sources(conv-bench PRIVATE src/stb_png.c)
  target_include_directories(conv-bench SYSTEM PRIVATE ${CONV_BMP_INCLUDE_DIR})
  target_compile_definitions(conv-bench PRIVATE BENCH_HAS_STB)
endif()

if(CONV_HAS_ONNX)
  target_sources(conv-bench PRIVATE src/conv_net_driver.c src/net_models.c src/nets.c)
  target_link_libraries(conv-bench PRIVATE conv::onnx conv_onnx_writer)
  target_compile_definitions(conv-bench PRIVATE BENCH_HAS_ONNX)
endif()

add_executable(conv-bench-hard src/hard_data.c)
conv_bench_defaults(conv-bench-hard)
target_link_libraries(conv-bench-hard PRIVATE m)

if(CONV_HAS_CUDA)
  add_executable(conv-bench-launch src/launch.cu)
  conv_bench_defaults(conv-bench-launch)
  set_target_properties(conv-bench-launch PROPERTIES CUDA_STANDARD 17)
endif()

# Every CPU implementation must pass its check on small problems; the times are ignored.
if(CONV_HAS_TESTS)
  conv_register_test(bench unit conv-bench
                     "--workloads=${CMAKE_CURRENT_SOURCE_DIR}/workloads/small.tsv"
                     "--benchmark_filter=-/(conv_opencl|opencv_umat|conv_cuda|copy_cuda|cudnn|npp)/"
                     --benchmark_min_time=0.0001)
  conv_register_test(bench-survey unit conv-bench --survey=cpu
                     "--workloads=${CMAKE_CURRENT_SOURCE_DIR}/workloads/small.tsv")
  set(tests bench bench-survey)
  if(TARGET conv_bench_opencv)
    conv_register_test(bench-everyday unit conv-bench "--everyday=/c[13]/small$" --seed=1)
  endif()
  if(CONV_HAS_ONNX)
    conv_register_test(bench-net unit conv-bench --benchmark_min_time=0.0001
                       "--benchmark_filter=^net_mobilenetv2/(conv_cpu|onnxruntime)/t1$")
    list(APPEND tests bench-net)
  endif()
  set_tests_properties(${tests} PROPERTIES
    FAIL_REGULAR_EXPRESSION "ERROR OCCURRED;reference gives;against the reference")
endif()
