add_library(conv::protobuf-c UNKNOWN IMPORTED GLOBAL)
set_target_properties(conv::protobuf-c PROPERTIES IMPORTED_LOCATION "${CONV_PROTOBUF_C_LIBRARY}"
                      INTERFACE_INCLUDE_DIRECTORIES "${CONV_PROTOBUF_C_INCLUDE_DIR}")

# The generated parser. The tests and the benchmark write their models with it too.
add_custom_command(OUTPUT schema.pb-c.c schema.pb-c.h DEPENDS schema.proto VERBATIM
  COMMAND "${CONV_PROTOC_C}" "--c_out=${CMAKE_CURRENT_BINARY_DIR}" schema.proto
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
add_library(conv_onnx_schema OBJECT schema.pb-c.c)
target_include_directories(conv_onnx_schema SYSTEM PUBLIC "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(conv_onnx_schema PUBLIC conv::protobuf-c)

add_library(conv_onnx detector.c file.c graph.c load.c model.c tensor.c yunet.c)
add_library(conv::onnx ALIAS conv_onnx)
conv_target_defaults(conv_onnx)
conv_export_listed(conv_onnx "${CMAKE_CURRENT_SOURCE_DIR}/exports.txt")
set_target_properties(conv_onnx PROPERTIES OUTPUT_NAME conv-onnx EXPORT_NAME onnx)
set_target_properties(conv_onnx conv_onnx_schema PROPERTIES
  POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_include_directories(conv_onnx PRIVATE "${PROJECT_SOURCE_DIR}/core")
target_compile_options(conv_onnx PRIVATE -Wno-missing-field-initializers)
target_link_libraries(conv_onnx
  PUBLIC conv PRIVATE $<BUILD_INTERFACE:conv_onnx_schema> conv::protobuf-c -lm)
if(BUILD_SHARED_LIBS) # libconv.so hides these.
  target_sources(conv_onnx PRIVATE ../core/base/nms.c ../core/base/sort.c
    ../core/base/struct_size.c ../core/base/zone.c)
endif()
