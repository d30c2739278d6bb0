# Writes ONNX models, for the tests and the benchmark.
add_library(conv_writer STATIC writer.c)
conv_target_defaults(conv_writer)
target_include_directories(conv_writer PUBLIC .)
target_link_libraries(conv_writer PUBLIC conv_onnx_schema)
