# Sets a shared library's soname, and exports only the symbols in the file `list`, which only grows.
function(conv_export_listed target list)
  set_target_properties(${target} PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

  # Hidden visibility is not enough: static runtimes, such as CUDA's, bring symbols of their own.
  if(BUILD_SHARED_LIBS AND CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
    set(script "${PROJECT_BINARY_DIR}/${target}.map")
    file(STRINGS "${list}" names)
    file(CONFIGURE OUTPUT "${script}"
         CONTENT "CONV_@PROJECT_VERSION_MAJOR@ { global: @names@; local: *; };\n" @ONLY)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${list}")
    set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS "${script}")
    target_link_options(${target} PRIVATE "LINKER:--version-script=${script}")
  endif()
endfunction()
