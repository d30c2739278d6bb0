# What is installed, in three components: library (if it is shared), development and command.
# No installed file names the prefix, so it can be moved.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(conv_package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/conv")

function(conv_install_library)
  install(TARGETS conv EXPORT conv-library
    LIBRARY COMPONENT library NAMELINK_COMPONENT development
    ARCHIVE COMPONENT development
    INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
  install(DIRECTORY "${PROJECT_SOURCE_DIR}/core/include/" TYPE INCLUDE COMPONENT development)
  install(EXPORT conv-library NAMESPACE conv:: DESTINATION "${conv_package_dir}"
          COMPONENT development)
endfunction()

function(conv_install_command)
  if(BUILD_SHARED_LIBS)
    file(RELATIVE_PATH to_library "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
    set_property(TARGET conv_cli APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${to_library}")
  endif()
  install(TARGETS conv_cli EXPORT conv-command COMPONENT command)
  install(FILES "${PROJECT_SOURCE_DIR}/apps/command/conv.1"
          DESTINATION "${CMAKE_INSTALL_MANDIR}/man1" COMPONENT command)
  # An export of its own, so that the development files work without the command.
  install(EXPORT conv-command NAMESPACE conv:: DESTINATION "${conv_package_dir}" COMPONENT command)
endfunction()

function(conv_install_cmake_package)
  set(components "")
  foreach(name IN LISTS CONV_BACKENDS)
    string(TOUPPER ${name} part)
    if(CONV_HAS_${part})
      string(APPEND components "set(conv_${name}_FOUND TRUE)\n")
    else()
      string(APPEND components "set(conv_${name}_FOUND FALSE)\n"
                               "set(conv_${name}_REASON [=[${CONV_WHY_NO_${part}}]=])\n")
    endif()
  endforeach()

  set(dependencies "")
  if(NOT BUILD_SHARED_LIBS)
    get_property(dependencies TARGET conv PROPERTY CONV_PACKAGES)
    list(TRANSFORM dependencies REPLACE ".+" "find_dependency(\\0)")
    list(JOIN dependencies "\n" dependencies)
  endif()

  configure_file("${PROJECT_SOURCE_DIR}/cmake/conv-config.cmake.in" package/conv-config.cmake @ONLY)
  write_basic_package_version_file(package/conv-config-version.cmake
                                   COMPATIBILITY SameMajorVersion)
  install(FILES "${PROJECT_BINARY_DIR}/package/conv-config.cmake"
                "${PROJECT_BINARY_DIR}/package/conv-config-version.cmake"
          DESTINATION "${conv_package_dir}" COMPONENT development)
endfunction()

function(conv_install_pkg_config)
  file(RELATIVE_PATH to_include "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
  get_property(flags TARGET conv PROPERTY CONV_LINK_FLAGS)
  list(JOIN flags " " flags)
  # Without a shared library, every link needs them, whether or not it asks with --static.
  if(BUILD_SHARED_LIBS)
    set(private_flags "${flags}")
  else()
    set(public_flags "${flags}")
  endif()
  configure_file("${PROJECT_SOURCE_DIR}/packaging/conv.pc.in" package/conv.pc @ONLY)
  install(FILES "${PROJECT_BINARY_DIR}/package/conv.pc"
          DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig" COMPONENT development)
endfunction()

conv_install_library()
conv_install_cmake_package()
conv_install_pkg_config()
if(CONV_HAS_APPS)
  conv_install_command()
endif()
