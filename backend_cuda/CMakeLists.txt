conv_library_part(conv_cuda
  algorithms.c
  fft/correlator.cu fft/fused.cu fft/passes.cu fft/repair.cu
  filter/bytes.cu filter/direct.cu filter/general.cu filter/missing.cu filter/narrow.cu
  filter/separable.cu
  graph/operations.cu graph/record.c
  layer/cublas.c layer/gemm.cu layer/im2col.cu layer/split_k.cu layer/strips.cu
  match/boxes.cu match/scorer.cu match/scores.cu match/search.cu match/spans.cu match/stretch.cu
  pool/blocks.cu pool/direct.cu pool/general.cu pool/narrow.cu pool/texture.cu pool/textures.c
  pool/tiles.cu
  rank/general.cu rank/launch.cu rank/sorted.cu rank/square.cu rank/tiles.cu rank/vectors.cu
  resize/resize.cu
  runtime/capture.c runtime/copy.cu runtime/device.c runtime/launch.cu runtime/resources.c
  runtime/runtime.c)
conv_f64_sources(conv_cuda
  fft/repair.cu ../core/gpu/fft/repair.c
  filter/direct.cu filter/general.cu filter/missing.cu filter/separable.cu
  pool/blocks.cu pool/general.cu pool/tiles.cu runtime/launch.cu)

set_target_properties(conv_cuda PROPERTIES CUDA_STANDARD 17 CUDA_STANDARD_REQUIRED ON
                                           CUDA_EXTENSIONS OFF)
# The library was made before the architectures were known, and it links this folder's objects.
set_target_properties(conv PROPERTIES CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}"
                                      LINKER_LANGUAGE C)
set_source_files_properties(runtime/device.c PROPERTIES
  COMPILE_DEFINITIONS "CONVI_CUDA_ARCHITECTURES=\"${conv_cuda_architectures}\"")
# Means need no correctly rounded quotient, whose slow path branches.
set_source_files_properties(filter/missing.cu PROPERTIES
  COMPILE_OPTIONS "$<$<CUDA_COMPILER_ID:NVIDIA>:--prec-div=false>")

# The C++ that nvcc generates is not pedantically correct, and casts const away.
set(host_flags ${conv_warnings} -Werror=switch -Wno-missing-field-initializers -fno-exceptions)
list(REMOVE_ITEM host_flags -Wpedantic -Wcast-qual)
if(CONV_WARNINGS_AS_ERRORS)
  list(APPEND host_flags -Werror)
endif()
list(TRANSFORM host_flags PREPEND -Xcompiler=)
target_compile_options(conv_cuda PRIVATE "$<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:${host_flags}>")

# The static runtime opens the driver on first use, so programs start on machines without one.
# It is named here, with the C++ runtime that it needs, for projects that enable only C.
target_link_libraries(conv_cuda PRIVATE CUDA::cudart_static)
conv_library_needs(LINK CUDA::cudart_static -lstdc++
  FLAGS "-L${CUDAToolkit_LIBRARY_DIR}" -lcudart_static -lstdc++ -ldl -lrt
  PACKAGE "CUDAToolkit ${CUDAToolkit_VERSION_MAJOR}.${CUDAToolkit_VERSION_MINOR}")
