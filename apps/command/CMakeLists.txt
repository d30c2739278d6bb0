add_executable(conv_cli backend.c filter.c info.c kernel.c main.c options.c result.c values.c)
conv_target_defaults(conv_cli)
set_target_properties(conv_cli PROPERTIES OUTPUT_NAME conv)
target_link_libraries(conv_cli PRIVATE conv_files conv_with_json m)
