# The GPU architectures that conv is built for when the user names none.

# Sets `result` to machine code for each family of GPUs that `nvcc` knows, and plain PTX of the
# newest, which later GPUs compile when they load it.
function(conv_default_cuda_architectures nvcc result)
  set(families 60 70 75 80 86 90 100 120)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)")
    list(APPEND families 72 87 110) # Jetson boards do not run the code of desktop GPUs.
    list(SORT families COMPARE NATURAL)
  endif()

  execute_process(COMMAND "${nvcc}" --list-gpu-code OUTPUT_VARIABLE known ERROR_QUIET)
  execute_process(COMMAND "${nvcc}" --help OUTPUT_VARIABLE help ERROR_QUIET)
  string(REGEX MATCHALL "[0-9]+" known "${known}")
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
