set(CONV_TEST_DATA "" CACHE PATH "A folder of test pictures; tests that need one skip without it")
option(CONV_TEST_EMULATE_AVX512 "Build the AVX-512 kernels for AVX2, only to test them" OFF)

if(NOT TARGET conv_reference)
  add_subdirectory(reference)
endif()

add_library(conv_test_support STATIC support/guarded.c support/harness.c)
conv_target_defaults(conv_test_support)
target_include_directories(conv_test_support PUBLIC support)
target_link_libraries(conv_test_support PUBLIC conv conv_reference Threads::Threads)

# conv_add_test(<name> {SOURCES <file>... [LIBRARIES <target>...] | PROGRAM <earlier name>}
#               [CASES <prefix>...] [PER_BACKEND] [LABELS <label>...])
#
# Builds bin/conv-test-<name> around the harness, or uses an earlier test's program, and registers
# the test <name>; with PER_BACKEND, <name>.<back end> for each back end that is built. The labels
# are unit (the default), slow and package. A GPU's tests have the label gpu in place of unit.
function(conv_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg PER_BACKEND PROGRAM "SOURCES;LIBRARIES;CASES;LABELS")
  if(arg_PROGRAM)
    set(program conv-test-${arg_PROGRAM})
  else()
    set(program conv-test-${name})
    add_executable(${program} ${arg_SOURCES})
    conv_target_defaults(${program})
    target_link_libraries(${program} PRIVATE conv_test_support ${arg_LIBRARIES})
  endif()
  if(NOT arg_LABELS)
    set(arg_LABELS unit)
  endif()

  if(NOT arg_PER_BACKEND)
    conv_register_test(${name} "${arg_LABELS}" ${program} ${arg_CASES})
    return()
  endif()
  foreach(backend scalar ${CONV_BACKENDS})
    string(TOUPPER ${backend} part)
    set(labels ${arg_LABELS})
    if(backend MATCHES "^(cuda|opencl)$")
      list(REMOVE_ITEM labels unit)
      list(APPEND labels gpu)
    endif()
    if(backend STREQUAL "scalar" OR CONV_HAS_${part})
      conv_register_test(${name}.${backend} "${labels}" ${program} --backend ${backend} ${arg_CASES})
    endif()
  endforeach()
endfunction()

# conv_register_test(<name> <labels> <command>...) registers a command that exits with 77 to skip.
# Tests run side by side, so idle threads must sleep rather than spin.
function(conv_register_test name labels)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS "${labels}" SKIP_RETURN_CODE 77
    ENVIRONMENT_MODIFICATION "CONV_BACKEND=unset:;CONV_THREADS=unset:"
    ENVIRONMENT "CONV_TEST_DATA=${CONV_TEST_DATA};OMP_WAIT_POLICY=passive")
endfunction()

add_subdirectory(headers)
add_subdirectory(library)
add_subdirectory(memory)
add_subdirectory(match)
add_subdirectory(net)
add_subdirectory(pool)
if(CONV_HAS_ONNX)
  add_subdirectory(writer)
  add_subdirectory(onnx)
endif()
add_subdirectory(faults)
if(CONV_HAS_APPS)
  add_subdirectory(cli)
endif()
add_subdirectory(fuzz)
add_subdirectory(package)
if(CONV_TEST_EMULATE_AVX512)
  add_subdirectory(emulation)
endif()
