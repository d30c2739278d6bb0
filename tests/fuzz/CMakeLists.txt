option(CONV_FUZZ "Link the fuzz targets with libFuzzer, as the preset fuzz does" OFF)

add_library(conv_fuzz_main INTERFACE)
target_include_directories(conv_fuzz_main INTERFACE .)
if(CONV_FUZZ)
  target_link_options(conv_fuzz_main INTERFACE -fsanitize=fuzzer)
else()
  add_library(conv_fuzz_replay OBJECT replay.c)
  conv_target_defaults(conv_fuzz_replay)
  target_compile_definitions(conv_fuzz_replay PRIVATE _XOPEN_SOURCE=700 _FILE_OFFSET_BITS=64)
  target_link_libraries(conv_fuzz_main INTERFACE conv_fuzz_replay $<TARGET_OBJECTS:conv_fuzz_replay>)
endif()

# conv_add_fuzzer(<name> SOURCES <file>... LIBRARIES <target>... CORPUS <folder>)
#
# Builds bin/conv-fuzz-<name> around the function of fuzz.h, and registers the test fuzz-<name>,
# which gives it each file of the corpus once.
function(conv_add_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" CORPUS "SOURCES;LIBRARIES")
  add_executable(conv-fuzz-${name} ${arg_SOURCES})
  conv_target_defaults(conv-fuzz-${name})
  target_link_libraries(conv-fuzz-${name} PRIVATE conv_fuzz_main ${arg_LIBRARIES})
  cmake_path(ABSOLUTE_PATH arg_CORPUS)
  conv_register_test(fuzz-${name} unit conv-fuzz-${name} -runs=0 "${arg_CORPUS}")
endfunction()

if(CONV_HAS_APPS)
  add_subdirectory(files)
endif()
add_subdirectory(library)
