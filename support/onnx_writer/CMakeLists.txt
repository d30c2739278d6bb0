# Writes ONNX models, for the tests and the benchmark.
add_library(conv_onnx_writer STATIC onnx_writer.c)
conv_target_defaults(conv_onnx_writer)
target_include_directories(conv_onnx_writer PUBLIC .)
target_link_libraries(conv_onnx_writer PUBLIC conv_onnx_schema)
