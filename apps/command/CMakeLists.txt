find_package(Threads REQUIRED)
add_executable(conv_cli
  alpha.c backend.c batch.c change.c compound.c destination.c digits.c explain.c filter.c global_pool.c info.c
  inputs.c kernel.c main.c maps.c mask.c match.c messages.c nodata.c option_values.c options.c overlay.c
  pointwise.c pool.c progress.c protected_paths.c rank.c read_ahead.c report.c result.c search.c
  stdin_list.c strips.c templates.c transform.c transform_files.c)
conv_target_defaults(conv_cli)
set_target_properties(conv_cli PROPERTIES OUTPUT_NAME conv EXPORT_NAME command)
add_executable(conv::command ALIAS conv_cli)
target_link_libraries(conv_cli PRIVATE conv_files conv_with_bmp conv_with_json Threads::Threads -lm)
if(CONV_HAS_ONNX)
  target_sources(conv_cli PRIVATE faces.c run.c)
  target_link_libraries(conv_cli PRIVATE conv::onnx)
endif()
