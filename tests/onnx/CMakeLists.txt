set(CONV_TEST_ONNX_CASES /usr/share/libonnx-testdata/data CACHE PATH
    "ONNX's own test cases, from libonnx-testdata; the test of them skips without it")

add_library(conv_test_models STATIC fixtures.c)
conv_target_defaults(conv_test_models)
target_include_directories(conv_test_models PUBLIC .)
target_compile_definitions(conv_test_models PUBLIC _XOPEN_SOURCE=700)
target_link_libraries(conv_test_models PUBLIC conv::onnx conv_test_harness conv_onnx_writer -lm)

conv_add_test(onnx LIBRARIES conv_test_models CASES reader_
  SOURCES ../library/counting_allocator.c test_conformance.c test_detector.c test_external.c test_grids.c
          test_reader.c test_resources.c test_semantics.c)
target_include_directories(conv-test-onnx PRIVATE ../library)
set_source_files_properties(test_semantics.c PROPERTIES
  COMPILE_OPTIONS -Wno-missing-field-initializers)

# The conformance test holds conv to the names in the manual's table of operators.
set(manual "${PROJECT_SOURCE_DIR}/docs/onnx.md")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${manual}")
file(READ "${manual}" text)
string(REGEX MATCH "\\| Kind \\| Operators \\|((\n\\|[^\n]*)+)" table "${text}")
string(REGEX REPLACE "\n\\|[^|]*" " " table "${CMAKE_MATCH_1}") # Without the first column.
string(REGEX MATCHALL "[A-Z][A-Za-z]*" promised "${table}")
list(JOIN promised " " promised)
set_source_files_properties(test_conformance.c PROPERTIES COMPILE_DEFINITIONS
  "ONNX_CASES=\"${CONV_TEST_ONNX_CASES}\";PROMISED_OPERATORS=\" ${promised} \"")
conv_add_test(onnx-conformance PROGRAM onnx PER_BACKEND CASES conformance_ grid_ semantics_)
conv_add_test(onnx-detector PROGRAM onnx PER_BACKEND CASES detector_)

# Apart, so that the tests above need no image library.
if(CONV_HAS_APPS)
  conv_add_test(onnx-data PER_BACKEND LIBRARIES conv_files conv_test_models SOURCES test_data.c)
endif()
