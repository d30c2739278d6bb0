# Libraries that both the tests and the benchmark use.
add_subdirectory(reference)
if(CONV_HAS_ONNX)
  add_subdirectory(onnx_writer)
endif()
