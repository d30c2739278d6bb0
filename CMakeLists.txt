cmake_minimum_required(VERSION 3.25...4.1)

include(cmake/ConvVersion.cmake)
project(conv VERSION ${conv_header_version} LANGUAGES C
        DESCRIPTION "Fast 2-D convolution on CPUs and GPUs")

include(cmake/ConvOptions.cmake)
include(cmake/ConvCompile.cmake)
include(cmake/ConvBackends.cmake)
include(cmake/ConvExports.cmake)

add_subdirectory(core)
conv_export_listed(conv "${PROJECT_SOURCE_DIR}/core/exports.txt")

# Within each kind, the best comes first.
conv_backend(avx512 "AVX-512 kernels")
conv_backend(avx2 "AVX2 kernels")
conv_backend(neon "NEON kernels")
conv_backend(openmp "Threads through OpenMP")
conv_backend(cuda "NVIDIA GPUs")
conv_backend(opencl "Other GPUs, through OpenCL")
add_subdirectory(backend_scalar)
conv_finish_backends()

conv_feature(onnx "The ONNX reader and the face detector"
             "${PROJECT_SOURCE_DIR}/onnx/probe.cmake")
if(CONV_HAS_ONNX)
  add_subdirectory(onnx)
endif()

conv_part(apps apps "The conv command and the examples")

option(CONV_INSTALL "Add conv's install rules" ${PROJECT_IS_TOP_LEVEL})
if(CONV_INSTALL)
  include(cmake/ConvInstall.cmake)
  if(PROJECT_IS_TOP_LEVEL)
    include(packaging/cpack.cmake)
  endif()
endif()

enable_testing()
conv_part(tests tests "The tests")
conv_part(bench apps/bench "The benchmark, conv-bench")
if(CONV_HAS_TESTS OR CONV_HAS_BENCH)
  add_subdirectory(support)
endif()

conv_print_summary()
