# A back end is a folder backend_<name> with a probe.cmake and a CMakeLists.txt. This file turns
# the folders into options, and into the one list of back ends that core reads.

include(CheckCSourceCompiles)

set(CONV_BACKENDS "")

macro(conv_backend name help)
  conv_feature(${name} "${help}" "${PROJECT_SOURCE_DIR}/backend_${name}/probe.cmake")
  list(APPEND CONV_BACKENDS ${name})
  if(CONV_HAS_${conv_part})
    add_subdirectory(backend_${name})
  endif()
endmacro()

function(conv_finish_backends)
  set(CONV_HAS_SCALAR TRUE)
  foreach(name IN LISTS CONV_BACKENDS ITEMS scalar)
    string(TOUPPER ${name} part)
    if(CONV_HAS_${part})
      string(APPEND declarations "extern const convi_backend convi_backend_${name};\n")
      string(APPEND entries "    {\"${name}\", &convi_backend_${name}, NULL},\n")
    else()
      string(REGEX REPLACE "([\\\"])" "\\\\\\1" why "${CONV_WHY_NO_${part}}")
      string(APPEND entries "    {\"${name}\", NULL, \"${why}\"},\n")
    endif()
  endforeach()
  configure_file("${PROJECT_SOURCE_DIR}/core/api/backend_list.c.in" backend_list.c @ONLY)
  conv_library_part(conv_backend_list "${PROJECT_BINARY_DIR}/backend_list.c")
endfunction()

# For probes: sets `result` if a preprocessor condition holds for the target, given any flags.
function(conv_target_satisfies result condition)
  list(JOIN ARGN " " CMAKE_REQUIRED_FLAGS)
  set(CMAKE_REQUIRED_QUIET TRUE)
  set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
  check_c_source_compiles("#if !(${condition})\n#error\n#endif\nextern int probe;" ${result})
endfunction()

# For probes: sets conv_missing unless the target is x86-64 and the flags define `macro`.
function(conv_probe_x86 macro)
  conv_target_satisfies(CONV_TARGET_IS_X86_64 "defined(__x86_64__)")
  if(NOT CONV_TARGET_IS_X86_64)
    set(conv_missing "the target is not x86-64" PARENT_SCOPE)
    return()
  endif()
  conv_target_satisfies(CONV_COMPILER_HAS${macro} "defined(${macro})" ${ARGN})
  if(NOT CONV_COMPILER_HAS${macro})
    list(JOIN ARGN " " flags)
    set(conv_missing "the compiler does not accept ${flags}" PARENT_SCOPE)
  endif()
endfunction()

# Compiles the shared kernels against this folder's vec.h and tiles.h, with the given flags.
function(conv_add_kernels name)
  include("${PROJECT_SOURCE_DIR}/core/kernels/sources.cmake")
  list(TRANSFORM conv_kernel_sources PREPEND "${PROJECT_SOURCE_DIR}/core/kernels/")
  list(TRANSFORM conv_f64_kernel_sources PREPEND "${PROJECT_SOURCE_DIR}/core/kernels/")
  conv_library_part(conv_${name} ${conv_kernel_sources})
  conv_f64_sources(conv_${name} ${conv_f64_kernel_sources})
  target_include_directories(conv_${name} PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
  target_compile_definitions(conv_${name} PRIVATE CONVI_ISA=${name})
  # The kernels are useless unoptimised.
  target_compile_options(conv_${name} PRIVATE ${ARGN} $<$<CONFIG:Debug>:-O1>)
endfunction()
