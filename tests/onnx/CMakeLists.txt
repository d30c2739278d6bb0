set(CONV_TEST_ONNX_CASES /usr/share/libonnx-testdata/data CACHE PATH
    "ONNX's own test cases, from libonnx-testdata; the test of them skips without it")

add_library(conv_test_models STATIC fixtures.c)
conv_target_defaults(conv_test_models)
target_include_directories(conv_test_models PUBLIC .)
target_compile_definitions(conv_test_models PUBLIC _XOPEN_SOURCE=700)
target_link_libraries(conv_test_models PUBLIC conv::onnx conv_test_support conv_writer m)

conv_add_test(onnx LIBRARIES conv_test_models CASES reader_
  SOURCES ../library/ledger.c test_conformance.c test_detector.c test_external.c test_grids.c
          test_reader.c test_resources.c)
target_include_directories(conv-test-onnx PRIVATE ../library)
target_compile_definitions(conv-test-onnx PRIVATE "ONNX_CASES=\"${CONV_TEST_ONNX_CASES}\"")
conv_add_test(onnx-conformance PROGRAM onnx PER_BACKEND CASES conformance_ grid_)
conv_add_test(onnx-detector PROGRAM onnx PER_BACKEND CASES detector_)

# Apart, so that the tests above need no image library.
if(CONV_HAS_APPS)
  conv_add_test(onnx-data PER_BACKEND LIBRARIES conv_files conv_test_models SOURCES test_data.c)
endif()
