include("${PROJECT_SOURCE_DIR}/cmake/ConvCudaArchitectures.cmake")

if(NOT CMAKE_CUDA_COMPILER_LOADED)
  if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CUDA_HOST_COMPILER AND NOT DEFINED ENV{CUDAHOSTCXX})
    set(conv_missing "a cross build of CUDA code needs CMAKE_CUDA_HOST_COMPILER")
    return()
  endif()

  # Before nvcc is tried, since CUDA 13 rejects the old architectures with a less useful message.
  if(DEFINED CMAKE_CUDA_ARCHITECTURES)
    conv_check_cuda_architectures("${CMAKE_CUDA_ARCHITECTURES}" conv_missing)
  else()
    conv_check_cuda_architectures("$ENV{CUDAARCHS}" conv_missing)
  endif()
  if(conv_missing)
    return()
  endif()

  if(NOT CMAKE_CUDA_COMPILER)
    # check_language() remembers a failure, and the toolkit may have been installed since.
    unset(CMAKE_CUDA_COMPILER CACHE)
    include(CheckLanguage)
    # NVIDIA's installers leave nvcc off the PATH.
    find_program(CONV_NVCC nvcc HINTS ${CUDAToolkit_ROOT} ENV CUDAToolkit_ROOT ENV CUDA_PATH
                 PATHS /usr/local/cuda /opt/cuda PATH_SUFFIXES bin)
    mark_as_advanced(CONV_NVCC)
    if(DEFINED ENV{CUDACXX})
      check_language(CUDA)
    elseif(CONV_NVCC)
      set(ENV{CUDACXX} "${CONV_NVCC}")
      check_language(CUDA)
      unset(ENV{CUDACXX})
    endif()
  endif()
  if(NOT CMAKE_CUDA_COMPILER)
    set(conv_missing "no working CUDA compiler was found")
    return()
  endif()

  # enable_language() would cache an architecture of its own.
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND "$ENV{CUDAARCHS}" STREQUAL "")
    conv_default_cuda_architectures("${CMAKE_CUDA_COMPILER}" CMAKE_CUDA_ARCHITECTURES)
  endif()
  enable_language(CUDA)
endif()

# Programs that only use the library link as what they are written in, with that language's flags.
set(CMAKE_CUDA_LINKER_PREFERENCE_PROPAGATES OFF)

find_package(CUDAToolkit QUIET)
if(NOT TARGET CUDA::cudart_static)
  set(conv_missing "the CUDA toolkit has no static runtime library")
elseif(CUDAToolkit_VERSION VERSION_LESS 11.8)
  set(conv_missing "CUDA ${CUDAToolkit_VERSION} is older than 11.8")
else()
  conv_check_cuda_architectures("${CMAKE_CUDA_ARCHITECTURES}" conv_missing)
  list(JOIN CMAKE_CUDA_ARCHITECTURES " " conv_cuda_architectures)
  set(conv_detail "CUDA ${CUDAToolkit_VERSION} for ${conv_cuda_architectures}")
endif()
