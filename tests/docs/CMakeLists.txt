# The manual's code blocks, taken from the Markdown itself. blocks.txt says how each is tested.

# The C blocks are extracted while configuring, since clang-tidy needs them before any build.
set(folder "${CMAKE_CURRENT_BINARY_DIR}/blocks")
file(STRINGS blocks.txt c_blocks REGEX "^[^#]+ c$")
list(TRANSFORM c_blocks REPLACE " .*" "")
list(TRANSFORM c_blocks REPLACE "^([^.]+).*" "${PROJECT_SOURCE_DIR}/docs/\\1.md"
     OUTPUT_VARIABLE pages)
list(TRANSFORM pages REPLACE "docs/README.md$" README.md)
list(REMOVE_DUPLICATES pages)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS blocks.txt extract.awk ${pages})

file(REMOVE_RECURSE "${folder}/new")
file(MAKE_DIRECTORY "${folder}/new")
execute_process(COMMAND awk -v out=. -f "${CMAKE_CURRENT_SOURCE_DIR}/extract.awk" ${pages}
                WORKING_DIRECTORY "${folder}/new" OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)
foreach(name IN LISTS c_blocks)
  if(EXISTS "${folder}/new/${name}")
    file(COPY_FILE "${folder}/new/${name}" "${folder}/${name}.inc" ONLY_IF_DIFFERENT)
  else()
    file(WRITE "${folder}/${name}.inc" "#error The manual no longer has the block ${name}\n")
  endif()
endforeach()

conv_add_test(docs-c SOURCES library.c models.c CASES -opencl_)
target_include_directories(conv-test-docs-c PRIVATE "${folder}")
target_compile_options(conv-test-docs-c PRIVATE -O0) # Only the build would take any time.
target_compile_definitions(conv-test-docs-c PRIVATE HAS_ONNX=$<BOOL:${CONV_HAS_ONNX}>)
if(CONV_HAS_ONNX)
  target_link_libraries(conv-test-docs-c PRIVATE conv_test_models)
endif()
if(CONV_HAS_OPENCL)
  conv_register_test(docs-c.opencl gpu conv-test-docs-c --backend opencl opencl_)
endif()

conv_register_test(docs.listed unit bash "${CMAKE_CURRENT_SOURCE_DIR}/blocks.sh" listed)
conv_register_test(docs.chart unit bash -c [["$0" "$1" | cmp - "$2"]]
                   "${PROJECT_SOURCE_DIR}/apps/bench/scripts/chart" "${PROJECT_SOURCE_DIR}/docs/performance.md"
                   "${PROJECT_SOURCE_DIR}/docs/images/speed.svg")
if(CONV_HAS_APPS)
  set(parts "$<JOIN:$<TARGET_PROPERTY:conv_optional,INTERFACE_COMPILE_DEFINITIONS>, >")
  conv_register_test(docs.commands unit bash "${CMAKE_CURRENT_SOURCE_DIR}/blocks.sh" commands
                     "${parts}" ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:conv_cli>)
endif()
