# conv_add_opencl_test(<name> <case prefixes> <variable=value>...)
function(conv_add_opencl_test name cases)
  conv_register_test(${name}.opencl gpu conv-test-library --backend opencl ${cases})
  set_property(TEST ${name}.opencl APPEND PROPERTY ENVIRONMENT ${ARGN})
endfunction()

# conv_expect_opencl_refusal(<name> <message> <options> <variable=value>...)
function(conv_expect_opencl_refusal name message options)
  if(CONV_HAS_APPS)
    conv_register_test(${name}.opencl unit conv_cli info --backend opencl ${options})
    set_property(TEST ${name}.opencl APPEND PROPERTY ENVIRONMENT ${ARGN})
    set_tests_properties(${name}.opencl PROPERTIES PASS_REGULAR_EXPRESSION "${message}")
    if(NOT name MATCHES "loader|platform")
      set_tests_properties(${name}.opencl PROPERTIES SKIP_REGULAR_EXPRESSION "finds no platform")
    endif()
  endif()
endfunction()

target_sources(conv-test-library PRIVATE test_opencl_sample.c)
conv_add_opencl_test(specialised opencl_sample_ CONV_OPENCL_SPECIALISE=0)
set_property(TEST specialised.opencl APPEND PROPERTY LABELS slow)
conv_expect_opencl_refusal(no-loader "no OpenCL loader is installed" ""
                           CONV_OPENCL_LIBRARY=libabsent.so)

# The simulator prints what it finds, and goes on.
find_library(CONV_OCLGRIND_LIBRARY oclgrind-rt-icd PATH_SUFFIXES oclgrind)
mark_as_advanced(CONV_OCLGRIND_LIBRARY)
if(CONV_OCLGRIND_LIBRARY)
  file(WRITE "${CMAKE_CURRENT_BINARY_DIR}/oclgrind/oclgrind.icd" "${CONV_OCLGRIND_LIBRARY}\n")
  set(generic 1e30)
  set(specialised 0)
  foreach(kind generic specialised)
    conv_add_opencl_test(oclgrind-${kind} opencl_sample_ CONV_OPENCL_SPECIALISE=${${kind}}
      "OCL_ICD_VENDORS=${CMAKE_CURRENT_BINARY_DIR}/oclgrind" OCLGRIND_DATA_RACES=1
      OCLGRIND_CHECK_API=1 OCLGRIND_MAX_WGSIZE=128 OCLGRIND_LOCAL_MEM_SIZE=16384)
    set_tests_properties(oclgrind-${kind}.opencl PROPERTIES FAIL_REGULAR_EXPRESSION
      "Invalid |data race|divergence|Oclgrind - |OCLGRIND FATAL")
  endforeach()
endif()

find_library(CONV_OPENCL_LOADER NAMES OpenCL libOpenCL.so.1)
mark_as_advanced(CONV_OPENCL_LOADER)
if(NOT CONV_OPENCL_LOADER)
  return()
endif()

add_library(conv-test-driver MODULE driver.c)
conv_target_defaults(conv-test-driver)
add_dependencies(conv-test-library conv-test-driver)
target_sources(conv-test-library PRIVATE test_opencl_driver.c test_opencl_interop.c)
target_link_options(conv-test-driver PRIVATE LINKER:--no-as-needed)
foreach(target conv-test-driver conv-test-library)
  target_include_directories(${target} SYSTEM PRIVATE "${CONV_OPENCL_INCLUDE_DIR}")
  target_link_libraries(${target} PRIVATE "${CONV_OPENCL_LOADER}" ${CMAKE_DL_LIBS})
endforeach()

set(driver "CONV_OPENCL_LIBRARY=$<TARGET_FILE:conv-test-driver>")
conv_add_opencl_test(interop opencl_interop_)
conv_add_opencl_test(driver opencl_driver_ ${driver})
conv_add_opencl_test(small-gpu "random_problems;fft_is_right_on_stars;pool_random_;match_random_;net_random_graphs"
                     ${driver} CONV_TEST_DRIVER=small)
conv_expect_opencl_refusal(no-platform "finds no platform" "" 
                           "OCL_ICD_VENDORS=${CMAKE_CURRENT_BINARY_DIR}")
conv_expect_opencl_refusal(no-device "no OpenCL platform has a device" ""
                           ${driver} CONV_TEST_DRIVER=empty)
conv_expect_opencl_refusal(no-such-device "has no device 99" "--device;99")
