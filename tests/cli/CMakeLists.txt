conv_add_test(cli
  SOURCES arrays.c bitmaps.c command.c compound.c compression.c damage.c filter.c images.c match.c
          match_data.c metadata.c missing.c output.c pool.c rank.c strips.c tables.c threads.c
          tiff.c types.c usage.c volumes.c
  LIBRARIES conv_files conv_with_tiff -lm
  CASES -values_)
conv_add_test(cli-values PROGRAM cli CASES values_ PER_BACKEND)
target_sources(conv-test-cli PRIVATE workloads.c "${PROJECT_SOURCE_DIR}/apps/bench/src/workload.c")
add_dependencies(conv-test-cli conv_cli conv-example-make-welds)
if(CONV_HAS_ONNX)
  target_sources(conv-test-cli PRIVATE networks.c)
  target_link_libraries(conv-test-cli PRIVATE conv_test_models)
  add_dependencies(conv-test-cli conv-example-find-faces)
endif()

# Reported as skipped where it is not built, unlike the tests that are per back end.
foreach(backend IN LISTS CONV_BACKENDS)
  string(TOUPPER ${backend} part)
  if(NOT CONV_HAS_${part})
    conv_register_test(cli-values.${backend} unit conv-test-cli --backend ${backend} values_)
  endif()
endforeach()

list(JOIN CMAKE_CROSSCOMPILING_EMULATOR " " emulator)
target_compile_definitions(conv-test-cli PRIVATE "EMULATOR=\"${emulator}\""
                           "CORPUS=\"${PROJECT_SOURCE_DIR}/tests/fuzz/files/corpus\"")

conv_register_test(example-filter unit conv-example-filter)
conv_register_test(example-plan unit conv-example-plan)
set_tests_properties(example-filter PROPERTIES
  PASS_REGULAR_EXPRESSION "^ 0 20  0  0\n20 80 20  0\n 0 20  0  0\n$")
set_tests_properties(example-plan PROPERTIES
  PASS_REGULAR_EXPRESSION "^0 0 10 40 60 40 10 0 0 0 in row 104")
