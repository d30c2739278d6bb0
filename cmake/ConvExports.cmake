# The shared library's name and symbols. core/exports.txt lists the symbols, and only grows.

set_target_properties(conv PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

# Hidden visibility is not enough: static runtimes, such as CUDA's, bring symbols of their own.
if(BUILD_SHARED_LIBS AND CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
  block()
    set(list "${PROJECT_SOURCE_DIR}/core/exports.txt")
    set(script "${PROJECT_BINARY_DIR}/exports.map")
    file(STRINGS "${list}" names)
    file(CONFIGURE OUTPUT "${script}"
         CONTENT "CONV_@PROJECT_VERSION_MAJOR@ { global: @names@; local: *; };\n" @ONLY)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${list}")
    set_property(TARGET conv APPEND PROPERTY LINK_DEPENDS "${script}")
    target_link_options(conv PRIVATE "LINKER:--version-script=${script}")
  endblock()
endif()
