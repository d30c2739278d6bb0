# What every later release must pass unchanged: a new name gets new lines here, and none is edited.
# So these tests use the public headers alone, and nothing of the rest of the suite.

set(programs constants context filters layouts match memory net plan)
if(CONV_HAS_ONNX)
  list(APPEND programs onnx)
else()
  conv_register_test(compat.onnx unit sh -c "echo 'SKIPPED: conv::onnx is not built' && exit 77")
endif()

foreach(name IN LISTS programs)
  add_executable(conv-compat-${name} ${name}.c)
  conv_target_defaults(conv-compat-${name})
  target_compile_options(conv-compat-${name} PRIVATE -O0) # Only the build would take any time.
  target_link_libraries(conv-compat-${name} PRIVATE conv::conv -lm)
  conv_register_test(compat.${name} unit conv-compat-${name})
  set_tests_properties(compat.${name} PROPERTIES WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
endforeach()
if(CONV_HAS_ONNX)
  target_link_libraries(conv-compat-onnx PRIVATE conv::onnx)
endif()

conv_register_test(compat.all-names unit bash "${CMAKE_CURRENT_SOURCE_DIR}/coverage.sh" names)

if(CONV_HAS_APPS)
  set(conv ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:conv_cli>)
  set(parts "$<JOIN:$<TARGET_PROPERTY:conv_optional,INTERFACE_COMPILE_DEFINITIONS>, >")
  foreach(case common filter pool rank match digits faces run json)
    conv_register_test(compat.command-${case} unit
                       bash "${CMAKE_CURRENT_SOURCE_DIR}/command.sh" ${case} "${parts}" ${conv})
  endforeach()
  conv_register_test(compat.all-flags unit
                     bash "${CMAKE_CURRENT_SOURCE_DIR}/coverage.sh" flags ${conv})
endif()
