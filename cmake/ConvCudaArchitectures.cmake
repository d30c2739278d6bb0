# The GPU architectures that conv can be built for, and those that it takes by default.

# Sets `result` to the numbers that `nvcc` knows. CMake's own list lags behind the toolkits.
function(conv_known_cuda_architectures nvcc result)
  execute_process(COMMAND "${nvcc}" --list-gpu-code OUTPUT_VARIABLE known ERROR_QUIET)
  string(REGEX MATCHALL "[0-9]+" known "${known}")
  set(${result} "${known}" PARENT_SCOPE)
endfunction()

# Sets `result` to machine code for each family of GPUs that `nvcc` knows, and plain PTX of the
# newest, which later GPUs compile when they load it.
function(conv_default_cuda_architectures nvcc result)
  set(families 70 75 80 86 90 100 120)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)")
    list(APPEND families 72 87 110) # Jetson boards do not run the code of desktop GPUs.
    list(SORT families COMPARE NATURAL)
  endif()

  conv_known_cuda_architectures("${nvcc}" known)
  execute_process(COMMAND "${nvcc}" --help OUTPUT_VARIABLE help ERROR_QUIET)
  set(architectures "")
  foreach(family IN LISTS families)
    if(NOT family IN_LIST known)
      continue()
    endif()
    set(newest ${family})
    if(family EQUAL 90 AND help MATCHES "sm_90a")
      list(APPEND architectures 90a-real) # Only this variant has wgmma.
    else()
      list(APPEND architectures ${family}-real)
    endif()
  endforeach()
  if(architectures)
    set(${result} ${architectures} ${newest}-virtual PARENT_SCOPE)
  endif()
endfunction()

# Sets `result` to the reason if the list `architectures` has one that conv's kernels cannot use.
# `native`, `all` and `all-major` are known only once the language is enabled.
function(conv_check_cuda_architectures architectures result)
  if(architectures STREQUAL "native")
    set(architectures "${CMAKE_CUDA_ARCHITECTURES_NATIVE}")
  elseif(architectures MATCHES "^all(-major)?$" AND CMAKE_CUDA_COMPILER_LOADED)
    conv_known_cuda_architectures("${CMAKE_CUDA_COMPILER}" architectures)
  endif()
  foreach(architecture IN LISTS architectures)
    if(architecture MATCHES "^[0-9]+" AND CMAKE_MATCH_0 LESS 70)
      set(${result} "CMAKE_CUDA_ARCHITECTURES includes sm_${CMAKE_MATCH_0}, and conv's kernels \
need sm_70 (Volta) or later" PARENT_SCOPE)
      return()
    endif()
  endforeach()
endfunction()
