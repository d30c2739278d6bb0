# Tests of this build's package are quick. The slow ones configure or build conv anew, and give the
# same result in most configurations.

target_sources(conv-test-library PRIVATE test_struct_size.c)

add_executable(conv-test-consumer consumer.c)
conv_target_defaults(conv-test-consumer)
target_link_libraries(conv-test-consumer PRIVATE conv::conv)

if(NOT CONV_INSTALL OR NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

set(built "")
set(absent "")
foreach(backend IN LISTS CONV_BACKENDS)
  string(TOUPPER ${backend} part)
  if(CONV_HAS_${part})
    string(APPEND built " ${backend}")
  else()
    string(APPEND absent " ${backend}")
  endif()
endforeach()
if(CMAKE_TOOLCHAIN_FILE)
  file(REAL_PATH "${CMAKE_TOOLCHAIN_FILE}" toolchain BASE_DIRECTORY "${PROJECT_SOURCE_DIR}")
endif()
if(CONV_HAS_ONNX)
  set(onnx_library $<TARGET_FILE:conv_onnx>)
endif()
configure_file(settings.sh.in settings.sh.in @ONLY)
file(GENERATE OUTPUT settings-$<CONFIG>.sh INPUT "${CMAKE_CURRENT_BINARY_DIR}/settings.sh.in")

# Registers <script>.<case> for each case, which is the function test_<case> of <script>.sh.
function(conv_add_script_tests script labels)
  foreach(case IN LISTS ARGN)
    conv_register_test(${script}.${case} "${labels}" bash "${CMAKE_CURRENT_SOURCE_DIR}/${script}.sh"
                       "${CMAKE_CURRENT_BINARY_DIR}/settings-$<CONFIG>.sh" ${case})
    if(script MATCHES "^(installed|cpack)$")
      set_tests_properties(${script}.${case} PROPERTIES RESOURCE_LOCK install_manifest)
    endif()
  endforeach()
endfunction()

conv_add_script_tests(binary package exports)
conv_add_script_tests(installed package c cxx pkg_config components paths)
if(CONV_HAS_APPS)
  conv_add_script_tests(installed package command)
endif()
if(CONV_HAS_ONNX)
  conv_add_script_tests(installed package onnx)
endif()
if(CONV_HAS_CUDA)
  conv_add_script_tests(binary package cuda_architectures)
endif()
if(CONV_HAS_CUDA AND NOT BUILD_SHARED_LIBS)
  conv_add_script_tests(installed package next_cuda)
endif()
if(BUILD_SHARED_LIBS)
  conv_add_script_tests(binary package soname_and_needs)
endif()

if(CMAKE_CROSSCOMPILING OR CMAKE_C_FLAGS MATCHES "-fsanitize")
  return()
endif()

if(CONV_HAS_AVX2 AND NOT CONV_TEST_EMULATE_AVX512)
  conv_add_script_tests(binary unit nehalem haswell)
endif()
if(BUILD_SHARED_LIBS AND NOT CONV_HAS_CUDA AND NOT CONV_HAS_OPENCL
   AND CMAKE_BUILD_TYPE STREQUAL "Release")
  conv_add_script_tests(binary package size)
endif()
if(BUILD_SHARED_LIBS AND CONV_HAS_APPS)
  conv_add_script_tests(cpack package archive deb)
endif()

conv_add_script_tests(cpack "package;slow" source)
conv_add_script_tests(embedded "package;slow" add_subdirectory fetch_content)
conv_add_script_tests(configure "package;slow" wrong_isa no_toolkit no_protobuf spellings
                      bare_compiler cuda_too_old)
if(CONV_HAS_CUDA)
  conv_add_script_tests(configure "package;slow" cuda_option cuda_variable cuda_default cuda_all
                        cuda_on_arm)
endif()
