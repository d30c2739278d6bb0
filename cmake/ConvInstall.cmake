# What is installed, in four components: library and onnx (if shared), development and command.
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

# An export of its own, so that users of the static conv::conv need no protobuf-c.
function(conv_install_onnx)
  set_property(TARGET conv_onnx APPEND PROPERTY INSTALL_RPATH "$ORIGIN")
  install(TARGETS conv_onnx EXPORT conv-onnx
    LIBRARY COMPONENT onnx NAMELINK_COMPONENT development
    ARCHIVE COMPONENT development)
  install(EXPORT conv-onnx NAMESPACE conv:: DESTINATION "${conv_package_dir}"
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
  foreach(name IN LISTS CONV_BACKENDS ITEMS onnx)
    string(TOUPPER ${name} part)
    if(CONV_HAS_${part})
      string(APPEND components "set(conv_${name}_FOUND TRUE)\n")
    else()
      string(APPEND components "set(conv_${name}_FOUND FALSE)\n"
                               "set(conv_${name}_REASON [=[${CONV_WHY_NO_${part}}]=])\n")
    endif()
  endforeach()

  set(dependencies "")
  set(is_static FALSE)
  set(static_cuda_major "")
  if(NOT BUILD_SHARED_LIBS)
    set(is_static TRUE)
    get_property(dependencies TARGET conv PROPERTY CONV_PACKAGES)
    list(TRANSFORM dependencies REPLACE ".+" "find_dependency(\\0)")
    list(JOIN dependencies "\n" dependencies)
    if(CONV_HAS_CUDA)
      set(static_cuda_major ${CUDAToolkit_VERSION_MAJOR})
    endif()
  endif()

  configure_file("${PROJECT_SOURCE_DIR}/cmake/conv-config.cmake.in" package/conv-config.cmake @ONLY)
  write_basic_package_version_file(package/conv-config-version.cmake
                                   COMPATIBILITY SameMajorVersion)
  install(FILES "${PROJECT_BINARY_DIR}/package/conv-config.cmake"
                "${PROJECT_BINARY_DIR}/package/conv-config-version.cmake"
          DESTINATION "${conv_package_dir}" COMPONENT development)
endfunction()

# conv_install_pkg_config(<name> <flag>...), with the flags that a static link needs.
function(conv_install_pkg_config name)
  file(RELATIVE_PATH to_include "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
  list(JOIN ARGN " " flags)
  # Without a shared library, every link needs them, whether or not it asks with --static.
  if(BUILD_SHARED_LIBS)
    set(private_flags "${flags}")
  else()
    set(public_flags "${flags}")
  endif()
  configure_file("${PROJECT_SOURCE_DIR}/packaging/${name}.pc.in" package/${name}.pc @ONLY)
  install(FILES "${PROJECT_BINARY_DIR}/package/${name}.pc"
          DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig" COMPONENT development)
endfunction()

conv_install_library()
conv_install_cmake_package()
get_property(conv_link_flags TARGET conv PROPERTY CONV_LINK_FLAGS)
conv_install_pkg_config(conv ${conv_link_flags})
if(CONV_HAS_ONNX)
  conv_install_onnx()
  conv_install_pkg_config(conv-onnx -lprotobuf-c)
endif()
if(CONV_HAS_APPS)
  conv_install_command()
endif()
